//! The kinds of request.

use crate::format::current::{Digest, LaneKey};

/// A request that a host may make.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Fetch {
    /// This origin's robots.txt.
    Robots(u8),
    /// The robots hop at the front of this lane.
    Hop(LaneKey),
    /// The page at the front of this lane, if these rules allow it.
    Page(LaneKey, Digest),
    /// A page that is in no lane, and that a caller has asked a turn for.
    Turn,
}
