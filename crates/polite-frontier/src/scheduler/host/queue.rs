//! A host's URLs: its lanes, and the tally of their fates.

use robots_policy::Timestamp;

use super::lane::{Lane, Usage};
use crate::format::current::{Entry, Fate, Kind, LaneKey, LaneRecord, Millis, Tally};

/// The lane for an entry that is due.
pub(super) fn due_lane(entry: &Entry<'_>) -> Kind {
    if entry.is_counted { Kind::Revisit(entry.priority) } else { Kind::Ready(entry.priority) }
}

/// The lane for a queued entry, which may have a not-before time.
///
/// Slots of time are a quarter to an eighth as wide as they are far off, and are sorted into narrower ones
/// when their first URL comes due. So any mix of times needs few lanes, and few moves for each URL.
pub(crate) fn queued_lane(entry: &Entry<'_>, now: Timestamp) -> Kind {
    if Timestamp::from(entry.time) <= now {
        return due_lane(entry);
    }
    let millis_ahead = entry.time.0.saturating_sub(Millis::from(now).0);
    let width_log = (millis_ahead / 4).max(1).ilog2();
    let slot = (entry.time.0 >> width_log) as u32;
    Kind::Later(slot << 6 | width_log)
}

/// A URL is in exactly one lane, and stays at the front of it while it is leased. No lane is empty.
#[derive(Default)]
pub(crate) struct Queue {
    lanes: Box<[Lane]>,
    tally: Tally,
}

impl Queue {
    pub(super) fn restore(lanes: Vec<LaneRecord>, tally: Tally) -> Self {
        Self { lanes: lanes.into_iter().map(Lane::restore).collect(), tally }
    }

    pub(crate) fn tally(&self) -> &Tally {
        &self.tally
    }

    pub(crate) fn count(&self, fate: Fate) -> u32 {
        self.tally.by_fate[fate as usize]
    }

    /// The pages that count towards the page limits, with those that will once they are settled.
    pub(crate) fn pages(&self) -> u32 {
        let unsettled = self.lanes.iter().filter(|lane| lane.key().kind.is_unsettled()).count();
        self.tally.pages.saturating_add(unsettled as u32)
    }

    /// How many URLs have arrived that may be new or duplicates.
    pub(crate) fn unsorted(&self) -> u64 {
        let arriving = self.lanes.iter().filter(|lane| lane.key().kind == Kind::Arriving);
        arriving.map(|lane| u64::from(lane.record().len)).sum()
    }

    /// Whether it holds anything that is still to be requested.
    pub(crate) fn has_work(&self) -> bool {
        self.count(Fate::Queued) > 0 || self.lanes.iter().any(|lane| lane.key().kind == Kind::RobotsHop)
    }

    pub(crate) fn lanes(&self) -> &[Lane] {
        &self.lanes
    }

    pub(super) fn lanes_mut(&mut self) -> &mut [Lane] {
        &mut self.lanes
    }

    pub(crate) fn lane(&self, key: LaneKey) -> Option<&Lane> {
        self.lanes.iter().find(|lane| lane.key() == key)
    }

    pub(super) fn lane_mut(&mut self, key: LaneKey) -> Option<&mut Lane> {
        self.lanes.iter_mut().find(|lane| lane.key() == key)
    }

    /// The front entry of a lane, or `None` if its chunk must be loaded first.
    pub(crate) fn front(&self, key: LaneKey) -> Option<Entry<'_>> {
        Entry::decode(self.lane(key)?.front()?)
    }

    /// Appends `entry`, whose encoding is `bytes`, and counts it under its lane's fate in place of `was`.
    pub(super) fn push(
        &mut self,
        key: LaneKey,
        was: Option<Fate>,
        entry: &Entry<'_>,
        bytes: &[u8],
        usage: &mut Usage,
    ) {
        if let Some(fate) = key.kind.fate() {
            self.tally.by_fate[fate as usize] = self.count(fate).saturating_add(1);
            let is_new_page = fate.is_counted() && was == Some(Fate::Queued) && !entry.is_counted;
            self.tally.pages = self.tally.pages.saturating_add(is_new_page.into());
        }
        self.tally.notices = self.tally.notices.saturating_add(key.kind.is_of_notices().into());
        if let Some(was) = was {
            self.tally.by_fate[was as usize] = self.count(was).saturating_sub(1);
        }
        if let Some(lane) = self.lane_mut(key) {
            return lane.push(bytes, entry.time.into(), usage);
        }
        let mut lane = Lane::new(key);
        lane.push(bytes, entry.time.into(), usage);
        self.lanes = std::mem::take(&mut self.lanes).into_iter().chain([lane]).collect();
    }

    pub(super) fn pop(&mut self, key: LaneKey, ends_chunk: bool, usage: &mut Usage) {
        let Some(lane) = self.lane_mut(key) else { return };
        lane.pop(ends_chunk, usage);
        if lane.record().len == 0 {
            self.remove_lanes(|other| other == key, usage);
        }
        self.tally.notices = self.tally.notices.saturating_sub(key.kind.is_of_notices().into());
    }

    /// Drops every URL. Robots hops are other hosts' business, and stay.
    pub(super) fn forget_urls(&mut self, usage: &mut Usage) {
        self.remove_lanes(|key| key.kind != Kind::RobotsHop, usage);
        self.tally = Tally::default();
    }

    pub(super) fn remove_lanes(&mut self, is_chosen: impl Fn(LaneKey) -> bool, usage: &mut Usage) {
        let mut lanes = std::mem::take(&mut self.lanes).into_vec();
        lanes.extract_if(.., |lane| is_chosen(lane.key())).for_each(|lane| lane.discard(usage));
        self.lanes = lanes.into();
    }

    /// Returns the memory that its lanes hold.
    #[cfg(test)]
    pub(super) fn check_invariants(&self) -> Usage {
        let (mut usage, mut queued) = (Usage::default(), 0);
        for (index, lane) in self.lanes.iter().enumerate() {
            let record = lane.record();
            assert!(record.len > 0 && record.to_sweep <= record.len, "{record:?}");
            assert!(self.lanes[..index].iter().all(|other| other.key() != record.key), "{record:?} repeats");
            if record.key.kind.fate() == Some(Fate::Queued) {
                queued += record.len;
            }
            usage.add(lane.usage());
        }
        assert_eq!(queued, self.count(Fate::Queued), "a queued URL is in exactly one lane");
        let notices = self.lanes.iter().filter(|lane| lane.key().kind.is_of_notices());
        assert_eq!(notices.map(|lane| lane.record().len).sum::<u32>(), self.tally.notices);
        usage
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::codec::encode;

    #[test]
    fn a_page_counts_once_however_often_it_is_fetched() {
        let (mut queue, mut usage) = (Queue::default(), Usage::default());
        let mut from: Option<LaneKey> = None;
        let done = Kind::Settled(Fate::Done);
        for (kind, is_counted, pages) in
            [(Kind::Ready(0), false, 0), (done, false, 1), (Kind::Revisit(0), true, 1), (done, true, 1)]
        {
            let (entry, to) =
                (Entry { path: "/", is_counted, ..Entry::default() }, LaneKey { origin: 0, kind });
            queue.push(to, from.and_then(|from| from.kind.fate()), &entry, &encode(&entry), &mut usage);
            from.replace(to).inspect(|&from| queue.pop(from, false, &mut usage));
            assert_eq!((queue.tally().pages, queue.check_invariants()), (pages, usage));
        }
    }
}
