//! What cold hosts add to the crawl's figures. They are counted as they leave memory.

use std::cmp::Reverse;
use std::time::Duration;

use robots_policy::Timestamp;

use crate::format::cold::{ColdFigures, HeldHosts};
use crate::format::current::{Fate, NO_HOST};
use crate::scheduler::host::duplicates;
use crate::scheduler::host::report::{Outlook, counts, time_after_next_fetch};
use crate::scheduler::host::settings::HostSettings;
use crate::scheduler::host::state::Host;
use crate::scheduler::hosts::census::Held;
use crate::scheduler::report::Stats;

/// A partition's held hosts are counted in at most this many groups, each until the last of it is free.
const GROUPS: usize = 16;
const EXAMPLES: usize = 8;

impl HeldHosts {
    fn add(&mut self, name: &str, until: Timestamp) {
        self.groups.push((until, 1));
        self.examples.push((until, name.to_owned()));
    }

    fn compact(&mut self, now: Timestamp) {
        self.examples.sort_by_key(|&(until, _)| Reverse(until));
        self.examples.truncate(EXAMPLES);
        self.examples.shrink_to_fit();
        self.groups.retain(|&(until, _)| until > now);
        self.groups.sort_unstable();
        let size = self.count(now).div_ceil(GROUPS as u64);
        let mut merged: Vec<(Timestamp, u32)> = Vec::new();
        for &(until, hosts) in &self.groups {
            match merged.last_mut() {
                Some(last) if u64::from(last.1) < size => *last = (until, last.1.saturating_add(hosts)),
                _ => merged.push((until, hosts)),
            }
        }
        self.groups = merged;
    }

    fn count(&self, now: Timestamp) -> u64 {
        self.groups.iter().filter(|&&(until, _)| until > now).map(|&(_, hosts)| u64::from(hosts)).sum()
    }

    pub(super) fn examples(&self, now: Timestamp) -> impl Iterator<Item = &str> {
        self.examples.iter().filter(move |(until, _)| *until > now).map(|(_, name)| name.as_str())
    }
}

impl ColdFigures {
    /// A call to [`compact`](Self::compact) must follow the last of these.
    pub(super) fn add_host(
        &mut self,
        host: &Host,
        outlook: Outlook,
        settings: &HostSettings,
        now: Timestamp,
    ) {
        let tally = host.queue().tally();
        self.hosts += u64::from(host.name() != NO_HOST);
        self.unsorted += host.queue().unsorted();
        // Duplicates that are held must not make the partition due.
        self.notices += u64::from(tally.notices - duplicates::held(host));
        self.by_fate.iter_mut().zip(tally.by_fate).for_each(|(total, urls)| *total += u64::from(urls));
        match Held::of(host, outlook) {
            Some(Held::Paused) => self.paused.add(host.name(), outlook.next_fetch),
            Some(Held::Waiting) => self.waiting.add(host.name(), outlook.next_fetch),
            None => {}
        }
        if outlook.has_fetchable_urls(host) {
            let queue = time_after_next_fetch(host, settings);
            self.fetchable += u64::from(host.queue().count(Fate::Queued));
            self.longest_queue = self.longest_queue.max(queue);
            self.latest_end = self.latest_end.max(outlook.next_fetch.max(now) + queue);
        }
    }

    pub(super) fn compact(&mut self, now: Timestamp) {
        self.paused.compact(now);
        self.waiting.compact(now);
    }

    pub(super) fn has_failures(&self) -> bool {
        self.by_fate[Fate::Failed as usize] > 0 || self.by_fate[Fate::Unreachable as usize] > 0
    }

    pub(super) fn add_to(&self, stats: &mut Stats, own_delay: Duration, now: Timestamp) {
        stats.urls.add(counts(|fate| self.by_fate[fate as usize]));
        stats.hosts += self.hosts;
        stats.saved_notices += self.notices;
        stats.unsorted += self.unsorted;
        stats.paused += self.paused.count(now);
        stats.waiting += self.waiting.count(now);
        stats.fetchable += self.fetchable;
        // The inbox's URLs are in no host's queue yet, but some host has at least the mean.
        let rests = (self.fetchable / self.hosts.max(1)).saturating_sub(1);
        let mean_queue = own_delay.saturating_mul(rests.try_into().unwrap_or(u32::MAX));
        stats.time_left = stats.time_left.max(self.longest_queue).max(mean_queue).max(self.latest_end - now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn held_hosts_are_never_counted_short_and_at_most_one_group_long() {
        let second = |number: u64| Timestamp::ZERO + Duration::from_secs(number);
        let mut held = HeldHosts::default();
        (1..=1600).for_each(|number| held.add(&number.to_string(), second(number)));
        held.compact(second(0));
        assert_eq!(
            (held.groups.len(), held.examples(second(1598)).collect()),
            (GROUPS, vec!["1600", "1599"])
        );
        for now in 0..=1600 {
            assert!((1600 - now..1700 - now).contains(&held.count(second(now))), "at {now} s");
        }
    }
}
