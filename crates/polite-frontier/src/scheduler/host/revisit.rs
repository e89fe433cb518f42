//! When a URL whose fate is settled is queued again.

use std::time::Duration;

use robots_policy::Timestamp;
use xxhash_rust::xxh3::xxh3_64;

use super::edit::Edit;
use crate::format::current::{Entry, Fate, History, Kind, LaneKey, Millis, Schedule, Sorting};
use crate::scheduler::change_rate::{seconds_of_step, step_of};
use crate::scheduler::host::settings::HostSettings;
use crate::scheduler::reply::Reply;
use crate::seen::{Mark, MarkKey};

/// No copy of robots.txt is used for longer, so by then a denied page is worth judging again.
const AFTER_A_DENIAL: Duration = Duration::from_hours(24);
/// Claims about a page are ignored once this many in a row have proved false, until it does change.
const FALSE_CLAIMS: u8 = 2;

fn learning(settings: &HostSettings) -> Option<Schedule> {
    settings.limits.revisit.filter(|schedule| schedule.learns())
}

/// How long after it was settled an entry of such a lane is due again.
pub(super) fn wait_in(kind: Kind, settings: &HostSettings) -> Duration {
    match (settings.limits.revisit, kind) {
        (Some(schedule), Kind::Settled(Fate::Done)) => schedule.shortest,
        (Some(schedule), Kind::Watched(step)) => schedule.clamp(seconds_of_step(step)),
        (Some(schedule), Kind::Settled(Fate::Failed | Fate::Unreachable)) => schedule.pivot(),
        (Some(schedule), Kind::Settled(Fate::Denied)) => schedule.pivot().max(AFTER_A_DENIAL),
        _ => Duration::MAX,
    }
}

/// The lane and the history of `page`, which has just given this answer.
pub(super) fn after_answer(edit: &Edit<'_>, page: &Entry<'_>, reply: &Reply) -> (Kind, Option<History>) {
    let Some(schedule) = learning(edit.settings()) else { return (Kind::Settled(Fate::Done), page.history) };
    let mut history = page.history.unwrap_or_default();
    let last_visit = std::mem::take(&mut history.visited_at);
    if last_visit != Millis(0) {
        history.observe(edit.now() - Timestamp::from(last_visit), has_changed(page, reply));
    }
    let interval = schedule.interval(&history).max(reply.max_age.unwrap_or_default()).min(schedule.longest);
    let kind = if interval > schedule.shortest {
        Kind::Watched(step_of(interval))
    } else {
        Kind::Settled(Fate::Done)
    };
    (kind, Some(history))
}

fn has_changed(page: &Entry<'_>, reply: &Reply) -> bool {
    let has_validators = !page.etag.is_empty() || !page.last_modified.is_empty();
    let has_the_same = has_validators && page.etag == reply.etag && page.last_modified == reply.last_modified;
    let is_the_same_error = page.status >= 400 && reply.status == Some(page.status);
    reply.has_changed.unwrap_or(reply.status != Some(304) && !has_the_same && !is_the_same_error)
}

/// `entry`, whose fate is settled, as it is queued for its next visit.
pub(super) fn for_next_visit<'a>(edit: &Edit<'_>, fate: Fate, entry: &Entry<'a>) -> Entry<'a> {
    let generation = entry.generation.wrapping_add((fate != Fate::Denied).into());
    let mut history = entry.history;
    if fate == Fate::Done && learning(edit.settings()).is_some() {
        history.get_or_insert_default().visited_at = entry.time;
    }
    Entry { generation, history, ..*entry }
}

/// Notes a claim of when a page last changed. Returns the history that the page starts with, if it is new.
///
/// Any other time than the last that was claimed is news, since clocks and time zones cannot be trusted.
pub(super) fn take_claim(edit: &mut Edit<'_>, fingerprint: u64, modified: Millis) -> Option<History> {
    learning(edit.settings())?;
    let claim = xxh3_64(&modified.0.to_le_bytes()) as u32 >> 4;
    let earlier = edit.mark(MarkKey::Claim(fingerprint)).map(|mark| mark.number() >> 1);
    if earlier != Some(claim) {
        let is_owed = earlier.is_some()
            && edit.mark(MarkKey::Url(fingerprint)).and_then(Mark::fate) == Some(Fate::Done);
        edit.set_count(MarkKey::Claim(fingerprint), claim << 1 | u32::from(is_owed));
        if is_owed {
            edit.set_sorting(Sorting { has_claims: true, ..edit.host().sorting() });
        }
    }
    Some(History {
        claimed_age: (edit.now() - Timestamp::from(modified)).as_secs_f32(),
        ..History::default()
    })
}

/// If a page that is done is owed an early visit, the entry to queue for that.
pub(super) fn take_early_visit<'a>(
    edit: &mut Edit<'_>,
    lane: LaneKey,
    page: &Entry<'a>,
) -> Option<Entry<'a>> {
    let schedule = learning(edit.settings())?;
    let key = MarkKey::Claim(edit.fingerprint(lane.origin, page.path));
    let claim = Some(edit.count(key)).filter(|claim| claim & 1 == 1)?;
    edit.set_count(key, claim & !1);
    let mut early = for_next_visit(edit, Fate::Done, page);
    let history = early.history.as_mut().filter(|history| history.early_visits < FALSE_CLAIMS)?;
    history.early_visits += 1;
    Some(Entry {
        time: (Timestamp::from(page.time) + schedule.shortest).into(),
        tries: 0,
        is_counted: true,
        ..early
    })
}
