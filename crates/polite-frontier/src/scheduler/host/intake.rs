//! Taking a URL in: as new, revived, a duplicate or refused.

use robots_policy::Standing;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::edit::Edit;
use super::notices::{self, notify};
use super::queue::queued_lane;
use super::sweep::compact_if_stale;
use super::{revisit, robots, sorting};
use crate::format::current::{Arrival, Entry, Fate, Kind, LaneKey, SavedReason, Source, Trap};
use crate::seen::Mark;
use crate::url::refusal::Refusal;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Admission {
    New,
    Duplicate,
    /// Saved for its host, which is cold or is another node's, and which will tell what it is.
    Forwarded,
    Refused(Refusal),
}

pub(crate) fn admit(edit: &mut Edit<'_>, arrival: &Arrival<'_>) -> Admission {
    let Arrival { site, source, entry, .. } = arrival;
    if edit.host().origins().next().is_none() {
        edit.add_origin(*site);
        sorting::start_up_to_date(edit);
    }
    if arrival.id.is_some_and(|id| !take_id(edit, id)) {
        return Admission::Duplicate;
    }
    if let Some(code) = arrival.refusal {
        notices::save(edit, entry.path, entry, &SavedReason::Refused(code));
        return Admission::Refused(Refusal::of_code(code, entry.path));
    }
    let admission = enqueue(edit, arrival);
    match (admission, source) {
        (Admission::New | Admission::Forwarded, _) | (_, Source::RobotsHop) => {}
        (Admission::Duplicate, Source::Link) if !entry.is_tracked => {}
        (Admission::Duplicate, _) => notify(edit, *site, entry, &SavedReason::Duplicate),
        (Admission::Refused(refusal), _) => notify(edit, *site, entry, &SavedReason::Refused(refusal.code())),
    }
    admission
}

pub(crate) fn fingerprint_of_id(id: u64, seed: u64) -> u64 {
    xxh3_64_with_seed(&id.to_le_bytes(), seed)
}

/// Marks the number of a tracked request, and returns whether it is new.
fn take_id(edit: &mut Edit<'_>, id: u64) -> bool {
    let key = fingerprint_of_id(id, edit.seed());
    let is_new = edit.host().mark(key).is_none();
    if is_new {
        edit.mark(key, Mark::tally(1));
    }
    is_new
}

fn enqueue(edit: &mut Edit<'_>, arrival: &Arrival<'_>) -> Admission {
    let &Arrival { site, source, ref entry, .. } = arrival;
    let Some(origin) = edit.host().find_origin(site).or_else(|| edit.add_origin(site)) else {
        return Admission::Refused(Refusal::TooManyOrigins);
    };
    if source == Source::RobotsHop {
        edit.push(LaneKey { origin, kind: Kind::RobotsHop }, None, entry);
        return Admission::New;
    }
    let fingerprint = edit.host().fingerprint(edit.seed(), origin, entry.path);
    let history = arrival.modified.and_then(|modified| revisit::take_claim(edit, fingerprint, modified));
    let entry = &Entry { history, ..*entry };
    let is_blocked = edit.settings().blocks(edit.host().name(), entry.path);
    match edit.host().mark(fingerprint) {
        None if is_blocked => set_aside_as_blocked(edit, origin, entry),
        Some(_) if is_blocked => return Admission::Duplicate,
        None if source == Source::Link && !count_query(edit, origin, entry.path) => {
            return Admission::Refused(Refusal::TooManyQueries);
        }
        None => match arrival.trap {
            Some(trap) => set_aside(edit, origin, trap, entry),
            None => edit.push(LaneKey { origin, kind: queued_lane(entry, edit.now()) }, None, entry),
        },
        Some(mark) if is_revived(edit, origin, fingerprint, mark, arrival) => {
            let is_counted = mark.fate().is_some_and(Fate::is_counted);
            let entry = Entry { generation: mark.number() + 1, is_counted, ..*entry };
            edit.push(LaneKey { origin, kind: queued_lane(&entry, edit.now()) }, mark.fate(), &entry);
            compact_if_stale(edit);
        }
        Some(mark) => {
            if mark.fate() == Some(Fate::Queued) && source != Source::Link {
                // Had it failed already, this would have revived it.
                robots::stop_giving_up(edit);
            }
            if mark.fate() == Some(Fate::Queued) && arrival.trap.is_none() {
                sorting::raise(edit, fingerprint, mark, entry);
            }
            return Admission::Duplicate;
        }
    }
    Admission::New
}

