//! Which partitions this scheduler owns: taking them on, giving them up, and mail for the others.
//!
//! A crawl on one machine takes on all of them when it opens, and never sends mail.

use std::time::Duration;

use robots_policy::{Access, Timestamp};
use serde::{Deserialize, Serialize};

use super::agenda::Place;
use super::command::Command;
use super::host::Host;
use super::intake::Arrival;
use super::journal::HEADER_LASTS;
use super::pace::RateCap;
use super::recovery::Recovery;
use super::robots::Ending;
use super::{HostId, Scheduler};
use crate::clock::{time_until, translate};
use crate::error::Result;
use crate::record::{self, Key, PARTITIONS, Partition};

/// A wait that is longer than this is saved at once, so that repeated restarts do not keep renewing it.
const WORTH_SAVING: Duration = Duration::from_mins(1);
/// How many partitions one commit hands over, which bounds its size.
const HANDED_OVER_AT_ONCE: usize = 64;

/// What one node sends to a partition that another owns.
#[derive(Serialize, Deserialize)]
pub(super) enum Mail<'a> {
    Arrival(#[serde(borrow)] Arrival<'a>),
    /// For the robots.txt at this URL.
    Ending(&'a str, Ending<'a>),
    Command(&'a str, Command),
    RetryFailed,
}

#[derive(Clone, Copy, PartialEq)]
enum Tenure {
    Elsewhere,
    /// It is ours, and is being loaded.
    Claimed,
    Held,
    /// It grants nothing more, and is handed over once nothing of it is in flight.
    Leaving,
}

pub(crate) struct Custody {
    tenures: Box<[Tenure; PARTITIONS]>,
    /// How many are claimed or leaving.
    changing: usize,
    /// While the node's claim is not renewed, grants stop at the first time and leases at the second.
    pub(crate) grant_until: Timestamp,
    pub(crate) void_at: Timestamp,
}

impl Default for Custody {
    fn default() -> Self {
        let tenures = Box::new([Tenure::Elsewhere; PARTITIONS]);
        Self { tenures, changing: 0, grant_until: Timestamp::MAX, void_at: Timestamp::MAX }
    }
}

impl Custody {
    fn set(&mut self, partition: Partition, tenure: Tenure) {
        let is_changing = |tenure| usize::from(matches!(tenure, Tenure::Claimed | Tenure::Leaving));
        let old = std::mem::replace(&mut self.tenures[partition.index()], tenure);
        self.changing = self.changing + is_changing(tenure) - is_changing(old);
    }

    fn all(&self, tenure: Tenure) -> impl Iterator<Item = Partition> {
        Partition::all().filter(move |partition| self.tenures[partition.index()] == tenure)
    }

    pub(crate) fn holds(&self, partition: Partition) -> bool {
        matches!(self.tenures[partition.index()], Tenure::Held | Tenure::Leaving)
    }

    pub(super) fn may_serve(&self, partition: Partition) -> bool {
        self.tenures[partition.index()] == Tenure::Held
    }

    pub(crate) fn is_changing(&self) -> bool {
        self.changing > 0
    }

    pub(crate) fn held(&self) -> impl Iterator<Item = Partition> {
        self.all(Tenure::Held)
    }

    /// `false` if it is ours already.
    pub(crate) fn claim(&mut self, partition: Partition) -> bool {
        let is_new = self.tenures[partition.index()] == Tenure::Elsewhere;
        if is_new {
            self.set(partition, Tenure::Claimed);
        }
        is_new
    }

    /// Starts to give up all held partitions but `share`.
    pub(crate) fn shed(&mut self, share: usize) {
        for partition in self.held().skip(share).collect::<Vec<_>>() {
            self.set(partition, Tenure::Leaving);
        }
    }
}

/// The terms on which stored hosts are taken on.
#[derive(Clone, Copy)]
pub(crate) struct Handover {
    /// What the clock that their times are on reads now.
    pub(crate) their_now: Timestamp,
    /// A request may have been in flight until this time, on our clock.
    pub(crate) recovered_at: Timestamp,
    pub(crate) distrust_before: Timestamp,
}

impl Scheduler {
    /// Takes on the partitions that `load` has read into `recovery`.
    pub(crate) fn adopt(&mut self, recovery: Recovery, terms: Handover, now: Timestamp) {
        let Recovery { mut hosts, usage, dirty, loose_marks, partitions, records, writer, .. } = recovery;
        // Our own journal goes on. Another node's is read once, and what it held is checkpointed.
        let is_own_journal =
            writer == self.journal.writer && self.journal.sequence == 1 && self.hosts.len() == 0;
        self.usage.tails += usage.tails;
        partitions.iter().for_each(|&partition| self.custody.set(partition, Tenure::Held));
        let mut ids = hosts.ids(|_| true);
        if is_own_journal {
            self.journal.committed = records.last().map_or(0, |(key, _)| key.sequence());
            records.into_iter().for_each(|(key, size)| self.journal.keep(key, size));
            self.journal.sequence = self.journal.committed + 1;
            (self.hosts, self.journal.dirty, self.journal.loose_marks) = (hosts, dirty, loose_marks);
        } else {
            for id in &mut ids {
                let marks = loose_marks.get(id).cloned();
                *id = self.hosts.insert(hosts.vacate(*id));
                self.journal.loose_marks.extend(marks.map(|marks| (*id, marks)));
            }
            self.journal.batch.post.adopted.extend(partitions);
        }
        for id in ids {
            let is_altered = self.take_on(id, terms, now);
            if !is_own_journal && (is_altered | std::mem::take(&mut self.hosts[id].is_dirty)) {
                self.journal.soil(id, &mut self.hosts[id]);
                self.journal.overdue.push(id);
            } else if is_altered {
                self.save_profile(id);
            }
            self.replan(id, now);
        }
        self.share_rate_cap(now);
    }

    /// Brings a stored host up to date, and says whether that must be saved.
    fn take_on(&mut self, id: HostId, terms: Handover, now: Timestamp) -> bool {
        let host = &mut self.hosts[id];
        host.move_times(|at| translate(at, terms.their_now, now));
        host.distrust_rules(terms.distrust_before);
        let had_its_turn = host.has_work() && host.turn() <= terms.recovered_at + HEADER_LASTS;
        let was_in_flight = (std::mem::take(&mut host.profile.pace.is_in_flight) || had_its_turn)
            && host.profile.pace.last_end < terms.recovered_at;
        let (delay, _) = host.delay(&self.settings.conduct);
        if was_in_flight {
            host.profile.pace.last_end = terms.recovered_at;
        }
        host.profile.pace.rest(delay, &self.limiter_clock);
        if host.turn() <= now {
            host.profile.pace.retire_limiter();
        }
        let skew = (now - terms.their_now).max(terms.their_now - now);
        let waits = host.turn() > now
            || host.origins().any(|(_, origin)| matches!(origin.access, Access::Embargoed { .. }));
        skew > WORTH_SAVING || !skew.is_zero() && waits || was_in_flight && delay > WORTH_SAVING
    }

    /// Makes all rules stale, when their age can no longer be trusted.
    pub(crate) fn distrust_rules(&mut self, now: Timestamp) {
        self.journal.distrust_before = now;
        for id in self.hosts.ids(|_| true) {
            self.hosts[id].distrust_rules(now);
        }
    }

    /// A node's part of the cap is its part of the partitions, so the parts never add up to more.
    fn share_rate_cap(&mut self, now: Timestamp) {
        let Some(rate) = self.settings.conduct.max_rate else { return };
        let share = self.custody.held().count() as f64 / PARTITIONS as f64;
        self.rate_cap = RateCap::new(rate * share, &self.limiter_clock, now);
    }

    /// Checkpoints and drops the leaving partitions that have nothing in flight.
    pub(super) fn hand_over_partitions(&mut self, now: Timestamp) {
        if !self.custody.is_changing() {
            return;
        }
        self.expire_leases(now);
        let in_flight =
            |partition| self.flights.values().any(|flight| self.hosts[flight.host].partition == partition);
        let going: Vec<Partition> = self
            .custody
            .all(Tenure::Leaving)
            .filter(|&it| !in_flight(it))
            .take(HANDED_OVER_AT_ONCE)
            .collect();
        if going.is_empty() {
            return;
        }
        let mut next_work = vec![Timestamp::MAX; PARTITIONS];
        for id in self.hosts.ids(|host| going.binary_search(&host.partition).is_ok()) {
            let host = &self.hosts[id];
            let soonest = &mut next_work[host.partition.index()];
            *soonest = host.plan(now, &self.settings).awaited_at.min(*soonest);
            self.checkpoint(id);
            self.evict(id, now);
        }
        for partition in going {
            self.custody.set(partition, Tenure::Elsewhere);
            self.journal.batch.post.released.push((partition, time_until(next_work[partition.index()], now)));
        }
        self.share_rate_cap(now);
    }

    /// Removes a host with nothing in flight from memory.
    pub(super) fn evict(&mut self, id: HostId, now: Timestamp) {
        self.agenda.put(id, &mut self.hosts[id].place, Place::Idle);
        let Host { lanes, crowd, .. } = self.hosts.vacate(id);
        lanes.into_iter().for_each(|lane| lane.discard(&mut self.usage));
        self.journal.gathering.vacated.push(id);
        self.call_next(crowd, now);
    }

    pub(super) fn send(&mut self, partition: Partition, mail: &Mail<'_>) {
        let batch = &mut self.journal.batch;
        let bag = batch.post.mail.entry(partition).or_default();
        let before = bag.len();
        record::append(bag, mail);
        batch.size += bag.len() - before;
    }

    /// Acts on a bag of mail for `partition`.
    pub(crate) fn receive(&mut self, partition: Partition, mut bag: &[u8], now: Timestamp) -> Result<()> {
        let key = Key::inbox(partition);
        while !bag.is_empty() {
            match record::take(&key, &mut bag)? {
                mail if !self.custody.holds(partition) => self.send(partition, &mail),
                Mail::Arrival(arrival) => _ = self.arrive(arrival, now),
                Mail::Ending(robots_url, ending) => self.conclude(robots_url, ending, now),
                Mail::Command(host, command) => self.command(host, command, now),
                Mail::RetryFailed => self.retry_failed(|other| other == partition, now),
            }
        }
        Ok(())
    }
}

impl Host {
    fn distrust_rules(&mut self, before: Timestamp) {
        for origin in self.profile.origins.iter_mut().filter(|origin| origin.read_at < before) {
            if let Access::Known { until, .. } = &mut origin.access {
                *until = before.min(*until);
            }
        }
    }

    /// Moves every time that politeness rests on to another clock.
    fn move_times(&mut self, moved: impl Fn(Timestamp) -> Timestamp) {
        let apply = |at: &mut Timestamp| *at = moved(*at);
        let pace = &mut self.profile.pace;
        [&mut pace.last_end, &mut pace.rested_at, &mut pace.paused_until].into_iter().for_each(apply);
        self.profile.orders.iter_mut().for_each(|orders| apply(&mut orders.paused_until));
        for origin in &mut self.profile.origins {
            apply(&mut origin.read_at);
            match &mut origin.access {
                Access::Unknown => {}
                Access::Known { until, .. } => apply(until),
                Access::Embargoed { since, retry_at, .. } => [since, retry_at].into_iter().for_each(apply),
            }
        }
    }
}
