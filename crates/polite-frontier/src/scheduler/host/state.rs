//! All that is known of one host name. Its fields are kept narrow, since there may be millions.

pub(crate) mod handover;
mod record;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use robots_policy::{Standing, Timestamp};

use super::lane::{Lane, Usage};
use super::pace::Pace;
use super::queue::Queue;
use crate::error::Error;
use crate::format::current::{Change, Entry, Fate, Kind, LaneKey, Orders, Origin, Politeness, Site, Sorting};
use crate::format::key::{Key, Partition};
use crate::scheduler::host::settings::HostSettings;
use crate::scheduler::report::DelaySource;
use crate::seen::spill_file::SpillFile;
use crate::seen::{Mark, MarkKey, Seen, Slice, Slot, fingerprint};

/// How many outcomes a host may run ahead of the store.
pub(super) const MOST_UNSAVED: u8 = 4;
const LONGEST_SLOWDOWN: Duration = Duration::from_secs(30);

/// What a host remembers only for as long as it is in memory. It affects the order of work, never politeness.
#[derive(Clone, Copy, Default)]
pub(crate) struct Recent {
    /// The rules allowed its next page when it last looked.
    pub(super) is_screened: bool,
    /// The last page that it looked at was denied or folded.
    pub(super) is_denying: bool,
    /// Its last request was for a robots.txt or a hop, so a page goes next if one can.
    pub(super) robots_went_last: bool,
    /// Its last request was for a caller's turn, so its queue goes next if it can.
    pub(super) turn_went_last: bool,
    /// The origin that has been given a robots.txt, and whose pages have been waiting to use it since.
    pub(super) unused_copy: Option<u8>,
    /// That copy has been let outlive its `max-age`, for one page.
    pub(super) is_copy_extended: bool,
    /// Its last request for a robots.txt hung.
    pub(super) robots_hung: bool,
    /// Where its last page came from. Origins take turns, and so do new pages and revisits.
    pub(super) last_source: u16,
    /// Its first saved notice has been sent, and is not yet acknowledged.
    pub(super) is_notice_out: bool,
    /// It has been sorted since its last request, so a request goes next.
    pub(super) is_sorted_for_turn: bool,
    /// How many entries it has swept since its last request, and whether it has been let make one in spite of a sweep.
    pub(super) swept: u16,
    pub(super) may_interrupt_sweep: bool,
    /// See [`sorting::next_sort`](super::sorting::next_sort). In whole seconds.
    pub(super) next_sort: u32,
    /// How many of its URLs have been settled since its held duplicates were checked, if they have been.
    pub(super) settled_since_check: Option<u16>,
}

#[derive(Default)]
pub(crate) struct Host {
    name: Box<str>,
    partition: Partition,
    /// Never reordered or shortened, since lanes name them by place.
    origins: Box<[Origin]>,
    pace: Pace,
    orders: Option<Box<Orders>>,
    queue: Queue,
    seen: Seen,
    sorting: Sorting,
    recent: Recent,
    /// Outcomes that the store has yet to confirm.
    unsaved: u8,
    /// Some of its stored data has been found damaged.
    is_damaged: bool,
    /// The journal holds changes that its record does not.
    is_dirty: bool,
}

impl Host {
    pub(crate) fn new(name: &str, partition: Partition) -> Self {
        Self { name: name.into(), partition, ..Self::default() }
    }

    pub(crate) fn load_unsliced_marks(&mut self, block: Vec<Slot>, usage: &mut Usage) {
        self.seen.load_unsliced(block, &mut usage.marks);
    }

    pub(crate) fn load_slice(&mut self, slice: Slice, slots: &[Slot], usage: &mut Usage) {
        self.seen.load_slice(slice, slots, &mut usage.marks);
    }

    pub(crate) fn seen(&self) -> &Seen {
        &self.seen
    }

    /// See [`MarkTable::spill`](crate::seen::table::MarkTable::spill).
    pub(crate) fn spill_marks(&mut self, file: &Arc<SpillFile>, usage: &mut Usage) -> bool {
        self.seen.spill(file, &mut usage.marks)
    }

