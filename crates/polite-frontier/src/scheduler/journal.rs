//! The changes that wait for the next commit, and the journal records that are still needed.

use std::collections::VecDeque;
use std::time::Duration;

use hashbrown::HashMap;
use robots_policy::Timestamp;

use super::HostId;
use super::backlog::Backlog;
use super::host::Host;
use crate::record::{self, Header, Key, Op};
use crate::store::Batch;

/// Past this many unsaved bytes, work that can wait does.
const FULL: usize = 4 << 20;
/// A commit's operations are stored in parts of about this size. sled reads, caches and rewrites 16
/// neighbouring values as one, so large ones multiply its memory and its writes.
const PART: usize = 16 << 10;

/// No grant is made longer than this after the time of the last saved header. So a restart knows which
/// hosts may have had a request in flight, even if the wall clock has been set back meanwhile.
pub(super) const HEADER_LASTS: Duration = Duration::from_mins(1);

/// What waits for one commit.
#[derive(Default)]
pub(super) struct Pending {
    /// Hosts, and how many of their unsaved outcomes it saves.
    pub(super) outcomes: Vec<(HostId, u8)>,
    pub(super) vacated: Vec<HostId>,
    pub(super) cut_at: Timestamp,
}

#[derive(Default)]
pub(crate) struct Journal {
    pub(super) writer: u64,
    /// The number of the commit that is being gathered.
    pub(super) sequence: u64,
    pub(crate) committed: u64,
    /// The time in the last saved header.
    pub(crate) saved_at: Timestamp,
    /// The parts that are complete, and the one being filled.
    parts: Vec<Vec<u8>>,
    ops: Vec<u8>,
    /// The host that the last operation was for.
    subject: Option<HostId>,
    pub(crate) batch: Batch,
    pub(super) gathering: Pending,
    pub(super) committing: Pending,
    /// A host waits for this commit, so it should not linger for more.
    pub(crate) is_urgent: bool,
    /// How many outcomes were waiting when the last commit ended, its own among them.
    pub(super) company: usize,
    /// Checkpoints are not keeping the queues within their memory.
    pub(super) is_behind: bool,
    /// A header is due even if nothing else is.
    pub(crate) wants_header: bool,
    pub(crate) recovered_at: Timestamp,
    pub(crate) distrust_before: Timestamp,

    pub(super) dirty: Backlog,
    /// Hosts to checkpoint at the next commit, whatever their age.
    pub(super) overdue: Vec<HostId>,
    /// Fingerprints that were marked without an entry since their host's checkpoint.
    pub(super) loose_marks: HashMap<HostId, Vec<u64>>,
    /// The records in the store, and their sizes.
    kept: VecDeque<(Key, usize)>,
    pub(super) kept_bytes: usize,
}

impl Journal {
    pub(super) fn new(writer: u64) -> Self {
        Self { writer, sequence: 1, ..Self::default() }
    }

    pub(super) fn record(&mut self, id: HostId, host: &mut Host, op: &Op<'_>) {
        if self.ops.len() >= PART {
            self.parts.push(std::mem::replace(&mut self.ops, Vec::with_capacity(PART + 512)));
            self.subject = None;
        }
        if self.subject.replace(id) != Some(id) {
            record::append(&mut self.ops, &Op::Host(&host.name));
        }
        record::append(&mut self.ops, op);
        self.soil(id, host);
    }

    pub(super) fn soil(&mut self, id: HostId, host: &mut Host) {
        if !std::mem::replace(&mut host.is_dirty, true) {
            self.dirty.push(self.sequence, host.partition, id);
        }
    }

    /// Roughly, the bytes of operations since the last cut.
    pub(super) fn gathered(&self) -> usize {
        self.parts.len() * PART + self.ops.len()
    }

    pub(super) fn keep(&mut self, key: Key, size: usize) {
        self.kept.push_back((key, size));
        self.kept_bytes += size;
    }

    pub(crate) fn has_changes(&self) -> bool {
        self.wants_header
            || !self.ops.is_empty()
            || !self.batch.is_empty()
            || !self.gathering.outcomes.is_empty()
    }

    /// Whether most of the callers who were last seen waiting are back. One who works alone is never kept
    /// waiting, and thousands share a commit, whose fixed cost is that of about a hundred outcomes.
    pub(crate) fn has_its_company(&self) -> bool {
        self.gathering.outcomes.len() >= self.company * 7 / 8
    }

    pub(crate) fn is_full(&self) -> bool {
        self.is_behind || self.gathered() + self.batch.size > FULL
    }

    /// Whether the store's idea of the time is recent enough for a grant. If not, it is asked to catch up.
    pub(super) fn covers(&mut self, now: Timestamp) -> bool {
        let covers = now <= self.saved_at + HEADER_LASTS;
        if !covers && self.committed + 1 == self.sequence {
            (self.wants_header, self.is_urgent) = (true, true);
        }
        covers
    }

    /// The commit after which everything so far is saved.
    pub(crate) fn ticket(&self) -> u64 {
        self.sequence - u64::from(!self.has_changes())
    }

    /// Closes the commit that is being gathered.
    pub(super) fn cut(&mut self, header: &Header) -> Batch {
        // The newest commit always stays, for its header.
        let needed_from = self.dirty.needs().unwrap_or(self.sequence);
        while let Some((key, size)) = self.kept.pop_front_if(|(key, _)| key.sequence() < needed_from) {
            self.kept_bytes -= size;
            self.batch.delete(key);
        }
        let (encoded, last) = (record::encode(header), std::mem::take(&mut self.ops));
        for (number, part) in (0..).zip(std::mem::take(&mut self.parts).into_iter().chain([last])) {
            let key = Key::journal(self.writer, self.sequence, number);
            self.keep(key.clone(), encoded.len() + part.len());
            self.batch.put(key, [&encoded[..], &part].concat());
        }
        self.batch.sequence = self.sequence;
        self.committing = Pending { cut_at: header.written.now, ..std::mem::take(&mut self.gathering) };
        (self.sequence, self.subject) = (self.sequence + 1, None);
        std::mem::take(&mut self.batch)
    }
}
