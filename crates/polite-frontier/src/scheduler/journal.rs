//! The changes that wait for the next commit, and the journal records that are still needed.
//!
//! A commit appends changes to the journal. A [`checkpoint`] later moves a host's changes into records of its own, and
//! [`recovery`] rebuilds hosts from both.
//!
//! A commit appends its changes to the journal, and writes little else. When the queues near their memory
//! budget, or the journal is over three times their size, or over that budget in a crawl with a working set, changed hosts are **checkpointed**, up to 256 in a
//! commit: their new entries become chunks, and their fingerprints and record are written. The partition with the
//! oldest change goes first, since that gives each host the longest to fill a chunk and lets the journal be
//! deleted from the front. Its hosts go together, so that neighbouring keys are written once. A clean stop
//! checkpoints a long journal away.
//!
//! Opening reads the records and fingerprints of the hosts that were in memory, and replays the journal. Chunks and rules are read
//! when a host needs them. A large crawl makes all its hosts cold at a clean stop, so it opens at once,
//! and reads each partition when that is due or is asked about.
//!
//! Finished URLs stay in chunks, for `explain` and revisits, until their host is forgotten.

mod backlog;
pub(crate) mod checkpoint;
pub(crate) mod recovery;

use std::collections::VecDeque;
use std::time::Duration;

use robots_policy::Timestamp;

use super::host::id::HostId;
use super::journal::backlog::Backlog;
use crate::clock::Reading;
use crate::format::codec::{append, encode};
use crate::format::current::{Change, Effect, Header, Message};
use crate::format::key::{Key, Partition};
use crate::store::batch::Batch;

/// Past this many unsaved bytes, work that can wait does.
const FULL: usize = 4 << 20;
/// A commit's changes are stored in parts of about this size. Each can be read without the others, so
/// damage to one costs little.
const PART: usize = 16 << 10;

/// No grant is made longer than this after the time of the last saved header. So a restart knows which
/// hosts may have had a request in flight, even if the wall clock has been set back meanwhile.
pub(crate) const HEADER_LASTS: Duration = Duration::from_mins(1);

/// Names a commit by its writer, and by its number in that writer's journal.
#[derive(Clone, Copy)]
pub(crate) struct CommitId {
    pub(crate) writer: u64,
    pub(crate) sequence: u64,
}

/// What waits for one commit to be saved.
#[derive(Default)]
pub(crate) struct Waiters {
    /// Hosts, and how many of their unsaved outcomes it saves.
    pub(crate) outcomes: Vec<(HostId, u8)>,
    /// The numbers of hosts that have left memory, which may be used again afterwards.
    pub(crate) vacated: Vec<HostId>,
}

/// What a restart has read of a journal.
#[derive(Default)]
pub(crate) struct Replayed {
    /// Its records, and their sizes.
    records: Vec<(Key, usize)>,
    dirty: Backlog,
}

#[derive(Default)]
pub(crate) struct Journal {
    writer: u64,
    /// The number of the commit that is being gathered, and of the last that is saved.
    sequence: u64,
    committed: u64,
    /// The times in the last saved header, and in the one that is being saved.
    saved_at: Timestamp,
    cut_at: Timestamp,
    /// Every header carries these on.
    recovered_at: Timestamp,
    distrust_before: Timestamp,

    /// The parts of the commit that are complete, and the one being filled.
    parts: Vec<Vec<u8>>,
    changes: Vec<u8>,
    /// The host that the last change was for.
    subject: Option<HostId>,
    batch: Batch,
    gathering: Waiters,
    committing: Waiters,
    /// A header is due even if nothing else is.
    wants_header: bool,
    /// Someone waits for this commit, so it should not linger for more.
    is_urgent: bool,
    /// How many outcomes were waiting when the last commit ended, its own among them.
    last_group: usize,
    /// Checkpoints are not keeping the queues within their memory.
    is_behind: bool,

    dirty: Backlog,
    /// Hosts to checkpoint at the next commit, whatever their age.
    overdue: Vec<HostId>,
    /// The records in the store, and their sizes.
    kept: VecDeque<(Key, usize)>,
    kept_bytes: usize,
}

impl Journal {
    pub(crate) fn new(writer: u64) -> Self {
        Self { writer, sequence: 1, ..Self::default() }
    }

    /// Whether nothing has been written to it, and it is this writer's.
    pub(crate) fn is_new_journal_of(&self, writer: u64) -> bool {
        self.writer == writer && self.sequence == 1 && !self.has_changes()
    }

    /// Goes on after the records of an earlier run.
    pub(crate) fn resume(&mut self, replayed: Replayed, recovered_at: Timestamp, distrust_before: Timestamp) {
        self.committed = replayed.records.last().map_or(0, |(key, _)| key.sequence());
        self.sequence = self.committed.saturating_add(1);
        replayed.records.into_iter().for_each(|(key, size)| self.keep(key, size));
        self.dirty = replayed.dirty;
        self.recovered_at = recovered_at;
        self.distrust_before = distrust_before;
    }

