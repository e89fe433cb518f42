//! What an operator can do to a host.

use std::time::Duration;

use robots_policy::Timestamp;

use super::edit::Edit;
use super::robots::{is_being_given_up, stop_giving_up};
use super::state::Host;
use crate::format::current::{Fate, Kind, NO_RULES, Orders};

/// Zero ends the pause.
pub(crate) fn pause_until(edit: &mut Edit<'_>, paused_until: Timestamp) {
    edit.set_orders(Orders { paused_until, ..edit.host().orders() });
}

pub(crate) fn set_delay(edit: &mut Edit<'_>, delay: Duration) {
    edit.set_orders(Orders { delay, ..edit.host().orders() });
}

pub(crate) fn has_failures(host: &Host) -> bool {
    let queue = host.queue();
    queue.count(Fate::Failed) > 0
        || queue.count(Fate::Unreachable) > 0
        || queue.lanes().iter().any(is_being_given_up)
}

pub(crate) fn retry_failed(edit: &mut Edit<'_>) {
    stop_giving_up(edit);
    edit.begin_sweeps(true, |lane| matches!(lane.kind.fate(), Some(Fate::Failed | Fate::Unreachable)));
}

/// Drops a host's URLs, and keeps its rules, pace and orders.
pub(crate) fn forget_urls(edit: &mut Edit<'_>) {
    edit.forget(false);
}

/// Drops a host's URLs. Returns whether the host itself is gone, which it is unless that would lose something
/// that it or another site is owed.
pub(crate) fn forget(edit: &mut Edit<'_>) -> bool {
    let host = edit.host();
    let is_owed = host.turn() > edit.now()
        || host.pace().record().is_in_flight
        || host.orders() != Orders::default()
        || host.has_embargo()
        || host.awaits_a_hop()
        || host.queue().lanes().iter().any(|lane| lane.key().kind == Kind::RobotsHop);
    if !is_owed {
        let with_files =
            host.origins().filter(|(_, it)| it.access.last_good().is_some_and(|&it| it != NO_RULES));
        for origin in with_files.map(|(index, _)| index).collect::<Vec<_>>() {
            edit.store_robots(origin, None);
        }
    }
    edit.forget(!is_owed);
    !is_owed
}
