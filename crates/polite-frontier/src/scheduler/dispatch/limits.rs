//! The limits of the whole crawl: its slots, the share of them that one health or domain may take, and its rate.
//!
//! A slot is room for one request. A request that hangs cannot be taken back, so slots are kept free
//! beforehand, and only for as many hosts as could use them.

use std::num::NonZeroU32;
use std::time::Duration;

use governor::Quota;
use robots_policy::Timestamp;

use super::domains::Domain;
use super::seat::{Place, Seat, recount};
use crate::format::current::Health;
use crate::scheduler::limiter::{LONGEST_PERIOD, Limiter, LimiterClock};

#[derive(Clone, Copy, Debug)]
pub(crate) struct DispatchSettings {
    pub(crate) lease_time: Duration,
    pub(crate) max_in_flight: Option<u32>,
    pub(crate) has_resolver: bool,
}

impl Default for DispatchSettings {
    fn default() -> Self {
        Self { lease_time: Duration::from_mins(5), max_in_flight: None, has_resolver: false }
    }
}

/// First contacts wait while this many addresses are being looked up.
const MOST_LOOKUPS: u32 = 256;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Slots {
    /// `None` if the caller has not said how many requests it can make at once.
    total: Option<u32>,
    /// By health: the hosts that hold a slot, and those that have work now or soon.
    taken: [u32; 3],
    active: [u32; 3],
    lookups: u32,
}

impl Slots {
    pub(super) fn new(total: Option<u32>) -> Self {
        Self { total, ..Self::default() }
    }

    pub(super) fn reseat(&mut self, old: &Seat, new: &Seat) {
        recount(&mut self.taken[old.health as usize], old.holds_slot(), false);
        recount(&mut self.taken[new.health as usize], false, new.holds_slot());
        recount(&mut self.active[old.health as usize], old.is_active, false);
        recount(&mut self.active[new.health as usize], false, new.is_active);
        recount(&mut self.lookups, old.place == Place::Resolving, new.place == Place::Resolving);
    }

    /// Doubtful hosts leave a slot for each host that answers, from an eighth of all up to half. They and the
    /// started hosts together leave one for each healthy host, from a sixteenth up to a quarter.
    pub(super) fn has_room_for_health(&self, health: Health) -> bool {
        if health == Health::Doubtful && self.lookups >= MOST_LOOKUPS {
            return false;
        }
        let Some(total) = self.total else { return true };
        let ([doubtful, started, healthy], [_, active_started, active_healthy]) = (self.taken, self.active);
        let kept_for_answering = (active_started + active_healthy).max(total.div_ceil(8)).min(total / 2);
        let kept_for_healthy = active_healthy.max(total / 16).min(total.div_ceil(4)).min(total / 2);
        let has_room_for_started = doubtful + started < total - kept_for_healthy;
        doubtful + started + healthy < total
            && match health {
                Health::Healthy => true,
                Health::Started => has_room_for_started,
                Health::Doubtful => has_room_for_started && doubtful < total - kept_for_answering,
            }
    }

    /// A domain leaves a slot for each host of other domains that has work, up to half of all.
    pub(super) fn has_room_for_domain(&self, domain: &Domain) -> bool {
        let Some(total) = self.total else { return true };
        let active_elsewhere = self.active.iter().sum::<u32>() - domain.active_hosts;
        domain.in_flight < total - active_elsewhere.min(total / 2)
    }

    #[cfg(test)]
    pub(super) fn check_invariants(&self, seats: &[Seat]) {
        let mut expected = Self::new(self.total);
        seats.iter().for_each(|seat| expected.reseat(&Seat::default(), seat));
        assert_eq!(*self, expected);
        assert!(self.total.is_none_or(|total| self.taken.iter().sum::<u32>() <= total));
    }
}

/// The cap on the whole crawl's requests per second.
pub(super) struct RateCap {
    limiter: Limiter,
    closed_until: Timestamp,
}

impl RateCap {
    /// Timers tick once a millisecond, so a high rate needs a small burst to be reached at all. The
    /// period is lengthened to match, so that no second holds more than the rate.
    pub(super) fn new(per_second: f64, clock: &LimiterClock, now: Timestamp) -> Option<Self> {
        let burst = (per_second / 100.0).clamp(1.0, 1e6).floor();
        let period =
            Duration::try_from_secs_f64(1.0 / (per_second - (burst - 1.0))).unwrap_or(LONGEST_PERIOD);
        let quota = Quota::with_period((period + Duration::from_nanos(1)).min(LONGEST_PERIOD))?;
        let limiter = Limiter::new(quota.allow_burst(NonZeroU32::new(burst as u32)?), clock, now);
        Some(Self { limiter, closed_until: Timestamp::ZERO })
    }

    pub(super) fn closed_until(&self) -> Timestamp {
        self.closed_until
    }

    pub(super) fn admit(&mut self, now: Timestamp) -> bool {
        self.limiter.take(now).map_err(|at| self.closed_until = at).is_ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 64 slots hosts of this health get, beside this many active healthy hosts.
    fn share(health: Health, active_healthy: u32) -> u32 {
        let mut slots = Slots { active: [0, 0, active_healthy], ..Slots::new(Some(64)) };
        while slots.has_room_for_health(health) {
            slots.taken[health as usize] += 1;
        }
        slots.taken[health as usize]
    }

    #[test]
    fn slots_are_kept_only_for_hosts_that_could_use_them() {
        assert_eq!([0, 10, 1000].map(|healthy| share(Health::Doubtful, healthy)), [56, 54, 32]);
        assert_eq!([0, 10, 1000].map(|healthy| share(Health::Started, healthy)), [60, 54, 48]);
        assert_eq!(share(Health::Healthy, 1000), 64);
    }

    #[test]
    fn a_single_slot_is_anybodys() {
        assert!(Slots { active: [1, 1, 1], ..Slots::new(Some(1)) }.has_room_for_health(Health::Doubtful));
    }
}
