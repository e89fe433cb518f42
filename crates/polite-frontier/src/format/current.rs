//! Format 2. Postcard writes fields and variants by position, so once this is released, a change to any of
//! these types needs a new format.

use std::num::NonZeroU64;
use std::ops::Range;
use std::time::Duration;

use robots_policy::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use super::v1::{
    Command, Digest, Fate, Header, Millis, Orders, Origin, Politeness, RobotsOutcome, SeenBlocks, Site,
    Source,
};

/// The digest of a missing or empty robots.txt, of which nothing is stored.
pub(crate) const NO_RULES: Digest = NonZeroU64::MIN;

/// One URL. Its host and origin are those of its lane.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Entry<'a> {
    pub(crate) path: &'a str,
    /// Raised when a finished URL is queued again, which makes its older entry stale.
    pub(crate) generation: u32,
    pub(crate) priority: i8,
    pub(crate) depth: u32,
    pub(crate) hops: u8,
    pub(crate) tries: u8,
    /// Its denial has been reported, and need not be again.
    pub(crate) was_denied: bool,
    /// It has been done or has failed before, so the page limits have counted it.
    pub(crate) is_counted: bool,
    /// While queued, its not-before time. Afterwards, when its fate was settled.
    pub(crate) time: Millis,
    pub(crate) status: u16,
    pub(crate) failure: &'a str,
    pub(crate) etag: &'a str,
    pub(crate) last_modified: &'a str,
    /// The caller's bytes. For a robots hop, the URL of the robots.txt that it is a hop of.
    #[serde(with = "serde_bytes")]
    pub(crate) data: &'a [u8],
}

impl<'a> Entry<'a> {
    pub(crate) fn decode(bytes: &'a [u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// Rounded up, so that nothing comes due early.
impl From<Timestamp> for Millis {
    fn from(at: Timestamp) -> Self {
        let since_zero = at - Timestamp::ZERO;
        Self(since_zero.as_secs() * 1000 + u64::from(since_zero.subsec_nanos().div_ceil(1_000_000)))
    }
}

impl From<Millis> for Timestamp {
    fn from(millis: Millis) -> Self {
        Self::ZERO + Duration::from_millis(millis.0)
    }
}

impl Fate {
    pub(crate) const ALL: [Self; 6] =
        [Self::Queued, Self::Done, Self::Denied, Self::Failed, Self::Unreachable, Self::Folded];

    /// Whether a URL that meets this fate counts towards the page limits.
    pub(crate) fn is_counted(self) -> bool {
        matches!(self, Self::Done | Self::Failed)
    }
}

/// What a lane holds. It is part of a chunk's key, so the variants of format 1 keep their places.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// Pages of one priority that have never been fetched.
    Ready(i8),
    /// Pages whose not-before times fall in one slot.
    Later(u32),
    /// Pages with a fate other than `Queued`.
    Settled(Fate),
    /// Hops of other origins' robots.txt redirects.
    RobotsHop,
    /// Pages of one priority that are to be fetched again. No page limit holds them back.
    Revisit(i8),
}

impl Kind {
    pub(crate) fn fate(self) -> Option<Fate> {
        match self {
            Self::Ready(_) | Self::Later(_) | Self::Revisit(_) => Some(Fate::Queued),
            Self::Settled(fate) => Some(fate),
            Self::RobotsHop => None,
        }
    }

    /// The priority of its pages, if they are due.
    pub(crate) fn priority(self) -> Option<i8> {
        match self {
            Self::Ready(priority) | Self::Revisit(priority) => Some(priority),
            Self::Later(_) | Self::Settled(_) | Self::RobotsHop => None,
        }
    }
}

/// Names one first-in, first-out lane of a host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LaneKey {
    /// The origin's place among the host's.
    pub(crate) origin: u8,
    pub(crate) kind: Kind,
}

