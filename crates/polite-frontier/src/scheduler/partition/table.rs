//! The partitions that have cold hosts, and their inboxes.
//!
//! A message is journaled as it joins an inbox. The inbox's tail becomes a chunk when it is long enough, as a lane's does.

use std::collections::{BTreeSet, VecDeque};

use robots_policy::Timestamp;

use super::recent_links::RecentLinks;
use super::schedule::{Due, digest};
use super::sieve::{Sieve, Sifted};
use crate::error::Error;
use crate::format::codec::{append, encode};
use crate::format::cold::{ClockOffset, ColdRecord, ColdSchedule};
use crate::format::current::{Arrival, Effect, Message};
use crate::format::key::{Key, PARTITIONS, Partition};
use crate::scheduler::dispatch::seat::Precedence;
use crate::scheduler::host::edit::Environment;
use crate::scheduler::host::plan::Plan;
use crate::scheduler::host::report::Outlook;
use crate::scheduler::host::state::{Handover, Host};
use crate::scheduler::journal::{HEADER_LASTS, Journal};
use crate::scheduler::report::Stats;
use crate::scheduler::settings::Settings;
use crate::seen::table::MarkBytes;

/// An inbox's tail becomes a chunk at this size, before its buffer would grow past 64 KiB.
const INBOX_CHUNK: usize = 40 << 10;
/// The caches of recent links have one part in so many of the memory for marks.
const MARKS_TO_RECENT_LINKS: usize = 8;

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
    /// How many callers need its hosts to stay in memory.
    pins: u32,
    /// URLs have been added to it since it last came back, so more probably will be.
    wants_sieve: bool,
    /// Since when it has waited for a turn, if it has come back before that.
    waiting_since: Option<Timestamp>,
    /// A request to one of its hosts may have been in flight until this time, in a process that crashed.
    recovered_at: Timestamp,
}

