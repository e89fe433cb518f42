//! Catching up with news about URLs that are filed already: an exclusion, a better rank, or a claim of change.
//!
//! An entry can be reached only at the front of its lane. So the news is noted, and the lanes are then swept.

use std::time::Duration;

use robots_policy::Timestamp;

use super::edit::Edit;
use super::lane::Lane;
use super::notices::notify;
use super::queue::queued_lane;
use super::state::Host;
use crate::format::current::{Entry, Fate, Kind, LaneKey, Millis, SavedReason, Sorting};
use crate::scheduler::exclusion::Candidate;
use crate::scheduler::host::settings::HostSettings;
use crate::seen::{Mark, MarkKey, Rank};

/// After a sort for ranks or claims, a host has no other for a second for each this many entries in it.
const ENTRIES_PER_SECOND_OF_WAIT: u32 = 2000;

/// A sort that is longer lets a request go after each so many entries.
const SWEPT_BETWEEN_REQUESTS: u16 = 4096;

/// What an excluded entry gives as its reason.
pub(crate) const EXCLUDED: &str = "it is excluded";
pub(crate) const BLOCKED: &str = "it is on the blocklist";

fn is_bound_by_exclusion(lane: LaneKey) -> bool {
    lane.kind == Kind::Excluded || lane.kind.fate() == Some(Fate::Queued) && !lane.kind.is_unsettled()
}

/// Whether the exclusion has changed since the host's lanes were sorted by it.
pub(crate) fn is_behind_exclusion(host: &Host, settings: &HostSettings) -> bool {
    settings.exclusions.version().is_some_and(|version| version != host.sorting().excluded_by)
        && host.queue().lanes().iter().any(|lane| is_bound_by_exclusion(lane.key()))
}

/// Whether a sweep is under way that may set URLs aside by the exclusion, or bring them back.
pub(super) fn is_being_sorted(lane: &Lane) -> bool {
    lane.is_being_swept() && lane.record().requeue && is_bound_by_exclusion(lane.key())
}

/// Whether the exclusion has yet to reach some of the host's URLs.
pub(crate) fn awaits_exclusion(host: &Host, settings: &HostSettings) -> bool {
    is_behind_exclusion(host, settings) || host.queue().lanes().iter().any(is_being_sorted)
}

/// Whether the exclusion of this version has reached all of the host's URLs.
pub(crate) fn sorted_by(host: &Host, version: u32) -> bool {
    let mut bound = host.queue().lanes().iter().filter(|lane| is_bound_by_exclusion(lane.key()));
    bound.all(|lane| host.sorting().excluded_by == version && !is_being_sorted(lane))
}

pub(super) fn is_excluded(host: &Host, settings: &HostSettings, lane: LaneKey, entry: &Entry<'_>) -> bool {
    let candidate = || Candidate { host: host.name(), site: host.origin(lane.origin).site, entry };
    // While the caller has given no rule, what its last one set aside stays there.
    let was_excluded = lane.kind == Kind::Excluded && entry.failure == EXCLUDED;
    settings.exclusions.blocks(host.name(), entry.path)
        || settings
            .exclusions
            .rule
            .as_ref()
            .map_or(was_excluded, |exclusion| (exclusion.matches)(&candidate()))
}

/// Whether a host has sorted for so long that it should be let make a request.
pub(crate) fn has_sorted_for_long(host: &Host) -> bool {
    host.recent().swept >= SWEPT_BETWEEN_REQUESTS
}

/// Lets the host's next request go before its sweeps have ended. The gate still judges the page by the exclusion.
pub(crate) fn give_way_to_a_request(edit: &mut Edit<'_>) {
    let recent = edit.recent_mut();
    (recent.swept, recent.may_interrupt_sweep) = (0, true);
}

/// For a new exclusion, whose caller may be asking for no leases while it waits.
pub(crate) fn go_before_requests(edit: &mut Edit<'_>) {
    edit.recent_mut().may_interrupt_sweep = false;
}

