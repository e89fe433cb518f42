//! The crawl's figures, kept so that asking for them does not walk every host.
//!
//! The counts of URLs follow each edit. What depends on the time is worked out for blocks of hosts, and a
//! block is looked at again only once one of its hosts has changed or one of its waits has ended.

use std::ops::Range;
use std::time::Duration;

use robots_policy::Timestamp;

use crate::format::current::{Fate, Tally};
use crate::scheduler::host::id::HostId;
use crate::scheduler::host::report::{Outlook, counts, time_after_next_fetch};
use crate::scheduler::host::settings::HostSettings;
use crate::scheduler::host::state::Host;
use crate::scheduler::report::{Counts, Stats};

const HOSTS_PER_BLOCK: u32 = 64;

/// How a host counts in [`Stats`], if it is held back.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Held {
    Paused,
    Waiting,
}

impl Held {
    pub(crate) fn of(host: &Host, outlook: Outlook) -> Option<Self> {
        match outlook.hold? {
            hold if hold.is_pause() => Some(Self::Paused),
            _ => (host.queue().count(Fate::Queued) > 0).then_some(Self::Waiting),
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Block {
    /// The figures hold before this time, so the default holds never.
    valid_until: Timestamp,
    waiting: u32,
    paused: u32,
    damaged: u32,
    fetchable: u64,
    unsorted: u64,
    /// The longest queue of a host that may go now, and the latest end of the queue of one that may not.
    longest_queue: Duration,
    latest_end: Timestamp,
}

impl Block {
    pub(super) fn of<'a>(
        hosts: impl Iterator<Item = (&'a Host, Outlook)>,
        settings: &HostSettings,
        now: Timestamp,
    ) -> Self {
        let mut block = Self { valid_until: Timestamp::MAX, ..Self::default() };
        for (host, outlook) in hosts {
            block.valid_until = block.valid_until.min(outlook.changes_at(host, now));
            block.damaged += u32::from(host.is_damaged());
            block.unsorted += host.queue().unsorted();
            match Held::of(host, outlook) {
                Some(Held::Paused) => block.paused += 1,
                Some(Held::Waiting) => block.waiting += 1,
                None => {}
            }
            if !outlook.has_fetchable_urls(host) {
                continue;
            }
            block.fetchable += u64::from(host.queue().count(Fate::Queued));
            let queue = time_after_next_fetch(host, settings);
            if outlook.next_fetch > now {
                block.latest_end = block.latest_end.max(outlook.next_fetch + queue);
            } else {
                block.longest_queue = block.longest_queue.max(queue);
            }
        }
        block
    }

    pub(super) fn add_to(&self, stats: &mut Stats, now: Timestamp) {
        stats.waiting += u64::from(self.waiting);
        stats.paused += u64::from(self.paused);
        stats.damaged += u64::from(self.damaged);
        stats.fetchable += self.fetchable;
        stats.unsorted += self.unsorted;
        stats.time_left = stats.time_left.max(self.longest_queue).max(self.latest_end - now);
    }
}

#[derive(Default)]
pub(super) struct Census {
    by_fate: [u64; Fate::ALL.len()],
    notices: u64,
    blocks: Vec<Block>,
    /// Something that bears on every block has changed.
    is_all_outdated: bool,
}

impl Census {
    /// Notes a change to a host, whose tally was `old` and is `new`.
    pub(super) fn count(&mut self, host: HostId, old: &Tally, new: &Tally) {
        for (total, (old, new)) in self.by_fate.iter_mut().zip(old.by_fate.iter().zip(new.by_fate)) {
            *total = *total + u64::from(new) - u64::from(*old);
        }
        self.notices = self.notices + u64::from(new.notices) - u64::from(old.notices);
        let index = (host / HOSTS_PER_BLOCK) as usize;
        if self.blocks.len() <= index {
            self.blocks.resize(index + 1, Block::default());
        }
        self.blocks[index].valid_until = Timestamp::ZERO;
    }

    pub(super) fn outdate_all(&mut self) {
        self.is_all_outdated = true;
    }

    pub(super) fn urls(&self) -> Counts {
        counts(|fate| self.by_fate[fate as usize])
    }

    pub(super) fn notices(&self) -> u64 {
        self.notices
    }

    fn hosts_of(index: usize) -> Range<HostId> {
        let first = index as HostId * HOSTS_PER_BLOCK;
        first..first.saturating_add(HOSTS_PER_BLOCK)
    }

    /// Adds blocks to `stats` from number `first` on, and stops once `most` have had to be worked out again.
    /// Returns the number to go on from, unless it has come to the end.
    pub(super) fn add_blocks(
        &mut self,
        first: usize,
        most: usize,
        stats: &mut Stats,
        now: Timestamp,
        work_out: impl Fn(Range<HostId>) -> Block,
    ) -> Option<usize> {
        if first == 0 && std::mem::take(&mut self.is_all_outdated) {
            self.blocks.fill(Block::default());
        }
        let mut worked_out = 0;
        for (index, block) in self.blocks.iter_mut().enumerate().skip(first) {
            if block.valid_until <= now {
                if worked_out == most {
                    return Some(index);
                }
                *block = work_out(Self::hosts_of(index));
                worked_out += 1;
            }
            block.add_to(stats, now);
        }
        None
    }

    /// The blocks that had such a host when they were last worked out.
    pub(super) fn blocks_with(&self, held: Held) -> impl Iterator<Item = Range<HostId>> {
        let has_one =
            move |block: &Block| (if held == Held::Paused { block.paused } else { block.waiting }) > 0;
        self.blocks
            .iter()
            .enumerate()
            .filter(move |(_, block)| has_one(block))
            .map(|(index, _)| Self::hosts_of(index))
    }

    #[cfg(test)]
    pub(super) fn check_invariants<'a>(
        &self,
        tallies: impl Iterator<Item = &'a Tally>,
        now: Timestamp,
        work_out: impl Fn(Range<HostId>) -> Block,
    ) {
        let mut expected = Self::default();
        tallies.for_each(|tally| expected.count(0, &Tally::default(), tally));
        assert_eq!((self.by_fate, self.notices), (expected.by_fate, expected.notices));
        let trusted =
            self.blocks.iter().enumerate().filter(|(_, it)| it.valid_until > now && !self.is_all_outdated);
        for (index, block) in trusted {
            let [mut kept, mut fresh] = [Stats::default(); 2];
            block.add_to(&mut kept, now);
            work_out(Self::hosts_of(index)).add_to(&mut fresh, now);
            assert_eq!(kept, fresh, "a block that is not outdated is right");
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn only_blocks_that_have_changed_are_worked_out_and_only_so_many_at_once() {
        let (mut census, worked_out) = (Census::default(), Cell::new(0));
        let ask = |census: &mut Census, first| {
            let work_out = |_| {
                worked_out.set(worked_out.get() + 1);
                Block { valid_until: Timestamp::MAX, ..Block::default() }
            };
            (
                census.add_blocks(first, 600, &mut Stats::default(), Timestamp::ZERO, work_out),
                worked_out.take(),
            )
        };
        census.count(1000 * HOSTS_PER_BLOCK - 1, &Tally::default(), &Tally::default());
        assert_eq!([ask(&mut census, 0), ask(&mut census, 600)], [(Some(600), 600), (None, 400)]);
        assert_eq!(ask(&mut census, 0), (None, 0));
        census.count(12_345, &Tally::default(), &Tally::default());
        assert_eq!(ask(&mut census, 0), (None, 1));
    }
}
