//! Which partitions this node owns, and for how long it may act on that.

use robots_policy::Timestamp;

use crate::format::key::{PARTITIONS, Partition};

#[derive(Clone, Copy, PartialEq)]
enum Status {
    Elsewhere,
    /// It is ours, and is being loaded.
    Claimed,
    Held,
    /// It grants nothing more, and is handed over once nothing of it is in flight.
    Leaving,
}

impl Status {
    fn is_changing(self) -> bool {
        matches!(self, Self::Claimed | Self::Leaving)
    }
}

pub(crate) struct Ownership {
    statuses: Box<[Status; PARTITIONS]>,
    /// How many are claimed or leaving.
    changing: usize,
    /// When the last partition that is leaving began to, or zero if they are to leave at once.
    shed_at: Timestamp,
    /// While the node's claim is not renewed, grants stop at the first time and leases end at the second.
    grants_stop_at: Timestamp,
    leases_end_at: Timestamp,
    /// The cluster's nodes have sent more messages than they can keep up with.
    is_inbox_backed_up: bool,
}

impl Default for Ownership {
    fn default() -> Self {
        let statuses = Box::new([Status::Elsewhere; PARTITIONS]);
        Self {
            statuses,
            changing: 0,
            shed_at: Timestamp::ZERO,
            grants_stop_at: Timestamp::MAX,
            leases_end_at: Timestamp::MAX,
            is_inbox_backed_up: false,
        }
    }
}

impl Ownership {
    fn status(&self, partition: Partition) -> Status {
        self.statuses[partition.index()]
    }

    fn set(&mut self, partition: Partition, status: Status) {
        let old = std::mem::replace(&mut self.statuses[partition.index()], status);
        self.changing = self.changing + usize::from(status.is_changing()) - usize::from(old.is_changing());
    }

    fn all(&self, status: Status) -> impl Iterator<Item = Partition> {
        Partition::all().filter(move |&partition| self.status(partition) == status)
    }

    /// Whether its hosts are in memory here, or are cold and this node's.
    pub(crate) fn holds(&self, partition: Partition) -> bool {
        matches!(self.status(partition), Status::Held | Status::Leaving)
    }

    pub(crate) fn may_serve(&self, partition: Partition) -> bool {
        self.status(partition) == Status::Held
    }

    pub(crate) fn is_changing(&self) -> bool {
        self.changing > 0
    }

    /// Whether this is a node of a cluster, whose claim must be renewed.
    pub(crate) fn is_shared(&self) -> bool {
        self.leases_end_at != Timestamp::MAX
    }

    pub(crate) fn held(&self) -> impl Iterator<Item = Partition> {
        self.all(Status::Held)
    }

    pub(crate) fn leaving(&self) -> impl Iterator<Item = Partition> {
        self.all(Status::Leaving)
    }

    /// `false` if it is ours already.
    pub(crate) fn claim(&mut self, partition: Partition) -> bool {
        let is_new = self.status(partition) == Status::Elsewhere;
        if is_new {
            self.set(partition, Status::Claimed);
        }
        is_new
    }

    pub(crate) fn hold(&mut self, partition: Partition) {
        self.set(partition, Status::Held);
    }

    /// Starts to give up all held partitions but `share`.
    pub(crate) fn shed(&mut self, share: usize, now: Timestamp) {
        self.shed_at = self.shed_at.min(now);
        for partition in self.held().skip(share).collect::<Vec<_>>() {
            self.set(partition, Status::Leaving);
            self.shed_at = now;
        }
    }

    pub(crate) fn shed_at(&self) -> Timestamp {
        self.shed_at
    }

    pub(crate) fn give_up(&mut self, partition: Partition) {
        self.set(partition, Status::Elsewhere);
    }

    pub(crate) fn renew(&mut self, grants_stop_at: Timestamp, leases_end_at: Timestamp) {
        self.grants_stop_at = grants_stop_at;
        self.leases_end_at = leases_end_at;
    }

    pub(crate) fn set_inbox_backed_up(&mut self, is_backed_up: bool) {
        self.is_inbox_backed_up = is_backed_up;
    }

    pub(crate) fn is_inbox_backed_up(&self) -> bool {
        self.is_inbox_backed_up
    }

    pub(crate) fn stop_grants(&mut self) {
        self.grants_stop_at = Timestamp::ZERO;
    }

    pub(crate) fn may_grant(&self, now: Timestamp) -> bool {
        now < self.grants_stop_at
    }

    pub(crate) fn leases_end_at(&self) -> Timestamp {
        self.leases_end_at
    }

    /// `in_memory` has the partition of each host in memory.
    #[cfg(test)]
    pub(crate) fn check_invariants(&self, mut in_memory: impl Iterator<Item = Partition>) {
        assert!(in_memory.all(|partition| self.holds(partition)), "only an owner has a host in memory");
        // Counting all partitions after every step would take most of the simulator's time.
        assert!(
            self.changing == 0 || self.changing == self.statuses.iter().filter(|it| it.is_changing()).count()
        );
        assert!(self.grants_stop_at <= self.leases_end_at);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_partition_is_served_only_between_its_loading_and_its_leaving() {
        let (mut ownership, partition) = (Ownership::default(), Partition(5));
        let state = |it: &Ownership| (it.holds(partition), it.may_serve(partition), it.is_changing());
        assert!(ownership.claim(partition) && !ownership.claim(partition));
        assert_eq!(state(&ownership), (false, false, true));
        ownership.hold(partition);
        assert_eq!(state(&ownership), (true, true, false));
        ownership.shed(0, Timestamp::ZERO);
        assert_eq!(state(&ownership), (true, false, true));
        ownership.give_up(partition);
        assert_eq!(state(&ownership), (false, false, false));
    }
}
