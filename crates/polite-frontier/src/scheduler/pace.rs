//! The rest between a host's requests, its pauses, and the crawl's rate cap: all on governor's limiters.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use governor::middleware::NoOpMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use robots_policy::Timestamp;
use serde::{Deserialize, Serialize};

const LONGEST_BACK_OFF: Duration = Duration::from_hours(1);
/// governor counts in 64-bit nanoseconds and panics past them. A longer delay means "never".
const LONGEST_PERIOD: Duration = Duration::from_hours(100 * 366 * 24);
/// A host that rests for longer keeps only the limiter's answer, so that a million of them stay small.
const ACTIVE: Duration = Duration::from_mins(1);
/// Strikes that double the back-off. A 429 or 503 counts this many, and another failure one.
const DOUBLING: u8 = 4;

/// governor's view of the scheduler's time, which is set before each use.
#[derive(Clone, Default)]
pub(super) struct LimiterClock(Arc<AtomicU64>);

impl governor::clock::Clock for LimiterClock {
    type Instant = Duration;

    fn now(&self) -> Duration {
        Duration::from_nanos(self.0.load(Relaxed))
    }
}

impl LimiterClock {
    fn set(&self, now: Timestamp) {
        self.0.store((now - Timestamp::ZERO).as_nanos() as u64, Relaxed);
    }
}

struct Limiter(RateLimiter<NotKeyed, InMemoryState, LimiterClock, NoOpMiddleware<Duration>>);

impl Limiter {
    fn new(quota: Quota, clock: &LimiterClock, now: Timestamp) -> Self {
        clock.set(now);
        Self(RateLimiter::direct_with_clock(quota, clock.clone()))
    }

    /// Takes a cell, or says when there will be one. There is no way to look without taking.
    fn take(&self, now: Timestamp) -> Result<(), Timestamp> {
        self.0.clock().set(now);
        self.0.check().map_err(|refusal| Timestamp::ZERO + refusal.earliest_possible())
    }
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Pace {
    /// When its last request ended, and how many milliseconds that took.
    pub(super) last_end: Timestamp,
    pub(super) last_took: u32,
    /// When the rest after that request ends.
    pub(super) rested_at: Timestamp,
    pub(super) paused_until: Timestamp,
    pub(super) by_retry_after: bool,
    strikes: u8,
    /// Grants are not saved, but a change that is saved during a request may move the host's turn, and
    /// must not hide that request from a restart.
    pub(super) is_in_flight: bool,
    #[serde(skip)]
    limiter: Option<Box<Limiter>>,
}

impl Pace {
    /// Starts a rest of `delay` from `last_end`.
    ///
    /// The cell is taken as of the moment that the request ended, so a slow reply cannot eat the delay.
    pub(super) fn rest(&mut self, delay: Duration, clock: &LimiterClock) {
        self.limiter = None;
        self.rested_at = match Quota::with_period(delay) {
            _ if self.last_end == Timestamp::ZERO => Timestamp::ZERO,
            None => self.last_end,
            Some(_) if delay > LONGEST_PERIOD => Timestamp::MAX,
            Some(quota) => {
                let limiter = Limiter::new(quota, clock, self.last_end);
                let next = limiter.take(self.last_end).and_then(|()| limiter.take(self.last_end)).err();
                self.limiter = (delay <= ACTIVE).then(|| Box::new(limiter));
                next.unwrap_or(Timestamp::MAX)
            }
        };
    }

    /// The last word before a grant. A refusal says when to come back.
    pub(super) fn admit(&mut self, now: Timestamp) -> Result<(), Timestamp> {
        self.limiter.take().map_or(Ok(()), |limiter| limiter.take(now))
    }

    pub(super) fn retire_limiter(&mut self) {
        self.limiter = None;
    }

    pub(super) fn pause(&mut self, until: Timestamp, by_retry_after: bool) {
        if until > self.paused_until {
            (self.paused_until, self.by_retry_after) = (until, by_retry_after);
        }
    }

    pub(super) fn succeeded(&mut self) {
        self.strikes = 0;
    }

    /// After a 429 or 503: the `Retry-After`, or else a back-off that doubles each time.
    pub(super) fn overloaded(&mut self, now: Timestamp, delay: Duration, retry_after: Option<Duration>) {
        self.pause(
            now + retry_after.unwrap_or(back_off(delay, self.strikes / DOUBLING)),
            retry_after.is_some(),
        );
        self.strikes = self.strikes.saturating_add(DOUBLING);
    }

    /// After another failure. It may be the page's fault and not the host's, so the back-off doubles with
    /// each try of that page, but only with every fourth failure in a row on the host.
    pub(super) fn failed(&mut self, now: Timestamp, delay: Duration, earlier_tries: u8) {
        self.pause(now + back_off(delay, earlier_tries.max(self.strikes / DOUBLING)), false);
        self.strikes = self.strikes.saturating_add(1);
    }
}

fn back_off(delay: Duration, doublings: u8) -> Duration {
    delay.max(Duration::from_secs(1)).saturating_mul(1 << doublings.min(12)).min(LONGEST_BACK_OFF)
}

/// The cap on the whole crawl's requests per second.
pub(super) struct RateCap {
    limiter: Limiter,
    pub(super) closed_until: Timestamp,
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

    pub(super) fn admit(&mut self, now: Timestamp) -> bool {
        self.limiter.take(now).map_err(|at| self.closed_until = at).is_ok()
    }
}