    /// Makes one change, live or in a replay. `false` if the change is malformed.
    ///
    /// A host that was later forgotten has lost its record, so a replay may name lanes and origins that
    /// are not there. Such changes are skipped.
    pub(crate) fn apply(&mut self, change: &Change<'_>, seed: u64, usage: &mut Usage) -> bool {
        match *change {
            Change::Host(_) | Change::Deferred { .. } => {}
            Change::Origin(index, ref origin) => self.set_origin(index.into(), origin.clone()),
            Change::Pace(record) => self.pace.set(record),
            Change::Orders(orders) => self.set_orders(orders),
            Change::Push { lane, was, entry: bytes } => {
                let Some(entry) = Entry::decode(bytes) else { return false };
                self.push(lane, was, &entry, bytes, seed, usage);
            }
            Change::Pop { lane, ends_chunk } => self.queue.pop(lane, ends_chunk, usage),
            Change::Sweep { lane, requeue } => {
                if let Some(lane) = self.queue.lane_mut(lane) {
                    lane.begin_sweep(requeue);
                }
            }
            Change::Mark { fingerprint, mark } => {
                self.seen.set_loose(fingerprint, Mark(mark), &mut usage.marks)
            }
            Change::Forget { .. } => {
                self.queue.forget_urls(usage);
                std::mem::take(&mut self.seen).discard(&mut usage.marks);
                self.is_damaged = false;
            }
            Change::Sorting(sorting) => self.sorting = sorting,
            Change::Acknowledge(lane) => {
                self.queue.lane_mut(lane).into_iter().for_each(Lane::sweep_front_only)
            }
        }
        true
    }

    /// What [`apply`](Self::apply) does for a push, for a caller that has both the entry and its encoding.
    pub(super) fn push(
        &mut self,
        lane: LaneKey,
        was: Option<Fate>,
        entry: &Entry<'_>,
        bytes: &[u8],
        seed: u64,
        usage: &mut Usage,
    ) {
        let Some(origin) = self.origins.get(usize::from(lane.origin)) else { return };
        if let Some(fate) = lane.kind.fate() {
            let fingerprint = fingerprint(seed, origin.site, entry.path);
            self.seen.set(fingerprint, Mark::of(fate, entry), &mut usage.marks);
        }
        self.queue.push(lane, was, entry, bytes, usage);
    }

    fn set_origin(&mut self, index: usize, origin: Origin) {
        if let Some(old) = self.origins.get_mut(index) {
            *old = origin;
        } else if index == self.origins.len() {
            self.origins = std::mem::take(&mut self.origins).into_iter().chain([origin]).collect();
        }
    }

    fn set_orders(&mut self, orders: Orders) {
        self.orders = (orders != Orders::default()).then(|| Box::new(orders));
    }

    pub(crate) fn name(&self) -> &str {
        &self.name
    }

    pub(crate) fn partition(&self) -> Partition {
        self.partition
    }

    pub(crate) fn queue(&self) -> &Queue {
        &self.queue
    }

    pub(crate) fn pace(&self) -> &Pace {
        &self.pace
    }

    /// The edit that takes this journals the result.
    pub(super) fn pace_mut(&mut self) -> &mut Pace {
        &mut self.pace
    }

    pub(super) fn recent(&self) -> Recent {
        self.recent
    }

    pub(super) fn recent_mut(&mut self) -> &mut Recent {
        &mut self.recent
    }

    pub(crate) fn has_notice_out(&self) -> bool {
        self.recent.is_notice_out
    }

    /// Whether a caller holds one of its pages, to settle it later.
    pub(crate) fn has_unsettled_pages(&self) -> bool {
        self.queue
            .lanes()
            .iter()
            .any(|lane| lane.key().kind.is_unsettled() && lane.record().earliest == Timestamp::MAX)
    }

    pub(crate) fn has_unused_copy(&self) -> bool {
        self.recent.unused_copy.is_some()
    }

    /// Whether the fetch of one of its robots.txt files has been redirected, and has yet to end.
    pub(crate) fn awaits_a_hop(&self) -> bool {
        self.origins.iter().any(|origin| origin.awaits_hop)
    }

    pub(super) fn sorting(&self) -> Sorting {
        self.sorting
    }

    pub(super) fn orders(&self) -> Orders {
        self.orders.as_deref().copied().unwrap_or_default()
    }

    pub(crate) fn paused_by_operator_until(&self) -> Timestamp {
        self.orders().paused_until
    }

    pub(crate) fn origin(&self, index: u8) -> &Origin {
        &self.origins[usize::from(index)]
    }

    pub(crate) fn has_origin(&self, index: u8) -> bool {
        usize::from(index) < self.origins.len()
    }

    pub(super) fn origins(&self) -> impl Iterator<Item = (u8, &Origin)> {
        (0..=u8::MAX).zip(&self.origins)
    }

    pub(crate) fn find_origin(&self, site: Site) -> Option<u8> {
        self.origins().find(|(_, origin)| origin.site == site).map(|(index, _)| index)
    }

