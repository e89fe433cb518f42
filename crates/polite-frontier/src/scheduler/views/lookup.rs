//! Explaining one URL: what memory knows of it, and where in the store the rest is.

use std::ops::Range;

use robots_policy::{Agent, Rules};

use crate::clock::Reading;
use crate::format::codec::frames;
use crate::format::current::{Entry, Fate, Kind, LaneKey, NO_RULES};
use crate::format::key::{Key, Partition};
use crate::scheduler::dispatch::turns::Dispatch;
use crate::scheduler::host::fetch::Fetch;
use crate::scheduler::host::id::HostId;
use crate::scheduler::host::lane::Lane;
use crate::scheduler::host::report::state_of;
use crate::scheduler::host::sorting::EXCLUDED;
use crate::scheduler::host::state::Host;
use crate::scheduler::hosts::table::HostTable;
use crate::scheduler::report::{Explanation, UrlState};
use crate::seen::{ChunkHint, MarkKey, Slice, fingerprint};
use crate::url::address::Address;

/// Some stored chunks of a lane, and how many entries have left the first.
struct StoredRun {
    lane: LaneKey,
    chunks: Range<u32>,
    skip: usize,
}

/// An explanation that may still lack what only the store has. It is completed without the scheduler.
pub(crate) struct Lookup {
    explanation: Explanation,
    address: Address,
    /// That of its newest entry. A queued URL has only one.
    generation: Option<u32>,
    /// Where the URL's entry may be, until it is found.
    unsearched: Vec<StoredRun>,
    is_entry_missing: bool,
    robots: Option<Key>,
    agent: Agent,
    time: Reading,
}

impl Lookup {
    /// The slice of a host's marks that must be read before one of its URLs is looked up.
    pub(crate) fn unread_slice(host: &Host, seed: u64, address: &Address) -> Option<Slice> {
        host.unread_slice(seed, MarkKey::Url(fingerprint(seed, address.site, address.path())))
    }

    pub(crate) fn new(
        hosts: &HostTable,
        dispatch: &Dispatch,
        agent: &Agent,
        address: &Address,
        time: Reading,
    ) -> Self {
        let id = hosts.find(address.host());
        let explanation = Explanation {
            url: address.url(),
            state: UrlState::Unknown,
            time: None,
            status: None,
            failure: None,
            tries: 0,
            is_excluded: false,
            is_blocked: hosts.settings().exclusions.blocks(address.host(), address.path()),
            verdict: None,
            robots_txt: None,
            origin: None,
            host: id.map(|id| hosts.report(id, dispatch, time)),
        };
        let mut lookup = Self {
            explanation,
            address: address.clone(),
            generation: None,
            unsearched: Vec::new(),
            is_entry_missing: false,
            robots: None,
            agent: agent.clone(),
            time,
        };
        if let Some(id) = id
            && let Some(origin) = hosts.get(id).find_origin(address.site)
        {
            lookup.look_at_origin(hosts.get(id), origin);
            lookup.look_at_url(hosts, dispatch, id, origin);
        }
        lookup
    }

    fn look_at_origin(&mut self, host: &Host, origin: u8) {
        let reports = self.explanation.host.as_ref().map_or(&[][..], |host| &host.origins);
        self.explanation.origin = reports.get(usize::from(origin)).cloned();
        match host.origin(origin).access.last_good() {
            Some(&NO_RULES) => self.judge(Vec::new()),
            Some(_) => self.robots = Some(host.robots_key(origin)),
            None => {}
        }
    }

