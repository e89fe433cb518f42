//! What the frontier says about a crawl, a host and a URL.

use std::fmt;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::store::cluster::Node;

/// URLs by fate.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Counts {
    /// Waiting or in flight.
    pub queued: u64,
    /// Answered with anything but a 5xx, a 429 or a bot challenge.
    pub done: u64,
    /// Disallowed by robots.txt.
    pub denied: u64,
    /// Out of tries, refused by the caller, or on an unreachable origin.
    pub failed: u64,
    /// Folded into another URL by `Clean-param`.
    pub folded: u64,
    /// Not fetched, since they were taken for part of a trap or are excluded.
    pub set_aside: u64,
}

impl Counts {
    pub(crate) fn add(&mut self, other: Self) {
        self.queued += other.queued;
        self.done += other.done;
        self.denied += other.denied;
        self.failed += other.failed;
        self.folded += other.folded;
        self.set_aside += other.set_aside;
    }
}

/// A crawl in figures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stats {
    /// Its URLs.
    pub urls: Counts,
    /// Host names known.
    pub hosts: u64,
    /// Hosts that have URLs queued and are resting, or whose URLs are not yet due.
    pub waiting: u64,
    /// Hosts held by an embargo, a `Retry-After`, a back-off or an operator.
    pub paused: u64,
    /// Those of them that are stopped, since their stored data has been found damaged.
    pub damaged: u64,
    /// Requests in flight.
    pub in_flight: u64,
    /// Queued URLs, leaving out those of hosts that are embargoed or held with no end.
    pub fetchable: u64,
    /// The least time that those will take, at the hosts' delays and the cap on the rate.
    pub time_left: Duration,
    /// [Saved notices](crate::Frontier::saved_notices) that have yet to be acknowledged.
    pub saved_notices: u64,
    /// Links that are saved for hosts that are not in memory. They are counted in `urls` once those hosts have come back
    /// and have told the new from the duplicates.
    #[serde(default)]
    pub unsorted: u64,
}

impl Stats {
    /// Lengthens the time that is left to what a cap of this many requests a second allows.
    pub(crate) fn count_rate_cap(&mut self, cap: Option<f64>) {
        let Some(rate) = cap else { return };
        let at_the_cap = Duration::try_from_secs_f64(self.fetchable.saturating_sub(1) as f64 / rate);
        self.time_left = self.time_left.max(at_the_cap.unwrap_or(Duration::MAX));
    }
}

/// A whole crawl, over all its nodes.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Survey {
    /// Its figures.
    pub stats: Stats,
    /// Up to 100 of the hosts that wait or are paused, the paused ones first.
    pub held: Vec<HostReport>,
    /// The nodes of a cluster. Empty for any other store.
    pub nodes: Vec<Node>,
}

/// Why a host is not being fetched from just now.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Hold {
    /// It rests after its last request.
    Delay,
    /// It answered with a `Retry-After`.
    RetryAfter,
    /// Its last requests failed.
    BackOff,
    /// Its robots.txt is failing.
    Embargo,
    /// An operator paused it.
    Operator,
    /// It has reached [`Builder::max_pages_per_host`](crate::Builder::max_pages_per_host).
    PageLimit,
    /// Its robots.txt redirects, and the next hop awaits its turn.
    RobotsRedirect,
    /// Its queued URLs have not-before times.
    NotBefore,
    /// Its domain has reached [`Builder::max_pages_per_domain`](crate::Builder::max_pages_per_domain).
    DomainPageLimit,
    /// Its domain has reached [`Builder::max_hosts_per_domain`](crate::Builder::max_hosts_per_domain).
    DomainHostLimit,
    /// Its last request was [not sent](crate::Reply::not_sent), for a reason on our side.
    OwnTrouble,
    /// It answered with a bot challenge.
    Challenge,
    /// It has answered 20 pages or more in a row with 402 or 403.
    Refusals,
    /// Some of its stored data is damaged. [`repair`](crate::repair) mends a folder.
    Damaged,
    /// A [`repair`](crate::repair) may have lost a pause that it had asked for.
    Repair,
}

impl Hold {
    /// Whether this counts in [`Stats::paused`] rather than [`Stats::waiting`].
    pub fn is_pause(self) -> bool {
        matches!(
            self,
            Self::RetryAfter
                | Self::BackOff
                | Self::Embargo
                | Self::Operator
                | Self::Challenge
                | Self::Refusals
                | Self::Damaged
                | Self::Repair
        )
    }
}

impl fmt::Display for Hold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Delay => "resting between requests",
            Self::RetryAfter => "paused by its Retry-After",
            Self::BackOff => "backing off after failures",
            Self::Embargo => "embargoed",
            Self::Operator => "paused by an operator",
            Self::PageLimit => "at its page limit",
            Self::RobotsRedirect => "following a redirect of its robots.txt",
            Self::NotBefore => "its URLs are not yet due",
            Self::DomainPageLimit => "at its domain's page limit",
            Self::DomainHostLimit => "past its domain's host limit",
            Self::OwnTrouble => "waiting out trouble on our side",
            Self::Challenge => "backing off from a bot challenge",
            Self::Refusals => "slowed after many answers of 402 or 403",
            Self::Damaged => "stopped, since its stored data is damaged",
            Self::Repair => "waiting after a repair",
        })
    }
}