/// What a caller needs of a partition.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    /// Its hosts in memory are to stay there.
    Stay,
    /// Its cold hosts are to come back too.
    ComeBack,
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
    soonest: Due,
    /// The partition with the largest inbox, and the bytes of that.
    fullest: (u64, Partition),
    /// Each partition once for each caller who needs it to come back.
    asked_for: Vec<Partition>,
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
            soonest: Due::NEVER,
            fullest: Default::default(),
            asked_for: Vec::new(),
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
        settings: &Settings,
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
    pub(super) fn take_on<'a>(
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

    /// For a partition whose hosts have come back. Returns the tail of its inbox. If it `keeps_its_place`, its hosts
    /// will be no further from their turn once they have left again.
    pub(crate) fn remove(
        &mut self,
        partition: Partition,
        keeps_its_place: bool,
        journal: &mut Journal,
    ) -> Vec<u8> {
        let Some(Cold { record, tail, .. }) = self.take(partition).map(|cold| *cold) else {
            return Vec::new();
        };
        self.slots[partition.index()].waiting_since = keeps_its_place.then_some(record.schedule.wake_at);
        (0..record.inbox_chunks).for_each(|number| journal.write(Key::inbox_chunk(partition, number), None));
        journal.write(Key::cold(partition), None);
        tail
    }

    /// Saves a partition whole, for another node. Returns when it next has work that the crawl stays alive for.
    pub(crate) fn give_up(
        &mut self,
        partition: Partition,
        journal: &mut Journal,
        settings: &Settings,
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
    pub(crate) fn stop_for_damage(&mut self, partition: Partition, damage: &Error, settings: &Settings) {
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

    // What callers need.

    pub(crate) fn pin(&mut self, partition: Partition, need: Need) {
        self.slots[partition.index()].pins += 1;
        self.asked_for.extend((need == Need::ComeBack).then_some(partition));
    }

    pub(crate) fn unpin(&mut self, partition: Partition, need: Need) {
        self.slots[partition.index()].pins -= 1;
        if need == Need::ComeBack
            && let Some(place) = self.asked_for.iter().position(|&other| other == partition)
        {
            self.asked_for.remove(place);
        }
    }

    /// Callers outlive the table of a node that is evicted.
    pub(crate) fn take_pins_of(&mut self, earlier: Self) {
        self.slots.iter_mut().zip(earlier.slots).for_each(|(slot, earlier)| slot.pins = earlier.pins);
        self.asked_for = earlier.asked_for;
    }

    pub(super) fn is_pinned(&self, partition: Partition) -> bool {
        self.slots[partition.index()].pins > 0
    }

    /// Whether it has cold hosts or an inbox, and those can be read.
    pub(crate) fn can_come_back(&self, partition: Partition) -> bool {
        self.get(partition).is_some_and(|cold| cold.damage.is_none())
    }

    /// The partition that a caller has waited for longest.
    pub(super) fn asked_for(&self) -> Option<Partition> {
        self.asked_for.iter().copied().find(|&partition| self.can_come_back(partition))
    }

    // The inbox.

    pub(crate) fn want_sieve(&mut self, partition: Partition) {
        self.slots[partition.index()].wants_sieve = true;
    }

    /// Its hosts must then come back before a URL can be added.
    pub(crate) fn drop_sieve(&mut self, partition: Partition) {
        let slot = &mut self.slots[partition.index()];
        slot.wants_sieve = false;
        if let Some(sieve) = slot.cold.as_mut().and_then(|cold| cold.sieve.take()) {
            sieve.discard(&mut self.sieve_bytes);
        }
    }

    /// Whether the partition's hosts must come back before a URL can be added to one of them.
    pub(crate) fn must_come_back(&self, partition: Partition, settings: &Settings) -> bool {
        self.get(partition).is_some_and(|cold| {
            cold.damage.is_none()
                && (cold.sieve.is_none() || cold.record.inbox_bytes > settings.memory.full_inbox())
        })
    }

    pub(super) fn with_full_inbox(&self, settings: &Settings) -> Option<Partition> {
        let (bytes, partition) = self.fullest;
        (bytes > settings.memory.full_inbox()).then_some(partition)
    }

    /// Whether inboxes are filling faster than their hosts come back for them.
    pub(crate) fn is_overflowing(&self, settings: &Settings) -> bool {
        self.fullest.0 > 2 * settings.memory.full_inbox()
    }

    pub(crate) fn sift(
        &mut self,
        partition: Partition,
        arrival: &Arrival<'_>,
        environment: &Environment,
    ) -> Sifted {
        let Some(cold) = &mut self.slots[partition.index()].cold else { return Sifted::unknown(arrival) };
        if let Some(sieve) = &mut cold.sieve {
            return sieve.sift(arrival, environment.seed, &mut self.sieve_bytes);
        }
        let room = environment.settings.memory.marks / MARKS_TO_RECENT_LINKS / PARTITIONS;
        if cold.recent_links.is_repeat(arrival, environment.seed, room) {
            return Sifted::Drop { needs_notice: false };
        }
        Sifted::unknown(arrival)
    }

    /// Puts a message in the inbox of a partition that has cold hosts.
    pub(crate) fn defer(
        &mut self,
        partition: Partition,
        message: &Message<'_>,
        effect: Effect,
        journal: &mut Journal,
        now: Timestamp,
    ) {
        if let Some(cold) = &mut self.slots[partition.index()].cold
            && matches!(message, Message::Command(..))
        {
            // After an order to forget a host, a link to it is no repeat.
            cold.recent_links = RecentLinks::default();
        }
        let bytes = self.extend_tail(partition, journal.open_commit().sequence, effect, now, |tail| {
            append(tail, message)
        });
        journal.record_deferred(partition, effect, bytes);
    }

    /// Takes a message from the journal's commit of this number, unless the partition's record covers that.
    pub(crate) fn replay(
        &mut self,
        partition: Partition,
        sequence: u64,
        message: &[u8],
        effect: Effect,
        at: Timestamp,
    ) {
        if self.record(partition).is_some_and(|record| record.sequence < sequence) {
            self.extend_tail(partition, sequence, effect, at, |tail| tail.extend_from_slice(message));
        }
    }

    /// Returns what `write` has appended.
    fn extend_tail(
        &mut self,
        partition: Partition,
        sequence: u64,
        effect: Effect,
        now: Timestamp,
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
        if cold.damage.is_none() {
            self.soonest = self.soonest.min(Due::at(now));
            self.fullest = self.fullest.max((cold.record.inbox_bytes, partition));
        }
        if cold.tail.len() > INBOX_CHUNK {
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
        if !tail.is_empty() {
            self.tail_bytes -= tail.capacity();
            journal.write(Key::inbox_chunk(partition, record.inbox_chunks), Some(std::mem::take(tail)));
            record.inbox_chunks = record.inbox_chunks.saturating_add(1);
        }
        record.sequence = journal.open_commit().sequence;
        journal.write(Key::cold(partition), Some(encode(record)));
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

    fn due_times<'a>(&'a self, settings: &'a Settings) -> impl Iterator<Item = (Partition, &'a Cold, Due)> {
        let digest = digest(settings);
        let sound = self.iter().filter(|(_, cold)| cold.damage.is_none());
        sound.map(move |(partition, cold)| (partition, cold, cold.record.due(settings, digest)))
    }

    /// Works out anew what is due and which inbox is the fullest. It must follow a change of the settings, and a
    /// [`remove`](Self::remove) or an [`adopt`](Self::adopt).
    pub(crate) fn reconsider(&mut self, settings: &Settings) {
        let (mut soonest, mut fullest) = (Due::NEVER, (0, Partition::default()));
        for (partition, cold, due) in self.due_times(settings) {
            (soonest, fullest) = (soonest.min(due), fullest.max((cold.record.inbox_bytes, partition)));
        }
        (self.soonest, self.fullest) = (soonest, fullest);
    }

    /// When a cold host next has something to do.
    pub(super) fn wake_at(&self) -> Timestamp {
        self.soonest.wake_at
    }

    /// The same, for what the crawl stays alive for.
    pub(crate) fn awaited_at(&self) -> Timestamp {
        self.soonest.awaited_at
    }

    /// Of the partitions that are due, the one that ranks first as a host in the line would.
    pub(super) fn first_due(&self, settings: &Settings, now: Timestamp) -> Option<Partition> {
        let due = self.due_times(settings).filter(|(.., due)| due.wake_at <= now);
        let first = due.min_by_key(|&(_, cold, due)| {
            Precedence::Priority(cold.record.schedule.priority.unwrap_or(0)).rank(due.wake_at)
        });
        first.map(|(partition, ..)| partition)
    }

    // Questions.

    pub(crate) fn has_failures(&self, partition: Partition) -> bool {
        self.record(partition).is_some_and(|record| record.figures.has_failures())
    }

    pub(crate) fn is_behind_exclusion(&self, partition: Partition, settings: &Settings) -> bool {
        self.record(partition).is_some_and(|record| record.schedule.is_behind_exclusion(settings))
    }

    pub(crate) fn add_to_stats(&self, stats: &mut Stats, settings: &Settings, now: Timestamp) {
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
