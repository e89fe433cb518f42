//! Taking on hosts that have been read back, and bringing their times from one clock to another.

use robots_policy::Timestamp;

use super::{HostTable, Wiring};
use crate::format::cold::ClockOffset;
use crate::scheduler::dispatch::turns::Dispatch;
use crate::scheduler::host::edit::Environment;
use crate::scheduler::host::id::HostId;
use crate::scheduler::host::lane::Usage;
use crate::scheduler::host::state::handover::Handover;
use crate::scheduler::hosts::index::HostIndex;

impl HostTable {
    /// Takes on the hosts of an earlier run of the same journal, into an empty table. They keep their numbers.
    pub(crate) fn resume(
        &mut self,
        hosts: HostIndex,
        usage: Usage,
        terms: Handover,
        wiring: &mut Wiring,
        now: Timestamp,
    ) {
        (self.hosts, self.usage) = (hosts, usage);
        let ids = self.ids(|_| true);
        ids.iter().for_each(|&id| self.register(id, &mut wiring.dispatch));
        self.take_over_own(ids, terms, wiring, now);
    }

    /// Takes on cold hosts, which have no changes in the journal.
    pub(crate) fn bring_back(
        &mut self,
        hosts: HostIndex,
        usage: Usage,
        terms: Handover,
        wiring: &mut Wiring,
        now: Timestamp,
    ) {
        let ids = self.insert_all(hosts, usage, &mut wiring.dispatch);
        self.take_over_own(ids, terms, wiring, now);
    }

    fn insert_all(&mut self, mut hosts: HostIndex, usage: Usage, dispatch: &mut Dispatch) -> Vec<HostId> {
        self.usage.add(usage);
        hosts.ids(|_| true).into_iter().map(|id| self.insert(hosts.vacate(id), dispatch)).collect()
    }

    fn take_over_own(&mut self, ids: Vec<HostId>, terms: Handover, wiring: &mut Wiring, now: Timestamp) {
        for id in ids {
            if self.take_over(id, terms, now) {
                self.edit(id, wiring, now, |edit| edit.save_times());
            }
            self.refile(id, wiring, now);
        }
    }

    /// Takes on another node's hosts. Its journal is read only once, so what that held is checkpointed.
    pub(crate) fn adopt(
        &mut self,
        hosts: HostIndex,
        usage: Usage,
        terms: Handover,
        wiring: &mut Wiring,
        now: Timestamp,
    ) {
        for id in self.insert_all(hosts, usage, &mut wiring.dispatch) {
            let is_altered = self.take_over(id, terms, now);
            let host = &mut self.hosts[id];
            if is_altered || host.is_dirty() {
                host.mark_dirty();
                wiring.journal.checkpoint_soon(id);
            }
            self.refile(id, wiring, now);
        }
    }

    fn take_over(&mut self, id: HostId, terms: Handover, now: Timestamp) -> bool {
        let Environment { settings, limiter_clock, .. } = &self.environment;
        self.hosts[id].take_over(terms, settings, limiter_clock, now)
    }

    /// For a host that is about to be checkpointed and to leave, among cold hosts that have this clock.
    pub(crate) fn put_on_clock(&mut self, id: HostId, clock: ClockOffset) {
        if !clock.is_zero() {
            self.hosts[id].move_times(|time| clock.to_hosts(time));
            self.hosts[id].mark_dirty();
        }
    }
}
