//! Where each host is: the line of ready hosts, and the one timer queue.

use std::collections::BTreeSet;
use std::time::Duration;

use robots_policy::Timestamp;

use super::HostId;

/// How much waiting one step of priority is worth between hosts.
const HEAD_START: Duration = Duration::from_secs(10);

/// A place in the line of ready hosts: when the host joined it, moved by its priority.
pub(super) type Rank = Timestamp;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Place {
    /// It has nothing to do until something is added or changed.
    #[default]
    Idle,
    /// It has nothing to do before this time.
    Waiting(Timestamp),
    /// It is served when the consumer next asks.
    Ready(Rank),
    /// It may not go on until the store has caught up with it.
    Saving,
    /// Its queue or rules are being read from the store.
    Loading(Rank),
    /// Its address is being looked up.
    Resolving(Rank),
    /// Its address has all the requests in flight that it may.
    Crowded(Rank),
    Leased,
}

#[derive(Default)]
pub(super) struct Agenda {
    timers: BTreeSet<(Timestamp, HostId)>,
    ready: BTreeSet<(Rank, HostId)>,
    /// Hosts that are neither idle nor waiting for a time.
    busy: usize,
    last_joined: Timestamp,
}

impl Agenda {
    /// The rank of a host that becomes ready now. It is behind all others of its priority, even if the
    /// clock has not moved.
    pub(super) fn rank(&mut self, now: Timestamp, priority: i8) -> Rank {
        self.last_joined = now.max(self.last_joined + Duration::from_nanos(1));
        self.last_joined + HEAD_START * u32::from(i8::MAX.abs_diff(priority))
    }

    pub(super) fn put(&mut self, id: HostId, place: &mut Place, to: Place) {
        if *place == to {
            return;
        }
        let is_busy = |place| usize::from(!matches!(place, Place::Idle | Place::Waiting(_)));
        self.busy = self.busy + is_busy(to) - is_busy(*place);
        match std::mem::replace(place, to) {
            Place::Waiting(at) => self.timers.remove(&(at, id)),
            Place::Ready(rank) => self.ready.remove(&(rank, id)),
            _ => false,
        };
        match to {
            Place::Waiting(at) => self.timers.insert((at, id)),
            Place::Ready(rank) => self.ready.insert((rank, id)),
            _ => false,
        };
    }

    pub(super) fn first_ready(&self) -> Option<(Rank, HostId)> {
        self.ready.first().copied()
    }

    /// Waiting hosts, the soonest first.
    pub(super) fn timers(&self) -> impl Iterator<Item = (Timestamp, HostId)> {
        self.timers.iter().copied()
    }

    pub(super) fn first_timer(&self) -> Option<(Timestamp, HostId)> {
        self.timers.first().copied()
    }

    pub(super) fn is_busy(&self) -> bool {
        self.busy > 0
    }
}
