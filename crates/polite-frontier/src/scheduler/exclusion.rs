//! The caller's rule for which queued URLs are not to be fetched.

use std::fmt;
use std::sync::Arc;

use crate::format::current::{Entry, Site};

/// A queued URL, as [`Frontier::exclude`](crate::Frontier::exclude) shows it to your rule.
#[derive(Debug)]
pub struct Candidate<'a> {
    pub(crate) host: &'a str,
    pub(crate) site: Site,
    pub(crate) entry: &'a Entry<'a>,
}

impl Candidate<'_> {
    /// The normalised URL.
    pub fn url(&self) -> String {
        self.site.url(self.host, self.entry.path)
    }

    /// Its host name.
    pub fn host(&self) -> &str {
        self.host
    }

    /// Its [depth](crate::Request::depth).
    pub fn depth(&self) -> u32 {
        self.entry.depth
    }

    /// The [bytes](crate::Request::data) that ride on it.
    pub fn data(&self) -> &[u8] {
        self.entry.data
    }
}

#[derive(Clone)]
pub(crate) struct Exclusion {
    pub(crate) version: u32,
    pub(crate) matches: Arc<dyn Fn(&Candidate<'_>) -> bool + Send + Sync>,
}

impl fmt::Debug for Exclusion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Exclusion").field("version", &self.version).finish_non_exhaustive()
    }
}