    /// Whether it has been asked for a robots.txt of its own.
    pub(crate) fn is_contacted(&self) -> bool {
        self.origins.iter().any(Origin::has_been_asked)
    }

    pub(crate) fn url(&self, origin: u8, path: &str) -> String {
        self.origin(origin).site.url(&self.name, path)
    }

    pub(crate) fn fingerprint(&self, seed: u64, origin: u8, path: &str) -> u64 {
        fingerprint(seed, self.origin(origin).site, path)
    }

    /// The slice that must be read before this mark can be asked for.
    pub(crate) fn unread_slice(&self, seed: u64, key: MarkKey) -> Option<Slice> {
        Some(Slice::of(key.fingerprint(seed))).filter(|&slice| !self.seen.unread_blocks(slice).is_empty())
    }

    /// Its slice must have been read. [`needed_marks`](super::needed_marks) says which marks each step asks for.
    pub(super) fn mark(&self, seed: u64, key: MarkKey) -> Option<Mark> {
        debug_assert_eq!(self.unread_slice(seed, key), None, "a mark of {} is asked for unread", self.name);
        self.seen.table().get(key.fingerprint(seed))
    }

    /// For a mark that is a count.
    pub(super) fn count(&self, seed: u64, key: MarkKey) -> u32 {
        self.mark(seed, key).map_or(0, Mark::number)
    }

    pub(crate) fn mark_of(&self, seed: u64, origin: u8, path: &str) -> Option<Mark> {
        self.mark(seed, MarkKey::Url(self.fingerprint(seed, origin, path)))
    }

