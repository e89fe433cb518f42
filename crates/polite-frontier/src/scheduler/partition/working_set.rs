//! How many hosts are worth having in memory.
//!
//! A crawl that follows links finds hosts far faster than it can fetch from them. If each came into memory, it would be
//! asked for its robots.txt and one page, and be written out again. So once enough hosts are *busy*, in line for a request
//! or making one, links to new hosts wait in their partitions' inboxes. The hosts in memory are then the *working set*. It
//! grows whenever too few are busy, and otherwise each partition that has its turn displaces as many hosts as it brings.
//!
//! By default about 2,000 busy hosts are enough, and that number grows with the budget. Redirects and links with a priority above 0 do not start this, but wait like any other once it has begun.

use std::time::Duration;

use robots_policy::Timestamp;

use crate::format::current::{Arrival, Source};
use crate::scheduler::budget::{BYTES_PER_HOST, Budget};
use crate::scheduler::dispatch::turns::Dispatch;

/// One in so many of the hosts that memory could hold is enough to be busy. The rest of it is for the hosts that rest,
/// and for the marks of the links that all of them find.
const ROOM_FOR_EACH_BUSY: usize = 160;
/// However small the budget, no host waits for the working set while so few are busy.
const FEWEST_BUSY: usize = 128;
/// A node keeps so many hosts for each of those. Whoever asks for the cluster's figures reads them all.
const HOSTS_OF_A_NODE_FOR_EACH_BUSY: usize = 20;
/// While enough are busy, the next partition comes back after this many grants for each host with work that the last one
/// brought. So each host stays for about as many requests, and none waits for ever.
const STAY_IN_A_WORKING_SET: usize = 32;
const STAY_OTHERWISE: usize = 2;

/// Hosts that are fetched together also rest together, so the number that are busy swings. It is averaged over about this
/// time, and the average may be so much over a limit that the number itself is under.
const AVERAGED_OVER: Duration = Duration::from_secs(3);
const SLACK_OF_THE_AVERAGE: usize = 32;

/// How many hosts have been busy of late.
#[derive(Default)]
struct Load {
    average: f64,
    /// The last count, and its time.
    busy: usize,
    counted_at: Timestamp,
}

pub(crate) struct WorkingSet {
    load: Load,
    enough_busy: usize,
    longest_journal: usize,
    /// Leases have been asked for. A copy that only answers a question takes in every link.
    is_crawling: bool,
    /// A link has had to wait in an inbox, in this run. Until then, hosts may fill their memory.
    is_kept: bool,
    /// How many hosts are to be left once the last partition to come back has displaced others.
    size: usize,
    most_hosts: usize,
}

impl WorkingSet {
    pub(crate) fn new(budget: &Budget) -> Self {
        Self {
            load: Load::default(),
            enough_busy: budget.hosts / BYTES_PER_HOST / ROOM_FOR_EACH_BUSY,
            longest_journal: budget.queues,
            is_crawling: false,
            is_kept: false,
            size: usize::MAX,
            most_hosts: usize::MAX,
        }
    }

    pub(crate) fn limit_for_a_node(&mut self) {
        self.most_hosts = self.enough_busy * HOSTS_OF_A_NODE_FOR_EACH_BUSY;
    }

    pub(crate) fn note_crawling(&mut self) {
        self.is_crawling = true;
    }

    pub(crate) fn is_crawling(&self) -> bool {
        self.is_crawling
    }

    /// Must follow each round of grants.
    pub(crate) fn count_busy(&mut self, busy: usize, now: Timestamp) {
        let Load { average, busy: until_now, counted_at } = self.load;
        let weight = (now - counted_at).div_duration_f64(AVERAGED_OVER).min(1.0);
        self.load = Load { average: average + (until_now as f64 - average) * weight, busy, counted_at: now };
    }

    /// When to count again, if only the average keeps more hosts from coming.
    pub(crate) fn next_count(&self, now: Timestamp) -> Option<Timestamp> {
        let is_held_back = self.are_too_few(self.load.busy) && !self.have_been_too_few();
        is_held_back.then(|| now + AVERAGED_OVER / 10)
    }

    fn have_been_too_few(&self) -> bool {
        self.are_too_few((self.load.average as usize).saturating_sub(SLACK_OF_THE_AVERAGE))
    }

    /// For a crawl that had a working set when it stopped. The `hosts` that it had then are resting, and count as busy.
    pub(crate) fn resume(&mut self, hosts: usize, now: Timestamp) {
        self.is_kept = true;
        self.load = Load { average: hosts as f64, busy: hosts, counted_at: now };
    }

    pub(crate) fn note_waiting_link(&mut self) {
        self.is_kept = true;
    }

    /// Notes that a partition has brought the hosts in memory from `before` to `after`.
    pub(crate) fn note_return(&mut self, before: usize, after: usize) {
        self.size = if !self.is_kept || self.have_been_too_few() {
            usize::MAX
        } else if self.load.average as usize > 2 * self.enough_busy.max(2 * FEWEST_BUSY) {
            before.saturating_sub(after.saturating_sub(before))
        } else {
            before
        };
    }

    fn are_too_few(&self, busy: usize) -> bool {
        busy <= FEWEST_BUSY.max(self.enough_busy / 2)
    }

    /// Whether an arrival for a host that the crawl has not met should wait. A redirect or a priority is not made to.
    pub(crate) fn turns_away(&self, arrival: &Arrival<'_>, dispatch: &Dispatch) -> bool {
        let is_a_plain_link =
            arrival.source == Source::Link && arrival.entry.hops == 0 && arrival.entry.priority <= 0;
        let has_enough = if self.is_kept {
            !self.are_too_few(dispatch.busy())
        } else {
            dispatch.busy() > self.enough_busy
        };
        self.is_crawling && is_a_plain_link && has_enough
    }

    /// Whether no more requests should begin. The hosts of a partition all become ready at once, and each request in flight
    /// takes some 50 KiB of the caller's memory.
    pub(crate) fn has_enough_in_flight(&self, dispatch: &Dispatch) -> bool {
        self.is_kept && dispatch.leases().not_hanging() >= self.enough_busy.max(4 * FEWEST_BUSY)
    }

    /// Whether a partition may come back before its turn, with this many hosts in memory.
    pub(super) fn wants_hosts(&self, hosts: usize, dispatch: &Dispatch) -> bool {
        let is_limited = self.is_kept || hosts > self.most_hosts / 4 * 3;
        !is_limited || self.are_too_few(dispatch.busy()) && self.have_been_too_few()
    }

    /// Whether hosts should leave even if they have something to do.
    pub(crate) fn has_too_many_busy(&self, hosts: usize, dispatch: &Dispatch) -> bool {
        hosts > self.size && !self.are_too_few(dispatch.busy())
            || self.has_too_many(hosts) && dispatch.busy() > 4 * self.enough_busy
    }

    /// Whether hosts should leave if they have nothing to do.
    pub(crate) fn has_too_many(&self, hosts: usize) -> bool {
        hosts > self.most_hosts
    }

    /// For how many requests a host stays.
    pub(super) fn stay(&self) -> usize {
        if self.is_kept { STAY_IN_A_WORKING_SET } else { STAY_OTHERWISE }
    }

    /// The bytes of journal that a start after a crash may have to replay.
    pub(crate) fn longest_journal(&self) -> usize {
        if self.is_kept { self.longest_journal } else { usize::MAX }
    }
}
