//! The partitions that have cold hosts, and their inboxes.
//!
//! A message is journaled as it joins an inbox. The inbox's tail becomes a chunk when it is long enough, as a lane's does.

use std::collections::{BTreeSet, VecDeque};

use robots_policy::Timestamp;

use super::schedule::digest;
use super::sieve::{Sieve, Sifted};
use crate::commit::journal::Journal;
use crate::dispatch::seat::Precedence;
use crate::error::Error;
use crate::format::codec::{append, encode};
use crate::format::cold::{ColdRecord, ColdSchedule};
use crate::format::current::{Arrival, Effect, Message};
use crate::format::key::{Key, PARTITIONS, Partition};
use crate::host::plan::Plan;
use crate::host::report::Outlook;
use crate::host::seen::table::MarkBytes;
use crate::host::state::Host;
use crate::report::Stats;
use crate::settings::Settings;

const INBOX_CHUNK: usize = 64 << 10;

#[derive(Default)]
struct Cold {
    record: ColdRecord,
    /// The messages that only the journal has saved, and the first commit that has one.
    tail: Vec<u8>,
    tail_since: u64,
    sieve: Option<Sieve>,
    /// Its hosts or its inbox cannot be read.
    is_damaged: bool,
}

#[derive(Default)]
struct Slot {
    cold: Option<Box<Cold>>,
    /// How many callers need its hosts to stay in memory.
    pins: u32,
    /// URLs have been added to it since it last came back, so more probably will be.
    wants_sieve: bool,
}

/// A host that is about to leave memory.
pub(super) struct Leaving<'a> {
    pub(super) host: &'a Host,
    pub(super) plan: Plan,
    pub(super) outlook: Outlook,
}

pub(crate) struct ColdTable {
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
    soonest: (Timestamp, Timestamp),
}

impl Default for ColdTable {
    fn default() -> Self {
        Self {
            slots: std::iter::repeat_with(Slot::default).take(PARTITIONS).collect(),
            len: 0,
            tails: VecDeque::new(),
            tail_bytes: 0,
            overdue: BTreeSet::new(),
            sieve_bytes: MarkBytes::default(),
            next_to_spill: 0,
            soonest: (Timestamp::MAX, Timestamp::MAX),
        }
    }
}

impl ColdTable {
    fn get(&self, partition: Partition) -> Option<&Cold> {
        self.slots[partition.index()].cold.as_deref()
    }

    fn iter(&self) -> impl Iterator<Item = (Partition, &Cold)> {
        let partitions = Partition::all().take(if self.is_empty() { 0 } else { PARTITIONS });
        partitions.filter_map(|partition| Some((partition, self.get(partition)?)))
    }

    #[cfg(feature = "postgres")]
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

    /// Takes on hosts of one partition, of which those named `in_memory` stay there.
    pub(super) fn take_on<'a>(
        &mut self,
        partition: Partition,
        (leaving, mut in_memory): (impl Iterator<Item = Leaving<'a>>, Vec<String>),
        (settings, seed): (&Settings, u64),
        now: Timestamp,
    ) {
        let slot = &mut self.slots[partition.index()];
        let cold = slot.cold.get_or_insert_with(|| {
            self.len += 1;
            let record = ColdRecord { schedule: ColdSchedule::new(settings), ..ColdRecord::default() };
            Box::new(Cold { record, sieve: slot.wants_sieve.then(Sieve::default), ..Cold::default() })
        });
        let digest = digest(settings);
        for Leaving { host, plan, outlook } in leaving {
            cold.record.figures.add_host(host, outlook, settings, now);
            cold.record.schedule.add_host(host, &plan, digest, now);
            cold.sieve.iter_mut().for_each(|sieve| sieve.add_host(host, seed, &mut self.sieve_bytes));
        }
        cold.record.figures.compact(now);
        in_memory.sort_unstable();
        cold.record.in_memory = in_memory;
        let (wake_at, awaited_at) = cold.record.due(settings, digest);
        self.soonest = (self.soonest.0.min(wake_at), self.soonest.1.min(awaited_at));
        self.overdue.insert(partition);
    }

    /// For a partition whose hosts have come back. Returns the tail of its inbox.
    pub(crate) fn remove(
        &mut self,
        partition: Partition,
        journal: &mut Journal,
        settings: &Settings,
    ) -> Vec<u8> {
        self.drop_sieve(partition);
        let Some(Cold { record, tail, .. }) = self.slots[partition.index()].cold.take().map(|cold| *cold)
        else {
            return Vec::new();
        };
        (self.len, self.tail_bytes) = (self.len - 1, self.tail_bytes - tail.capacity());
        (0..record.inbox_chunks).for_each(|number| journal.write(Key::inbox_chunk(partition, number), None));
        journal.write(Key::cold(partition), None);
        self.reconsider(settings);
        tail
    }

