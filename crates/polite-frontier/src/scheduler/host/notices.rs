//! Saying that a URL will not be fetched: at once, or by a notice that is saved until it is acknowledged.

use super::duplicates::{self, DUPLICATES};
use super::edit::Edit;
use crate::format::codec::encode;
use crate::format::current::{Arrival, Entry, Kind, LaneKey, SavedReason, Site};
use crate::scheduler::notices::notice::{Notice, Reason};
use crate::scheduler::notices::queues::NoticeQueues;

/// A host has one such lane, whatever the URLs' origins.
pub(super) const NOTICES: LaneKey = LaneKey { origin: 0, kind: Kind::Notices };

fn notice(url: String, entry: &Entry<'_>, reason: &SavedReason<'_>) -> Notice {
    Notice { reason: Reason::of(reason, &url), url, depth: entry.depth, data: entry.data.to_vec() }
}

pub(super) fn notify(edit: &mut Edit<'_>, site: Site, entry: &Entry<'_>, reason: &SavedReason<'_>) {
    let (host, notices) = edit.host_and_notices();
    let url = || site.url(host.name(), entry.path);
    let is_always_saved = entry.is_tracked || matches!(reason, SavedReason::Excluded);
    if is_always_saved || notices.post_notice(|| notice(url(), entry, reason)) {
        let url = url();
        save(edit, &url, entry, reason);
    }
}

/// For an arrival that is known to be a duplicate without its host, and is not tracked.
pub(crate) fn post_duplicate(notices: &mut NoticeQueues, Arrival { host, site, entry, .. }: &Arrival<'_>) {
    notices.post_notice(|| notice(site.url(host, entry.path), entry, &SavedReason::Duplicate));
}

pub(super) fn save(edit: &mut Edit<'_>, url: &str, entry: &Entry<'_>, reason: &SavedReason<'_>) {
    let memo = &encode(reason);
    let is_held = edit.settings().holds_duplicates && duplicates::must_wait(edit, url, reason);
    edit.push(
        if is_held { DUPLICATES } else { NOTICES },
        None,
        &Entry { path: url, depth: entry.depth, data: entry.data, memo, ..Entry::default() },
    );
}

/// Sends out the notice at the front of the lane, if that is loaded.
pub(super) fn send_next(edit: &mut Edit<'_>) {
    edit.with_front(NOTICES, |edit, entry| {
        let unreadable = SavedReason::Failed("its reason could not be read back");
        let reason = postcard::from_bytes(entry.memo).unwrap_or(unreadable);
        let duplicate_of = duplicates::twin(entry.path, &reason).map(str::to_owned);
        edit.recent_mut().is_notice_out = true;
        let (host, notices) = edit.host_and_notices();
        notices.saved().send(host.name(), notice(entry.path.to_owned(), entry, &reason), duplicate_of);
    });
}

/// Drops the notice that is out. The next follows at once, even while the host has a request in flight.
pub(crate) fn acknowledge(edit: &mut Edit<'_>, is_being_handed_over: bool) {
    if !std::mem::take(&mut edit.recent_mut().is_notice_out) {
        return;
    }
    if edit.host().queue().front(NOTICES).is_none() {
        return edit.sweep_front_away(NOTICES);
    }
    edit.pop(NOTICES);
    if edit.settings().sends_saved_notices && !is_being_handed_over {
        send_next(edit);
    }
}

/// For when nobody is left who could acknowledge the notice that is out.
pub(crate) fn take_back(edit: &mut Edit<'_>) {
    edit.recent_mut().is_notice_out = false;
}
