//! Cutting commits, and moving hosts' changes out of the journal into records of their own.

use robots_policy::Timestamp;

use super::agenda::Place;
use super::seen::{Slot, slot};
use super::{HostId, Scheduler};
use crate::clock::Reading;
use crate::record::{self, Entry, Header, Key, frames};
use crate::store::Batch;

const SLOTS_PER_BLOCK: usize = 1024;
/// In one commit. sled holds every leaf that a batch touches in memory until the batch ends.
const MOST_CHECKPOINTS: usize = 256;
/// A journal of this size is replayed in a moment.
const SHORT_JOURNAL: usize = 4 << 20;
/// With less than this for each host, writing the hosts would take far longer than replaying them.
const WORTHWHILE_TAIL: usize = 256;

impl Scheduler {
    /// Takes all that has changed, for one atomic commit. `at_rest` promises that no grant will follow.
    pub(crate) fn take_batch(&mut self, written: Reading, at_rest: bool) -> Option<Batch> {
        self.hand_over_partitions(written.now);
        if !self.journal.has_changes() {
            self.drop_heads();
            return None;
        }
        for id in std::mem::take(&mut self.journal.overdue) {
            self.checkpoint(id);
        }
        let budget = self.settings.queue_memory;
        // Shortening the journal is not urgent, so it takes no more than its share of a commit.
        let spare = 4 + self.journal.gathered() / 256;
        let mut done = 0;
        loop {
            let is_long = done < spare && self.journal.kept_bytes > budget / 8 + 3 * self.usage.tails;
            let is_due = done < MOST_CHECKPOINTS && (is_long || self.usage.tails > budget / 4 * 3);
            let next = self.journal.dirty.pop_if(&self.hosts, |id| is_due || !self.hosts[id].is_dirty);
            let Some(id) = next else { break };
            done += usize::from(self.hosts[id].is_dirty);
            self.checkpoint(id);
        }
        let has_more = done == MOST_CHECKPOINTS && self.usage.tails > budget / 4 * 3;
        self.journal.is_behind = has_more && self.usage.tails > budget / 8 * 7;
        self.drop_heads();
        let (recovered_at, distrust_before) = (self.journal.recovered_at, self.journal.distrust_before);
        let batch = self.journal.cut(&Header { written, at_rest, recovered_at, distrust_before });
        (self.journal.wants_header, self.journal.is_urgent) = (has_more, has_more);
        Some(batch)
    }

    /// Before a clean stop: checkpoints some more hosts if that spares the next start a long replay.
    ///
    /// Returns whether there were any. A commit must follow each call, before any other change.
    pub(crate) fn shorten_journal(&mut self) -> bool {
        let is_worth_it = self.journal.kept_bytes > SHORT_JOURNAL
            && self.usage.tails > self.journal.dirty.len() * WORTHWHILE_TAIL;
        let hosts = std::iter::from_fn(|| self.journal.dirty.pop_if(&self.hosts, |_| is_worth_it));
        let before = self.journal.overdue.len();
        self.journal.overdue.extend(hosts.take(MOST_CHECKPOINTS));
        self.journal.overdue.len() > before
    }

    /// The store has the batch last taken.
    pub(crate) fn committed(&mut self, now: Timestamp) {
        self.journal.committed = self.journal.sequence - 1;
        let pending = std::mem::take(&mut self.journal.committing);
        self.journal.saved_at = pending.cut_at;
        self.journal.company = pending.outcomes.len() + self.journal.gathering.outcomes.len();
        for (id, outcomes) in pending.outcomes {
            let host = &mut self.hosts[id];
            host.unsaved = host.unsaved.saturating_sub(outcomes);
            if host.place == Place::Saving && !host.is_ahead_of_store() {
                self.replan(id, now);
            }
        }
        self.hosts.recycle(pending.vacated);
    }

    /// Writes a host's tails, fingerprints and record. It covers the whole commit being cut, so no
    /// change may follow it within that commit.
    pub(super) fn checkpoint(&mut self, id: HostId) {
        if !std::mem::take(&mut self.hosts[id].is_dirty) {
            return;
        }
        self.save_marks(id);
        let (host, journal) = (&mut self.hosts[id], &mut self.journal);
        let is_leased = host.place == Place::Leased;
        for lane in &mut host.lanes {
            let key = lane.key;
            lane.spill(is_leased, &mut self.usage, |number, chunk| {
                journal.batch.put(Key::chunk(host.partition, &host.name, key, number), chunk.to_vec());
            });
        }
        if is_leased {
            self.loading.holds_head(id);
        }
        let record = record::encode(&(journal.writer, journal.sequence, &*host));
        journal.batch.put(Key::host(host.partition, &host.name), record);
    }

    /// A URL whose mark has changed since the last checkpoint has its newest entry in some tail.
    fn save_marks(&mut self, id: HostId) {
        let host = &mut self.hosts[id];
        let mut changed = self.journal.loose_marks.remove(&id).unwrap_or_default();
        changed.sort_unstable();
        changed.dedup();
        for lane in host.lanes.iter().filter(|lane| lane.key.kind.fate().is_some()) {
            let entries = frames(lane.tail()).filter_map(Entry::decode);
            changed.extend(entries.map(|entry| host.fingerprint(self.seed, lane.key.origin, entry.path)));
        }
        let mut slots: Vec<Slot> =
            changed.into_iter().filter_map(|it| Some(slot(it, host.seen.get(it)?))).collect();
        let key = |block| Key::seen(host.partition, &host.name, block);
        if host.seen.saved_slots as usize + slots.len() > 2 * host.seen.len() {
            (0..host.seen.blocks).for_each(|block| self.journal.batch.delete(key(block)));
            (host.seen.blocks, host.seen.saved_slots, slots) = (0, 0, host.seen.slots());
        }
        for block in slots.chunks(SLOTS_PER_BLOCK) {
            self.journal.batch.put(key(host.seen.blocks), block.as_flattened().to_vec());
            host.seen.blocks += 1;
            host.seen.saved_slots = host.seen.saved_slots.saturating_add(block.len() as u32);
        }
    }
}
