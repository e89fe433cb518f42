//! What follows from the end of a lease: the page's fate, and the host's rest, back-off and health.

use std::time::Duration;

use robots_policy::Rules;

use super::barren::count_yield;
use super::edit::Edit;
use super::fetch::Fetch;
use super::notices::notify;
use super::pace::HANGS_AFTER;
use super::queue::due_lane;
use super::revisit;
use crate::format::current::{Entry, Fate, Health, Kind, LaneKey, PauseCause, Redirected, SavedReason};
use crate::scheduler::reply::{Fault, Reply};
use crate::seen::{Mark, MarkKey};
use crate::url::address::is_variant;

/// How a request ended.
#[derive(Clone, Copy)]
pub(crate) struct Outcome<'a> {
    pub(crate) reply: &'a Reply,
    /// The reply's `Retry-After`, from now.
    pub(crate) retry_after: Option<Duration>,
    /// How long the host kept us waiting.
    pub(crate) took: Duration,
    /// How many of a page's links were not known before.
    pub(crate) new_links: u32,
}

impl Outcome<'_> {
    /// Whether it failed, and slowly.
    pub(super) fn has_hung(&self) -> bool {
        match self.reply.fault {
            Some(Fault::TimedOut(_)) => true,
            Some(Fault::Passing(_) | Fault::Abandoned) => self.took >= HANGS_AFTER,
            _ => false,
        }
    }
}

/// Starts the host's rest, and updates its health. That is all there is to do if the reply costs no try.
pub(crate) fn end_request(edit: &mut Edit<'_>, outcome: Outcome<'_>, fetch: Option<Fetch>) {
    let (now, reply) = (edit.now(), outcome.reply);
    let was_for_a_page = !matches!(fetch, Some(Fetch::Robots(_) | Fetch::Hop(_)));
    // A crash repeats no turn, so turns may run ahead of the store.
    if fetch != Some(Fetch::Turn) {
        edit.count_outcome();
    }
    let pace = edit.pace_mut();
    let last_took = Duration::from_millis(pace.record().last_took.into());
    if reply.is_without_request {
        // The rest after its last real request is over, and no other begins.
        return pace.end_request(pace.record().last_end, Some(last_took));
    }
    if reply.costs_no_try() {
        // The request may have been sent, so the host rests as long as after its last one.
        pace.end_request(now, Some(last_took));
        if matches!(reply.fault, Some(Fault::NotSent(_))) {
            pace.not_sent(now);
        }
        return;
    }
    pace.end_request(now, reply.status.and(Some(outcome.took)));
    let health = pace.record().health;
    pace.set_health(match reply.fault {
        Some(Fault::Final(_)) => health,
        _ if reply.failure().is_some() || outcome.took >= HANGS_AFTER => Health::Doubtful,
        _ if was_for_a_page || health == Health::Healthy => Health::Healthy,
        _ => Health::Started,
    });
}

/// For a lease that had expired. Its URL has gone back to the queue, but the site has still had a request
/// that ended only now.
pub(crate) fn end_late_request(edit: &mut Edit<'_>, outcome: Outcome<'_>) {
    edit.rest_again();
    if outcome.reply.asks_for_a_pause() {
        back_off(edit, outcome, 0);
    }
    heed_retry_after(edit, outcome);
}

fn heed_retry_after(edit: &mut Edit<'_>, outcome: Outcome<'_>) {
    if let Some(wait) = outcome.retry_after.filter(|_| !outcome.reply.is_without_request) {
        let until = edit.now() + wait;
        edit.pace_mut().pause(until, PauseCause::RetryAfter);
    }
}

/// Slows the host that gave an answer for a robots.txt, which after a redirect is not the origin's own.
///
/// An origin's own request that fails starts its embargo, which spaces its retries. Nothing else would space the hops
/// of other sites.
pub(crate) fn back_off_after_robots(edit: &mut Edit<'_>, outcome: Outcome<'_>, is_hop: bool) {
    let reply = outcome.reply;
    let has_failed = reply.failure().is_some();
    if is_hop && has_failed && reply.status.is_some() {
        return back_off(edit, outcome, 0);
    }
    heed_retry_after(edit, outcome);
    // A host whose pages are failing has not recovered just because its robots.txt is served.
    let has_recovered = edit.host().has_embargo() || edit.host().queue().count(Fate::Queued) == 0;
    if !has_failed && reply.location.is_none() && has_recovered {
        edit.pace_mut().clear_strikes();
    }
}

/// Slows the host after a failure, given how many tries of the same page failed before.
pub(crate) fn back_off(edit: &mut Edit<'_>, outcome: Outcome<'_>, earlier_tries: u8) {
    let (now, settings, reply) = (edit.now(), edit.settings(), outcome.reply);
    let (delay, _) = edit.host().delay(settings);
    let pace = edit.pace_mut();
    let is_last_try = reply.is_last_try || earlier_tries.saturating_add(1) >= settings.max_tries;
    match reply.fault {
        _ if reply.is_without_request => {}
        _ if reply.asks_for_a_pause() => {
            pace.overloaded(now, delay, outcome.retry_after);
            if reply.is_challenge() {
                pace.blame_a_challenge();
            }
        }
        Some(Fault::Abandoned | Fault::Final(_)) => {}
        _ if reply.failure().is_none() => pace.answered(now, delay, reply.status.unwrap_or(0)),
        // A page that is out of tries is no reason to keep the others waiting.
        _ if is_last_try => pace.failed(now, delay, 0),
        _ => pace.failed(now, delay, earlier_tries),
    }
    heed_retry_after(edit, outcome);
}

