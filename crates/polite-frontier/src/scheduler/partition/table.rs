//! The partitions that have cold hosts: what is known of those, as they leave memory and come back.

mod due;
mod inbox;

use std::collections::{BTreeSet, VecDeque};

use robots_policy::Timestamp;

use super::recent_links::RecentLinks;
use super::schedule::{Due, digest};
use super::sieve::Sieve;
use crate::error::Error;
use crate::format::cold::{ClockOffset, ColdRecord, ColdSchedule};
use crate::format::key::{Key, PARTITIONS, Partition};
use crate::scheduler::budget::Budget;
use crate::scheduler::host::edit::Environment;
use crate::scheduler::host::plan::Plan;
use crate::scheduler::host::report::Outlook;
use crate::scheduler::host::settings::HostSettings;
use crate::scheduler::host::state::Host;
use crate::scheduler::host::state::handover::Handover;
use crate::scheduler::journal::{HEADER_LASTS, Journal};
use crate::scheduler::report::Stats;
use crate::seen::table::MarkBytes;

#[derive(Default)]
struct Cold {
    record: ColdRecord,
    /// The messages that only the journal has saved, and the first commit that has one.
    tail: Vec<u8>,
    tail_since: u64,
    sieve: Option<Sieve>,
    recent_links: RecentLinks,
    /// Why its hosts or its inbox cannot be read.
    damage: Option<Error>,
}

#[derive(Default)]
struct Slot {
    cold: Option<Box<Cold>>,
    /// URLs have been added to it since it last came back, so more probably will be.
    wants_sieve: bool,
    /// Since when it has waited for a turn, if it has come back before that.
    waiting_since: Option<Timestamp>,
    /// A request to one of its hosts may have been in flight until this time, in a process that crashed.
    recovered_at: Timestamp,
}

/// A host that is about to leave memory.
pub(crate) struct Leaving<'a> {
    pub(crate) host: &'a Host,
    pub(crate) plan: Plan,
    pub(crate) outlook: Outlook,
}

pub(crate) struct ColdTable {
    budget: Budget,
    slots: Vec<Slot>,
    len: usize,
    /// Each with the first commit of a tail that it has had, the oldest first.
    tails: VecDeque<(u64, Partition)>,
    tail_bytes: usize,
    /// Their records are written at the next commit.
    overdue: BTreeSet<Partition>,
    sieve_bytes: MarkBytes,
    next_to_spill: usize,
    /// The earliest of all partitions' [`due`](ColdRecord::due) times.
    soonest: Due,
    /// The partition with the largest inbox, and the bytes of that.
    fullest: (u64, Partition),
}

impl ColdTable {
    pub(crate) fn new(budget: &Budget) -> Self {
        Self {
            budget: budget.clone(),
            slots: std::iter::repeat_with(Slot::default).take(PARTITIONS).collect(),
            len: 0,
            tails: VecDeque::new(),
            tail_bytes: 0,
            overdue: BTreeSet::new(),
            sieve_bytes: MarkBytes::default(),
            next_to_spill: 0,
            soonest: Due::NEVER,
            fullest: Default::default(),
        }
    }

    fn get(&self, partition: Partition) -> Option<&Cold> {
        self.slots[partition.index()].cold.as_deref()
    }

    fn iter(&self) -> impl Iterator<Item = (Partition, &Cold)> {
        let partitions = Partition::all().take(if self.is_empty() { 0 } else { PARTITIONS });
        partitions.filter_map(|partition| Some((partition, self.get(partition)?)))
    }

