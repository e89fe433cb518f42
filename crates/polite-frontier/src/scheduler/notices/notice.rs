use std::fmt;

use serde::Serialize;

use crate::format::current::{SavedReason, Trap};
use crate::url::refusal::Refusal;

/// A URL that will not be fetched. See [`Frontier::notices`](crate::Frontier::notices).
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Notice {
    /// The normalised URL, or the text that was given if it has no normal form.
    pub url: String,
    /// Why it will not be fetched.
    pub reason: Reason,
    /// Its depth.
    pub depth: u32,
    /// The caller's bytes that rode on it.
    pub data: Vec<u8>,
}

/// Why a URL will not be fetched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Reason {
    /// robots.txt disallows it at this line. It is queued again if later rules allow it.
    Denied(u32),
    /// Its last reply was a failure, described here.
    Failed(String),
    /// The lease of its last try was dropped or expired.
    Abandoned,
    /// Its origin never answered, or may not be contacted, as described here. Adding it again revives it.
    Unreachable(String),
    /// By the site's `Clean-param` it is the same page as another URL.
    SamePage,
    /// It was added when it was already known. Links that are duplicates give no notice.
    Duplicate,
    /// It was never queued.
    Refused(Refusal),
    /// It was taken for part of a trap. [`Frontier::release_traps`](crate::Frontier::release_traps) queues it.
    SetAside(Trap),
    /// It was set aside by [`Frontier::exclude`](crate::Frontier::exclude), and is queued again if that is lifted.
    Excluded,
    /// It is on the [blocklist](crate::Builder::blocklist), and is queued again if it is taken off.
    Blocked,
}

impl Reason {
    /// `url` is the URL that it is about.
    pub(crate) fn of(saved: &SavedReason<'_>, url: &str) -> Self {
        match *saved {
            SavedReason::Denied(line) => Self::Denied(line),
            SavedReason::Failed(why) => Self::Failed(why.to_owned()),
            SavedReason::Abandoned => Self::Abandoned,
            SavedReason::Unreachable(why) => Self::Unreachable(why.to_owned()),
            SavedReason::SamePage(_) => Self::SamePage,
            SavedReason::Duplicate => Self::Duplicate,
            SavedReason::Refused(code) => Self::Refused(Refusal::of_code(code, url)),
            SavedReason::SetAside(trap) => Self::SetAside(trap),
            SavedReason::Excluded => Self::Excluded,
            SavedReason::Blocked => Self::Blocked,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Denied(line) => write!(f, "disallowed by line {line} of robots.txt"),
            Self::Failed(why) => f.write_str(why),
            Self::Abandoned => f.write_str("its lease was dropped or expired"),
            Self::Unreachable(why) => write!(f, "unreachable: {why}"),
            Self::SamePage => f.write_str("the same page as another URL, by Clean-param"),
            Self::Duplicate => f.write_str("already known"),
            Self::Refused(refusal) => refusal.fmt(f),
            Self::SetAside(trap) => write!(f, "set aside: {trap}"),
            Self::Excluded => f.write_str("set aside, since it is excluded"),
            Self::Blocked => f.write_str("set aside, since it is on the blocklist"),
        }
    }
}
