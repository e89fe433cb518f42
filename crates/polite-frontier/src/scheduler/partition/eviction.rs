//! Choosing which hosts leave memory.
//!
//! Those with nothing to do soon go first. If that is not enough, the partition that has been in memory longest gives
//! up its busy hosts too, and so partitions take turns. A domain's hosts go or stay together, since they share limits.
//!
//! Before the crawl begins, hosts also leave rather than be written again and again with a few URLs each.
//!
//! Some things stay in memory whatever the budget:
//!
//! - while the crawl runs, a host of over 65,536 URLs, though not its seen URLs;
//! - the hosts of a partition that has over 65,536 and over a quarter of the hosts' share, as one farm of subdomains may;
//!   `max_hosts_per_domain` keeps them from being fetched;
//! - the 192 newest chunks and rules, so that each is used before it is dropped.

use std::collections::VecDeque;
use std::time::Duration;

use hashbrown::HashMap;
use robots_policy::Timestamp;

use super::pins::Pins;
use super::table::{ColdTable, Leaving};
use super::working_set::WorkingSet;
use crate::format::key::{PARTITIONS, Partition};
use crate::scheduler::dispatch::turns::Dispatch;
use crate::scheduler::host::id::HostId;
use crate::scheduler::hosts::table::{HostTable, Wiring};
use crate::scheduler::journal::Journal;
use crate::scheduler::journal::checkpoint;
use crate::scheduler::settings::BYTES_PER_HOST;

/// About so many hosts are looked at for one commit, which holds the lock meanwhile.
const HOSTS_AT_ONCE: usize = 2048;
/// One commit writes about so many bytes of the hosts that leave. It holds several copies of them.
const BYTES_AT_ONCE: usize = 4 << 20;
/// The next search waits this long for each host that was looked at in vain.
const WAIT_FOR_EACH_STAYING: Duration = Duration::from_micros(5);
/// A crawl with more hosts in memory hands them over as cold ones, so that nobody has to read them all.
const MOST_HOSTS_OF_A_SMALL_NODE: usize = 4096;
/// The partitions that came back last keep their busy hosts, so that each is served before it leaves.
const SPARED: usize = 2;
/// A partition with more hosts, and over a quarter of their memory, would take too long to read back each time that it
/// is due. It stays, outside the budget.
const MANY_HOSTS: usize = 1 << 16;
/// A smaller chunk costs much disk and time for each of its URLs.
const WORTHWHILE_CHUNK: usize = 4 << 10;

/// Which hosts are to leave.
#[derive(Clone, Copy, PartialEq)]
enum Pressure {
    /// Those with nothing to do soon.
    Mild,
    /// Busy ones too.
    Severe,
    /// All, since the crawl is closing.
    Closing,
}

/// The hosts in memory of one partition, parted.
pub(crate) struct Departure {
    pub(crate) leaving: Vec<HostId>,
    pub(crate) staying: Vec<HostId>,
}

pub(crate) struct Evictor {
    /// The one that has been in memory longest is first.
    by_age: VecDeque<Partition>,
    spared: VecDeque<Partition>,
    /// Goes round the partitions under mild pressure, and once at closing.
    hand: usize,
    /// No lease has been asked for in this run, and it is not ending.
    is_only_adding: bool,
    is_closing: bool,
    has_been_large: bool,
    next_search: Timestamp,
}

impl Default for Evictor {
    fn default() -> Self {
        Self {
            by_age: Partition::all().collect(),
            spared: VecDeque::new(),
            hand: 0,
            is_only_adding: true,
            is_closing: false,
            has_been_large: false,
            next_search: Timestamp::ZERO,
        }
    }
}

fn is_too_large(hosts: &HostTable, partition: Partition) -> bool {
    hosts.of_partition(partition).len() > MANY_HOSTS.max(hosts.settings().memory.hosts / BYTES_PER_HOST / 4)
}

/// Whether a partition may have cold hosts while the crawl runs.
pub(crate) fn may_leave(hosts: &HostTable, pins: &Pins, partition: Partition) -> bool {
    !pins.holds(partition) && !is_too_large(hosts, partition)
}

/// Whether the next commit will make busy hosts leave.
pub(crate) fn is_short_of_room(
    hosts: &HostTable,
    cold: &ColdTable,
    working_set: &WorkingSet,
    dispatch: &Dispatch,
) -> bool {
    excess(hosts, cold, 8) > 0 || working_set.has_too_many_busy(hosts.len(), dispatch)
}