/// A host that has no URL yet has nothing to catch up with.
pub(super) fn start_up_to_date(edit: &mut Edit<'_>) {
    if let Some(excluded_by) = edit.settings().exclusions.version() {
        edit.set_sorting(Sorting { excluded_by, ..edit.host().sorting() });
    }
}

/// When the host may next be sorted for ranks or claims.
pub(super) fn next_sort(host: &Host) -> Timestamp {
    Timestamp::ZERO + Duration::from_secs(host.recent().next_sort.into())
}

/// Gives a queued URL, which has `mark`, whatever is better in the rank of another request for it.
pub(super) fn raise(edit: &mut Edit<'_>, fingerprint: u64, mark: Mark, request: &Entry<'_>) {
    let (old, new) = (mark.rank(), mark.rank().best(Rank::of(request)));
    if new == old {
        return;
    }
    edit.set_mark(MarkKey::Url(fingerprint), Mark::queued(new));
    let mut priorities = edit.host().queue().lanes().iter().filter_map(|lane| lane.key().kind.priority());
    let may_move = new.priority > old.priority && priorities.any(|priority| priority < new.priority);
    let sorting = edit.host().sorting();
    let raised_to = sorting.raised_to.max(may_move.then_some(new.priority));
    edit.set_sorting(Sorting { raised_to, has_raised: true, ..sorting });
}

/// Begins the sweeps that are called for. None may be under way.
pub(crate) fn begin(edit: &mut Edit<'_>) {
    let sorting = edit.host().sorting();
    if let Some(excluded_by) = edit.settings().exclusions.version()
        && is_behind_exclusion(edit.host(), edit.settings())
    {
        edit.begin_sweeps(true, is_bound_by_exclusion);
        return edit.set_sorting(Sorting { excluded_by, raised_to: None, ..sorting });
    }
    edit.begin_sweeps(true, |lane| lane.kind.priority().is_some_and(|it| Some(it) < sorting.raised_to));
    edit.begin_sweeps(false, |lane| sorting.has_claims && lane.kind.fate() == Some(Fate::Done));
    edit.set_sorting(Sorting { raised_to: None, has_claims: false, ..sorting });

    let lanes = edit.host().queue().lanes().iter();
    let wait = lanes.fold(0, |sum: u32, lane| sum.saturating_add(lane.record().to_sweep))
        / ENTRIES_PER_SECOND_OF_WAIT;
    let now = u32::try_from((edit.now() - Timestamp::ZERO).as_secs()).unwrap_or(u32::MAX);
    let recent = edit.recent_mut();
    (recent.next_sort, recent.is_sorted_for_turn) = (now.saturating_add(wait), true);
}

/// Moves `entry`, the front of a queued lane or of the excluded one, to where it now belongs.
pub(super) fn refile(edit: &mut Edit<'_>, lane: LaneKey, entry: &Entry<'_>) {
    let (now, was_excluded) = (edit.now(), lane.kind == Kind::Excluded);
    let is_blocked = edit.settings().exclusions.blocks(edit.host().name(), entry.path);
    let (failure, reason) =
        if is_blocked { (BLOCKED, SavedReason::Blocked) } else { (EXCLUDED, SavedReason::Excluded) };
    match (is_excluded(edit.host(), edit.settings(), lane, entry), was_excluded) {
        (true, true) if entry.failure == EXCLUDED => edit.move_front(lane, Kind::Excluded, entry),
        (true, true) => edit.move_front(lane, Kind::Excluded, &Entry { failure, ..*entry }),
        (true, false) => {
            // A not-before time that has yet to come is kept for when the exclusion is lifted.
            let time = now.max(entry.time.into()).into();
            edit.move_front(lane, Kind::Excluded, &Entry { time, failure, ..*entry });
            notify(edit, edit.host().origin(lane.origin).site, entry, &reason);
        }
        (false, true) => {
            let time = if entry.time.0 > Millis::from(now).0 { entry.time } else { Millis(0) };
            let queued = Entry { time, failure: "", ..*entry };
            edit.move_front(lane, queued_lane(&queued, now), &queued);
        }
        (false, false) => edit.move_front(lane, queued_lane(entry, now), entry),
    }
}
