//! What a host must do before a caller can have a turn at one of its URLs, which is in no queue.

use std::time::Duration;

use robots_policy::{Access, Rules, Standing, Timestamp};

use super::edit::Edit;
use super::plan::AWAITED_RETRIES;
use super::state::Host;
use super::{gate, sorting};
use crate::format::current::{Digest, Kind, LaneKey, NO_RULES, PauseCause, Site};
use crate::scheduler::host::settings::HostSettings;

/// A redirect of a robots.txt that has not ended after this long may have lost the caller who was following it.
const STRANDED_AFTER: Duration = Duration::from_secs(10);
/// After a turn, a queued URL has this long to take the host before the next turn does.
const CHANCE_OF_THE_QUEUE: Duration = Duration::from_millis(50);

/// Where an origin stands for a turn. The host's rest and its pauses come on top.
#[derive(Clone, Copy)]
pub(crate) enum Readiness {
    /// These rules apply.
    Open(Digest),
    /// This origin's robots.txt must be read first.
    Unread(u8),
    /// Its robots.txt has redirected. It is asked for again at this time, if that has not ended.
    Redirected(Timestamp),
    /// A failing robots.txt is next tried at this time. `is_early` says whether that is one of its first retries.
    Embargoed { until: Timestamp, is_early: bool },
    /// It has been given up since the turn began.
    GivenUp,
}

/// Since when a turn has waited: in all, and for a redirect of robots.txt to end.
#[derive(Clone, Copy)]
pub(crate) struct Waited {
    pub(crate) since: Timestamp,
    pub(crate) for_redirect_since: Timestamp,
}

impl Readiness {
    pub(crate) fn of(
        host: &Host,
        index: u8,
        settings: &HostSettings,
        waited: Waited,
        now: Timestamp,
    ) -> Self {
        let (origin, embargo) = (host.origin(index), host.embargoed_until());
        // A host that is embargoed waits for the origin that has caused that.
        let pausing =
            host.origins().find(|(_, it)| embargo > now && it.access.pauses_host_until() == Some(embargo));
        let (index, awaited) = pausing.unwrap_or((index, origin));
        let rules = origin.opening(now.max(embargo), &settings.politeness).filter(|&(at, _)| at <= now);
        let has_failed_meanwhile =
            origin.fault.is_some() && origin.read_at >= waited.since && !origin.awaits_hop;
        let is_due = awaited.access.refresh_at() <= now && !awaited.awaits_hop;
        // Under a last good copy, pages alternate with the retries of robots.txt.
        let page_goes_next = rules.is_some() && host.recent().robots_went_last;
        let stranded_at = waited.for_redirect_since + STRANDED_AFTER;
        match rules {
            _ if has_failed_meanwhile && origin.access.standing(now) == Standing::Stale => Self::GivenUp,
            _ if is_due && !page_goes_next => Self::Unread(index),
            Some((_, rules)) => Self::Open(rules),
            _ if !awaited.awaits_hop => {
                let is_early =
                    matches!(awaited.access, Access::Embargoed { failures: ..=AWAITED_RETRIES, .. });
                Self::Embargoed { until: awaited.access.refresh_at(), is_early }
            }
            _ if stranded_at <= now => Self::Unread(index),
            _ => Self::Redirected(stranded_at),
        }
    }
}

/// The place of an origin among its host's, which is added if it is new. `None` if the host has no room for it.
pub(crate) fn find_or_add_origin(edit: &mut Edit<'_>, site: Site) -> Option<u8> {
    edit.host().find_origin(site).or_else(|| {
        if edit.host().origins().next().is_none() {
            sorting::start_up_to_date(edit);
        }
        // A restart must know of every host that may have had a request.
        edit.hold_until_saved();
        edit.add_origin(site)
    })
}

/// Why an origin was given up.
pub(crate) fn last_answer(host: &Host, origin: u8) -> String {
    host.origin(origin).last_answer()
}

pub(crate) fn first_hop(host: &Host) -> Option<LaneKey> {
    host.queue().lanes().iter().map(|lane| lane.key()).find(|lane| lane.kind == Kind::RobotsHop)
}

/// Whether the host's delay was read for another agent, and so is not that of these rules.
pub(crate) fn has_wrong_delay(host: &Host, origin: u8, digest: Digest, rules: &Rules) -> bool {
    digest != NO_RULES && !host.origin(origin).has_delay_of(rules)
}

pub(crate) fn adopt_delay(edit: &mut Edit<'_>, origin: u8, rules: &Rules) {
    edit.change_origin(origin, |origin| origin.adopt_delay(rules));
}

/// For a turn that was denied by a check of this cost.
pub(crate) fn charge_for_denial(edit: &mut Edit<'_>, cost: u32) {
    gate::ration(edit, cost);
}

/// Until when the next turn leaves the host to its queue, if that has something to fetch.
pub(crate) fn left_to_queue_until(host: &Host) -> Timestamp {
    if host.recent().turn_went_last { host.turn() + CHANCE_OF_THE_QUEUE } else { Timestamp::ZERO }
}

/// Keeps whoever owns the host next from sending it a request while another node may still use its lease.
pub(crate) fn lend(edit: &mut Edit<'_>, expiry: Timestamp) {
    let (delay, _) = edit.host().delay(edit.settings());
    let pace = edit.host().pace().record();
    if pace.pause_cause == PauseCause::Lent || pace.paused_until <= edit.now() {
        edit.pace_mut().pause(expiry + delay, PauseCause::Lent);
    }
}

pub(crate) fn end_loan(edit: &mut Edit<'_>) {
    edit.pace_mut().end_loan();
}
