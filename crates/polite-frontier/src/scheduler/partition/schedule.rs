//! When a partition's cold hosts must come back.

use robots_policy::Timestamp;
use xxhash_rust::xxh3::xxh3_64;

use crate::format::codec::encode;
use crate::format::cold::{ColdRecord, ColdSchedule};
use crate::scheduler::host::plan::Plan;
use crate::scheduler::host::settings::HostSettings;
use crate::scheduler::host::sorting::sorted_by;
use crate::scheduler::host::state::Host;

/// When some cold hosts next have something to do.
#[derive(Clone, Copy)]
pub(super) struct Due {
    pub(super) wake_at: Timestamp,
    /// The same, for what the crawl stays alive for.
    pub(super) awaited_at: Timestamp,
}

impl Due {
    pub(super) const NEVER: Self = Self::at(Timestamp::MAX);

    pub(super) const fn at(time: Timestamp) -> Self {
        Self { wake_at: time, awaited_at: time }
    }

    pub(super) fn min(self, other: Self) -> Self {
        Self { wake_at: self.wake_at.min(other.wake_at), awaited_at: self.awaited_at.min(other.awaited_at) }
    }
}

/// Of all that a host's plan depends on and that stays the same for a run.
pub(super) fn digest(settings: &HostSettings) -> u64 {
    xxh3_64(&encode(&(&settings.politeness, settings.limits, &settings.terms.sites, settings.is_console)))
}

impl ColdSchedule {
    /// For no host.
    pub(super) fn new(settings: &HostSettings) -> Self {
        Self {
            wake_at: Timestamp::MAX,
            awaited_at: Timestamp::MAX,
            priority: None,
            settings: Some(digest(settings)),
            excluded_by: Some(settings.exclusions.version().unwrap_or(0)),
        }
    }

    pub(super) fn add_host(&mut self, host: &Host, plan: &Plan, digest: u64, now: Timestamp) {
        self.wake_at = self.wake_at.min(if plan.step.is_some() { now } else { plan.wake_at });
        self.awaited_at = self.awaited_at.min(plan.awaited_at);
        let priorities = host.queue().lanes().iter().filter_map(|lane| lane.key().kind.priority());
        self.priority = self.priority.max(priorities.max());
        self.settings.take_if(|earlier| *earlier != digest);
        self.excluded_by.take_if(|version| !sorted_by(host, *version));
    }

    pub(super) fn is_behind_exclusion(&self, settings: &HostSettings) -> bool {
        settings.exclusions.version().is_some_and(|version| Some(version) != self.excluded_by)
    }
}

impl ColdRecord {
    /// If the settings are not those that its hosts left under, only they themselves can tell, so they are due at once.
    pub(super) fn due(&self, settings: &HostSettings, digest: u64) -> Due {
        let must_look = self.schedule.settings != Some(digest)
            || self.schedule.is_behind_exclusion(settings)
            || settings.sends_saved_notices && self.figures.notices > 0;
        let ColdSchedule { wake_at, awaited_at, .. } = self.schedule;
        if must_look { Due::at(Timestamp::ZERO) } else { Due { wake_at, awaited_at } }
    }
}
