//! What follows for an origin when the fetch of its robots.txt ends.

use std::time::Duration;

use robots_policy::{Access, Failure, Timestamp};

use super::edit::Edit;
use super::lane::Lane;
use crate::format::current::{Digest, FailureKind, Fate, Kind, NO_RULES, RobotsOutcome};
use crate::scheduler::rules_cache::RulesCache;

/// An origin that has never answered is given up after this many tries.
const TRIES_OF_A_SILENT_ORIGIN: u16 = 3;
/// Rules outlast the host's next turn by this much, so that each refresh is followed by at least one page.
const GRACE: Duration = Duration::from_mins(30);
/// Between a copy and its first page the rate cap may pass other follow-ups, so this many of its periods count.
const RATE_PERIODS_OF_GRACE: f64 = 2.0;
/// A retry that was called off is not due again at once, or the crawl that called it off would never end.
const AFTER_A_RECALL: Duration = Duration::from_mins(1);

pub(crate) fn postpone_retry(edit: &mut Edit<'_>, origin: u8) {
    let later = edit.now() + AFTER_A_RECALL;
    edit.change_origin(origin, |origin| {
        if let Access::Embargoed { retry_at, .. } = &mut origin.access {
            *retry_at = later;
        }
    });
}

/// Gives an origin the outcome of a fetch, which may have waited for it since `answered_at`.
///
/// A turn asks for a robots.txt again if its redirect seems stranded, so two fetches may be under way. The later answer wins.
pub(crate) fn conclude(
    edit: &mut Edit<'_>,
    index: u8,
    outcome: RobotsOutcome<'_>,
    answered_at: Timestamp,
    cache: &mut RulesCache,
) {
    let now = edit.now();
    let mut origin = edit.host().origin(index).clone();
    if !origin.awaits_hop && answered_at < origin.read_at {
        return;
    }
    let previous_copy = origin.access.last_good().copied();
    let has_unused_copy = edit.host().recent().unused_copy == Some(index);
    let read_at = answered_at.min(now);
    (origin.awaits_hop, origin.read_at) = (false, read_at);
    let mut is_given_up = false;
    match outcome {
        RobotsOutcome::Copy { status, file, max_age } => {
            let (digest, rules) = cache.compile(file);
            (origin.status, origin.fault, origin.has_answered) = (status, None, true);
            origin.adopt_delay(&rules);
            // If the last copy went stale while a page waited for its turn, this one waits for that page.
            let is_extended = max_age.is_some() && has_unused_copy;
            origin.access.succeed(digest, read_at, if is_extended { None } else { max_age });
            replace_copy(edit, index, previous_copy, digest, file);
            // A copy that only another site's hop has brought may have no page to wait for.
            if has_pages(edit, index) {
                let recent = edit.recent_mut();
                (recent.unused_copy, recent.is_copy_extended) = (Some(index), is_extended);
            }
        }
        RobotsOutcome::Failed { status, fault, kind, answered, retry_after } => {
            (origin.status, origin.fault) = (status, fault.map(Box::from));
            origin.has_answered |= answered;
            let failure = match kind {
                FailureKind::Network => Failure::Network,
                FailureKind::Status => Failure::Status,
                FailureKind::Challenge => Failure::Challenge,
            };
            origin.access.fail(failure, now, retry_after);
            is_given_up = !origin.has_answered
                && matches!(origin.access, Access::Embargoed { failures: TRIES_OF_A_SILENT_ORIGIN.., .. });
            if is_given_up {
                origin.access = Access::Unknown;
            }
        }
        RobotsOutcome::Refused(why) => {
            (origin.status, origin.fault) = (0, Some(why.into()));
            if origin.is_embargoed() {
                // It may still be retried for the sake of the host's other origins, but not at once.
                origin.access.fail(Failure::Network, now, None);
            }
            is_given_up = true;
        }
    }
    edit.change_origin(index, |old| *old = origin);
    if matches!(outcome, RobotsOutcome::Copy { .. }) {
        outlast_next_turn(edit, index);
    }
    if is_given_up {
        edit.recent_mut().unused_copy.take_if(|origin| *origin == index);
        edit.begin_sweeps(false, |lane| lane.origin == index && lane.kind.priority().is_some());
    }
}

fn has_pages(edit: &Edit<'_>, origin: u8) -> bool {
    let mut lanes = edit.host().queue().lanes().iter().map(|lane| lane.key());
    lanes.any(|lane| lane.origin == origin && lane.kind.fate() == Some(Fate::Queued))
}

/// Whether its origin has been given up, and some of its pages have yet to fail for that.
pub(super) fn is_being_given_up(lane: &Lane) -> bool {
    lane.is_being_swept() && !lane.record().requeue && lane.key().kind.priority().is_some()
}

/// Keeps the pages queued that have yet to fail because their origin was given up, so that it is tried again.
pub(super) fn stop_giving_up(edit: &mut Edit<'_>) {
    let lanes = edit.host().queue().lanes().iter();
    let doomed: Vec<_> = lanes.filter(|lane| is_being_given_up(lane)).map(Lane::key).collect();
    edit.begin_sweeps(true, |lane| doomed.contains(&lane));
}

/// Stores a new file, and queues again what the old one denied.
fn replace_copy(edit: &mut Edit<'_>, origin: u8, previous: Option<Digest>, digest: Digest, file: &[u8]) {
    if previous == Some(digest) {
        return;
    }
    if digest != NO_RULES {
        edit.store_robots(origin, Some(file));
    } else if previous.is_some() {
        edit.store_robots(origin, None);
    }
    edit.begin_sweeps(true, |lane| lane.origin == origin && lane.kind == Kind::Settled(Fate::Denied));
}

/// Keeps a new copy fresh until a page can have used it, however long the delay or low the rate cap.
fn outlast_next_turn(edit: &mut Edit<'_>, index: u8) {
    let politeness = &edit.settings().politeness;
    let wait_for_rate = politeness.max_rate.map_or(Duration::ZERO, |rate| {
        Duration::try_from_secs_f64(RATE_PERIODS_OF_GRACE / rate).unwrap_or(Duration::MAX)
    });
    let needed_until =
        edit.host().origin(index).read_at + edit.host().delay(edit.settings()).0 + wait_for_rate + GRACE;
    if edit.host().origin(index).access.refresh_at() < needed_until {
        edit.change_origin(index, |origin| {
            if let Access::Known { until, .. } = &mut origin.access {
                *until = needed_until;
            }
        });
    }
}
