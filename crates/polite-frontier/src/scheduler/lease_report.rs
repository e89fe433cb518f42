//! What the caller says at the end of a lease.

use std::time::Duration;

use robots_policy::{Rules, Timestamp};

use super::host::outcome::Outcome;
use super::reply::Reply;

#[derive(Clone, Copy)]
pub(crate) struct Report<'a> {
    pub(crate) reply: &'a Reply,
    pub(crate) retry_after: Option<Duration>,
    /// When the reply was made, if that is known.
    pub(crate) answered_at: Option<Timestamp>,
    /// The rules that a page was granted under.
    pub(crate) rules: Option<&'a Rules>,
    pub(crate) new_links: u32,
    /// The page is to be settled later.
    pub(crate) leaves_unsettled: bool,
}

impl<'a> Report<'a> {
    pub(crate) fn of(reply: &'a Reply) -> Self {
        Self {
            reply,
            retry_after: None,
            answered_at: None,
            rules: None,
            new_links: 0,
            leaves_unsettled: false,
        }
    }

    pub(crate) fn outcome(&self, started: Timestamp, now: Timestamp) -> Outcome<'a> {
        // A reply from before the lease is one that the caller keeps for reuse.
        let answered_at = self.answered_at.filter(|&at| at >= started).unwrap_or(now);
        Outcome {
            reply: self.reply,
            retry_after: self.retry_after,
            took: self.reply.took.unwrap_or(answered_at - started),
            new_links: self.new_links,
        }
    }
}
