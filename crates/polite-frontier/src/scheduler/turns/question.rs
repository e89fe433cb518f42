//! What a caller asks of a host, and what it can be answered.

use std::time::Duration;

use robots_policy::Timestamp;
use serde::{Deserialize, Serialize};

use crate::scheduler::grant::Grant;
use crate::scheduler::report::Hold;
use crate::url::address::Address;

/// Of those that are ready at one host, the earlier kind is served first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Want {
    /// The robots hop that is queued on the host.
    Hop,
    /// That the rules of the URL's origin are known.
    Rules,
    /// A request for the URL.
    Page,
}

#[derive(Clone)]
pub(crate) struct Question {
    pub(crate) address: Address,
    pub(crate) want: Want,
    /// When its turn began, which may have taken several questions. Callers are served in this order.
    pub(crate) since: Timestamp,
    pub(crate) deadline: Timestamp,
    pub(crate) lease_time: Duration,
    /// It waits for the first retries of a robots.txt that is failing.
    pub(crate) waits_for_retries: bool,
}

pub(crate) enum Answer {
    /// It may be for a robots.txt that must come first.
    Granted(Box<Grant>),
    /// The rules are known, or no hop is left.
    Done,
    Rejected(Rejection),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Rejection {
    /// By this line of robots.txt.
    Denied(u32),
    TooManyOrigins,
    Blocked,
    Unreachable(String),
    Later {
        hold: Option<Hold>,
        wait: Duration,
    },
}
