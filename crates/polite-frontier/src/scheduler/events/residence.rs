//! Partitions coming and going: between nodes, and between memory and the store.
//!
//! Both ways are one. A large node hands a partition over by making all its hosts cold, and whoever adopts it brings them
//! back when they are due, as it would its own.

use std::time::Duration;

use robots_policy::Timestamp;

use super::evicting::Departure;
use crate::clock::time_until;
use crate::error::Error;
use crate::format::key::{PARTITIONS, Partition};
use crate::scheduler::Scheduler;
use crate::scheduler::host::id::HostId;
use crate::scheduler::host::state::handover::Handover;
use crate::scheduler::journal::recovery::Recovered;
use crate::scheduler::partition::pins::Need;
use crate::scheduler::partition::rotation::Call;

/// One commit hands over at most so many partitions, and stops after so many hosts. That bounds its size.
const PARTITIONS_AT_ONCE: usize = 64;
const HOSTS_AT_ONCE: usize = 8192;
/// A partition that is leaving waits this long for a page to be settled. After that its next owner fetches the page again.
const WAIT_FOR_SETTLING: Duration = Duration::from_secs(2);

impl Scheduler {
    // Between nodes.

    /// Takes on partitions that have been read back. Their cold hosts stay cold.
    pub(crate) fn adopt(&mut self, recovered: Recovered, terms: Handover, now: Timestamp) {
        let Recovered { writer, partitions, hosts, usage, journal, cold } = recovered;
        partitions.iter().for_each(|&partition| self.ownership.hold(partition));
        if self.journal.is_new_journal_of(writer) {
            self.journal.resume(journal, terms.recovered_at, terms.distrust_before);
            let ids = self.hosts.resume(hosts, usage, &mut self.dispatch);
            self.take_over_own(ids, terms, now);
            self.cold = cold;
            if self.cold.has_unsorted_links() {
                self.working_set.resume(self.hosts.len(), now);
            }
        } else {
            self.journal.note_adopted(&partitions);
            for id in self.hosts.insert_all(hosts, usage, &mut self.dispatch) {
                // The other node's journal is read only once, so what that held is checkpointed.
                if self.hosts.take_over(id, terms, now) || self.hosts.get(id).is_dirty() {
                    self.hosts.checkpoint_soon(id, &mut self.journal);
                }
                self.refile(id, now);
            }
            self.cold.adopt(cold, terms.their_now, now);
        }
        for &id in partitions.iter().flat_map(|&partition| self.hosts.of_partition(partition)) {
            self.lingering.note(self.hosts.get(id), now + self.hosts.settings().max_wait, now);
        }
        self.cold.note_recovery(&partitions, terms.recovered_at);
        self.cold.reconsider(self.hosts.settings());
        self.share_rate_cap(now);
    }

    /// For hosts whose changes, if they have any, are in this node's own journal.
    pub(super) fn take_over_own(&mut self, ids: Vec<HostId>, terms: Handover, now: Timestamp) {
        for id in ids {
            if self.hosts.take_over(id, terms, now) {
                self.edit(id, now, |edit| edit.save_times());
            }
            self.refile(id, now);
        }
    }

    /// Notes until when this node may grant leases, and until when they may last.
    pub(crate) fn renew_claim(
        &mut self,
        grants_stop_at: Timestamp,
        leases_end_at: Timestamp,
        now: Timestamp,
    ) {
        // Leases that ran out meanwhile must not come back to life.
        self.expire_leases(now);
        self.ownership.renew(grants_stop_at, leases_end_at);
    }

    /// Notes that a partition is ours and is about to be read. `false` if it was ours already.
    pub(crate) fn claim(&mut self, partition: Partition) -> bool {
        self.ownership.claim(partition)
    }

    /// Starts to give up all partitions but `share`.
    pub(crate) fn shed(&mut self, share: usize, now: Timestamp) {
        self.ownership.shed(share, now);
        if self.ownership.is_changing() {
            self.waiting.note_change_of_all();
        }
    }

    /// For a node that is closing, whose notices nobody will acknowledge any more.
    pub(crate) fn shed_all_at_once(&mut self) {
        self.shed(0, Timestamp::ZERO);
    }

    pub(crate) fn set_inbox_backed_up(&mut self, is_backed_up: bool) {
        self.ownership.set_inbox_backed_up(is_backed_up);
    }

    /// For a node that has been evicted.
    pub(crate) fn stop_grants(&mut self) {
        self.ownership.stop_grants();
    }