/// The bytes that hosts and marks take, and the most that they may. Notes may take three quarters of the hosts' share.
pub(super) fn memory_use(hosts: &HostTable, cold: &ColdTable) -> (usize, usize) {
    let shares = hosts.settings().memory;
    let used = hosts.len() * BYTES_PER_HOST + hosts.usage().marks.total() + cold.sieve_bytes().total();
    (used, shares.hosts + shares.marks - hosts.bytes_of_notes().min(shares.hosts / 4 * 3))
}

/// Keeps the marks of large hosts and of sieves within their share. If both want more, each has half.
pub(crate) fn spill_marks(hosts: &mut HostTable, cold: &mut ColdTable) {
    let share = hosts.settings().memory.marks;
    hosts.spill_marks(share - cold.sieve_bytes().spillable().min(share / 2));
    cold.spill_sieves(share - hosts.usage().marks.spillable(), hosts.settings());
}

/// How many bytes hosts are over `eighths` eighths of their budget.
fn excess(hosts: &HostTable, cold: &ColdTable, eighths: usize) -> usize {
    let (used, budget) = memory_use(hosts, cold);
    let excess = used.saturating_sub(budget / 8 * eighths);
    if excess == 0 || hosts.len() <= MANY_HOSTS {
        return excess;
    }
    let too_large = Partition::all().filter(|&partition| is_too_large(hosts, partition));
    excess.saturating_sub(too_large.map(|it| hosts.of_partition(it).len() * BYTES_PER_HOST).sum())
}

/// Whether hosts are about to be written with a few URLs each, which an inbox would write in large chunks.
fn are_queues_spread_thin(hosts: &HostTable, cold: &ColdTable, journal: &Journal) -> bool {
    hosts.len() > HOSTS_AT_ONCE
        && hosts.usage().tails() < hosts.len() * WORTHWHILE_CHUNK
        && checkpoint::are_hosts_due(hosts, cold, journal)
}

impl Evictor {
    pub(crate) fn note_crawling(&mut self) {
        self.is_only_adding = false;
    }

    /// A partition that has come back only to act on its inbox is the first to leave.
    pub(crate) fn note_return(&mut self, partition: Partition, is_to_stay: bool) {
        self.by_age.retain(|&other| other != partition);
        if !is_to_stay {
            return self.by_age.push_front(partition);
        }
        self.by_age.push_back(partition);
        self.spared.push_back(partition);
        self.spared.drain(..self.spared.len().saturating_sub(SPARED));
    }

    /// Whether a node's hosts are to be cold when they are handed over. Once they are, that holds for the rest of them.
    pub(crate) fn is_large(&mut self, hosts: &HostTable, cold: &ColdTable) -> bool {
        self.has_been_large |= !cold.is_empty() || hosts.len() > MOST_HOSTS_OF_A_SMALL_NODE;
        self.has_been_large
    }

    /// Has the next commits evict every host of a crawl that is large, so that it opens at once. Returns whether
    /// more commits are needed for that.
    pub(crate) fn close(&mut self, hosts: &HostTable, cold: &ColdTable) -> bool {
        self.is_only_adding = false;
        let is_large =
            !cold.is_empty() || excess(hosts, cold, 2) > 0 || hosts.settings().spill_file.is_used();
        if is_large && !self.is_closing {
            (self.is_closing, self.hand) = (true, 0);
        }
        self.is_closing && self.hand < PARTITIONS
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.is_closing
    }

    /// Evicts some hosts, if that is called for. The commit must then be cut, with no other change between.
    /// Returns by how many bytes they are still over their budget, if more evictions would help.
    pub(crate) fn run(
        &mut self,
        hosts: &mut HostTable,
        cold: &mut ColdTable,
        pins: &Pins,
        working_set: &WorkingSet,
        wiring: &mut Wiring,
        now: Timestamp,
    ) -> usize {
        let (mut looked_at, mut evicted, mut room) = (0, 0, BYTES_AT_ONCE);
        for _ in 0..PARTITIONS {
            let Some((partition, pressure)) = self.next(hosts, cold, working_set, wiring, now) else { break };
            if pins.holds(partition) || pressure != Pressure::Closing && is_too_large(hosts, partition) {
                continue;
            }
            if pressure == Pressure::Closing {
                cold.drop_sieve(partition);
            }
            looked_at += hosts.of_partition(partition).len();
            let departure = choose(hosts, wiring, partition, pressure, &mut room, now);
            evicted += departure.leaving.len();
            evict(hosts, cold, wiring, departure, now);
            if room == 0 {
                self.go_back(pressure);
                return excess(hosts, cold, 8);
            }
            if looked_at >= HOSTS_AT_ONCE {
                break;
            }
        }
        if looked_at > 0 {
            self.next_search = now + WAIT_FOR_EACH_STAYING * (looked_at - evicted) as u32;
        }
        if evicted > 0 { excess(hosts, cold, 8) } else { 0 }
    }

