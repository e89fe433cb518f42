//! What is left of one host, and a host that is built from that.
//!
//! With records missing, a replay would take the wrong entries off its lanes. So every entry that can be read is
//! gathered, and each URL gets its newest.

use std::time::Duration;

use hashbrown::HashMap;
use robots_policy::{Access, Timestamp};

use crate::format::codec::{encode, frames};
use crate::format::current::{
    self, Arrival, Change, Entry, Fate, HostRecord, Kind, LaneKey, Orders, Origin, PaceRecord, PauseCause,
    Site,
};
use crate::format::key::Partition;
use crate::scheduler::host::intake::postponed;
use crate::scheduler::host::lane::Usage;
use crate::scheduler::host::queue::queued_lane;
use crate::scheduler::host::state::Host;
use crate::seen::{Mark, MarkKey, Slot, split};

/// The host may have asked for a pause that is lost.
const WAIT: Duration = Duration::from_hours(1);

/// Where an entry was found, from the least trusted.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Source {
    /// It had left its lane, or a checkpoint had covered it.
    Outdated,
    /// Of two in chunks the queued one is taken, which at worst is fetched twice.
    SettledChunk,
    QueuedChunk,
    Journal,
}

struct Found {
    source: Source,
    /// How many were found before it.
    order: usize,
    lane: LaneKey,
    entry: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Remains {
    record: Option<HostRecord>,
    origins: Vec<Option<Origin>>,
    pace: PaceRecord,
    orders: Orders,
    /// By origin and path. Notices have a key each.
    entries: HashMap<(u8, Box<[u8]>), Found>,
    found: usize,
    marks: HashMap<u64, Mark>,
    /// The entries of arrivals that it had yet to take in.
    postponed: Vec<Vec<u8>>,
    /// The numbers of the tracked URLs that were found in an inbox.
    ids: Vec<u64>,
    /// How many URLs its record and the journal since say that it has.
    counted: u64,
}

pub(super) struct Rebuilt {
    pub(super) host: Host,
    pub(super) kept_urls: u64,
    pub(super) lost_urls: u64,
}

impl Remains {
    pub(super) fn take_record(&mut self, record: HostRecord) {
        self.origins = record.origins.iter().cloned().map(Some).collect();
        (self.pace, self.orders) = (record.pace, record.orders);
        self.counted = record.tally.by_fate.iter().copied().map(u64::from).sum();
        self.record = Some(record);
    }

    pub(super) fn take_seen(&mut self, block: &[Slot]) {
        self.marks.extend(block.iter().map(split));
    }

    pub(super) fn take_chunk(&mut self, lane: LaneKey, number: u32, chunk: &[u8]) {
        let stored = self.record.iter().flat_map(|record| &record.lanes).find(|stored| stored.key == lane);
        let left =
            stored.filter(|stored| stored.chunks.start == number).map_or(0, |stored| stored.skip as usize);
        let standing = if lane.kind.is_settled() { Source::SettledChunk } else { Source::QueuedChunk };
        for (place, entry) in frames(chunk).enumerate() {
            self.take_entry(if place < left { Source::Outdated } else { standing }, lane, entry);
        }
    }

    fn take_entry(&mut self, source: Source, lane: LaneKey, bytes: &[u8]) {
        let Some(entry) = Entry::decode(bytes) else { return };
        let name = match lane.kind {
            // Every robots.txt is read again from its start.
            Kind::RobotsHop => return,
            Kind::Arriving => return self.postponed.push(bytes.to_vec()),
            Kind::Notices | Kind::Duplicates if source == Source::Outdated => return,
            Kind::Notices | Kind::Duplicates => self.found.to_string().into_bytes().into(),
            _ => entry.path.as_bytes().into(),
        };
        let found = Found { source, order: self.found, lane, entry: bytes.to_vec() };
        self.found += 1;
        let is_newer = |old: &Found| {
            (source, entry.generation)
                >= (old.source, Entry::decode(&old.entry).map_or(0, |it| it.generation))
        };
        let key = (lane.origin, name);
        if self.entries.get(&key).is_none_or(is_newer) {
            self.entries.insert(key, found);
        }
    }

    /// Takes a change from the journal's commit of this number.
    pub(super) fn take_change(&mut self, change: Change<'_>, sequence: u64) {
        let is_covered = self.record.as_ref().is_some_and(|record| sequence <= record.sequence);
        match change {
            Change::Push { lane, entry, .. } if is_covered => self.take_entry(Source::Outdated, lane, entry),
            Change::Forget { .. } if is_covered => {
                self.entries.retain(|_, found| found.source > Source::Outdated)
            }
            _ if is_covered => {}
            Change::Push { lane, was, entry } => {
                self.counted += u64::from(was.is_none() && lane.kind.fate().is_some());
                self.take_entry(Source::Journal, lane, entry);
            }
            Change::Origin(index, origin) => {
                self.origins.resize(self.origins.len().max(usize::from(index) + 1), None);
                self.origins[usize::from(index)] = Some(origin);
            }
            Change::Pace(pace) => self.pace = pace,
            Change::Orders(orders) => self.orders = orders,
            Change::Mark { fingerprint, mark } => drop(self.marks.insert(fingerprint, Mark(mark))),
            Change::Forget { whole: true } => *self = Self::default(),
            Change::Forget { whole: false } => {
                (self.entries, self.marks, self.postponed, self.counted) = Default::default()
            }
            Change::Host(_)
            | Change::Pop { .. }
            | Change::Sweep { .. }
            | Change::Sorting(_)
            | Change::Acknowledge(_)
            | Change::Deferred { .. } => {}
        }
    }

