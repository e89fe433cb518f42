//! A live change to one host. Whatever goes through an [`Edit`] is journaled, and the edit itself works out
//! what must follow, so no caller has to remember to.

use robots_policy::Timestamp;

use super::id::HostId;
use super::lane::Usage;
use super::pace::Pace;
use super::state::{Host, MOST_UNSAVED, Recent};
use crate::format::codec::append;
use crate::format::current::{Change, Entry, Fate, Kind, LaneKey, Orders, Origin, Site, Sorting};
use crate::format::key::Key;
use crate::scheduler::host::settings::HostSettings;
use crate::scheduler::journal::Journal;
use crate::scheduler::limiter::LimiterClock;
use crate::scheduler::notices::queues::NoticeQueues;
use crate::seen::{Mark, MarkKey};

/// A lane with a longer tail is checkpointed at once, rather than making many small hosts spill for it.
const LONGEST_TAIL: usize = 1 << 20;

/// What all hosts share.
pub(crate) struct Environment {
    pub(crate) settings: HostSettings,
    /// Seeds the fingerprints, so that no site can choose URLs that collide.
    pub(crate) seed: u64,
    pub(crate) limiter_clock: LimiterClock,
}

/// Where an edit's side effects go.
pub(crate) struct Outputs<'a> {
    pub(crate) journal: &'a mut Journal,
    pub(crate) notices: &'a mut NoticeQueues,
    pub(crate) usage: &'a mut Usage,
    pub(crate) scratch: &'a mut Scratch,
}

/// Buffers that are kept between edits, so that an edit allocates nothing.
#[derive(Default)]
pub(crate) struct Scratch {
    written: Vec<u8>,
    read: Vec<u8>,
}

pub(crate) struct Edit<'a> {
    id: HostId,
    host: &'a mut Host,
    environment: &'a Environment,
    outputs: Outputs<'a>,
    now: Timestamp,
    /// The end of the host's pause when the edit began.
    paused_until: Timestamp,
    /// The pace, or something that the delay depends on, has changed.
    is_pace_changed: bool,
    is_plan_changed: bool,
    /// How many unsaved outcomes the edit counts as.
    outcomes: u8,
}

impl<'a> Edit<'a> {
    pub(crate) fn begin(
        id: HostId,
        host: &'a mut Host,
        environment: &'a Environment,
        outputs: Outputs<'a>,
        now: Timestamp,
    ) -> Self {
        let paused_until = host.pace().record().paused_until;
        Self {
            id,
            host,
            environment,
            outputs,
            now,
            paused_until,
            is_pace_changed: false,
            is_plan_changed: false,
            outcomes: 0,
        }
    }

    /// Restarts the host's rest with its present delay, and counts what the store must catch up with.
    /// Returns whether the host's plan may have changed.
    pub(crate) fn end(mut self) -> bool {
        if self.is_pace_changed {
            let (delay, _) = self.host.delay(self.settings());
            self.host.pace_mut().rest(delay, &self.environment.limiter_clock, self.now);
            let record = *self.host.pace().record();
            self.log(&Change::Pace(record));
            self.is_plan_changed = true;
            if record.paused_until != self.paused_until {
                self.hold_until_saved();
            }
        }
        if self.outcomes > 0 {
            self.outputs.journal.count_outcomes(self.id, self.host.count_unsaved(self.outcomes));
        }
        self.is_plan_changed
    }

    pub(crate) fn host(&self) -> &Host {
        self.host
    }

    pub(super) fn now(&self) -> Timestamp {
        self.now
    }

