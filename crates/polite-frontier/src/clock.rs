//! The one module that reads the time.
//!
//! Everything is scheduled on the *crawl clock*. It starts from the wall clock, runs with the monotonic
//! one, and is stored beside a wall reading at each commit. A restart adds the wall time that passed
//! since, so a jump of the wall clock while the crawl runs moves no deadline.

use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use robots_policy::Timestamp;
use tokio::time::Instant;

/// Where wall time comes from. The simulator supplies one that jumps.
pub(crate) type Wall = Arc<dyn Fn() -> SystemTime + Send + Sync>;

pub(crate) fn system_wall() -> Wall {
    Arc::new(SystemTime::now)
}

pub(crate) fn timestamp(time: SystemTime) -> Timestamp {
    Timestamp::ZERO + time.duration_since(UNIX_EPOCH).unwrap_or_default()
}

/// A point in time that was noted where no [`Clock`] is at hand.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Moment(Instant);

impl Moment {
    pub(crate) fn now() -> Self {
        Self(Instant::now())
    }
}

#[derive(Clone)]
pub(crate) struct Clock {
    origin: (Instant, Timestamp),
    wall: Wall,
}

impl Clock {
    pub(crate) fn starting_at(now: Timestamp, wall: Wall) -> Self {
        Self { origin: (Instant::now(), now), wall }
    }

    pub(crate) fn now(&self) -> Timestamp {
        self.origin.1 + self.origin.0.elapsed()
    }

    pub(crate) fn time_of(&self, moment: Moment) -> Timestamp {
        self.origin.1 + moment.0.saturating_duration_since(self.origin.0)
    }

    pub(crate) fn read(&self) -> Reading {
        Reading { now: self.now(), wall: timestamp((self.wall)()) }
    }

    /// For a timer. A far deadline comes early, since platforms differ in how far an `Instant` reaches.
    pub(crate) fn instant(&self, at: Timestamp) -> Instant {
        self.origin.0 + (at.min(self.now() + Duration::from_hours(24 * 365)) - self.origin.1)
    }
}

/// The crawl clock and the wall clock at one moment, which converts between them.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Reading {
    pub(crate) now: Timestamp,
    pub(crate) wall: Timestamp,
}

impl Reading {
    pub(crate) fn to_wall(self, at: Timestamp) -> SystemTime {
        UNIX_EPOCH + (translate(at, self.now, self.wall) - Timestamp::ZERO)
    }

    /// What the clocks would read later, if the wall clock did not jump.
    pub(crate) fn advanced_to(self, now: Timestamp) -> Self {
        Self { now, wall: self.wall + (now - self.now) }
    }

    pub(crate) fn to_crawl(self, time: SystemTime) -> Timestamp {
        translate(timestamp(time), self.wall, self.now)
    }
}

/// `at` on another clock, which reads `to` when this one reads `from`. "Never" and "always" stay so.
pub(crate) fn translate(at: Timestamp, from: Timestamp, to: Timestamp) -> Timestamp {
    match at {
        Timestamp::ZERO | Timestamp::MAX => at,
        _ => at + (to - from) - (from - to),
    }
}

/// How long until `at`. "Never" stays so.
pub(crate) fn time_until(at: Timestamp, now: Timestamp) -> Duration {
    if at == Timestamp::MAX { Duration::MAX } else { at - now }
}
