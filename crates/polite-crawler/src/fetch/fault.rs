//! Why a request has no response, and whose fault that is.

use std::error::Error;
use std::fmt::Display;
use std::time::Duration;

use polite_frontier::Reply;

#[derive(Clone, Debug)]
pub(crate) enum Fault {
    /// The site's, and worth another try.
    Passing(String),
    /// The site kept us waiting in vain.
    TimedOut(String),
    /// One of the host's addresses kept us waiting in vain, and the next try will go to another.
    SilentAddress(String),
    /// The request was lost with its connection, and the next will go another way. It costs the site nothing.
    Interrupted(String),
    /// No request was sent, and none will be.
    Refused(String),
    /// Ours, such as a lack of open files or a dead resolver. It costs the site nothing.
    Ours(String),
}

impl Fault {
    pub(super) fn of(error: &(dyn Error + 'static)) -> Self {
        Self::Passing(describe(error))
    }

    pub(super) fn unsendable(error: impl Display) -> Self {
        Self::Refused(format!("the URL cannot be put in a request: {error}"))
    }

    pub(crate) fn reply(&self) -> Reply {
        match self {
            Self::Passing(why) => Reply::failed(why),
            Self::TimedOut(why) => Reply::timed_out(why),
            // The host as a whole has not hung, so its retry is worth waiting for.
            Self::SilentAddress(why) => Reply::failed(why).took(Duration::ZERO),
            Self::Interrupted(why) => Reply::interrupted(why),
            Self::Refused(why) => Reply::refused(why),
            Self::Ours(why) => Reply::not_sent(why),
        }
    }
}

/// The first cause of this type.
pub(super) fn cause<'a, Cause: Error + 'static>(error: &'a (dyn Error + 'static)) -> Option<&'a Cause> {
    std::iter::successors(Some(error), |&error| error.source()).find_map(|error| error.downcast_ref())
}

/// An error and its causes, on one line.
pub(super) fn describe(error: &(dyn Error + 'static)) -> String {
    let mut causes: Vec<String> =
        std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string).collect();
    causes.dedup();
    causes.join(": ")
}