    pub(crate) fn partitions(&self) -> impl Iterator<Item = Partition> {
        self.iter().map(|(partition, _)| partition)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn record(&self, partition: Partition) -> Option<&ColdRecord> {
        self.get(partition).map(|cold| &cold.record)
    }

    /// The messages that follow the inbox's last chunk.
    pub(crate) fn tail(&self, partition: Partition) -> &[u8] {
        self.get(partition).map_or(&[], |cold| &cold.tail)
    }

    pub(crate) fn tail_bytes(&self) -> usize {
        self.tail_bytes
    }

    pub(crate) fn sieve_bytes(&self) -> MarkBytes {
        self.sieve_bytes
    }

    // Leaving and coming back.

    pub(crate) fn restore(&mut self, partition: Partition, record: ColdRecord) {
        let cold = Box::new(Cold { record, ..Cold::default() });
        self.len += usize::from(self.slots[partition.index()].cold.replace(cold).is_none());
    }

    /// Gives a partition an inbox, if it has none, and notes which of its hosts are not cold.
    pub(crate) fn open_inbox(
        &mut self,
        partition: Partition,
        mut in_memory: Vec<String>,
        journal: &Journal,
        settings: &HostSettings,
    ) {
        let slot = &mut self.slots[partition.index()];
        let cold = slot.cold.get_or_insert_with(|| {
            self.len += 1;
            let record = ColdRecord { schedule: ColdSchedule::new(settings), ..ColdRecord::default() };
            Box::new(Cold { record, sieve: slot.wants_sieve.then(Sieve::default), ..Cold::default() })
        });
        in_memory.sort_unstable();
        (cold.record.in_memory, cold.record.sequence) = (in_memory, journal.open_commit().sequence);
        self.overdue.insert(partition);
    }

    /// Counts hosts that are leaving a partition with an inbox. Returns the clock that their records must be on.
    pub(crate) fn take_on<'a>(
        &mut self,
        partition: Partition,
        leaving: impl Iterator<Item = Leaving<'a>>,
        Environment { settings, seed, .. }: &Environment,
        now: Timestamp,
    ) -> ClockOffset {
        let Slot { cold: Some(cold), waiting_since, .. } = &mut self.slots[partition.index()] else {
            return ClockOffset::default();
        };
        let (record, digest) = (&mut cold.record, digest(settings));
        for Leaving { host, plan, outlook } in leaving {
            record.figures.add_host(host, outlook, settings, now);
            record.schedule.add_host(host, &plan, digest, now);
            cold.sieve.iter_mut().for_each(|sieve| sieve.add_host(host, *seed, &mut self.sieve_bytes));
        }
        record.figures.compact(now);
        if record.schedule.wake_at <= now {
            record.schedule.wake_at = record.schedule.wake_at.min(waiting_since.take().unwrap_or(now));
        }
        self.soonest = self.soonest.min(record.due(settings, digest));
        record.clock
    }

    fn take(&mut self, partition: Partition) -> Option<Box<Cold>> {
        self.drop_sieve(partition);
        let cold = self.slots[partition.index()].cold.take()?;
        (self.len, self.tail_bytes) = (self.len - 1, self.tail_bytes - cold.tail.capacity());
        Some(cold)
    }

    /// For a partition whose hosts have come back. If it `keeps_its_place`, they will be no further from their turn once they
    /// have left again.
    pub(crate) fn remove(&mut self, partition: Partition, keeps_its_place: bool, journal: &mut Journal) {
        let Some(Cold { record, .. }) = self.take(partition).map(|cold| *cold) else { return };
        self.slots[partition.index()].waiting_since = keeps_its_place.then_some(record.schedule.wake_at);
        (0..record.inbox_chunks).for_each(|number| journal.write(Key::inbox_chunk(partition, number), None));
        journal.write(Key::cold(partition), None);
    }

    /// Saves a partition whole, for another node. Returns when it next has work that the crawl stays alive for.
    pub(crate) fn give_up(
        &mut self,
        partition: Partition,
        journal: &mut Journal,
        settings: &HostSettings,
    ) -> Timestamp {
        self.checkpoint(partition, journal);
        let Some(cold) = self.take(partition) else { return Timestamp::MAX };
        self.reconsider(settings);
        let is_stopped = cold.damage.is_some();
        if is_stopped { Timestamp::MAX } else { cold.record.due(settings, digest(settings)).awaited_at }
    }

    /// Takes on the partitions of another writer, whose clock reads `their_now`. That writer's journal is read only
    /// once, so the next commit writes their records and tails.
    pub(crate) fn adopt(&mut self, theirs: Self, their_now: Timestamp, now: Timestamp) {
        for (partition, slot) in Partition::all().zip(theirs.slots) {
            let Some(mut cold) = slot.cold else { continue };
            cold.record.change_writer(their_now, now);
            (self.len, self.tail_bytes) = (self.len + 1, self.tail_bytes + cold.tail.capacity());
            self.slots[partition.index()].cold = Some(cold);
            self.overdue.insert(partition);
        }
    }

