//! Holding the saved notice of a duplicate until its twin, the URL that stands for it, is no longer queued.
//!
//! An entry can be reached only at the front of its lane, so the whole lane is checked from time to time.

use super::edit::Edit;
use super::state::Host;
use crate::format::current::{Entry, Fate, Kind, LaneKey, SavedReason};
use crate::seen::{MarkKey, fingerprint};
use crate::url::address::Address;

/// A host has one such lane, whatever the URLs' origins.
pub(super) const DUPLICATES: LaneKey = LaneKey { origin: 0, kind: Kind::Duplicates };

/// A busy host checks no more than so many duplicates for each URL that it settles.
const CHECKS_FOR_EACH_SETTLED: u32 = 4;

/// The twin of the URL of a notice, if the notice is of a duplicate.
pub(super) fn twin<'a>(url: &'a str, reason: &SavedReason<'a>) -> Option<&'a str> {
    match *reason {
        SavedReason::Duplicate => Some(url),
        SavedReason::SamePage(twin) => Some(twin),
        _ => None,
    }
}

pub(super) fn key_of_twin(seed: u64, url: &str, reason: &SavedReason<'_>) -> Option<MarkKey> {
    let twin = Address::parse(twin(url, reason)?).ok()?;
    Some(MarkKey::Url(fingerprint(seed, twin.site, twin.path())))
}

/// Whether a notice must wait for its twin. If the twin's mark has yet to be read, it waits for a check that is due at once.
pub(super) fn must_wait(edit: &mut Edit<'_>, url: &str, reason: &SavedReason<'_>) -> bool {
    let Some(twin) = key_of_twin(edit.seed(), url, reason) else { return false };
    if edit.host().unread_slice(edit.seed(), twin).is_some() {
        edit.recent_mut().settled_since_check = None;
        return true;
    }
    edit.mark(twin).is_some_and(|mark| mark.fate() == Some(Fate::Queued))
}

/// How many notices a host holds.
pub(crate) fn held(host: &Host) -> u32 {
    host.queue().lane(DUPLICATES).map_or(0, |lane| lane.record().len)
}

/// A host that `is_busy` will soon settle more URLs, so its check may wait for those.
pub(super) fn is_check_due(host: &Host, is_busy: bool) -> bool {
    match host.recent().settled_since_check {
        None | Some(u16::MAX) => true,
        Some(0) => false,
        Some(settled) => !is_busy || u32::from(settled) * CHECKS_FOR_EACH_SETTLED >= held(host),
    }
}

pub(super) fn begin_check(edit: &mut Edit<'_>) {
    edit.recent_mut().settled_since_check = Some(0);
    edit.begin_sweeps(false, |lane| lane == DUPLICATES);
}

/// Lets `notice`, the front of the lane, go if its twin is settled.
pub(super) fn check_front(edit: &mut Edit<'_>, notice: &Entry<'_>) {
    let reason = postcard::from_bytes(notice.memo).ok();
    let is_held = reason.is_some_and(|reason| must_wait(edit, notice.path, &reason));
    edit.move_front(DUPLICATES, if is_held { Kind::Duplicates } else { Kind::Notices }, notice);
}
