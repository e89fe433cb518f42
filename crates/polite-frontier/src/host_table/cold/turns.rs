//! When a partition whose cold hosts are due has its turn to come back.

use std::time::Duration;

use robots_policy::Timestamp;

use super::eviction::memory_use;
use super::table::ColdTable;
use crate::dispatch::turns::Dispatch;
use crate::format::key::Partition;
use crate::host_table::table::HostTable;
use crate::settings::BYTES_PER_HOST;

/// While the line is long and memory is full, a partition comes back after this many grants for each busy host
/// that the last one brought. So it stays for long enough to be served, and none starves.
const GRANTS_FOR_EACH_BUSY_HOST: usize = 2;
/// While memory is full, the next partition waits this long for each host that the last one brought in vain.
/// That is a few times what it takes to read one, so reading takes a small share of the time.
const WAIT_FOR_EACH_IDLE_HOST: Duration = Duration::from_micros(20);

#[derive(Default)]
pub(crate) struct Turns {
    /// Its turn has come, and it is being read.
    called: Option<Partition>,
    grants_owed: usize,
    not_before: Timestamp,
}

impl Turns {
    pub(crate) fn called(&self) -> Option<Partition> {
        self.called
    }

    pub(crate) fn count_grant(&mut self) {
        self.grants_owed = self.grants_owed.saturating_sub(1);
    }

    /// Calls the first partition that is due, if its turn has come.
    pub(crate) fn call_next(
        &mut self,
        hosts: &HostTable,
        cold: &ColdTable,
        dispatch: &Dispatch,
        now: Timestamp,
    ) {
        if self.called.is_some() || cold.wake_at() > now {
            return;
        }
        let (used, budget) = memory_use(hosts, cold);
        let has_room = used < budget / 4 * 3;
        let is_line_short = dispatch.hosts_in_line() * BYTES_PER_HOST <= budget / 16;
        if has_room || now >= self.not_before && (is_line_short || self.grants_owed == 0) {
            self.called = cold.first_due(hosts.settings(), now);
        }
    }

    /// For the partition that was called, which has brought this many hosts with and without work to do soon.
    pub(crate) fn end_call(&mut self, (busy, idle): (usize, usize), now: Timestamp) {
        let not_before = now + WAIT_FOR_EACH_IDLE_HOST * idle as u32;
        *self = Self { called: None, grants_owed: GRANTS_FOR_EACH_BUSY_HOST * busy, not_before };
    }

    /// When a turn may come by the passing of time alone.
    pub(crate) fn next_deadline(&self, cold: &ColdTable, now: Timestamp) -> Option<Timestamp> {
        let times = [cold.wake_at(), self.not_before];
        times.into_iter().find(|&at| at > now).filter(|_| self.called.is_none())
    }
}