    fn look_at_url(&mut self, hosts: &HostTable, dispatch: &Dispatch, id: HostId, origin: u8) {
        let (host, path) = (hosts.get(id), self.address.path());
        let seed = hosts.environment().seed;
        let Some(mark) = host.mark_of(seed, origin, path) else {
            return self.plan_search(host, ChunkHint::default(), |lane| {
                lane == LaneKey { origin, kind: Kind::Arriving }
            });
        };
        let is_this_url = |fetch| match fetch {
            Some(Fetch::Page(lane, _)) => {
                lane.origin == origin && host.queue().front(lane).is_some_and(|it| it.path == path)
            }
            _ => false,
        };
        let is_leased = || dispatch.leases().iter().any(|lease| lease.host == id && is_this_url(lease.fetch));
        self.explanation.state = match mark.fate() {
            Some(Fate::Queued) if is_leased() => UrlState::Leased,
            fate => fate.map_or(UrlState::Folded, state_of),
        };
        self.generation = (mark.fate() != Some(Fate::Queued)).then(|| mark.number());
        let hint = host.seen().table().hint(host.fingerprint(seed, origin, path));
        let may_have_it = |lane: LaneKey| lane.origin == origin && lane.kind.fate() == mark.fate();
        if mark.fate().is_some() {
            self.is_entry_missing = true;
            self.plan_search(host, hint, may_have_it);
        }
    }

    /// Searches the tails of the chosen lanes, and lists their chunks. Those that the hint names go first.
    fn plan_search(&mut self, host: &Host, hint: ChunkHint, is_chosen: impl Fn(LaneKey) -> bool) {
        let lanes = || host.queue().lanes().iter().filter(|lane| is_chosen(lane.key()));
        let run = |lane: &Lane, chunks: Range<u32>| {
            let skip = if chunks.start == lane.chunks().start { lane.record().skip as usize } else { 0 };
            StoredRun { lane: lane.key(), chunks, skip }
        };
        for lane in lanes() {
            self.unsearched.extend(hint.chunks_among(lane.chunks()).map(|chunk| run(lane, chunk..chunk + 1)));
        }
        self.unsearched.extend(lanes().map(|lane| run(lane, lane.chunks())));
        self.is_entry_missing |= !self.unsearched.is_empty();
        lanes().for_each(|lane| self.search(lane.tail(), 0));
    }

    /// The key of the robots.txt to [`judge`](Self::judge) the URL by, if that has yet to be read.
    pub(crate) fn take_robots_key(&mut self) -> Option<Key> {
        self.robots.take()
    }

    pub(crate) fn judge(&mut self, file: Vec<u8>) {
        self.explanation.verdict = Some(Rules::parse(&file, &self.agent).check(self.address.path()));
        self.explanation.robots_txt = Some(file);
    }

    /// The keys of up to `most` more chunks to [`search`](Self::search), and how many entries to skip in the first.
    pub(crate) fn take_chunk_keys(&mut self, most: usize) -> Option<(Vec<Key>, usize)> {
        self.unsearched.retain(|run| !run.chunks.is_empty());
        let run = self.unsearched.first_mut()?;
        let (host, lane) = (self.address.host(), run.lane);
        let keys =
            run.chunks.by_ref().take(most).map(|number| Key::chunk(Partition::of(host), host, lane, number));
        Some((keys.collect(), std::mem::take(&mut run.skip)))
    }

    pub(crate) fn search(&mut self, chunk: &[u8], skip: usize) {
        // Searching the bytes is far quicker than decoding them, and most chunks do not have the path.
        if memchr::memmem::find(chunk, self.address.path().as_bytes()).is_none() {
            return;
        }
        let mut entries = frames(chunk).skip(skip).filter_map(Entry::decode);
        let is_it = |entry: &Entry<'_>| {
            entry.path == self.address.path() && self.generation.is_none_or(|it| it == entry.generation)
        };
        let Some(entry) = entries.find(is_it) else { return };
        if self.explanation.state == UrlState::Unknown {
            // It has arrived, and its host has yet to take it in.
            self.explanation.state = UrlState::Queued;
        }
        self.explanation.is_excluded =
            self.explanation.state == UrlState::SetAside && entry.failure == EXCLUDED;
        self.explanation.time = (entry.time.0 != 0).then(|| self.time.to_wall(entry.time.into()));
        self.explanation.status = (entry.status != 0).then_some(entry.status);
        self.explanation.failure = (!entry.failure.is_empty()).then(|| entry.failure.to_owned());
        self.explanation.tries = entry.tries;
        self.is_entry_missing = false;
        self.unsearched.clear();
    }

    /// After a whole search, this means that the URL moved on meanwhile.
    pub(crate) fn is_entry_missing(&self) -> bool {
        self.is_entry_missing
    }

    pub(crate) fn into_explanation(self) -> Explanation {
        self.explanation
    }
}