/// Whose wish a host's delay is. The longest wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum DelaySource {
    /// [`Builder::delay`](crate::Builder::delay).
    Own,
    /// [`Builder::slowdown`](crate::Builder::slowdown), since the host answers slowly.
    SlowHost,
    /// `Crawl-delay` or `Request-rate`, at this line of robots.txt.
    Robots(u32),
    /// [`Frontier::set_delay`](crate::Frontier::set_delay).
    Operator,
    /// [`Builder::site_delay`](crate::Builder::site_delay).
    Site,
}

impl DelaySource {
    /// One word for programs: `own`, `slow_host`, `robots`, `operator` or `site`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Own => "own",
            Self::SlowHost => "slow_host",
            Self::Robots(_) => "robots",
            Self::Operator => "operator",
            Self::Site => "site",
        }
    }
}

impl fmt::Display for DelaySource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Own => f.write_str("our own"),
            Self::SlowHost => f.write_str("the host answers slowly"),
            Self::Robots(line) => write!(f, "line {line} of robots.txt"),
            Self::Operator => f.write_str("set by an operator"),
            Self::Site => f.write_str("the settings for its site"),
        }
    }
}

/// One host name.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HostReport {
    /// The name, normalised.
    pub name: String,
    /// Its URLs.
    pub urls: Counts,
    /// How long it rests after each request.
    pub delay: Duration,
    /// Why that long.
    pub delay_source: DelaySource,
    /// Whether a request to it is in flight.
    pub in_flight: bool,
    /// What holds it back, if anything.
    pub hold: Option<Hold>,
    /// The earliest that its next page may be fetched, or `None` if that depends on more than time.
    pub next_fetch: Option<SystemTime>,
    /// Its schemes and ports.
    pub origins: Vec<OriginReport>,
}

/// One scheme, host and port, and its robots.txt.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct OriginReport {
    /// Such as `https://example.com`.
    pub origin: String,
    /// What is known of its robots.txt.
    pub robots: RobotsState,
    /// When robots.txt was last asked for, and what came of it, such as `HTTP 200`.
    pub last_answer: Option<(SystemTime, String)>,
    /// When it is next due, if the origin then has URLs queued.
    pub refresh_at: Option<SystemTime>,
}

/// What is known of an origin's robots.txt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RobotsState {
    /// No copy has been read.
    Unread,
    /// The copy applies.
    Fresh,
    /// The copy is too old, and will be fetched again before any page.
    Stale,
    /// It is failing, and the embargo's 12 hours end at this time.
    Embargoed(SystemTime),
    /// It has failed for over 12 hours, so the last good copy applies.
    LastGood,
    /// It has failed for over 12 hours, and no copy is usable.
    Unreachable,
}

/// Where a URL stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum UrlState {
    /// It was never added.
    Unknown,
    /// It waits for its turn.
    Queued,
    /// It is being fetched.
    Leased,
    /// It was fetched.
    Done,
    /// robots.txt disallowed it.
    Denied,
    /// It could not be fetched.
    Failed,
    /// By `Clean-param` it is the same page as another URL.
    Folded,
    /// It was taken for part of a trap, or is excluded. [`Explanation::failure`] says why.
    SetAside,
}

impl fmt::Display for UrlState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Unknown => "unknown",
            Self::Queued => "queued",
            Self::Leased => "in flight",
            Self::Done => "done",
            Self::Denied => "denied",
            Self::Failed => "failed",
            Self::Folded => "folded",
            Self::SetAside => "set aside",
        })
    }
}

/// Why a URL was, will be or will not be fetched.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The normalised URL.
    pub url: String,
    /// Where it stands.
    pub state: UrlState,
    /// When it reached that state or, if it is queued, its not-before time.
    pub time: Option<SystemTime>,
    /// The status of its last answer.
    pub status: Option<u16>,
    /// Why its last try failed, or why it was set aside.
    pub failure: Option<String>,
    /// How many tries have failed.
    pub tries: u8,
    /// Whether it was set aside by [`Frontier::exclude`](crate::Frontier::exclude).
    pub is_excluded: bool,
    /// Whether it is on the [blocklist](crate::Builder::blocklist) now.
    pub is_blocked: bool,
    /// What the newest good copy of robots.txt says of it, if there is one.
    pub verdict: Option<robots_policy::Verdict>,
    /// That copy, as it was served. It is empty if the site has none.
    pub robots_txt: Option<Vec<u8>>,
    /// Its origin, if that is known.
    pub origin: Option<OriginReport>,
    /// Its host, if that is known.
    pub host: Option<HostReport>,
}

/// One URL of [`Frontier::urls`](crate::Frontier::urls).
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UrlReport {
    /// The normalised URL.
    pub url: String,
    /// Where it stands. One that is in flight is listed as queued.
    pub state: UrlState,
    /// When it reached that state or, if it is queued, its not-before time.
    pub time: Option<SystemTime>,
    /// The status of its last answer.
    pub status: Option<u16>,
    /// Why its last try failed, or why it was set aside.
    pub failure: Option<String>,
    /// How many tries have failed.
    pub tries: u8,
    /// Its [depth](crate::Request::depth).
    pub depth: u32,
    /// Its [priority](crate::Request::priority).
    pub priority: i8,
    /// The [bytes](crate::Request::data) that ride on it.
    pub data: Vec<u8>,
    /// The [memo](crate::Reply::memo) of its last answer.
    pub memo: Vec<u8>,
}