    /// Its hosts stay cold for the rest of this run, and the others go on.
    pub(crate) fn stop_for_damage(&mut self, partition: Partition, damage: &Error, settings: &Settings) {
        if let Some(cold) = &mut self.slots[partition.index()].cold
            && !std::mem::replace(&mut cold.is_damaged, true)
        {
            let hosts = cold.record.figures.hosts;
            tracing::warn!("{damage}; the {hosts} hosts that are stored with it are stopped");
            self.reconsider(settings);
        }
    }

    pub(crate) fn pin(&mut self, partition: Partition) {
        self.slots[partition.index()].pins += 1;
    }

    pub(crate) fn unpin(&mut self, partition: Partition) {
        self.slots[partition.index()].pins -= 1;
    }

    pub(super) fn is_pinned(&self, partition: Partition) -> bool {
        self.slots[partition.index()].pins > 0
    }

    // The inbox.

    pub(crate) fn want_sieve(&mut self, partition: Partition) {
        self.slots[partition.index()].wants_sieve = true;
    }

    /// Its hosts must then come back before a URL can be added.
    pub(super) fn drop_sieve(&mut self, partition: Partition) {
        let slot = &mut self.slots[partition.index()];
        slot.wants_sieve = false;
        if let Some(sieve) = slot.cold.as_mut().and_then(|cold| cold.sieve.take()) {
            sieve.discard(&mut self.sieve_bytes);
        }
    }

    /// Whether the partition's hosts must come back before a URL can be added to one of them.
    pub(crate) fn must_come_back(&self, partition: Partition, settings: &Settings) -> bool {
        self.get(partition).is_some_and(|cold| {
            !cold.is_damaged
                && (cold.sieve.is_none() || cold.record.inbox_bytes > settings.memory.full_inbox())
        })
    }

    pub(crate) fn sift(&mut self, partition: Partition, arrival: &Arrival<'_>, seed: u64) -> Sifted {
        match self.slots[partition.index()].cold.as_mut().and_then(|cold| cold.sieve.as_mut()) {
            Some(sieve) => sieve.sift(arrival, seed, &mut self.sieve_bytes),
            None => Sifted::unknown(arrival),
        }
    }

    /// Puts a message in the inbox of a partition that has cold hosts.
    pub(crate) fn defer(
        &mut self,
        partition: Partition,
        (message, effect): (&Message<'_>, Effect),
        journal: &mut Journal,
        now: Timestamp,
    ) {
        let ((_, sequence), _) = journal.open_commit();
        let bytes = self.extend_tail(partition, sequence, (effect, now), |tail| append(tail, message));
        journal.record_deferred(partition, effect, bytes);
    }

    /// Takes a message from the journal's commit of this number, unless the partition's record covers that.
    pub(crate) fn replay(
        &mut self,
        partition: Partition,
        sequence: u64,
        (message, effect): (&[u8], Effect),
        at: Timestamp,
    ) {
        if self.record(partition).is_some_and(|record| record.sequence < sequence) {
            self.extend_tail(partition, sequence, (effect, at), |tail| tail.extend_from_slice(message));
        }
    }

    /// Returns what `write` has appended.
    fn extend_tail(
        &mut self,
        partition: Partition,
        sequence: u64,
        (effect, now): (Effect, Timestamp),
        write: impl FnOnce(&mut Vec<u8>),
    ) -> &[u8] {
        let Some(cold) = &mut self.slots[partition.index()].cold else { return &[] };
        let (start, capacity) = (cold.tail.len(), cold.tail.capacity());
        if start == 0 {
            cold.tail_since = sequence;
            self.tails.push_back((sequence, partition));
        }
        write(&mut cold.tail);
        self.tail_bytes += cold.tail.capacity() - capacity;
        cold.record.count_message(cold.tail.len() - start, effect, now);
        if !cold.is_damaged {
            self.soonest = (self.soonest.0.min(now), self.soonest.1.min(now));
        }
        // Before it would double its room for the sake of a few more.
        if cold.tail.len() > INBOX_CHUNK / 8 * 5 {
            self.overdue.insert(partition);
        }
        &cold.tail[start..]
    }

    /// The oldest commit whose journal records some inbox needs.
    pub(crate) fn needs(&mut self) -> Option<u64> {
        while let Some(&(since, partition)) = self.tails.front() {
            if self.get(partition).is_some_and(|cold| !cold.tail.is_empty() && cold.tail_since == since) {
                return Some(since);
            }
            self.tails.pop_front();
        }
        None
    }

    /// Checkpoints the inbox whose tail is the oldest. Returns whether there was one.
    pub(crate) fn checkpoint_oldest(&mut self, journal: &mut Journal) -> bool {
        let oldest = self.needs().and_then(|_| self.tails.pop_front());
        oldest.map(|(_, partition)| self.checkpoint(partition, journal)).is_some()
    }

    /// Checkpoints the partitions whose hosts have changed, or whose tails are long enough.
    pub(crate) fn checkpoint_overdue(&mut self, journal: &mut Journal) {
        std::mem::take(&mut self.overdue)
            .into_iter()
            .for_each(|partition| self.checkpoint(partition, journal));
    }

    fn checkpoint(&mut self, partition: Partition, journal: &mut Journal) {
        let Some(Cold { record, tail, .. }) = self.slots[partition.index()].cold.as_deref_mut() else {
            return;
        };
        let ((_, sequence), batch) = journal.open_commit();
        if !tail.is_empty() {
            self.tail_bytes -= tail.capacity();
            batch.put(Key::inbox_chunk(partition, record.inbox_chunks), std::mem::take(tail));
            record.inbox_chunks = record.inbox_chunks.saturating_add(1);
        }
        record.sequence = sequence;
        batch.put(Key::cold(partition), encode(record));
    }

    /// Spills the sieves' marks, in turn, until they take no more than `most` bytes.
    pub(crate) fn spill_sieves(&mut self, most: usize, settings: &Settings) {
        let room_for_hosts = most / 2 / PARTITIONS;
        while self.sieve_bytes.spillable() > most {
            let sieve = self.slots[self.next_to_spill].cold.as_mut().and_then(|cold| cold.sieve.as_mut());
            if sieve
                .is_none_or(|sieve| sieve.spill(&settings.spill_file, room_for_hosts, &mut self.sieve_bytes))
            {
                self.next_to_spill = (self.next_to_spill + 1) % PARTITIONS;
            }
        }
    }

    // When they are due.

    fn due_times<'a>(
        &'a self,
        settings: &'a Settings,
    ) -> impl Iterator<Item = (Partition, &'a Cold, (Timestamp, Timestamp))> {
        let digest = digest(settings);
        let sound = self.iter().filter(|(_, cold)| !cold.is_damaged);
        sound.map(move |(partition, cold)| (partition, cold, cold.record.due(settings, digest)))
    }

