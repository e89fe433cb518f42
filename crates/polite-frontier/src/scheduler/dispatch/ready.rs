//! The places that keep a list of their hosts: the one timer queue, the hosts that sort, and the line.
//!
//! A host is in the list of its seat's place, and in no other.

use std::collections::BTreeSet;

use robots_policy::Timestamp;

use super::line::Line;
use super::seat::{Place, Seat, recount};
use crate::scheduler::host::id::HostId;

#[derive(Default)]
pub(super) struct Places {
    timers: BTreeSet<(Timestamp, HostId)>,
    sorting: BTreeSet<(Timestamp, HostId)>,
    ready: Line,
    /// Hosts that are busy with something that the crawl stays alive for.
    awaited: u32,
    in_line: u32,
}

impl Places {
    pub(super) fn reseat(&mut self, host: HostId, old: &Seat, new: &Seat) {
        match old.place {
            Place::Waiting => _ = self.timers.remove(&(old.time, host)),
            Place::Sorting => _ = self.sorting.remove(&(old.time, host)),
            Place::Ready => self.ready.leave(host, old),
            _ => {}
        }
        match new.place {
            Place::Waiting => _ = self.timers.insert((new.time, host)),
            Place::Sorting => _ = self.sorting.insert((new.time, host)),
            Place::Ready => self.ready.join(host, new),
            _ => {}
        }
        recount(&mut self.awaited, old.is_busy() && old.is_awaited, new.is_busy() && new.is_awaited);
        recount(&mut self.in_line, old.is_in_line(), new.is_in_line());
    }

    /// Waiting hosts, the soonest first.
    pub(super) fn timers(&self) -> impl Iterator<Item = (Timestamp, HostId)> {
        self.timers.iter().copied()
    }

    pub(super) fn first_timer(&self) -> Option<(Timestamp, HostId)> {
        self.timers.first().copied()
    }

    pub(super) fn first_sorting(&self) -> Option<HostId> {
        self.sorting.first().map(|&(_, host)| host)
    }

    pub(super) fn line(&mut self) -> &mut Line {
        &mut self.ready
    }

    pub(super) fn has_ready(&self) -> bool {
        !self.ready.is_empty()
    }

    pub(super) fn domains_in_line(&self) -> usize {
        self.ready.len()
    }

    pub(super) fn in_line(&self) -> usize {
        self.in_line as usize
    }

    pub(super) fn has_awaited_work(&self) -> bool {
        self.awaited > 0
    }

    #[cfg(test)]
    pub(super) fn check_invariants(&self, seats: &[Seat]) {
        let seated = |place| (0..).zip(seats).filter(move |(_, seat)| seat.place == place);
        for (place, list) in [(Place::Waiting, &self.timers), (Place::Sorting, &self.sorting)] {
            assert_eq!(*list, seated(place).map(|(host, seat)| (seat.time, host)).collect(), "{place:?}");
        }
        let mut in_line = self.ready.check_invariants(seats);
        assert_eq!(self.in_line(), seats.iter().filter(|seat| seat.is_in_line()).count());
        in_line.sort_unstable();
        assert_eq!(in_line, seated(Place::Ready).map(|(host, _)| host).collect::<Vec<_>>());
        assert_eq!(
            self.awaited as usize,
            seats.iter().filter(|seat| seat.is_busy() && seat.is_awaited).count()
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_that_moves_leaves_its_last_place() {
        let (mut places, mut seat) = (Places::default(), Seat::default());
        for place in [Place::Waiting, Place::Sorting, Place::Ready, Place::Leased, Place::Idle] {
            let old = std::mem::replace(&mut seat, Seat { place, is_awaited: true, ..Seat::default() });
            places.reseat(0, &old, &seat);
            places.check_invariants(&[seat]);
            assert_eq!(places.has_ready(), place == Place::Ready);
        }
    }
}