    pub(crate) fn record(&mut self, host: HostId, name: &str, change: &Change<'_>) {
        self.end_a_full_part();
        if self.subject.replace(host) != Some(host) {
            append(&mut self.changes, &Change::Host(name));
        }
        append(&mut self.changes, change);
    }

    pub(crate) fn record_deferred(&mut self, partition: Partition, effect: Effect, message: &[u8]) {
        self.end_a_full_part();
        append(&mut self.changes, &Change::Deferred { partition: partition.0, effect, message });
    }

    /// Takes the changes that another journal has gathered for some hosts of a partition, and has never cut. `renumber` gives
    /// the numbers that those hosts have here.
    pub(crate) fn append(&mut self, other: Self, partition: Partition, renumber: impl Fn(HostId) -> HostId) {
        other.batch.writes.into_iter().for_each(|(key, value)| self.write(key, value));
        if !other.parts.is_empty() {
            self.parts.push(std::mem::take(&mut self.changes));
            self.parts.extend(other.parts);
        }
        self.changes.extend(other.changes);
        self.subject = None;
        other.dirty.hosts().for_each(|id| self.note_dirty(renumber(id), partition));
        self.overdue.extend(other.overdue.into_iter().map(&renumber));
        let outcomes = other.gathering.outcomes.into_iter();
        self.gathering.outcomes.extend(outcomes.map(|(id, outcomes)| (renumber(id), outcomes)));
    }

    fn end_a_full_part(&mut self) {
        if self.changes.len() >= PART {
            self.parts.push(std::mem::replace(&mut self.changes, Vec::with_capacity(PART + 512)));
            self.subject = None;
        }
    }

    /// All rules that were read before this time are stale.
    pub(crate) fn distrust_before(&self) -> Timestamp {
        self.distrust_before
    }

    /// For a host whose record has just fallen behind. The journal is kept from here until its checkpoint.
    pub(crate) fn note_dirty(&mut self, host: HostId, partition: Partition) {
        self.dirty.push(self.sequence, partition, host);
    }

    pub(crate) fn checkpoint_soon(&mut self, host: HostId) {
        self.overdue.push(host);
    }

    /// Puts a record in the same commit or, with `None`, deletes one.
    pub(crate) fn write(&mut self, key: Key, value: Option<Vec<u8>>) {
        self.batch.write(key, value);
    }

    /// Saves a message for a partition that another node owns.
    pub(crate) fn send(&mut self, partition: Partition, message: &Message<'_>) {
        self.batch.cluster.outbox.send(partition, message);
    }

    /// For a row of the cluster's inbox that has been acted on.
    pub(crate) fn note_collected(&mut self, partition: Partition, row: u64) {
        self.batch.cluster.collected.push((partition, row));
    }

    pub(crate) fn note_adopted(&mut self, partitions: &[Partition]) {
        self.batch.cluster.adopted.extend(partitions);
    }

    pub(crate) fn note_released(&mut self, partition: Partition, next_work_in: Duration) {
        self.batch.cluster.released.push((partition, next_work_in));
    }

    pub(crate) fn share_note(&mut self, note: &[u8]) {
        self.batch.cluster.notes.push(note.to_vec());
    }

    /// The commit that is being gathered.
    pub(crate) fn open_commit(&self) -> CommitId {
        CommitId { writer: self.writer, sequence: self.sequence }
    }

    pub(crate) fn count_outcomes(&mut self, host: HostId, outcomes: u8) {
        self.gathering.outcomes.push((host, outcomes));
    }

    pub(crate) fn note_vacated(&mut self, host: HostId) {
        self.gathering.vacated.push(host);
    }

    pub(crate) fn distrust_rules_before(&mut self, time: Timestamp) {
        self.distrust_before = time;
    }

    /// Makes a commit due, for the clocks in its header.
    pub(crate) fn request_header(&mut self) {
        self.wants_header = true;
    }

    pub(crate) fn hurry(&mut self) {
        self.is_urgent = true;
    }

    pub(crate) fn has_changes(&self) -> bool {
        self.wants_header
            || !self.changes.is_empty()
            || !self.gathering.outcomes.is_empty()
            || !self.batch.is_empty()
    }

    /// Whether a larger commit would gain nothing.
    ///
    /// With nothing in flight, it still waits for most of the callers who shared the last one. One who works
    /// alone is never kept waiting, and thousands share a commit, whose fixed cost is that of about a hundred
    /// outcomes.
    pub(crate) fn should_cut(&self, has_leases_out: bool) -> bool {
        let expects_no_more = !has_leases_out && self.gathering.outcomes.len() >= self.last_group * 7 / 8;
        (self.is_urgent || expects_no_more || self.is_full()) && self.has_changes()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.is_behind || self.gathered_bytes() + self.batch.size() > FULL
    }