    /// Must follow a change of the settings.
    pub(crate) fn reconsider(&mut self, settings: &Settings) {
        let earlier = |soonest: (Timestamp, Timestamp), (.., due): (_, _, (Timestamp, Timestamp))| {
            (soonest.0.min(due.0), soonest.1.min(due.1))
        };
        self.soonest = self.due_times(settings).fold((Timestamp::MAX, Timestamp::MAX), earlier);
    }

    /// When a cold host next has something to do.
    pub(super) fn wake_at(&self) -> Timestamp {
        self.soonest.0
    }

    /// The same, for what the crawl stays alive for.
    pub(crate) fn awaited_at(&self) -> Timestamp {
        self.soonest.1
    }

    /// Of the partitions that are due, the one that ranks first as a host in the line would.
    pub(super) fn first_due(&self, settings: &Settings, now: Timestamp) -> Option<Partition> {
        let due = self.due_times(settings).filter(|&(.., (wake_at, _))| wake_at <= now);
        let first = due.min_by_key(|&(_, cold, (wake_at, _))| {
            Precedence::Priority(cold.record.schedule.priority.unwrap_or(0)).rank(wake_at)
        });
        first.map(|(partition, ..)| partition)
    }

    // Questions.

    pub(crate) fn with_failures(&self) -> Vec<Partition> {
        self.iter()
            .filter(|(_, cold)| cold.record.figures.has_failures())
            .map(|(partition, _)| partition)
            .collect()
    }

    pub(crate) fn is_behind_exclusion(&self, partition: Partition, settings: &Settings) -> bool {
        self.record(partition).is_some_and(|record| record.schedule.is_behind_exclusion(settings))
    }

    pub(crate) fn add_to_stats(&self, stats: &mut Stats, settings: &Settings, now: Timestamp) {
        for (_, cold) in self.iter() {
            let (figures, paused_before) = (&cold.record.figures, stats.paused);
            figures.add_to(stats, settings.politeness.delay, now);
            if cold.is_damaged {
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
            let keeps_the_journal = self.tails.contains(&(cold.tail_since, partition));
            assert!(
                cold.tail.is_empty() || keeps_the_journal,
                "a tail keeps the journal until its checkpoint"
            );
        }
        assert_eq!((len, tail_bytes, sieve_bytes), (self.len, self.tail_bytes, self.sieve_bytes));
    }
}
