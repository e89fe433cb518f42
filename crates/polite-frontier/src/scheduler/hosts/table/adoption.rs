//! Taking on hosts that have been read back, and bringing their times from one clock to another.

use robots_policy::Timestamp;

use super::HostTable;
use crate::format::cold::ClockOffset;
use crate::scheduler::dispatch::turns::Dispatch;
use crate::scheduler::host::edit::Environment;
use crate::scheduler::host::id::HostId;
use crate::scheduler::host::lane::Usage;
use crate::scheduler::host::state::handover::Handover;
use crate::scheduler::hosts::index::HostIndex;
use crate::scheduler::journal::Journal;

impl HostTable {
    /// Takes on the hosts of an earlier run of the same journal, into an empty table. They keep their numbers.
    pub(crate) fn resume(&mut self, hosts: HostIndex, usage: Usage, dispatch: &mut Dispatch) -> Vec<HostId> {
        (self.hosts, self.usage) = (hosts, usage);
        let ids = self.ids(|_| true);
        ids.iter().for_each(|&id| self.register(id, dispatch));
        ids
    }

    /// Takes on hosts under new numbers.
    pub(crate) fn insert_all(
        &mut self,
        mut hosts: HostIndex,
        usage: Usage,
        dispatch: &mut Dispatch,
    ) -> Vec<HostId> {
        self.usage.add(usage);
        hosts.ids(|_| true).into_iter().map(|id| self.insert(hosts.vacate(id), dispatch)).collect()
    }

    /// Takes the hosts of another table, from which none has been removed. Returns their new numbers, by their old.
    pub(crate) fn absorb(
        &mut self,
        other: Self,
        distrust_before: Timestamp,
        dispatch: &mut Dispatch,
    ) -> Vec<HostId> {
        let ids = self.insert_all(other.hosts, other.usage, dispatch);
        ids.iter().for_each(|&id| self.hosts[id].distrust_rules(distrust_before));
        ids
    }

    /// See [`Host::take_over`](crate::scheduler::host::state::Host::take_over).
    pub(crate) fn take_over(&mut self, id: HostId, terms: Handover, now: Timestamp) -> bool {
        let Environment { settings, limiter_clock, .. } = &self.environment;
        self.hosts[id].take_over(terms, settings, limiter_clock, now)
    }

    /// Has the next commit write a host's record, for changes that this journal does not have.
    pub(crate) fn checkpoint_soon(&mut self, id: HostId, journal: &mut Journal) {
        self.hosts[id].mark_dirty();
        journal.checkpoint_soon(id);
    }

    /// For a host that is about to be checkpointed and to leave, among cold hosts that have this clock.
    pub(crate) fn put_on_clock(&mut self, id: HostId, clock: ClockOffset) {
        if !clock.is_zero() {
            self.hosts[id].move_times(|time| clock.to_hosts(time));
            self.hosts[id].mark_dirty();
        }
    }
}
