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

use robots_policy::Timestamp;

use super::table::ColdTable;
use crate::format::key::{PARTITIONS, Partition};
use crate::scheduler::budget::BYTES_PER_HOST;
use crate::scheduler::hosts::table::HostTable;
use crate::scheduler::journal::Journal;
use crate::scheduler::journal::checkpoint;

/// Fewer hosts are quickly written, however few URLs each has.
const FEW_HOSTS: usize = 2048;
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
pub(crate) enum Pressure {
    /// Those with nothing to do soon.
    Mild,
    /// Busy ones too.
    Severe,
    /// All, since the crawl is closing.
    Closing,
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

/// Whether a partition stays in memory while the crawl runs.
pub(crate) fn is_too_large(hosts: &HostTable, partition: Partition) -> bool {
    hosts.of_partition(partition).len() > MANY_HOSTS.max(hosts.budget().hosts / BYTES_PER_HOST / 4)
}

/// The bytes that hosts and marks take, and the most that they may. Notes may take three quarters of the hosts' share.
pub(super) fn memory_use(hosts: &HostTable, cold: &ColdTable) -> (usize, usize) {
    let shares = hosts.budget();
    let used = hosts.len() * BYTES_PER_HOST + hosts.usage().marks.total() + cold.sieve_bytes().total();
    (used, shares.hosts + shares.marks - hosts.bytes_of_notes().min(shares.hosts / 4 * 3))
}

/// Keeps the marks of large hosts and of sieves within their share. If both want more, each has half.
pub(crate) fn spill_marks(hosts: &mut HostTable, cold: &mut ColdTable) {
    let share = hosts.budget().marks;
    hosts.spill_marks(share - cold.sieve_bytes().spillable().min(share / 2));
    cold.spill_sieves(share - hosts.usage().marks.spillable());
}

/// How many bytes hosts are over `eighths` eighths of their budget.
pub(crate) fn excess(hosts: &HostTable, cold: &ColdTable, eighths: usize) -> usize {
    let (used, budget) = memory_use(hosts, cold);
    let excess = used.saturating_sub(budget / 8 * eighths);
    if excess == 0 || hosts.len() <= MANY_HOSTS {
        return excess;
    }
    let too_large = Partition::all().filter(|&partition| is_too_large(hosts, partition));
    excess.saturating_sub(too_large.map(|it| hosts.of_partition(it).len() * BYTES_PER_HOST).sum())
}

/// Whether hosts are about to be written with a few URLs each, which an inbox would write in large chunks.
pub(crate) fn are_queues_spread_thin(hosts: &HostTable, cold: &ColdTable, journal: &Journal) -> bool {
    hosts.len() > FEW_HOSTS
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
        let is_large = !cold.is_empty() || excess(hosts, cold, 2) > 0 || hosts.budget().spill_file.is_used();
        if is_large && !self.is_closing {
            (self.is_closing, self.hand) = (true, 0);
        }
        self.is_closing && self.hand < PARTITIONS
    }

    pub(crate) fn is_closing(&self) -> bool {
        self.is_closing
    }

    /// For a search that has looked at so many hosts that could not leave.
    pub(crate) fn end_search(&mut self, staying: usize, now: Timestamp) {
        self.next_search = now + WAIT_FOR_EACH_STAYING * staying as u32;
    }

    /// Has the next search begin with the partition that was just looked at, since more of its hosts should leave.
    pub(crate) fn go_back(&mut self, pressure: Pressure) {
        match pressure {
            Pressure::Closing => self.hand -= 1,
            Pressure::Severe => self.by_age.rotate_right(1),
            Pressure::Mild => {}
        }
    }

    pub(crate) fn is_only_adding(&self) -> bool {
        self.is_only_adding
    }

    pub(crate) fn is_search_due(&self, now: Timestamp) -> bool {
        now >= self.next_search
    }

    /// The partition to look at next under this pressure, and which of its hosts are to leave.
    pub(crate) fn next(&mut self, pressure: Pressure) -> Option<(Partition, Pressure)> {
        let at_hand = Partition(self.hand as u16);
        match pressure {
            Pressure::Closing if self.hand == PARTITIONS => return None,
            Pressure::Closing => self.hand += 1,
            Pressure::Mild => self.hand = (self.hand + 1) % PARTITIONS,
            Pressure::Severe => {
                self.by_age.rotate_left(1);
                let oldest = *self.by_age.back()?;
                return Some((oldest, if self.spared.contains(&oldest) { Pressure::Mild } else { pressure }));
            }
        }
        Some((at_hand, pressure))
    }
}
