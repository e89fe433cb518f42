//! What has arrived for cold hosts.
//!
//! A message is journaled as it joins an inbox. The inbox's tail becomes a chunk when it is long enough, as a lane's does.

use robots_policy::Timestamp;

use super::{Cold, ColdTable};
use crate::format::codec::{append, encode};
use crate::format::current::{Arrival, Effect, Message};
use crate::format::key::{Key, PARTITIONS, Partition};
use crate::scheduler::journal::Journal;
use crate::scheduler::partition::recent_links::RecentLinks;
use crate::scheduler::partition::schedule::Due;
use crate::scheduler::partition::sieve::Sifted;

/// An inbox's tail becomes a chunk at this size, before its buffer would grow past 64 KiB.
const INBOX_CHUNK: usize = 40 << 10;
/// The caches of recent links have one part in so many of the memory for marks.
const MARKS_TO_RECENT_LINKS: usize = 8;

impl ColdTable {
    pub(crate) fn want_sieve(&mut self, partition: Partition) {
        self.slots[partition.index()].wants_sieve = true;
    }

    pub(crate) fn wants_sieve(&self, partition: Partition) -> bool {
        self.slots[partition.index()].wants_sieve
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
    pub(crate) fn must_come_back(&self, partition: Partition) -> bool {
        self.get(partition).is_some_and(|cold| {
            cold.damage.is_none()
                && (cold.sieve.is_none() || cold.record.inbox_bytes > self.budget.full_inbox())
        })
    }

    pub(crate) fn with_full_inbox(&self) -> Option<Partition> {
        let (bytes, partition) = self.fullest;
        (bytes > self.budget.full_inbox()).then_some(partition)
    }

    /// Whether inboxes are filling faster than their hosts come back for them.
    pub(crate) fn is_overflowing(&self) -> bool {
        self.fullest.0 > 2 * self.budget.full_inbox()
    }

    pub(crate) fn sift(&mut self, partition: Partition, arrival: &Arrival<'_>, seed: u64) -> Sifted {
        let Some(cold) = &mut self.slots[partition.index()].cold else { return Sifted::unknown(arrival) };
        if let Some(sieve) = &mut cold.sieve {
            return sieve.sift(arrival, seed, &mut self.sieve_bytes);
        }
        let room = self.budget.marks / MARKS_TO_RECENT_LINKS / PARTITIONS;
        if cold.recent_links.is_repeat(arrival, seed, room) {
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

    pub(super) fn checkpoint(&mut self, partition: Partition, journal: &mut Journal) {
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
    pub(crate) fn spill_sieves(&mut self, most: usize) {
        let room_for_hosts = most / 2 / PARTITIONS;
        while self.sieve_bytes.spillable() > most {
            let sieve = self.slots[self.next_to_spill].cold.as_mut().and_then(|cold| cold.sieve.as_mut());
            if sieve.is_none_or(|sieve| {
                sieve.spill(&self.budget.spill_file, room_for_hosts, &mut self.sieve_bytes)
            }) {
                self.next_to_spill = (self.next_to_spill + 1) % PARTITIONS;
            }
        }
    }
}