    /// Has the next search begin with the partition that was just looked at, since more of its hosts should leave.
    fn go_back(&mut self, pressure: Pressure) {
        match pressure {
            Pressure::Closing => self.hand -= 1,
            Pressure::Severe => self.by_age.rotate_right(1),
            Pressure::Mild => {}
        }
    }

    fn next(
        &mut self,
        hosts: &HostTable,
        cold: &ColdTable,
        working_set: &WorkingSet,
        wiring: &Wiring,
        now: Timestamp,
    ) -> Option<(Partition, Pressure)> {
        let at_hand = Partition(self.hand as u16);
        if self.is_closing {
            let is_done = self.hand == PARTITIONS;
            self.hand += usize::from(!is_done);
            return (!is_done).then_some((at_hand, Pressure::Closing));
        }
        if now < self.next_search {
            return None;
        }
        let is_severe = is_short_of_room(hosts, cold, working_set, &wiring.dispatch)
            || self.is_only_adding && are_queues_spread_thin(hosts, cold, &wiring.journal);
        if !is_severe {
            if excess(hosts, cold, 7) == 0 && !working_set.has_too_many(hosts.len()) {
                return None;
            }
            self.hand = (self.hand + 1) % PARTITIONS;
            return Some((at_hand, Pressure::Mild));
        }
        self.by_age.rotate_left(1);
        let oldest = *self.by_age.back()?;
        Some((oldest, if self.spared.contains(&oldest) { Pressure::Mild } else { Pressure::Severe }))
    }
}

/// Parts a partition's hosts into those that leave and those that stay. The URLs that those which leave have yet to write
/// are taken from `room`, and no further domain leaves once that is used up.
fn choose(
    hosts: &HostTable,
    wiring: &Wiring,
    partition: Partition,
    pressure: Pressure,
    room: &mut usize,
    now: Timestamp,
) -> Departure {
    let (dispatch, ids) = (&wiring.dispatch, hosts.of_partition(partition));
    let must_stay = |&id: &HostId| {
        let (host, is_busy) = (hosts.get(id), dispatch.has_work_soon(id, now));
        let is_awaited_here = dispatch.leases().has_late_request(id)
            || host.has_notice_out()
            || host.has_unsettled_pages()
            || wiring.waiting.has_any_at(id);
        let is_worth_keeping = host.seen().is_large(hosts.settings().memory.marks_of_a_small_host)
            || (is_busy || host.awaits_a_hop()) && host.has_unused_copy();
        dispatch.is_engaged(id)
            || host.is_damaged()
            || match pressure {
                Pressure::Mild => is_awaited_here || is_worth_keeping || is_busy,
                Pressure::Severe => is_awaited_here || is_worth_keeping,
                Pressure::Closing => false,
            }
    };
    let staying = ids.iter().filter(|id| must_stay(id));
    let mut leaves: HashMap<_, bool> = staying.map(|&id| (dispatch.domain_id(id), false)).collect();
    let (leaving, staying) = ids.iter().partition(|&&id| {
        let is_leaving = *leaves.entry(dispatch.domain_id(id)).or_insert(*room > 0);
        if is_leaving {
            *room =
                room.saturating_sub(hosts.get(id).queue().lanes().iter().map(|lane| lane.tail().len()).sum());
        }
        is_leaving
    });
    Departure { leaving, staying }
}

/// Makes hosts cold. The commit must then be cut, with no other change between.
pub(crate) fn evict(
    hosts: &mut HostTable,
    cold: &mut ColdTable,
    wiring: &mut Wiring,
    Departure { leaving, staying }: Departure,
    now: Timestamp,
) {
    let Some(partition) = leaving.first().map(|&id| hosts.get(id).partition()) else { return };
    let describe = |&id: &HostId| Leaving {
        host: hosts.get(id),
        plan: hosts.plan(id, &wiring.dispatch, now),
        outlook: hosts.outlook(id, &wiring.dispatch, now),
    };
    let in_memory = staying.iter().map(|&id| hosts.get(id).name().to_owned()).collect();
    cold.open_inbox(partition, in_memory, &wiring.journal, hosts.settings());
    let clock = cold.take_on(partition, leaving.iter().map(describe), hosts.environment(), now);
    for id in leaving {
        hosts.put_on_clock(id, clock);
        hosts.checkpoint(id, &mut wiring.journal);
        hosts.evict(id, wiring, now);
    }
}
