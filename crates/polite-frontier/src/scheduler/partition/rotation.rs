//! Which partition's cold hosts come back next, and when.

use std::time::Duration;

use robots_policy::Timestamp;

use super::eviction::memory_use;
use super::pins::Pins;
use super::table::ColdTable;
use super::working_set::WorkingSet;
use crate::format::key::Partition;
use crate::scheduler::budget::BYTES_PER_HOST;
use crate::scheduler::dispatch::turns::Dispatch;
use crate::scheduler::host::settings::HostSettings;
use crate::scheduler::hosts::table::HostTable;

/// While memory is full, the next partition waits this long for each host that the last one brought in vain.
/// That is a few times what it takes to read one, so reading takes a small share of the time.
const WAIT_FOR_EACH_IDLE_HOST: Duration = Duration::from_micros(20);

/// Why a partition comes back.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    /// A caller waits for it.
    Asked,
    /// Its hosts are to act on their inbox, and may then leave again.
    FullInbox,
    /// Its hosts are due, and it is their turn.
    Turn,
}

#[derive(Clone, Copy)]
pub(crate) struct Call {
    pub(crate) partition: Partition,
    pub(crate) cause: Cause,
}

#[derive(Default)]
pub(crate) struct Rotation {
    /// Its turn has come, and it has yet to be read.
    has_turn: Option<Partition>,
    loading: Option<Call>,
    /// How many grants are owed to the hosts of the last turn, before another partition displaces them.
    grants_owed: usize,
    not_before: Timestamp,
}

impl Rotation {
    pub(crate) fn count_grant(&mut self) {
        self.grants_owed = self.grants_owed.saturating_sub(1);
    }

    /// Gives the first partition that is due its turn, if there is room or the last turn has lasted long enough.
    pub(crate) fn call_next(
        &mut self,
        hosts: &HostTable,
        cold: &ColdTable,
        working_set: &WorkingSet,
        dispatch: &Dispatch,
        now: Timestamp,
    ) {
        if self.has_turn.is_some() || cold.wake_at() > now {
            return;
        }
        let (used, budget) = memory_use(hosts, cold);
        let wants_hosts = working_set.wants_hosts(hosts.len(), dispatch);
        let has_room = wants_hosts && used < budget / 4 * 3;
        let is_line_short = wants_hosts && dispatch.hosts_in_line() * BYTES_PER_HOST <= budget / 16;
        if has_room || now >= self.not_before && (is_line_short || self.grants_owed == 0) {
            self.has_turn = cold.first_due(hosts.settings(), now);
        }
    }

    /// The partition to read next, unless one is being read.
    pub(crate) fn next_call(&self, cold: &ColdTable, pins: &Pins, settings: &HostSettings) -> Option<Call> {
        if self.loading.is_some() {
            return None;
        }
        let call = |cause| move |partition| Call { partition, cause };
        // Only looking at a state must change nothing.
        let full = cold.with_full_inbox().filter(|_| !settings.is_console);
        let asked = pins.asked_for().find(|&partition| cold.can_come_back(partition)).map(call(Cause::Asked));
        asked.or(self.has_turn.map(call(Cause::Turn))).or(full.map(call(Cause::FullInbox)))
    }

    pub(crate) fn begin(&mut self, call: Call) {
        self.loading = Some(call);
    }

    pub(crate) fn loading(&self) -> Option<Partition> {
        self.loading.map(|call| call.partition)
    }

    /// For the partition that was read, which has this many hosts with and without work to do soon.
    pub(crate) fn end(&mut self, busy: usize, idle: usize, working_set: &WorkingSet, now: Timestamp) {
        if self.loading.take().is_some_and(|call| call.cause == Cause::Turn) {
            self.has_turn = None;
            self.grants_owed = working_set.stay() * busy;
            self.not_before = now + WAIT_FOR_EACH_IDLE_HOST * idle as u32;
        }
    }

    /// When a turn may come by the passing of time alone.
    pub(crate) fn next_deadline(&self, cold: &ColdTable, now: Timestamp) -> Option<Timestamp> {
        let times = [cold.wake_at(), self.not_before];
        times.into_iter().find(|&at| at > now).filter(|_| self.has_turn.is_none())
    }
}
