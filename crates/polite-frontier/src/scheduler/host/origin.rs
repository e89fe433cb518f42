//! What follows from the state of one origin's robots.txt.

use std::time::Duration;

use robots_policy::{Access, Rules, Standing, Timestamp};

use crate::format::current::{Digest, NO_RULES, Origin, Politeness, Site};

impl Origin {
    pub(crate) fn new(site: Site) -> Self {
        Self {
            site,
            access: Access::Unknown,
            delay: Timestamp::ZERO,
            delay_line: 0,
            read_at: Timestamp::ZERO,
            status: 0,
            fault: None,
            has_answered: false,
            awaits_hop: false,
        }
    }

    pub(super) fn delay(&self) -> Duration {
        self.delay - Timestamp::ZERO
    }

    pub(super) fn has_delay_of(&self, rules: &Rules) -> bool {
        self.delay == Timestamp::ZERO + rules.delay().unwrap_or_default()
    }

    pub(super) fn adopt_delay(&mut self, rules: &Rules) {
        self.delay = Timestamp::ZERO + rules.delay().unwrap_or_default();
        self.delay_line = rules.delay_line().unwrap_or(0);
    }

    pub(super) fn is_embargoed(&self) -> bool {
        matches!(self.access, Access::Embargoed { .. })
    }

    pub(super) fn has_been_asked(&self) -> bool {
        self.read_at != Timestamp::ZERO || self.awaits_hop
    }

    pub(super) fn last_answer(&self) -> String {
        self.fault.as_deref().map_or_else(|| format!("HTTP {}", self.status), str::to_owned)
    }

    /// The first time from `from` at which pages may go without a new robots.txt, and under which rules.
    pub(super) fn opening(&self, from: Timestamp, politeness: &Politeness) -> Option<(Timestamp, Digest)> {
        match self.access.standing(from) {
            Standing::Fresh(&rules) | Standing::LastGood(&rules) => Some((from, rules)),
            Standing::Paused { until } if until > from => self.opening(until, politeness),
            Standing::Unreachable if politeness.allow_when_unreachable => Some((from, NO_RULES)),
            Standing::Paused { .. } | Standing::Unreachable | Standing::Stale => None,
        }
    }

    /// Gives a copy the shortest lifetime that a `max-age` can.
    pub(super) fn shorten_copy(&mut self) {
        if let Access::Known { rules, .. } = self.access {
            self.access.succeed(rules, self.read_at, Some(Duration::ZERO));
        }
    }

    /// Makes a copy stale if it was read before `time`.
    pub(super) fn distrust_before(&mut self, time: Timestamp) {
        if let Access::Known { until, .. } = &mut self.access
            && self.read_at < time
        {
            *until = time.min(*until);
        }
    }

    pub(super) fn move_times(&mut self, moved: impl Fn(Timestamp) -> Timestamp) {
        self.read_at = moved(self.read_at);
        match &mut self.access {
            Access::Unknown => {}
            Access::Known { until, .. } => *until = moved(*until),
            Access::Embargoed { since, retry_at, .. } => {
                *since = moved(*since);
                *retry_at = moved(*retry_at);
            }
        }
    }
}