/// Where a lane's entries are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct LaneRecord {
    pub(crate) key: LaneKey,
    pub(crate) len: u32,
    /// The numbers of its stored chunks.
    pub(crate) chunks: Range<u32>,
    /// How many entries of the first chunk have left.
    pub(crate) skip: u32,
    /// How many entries at the front are still to be filed anew.
    pub(crate) to_sweep: u32,
    /// The sweep queues settled entries again, rather than only dropping the stale ones.
    pub(crate) requeue: bool,
    /// No entry, apart from those to be swept, has an earlier time.
    pub(crate) earliest: Timestamp,
}

/// How likely a host's next request is to be answered promptly.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Health {
    /// It has never been asked, or its last request failed or was slow.
    #[default]
    Doubtful,
    /// It has since given a robots.txt promptly, but no page.
    Started,
    /// It has since given a page promptly.
    Healthy,
}

/// Why a host is paused, other than by an operator.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) enum PauseCause {
    #[default]
    BackOff,
    RetryAfter,
    /// The caller could not send its last request.
    OwnTrouble,
}

/// When a host may next be asked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PaceRecord {
    /// When its last request ended, and how many milliseconds that took.
    pub(crate) last_end: Timestamp,
    pub(crate) last_took: u32,
    /// When the rest after that request ends.
    pub(crate) rested_at: Timestamp,
    pub(crate) paused_until: Timestamp,
    pub(crate) pause_cause: PauseCause,
    /// Failures in a row, weighted. They lengthen the back-off.
    pub(crate) strikes: u8,
    pub(crate) health: Health,
    /// Grants are not saved, but a change that is saved during a request may move the host's turn, and
    /// must not hide that request from a restart.
    pub(crate) is_in_flight: bool,
}

/// A host's URLs in figures.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) by_fate: [u32; Fate::ALL.len()],
    /// The pages that have ever been done or have failed, which is what the page limits count.
    pub(crate) pages: u32,
}

/// A host as of one commit.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct HostRecord {
    /// Whose journal, and the last commit in it that the record covers.
    pub(crate) writer: u64,
    pub(crate) sequence: u64,
    pub(crate) origins: Vec<Origin>,
    pub(crate) pace: PaceRecord,
    pub(crate) orders: Orders,
    pub(crate) lanes: Vec<LaneRecord>,
    pub(crate) seen: SeenBlocks,
    pub(crate) tally: Tally,
}

/// One change to a host. A journal record is a header and a run of these.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Change<'a> {
    /// The changes that follow are this host's.
    Host(&'a str),
    /// Replaces the origin at this place, or adds one at the end.
    Origin(u8, Origin),
    Pace(PaceRecord),
    Orders(Orders),
    /// An encoded entry joins the back of a lane, having had the fate `was`.
    Push {
        lane: LaneKey,
        was: Option<Fate>,
        #[serde(with = "serde_bytes")]
        entry: &'a [u8],
    },
    /// The front entry leaves a lane.
    Pop {
        lane: LaneKey,
        ends_chunk: bool,
    },
    /// All that is now in a lane is to be filed anew.
    Sweep {
        lane: LaneKey,
        requeue: bool,
    },
    /// A fingerprint that stands for no entry gets a mark.
    Mark {
        fingerprint: u64,
        mark: u32,
    },
    /// The host's URLs are forgotten and, if `whole`, so is the host.
    Forget {
        whole: bool,
    },
}

/// A URL on its way to its host.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Arrival<'a> {
    pub(crate) host: &'a str,
    pub(crate) site: Site,
    pub(crate) source: Source,
    #[serde(borrow)]
    pub(crate) entry: Entry<'a>,
}

/// What one node sends to a partition that another owns.
#[derive(Serialize, Deserialize)]
pub(crate) enum Message<'a> {
    Arrival(#[serde(borrow)] Arrival<'a>),
    /// For the robots.txt at this URL.
    RobotsOutcome(&'a str, RobotsOutcome<'a>),
    Command(&'a str, Command),
    RetryFailed,
}