    /// An entry of a lane as its URL now stands, or `None` if the URL has a newer entry or another fate.
    pub(crate) fn current<'a>(&self, seed: u64, lane: LaneKey, entry: Entry<'a>) -> Option<Entry<'a>> {
        if lane.kind == Kind::Arriving {
            let is_new = self.mark_of(seed, lane.origin, entry.path).is_none();
            return is_new.then_some(Entry { memo: &[], ..entry });
        }
        let (fate, mark) = (lane.kind.fate()?, self.mark_of(seed, lane.origin, entry.path)?);
        match fate {
            Fate::Queued => (mark.fate() == Some(fate)).then(|| mark.rank().improve(entry)),
            _ => (mark == Mark::of(fate, &entry)).then_some(entry),
        }
    }

    /// An entry of a lane, with any better rank that its URL has been given while it was queued.
    pub(crate) fn ranked<'a>(&self, seed: u64, lane: LaneKey, entry: Entry<'a>) -> Entry<'a> {
        let may_be_raised = self.sorting.has_raised && lane.kind.fate() == Some(Fate::Queued);
        if may_be_raised { self.current(seed, lane, entry).unwrap_or(entry) } else { entry }
    }

    pub(crate) fn chunk_key(&self, lane: LaneKey, number: u32) -> Key {
        Key::chunk(self.partition, &self.name, lane, number)
    }

    pub(crate) fn robots_key(&self, origin: u8) -> Key {
        Key::robots(self.partition, &self.name, origin)
    }

    /// The keys of the chunks and fingerprint blocks that hold its own URLs.
    pub(super) fn url_keys(&self) -> impl Iterator<Item = Key> {
        let lanes = self.queue.lanes().iter().filter(|lane| lane.key().kind != Kind::RobotsHop);
        let chunks = lanes.flat_map(|lane| lane.chunks().map(|number| self.chunk_key(lane.key(), number)));
        let slices = self.seen.stored_slices();
        let sliced = slices.flat_map(|(slice, blocks)| self.keys_of_marks(Some(slice), blocks.numbers()));
        chunks.chain(self.keys_of_marks(None, self.seen.unsliced().numbers())).chain(sliced)
    }

    pub(crate) fn keys_of_marks(
        &self,
        slice: Option<Slice>,
        blocks: Range<u32>,
    ) -> impl Iterator<Item = Key> {
        blocks.map(move |block| Key::seen(self.partition, &self.name, slice.map(|it| it.0), block))
    }

    /// The longest of every delay that anyone asks for.
    pub(crate) fn delay(&self, settings: &HostSettings) -> (Duration, DelaySource) {
        let (politeness, of_site) = (&settings.politeness, settings.of_site(self.name(), |site| site.delay));
        let own = of_site.map_or((politeness.delay, DelaySource::Own), |delay| (delay, DelaySource::Site));
        let mut longest = own;
        let mut consider = |delay, source| {
            if delay > longest.0 {
                longest = (delay, source);
            }
        };
        for origin in &self.origins {
            consider(origin.delay(), DelaySource::Robots(origin.delay_line));
        }
        consider(self.orders().delay, DelaySource::Operator);
        if !own.0.is_zero() {
            let millis = f64::from(self.pace.record().last_took) * politeness.slowdown;
            consider(Duration::from_millis(millis as u64).min(LONGEST_SLOWDOWN), DelaySource::SlowHost);
        }
        longest
    }

    /// The earliest that any request to it may start.
    pub(crate) fn turn(&self) -> Timestamp {
        self.pace.turn().max(self.orders().paused_until)
    }

    /// Until when a 5xx or 429 from one origin's robots.txt pauses them all.
    pub(crate) fn embargoed_until(&self) -> Timestamp {
        self.origins.iter().filter_map(|origin| origin.access.pauses_host_until()).max().unwrap_or_default()
    }

    /// When the 12 hours of its embargoes end or, after those, when its pages may go again. `now` if it has none.
    pub(crate) fn end_of_embargo(&self, politeness: &Politeness, now: Timestamp) -> Timestamp {
        let end_of = |origin: &Origin| match origin.access.standing(now) {
            Standing::Paused { until } => until,
            _ => origin.opening(now, politeness).map_or(Timestamp::MAX, |(at, _)| at),
        };
        self.origins.iter().filter(|origin| origin.is_embargoed()).map(end_of).max().unwrap_or(now)
    }

    pub(crate) fn has_embargo(&self) -> bool {
        self.origins.iter().any(Origin::is_embargoed)
    }

    pub(crate) fn is_ahead_of_store(&self) -> bool {
        self.unsaved >= MOST_UNSAVED
    }

    /// Returns how many were counted. Enough to hold the host through many commits is as good as more.
    pub(super) fn count_unsaved(&mut self, outcomes: u8) -> u8 {
        let counted = outcomes.min(u8::MAX - self.unsaved);
        self.unsaved += counted;
        counted
    }

    pub(crate) fn count_saved(&mut self, outcomes: u8) {
        self.unsaved = self.unsaved.saturating_sub(outcomes);
    }

    pub(crate) fn is_damaged(&self) -> bool {
        self.is_damaged
    }

    /// Fails if an account of its URLs might leave some out.
    pub(crate) fn check_whole(&self) -> Result<(), Error> {
        if self.is_damaged {
            Err(Key::host(self.partition, &self.name).damaged("some of its data cannot be read"))
        } else {
            Ok(())
        }
    }

    /// It gets no request, and its queue stays as it is, for as long as it is in memory.
    pub(crate) fn stop_for_damage(&mut self, damage: &Error) {
        if !std::mem::replace(&mut self.is_damaged, true) {
            tracing::warn!("{damage}; that host is stopped");
        }
    }

    pub(crate) fn is_dirty(&self) -> bool {
        self.is_dirty
    }

    /// Returns whether it was clean.
    pub(crate) fn mark_dirty(&mut self) -> bool {
        !std::mem::replace(&mut self.is_dirty, true)
    }

    /// Takes the first stored chunk of a lane. `false` if the lane cannot have written it.
    pub(crate) fn load_head(&mut self, lane: LaneKey, chunk: Vec<u8>, usage: &mut Usage) -> bool {
        self.queue.lane_mut(lane).is_none_or(|lane| lane.load(chunk, usage))
    }

    pub(crate) fn drop_heads(&mut self, usage: &mut Usage) {
        self.queue.lanes_mut().iter_mut().for_each(|lane| lane.drop_head(usage));
    }

    /// Notes that nothing in a lane is due before `time`. That is only a hint, so it needs no journal.
    pub(super) fn raise_earliest(&mut self, lane: LaneKey, time: Timestamp) {
        if let Some(lane) = self.queue.lane_mut(lane) {
            lane.raise_earliest(time);
        }
    }

    /// Gives back the memory of a host that leaves.
    pub(crate) fn discard(mut self, usage: &mut Usage) {
        self.queue.remove_lanes(|_| true, usage);
        self.seen.discard(&mut usage.marks);
    }

    /// Returns the memory that its lanes and marks hold.
    #[cfg(test)]
    pub(crate) fn check_invariants(&self) -> Usage {
        for lane in self.queue.lanes() {
            assert!(
                usize::from(lane.key().origin) < self.origins.len(),
                "a lane of {} has no origin",
                self.name
            );
            assert!(self.is_dirty || lane.tail().is_empty(), "{} is clean with an unsaved tail", self.name);
        }
        let mut usage = self.queue.check_invariants();
        usage.marks = self.seen.table().bytes();
        usage
    }
}