    /// Whether the store's idea of the time is recent enough for a grant. If not, it is asked to catch up.
    pub(crate) fn covers(&mut self, now: Timestamp) -> bool {
        let covers = now <= self.saved_at + HEADER_LASTS;
        let is_committing = self.committed + 1 < self.sequence;
        if !covers && !is_committing {
            self.request_header();
            self.hurry();
        }
        covers
    }

    /// The number of the last commit that is saved.
    pub(crate) fn committed(&self) -> u64 {
        self.committed
    }

    pub(crate) fn has_committed_in_this_run(&self) -> bool {
        self.saved_at > Timestamp::ZERO
    }

    /// The commit after which everything so far is saved, unless it is already.
    pub(crate) fn pending_commit(&self) -> Option<u64> {
        let last_needed = self.sequence - u64::from(!self.has_changes());
        (self.committed < last_needed).then_some(last_needed)
    }

    /// Roughly, the bytes of changes since the last cut.
    fn gathered_bytes(&self) -> usize {
        self.parts.len() * PART + self.changes.len()
    }

    fn kept_bytes(&self) -> usize {
        self.kept_bytes
    }

    fn backlog(&mut self) -> &mut Backlog {
        &mut self.dirty
    }

    fn take_overdue(&mut self) -> Vec<HostId> {
        std::mem::take(&mut self.overdue)
    }

    /// Asks for another commit at once, for more checkpoints. While they are far behind, other work waits.
    fn continue_checkpoints(&mut self, is_far_behind: bool) {
        self.request_header();
        self.hurry();
        self.is_behind = is_far_behind;
    }

    fn keep(&mut self, key: Key, size: usize) {
        self.kept.push_back((key, size));
        self.kept_bytes += size;
    }

    /// Closes the commit that is being gathered. `at_rest` promises that no grant will follow. `inboxes_need` is the
    /// oldest commit that has a message for cold hosts which no chunk has.
    fn cut(&mut self, time: Reading, at_rest: bool, inboxes_need: Option<u64>) -> Batch {
        // The newest commit always stays, for its header.
        let needed_from = self.dirty.needs().into_iter().chain(inboxes_need).min().unwrap_or(self.sequence);
        while let Some((key, size)) = self.kept.pop_front_if(|(key, _)| key.sequence() < needed_from) {
            self.kept_bytes -= size;
            self.batch.write(key, None);
        }
        let Self { recovered_at, distrust_before, .. } = *self;
        let header =
            encode(&Header { now: time.now, wall: time.wall, at_rest, recovered_at, distrust_before });
        let last_part = std::mem::take(&mut self.changes);
        for (number, part) in (0..).zip(std::mem::take(&mut self.parts).into_iter().chain([last_part])) {
            let key = Key::journal(self.writer, self.sequence, number);
            self.keep(key.clone(), header.len() + part.len());
            self.batch.put(key, [&header[..], &part].concat());
        }
        self.batch.sequence = self.sequence;
        self.sequence += 1;
        self.subject = None;
        self.cut_at = time.now;
        self.committing = std::mem::take(&mut self.gathering);
        (self.wants_header, self.is_urgent, self.is_behind) = (false, false, false);
        std::mem::take(&mut self.batch)
    }

    /// The store has the commit last cut. Returns what waited for it.
    pub(crate) fn confirm(&mut self) -> Waiters {
        self.committed = self.sequence - 1;
        self.saved_at = self.cut_at;
        self.last_group = self.committing.outcomes.len() + self.gathering.outcomes.len();
        std::mem::take(&mut self.committing)
    }

    /// `dirty` has the hosts whose records are behind.
    #[cfg(test)]
    pub(crate) fn check_invariants(&self, mut dirty: impl Iterator<Item = HostId>) {
        assert!((1..=2).contains(&(self.sequence - self.committed)), "one commit is saved at a time");
        assert_eq!(self.kept_bytes, self.kept.iter().map(|(_, size)| size).sum::<usize>());
        let listed: hashbrown::HashSet<HostId> =
            self.dirty.hosts().chain(self.overdue.iter().copied()).collect();
        assert!(
            dirty.all(|host| listed.contains(&host)),
            "a dirty host keeps the journal until its checkpoint"
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_is_deleted_only_once_its_hosts_are_checkpointed() {
        let mut journal = Journal::new(0);
        let deletes_first_record = |journal: &mut Journal| {
            let batch = journal.cut(Reading::default(), false, None);
            journal.confirm();
            batch.writes.get(&Key::journal(0, 1, 0)) == Some(&None)
        };
        journal.record(7, "a.com", &Change::Forget { whole: false });
        journal.note_dirty(7, Partition(0));
        assert_eq!(journal.pending_commit(), Some(1));
        assert!(!deletes_first_record(&mut journal) && !deletes_first_record(&mut journal));
        assert_eq!(journal.pending_commit(), None);
        assert_eq!(journal.backlog().pop_if(|_| "a.com", |_| true), Some(7));
        assert!(deletes_first_record(&mut journal));
    }
}