    pub(crate) fn note_recovery(&mut self, partitions: &[Partition], recovered_at: Timestamp) {
        partitions.iter().for_each(|partition| self.slots[partition.index()].recovered_at = recovered_at);
    }

    /// The terms on which a partition's cold hosts come back.
    pub(crate) fn terms_of_return(
        &self,
        partition: Partition,
        distrust_before: Timestamp,
        now: Timestamp,
    ) -> Handover {
        let recovered_at = self.slots[partition.index()].recovered_at;
        let their_now = self.record(partition).map_or(now, |record| record.clock.to_hosts(now));
        Handover { their_now, recovered_at, leased_until: recovered_at + HEADER_LASTS, distrust_before }
    }

    /// Its hosts stay cold for the rest of this run, and the others go on.
    pub(crate) fn stop_for_damage(&mut self, partition: Partition, damage: &Error, settings: &HostSettings) {
        if let Some(cold) = &mut self.slots[partition.index()].cold
            && cold.damage.replace(damage.clone()).is_none()
        {
            let hosts = cold.record.figures.hosts;
            tracing::warn!("{damage}; the {hosts} hosts that are stored with it are stopped");
            self.reconsider(settings);
        }
    }

    pub(crate) fn damage(&self, partition: Partition) -> Option<&Error> {
        self.get(partition)?.damage.as_ref()
    }

    /// Whether it has cold hosts or an inbox, and those can be read.
    pub(crate) fn can_come_back(&self, partition: Partition) -> bool {
        self.get(partition).is_some_and(|cold| cold.damage.is_none())
    }

    // Questions.

    pub(crate) fn has_unsorted_links(&self) -> bool {
        self.iter().any(|(_, cold)| cold.record.figures.unsorted > 0)
    }

    pub(crate) fn has_failures(&self, partition: Partition) -> bool {
        self.record(partition).is_some_and(|record| record.figures.has_failures())
    }

    pub(crate) fn is_behind_exclusion(&self, partition: Partition, settings: &HostSettings) -> bool {
        self.record(partition).is_some_and(|record| record.schedule.is_behind_exclusion(settings))
    }

    pub(crate) fn add_to_stats(&self, stats: &mut Stats, settings: &HostSettings, now: Timestamp) {
        for (_, cold) in self.iter() {
            let (figures, paused_before) = (&cold.record.figures, stats.paused);
            figures.add_to(stats, settings.politeness.delay, now);
            if cold.damage.is_some() {
                let stopped = figures.hosts.max(1);
                (stats.damaged, stats.paused) = (stats.damaged + stopped, paused_before + stopped);
            }
        }
    }

    /// The names of some cold hosts that are held back, the paused ones first.
    pub(crate) fn held(&self, now: Timestamp) -> impl Iterator<Item = &str> {
        let paused = self.iter().flat_map(move |(_, cold)| cold.record.figures.paused.examples(now));
        paused.chain(self.iter().flat_map(move |(_, cold)| cold.record.figures.waiting.examples(now)))
    }

    /// `hosts` has those that are in memory.
    #[cfg(test)]
    pub(crate) fn check_invariants<'a>(&self, hosts: impl Iterator<Item = &'a Host>) {
        if self.is_empty() {
            return;
        }
        for host in hosts {
            let is_named = |record: &ColdRecord| record.is_in_memory(host.name());
            assert!(self.record(host.partition()).is_none_or(is_named), "{} is counted as cold", host.name());
        }
        let (mut len, mut tail_bytes, mut sieve_bytes) = (0, 0, MarkBytes::default());
        for (partition, cold) in self.iter() {
            (len, tail_bytes) = (len + 1, tail_bytes + cold.tail.capacity());
            cold.sieve.iter().for_each(|sieve| sieve_bytes.add(sieve.bytes()));
            let keeps_the_journal =
                self.tails.contains(&(cold.tail_since, partition)) || self.overdue.contains(&partition);
            assert!(
                cold.tail.is_empty() || keeps_the_journal,
                "a tail keeps the journal until its checkpoint"
            );
        }
        assert_eq!((len, tail_bytes, sieve_bytes), (self.len, self.tail_bytes, self.sieve_bytes));
    }
}