    /// For when all its other entries have been taken.
    pub(super) fn take_postponed(&mut self) {
        for bytes in std::mem::take(&mut self.postponed) {
            Entry::decode(&bytes).and_then(|entry| postponed(&entry)).inspect(|it| self.take_arrival(it));
        }
    }

    /// Takes a URL from an inbox, unless it is known. A tracked one that is not taken can be given again.
    pub(super) fn take_arrival(&mut self, arrival: &Arrival<'_>) {
        if arrival.refusal.is_some() || arrival.source == current::Source::RobotsHop {
            return;
        }
        let Some(origin) = self.find_or_add_origin(arrival.site) else { return };
        if self.entries.contains_key(&(origin, arrival.entry.path.as_bytes().into())) {
            return;
        }
        // The repair's own time is later, and the host then sorts what has come due.
        let kind = arrival.trap.map_or_else(|| queued_lane(&arrival.entry, Timestamp::ZERO), Kind::SetAside);
        self.take_entry(Source::Journal, LaneKey { origin, kind }, &encode(&arrival.entry));
        self.ids.extend(arrival.id);
    }

    fn find_or_add_origin(&mut self, site: Site) -> Option<u8> {
        let known = self.origins.iter().position(|origin| origin.as_ref().is_some_and(|it| it.site == site));
        let index = known.unwrap_or_else(|| {
            // It must not take the place of an origin that is lost.
            let used = self.entries.keys().map(|&(origin, _)| usize::from(origin) + 1).max().unwrap_or(0);
            self.origins.resize(self.origins.len().max(used), None);
            self.origins.push(Some(Origin::new(site)));
            self.origins.len() - 1
        });
        index.try_into().ok()
    }

    /// Whether it has been forgotten whole.
    pub(super) fn is_nothing(&self) -> bool {
        self.origins.is_empty()
            && self.entries.is_empty()
            && self.marks.is_empty()
            && self.orders == Orders::default()
    }

    /// An entry does not say its scheme and port, so one whose origin is lost is lost too.
    fn origin_of(&self, found: &Found) -> Option<u8> {
        let (before, from) = self.origins.split_at_checked(found.lane.origin.into())?;
        from.first()?.as_ref().map(|_| before.iter().flatten().count() as u8)
    }

    /// How many URLs can be read, and how many are known to be lost.
    pub(super) fn count(&self) -> (u64, u64) {
        let urls = || self.entries.values().filter(|found| found.lane.kind.fate().is_some());
        let kept = urls().filter(|found| self.origin_of(found).is_some()).count() as u64;
        let marked = self.marks.values().filter(|mark| mark.is_surely_of_a_url()).count() as u64;
        (kept, self.counted.max(marked).max(urls().count() as u64) - kept)
    }

    pub(super) fn rebuild(self, name: &str, seed: u64, now: Timestamp, usage: &mut Usage) -> Rebuilt {
        let ((kept_urls, lost_urls), mut host) = (self.count(), Host::new(name, Partition::of(name)));
        let mut apply = |change: Change<'_>| _ = host.apply(&change, seed, usage);
        let embargoes = self.origins.iter().flatten().filter_map(|origin| origin.access.pauses_host_until());
        let paused_until = embargoes.fold(self.pace.paused_until.max(now + WAIT), Timestamp::max);
        apply(Change::Pace(PaceRecord {
            last_end: now,
            paused_until,
            pause_cause: PauseCause::Repair,
            is_in_flight: false,
            ..self.pace
        }));
        apply(Change::Orders(self.orders));
        for (index, origin) in (0..=u8::MAX).zip(self.origins.iter().flatten()) {
            apply(Change::Origin(
                index,
                Origin { access: Access::Unknown, awaits_hop: false, ..origin.clone() },
            ));
        }
        // These say, among other things, which rows have come. Rows that are lost must be able to come again.
        if lost_urls == 0 {
            let counts = self.marks.iter().filter(|(_, mark)| !mark.is_surely_of_a_url());
            counts.for_each(|(&fingerprint, mark)| apply(Change::Mark { fingerprint, mark: mark.0 }));
        }
        for &id in &self.ids {
            apply(Change::Mark { fingerprint: MarkKey::Id(id).fingerprint(seed), mark: Mark::tally(1).0 });
        }
        let mut entries: Vec<_> =
            self.entries.values().filter_map(|found| Some((found, self.origin_of(found)?))).collect();
        entries.sort_by_key(|(found, _)| (!found.lane.kind.is_settled(), found.order));
        for (found, origin) in entries {
            let Some(entry) = Entry::decode(&found.entry) else { continue };
            // A page counts towards the limits as it passes from queued to settled. Those go first, while none is queued.
            let is_a_page = found.lane.kind.fate().is_some_and(Fate::is_counted);
            let entry = &encode(&Entry { is_counted: entry.is_counted && !is_a_page, ..entry });
            apply(Change::Push {
                lane: LaneKey { origin, ..found.lane },
                was: is_a_page.then_some(Fate::Queued),
                entry,
            });
        }
        Rebuilt { host, kept_urls, lost_urls }
    }
}
