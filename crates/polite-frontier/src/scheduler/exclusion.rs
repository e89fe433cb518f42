//! What is not to be fetched: the caller's rule for queued URLs, and the blocklist.

use std::fmt;
use std::sync::Arc;

use crate::format::current::{Entry, Site};
use crate::url::blocklist::Blocklist;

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

#[derive(Clone, Debug, Default)]
pub(crate) struct Exclusions {
    pub(crate) rule: Option<Exclusion>,
    pub(crate) blocklist: Option<Arc<Blocklist>>,
}

impl Exclusions {
    pub(crate) fn blocks(&self, host: &str, path: &str) -> bool {
        self.blocklist.as_ref().is_some_and(|list| list.blocks(host, path))
    }

    /// Stands for the rule and the blocklist together. `None` if there is neither.
    pub(crate) fn version(&self) -> Option<u32> {
        let of_the_rule = self.rule.as_ref().map(|rule| rule.version);
        match &self.blocklist {
            // A rule that has not been given yet is not one that matches nothing.
            Some(list) => Some(of_the_rule.unwrap_or(u32::MAX) ^ list.version()),
            None => of_the_rule,
        }
    }
}
