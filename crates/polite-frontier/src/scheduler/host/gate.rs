//! Judging a host's next page by its origin's rules, and starting a request.

use std::time::Duration;

use robots_policy::Rules;

use super::barren::should_set_aside;
use super::edit::{Edit, Environment};
use super::fetch::Fetch;
use super::notices::notify;
use super::plan::source_of;
use super::sorting;
use super::state::Host;
use crate::format::current::{
    Digest, Entry, Fate, Kind, LaneKey, NO_RULES, Origin, PauseCause, SavedReason, Trap,
};
use crate::seen::Mark;
use crate::url::address::is_variant;

/// The most that judging one page may cost, in rough nanoseconds, before its host is made to sit out.
pub(crate) const FAIR_COST: u32 = 500_000;
/// A host whose rules cost more sits out this many times as long.
const PENALTY: u64 = 50;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ruling {
    Allowed,
    /// By this line of robots.txt.
    Denied(u32),
    /// By `Clean-param` it is the same page as one that has been fetched or will be.
    SamePage,
    Excluded,
    /// It is in a branch that yields nothing.
    Barren,
    /// The host's delay was read for another agent, before the crawl was renamed, and must be read again first.
    WrongDelay,
}

#[derive(Clone, Copy)]
pub(crate) struct Judgement {
    pub(crate) ruling: Ruling,
    /// In rough nanoseconds.
    pub(crate) cost: u32,
}

/// Judges `entry`, the front of `lane`, by `rules`, whose digest is `digest`.
pub(crate) fn judge(
    host: &Host,
    &Environment { seed, ref settings, .. }: &Environment,
    lane: LaneKey,
    entry: &Entry<'_>,
    digest: Digest,
    rules: &Rules,
) -> Judgement {
    if digest != NO_RULES && !host.origin(lane.origin).has_delay_of(rules) {
        return Judgement { ruling: Ruling::WrongDelay, cost: 0 };
    }
    if sorting::is_excluded(host, settings, lane, entry) {
        return Judgement { ruling: Ruling::Excluded, cost: 0 };
    }
    let verdict = rules.check(entry.path);
    let mut cost = verdict.cost();
    if let Some(line) = verdict.line().filter(|_| !verdict.is_allowed()) {
        return Judgement { ruling: Ruling::Denied(line), cost };
    }
    if should_set_aside(host, seed, entry) {
        return Judgement { ruling: Ruling::Barren, cost };
    }
    let reduced = rules.reduce(entry.path);
    cost = cost.saturating_add(reduced.cost);
    // A revisit would be its own twin, and a redirect may be a site's way of adding the parameter.
    let may_fold = entry.generation == 0 && entry.hops == 0 && !is_variant(entry.path);
    let Some(reduced) = reduced.url.filter(|_| may_fold) else {
        return Judgement { ruling: Ruling::Allowed, cost };
    };
    let is_same_page = match host.mark_of(seed, lane.origin, &reduced) {
        Some(twin) if twin.fate() == Some(Fate::Queued) => {
            let verdict = rules.check(&reduced);
            cost = cost.saturating_add(verdict.cost());
            verdict.is_allowed()
        }
        Some(twin) => twin.fate() == Some(Fate::Done) || twin == Mark::ALIAS && !needs_a_named_twin(entry),
        None => false,
    };
    Judgement { ruling: if is_same_page { Ruling::SamePage } else { Ruling::Allowed }, cost }
}

/// The notice of a tracked URL names its twin, and an alias does not say which URL that is. A
/// [foldable](crate::Request::foldable) one can do without.
fn needs_a_named_twin(entry: &Entry<'_>) -> bool {
    let is_foldable = entry.hops == 0 && entry.redirected.is_some();
    entry.is_tracked && !is_foldable
}

