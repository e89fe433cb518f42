//! Answering questions about the hosts in memory, and about the figures of those that are cold.

use robots_policy::Timestamp;

use crate::clock::Reading;
use crate::scheduler::Scheduler;
use crate::scheduler::host::id::HostId;
use crate::scheduler::report::{HostReport, Stats};
use crate::scheduler::views::lookup::Lookup;
use crate::url::address::Address;

impl Scheduler {
    /// Adds all of its hosts to `stats`.
    pub(crate) fn add_to_stats(&mut self, stats: &mut Stats, now: Timestamp) {
        self.add_some_to_stats(0, usize::MAX, stats, now);
    }

    /// Adds its hosts to `stats`, from the block of hosts numbered `first`, and works out no more than `most` blocks
    /// anew. Returns the block to go on from, unless it has come to the end.
    pub(crate) fn add_some_to_stats(
        &mut self,
        first: usize,
        most: usize,
        stats: &mut Stats,
        now: Timestamp,
    ) -> Option<usize> {
        let next = self.hosts.add_to_stats(first, most, stats, &self.dispatch, now);
        if next.is_none() {
            self.cold.add_to_stats(stats, self.settings(), now);
            stats.count_rate_cap(self.settings().politeness.max_rate);
        }
        next
    }

    pub(crate) fn held_hosts(&self, time: Reading) -> impl Iterator<Item = HostReport> {
        self.hosts.held(&self.dispatch, time)
    }

    pub(crate) fn report(&self, id: HostId, time: Reading) -> HostReport {
        self.hosts.report(id, &self.dispatch, time)
    }

    pub(crate) fn look_up(&self, address: &Address, time: Reading) -> Lookup {
        Lookup::new(&self.hosts, &self.dispatch, self.agent(), address, time)
    }
}
