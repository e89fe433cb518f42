//! Filing entries anew without fetching them: those that have come due, been reopened or gone stale.

use robots_policy::Timestamp;

use super::edit::Edit;
use super::notices::{self, notify};
use super::queue::{due_lane, queued_lane};
use super::{duplicates, intake, revisit, sorting};
use crate::format::current::{Entry, Fate, Kind, LaneKey, Millis, SavedReason};

/// Deals with the front of a lane that is due or being swept. `false` if that must be loaded first.
pub(crate) fn sweep_front(edit: &mut Edit<'_>, key: LaneKey) -> bool {
    let Some(lane) = edit.host().queue().lane(key) else { return true };
    let (is_being_swept, is_being_sorted) = (lane.is_being_swept(), sorting::is_being_sorted(lane));
    if is_being_sorted {
        let recent = edit.recent_mut();
        recent.swept = recent.swept.saturating_add(1);
    }
    let swept = edit.with_front(key, |edit, entry| match (key.kind, key.kind.fate()) {
        (Kind::Arriving, _) => {
            intake::postponed(entry).inspect(|arrival| _ = intake::admit(edit, arrival));
            edit.pop(key);
        }
        (Kind::Notices, _) if is_being_swept => edit.pop(key),
        (Kind::Notices, _) => notices::send_next(edit),
        (Kind::Duplicates, _) if is_being_swept => duplicates::check_front(edit, entry),
        (Kind::Duplicates, _) => duplicates::begin_check(edit),
        _ if key.kind.is_settled() && edit.host().current(edit.seed(), key, *entry).is_none() => {
            edit.pop(key)
        }
        _ if is_being_sorted => sorting::refile(edit, key, entry),
        (Kind::Unsettled(_), _) => edit.move_front(key, due_lane(entry), entry),
        (Kind::Later(_), _) if !is_being_swept => edit.begin_sweeps(false, |lane| lane == key),
        (Kind::Later(_), _) => edit.move_front(key, queued_lane(entry, edit.now()), entry),
        // These lanes have no other sweep, unless their origin is given up.
        (_, None | Some(Fate::Queued)) => fail_as_unreachable(edit, key, entry),
        (_, Some(fate)) => sweep_settled(edit, key, fate, entry),
    });
    swept.is_some()
}

fn sweep_settled(edit: &mut Edit<'_>, key: LaneKey, fate: Fate, entry: &Entry<'_>) {
    let Some(lane) = edit.host().queue().lane(key) else { return };
    if lane.record().requeue {
        queue_again(edit, key, fate, entry);
    } else if !lane.is_being_swept() {
        revisit_if_due(edit, key, fate, entry);
    } else if fate == Fate::Done
        && let Some(early) = revisit::take_early_visit(edit, key, entry)
    {
        edit.move_front(key, queued_lane(&early, edit.now()), &early);
    } else {
        edit.move_front(key, key.kind, entry);
    }
}

fn fail_as_unreachable(edit: &mut Edit<'_>, key: LaneKey, entry: &Entry<'_>) {
    let origin = edit.host().origin(key.origin);
    let (site, failure) = (origin.site, origin.last_answer());
    edit.settle(key, Fate::Unreachable, &Entry { failure: &failure, ..*entry });
    notify(edit, site, entry, &SavedReason::Unreachable(&failure));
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
    if finished_at + revisit::wait_in(key.kind, edit.settings()) <= edit.now() {
        queue_again(edit, key, fate, &revisit::for_next_visit(edit, fate, entry));
    } else {
        // Pages are settled in order, so none behind this one is due either.
        edit.raise_earliest(key, finished_at);
    }
}
