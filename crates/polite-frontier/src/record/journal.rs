//! A journal record: part of one commit's changes to hosts, as a header and a run of operations.

use robots_policy::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Fate, LaneKey};
use crate::clock::Reading;

/// The newest record's header is what a restart starts from.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Header {
    pub(crate) written: Reading,
    /// No request was in flight, and none began afterwards.
    pub(crate) at_rest: bool,
    /// When the crawl was first opened after its latest crash.
    pub(crate) recovered_at: Timestamp,
    /// Rules read before this are stale, whatever their age seems to be.
    pub(crate) distrust_before: Timestamp,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Op<'a> {
    /// The operations that follow are this host's.
    Host(&'a str),
    /// Its new origins, pace and operator's settings: an encoded `Profile`.
    Profile(#[serde(with = "serde_bytes")] &'a [u8]),
    /// An entry joins the back of a lane, having had the fate `was`.
    Push {
        lane: LaneKey,
        was: Option<Fate>,
        #[serde(with = "serde_bytes")]
        entry: &'a [u8],
    },
    /// The front entry leaves a lane.
    Pop { lane: LaneKey, ends_chunk: bool },
    /// All that is now in a lane is to be filed anew.
    Sweep { lane: LaneKey, requeue: bool },
    /// A fingerprint that stands for no entry gets a mark.
    Mark { fingerprint: u64, mark: u32 },
    /// The host's URLs are forgotten and, if `whole`, so is the host.
    Forget { whole: bool },
}