    pub(super) fn settings(&self) -> &'a HostSettings {
        &self.environment.settings
    }

    pub(super) fn seed(&self) -> u64 {
        self.environment.seed
    }

    fn log(&mut self, change: &Change<'_>) {
        let is_newly_dirty = self.host.mark_dirty();
        self.outputs.journal.record(self.id, self.host.name(), change);
        if is_newly_dirty {
            self.outputs.journal.note_dirty(self.id, self.host.partition());
        }
    }

    fn apply(&mut self, change: &Change<'_>) {
        self.log(change);
        self.host.apply(change, self.environment.seed, self.outputs.usage);
    }

    /// The next page may be another, or may be judged otherwise.
    fn replan(&mut self) {
        self.host.recent_mut().is_screened = false;
        self.is_plan_changed = true;
    }

    /// Keeps the host from its next grant until the store has all its changes so far.
    pub(super) fn hold_until_saved(&mut self) {
        self.outcomes = MOST_UNSAVED;
        self.is_plan_changed = true;
    }

    /// Counts the end of a lease against how far the host may run ahead of the store.
    pub(super) fn count_outcome(&mut self) {
        self.outcomes = self.outcomes.max(1);
        self.replan();
    }

    pub(super) fn recent_mut(&mut self) -> &mut Recent {
        self.is_plan_changed = true;
        self.host.recent_mut()
    }

    pub(super) fn pace_mut(&mut self) -> &mut Pace {
        self.is_pace_changed = true;
        self.host.pace_mut()
    }

    /// Rests the host from now, for a request that outlived its lease.
    pub(super) fn rest_again(&mut self) {
        let now = self.now;
        self.pace_mut().rest_from(now);
        self.hold_until_saved();
    }

    /// Asks the host's limiter for a request. A grant is not journaled, so a crash needs no undoing.
    pub(super) fn begin_request(&mut self) -> bool {
        self.is_plan_changed = true;
        self.host.pace_mut().begin_request(self.now)
    }

    /// Journals the pace, origins and orders as they stand, for a host that has just been taken over.
    pub(crate) fn save_times(&mut self) {
        let origins: Vec<_> =
            self.host.origins().map(|(index, origin)| Change::Origin(index, origin.clone())).collect();
        origins.iter().for_each(|change| self.log(change));
        self.log(&Change::Orders(self.host.orders()));
        self.is_pace_changed = true;
    }

    /// `None` if the host has 256 already.
    pub(super) fn add_origin(&mut self, site: Site) -> Option<u8> {
        let index = u8::try_from(self.host.origins().count()).ok()?;
        self.apply(&Change::Origin(index, Origin::new(site)));
        Some(index)
    }

    pub(super) fn change_origin(&mut self, index: u8, change: impl FnOnce(&mut Origin)) {
        let mut origin = self.host.origin(index).clone();
        change(&mut origin);
        self.apply(&Change::Origin(index, origin));
        self.is_pace_changed = true;
        self.hold_until_saved();
        self.replan();
    }

    pub(super) fn set_orders(&mut self, orders: Orders) {
        self.apply(&Change::Orders(orders));
        self.is_pace_changed = true;
        self.hold_until_saved();
    }

    pub(super) fn set_sorting(&mut self, sorting: Sorting) {
        if sorting != self.host.sorting() {
            self.apply(&Change::Sorting(sorting));
            self.replan();
        }
    }

    /// Stores an origin's robots.txt or, with `None`, deletes it.
    pub(super) fn store_robots(&mut self, origin: u8, file: Option<&[u8]>) {
        self.outputs.journal.write(self.host.robots_key(origin), file.map(<[u8]>::to_vec));
    }

    /// Appends an entry that had the fate `was`.
    pub(super) fn push(&mut self, lane: LaneKey, was: Option<Fate>, entry: &Entry<'_>) {
        if lane.kind.is_work() && !self.host.queue().has_work() {
            // So that after a crash only hosts that were saved can have had a request in flight.
            self.hold_until_saved();
        }
        if was == Some(Fate::Queued)
            && lane.kind.is_settled()
            && let Some(settled) = &mut self.host.recent_mut().settled_since_check
        {
            *settled = settled.saturating_add(1);
        }
        let mut bytes = std::mem::take(&mut self.outputs.scratch.written);
        bytes.clear();
        append(&mut bytes, entry);
        self.log(&Change::Push { lane, was, entry: &bytes });
        let tail_before = self.host.queue().lane(lane).map(|lane| lane.tail().len());
        self.host.push(lane, was, entry, &bytes, self.environment.seed, self.outputs.usage);
        if tail_before.is_some_and(|before| before < LONGEST_TAIL && before + bytes.len() + 3 >= LONGEST_TAIL)
        {
            self.outputs.journal.checkpoint_soon(self.id);
        }
        // Most URLs join the back of a lane that the plan knows of already.
        if tail_before.is_none() || matches!(lane.kind, Kind::Later(_)) {
            self.replan();
        }
        self.outputs.scratch.written = bytes;
    }

    /// Removes the front of a lane, which must be loaded unless it is the only entry.
    pub(super) fn pop(&mut self, key: LaneKey) {
        let Some(lane) = self.host.queue().lane(key) else { return };
        let ends_chunk = lane.front_ends_chunk();
        if ends_chunk {
            self.outputs.journal.write(self.host.chunk_key(key, lane.chunks().start), None);
        }
        self.apply(&Change::Pop { lane: key, ends_chunk });
        self.replan();
    }

    /// Has a sweep deal with the front of a lane, once that is loaded.
    pub(super) fn sweep_front_away(&mut self, lane: LaneKey) {
        self.apply(&Change::Acknowledge(lane));
        self.replan();
    }

    /// Moves `entry`, the front of `from`, to the back of another lane of its origin.
    pub(super) fn move_front(&mut self, from: LaneKey, to: Kind, entry: &Entry<'_>) {
        // In this order a host whose only URL moves never looks idle.
        self.push(LaneKey { kind: to, ..from }, from.kind.fate(), entry);
        self.pop(from);
    }

    /// Gives `entry`, the front of `from`, its fate.
    pub(super) fn settle(&mut self, from: LaneKey, fate: Fate, entry: &Entry<'_>) {
        self.settle_in(from, Kind::Settled(fate), entry);
    }

    pub(super) fn settle_in(&mut self, from: LaneKey, to: Kind, entry: &Entry<'_>) {
        self.move_front(from, to, &Entry { time: self.now.into(), ..*entry });
    }

    /// Runs `act` on a copy of a lane's front entry. `None` if that must be loaded first.
    pub(super) fn with_front<T>(
        &mut self,
        lane: LaneKey,
        act: impl FnOnce(&mut Self, &Entry<'_>) -> T,
    ) -> Option<T> {
        let front = self.host.queue().lane(lane)?.front()?;
        let mut copy = std::mem::take(&mut self.outputs.scratch.read);
        copy.clear();
        copy.extend_from_slice(front);
        let entry = Entry::decode(&copy).map(|entry| self.host.ranked(self.seed(), lane, entry));
        let result = entry.map(|entry| act(self, &entry));
        self.outputs.scratch.read = copy;
        result
    }

    /// Marks all that is now in the chosen lanes to be filed anew.
    pub(super) fn begin_sweeps(&mut self, requeue: bool, is_chosen: impl Fn(LaneKey) -> bool) {
        for index in 0..self.host.queue().lanes().len() {
            let lane = self.host.queue().lanes()[index].key();
            if is_chosen(lane) {
                self.apply(&Change::Sweep { lane, requeue });
                self.replan();
            }
        }
    }

    pub(super) fn raise_earliest(&mut self, lane: LaneKey, time: Timestamp) {
        self.host.raise_earliest(lane, time);
        self.is_plan_changed = true;
    }

    pub(super) fn mark(&self, key: MarkKey) -> Option<Mark> {
        self.host.mark(self.seed(), key)
    }

    pub(super) fn count(&self, key: MarkKey) -> u32 {
        self.host.count(self.seed(), key)
    }

    pub(super) fn set_mark(&mut self, key: MarkKey, mark: Mark) {
        self.apply(&Change::Mark { fingerprint: key.fingerprint(self.seed()), mark: mark.0 });
    }

    pub(super) fn set_count(&mut self, key: MarkKey, count: u32) {
        self.set_mark(key, Mark::tally(count));
    }

    pub(super) fn change_count(&mut self, key: MarkKey, change: impl FnOnce(u32) -> u32) {
        let old = self.count(key);
        let new = change(old);
        if new != old {
            self.set_count(key, new);
        }
    }

    pub(super) fn fingerprint(&self, origin: u8, path: &str) -> u64 {
        self.host.fingerprint(self.seed(), origin, path)
    }

    /// Drops the host's URLs from memory and the store. With `whole`, its record goes too.
    pub(super) fn forget(&mut self, whole: bool) {
        let record = whole.then(|| Key::host(self.host.partition(), self.host.name()));
        self.host.url_keys().chain(record).for_each(|key| self.outputs.journal.write(key, None));
        self.apply(&Change::Forget { whole });
        self.replan();
        let recent = self.host.recent_mut();
        (recent.unused_copy, recent.is_notice_out) = (None, false);
    }

    pub(super) fn host_and_notices(&mut self) -> (&Host, &mut NoticeQueues) {
        (self.host, self.outputs.notices)
    }
}
