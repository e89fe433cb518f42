//! What the nodes of a cluster write to each other when one, the borrower, wants a turn at a host of another, the lender.
//!
//! Any letter can be lost with a node. So the borrower asks again and again until it has an answer, and the lender
//! forgets a borrower that falls silent.

use std::time::Duration;

use robots_policy::Timestamp;
use serde::{Deserialize, Serialize};

use super::question::{Rejection, Want};
use crate::scheduler::reply::{Fault, Reply};
use crate::scheduler::report::DelaySource;

/// A random number that names one question, and the lease that answers it.
pub(crate) type LoanId = u64;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Letter {
    Ask(LoanId, Ask),
    /// It asks that a lease last this much longer.
    Renew(LoanId, Postmark, Duration),
    Answer(LoanId, LoanAnswer),
    /// The borrower is done with the host of this name, and has this reply if it has used a lease.
    End(LoanId, String, Option<LoanReply>),
}

/// Where to answer, and when the letter was written, by the borrower's clock.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Postmark {
    pub(crate) partition: u16,
    pub(crate) time: Timestamp,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Ask {
    pub(crate) postmark: Postmark,
    pub(crate) url: String,
    pub(crate) want: Want,
    pub(crate) waited: Duration,
    pub(crate) longest_wait: Duration,
    pub(crate) lease_time: Duration,
    pub(crate) waits_for_retries: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum LoanAnswer {
    Granted(LentLease),
    Done,
    Rejected(Rejection),
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LentLease {
    pub(crate) url: String,
    /// Empty unless it is for a robots.txt.
    pub(crate) robots_urls: Vec<String>,
    pub(crate) delay: (Duration, DelaySource),
    /// By the borrower's clock.
    pub(crate) valid_until: Timestamp,
}

/// What a host's pace and rules need of a reply.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct LoanReply {
    status: Option<u16>,
    fault: Option<Fault>,
    location: Option<String>,
    pub(crate) retry_after: Option<Duration>,
    max_age: Option<Duration>,
    #[serde(with = "serde_bytes")]
    body: Vec<u8>,
    took: Duration,
    is_without_request: bool,
}

impl Letter {
    /// `None` for a letter of another release.
    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        postcard::from_bytes(bytes).ok()
    }
}

impl LoanReply {
    pub(crate) fn new(reply: &Reply, retry_after: Option<Duration>, took: Duration) -> Self {
        Self {
            status: reply.status,
            fault: reply.fault.clone(),
            location: reply.location.as_ref().map(ToString::to_string),
            retry_after,
            max_age: reply.max_age,
            body: reply.body.clone(),
            took,
            is_without_request: reply.is_without_request,
        }
    }

    pub(crate) fn into_reply(self) -> Reply {
        let mut reply = Reply::default().body(self.body).took(self.took);
        (reply.status, reply.fault, reply.max_age) = (self.status, self.fault, self.max_age);
        reply.location = self.location.and_then(|url| url.parse().ok());
        reply.is_without_request = self.is_without_request;
        reply
    }
}
