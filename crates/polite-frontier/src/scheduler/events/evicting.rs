//! Making hosts cold, as a commit is cut. [`eviction`] says which go first, and why.

use hashbrown::HashMap;
use robots_policy::Timestamp;

use crate::format::key::{PARTITIONS, Partition};
use crate::scheduler::Scheduler;
use crate::scheduler::dispatch::turns::Used;
use crate::scheduler::host::id::HostId;
use crate::scheduler::partition::eviction::{self, Pressure};
use crate::scheduler::partition::table::Leaving;

/// About so many hosts are looked at for one commit, which holds the lock meanwhile.
const HOSTS_AT_ONCE: usize = 2048;
/// One commit writes about so many bytes of the hosts that leave. It holds several copies of them.
const BYTES_AT_ONCE: usize = 4 << 20;

/// The hosts in memory of one partition, parted.
pub(super) struct Departure {
    pub(super) leaving: Vec<HostId>,
    pub(super) staying: Vec<HostId>,
}

impl Scheduler {
    /// Whether the next commit will make busy hosts leave, and so should come before any more hosts do.
    pub(crate) fn is_short_of_room(&self) -> bool {
        self.excess_of_hosts() > 0 || self.working_set.has_too_many_busy(self.hosts.len(), &self.dispatch)
    }

    fn excess_of_hosts(&self) -> usize {
        eviction::excess(&self.hosts, &self.cold, 8)
    }

    /// `None` if no host need leave now.
    fn pressure(&self, now: Timestamp) -> Option<Pressure> {
        if self.evictor.is_closing() {
            return Some(Pressure::Closing);
        }
        if !self.evictor.is_search_due(now) {
            return None;
        }
        let Self { hosts, cold, journal, .. } = self;
        if self.is_short_of_room()
            || self.evictor.is_only_adding() && eviction::are_queues_spread_thin(hosts, cold, journal)
        {
            return Some(Pressure::Severe);
        }
        let is_nearly_full =
            eviction::excess(hosts, cold, 7) > 0 || self.working_set.has_too_many(hosts.len());
        is_nearly_full.then_some(Pressure::Mild)
    }

    /// Whether a partition may have cold hosts now.
    pub(super) fn may_leave(&self, partition: Partition) -> bool {
        !self.pins.holds(partition)
            && (self.evictor.is_closing() || !eviction::is_too_large(&self.hosts, partition))
    }

    /// Evicts some hosts, if that is called for. The commit must then be cut, with no other change between.
    /// Returns by how many bytes they are still over their budget, if more evictions would help.
    pub(super) fn evict_some(&mut self, now: Timestamp) -> usize {
        let (mut looked_at, mut evicted, mut room) = (0, 0, BYTES_AT_ONCE);
        for _ in 0..PARTITIONS {
            let Some((partition, pressure)) = self.pressure(now).and_then(|it| self.evictor.next(it)) else {
                break;
            };
            if !self.may_leave(partition) {
                continue;
            }
            if pressure == Pressure::Closing {
                self.cold.drop_sieve(partition);
            }
            looked_at += self.hosts.of_partition(partition).len();
            let departure = self.choose_who_leaves(partition, pressure, &mut room, now);
            evicted += departure.leaving.len();
            self.make_cold(departure, now);
            if room == 0 {
                self.evictor.go_back(pressure);
                return self.excess_of_hosts();
            }
            if looked_at >= HOSTS_AT_ONCE {
                break;
            }
        }
        if looked_at > 0 {
            self.evictor.end_search(looked_at - evicted, now);
        }
        if evicted > 0 { self.excess_of_hosts() } else { 0 }
    }

    fn must_stay(&self, id: HostId, pressure: Pressure, now: Timestamp) -> bool {
        let (host, is_busy) = (self.hosts.get(id), self.dispatch.has_work_soon(id, now));
        let is_awaited_here = self.leases().has_late_request(id)
            || host.has_notice_out()
            || host.has_unsettled_pages()
            || self.waiting.has_any_at(id);
        let is_worth_keeping = host.seen().is_large(self.budget().marks_of_a_small_host)
            || (is_busy || host.awaits_a_hop()) && host.has_unused_copy();
        self.dispatch.is_engaged(id)
            || host.is_damaged()
            || match pressure {
                Pressure::Mild => is_awaited_here || is_worth_keeping || is_busy,
                Pressure::Severe => is_awaited_here || is_worth_keeping,
                Pressure::Closing => false,
            }
    }

    /// The URLs that those which leave have yet to write are taken from `room`, and no further domain leaves once that is
    /// used up.
    fn choose_who_leaves(
        &self,
        partition: Partition,
        pressure: Pressure,
        room: &mut usize,
        now: Timestamp,
    ) -> Departure {
        let ids = self.hosts.of_partition(partition);
        let staying = ids.iter().filter(|&&id| self.must_stay(id, pressure, now));
        let mut leaves: HashMap<_, bool> = staying.map(|&id| (self.dispatch.domain_id(id), false)).collect();
        let (leaving, staying) = ids.iter().partition(|&&id| {
            let is_leaving = *leaves.entry(self.dispatch.domain_id(id)).or_insert(*room > 0);
            if is_leaving {
                let lanes = self.hosts.get(id).queue().lanes();
                *room = room.saturating_sub(lanes.iter().map(|lane| lane.tail().len()).sum());
            }
            is_leaving
        });
        Departure { leaving, staying }
    }

    /// The commit must then be cut, with no other change between.
    pub(super) fn make_cold(&mut self, Departure { leaving, staying }: Departure, now: Timestamp) {
        let Self { hosts, cold, dispatch, journal, .. } = self;
        let Some(partition) = leaving.first().map(|&id| hosts.get(id).partition()) else { return };
        let describe = |&id: &HostId| Leaving {
            host: hosts.get(id),
            plan: hosts.plan(id, dispatch, now),
            outlook: hosts.outlook(id, dispatch, now),
        };
        let in_memory = staying.iter().map(|&id| hosts.get(id).name().to_owned()).collect();
        cold.open_inbox(partition, in_memory, journal, hosts.settings());
        let clock = cold.take_on(partition, leaving.iter().map(describe), hosts.environment(), now);
        for id in leaving {
            self.hosts.put_on_clock(id, clock);
            self.write_out(id, now);
        }
    }

    /// Checkpoints a host with nothing in flight and removes it from memory, as its whole domain leaves.
    pub(super) fn write_out(&mut self, id: HostId, now: Timestamp) {
        self.hosts.checkpoint(id, &mut self.journal);
        self.dispatch.count_use(id, self.hosts.used_by(id), Used::default());
        self.hosts.remove(id, &mut self.dispatch, &mut self.journal, now);
    }
}
