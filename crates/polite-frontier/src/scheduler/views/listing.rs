//! Listing one host's URLs while they move between its lanes.

use std::ops::Range;

use hashbrown::HashSet;
use xxhash_rust::xxh3::xxh3_64;

use crate::clock::Reading;
use crate::format::codec::frames;
use crate::format::current::{Entry, Fate, LaneKey};
use crate::format::key::{Key, Partition};
use crate::scheduler::host::report::state_of;
use crate::scheduler::host::state::Host;
use crate::scheduler::report::{UrlReport, UrlState};
use crate::seen::{MarkKey, Slice};

/// Which URLs [`Frontier::urls`](crate::Frontier::urls) lists. By default it lists all.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Selection {
    pub(crate) host: Option<String>,
    states: Vec<UrlState>,
}

impl Selection {
    /// Only those of this host name.
    pub fn host(mut self, name: &str) -> Self {
        self.host = Some(name.to_owned());
        self
    }

    /// Only those in this state, or in another that is given here.
    pub fn state(mut self, state: UrlState) -> Self {
        self.states.push(state);
        self
    }

    fn wants(&self, fate: Fate) -> bool {
        self.states.is_empty() || self.states.contains(&state_of(fate))
    }

    /// How many of a host's URLs it selects.
    pub(crate) fn count(&self, host: &Host) -> usize {
        let fates = Fate::ALL.into_iter().filter(|&fate| self.wants(fate));
        fates.map(|fate| host.queue().count(fate) as usize).sum()
    }

    /// Where a host's selected URLs are at this moment.
    pub(crate) fn lanes(&self, host: &Host) -> Vec<LaneCopy> {
        let lanes = host
            .queue()
            .lanes()
            .iter()
            .filter(|lane| lane.key().kind.listed_fate().is_some_and(|it| self.wants(it)));
        let copies = lanes.map(|lane| LaneCopy {
            key: lane.key(),
            chunks: lane.chunks(),
            skip: if lane.chunks().is_empty() { 0 } else { lane.record().skip as usize },
            tail: lane.tail().to_vec(),
        });
        copies.collect()
    }
}

/// The numbers of a lane's stored chunks, how many entries have left the first, and those that follow the last.
pub(crate) struct LaneCopy {
    pub(crate) key: LaneKey,
    pub(crate) chunks: Range<u32>,
    pub(crate) skip: usize,
    pub(crate) tail: Vec<u8>,
}

impl LaneCopy {
    /// The first slice of a host's marks that must be read before a part of this lane is listed.
    pub(crate) fn unread_slice(&self, host: &Host, seed: u64, part: &[u8]) -> Option<Slice> {
        if host.seen().is_all_read() || !host.has_origin(self.key.origin) {
            return None;
        }
        let key_of = |path| MarkKey::Url(host.fingerprint(seed, self.key.origin, path));
        frames(part).filter_map(Entry::path_of).find_map(|path| host.unread_slice(seed, key_of(path)))
    }

    /// The keys of up to `most` more chunks.
    pub(crate) fn take_keys(&mut self, host: &str, most: usize) -> Vec<Key> {
        let partition = Partition::of(host);
        self.chunks.by_ref().take(most).map(|number| Key::chunk(partition, host, self.key, number)).collect()
    }
}

/// The URLs of one host that have been listed.
#[derive(Default)]
pub(crate) struct Listed(HashSet<u64>);

impl Listed {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    /// The reports of those entries in a part of a lane that still stand, and are of URLs not listed before.
    pub(crate) fn take(
        &mut self,
        host: &Host,
        seed: u64,
        lane: &mut LaneCopy,
        part: &[u8],
        time: Reading,
    ) -> Vec<UrlReport> {
        // A host that was forgotten meanwhile may have come back with other origins.
        let Some(fate) = lane.key.kind.listed_fate().filter(|_| host.has_origin(lane.key.origin)) else {
            return Vec::new();
        };
        let entries = frames(part).skip(std::mem::take(&mut lane.skip)).filter_map(Entry::decode);
        let reports =
            entries.filter_map(|entry| host.current(seed, lane.key, entry)).map(|entry| UrlReport {
                url: host.url(lane.key.origin, entry.path),
                state: state_of(fate),
                time: (entry.time.0 != 0).then(|| time.to_wall(entry.time.into())),
                status: (entry.status != 0).then_some(entry.status),
                failure: (!entry.failure.is_empty()).then(|| entry.failure.to_owned()),
                tries: entry.tries,
                depth: entry.depth,
                priority: entry.priority,
                data: entry.data.to_vec(),
                memo: entry.memo.to_vec(),
            });
        reports.filter(|report| self.0.insert(xxh3_64(report.url.as_bytes()))).collect()
    }
}
