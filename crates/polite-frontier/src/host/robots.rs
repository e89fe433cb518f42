//! What follows from an answer to a robots.txt request, or to a hop towards one.

use std::time::Duration;

use robots_policy::{Access, Answer, Failure};

use super::edit::Edit;
use super::outcome::Outcome;
use crate::address::Address;
use crate::format::current::{Digest, Fate, Kind, LaneKey, NO_RULES, PauseCause, RobotsOutcome};
use crate::reply::Fault;
use crate::rules_cache::RulesCache;

/// An origin that has never answered is given up after this many tries.
const TRIES_OF_A_SILENT_ORIGIN: u16 = 3;
/// Rules outlast the host's next turn by this much, so that each refresh is followed by at least one page.
const GRACE: Duration = Duration::from_mins(30);
/// Between a copy and its first page the rate cap may pass other follow-ups, so this many of its periods count.
const RATE_PERIODS_OF_GRACE: f64 = 2.0;
/// A retry that was called off is not due again at once, or the crawl that called it off would never end.
const AFTER_A_RECALL: Duration = Duration::from_mins(1);

/// A redirect that cannot be followed is as a 404.
pub(crate) const DEAD_END: RobotsOutcome<'static> =
    RobotsOutcome::Copy { status: 404, file: &[], max_age: None };

/// The fetch of one origin's robots.txt, which may have come to another host by redirects.
pub(crate) struct RobotsFetch {
    /// The URL that it started at.
    pub(crate) url: String,
    pub(crate) hops: u8,
}

pub(crate) enum Progress<'a> {
    Redirected(Address),
    Ended(RobotsOutcome<'a>),
}

/// Makes an origin await the outcome of the request that has just ended.
pub(crate) fn end_first_request(edit: &mut Edit<'_>, origin: u8, outcome: Outcome<'_>) -> RobotsFetch {
    edit.change_origin(origin, |origin| origin.awaits_hop = true);
    edit.recent_mut().robots_hung = outcome.has_hung();
    RobotsFetch { url: edit.host().url(origin, "/robots.txt"), hops: 0 }
}

/// Takes the hop that has just ended off the front of its lane.
pub(crate) fn end_hop(edit: &mut Edit<'_>, lane: LaneKey) -> Option<RobotsFetch> {
    edit.with_front(lane, |edit, entry| {
        edit.pop(lane);
        RobotsFetch { url: String::from_utf8_lossy(entry.data).into_owned(), hops: entry.hops }
    })
}

pub(crate) fn postpone_retry(edit: &mut Edit<'_>, origin: u8) {
    let later = edit.now() + AFTER_A_RECALL;
    edit.change_origin(origin, |origin| {
        if let Access::Embargoed { retry_at, .. } = &mut origin.access {
            *retry_at = later;
        }
    });
}

/// Reads the reply to hop number `hops`, which the edited host gave. `failure` is the reply's.
pub(crate) fn read_reply<'a>(
    edit: &mut Edit<'_>,
    hops: u8,
    outcome: Outcome<'a>,
    failure: Option<&'a str>,
) -> Progress<'a> {
    let Outcome { reply, retry_after, .. } = outcome;
    let (status, max_age) = (reply.status.unwrap_or(0), reply.max_age);
    let answer = Answer::of_status(status);
    Progress::Ended(match (&reply.fault, answer) {
        (Some(Fault::Final(_)), _) if hops > 0 => DEAD_END,
        (Some(Fault::Final(why)), _) => RobotsOutcome::Refused(why),
        (Some(_), _) | (_, Answer::Failure) => {
            let is_by_status = status != 0 && answer == Answer::Failure;
            let is_by_answer = is_by_status || reply.is_challenge();
            // The pause is for the host that asked for it, which after a redirect is not the origin's.
            if let Some(wait) = retry_after.filter(|_| is_by_answer) {
                let until = edit.now() + wait;
                edit.pace_mut().pause(until, PauseCause::RetryAfter);
            }
            let fault = if is_by_status && !reply.is_challenge() { None } else { failure };
            RobotsOutcome::Failed {
                status,
                fault,
                is_by_answer,
                answered: status != 0 || hops > 0,
                retry_after,
            }
        }
        (None, Answer::Rules) => RobotsOutcome::Copy { status, file: &reply.body, max_age },
        (None, Answer::NoRules) => RobotsOutcome::Copy { status, file: &[], max_age },
        (None, Answer::Redirect) => match reply.location.as_ref().map(Address::of) {
            Some(Ok(next)) if hops < Answer::MAX_HOPS => return Progress::Redirected(next),
            _ => DEAD_END,
        },
    })
}

/// Gives an origin the outcome that it awaits.
pub(crate) fn conclude(edit: &mut Edit<'_>, index: u8, outcome: RobotsOutcome<'_>, cache: &mut RulesCache) {
    let now = edit.now();
    let mut origin = edit.host().origin(index).clone();
    if !origin.awaits_hop {
        return;
    }
    let previous_copy = origin.access.last_good().copied();
    (origin.awaits_hop, origin.read_at) = (false, now);
    let mut is_given_up = false;
    match outcome {
        RobotsOutcome::Copy { status, file, max_age } => {
            let (digest, rules) = cache.compile(file);
            (origin.status, origin.fault, origin.has_answered) = (status, None, true);
            origin.adopt_delay(&rules);
            // If the last copy went stale while a page waited for its turn, this one waits for that page.
            let is_extended = max_age.is_some() && edit.host().recent().unused_copy == Some(index);
            origin.access.succeed(digest, now, if is_extended { None } else { max_age });
            replace_copy(edit, index, previous_copy, (digest, file));
            let recent = edit.recent_mut();
            (recent.unused_copy, recent.is_copy_extended) = (Some(index), is_extended);
        }
        RobotsOutcome::Failed { status, fault, is_by_answer, answered, retry_after } => {
            (origin.status, origin.fault) = (status, fault.map(Box::from));
            origin.has_answered |= answered;
            origin.access.fail(
                if is_by_answer { Failure::Status } else { Failure::Network },
                now,
                retry_after,
            );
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

/// Stores a new file, and queues again what the old one denied.
fn replace_copy(edit: &mut Edit<'_>, origin: u8, previous: Option<Digest>, (digest, file): (Digest, &[u8])) {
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
    let needed_until = edit.now() + edit.host().delay(politeness).0 + wait_for_rate + GRACE;
    if edit.host().origin(index).access.refresh_at() < needed_until {
        edit.change_origin(index, |origin| {
            if let Access::Known { until, .. } = &mut origin.access {
                *until = needed_until;
            }
        });
    }
}