fn set_aside(edit: &mut Edit<'_>, origin: u8, trap: Trap, entry: &Entry<'_>) {
    let aside = Entry { time: edit.now().into(), failure: &trap.to_string(), ..*entry };
    edit.push(LaneKey { origin, kind: Kind::SetAside(trap) }, None, &aside);
    notify(edit, edit.host().origin(origin).site, entry, &SavedReason::SetAside(trap));
}

fn set_aside_as_blocked(edit: &mut Edit<'_>, origin: u8, entry: &Entry<'_>) {
    let time = edit.now().max(entry.time.into()).into();
    edit.push(
        LaneKey { origin, kind: Kind::Excluded },
        None,
        &Entry { time, failure: sorting::BLOCKED, ..*entry },
    );
    notify(edit, edit.host().origin(origin).site, entry, &SavedReason::Blocked);
}

/// Where it is marked whether the URL with this fingerprint is a redirect that sets cookies.
pub(super) fn cookie_gate(fingerprint: u64) -> u64 {
    fingerprint.rotate_left(1)
}

/// Whether a known URL is queued again.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Revival {
    Yes,
    No,
    /// The site may send us there for a cookie, which a restart or its expiry has cost us.
    IfCookieGate,
    /// Nothing else would make the rules be read again, if no other URL is queued.
    IfRulesAreStale,
}

/// For an arrival of a URL that has this fate.
pub(crate) fn revival(Arrival { source, trap, entry, .. }: &Arrival<'_>, fate: Option<Fate>) -> Revival {
    let shows_no_trap = trap.is_none() && entry.lineage.is_none_or(|lineage| lineage.repeats == 0);
    match (source, fate) {
        // A way to it that shows no sign of a trap is as good as an operator's word.
        (_, Some(Fate::SetAside)) if shows_no_trap => Revival::Yes,
        (_, Some(Fate::Queued | Fate::SetAside)) => Revival::No,
        (Source::Link, Some(Fate::Done)) if entry.hops > 0 => Revival::IfCookieGate,
        (Source::Link, _) => Revival::No,
        (Source::Again, _) | (_, Some(Fate::Unreachable)) => Revival::Yes,
        (_, Some(Fate::Denied)) => Revival::IfRulesAreStale,
        _ => Revival::No,
    }
}

/// Where the depth is marked that the page with this fingerprint was fetched with, if it depends on that.
pub(crate) fn depth_key(fingerprint: u64) -> u64 {
    fingerprint.rotate_left(3)
}

/// Whether an arrival is a shorter way to a page that has `mark`. `depth` looks up its [`depth_key`].
pub(crate) fn is_a_shorter_way(
    arrival: &Arrival<'_>,
    mark: Mark,
    depth: impl FnOnce() -> Option<Mark>,
) -> bool {
    mark.fate() == Some(Fate::Done)
        && arrival.trap.is_none()
        && depth().is_some_and(|depth| arrival.entry.depth < depth.number())
}

fn is_revived(edit: &Edit<'_>, origin: u8, fingerprint: u64, mark: Mark, arrival: &Arrival<'_>) -> bool {
    let depth = || edit.host().mark(depth_key(fingerprint));
    if edit.settings().follows_shorter_ways && is_a_shorter_way(arrival, mark, depth) {
        return true;
    }
    match revival(arrival, mark.fate()) {
        Revival::Yes => true,
        Revival::No => false,
        Revival::IfCookieGate => {
            edit.host().mark(cookie_gate(fingerprint)).is_some_and(|mark| mark.number() > 0)
        }
        Revival::IfRulesAreStale => edit.host().origin(origin).access.standing(edit.now()) == Standing::Stale,
    }
}

/// Counts one more query on a path, unless it has had its share.
fn count_query(edit: &mut Edit<'_>, origin: u8, path: &str) -> bool {
    let Some(most) = edit.settings().max_queries_per_path else { return true };
    let Some((path, _)) = path.split_once('?') else { return true };
    // The complement keeps the tally apart from the mark of the path as a URL.
    let tally = !edit.host().fingerprint(edit.seed(), origin, path);
    let queries = edit.host().mark(tally).map_or(0, Mark::number);
    if queries < most {
        edit.mark(tally, Mark::tally(queries + 1));
    }
    queries < most
}
