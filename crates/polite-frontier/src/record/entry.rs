//! A URL as it is stored, and the lanes that it moves through.

use std::time::Duration;

use robots_policy::Timestamp;
use serde::{Deserialize, Serialize};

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
    /// While queued, its not-before time. Afterwards, when its fate was settled.
    pub(crate) time: Millis,
    pub(crate) status: u16,
    pub(crate) failure: &'a str,
    pub(crate) etag: &'a str,
    pub(crate) last_modified: &'a str,
    /// The caller's bytes. For an errand, the URL of the robots.txt that it is a hop of.
    #[serde(with = "serde_bytes")]
    pub(crate) data: &'a [u8],
}

impl<'a> Entry<'a> {
    pub(crate) fn decode(bytes: &'a [u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

/// A time in whole milliseconds, rounded up so that nothing comes due early.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Millis(pub(crate) u64);

impl From<Timestamp> for Millis {
    fn from(at: Timestamp) -> Self {
        Self((at - Timestamp::ZERO).as_nanos().div_ceil(1_000_000) as u64)
    }
}

impl From<Millis> for Timestamp {
    fn from(millis: Millis) -> Self {
        Self::ZERO + Duration::from_millis(millis.0)
    }
}

/// Where a known URL stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Fate {
    Queued,
    Done,
    Denied,
    Failed,
    Unreachable,
    Folded,
}

impl Fate {
    pub(crate) const ALL: [Self; 6] =
        [Self::Queued, Self::Done, Self::Denied, Self::Failed, Self::Unreachable, Self::Folded];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Kind {
    /// Pages that may be fetched, of one priority.
    Ready(i8),
    /// Pages whose not-before times fall in one slot.
    Later(u32),
    /// Pages with a fate other than `Queued`.
    Settled(Fate),
    /// Hops of other origins' robots.txt redirects.
    Errand,
}

impl Kind {
    /// The lane for a queued entry.
    ///
    /// Slots are a quarter to an eighth as wide as they are far off, and are sorted into narrower ones
    /// when their first URL comes due. So any mix of times needs few lanes, and few moves for each URL.
    pub(crate) fn queueing(entry: &Entry<'_>, now: Timestamp) -> Self {
        if Timestamp::from(entry.time) <= now {
            return Self::Ready(entry.priority);
        }
        let scale = (entry.time.0.saturating_sub(Millis::from(now).0) / 4).max(1).ilog2();
        Self::Later(((entry.time.0 >> scale) as u32) << 6 | scale)
    }

    pub(crate) fn fate(self) -> Option<Fate> {
        match self {
            Self::Ready(_) | Self::Later(_) => Some(Fate::Queued),
            Self::Settled(fate) => Some(fate),
            Self::Errand => None,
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

/// A chunk is a run of frames, each a length and an encoded entry.
pub(crate) fn push_frame(chunk: &mut Vec<u8>, entry: &[u8]) {
    super::append(chunk, &serde_bytes::Bytes::new(entry));
}

/// The first frame's entry, and the rest of the chunk.
pub(crate) fn split_frame(chunk: &[u8]) -> Option<(&[u8], &[u8])> {
    postcard::take_from_bytes(chunk).ok()
}

pub(crate) fn frames(mut chunk: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let (entry, rest) = split_frame(chunk)?;
        chunk = rest;
        Some(entry)
    })
}
