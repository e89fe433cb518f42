//! Where one host is, and what it holds. Every list and count in this module is derived from the seats.

use std::num::NonZeroU32;
use std::time::Duration;

use robots_policy::Timestamp;

use crate::format::current::Health;

/// How much waiting one step of priority is worth between hosts.
const HEAD_START: Duration = Duration::from_secs(10);
/// Longer than any line lasts, so that follow-ups are ahead of everything else.
const BEHIND_FOLLOW_UPS: Duration = Duration::from_hours(100 * 366 * 24);

/// Names a registrable domain while it has hosts in memory.
pub(crate) type DomainId = u32;
/// Names the hosts that share an address. Two groups whose keys collide share a limit, which errs on the
/// polite side.
pub(super) type AddressGroup = NonZeroU32;
/// A place in a line. The lowest is served first.
pub(super) type Rank = Timestamp;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Place {
    /// It has nothing to do until something is added or changed.
    #[default]
    Idle,
    /// It has nothing to do before its seat's time.
    Waiting,
    /// It may not go on until the store has caught up with it.
    Saving,
    /// It has work that needs no request, and so no slot.
    Sorting,
    /// It is in line for a request.
    Ready,
    /// It is in line at its address, which has all the requests that it may.
    AtAddress,
    /// Its queue or rules are being read from the store.
    Loading,
    /// Its address is being looked up.
    Resolving,
    Leased,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Precedence {
    /// It continues a fetch of robots.txt, which has already waited in line.
    #[default]
    FollowUp,
    Priority(i8),
}

impl Precedence {
    /// The rank of whoever has waited with this precedence since then.
    pub(crate) fn rank(self, since: Timestamp) -> Rank {
        match self {
            Self::FollowUp => since,
            Self::Priority(priority) => {
                since + BEHIND_FOLLOW_UPS + HEAD_START * i8::MAX.abs_diff(priority).into()
            }
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Seat {
    pub(super) place: Place,
    /// While it is waiting, until when. Otherwise, since when it has had something to do.
    pub(super) time: Timestamp,
    pub(super) precedence: Precedence,
    pub(super) health: Health,
    /// The crawl stays alive for what it is doing.
    pub(super) is_awaited: bool,
    /// It has work now or soon, so slots are kept for it.
    pub(super) is_active: bool,
    pub(super) domain: DomainId,
    /// Its domain has had another host.
    pub(super) has_siblings: bool,
    pub(super) address: Option<AddressGroup>,
    /// Its address has been looked up since its last request.
    pub(super) is_just_resolved: bool,
    /// One of its address's requests is its own: in flight, or kept for it since it was called from that line.
    pub(super) holds_address: bool,
}

impl Seat {
    /// Whether it has something to do before any time passes.
    pub(super) fn is_busy(&self) -> bool {
        !matches!(self.place, Place::Idle | Place::Waiting)
    }

    /// Whether it has something to do, and waits for its turn or for the store.
    pub(super) fn is_in_line(&self) -> bool {
        self.is_busy() && !self.holds_slot()
    }

    /// A look-up needs a socket, and can hang, as a request does.
    pub(super) fn holds_slot(&self) -> bool {
        matches!(self.place, Place::Leased | Place::Resolving)
    }
}

/// Moves a count from what one seat added to it to what the next does.
pub(super) fn recount(count: &mut u32, was_counted: bool, is_counted: bool) {
    *count = *count + u32::from(is_counted) - u32::from(was_counted);
}
