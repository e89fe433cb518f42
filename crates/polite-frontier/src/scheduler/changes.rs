//! Every change to a host, made in memory and written to the journal in one step.
//!
//! `recovery.rs` applies the same operations when it replays the journal.

use robots_policy::Timestamp;

use super::host::MOST_UNSAVED;
use super::seen::Mark;
use super::{HostId, Scheduler};
use crate::record::{self, Entry, Fate, Kind, LaneKey, Op};

/// A lane with a longer tail is checkpointed at once, rather than making many small hosts spill for it.
const LONGEST_TAIL: usize = 1 << 20;

impl Scheduler {
    /// Appends an entry that had the fate `was`. Returns whether the host's plan may have changed.
    pub(super) fn push(&mut self, id: HostId, lane: LaneKey, was: Option<Fate>, entry: &Entry<'_>) -> bool {
        let host = &mut self.hosts[id];
        let wakes = !matches!(lane.kind, Kind::Settled(_)) && !host.has_work();
        let bytes = &mut self.scratch[0];
        bytes.clear();
        record::append(bytes, entry);
        self.journal.record(id, host, &Op::Push { lane, was, entry: bytes });
        let pushed = host.push(lane, was, (entry, bytes), self.seed, &mut self.usage);
        if (LONGEST_TAIL..LONGEST_TAIL + bytes.len() + 3).contains(&pushed.tail().len()) {
            self.journal.overdue.push(id);
        }
        let matters = pushed.len == 1 || matches!(lane.kind, Kind::Later(_));
        if wakes {
            // So that after a crash only hosts with saved work can have had a request in flight.
            self.hold_until_saved(id);
        }
        self.hosts[id].screened &= !matters;
        matters
    }

    /// Removes the front of a lane, which must be loaded.
    pub(super) fn pop(&mut self, id: HostId, lane: LaneKey) {
        let host = &mut self.hosts[id];
        let Some((ends_chunk, chunk)) = host.lane(lane).map(|it| (it.front_ends_chunk(), it.chunks.start))
        else {
            return;
        };
        if ends_chunk {
            self.journal.batch.delete(host.chunk_key(lane, chunk));
        }
        self.journal.record(id, host, &Op::Pop { lane, ends_chunk });
        host.pop(lane, ends_chunk, &mut self.usage);
        host.screened = false;
    }

    /// Moves `entry`, the front of `from`, to the back of another lane of its origin.
    pub(super) fn refile(&mut self, id: HostId, from: LaneKey, to: Kind, entry: &Entry<'_>) {
        // In this order a host whose only URL moves never looks idle.
        self.push(id, LaneKey { kind: to, ..from }, from.kind.fate(), entry);
        self.pop(id, from);
    }

    pub(super) fn settle(
        &mut self,
        id: HostId,
        from: LaneKey,
        fate: Fate,
        entry: &Entry<'_>,
        now: Timestamp,
    ) {
        self.refile(id, from, Kind::Settled(fate), &Entry { time: now.into(), ..*entry });
    }

    /// Runs `act` on a copy of a lane's front entry. `None` if that must be loaded first.
    pub(super) fn with_front<T>(
        &mut self,
        id: HostId,
        lane: LaneKey,
        act: impl FnOnce(&mut Self, Entry<'_>) -> T,
    ) -> Option<T> {
        let front = self.hosts[id].lane(lane)?.front()?;
        let mut copy = std::mem::take(&mut self.scratch[1]);
        copy.clear();
        copy.extend_from_slice(front);
        let result = Entry::decode(&copy).map(|entry| act(self, entry));
        self.scratch[1] = copy;
        result
    }

    /// Marks all that is now in the chosen lanes to be filed anew.
    pub(super) fn begin_sweeps(&mut self, id: HostId, requeue: bool, chosen: impl Fn(LaneKey) -> bool) {
        let host = &mut self.hosts[id];
        for at in 0..host.lanes.len() {
            let lane = host.lanes[at].key;
            if chosen(lane) {
                self.journal.record(id, host, &Op::Sweep { lane, requeue });
                host.lanes[at].begin_sweep(requeue);
            }
        }
    }

    pub(super) fn mark(&mut self, id: HostId, fingerprint: u64, mark: Mark) {
        let host = &mut self.hosts[id];
        self.journal.record(id, host, &Op::Mark { fingerprint, mark: mark.0 });
        let loose = self.journal.loose_marks.entry(id).or_default();
        if loose.last() != Some(&fingerprint) {
            loose.push(fingerprint);
        }
        host.seen.set(fingerprint, mark);
    }

    /// Restarts the host's rest with its present delay, and journals its profile.
    pub(super) fn save_profile(&mut self, id: HostId) {
        let host = &mut self.hosts[id];
        let (delay, _) = host.delay(&self.settings.conduct);
        host.profile.pace.rest(delay, &self.limiter_clock);
        let bytes = &mut self.scratch[0];
        bytes.clear();
        record::append(bytes, &host.profile);
        self.journal.record(id, host, &Op::Profile(bytes));
    }

    pub(super) fn count_unsaved(&mut self, id: HostId, outcomes: u8) {
        let unsaved = &mut self.hosts[id].unsaved;
        // Enough to hold the host through two commits is as good as more, and cannot overflow.
        let outcomes = outcomes.min(u8::MAX - *unsaved);
        *unsaved += outcomes;
        self.journal.gathering.outcomes.push((id, outcomes));
    }

    /// Keeps the host from its next grant until the store has all its changes so far.
    pub(super) fn hold_until_saved(&mut self, id: HostId) {
        self.count_unsaved(id, MOST_UNSAVED);
    }
}
