//! What a host should do next, and when. This is where the gate, the pace and the embargo meet.

use std::cmp::Reverse;
use std::time::Duration;

use robots_policy::{Access, Standing, Timestamp};

use super::host::{Digest, Host, NO_RULES, Origin};
use crate::record::{Fate, Kind, LaneKey};
use crate::settings::Settings;

/// Only this many retries of a failing robots.txt keep a crawl alive.
const AWAITED_RETRIES: u16 = 3;

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    /// File the front of this lane anew.
    Sweep(LaneKey),
    /// Fetch this origin's robots.txt.
    Robots(u8),
    /// Fetch the hop at the front of this lane.
    Errand(LaneKey),
    /// Judge the page at the front of this lane by these rules and, if it is the host's turn, lease it.
    Page(LaneKey, Digest),
}

pub(super) struct Plan {
    /// What can be done now.
    pub(super) step: Option<Step>,
    /// The highest priority among its pages.
    pub(super) priority: i8,
    /// When there is next something to do.
    pub(super) wake_at: Timestamp,
    /// The same, leaving out retries that the crawl does not stay alive for.
    pub(super) awaited_at: Timestamp,
}

impl Plan {
    fn wake(&mut self, at: Timestamp, awaited: bool) {
        self.wake_at = self.wake_at.min(at);
        if awaited {
            self.awaited_at = self.awaited_at.min(at);
        }
    }
}

impl Origin {
    /// The first time from `from` at which pages may go without a new robots.txt, and under which rules.
    pub(super) fn opening(&self, from: Timestamp, settings: &Settings) -> Option<(Timestamp, Digest)> {
        match self.access.standing(from) {
            Standing::Fresh(&rules) | Standing::LastGood(&rules) => Some((from, rules)),
            Standing::Paused { until } => self.opening(until, settings).filter(|_| until > from),
            Standing::Unreachable if settings.conduct.allow_when_unreachable => Some((from, NO_RULES)),
            Standing::Unreachable | Standing::Stale => None,
        }
    }
}

impl Host {
    /// Until when a 5xx or 429 from one origin's robots.txt pauses them all.
    pub(super) fn embargoed_until(&self) -> Timestamp {
        self.profile
            .origins
            .iter()
            .filter_map(|origin| origin.access.pauses_host_until())
            .max()
            .unwrap_or_default()
    }

    pub(super) fn is_at_page_limit(&self, settings: &Settings) -> bool {
        settings
            .max_pages_per_host
            .is_some_and(|most| self.count(Fate::Done).saturating_add(self.count(Fate::Failed)) >= most)
    }

    pub(super) fn plan(&self, now: Timestamp, settings: &Settings) -> Plan {
        let mut plan =
            Plan { step: None, priority: i8::MIN, wake_at: Timestamp::MAX, awaited_at: Timestamp::MAX };
        let turn = self.turn().max(now);
        let embargo = self.embargoed_until();
        let may_lease = !self.is_at_page_limit(settings);
        let (mut sweep, mut robots, mut page) = (None, None, None);
        let mut consider_robots = |index: u8, origin: &Origin, plan: &mut Plan| {
            let (at, awaited) = match origin.access {
                _ if origin.awaits_hop => return,
                Access::Embargoed { retry_at, failures, .. } => {
                    (retry_at, failures <= AWAITED_RETRIES || retry_at <= now)
                }
                _ => (origin.access.refresh_at().max(embargo), true),
            };
            plan.wake(at.max(turn), awaited);
            if at <= now {
                robots = robots.or(Some(Step::Robots(index)));
            }
        };
        let mut errand = None;
        for lane in &self.lanes {
            let due = match lane.key.kind {
                _ if lane.to_sweep > 0 => now,
                Kind::Later(_) => lane.earliest,
                Kind::Settled(Fate::Done) => lane.earliest + settings.revisit_after.unwrap_or(Duration::MAX),
                Kind::Settled(_) => continue,
                Kind::Errand => {
                    plan.wake(turn, true);
                    errand = Some(Step::Errand(lane.key));
                    continue;
                }
                Kind::Ready(priority) if may_lease => {
                    plan.priority = plan.priority.max(priority);
                    let origin = self.origin(lane.key.origin);
                    consider_robots(lane.key.origin, origin, &mut plan);
                    if let Some((at, _)) = origin.opening(turn.max(embargo), settings) {
                        plan.wake(at, true);
                    }
                    if let Some((_, rules)) =
                        origin.opening(now.max(embargo), settings).filter(|(at, _)| *at <= now)
                    {
                        let order = (
                            priority,
                            Reverse(lane.key.origin.wrapping_sub(self.last_origin).wrapping_sub(1)),
                        );
                        if page.is_none_or(|(best, _)| order > best) {
                            page = Some((order, Step::Page(lane.key, rules)));
                        }
                    }
                    continue;
                }
                Kind::Ready(_) => continue,
            };
            plan.wake(due.max(now), true);
            if due <= now {
                sweep = sweep.or(Some(Step::Sweep(lane.key)));
            }
        }
        if embargo > now && may_lease && self.count(Fate::Queued) > 0 {
            // An origin that pauses the others is retried for their sake, even with no pages of its own.
            for (index, origin) in
                self.origins().filter(|(_, origin)| origin.access.pauses_host_until().is_some())
            {
                consider_robots(index, origin, &mut plan);
            }
        }
        let (robots, page) = (robots.or(errand), page.map(|(_, step)| step));
        if page.is_none() && plan.priority == i8::MIN {
            plan.priority = 0;
        }
        plan.step = sweep.or(match turn <= now {
            // A denied page costs no delay, so the next one is judged without waiting for the turn.
            false => page.filter(|_| !self.screened),
            // They alternate, or a long delay would leave every turn to robots.txt.
            true if self.robots_went_last => page.or(robots),
            true => robots.or(page),
        });
        plan
    }
}
