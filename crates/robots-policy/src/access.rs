//! What the answers to `GET /robots.txt` mean over time: freshness, the embargo, the last good copy.

use std::time::Duration;

use crate::Timestamp;

const HOUR: Duration = Duration::from_secs(3600);
const SHORTEST_LIFETIME: Duration = HOUR;
const LONGEST_LIFETIME: Duration = Duration::from_hours(24);
const EMBARGO: Duration = Duration::from_hours(12);
const LAST_GOOD_COPY_LASTS: Duration = Duration::from_hours(30 * 24);
const FIRST_RETRY: Duration = Duration::from_secs(5);

/// What an HTTP status for `/robots.txt` means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// 2xx: the body's rules apply, whatever its `Content-Type`.
    Rules,
    /// 3xx: follow up to [`Answer::MAX_HOPS`] hops. More, or no usable `Location`, is [`Answer::NoRules`].
    Redirect,
    /// 4xx other than 408 and 429: everything is allowed. This too is a good copy.
    NoRules,
    /// 5xx, 408, 429 or a status with no meaning: the embargo.
    Failure,
}

impl Answer {
    /// How many redirects are followed on the way to a robots.txt.
    pub const MAX_HOPS: u8 = 5;

    /// Classifies a status code.
    pub fn of_status(status: u16) -> Self {
        match status {
            200..=299 => Self::Rules,
            300..=399 => Self::Redirect,
            400..=499 if !matches!(status, 408 | 429) => Self::NoRules,
            _ => Self::Failure,
        }
    }
}

/// How a fetch of robots.txt failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    /// The server answered 5xx, 408 or 429.
    Status,
    /// The server answered with a bot challenge, whatever its status.
    Challenge,
    /// A time-out, a DNS, TLS or connection error, or a body that broke off.
    Network,
}

/// What is known of one origin's robots.txt. `R` is the rules, or any handle to them.
///
/// ```
/// # use std::time::Duration;
/// use robots_policy::{Access, Failure, Standing, Timestamp};
///
/// let hour = |n| Timestamp::ZERO + Duration::from_hours(n);
/// let mut access = Access::Unknown;
/// access.succeed("the rules", hour(0), None);
/// access.fail(Failure::Status, hour(24), None);
/// assert_eq!(access.standing(hour(35)), Standing::Paused { until: hour(36) });
/// assert_eq!(access.standing(hour(36)), Standing::LastGood(&"the rules"));
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Access<R> {
    /// It has not been fetched.
    #[default]
    Unknown,
    /// The last fetch gave a good copy.
    Known {
        /// The copy.
        rules: R,
        /// When it goes stale.
        until: Timestamp,
    },
    /// The last fetch failed.
    Embargoed {
        /// The first failure since the last good copy.
        since: Timestamp,
        /// When to fetch it again.
        retry_at: Timestamp,
        /// How many fetches in a row have failed.
        failures: u16,
        /// Whether any of them was an answer: a [`Failure::Status`] or a [`Failure::Challenge`].
        by_status: bool,
        /// The copy from before the failures.
        last_good: Option<R>,
    },
}

/// Whether an origin's pages may be fetched at some moment, and under which rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing<R> {
    /// Fetch robots.txt first: it was never read, or the copy is too old.
    Stale,
    /// These rules apply.
    Fresh(R),
    /// The first 12 hours of an embargo: no page may be fetched.
    Paused {
        /// When the 12 hours end.
        until: Timestamp,
    },
    /// The embargo is between 12 hours and 30 days old, so the last good copy applies.
    LastGood(R),
    /// The embargo has outlasted every usable copy. A polite crawler stays paused; Google allows all.
    Unreachable,
}

impl<R> Access<R> {
    /// Records a good copy, which ends any embargo. It is fresh for `max_age`, within 1 to 24 hours.
    pub fn succeed(&mut self, rules: R, now: Timestamp, max_age: Option<Duration>) {
        let lifetime = max_age.map_or(LONGEST_LIFETIME, |age| age.clamp(SHORTEST_LIFETIME, LONGEST_LIFETIME));
        *self = Self::Known { rules, until: now + lifetime };
    }

    /// Records a failed fetch. The first starts the embargo, and further ones do not restart its clock.
    ///
    /// The retry comes after 5 seconds, doubling up to an hour, and never before `retry_after`.
    pub fn fail(&mut self, failure: Failure, now: Timestamp, retry_after: Option<Duration>) {
        let (since, failures, by_status, last_good) = match std::mem::take(self) {
            Self::Unknown => (now, 0, false, None),
            Self::Known { rules, .. } => (now, 0, false, Some(rules)),
            Self::Embargoed { since, failures, by_status, last_good, .. } => {
                (since, failures, by_status, last_good)
            }
        };
        let wait = (FIRST_RETRY * (1 << failures.min(10))).min(HOUR);
        *self = Self::Embargoed {
            since,
            retry_at: now + wait.max(retry_after.unwrap_or_default()),
            failures: failures.saturating_add(1),
            by_status: by_status || failure != Failure::Network,
            last_good,
        };
    }

    /// Where the origin's pages stand at `now`.
    pub fn standing(&self, now: Timestamp) -> Standing<&R> {
        match self {
            Self::Known { rules, until } if now < *until => Standing::Fresh(rules),
            Self::Unknown | Self::Known { .. } => Standing::Stale,
            Self::Embargoed { since, .. } if now < *since + EMBARGO => {
                Standing::Paused { until: *since + EMBARGO }
            }
            Self::Embargoed { since, last_good: Some(rules), .. } if now <= *since + LAST_GOOD_COPY_LASTS => {
                Standing::LastGood(rules)
            }
            Self::Embargoed { .. } => Standing::Unreachable,
        }
    }

    /// When robots.txt should next be fetched.
    pub fn refresh_at(&self) -> Timestamp {
        match self {
            Self::Unknown => Timestamp::ZERO,
            Self::Known { until, .. } => *until,
            Self::Embargoed { retry_at, .. } => *retry_at,
        }
    }

    /// Until when this origin's embargo also pauses the other origins of its host name.
    ///
    /// A [`Failure::Network`] does not do that: a closed port 80 must not stop a crawl of the https site.
    pub fn pauses_host_until(&self) -> Option<Timestamp> {
        match self {
            Self::Embargoed { since, by_status: true, .. } => Some(*since + EMBARGO),
            _ => None,
        }
    }

    /// The newest good copy, whether or not it still applies.
    pub fn last_good(&self) -> Option<&R> {
        match self {
            Self::Unknown => None,
            Self::Known { rules, .. } => Some(rules),
            Self::Embargoed { last_good, .. } => last_good.as_ref(),
        }
    }
}