/// Acts on the judgement of a page that is not being leased just now.
pub(crate) fn enforce(edit: &mut Edit<'_>, lane: LaneKey, rules: &Rules, judgement: Judgement) {
    let site = edit.host().origin(lane.origin).site;
    match judgement.ruling {
        Ruling::Allowed => {
            let recent = edit.recent_mut();
            (recent.is_screened, recent.is_denying) = (true, false);
        }
        Ruling::WrongDelay => edit.change_origin(lane.origin, |origin| origin.adopt_delay(rules)),
        Ruling::Denied(line) => {
            edit.with_front(lane, |edit, entry| {
                edit.settle(lane, Fate::Denied, &Entry { was_reported: true, ..*entry });
                if !entry.was_reported {
                    notify(edit, site, entry, &SavedReason::Denied(line));
                }
            });
        }
        Ruling::SamePage => {
            edit.with_front(lane, |edit, entry| {
                edit.settle(lane, Fate::Folded, entry);
                let twin = edit.host().url(lane.origin, &rules.reduce(entry.path).url.unwrap_or_default());
                notify(edit, site, entry, &SavedReason::SamePage(&twin));
            });
        }
        Ruling::Excluded => _ = edit.with_front(lane, |edit, entry| sorting::refile(edit, lane, entry)),
        Ruling::Barren => {
            edit.with_front(lane, |edit, entry| {
                let (time, failure) = (edit.now().into(), &Trap::Barren.to_string());
                edit.move_front(
                    lane,
                    Kind::SetAside(Trap::Barren),
                    &Entry { time, failure, was_reported: true, ..*entry },
                );
                if !entry.was_reported {
                    notify(edit, site, entry, &SavedReason::SetAside(Trap::Barren));
                }
            });
        }
    }
    if matches!(judgement.ruling, Ruling::Denied(_) | Ruling::SamePage | Ruling::Excluded | Ruling::Barren) {
        // It keeps its place, but works through its other pages as one that sorts, holding up no request.
        edit.recent_mut().is_denying = true;
    }
    if edit.host().queue().lane(lane).is_none() {
        mark_copy_used(edit);
    }
    ration(edit, judgement.cost);
}

/// A page has had its turn under the newest copy, or none is left to have one.
fn mark_copy_used(edit: &mut Edit<'_>) {
    let Some(index) = edit.recent_mut().unused_copy.take() else { return };
    if std::mem::take(&mut edit.recent_mut().is_copy_extended) {
        edit.change_origin(index, Origin::shorten_copy);
    }
}

/// Keeps a hostile robots.txt from taking the scheduler's time from other hosts.
pub(super) fn ration(edit: &mut Edit<'_>, cost: u32) {
    if cost > FAIR_COST {
        let until = edit.now() + Duration::from_nanos(u64::from(cost) * PENALTY);
        edit.pace_mut().pause(until, PauseCause::BackOff);
        // Or its next page would be judged while it sits out.
        edit.recent_mut().is_screened = true;
    }
}

/// Starts a request whose judgement had this cost. `false` if the host's limiter has the last word against it.
pub(crate) fn begin_request(edit: &mut Edit<'_>, fetch: Fetch, cost: u32) -> bool {
    debug_assert!(edit.host().turn() <= edit.now(), "promises 2 and 4");
    debug_assert!(!edit.host().is_ahead_of_store(), "promises 5 and 6");
    if !edit.begin_request() {
        return false;
    }
    if let Fetch::Page(lane, _) = fetch {
        debug_assert!(edit.host().embargoed_until() <= edit.now(), "promise 3");
        edit.recent_mut().last_source = source_of(lane);
        mark_copy_used(edit);
    }
    let recent = edit.recent_mut();
    recent.robots_went_last = matches!(fetch, Fetch::Robots(_) | Fetch::Hop(_));
    (recent.turn_went_last, recent.is_sorted_for_turn) = (fetch == Fetch::Turn, false);
    (recent.swept, recent.may_interrupt_sweep) = (0, false);
    ration(edit, cost);
    true
}
