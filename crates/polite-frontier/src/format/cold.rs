//! The part of the format that stands in for hosts that are not in memory. The rule of [`current`](super::current) holds here too.

use std::time::Duration;

use robots_policy::Timestamp;
use serde::{Deserialize, Serialize};

use super::current::{Effect, Fate};
use crate::clock::translate;

/// A partition's cold hosts, as of one commit. A partition with no such record has all its hosts in memory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ColdRecord {
    /// The last commit that it covers.
    pub(crate) sequence: u64,
    /// The partition's hosts that are not cold, in order.
    pub(crate) in_memory: Vec<String>,
    /// How many chunks its inbox has, and how many bytes of messages.
    pub(crate) inbox_chunks: u32,
    pub(crate) inbox_bytes: u64,
    pub(crate) figures: ColdFigures,
    pub(crate) schedule: ColdSchedule,
    pub(crate) clock: ClockOffset,
}

/// One moment on two clocks: the one that the cold hosts' records are on, and that of the node which now writes their
/// partition. Each node has a clock of its own, and cold hosts are not rewritten when they are handed over.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ClockOffset {
    hosts: Timestamp,
    writer: Timestamp,
}

impl ClockOffset {
    pub(crate) fn is_zero(self) -> bool {
        self.hosts == self.writer
    }

    /// A time on the writer's clock, as the hosts' clock has it.
    pub(crate) fn to_hosts(self, time: Timestamp) -> Timestamp {
        translate(time, self.writer, self.hosts)
    }
}

/// What the cold hosts add to the crawl's figures.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ColdFigures {
    pub(crate) hosts: u64,
    pub(crate) by_fate: [u64; Fate::ALL.len()],
    pub(crate) notices: u64,
    /// URLs in the inbox that may be new or duplicates.
    pub(crate) unsorted: u64,
    pub(crate) fetchable: u64,
    pub(crate) longest_queue: Duration,
    pub(crate) latest_end: Timestamp,
    pub(crate) paused: HeldHosts,
    pub(crate) waiting: HeldHosts,
}

/// Hosts that are held back.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct HeldHosts {
    /// Groups of them: when the last of each is free to go, and how many it has.
    pub(crate) groups: Vec<(Timestamp, u32)>,
    /// Those that are held longest, and until when.
    pub(crate) examples: Vec<(Timestamp, String)>,
}

/// When the cold hosts must come back.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct ColdSchedule {
    /// When one next has something to do, and the same for what the crawl stays alive for.
    pub(crate) wake_at: Timestamp,
    pub(crate) awaited_at: Timestamp,
    /// The highest among their pages.
    pub(crate) priority: Option<i8>,
    /// A digest of the settings under which all of those times were worked out.
    pub(crate) settings: Option<u64>,
    /// The version of the exclusion that all are sorted by.
    pub(crate) excluded_by: Option<u32>,
}

impl ColdRecord {
    pub(crate) fn is_in_memory(&self, name: &str) -> bool {
        self.in_memory.binary_search_by(|other| other.as_str().cmp(name)).is_ok()
    }

    /// Brings it from the clock and journal of its last writer, whose clock reads `their_now`, to those of the next.
    pub(crate) fn change_writer(&mut self, their_now: Timestamp, now: Timestamp) {
        self.sequence = 0;
        self.clock = ClockOffset { hosts: self.clock.to_hosts(their_now), writer: now };
        let ColdFigures { latest_end, paused, waiting, .. } = &mut self.figures;
        let mut times = vec![&mut self.schedule.wake_at, &mut self.schedule.awaited_at, latest_end];
        for HeldHosts { groups, examples } in [paused, waiting] {
            times.extend(groups.iter_mut().map(|(until, _)| until));
            times.extend(examples.iter_mut().map(|(until, _)| until));
        }
        times.into_iter().for_each(|time| *time = translate(*time, their_now, now));
    }

    /// Counts a message of this many bytes that has joined the inbox.
    pub(crate) fn count_message(&mut self, bytes: usize, effect: Effect, now: Timestamp) {
        let Self { figures, schedule, .. } = self;
        self.inbox_bytes = self.inbox_bytes.saturating_add(bytes as u64);
        (schedule.wake_at, schedule.awaited_at) = (schedule.wake_at.min(now), schedule.awaited_at.min(now));
        let count = |total: &mut u64, is_counted: bool| *total = total.saturating_add(is_counted.into());
        count(&mut figures.hosts, effect.is_new_host);
        count(&mut figures.unsorted, effect.is_unsorted);
        count(&mut figures.by_fate[Fate::Queued as usize], effect.queues);
        count(&mut figures.fetchable, effect.queues);
        if let Some(was) = effect.was {
            figures.by_fate[was as usize] = figures.by_fate[was as usize].saturating_sub(1);
        }
        schedule.priority = schedule.priority.max(effect.priority);
    }
}