/// Settles the page at the front of `lane`, or queues it for another try. It was granted under `rules`.
pub(crate) fn finish_page(edit: &mut Edit<'_>, lane: LaneKey, outcome: Outcome<'_>, rules: Option<&Rules>) {
    edit.with_front(lane, |edit, entry| {
        back_off(edit, outcome, entry.tries);
        settle_page(edit, lane, entry, outcome, rules);
    });
}

/// Gives `entry`, the front of `lane`, the fate that its reply calls for.
pub(super) fn settle_page(
    edit: &mut Edit<'_>,
    lane: LaneKey,
    entry: &Entry<'_>,
    outcome: Outcome<'_>,
    rules: Option<&Rules>,
) {
    match outcome.reply.failure() {
        None => succeed(edit, lane, entry, outcome, rules),
        Some(failure) => fail(edit, lane, entry, outcome.reply, failure),
    }
}

fn succeed(
    edit: &mut Edit<'_>,
    lane: LaneKey,
    entry: &Entry<'_>,
    outcome: Outcome<'_>,
    rules: Option<&Rules>,
) {
    let (reply, status) = (outcome.reply, outcome.reply.status.unwrap_or(0));
    // A 304 need not repeat the validators.
    let newer = |new, old| if status == 304 && str::is_empty(new) { old } else { new };
    let (lane_of_done, history) = revisit::after_answer(edit, entry, reply);
    let done = Entry {
        history,
        is_tracked: false,
        data: if reply.drops_data { &[] } else { entry.data },
        status,
        failure: "",
        was_reported: false,
        etag: newer(&reply.etag, entry.etag),
        last_modified: newer(&reply.last_modified, entry.last_modified),
        memo: if status == 304 && reply.memo.is_empty() { entry.memo } else { &reply.memo },
        redirected: entry
            .redirected
            .filter(|it| !it.spelling.is_empty())
            .map(|it| Redirected { chain: &[], ..it }),
        ..*entry
    };
    edit.settle_in(lane, lane_of_done, &done);
    count_yield(edit, entry, reply.digest, outcome.new_links);
    if reply.is_cookie_gate() || entry.is_counted {
        note_cookie_gate(edit, lane, entry, reply.is_cookie_gate());
    }
    if reply.depends_on_depth && entry.depth > 0 || entry.is_counted && status != 304 {
        note_depth(edit, lane, entry, if reply.depends_on_depth { entry.depth } else { 0 });
    }
    mark_alias(edit, lane, entry, status, rules);
}

/// Marks the URL that a page reduces to by `Clean-param`, so that the others of its set are folded into it.
pub(super) fn mark_alias(
    edit: &mut Edit<'_>,
    lane: LaneKey,
    entry: &Entry<'_>,
    status: u16,
    rules: Option<&Rules>,
) {
    if (200..300).contains(&status)
        && let Some(reduced) = rules.and_then(|rules| rules.reduce(entry.path).url)
        && !is_variant(entry.path)
    {
        let alias = MarkKey::Url(edit.fingerprint(lane.origin, &reduced));
        if edit.mark(alias).is_none() {
            edit.set_mark(alias, Mark::ALIAS);
        }
    }
}

/// No way is shorter than one of depth 0, so that needs no mark unless the page has had another.
fn note_depth(edit: &mut Edit<'_>, lane: LaneKey, entry: &Entry<'_>, depth: u32) {
    edit.change_count(MarkKey::Depth(edit.fingerprint(lane.origin, entry.path)), |_| depth);
}

fn note_cookie_gate(edit: &mut Edit<'_>, lane: LaneKey, entry: &Entry<'_>, is_gate: bool) {
    edit.change_count(MarkKey::CookieGate(edit.fingerprint(lane.origin, entry.path)), |_| is_gate.into());
}

fn fail(edit: &mut Edit<'_>, lane: LaneKey, entry: &Entry<'_>, reply: &Reply, failure: String) {
    let earlier_status = if entry.tries > 0 { entry.status } else { 0 };
    let (status, tries) = (reply.status.unwrap_or(earlier_status), entry.tries.saturating_add(1));
    let failed = Entry { status, failure: &failure, tries, ..*entry };
    let (kind, reason) = match reply.fault {
        Some(Fault::Final(_)) => (Kind::Refused, SavedReason::Failed(&failure)),
        _ if tries < edit.settings().max_tries && !reply.is_last_try => {
            let kind = if lane.kind.is_unsettled() { due_lane(entry) } else { lane.kind };
            return edit.move_front(lane, kind, &failed);
        }
        Some(Fault::Abandoned) => (Kind::Settled(Fate::Failed), SavedReason::Abandoned),
        _ => (Kind::Settled(Fate::Failed), SavedReason::Failed(&failure)),
    };
    edit.settle_in(lane, kind, &failed);
    notify(edit, edit.host().origin(lane.origin).site, entry, &reason);
}
