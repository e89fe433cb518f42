//! Reads from the store for hosts whose queue, rules or marks are not in memory.

use super::host::id::HostId;
use super::host::state::Host;
use crate::format::current::{Digest, LaneKey};
use crate::format::key::{Key, Partition};
use crate::seen::Slice;

/// Hosts that may be loading at once. Without a bound, one poll would load every ready host.
const MOST_LOADING: usize = 64;
/// The newest chunks and rules stay whatever the budget, so that each is used before it is dropped.
pub(crate) const SPARED: usize = 3 * MOST_LOADING;

#[derive(Clone, Copy)]
pub(crate) enum Wanted {
    /// The first stored chunk of this lane.
    Front(LaneKey),
    /// This origin's robots.txt, which has this digest.
    Rules(u8, Digest),
    /// The same file, to answer the robots hop at the front of this lane of its origin.
    Copy(LaneKey, Digest),
    /// The unread blocks of this slice of its marks.
    Marks(Slice),
}

impl Wanted {
    fn keys(self, host: &Host) -> Vec<Key> {
        match self {
            Self::Front(lane) => {
                vec![host.chunk_key(lane, host.queue().lane(lane).map_or(0, |lane| lane.chunks().start))]
            }
            Self::Rules(origin, _) | Self::Copy(LaneKey { origin, .. }, _) => vec![host.robots_key(origin)],
            Self::Marks(slice) => host.keys_of_marks(Some(slice), host.seen().unread_blocks(slice)).collect(),
        }
    }
}

/// Its value is those of its keys, end to end.
pub(crate) struct Read {
    pub(crate) keys: Vec<Key>,
    pub(crate) host: HostId,
    pub(crate) wanted: Wanted,
}

impl Read {
    pub(crate) fn new(id: HostId, host: &Host, wanted: Wanted) -> Self {
        Self { keys: wanted.keys(host), host: id, wanted }
    }

    /// The host may have been forgotten, or given new rules, since it asked.
    pub(crate) fn is_still_wanted(&self, host: &Host) -> bool {
        self.keys == self.wanted.keys(host)
            && match self.wanted {
                Wanted::Front(lane) => host.queue().lane(lane).is_some_and(|lane| lane.front().is_none()),
                Wanted::Rules(origin, digest) | Wanted::Copy(LaneKey { origin, .. }, digest) => {
                    host.origin(origin).access.last_good() == Some(&digest)
                }
                Wanted::Marks(_) => true,
            }
    }
}

/// What must be read before it can be told whether a URL is new.
pub(crate) enum Awaited {
    ColdHosts(Partition),
    Marks(Read),
}

#[derive(Default)]
pub(crate) struct Reads {
    requested: Vec<Read>,
    /// Those that are requested, or taken and not yet delivered.
    outstanding: usize,
}

impl Reads {
    pub(crate) fn is_full(&self) -> bool {
        self.outstanding >= MOST_LOADING
    }

    pub(crate) fn has_requests(&self) -> bool {
        !self.requested.is_empty()
    }

    pub(crate) fn request(&mut self, id: HostId, host: &Host, wanted: Wanted) {
        self.requested.push(Read::new(id, host, wanted));
        self.outstanding += 1;
    }

    pub(crate) fn take(&mut self) -> Vec<Read> {
        std::mem::take(&mut self.requested)
    }

    pub(crate) fn count_delivered(&mut self) {
        self.outstanding -= 1;
    }
}
