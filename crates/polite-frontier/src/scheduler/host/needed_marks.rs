//! Which marks each step of a host may ask for. A large host reads their slices first, so no step waits for the store.
//!
//! A slice that has been read stays for as long as its host is in memory. So what is read before a page is leased still
//! holds when the page is settled.

use robots_policy::Rules;

use super::state::Host;
use super::{barren, duplicates, intake};
use crate::format::current::{Arrival, Entry, Kind, LaneKey, Source};
use crate::seen::{MarkKey, Slice, fingerprint};

/// The first slice that must be read before an arrival can be admitted.
pub(crate) fn for_arrival(host: &Host, seed: u64, arrival: &Arrival<'_>) -> Option<Slice> {
    if host.seen().is_all_read() || arrival.source == Source::RobotsHop {
        return None;
    }
    let (entry, of_path) = (&arrival.entry, |path| fingerprint(seed, arrival.site, path));
    let (url, is_a_link) = (of_path(entry.path), arrival.source == Source::Link);
    let keys = [
        Some(MarkKey::Url(url)),
        Some(MarkKey::Depth(url)),
        arrival.id.map(MarkKey::Id),
        arrival.modified.map(|_| MarkKey::Claim(url)),
        (entry.hops > 0).then_some(MarkKey::CookieGate(url)),
        entry.path.split_once('?').filter(|_| is_a_link).map(|(path, _)| MarkKey::Queries(of_path(path))),
    ];
    keys.into_iter().flatten().find_map(|key| host.unread_slice(seed, key))
}

/// The first slice that must be read before `entry`, the front of `lane`, can be filed anew.
pub(crate) fn for_sweep(host: &Host, seed: u64, lane: LaneKey, entry: &Entry<'_>) -> Option<Slice> {
    match lane.kind {
        Kind::Arriving => for_arrival(host, seed, &intake::postponed(entry)?),
        Kind::Duplicates => {
            let twin = duplicates::key_of_twin(seed, entry.path, &postcard::from_bytes(entry.memo).ok()?);
            host.unread_slice(seed, twin?)
        }
        Kind::RobotsHop | Kind::Notices => None,
        _ => {
            let url = host.fingerprint(seed, lane.origin, entry.path);
            [MarkKey::Url(url), MarkKey::Claim(url)].into_iter().find_map(|key| host.unread_slice(seed, key))
        }
    }
}

/// The first slice that must be read before a page can be judged by `rules`, leased and settled.
pub(crate) fn for_page(host: &Host, seed: u64, origin: u8, page: &Entry<'_>, rules: &Rules) -> Option<Slice> {
    if host.seen().is_all_read() {
        return None;
    }
    let url = host.fingerprint(seed, origin, page.path);
    let twin = rules.reduce(page.path).url.map(|twin| MarkKey::Url(host.fingerprint(seed, origin, &twin)));
    let keys = [MarkKey::Url(url), MarkKey::Depth(url), MarkKey::CookieGate(url)].into_iter().chain(twin);
    keys.chain(barren::needed_marks(page)).find_map(|key| host.unread_slice(seed, key))
}
