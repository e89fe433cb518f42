//! Taking a URL in: as new, revived, a duplicate or refused.

use robots_policy::Standing;

use super::edit::Edit;
use super::notices::{self, notify};
use super::queue::queued_lane;
use super::stale::compact_if_stale;
use super::{revisit, robots, sorting};
use crate::format::codec::{encode, frames};
use crate::format::current::{Arrival, Entry, Fate, Kind, LaneKey, SavedReason, Site, Source, Trap};
use crate::seen::{Mark, MarkKey};
use crate::url::refusal::Refusal;

/// A new hop is compared with so many that are queued. Thousands of sites may redirect to one.
const HOPS_COMPARED: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Admission {
    New,
    Duplicate,
    /// Saved for its host, which will tell what it is. That is cold, is another node's, or has yet to read its mark.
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

/// Marks the number of a tracked request, and returns whether it is new.
fn take_id(edit: &mut Edit<'_>, id: u64) -> bool {
    let is_new = edit.mark(MarkKey::Id(id)).is_none();
    if is_new {
        edit.set_count(MarkKey::Id(id), 1);
    }
    is_new
}

/// `None` if the origin is new, and the host has no room for it.
fn find_or_add_origin(edit: &mut Edit<'_>, site: Site) -> Option<u8> {
    edit.host().find_origin(site).or_else(|| edit.add_origin(site))
}

/// Saves an arrival whose marks have yet to be read. The host takes it in later, as it sweeps that lane.
pub(crate) fn postpone(edit: &mut Edit<'_>, arrival: &Arrival<'_>) {
    let origin = find_or_add_origin(edit, arrival.site);
    let lane = LaneKey { origin: origin.unwrap_or(0), kind: Kind::Arriving };
    edit.push(lane, None, &Entry { memo: &encode(arrival), ..arrival.entry });
}

/// The arrival that an entry of the lane of [postponed](postpone) ones holds.
pub(crate) fn postponed<'a>(entry: &Entry<'a>) -> Option<Arrival<'a>> {
    postcard::from_bytes(entry.memo).ok()
}

fn enqueue(edit: &mut Edit<'_>, arrival: &Arrival<'_>) -> Admission {
    let &Arrival { site, source, ref entry, .. } = arrival;
    let Some(origin) = find_or_add_origin(edit, site) else {
        return Admission::Refused(Refusal::TooManyOrigins);
    };
    if source == Source::RobotsHop {
        let lane = LaneKey { origin, kind: Kind::RobotsHop };
        if !has_hop(edit, lane, entry) {
            edit.push(lane, None, entry);
        }
        return Admission::New;
    }
    let fingerprint = edit.fingerprint(origin, entry.path);
    let history = arrival.modified.and_then(|modified| revisit::take_claim(edit, fingerprint, modified));
    let entry = &Entry { history, ..*entry };
    let is_blocked = edit.settings().exclusions.blocks(edit.host().name(), entry.path);
    match edit.mark(MarkKey::Url(fingerprint)) {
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

/// Whether the same hop of the same fetch is near the front of its lane, as when a turn has asked for a robots.txt again.
fn has_hop(edit: &Edit<'_>, lane: LaneKey, hop: &Entry<'_>) -> bool {
    edit.host().queue().lane(lane).is_some_and(|lane| {
        let (hop, mut queued) =
            (encode(hop), lane.front().into_iter().chain(frames(lane.tail()).take(HOPS_COMPARED)));
        queued.any(|other| other == hop)
    })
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

/// Whether an arrival is a shorter way to a page that has `mark`. `depth` looks up its [`MarkKey::Depth`].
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
    let depth = || edit.mark(MarkKey::Depth(fingerprint));
    if edit.settings().follows_shorter_ways && is_a_shorter_way(arrival, mark, depth) {
        return true;
    }
    match revival(arrival, mark.fate()) {
        Revival::Yes => true,
        Revival::No => false,
        Revival::IfCookieGate => edit.count(MarkKey::CookieGate(fingerprint)) > 0,
        Revival::IfRulesAreStale => edit.host().origin(origin).access.standing(edit.now()) == Standing::Stale,
    }
}

/// Counts one more query on a path, unless it has had its share.
fn count_query(edit: &mut Edit<'_>, origin: u8, path: &str) -> bool {
    let Some(most) = edit.settings().max_queries_per_path else { return true };
    let Some((path, _)) = path.split_once('?') else { return true };
    let key = MarkKey::Queries(edit.fingerprint(origin, path));
    let queries = edit.count(key);
    if queries < most {
        edit.set_count(key, queries + 1);
    }
    queries < most
}
