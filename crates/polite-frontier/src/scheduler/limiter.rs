//! governor's limiters, run on the scheduler's time.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use governor::middleware::NoOpMiddleware;
use governor::state::{InMemoryState, NotKeyed};
use governor::{Quota, RateLimiter};
use robots_policy::Timestamp;

/// governor counts in 64-bit nanoseconds and panics past them. A longer period means "never".
pub(crate) const LONGEST_PERIOD: Duration = Duration::from_hours(100 * 366 * 24);

/// governor's view of the scheduler's time, which is set before each use.
#[derive(Clone, Default)]
pub(crate) struct LimiterClock(Arc<AtomicU64>);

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

pub(crate) struct Limiter(RateLimiter<NotKeyed, InMemoryState, LimiterClock, NoOpMiddleware<Duration>>);

impl Limiter {
    pub(crate) fn new(quota: Quota, clock: &LimiterClock, now: Timestamp) -> Self {
        clock.set(now);
        Self(RateLimiter::direct_with_clock(quota, clock.clone()))
    }

    /// Takes a cell, or says when there will be one. There is no way to look without taking.
    pub(crate) fn take(&self, now: Timestamp) -> Result<(), Timestamp> {
        self.0.clock().set(now);
        self.0.check().map_err(|refusal| Timestamp::ZERO + refusal.earliest_possible())
    }
}
