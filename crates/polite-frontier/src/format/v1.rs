//! Format 1, as released. Nothing here may change: postcard writes fields and variants by position.
//!
//! The current format reuses the types that it has not replaced, so those are documented here.

use std::num::NonZeroU64;
use std::ops::Range;
use std::time::Duration;

use robots_policy::{Access, Timestamp};
use serde::{Deserialize, Serialize};

/// What a site can tell about a crawl. It is saved with the state, and all nodes of a cluster share it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Politeness {
    /// The agent's name, then its fallbacks.
    pub(crate) names: Vec<String>,
    pub(crate) delay: Duration,
    pub(crate) slowdown: f64,
    pub(crate) max_rate: Option<f64>,
    pub(crate) max_per_address: u32,
    pub(crate) allow_when_unreachable: bool,
}

/// Starts each journal record. A restart begins from the newest.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Header {
    /// The crawl clock and the wall clock when it was written.
    pub(crate) now: Timestamp,
    pub(crate) wall: Timestamp,
    /// No request was in flight, and none began afterwards.
    pub(crate) at_rest: bool,
    /// When the crawl was first opened after its latest crash.
    pub(crate) recovered_at: Timestamp,
    /// Rules read before this are stale, whatever their age seems to be.
    pub(crate) distrust_before: Timestamp,
}

/// What tells one origin of a host name from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Site {
    pub(crate) tls: bool,
    pub(crate) port: u16,
}

/// A time in whole milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Millis(pub(crate) u64);

/// Identifies a robots.txt, as read by one agent.
pub(crate) type Digest = NonZeroU64;

/// One scheme and port of a host, and what is known of its robots.txt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) site: Site,
    pub(crate) access: Access<Digest>,
    /// The delay in the last good copy, as a time after zero, and its line.
    pub(crate) delay: Timestamp,
    pub(crate) delay_line: u32,
    /// When robots.txt was last asked for, and the status (or 0) or the fault that came of it.
    pub(crate) read_at: Timestamp,
    pub(crate) status: u16,
    pub(crate) fault: Option<Box<str>>,
    /// Some HTTP answer has come from it, so it is not given up.
    pub(crate) has_answered: bool,
    /// Its robots.txt redirected, and the next hop is queued on some host.
    pub(crate) awaits_hop: bool,
}

/// What an operator has asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Orders {
    pub(crate) delay: Duration,
    pub(crate) paused_until: Timestamp,
}

#[derive(Deserialize)]
pub(super) enum Command {
    /// Zero ends the operator's pause.
    PauseUntil(Timestamp),
    Delay(Duration),
    Forget,
}

/// How a URL came to the frontier.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Source {
    Added,
    Link,
    /// Added or linked with `Request::again`.
    Again,
    /// A hop of a robots.txt redirect.
    RobotsHop,
}

#[derive(Deserialize)]
pub(super) enum RobotsOutcome<'a> {
    /// A good copy. It is empty if there are no rules.
    Copy {
        status: u16,
        #[serde(with = "serde_bytes")]
        file: &'a [u8],
        max_age: Option<Duration>,
    },
    /// `fault` is `None` for a 5xx or 429. `answered` is whether any HTTP answer came on the way.
    Failed { status: u16, fault: Option<&'a str>, answered: bool, retry_after: Option<Duration> },
    /// The caller will not contact the origin.
    Refused(&'a str),
}

/// How many blocks of a host's fingerprints the store holds, and how many slots are in them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct SeenBlocks {
    pub(super) blocks: u32,
    pub(super) slots: u32,
}

#[derive(Deserialize)]
pub(super) enum Fate {
    Queued,
    Done,
    Denied,
    Failed,
    Unreachable,
    Folded,
}

#[derive(Deserialize)]
pub(super) enum Kind {
    Ready(i8),
    Later(u32),
    Settled(Fate),
    RobotsHop,
}

#[derive(Deserialize)]
pub(super) struct LaneKey {
    pub(super) origin: u8,
    pub(super) kind: Kind,
}

#[derive(Deserialize)]
pub(super) struct Lane {
    pub(super) key: LaneKey,
    pub(super) len: u32,
    pub(super) chunks: Range<u32>,
    pub(super) skip: u32,
    pub(super) to_sweep: u32,
    pub(super) requeue: bool,
    pub(super) earliest: Timestamp,
}

#[derive(Deserialize)]
pub(super) struct Entry<'a> {
    pub(super) path: &'a str,
    pub(super) generation: u32,
    pub(super) priority: i8,
    pub(super) depth: u32,
    pub(super) hops: u8,
    pub(super) tries: u8,
    pub(super) was_denied: bool,
    pub(super) time: Millis,
    pub(super) status: u16,
    pub(super) failure: &'a str,
    pub(super) etag: &'a str,
    pub(super) last_modified: &'a str,
    #[serde(with = "serde_bytes")]
    pub(super) data: &'a [u8],
}

#[derive(Deserialize)]
pub(super) struct Pace {
    pub(super) last_end: Timestamp,
    pub(super) last_took: u32,
    pub(super) rested_at: Timestamp,
    pub(super) paused_until: Timestamp,
    pub(super) by_retry_after: bool,
    pub(super) strikes: u8,
    pub(super) is_in_flight: bool,
}

#[derive(Deserialize)]
pub(super) struct Profile {
    pub(super) origins: Vec<Origin>,
    pub(super) pace: Pace,
    pub(super) orders: Option<Orders>,
}

#[derive(Deserialize)]
pub(super) struct Host {
    pub(super) writer: u64,
    pub(super) sequence: u64,
    pub(super) profile: Profile,
    pub(super) lanes: Vec<Lane>,
    pub(super) seen: SeenBlocks,
    pub(super) counts: [u32; 6],
}

#[derive(Deserialize)]
pub(super) enum Op<'a> {
    Host(&'a str),
    Profile(#[serde(with = "serde_bytes")] &'a [u8]),
    Push {
        lane: LaneKey,
        was: Option<Fate>,
        #[serde(with = "serde_bytes")]
        entry: &'a [u8],
    },
    Pop {
        lane: LaneKey,
        ends_chunk: bool,
    },
    Sweep {
        lane: LaneKey,
        requeue: bool,
    },
    Mark {
        fingerprint: u64,
        mark: u32,
    },
    Forget {
        whole: bool,
    },
}

#[derive(Deserialize)]
pub(super) enum Message<'a> {
    Arrival {
        host: &'a str,
        site: Site,
        source: Source,
        #[serde(borrow)]
        entry: Entry<'a>,
    },
    RobotsOutcome(&'a str, RobotsOutcome<'a>),
    Command(&'a str, Command),
    RetryFailed,
}