    /// Gives up some of the partitions that are leaving and that have no request or read in flight.
    pub(super) fn hand_over(&mut self, now: Timestamp) {
        let mut is_in_use = [false; PARTITIONS];
        let leased = self.leases().iter().map(|lease| self.hosts.get(lease.host).partition());
        let settling =
            self.unsettled.hosts_since(now - WAIT_FOR_SETTLING).map(|id| self.hosts.get(id).partition());
        leased
            .chain(settling)
            .chain(self.rotation.loading())
            .for_each(|partition| is_in_use[partition.index()] = true);
        // The next owner would send those notices again.
        if self.ownership.is_changing() && now < self.ownership.shed_at() + WAIT_FOR_SETTLING {
            let telling = self.notices.saved().hosts_with_a_notice_out().map(Partition::of);
            telling.for_each(|partition| is_in_use[partition.index()] = true);
        }
        let quiet = self.ownership.leaving().filter(|partition| !is_in_use[partition.index()]);
        let going: Vec<Partition> = quiet.take(PARTITIONS_AT_ONCE).collect();
        let (is_large, hosts_before) = (self.evictor.is_large(&self.hosts, &self.cold), self.hosts.len());
        for &partition in &going {
            if hosts_before - self.hosts.len() < HOSTS_AT_ONCE {
                self.give_up(partition, is_large, now);
            }
        }
        if !going.is_empty() {
            self.share_rate_cap(now);
        }
    }

    /// The hosts of a small crawl are not made cold, so that the next owner reads them at once.
    fn give_up(&mut self, partition: Partition, makes_cold: bool, now: Timestamp) {
        for id in self.hosts.of_partition(partition).to_vec() {
            self.let_go_of_pages(|host| host == id, now);
            self.waiting.dismiss(id);
        }
        let leaving = self.hosts.of_partition(partition).to_vec();
        let next_work = leaving.iter().map(|&id| self.hosts.plan(id, &self.dispatch, now).awaited_at).min();
        self.cold.drop_sieve(partition);
        if makes_cold {
            self.make_cold(Departure { leaving, staying: Vec::new() }, now);
        } else {
            leaving.into_iter().for_each(|id| self.write_out(id, now));
        }
        let next_cold_work = self.cold.give_up(partition, &mut self.journal, self.hosts.settings());
        self.ownership.give_up(partition);
        let next_work = next_work.unwrap_or(Timestamp::MAX).min(next_cold_work);
        self.journal.note_released(partition, time_until(next_work, now));
    }

    /// A node's part of the cap is its part of the partitions, so the parts never add up to more.
    fn share_rate_cap(&mut self, now: Timestamp) {
        let Some(rate) = self.settings().politeness.max_rate else { return };
        let share = self.ownership.held().count() as f64 / PARTITIONS as f64;
        self.dispatch.set_rate_cap(rate * share, &self.hosts.environment().limiter_clock, now);
    }

    // Between memory and the store.

    /// Until [`unpin`](Self::unpin), none of the partition's hosts becomes cold.
    pub(crate) fn pin(&mut self, partition: Partition, need: Need) {
        self.pins.add(partition, need);
    }

    pub(crate) fn unpin(&mut self, partition: Partition, need: Need) {
        self.pins.remove(partition, need);
    }

    /// Has all that arrives for the partition's unknown hosts wait in its inbox. Its hosts in memory stay there.
    pub(super) fn close_to_new_hosts(&mut self, partition: Partition) {
        if self.cold.record(partition).is_none()
            && self.ownership.holds(partition)
            && self.may_leave(partition)
        {
            let ids = self.hosts.of_partition(partition).iter();
            let in_memory = ids.map(|&id| self.hosts.get(id).name().to_owned()).collect();
            self.cold.open_inbox(partition, in_memory, &self.journal, self.hosts.settings());
        }
    }

    /// For a copy that is wanted only for its figures: from now on it counts new hosts and their URLs, and keeps neither.
    pub(crate) fn count_without_keeping(&mut self) {
        for partition in self.ownership.held().collect::<Vec<_>>() {
            self.cold.want_sieve(partition);
            self.close_to_new_hosts(partition);
        }
    }

    pub(super) fn call_next_partition(&mut self, now: Timestamp) {
        self.rotation.call_next(&self.hosts, &self.cold, &self.working_set, &self.dispatch, now);
    }

    pub(crate) fn has_partition_to_load(&self) -> bool {
        self.rotation.next_call(&self.cold, &self.pins, self.settings()).is_some()
    }

    /// The partition whose cold hosts are to be read now. [`end_loading`](Self::end_loading) must follow.
    pub(crate) fn begin_loading(&mut self) -> Option<Call> {
        let call = self.rotation.next_call(&self.cold, &self.pins, self.hosts.settings())?;
        self.rotation.begin(call);
        Some(call)
    }

    pub(crate) fn stop_cold_hosts(&mut self, partition: Partition, damage: &Error) {
        self.cold.stop_for_damage(partition, damage, self.hosts.settings());
    }

    pub(crate) fn end_loading(&mut self, partition: Partition, now: Timestamp) {
        let ids = self.hosts.of_partition(partition);
        let busy = ids.iter().filter(|&&id| self.dispatch.has_work_soon(id, now)).count();
        self.rotation.end(busy, ids.len() - busy, &self.working_set, now);
    }
}
