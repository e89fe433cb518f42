//! Saying what is known of a host, and why it waits.

use std::time::Duration;

use robots_policy::{Access, Standing, Timestamp};

use super::plan::page_limit;
use super::state::Host;
use crate::clock::Reading;
use crate::format::current::{Fate, Kind, Origin, PauseCause};
use crate::scheduler::host::settings::HostSettings;
use crate::scheduler::report::{Counts, Hold, HostReport, OriginReport, RobotsState, UrlState};

/// What holds a host's pages back, and when the next may go.
#[derive(Clone, Copy)]
pub(crate) struct Outlook {
    pub(crate) hold: Option<Hold>,
    pub(crate) next_fetch: Timestamp,
}

impl Outlook {
    pub(crate) fn of(
        host: &Host,
        settings: &HostSettings,
        domain_limit: Option<Hold>,
        now: Timestamp,
    ) -> Self {
        if host.is_damaged() {
            return Self { hold: Some(Hold::Damaged), next_fetch: Timestamp::MAX };
        }
        let (pace, queue) = (host.pace().record(), host.queue());
        let pause = hold_of(pace.pause_cause);
        let embargo = if queue.count(Fate::Queued) > 0 { host.embargoed_until() } else { now };
        let has_revisits = queue.lanes().iter().any(|lane| matches!(lane.key().kind, Kind::Revisit(_)));
        let limit = page_limit(host, settings, domain_limit).filter(|_| !has_revisits);
        let holds = [(pace.rested_at, Hold::Delay), (pace.paused_until, pause), (embargo, Hold::Embargo)]
            .into_iter()
            .chain(limit.map(|limit| (Timestamp::MAX, limit)))
            .chain(first_opening(host, settings, now));
        let (until, hold) = holds.max_by_key(|&(until, _)| until).unwrap_or((now, Hold::Delay));
        // An operator who has paused a host wants to see that, whatever else holds it.
        match host.orders().paused_until {
            paused if paused > now => Self { hold: Some(Hold::Operator), next_fetch: paused.max(until) },
            _ => Self { hold: (until > now).then_some(hold), next_fetch: until.max(now) },
        }
    }

    /// An embargo may end at any moment, so it gives no least time.
    pub(crate) fn has_fetchable_urls(self, host: &Host) -> bool {
        let has_no_end = self.next_fetch == Timestamp::MAX || self.hold == Some(Hold::Embargo);
        !has_no_end && host.queue().count(Fate::Queued) > 0
    }

    /// When the hold may end or become another, by the passing of time alone.
    pub(crate) fn changes_at(self, host: &Host, now: Timestamp) -> Timestamp {
        // An embargo has several deadlines, and few hosts have one.
        let embargo = if host.has_embargo() { now + Duration::from_secs(1) } else { Timestamp::MAX };
        let times = [self.next_fetch, host.orders().paused_until, embargo];
        times.into_iter().filter(|&time| time > now).min().unwrap_or(Timestamp::MAX)
    }
}

pub(crate) fn hold_of(cause: PauseCause) -> Hold {
    match cause {
        PauseCause::BackOff => Hold::BackOff,
        PauseCause::RetryAfter => Hold::RetryAfter,
        PauseCause::OwnTrouble => Hold::OwnTrouble,
        PauseCause::Challenge => Hold::Challenge,
        PauseCause::Refusals => Hold::Refusals,
        PauseCause::Repair => Hold::Repair,
        PauseCause::Lent => Hold::Delay,
    }
}

/// When the first lane with pages opens, and what holds it until then.
fn first_opening(host: &Host, settings: &HostSettings, now: Timestamp) -> Option<(Timestamp, Hold)> {
    let lanes = host.queue().lanes().iter().filter(|lane| lane.key().kind.fate() == Some(Fate::Queued));
    let openings = lanes.map(|lane| {
        let origin = host.origin(lane.key().origin);
        match (lane.key().kind, origin.opening(now, &settings.politeness)) {
            (Kind::Later(_), _) => (lane.record().earliest, Hold::NotBefore),
            (_, Some((at, _))) => (at, Hold::Embargo),
            (_, None) if origin.is_embargoed() => (Timestamp::MAX, Hold::Embargo),
            (_, None) if origin.awaits_hop => (Timestamp::MAX, Hold::RobotsRedirect),
            (_, None) => (now, Hold::Delay),
        }
    });
    openings.min_by_key(|&(at, _)| at)
}

/// The least time that a host's queue will take once its next page has gone.
pub(crate) fn time_after_next_fetch(host: &Host, settings: &HostSettings) -> Duration {
    let took = Duration::from_millis(host.pace().record().last_took.into());
    let each = host.delay(settings).0.saturating_add(took);
    each.saturating_mul(host.queue().count(Fate::Queued).saturating_sub(1))
}

/// `count` gives the number of URLs that have a fate.
pub(crate) fn counts(count: impl Fn(Fate) -> u64) -> Counts {
    Counts {
        queued: count(Fate::Queued),
        done: count(Fate::Done),
        denied: count(Fate::Denied),
        failed: count(Fate::Failed) + count(Fate::Unreachable),
        folded: count(Fate::Folded),
        set_aside: count(Fate::SetAside),
    }
}

pub(crate) fn state_of(fate: Fate) -> UrlState {
    match fate {
        Fate::Queued => UrlState::Queued,
        Fate::Done => UrlState::Done,
        Fate::Denied => UrlState::Denied,
        Fate::Failed | Fate::Unreachable => UrlState::Failed,
        Fate::Folded => UrlState::Folded,
        Fate::SetAside => UrlState::SetAside,
    }
}

pub(crate) fn host_report(
    host: &Host,
    settings: &HostSettings,
    outlook: Outlook,
    time: Reading,
) -> HostReport {
    let (delay, delay_source) = host.delay(settings);
    HostReport {
        name: host.name().to_owned(),
        urls: counts(|fate| host.queue().count(fate).into()),
        delay,
        delay_source,
        in_flight: host.pace().record().is_in_flight,
        hold: outlook.hold,
        next_fetch: (outlook.next_fetch != Timestamp::MAX).then(|| time.to_wall(outlook.next_fetch)),
        origins: host.origins().map(|(_, origin)| origin_report(host, origin, time)).collect(),
    }
}

fn origin_report(host: &Host, origin: &Origin, time: Reading) -> OriginReport {
    let is_unread = origin.access == Access::Unknown;
    OriginReport {
        origin: origin.site.url(host.name(), ""),
        robots: match origin.access.standing(time.now) {
            Standing::Stale if is_unread => RobotsState::Unread,
            Standing::Stale => RobotsState::Stale,
            Standing::Fresh(_) => RobotsState::Fresh,
            Standing::Paused { until } => RobotsState::Embargoed(time.to_wall(until)),
            Standing::LastGood(_) => RobotsState::LastGood,
            Standing::Unreachable => RobotsState::Unreachable,
        },
        last_answer: (origin.read_at != Timestamp::ZERO)
            .then(|| (time.to_wall(origin.read_at), origin.last_answer())),
        refresh_at: (!is_unread).then(|| time.to_wall(origin.access.refresh_at())),
    }
}
