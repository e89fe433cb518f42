//! Filing entries anew without fetching them: those that have come due, been reopened or gone stale.

use std::time::Duration;

use robots_policy::Timestamp;

use super::edit::Edit;
use super::queue::{due_lane, queued_lane};
use super::seen::Mark;
use crate::format::current::{Entry, Fate, Kind, LaneKey, Millis};
use crate::notice::Reason;

/// Deals with the front of a lane that is due or being swept. `false` if that must be loaded first.
pub(crate) fn sweep_front(edit: &mut Edit<'_>, key: LaneKey) -> bool {
    let Some(lane) = edit.host().queue().lane(key) else { return true };
    let is_being_swept = lane.is_being_swept();
    let swept = edit.with_front(key, |edit, entry| match key.kind {
        Kind::Later(_) if !is_being_swept => edit.begin_sweeps(false, |lane| lane == key),
        Kind::Later(_) => edit.move_front(key, queued_lane(entry, edit.now()), entry),
        // These lanes are swept only when their origin is given up.
        Kind::Ready(_) | Kind::Revisit(_) | Kind::RobotsHop => fail_as_unreachable(edit, key, entry),
        Kind::Settled(fate) => sweep_settled(edit, key, fate, entry),
        Kind::SetAside(_) => sweep_settled(edit, key, Fate::SetAside, entry),
    });
    swept.is_some()
}

fn sweep_settled(edit: &mut Edit<'_>, key: LaneKey, fate: Fate, entry: &Entry<'_>) {
    let Some(lane) = edit.host().queue().lane(key) else { return };
    if is_stale(edit, key, fate, entry) {
        edit.pop(key);
    } else if lane.record().requeue {
        queue_again(edit, key, fate, entry);
    } else if lane.is_being_swept() {
        edit.move_front(key, key.kind, entry);
    } else {
        revisit_if_due(edit, key, fate, entry);
    }
}

fn fail_as_unreachable(edit: &mut Edit<'_>, key: LaneKey, entry: &Entry<'_>) {
    let origin = edit.host().origin(key.origin);
    let (site, failure) = (origin.site, origin.last_answer());
    edit.settle(key, Fate::Unreachable, &Entry { failure: &failure, ..*entry });
    edit.notify(site, entry, Reason::Unreachable(failure));
}

/// Whether the URL has been queued again since, and so has a newer entry.
fn is_stale(edit: &Edit<'_>, key: LaneKey, fate: Fate, entry: &Entry<'_>) -> bool {
    edit.host().mark_of(edit.seed(), key.origin, entry.path) != Some(Mark::of(fate, entry.generation))
}

fn queue_again(edit: &mut Edit<'_>, key: LaneKey, fate: Fate, entry: &Entry<'_>) {
    let queued = Entry {
        time: Millis(0),
        tries: if fate == Fate::Denied { entry.tries } else { 0 },
        failure: "",
        is_counted: entry.is_counted || fate.is_counted(),
        ..*entry
    };
    edit.move_front(key, due_lane(&queued), &queued);
}

fn revisit_if_due(edit: &mut Edit<'_>, key: LaneKey, fate: Fate, entry: &Entry<'_>) {
    let finished_at = Timestamp::from(entry.time);
    if finished_at + edit.settings().revisit_after.unwrap_or(Duration::MAX) <= edit.now() {
        queue_again(edit, key, fate, &Entry { generation: entry.generation.wrapping_add(1), ..*entry });
    } else {
        // Pages are finished in order, so none behind this one is due either.
        edit.raise_earliest(key, finished_at);
    }
}

/// Sweeps the stale entries that revived URLs leave behind, once they outnumber the others.
pub(super) fn compact_if_stale(edit: &mut Edit<'_>) {
    let is_settled = |lane: LaneKey| lane.kind.is_settled();
    let queue = edit.host().queue();
    let lanes = || queue.lanes().iter().filter(|lane| is_settled(lane.key()));
    let entries: u64 = lanes().map(|lane| u64::from(lane.record().len)).sum();
    let current: u64 = Fate::ALL[1..].iter().map(|&fate| u64::from(queue.count(fate))).sum();
    if entries > 2 * current + 16 && !lanes().any(|lane| lane.is_being_swept()) {
        edit.begin_sweeps(false, is_settled);
    }
}
