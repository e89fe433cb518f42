//! Telling whether new seeds belong to a saved crawl, before it is started.

use std::fmt;
use std::sync::Arc;

use crate::error::Result;
use polite_frontier::{Request, SavedCrawl};

use super::note::Note;
use super::seed::with_scheme;
use crate::scope::ScopeFilter;

/// The hosts of a saved crawl's seeds.
pub struct SeedHosts(Arc<ScopeFilter>);

impl fmt::Debug for SeedHosts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SeedHosts").finish_non_exhaustive()
    }
}

impl SeedHosts {
    /// Reads them from the crawl's notes.
    pub async fn of(crawl: &SavedCrawl) -> Result<Self> {
        let mut filter = Arc::<ScopeFilter>::default();
        crawl
            .for_each_note(|note| Note::decode(note).into_iter().for_each(|note| filter.apply(note)))
            .await?;
        Ok(Self(filter))
    }

    /// Whether it has no seeds.
    pub fn is_empty(&self) -> bool {
        self.0.report().seed_hosts == 0
    }

    /// Whether a URL is on one of them or on its `www.` twin or, if the scope is by domain, on one of their domains.
    /// `None` if it is no URL to crawl.
    pub fn include(&self, url: &str) -> Option<bool> {
        Request::new(&*with_scheme(url)).host().map(|host| self.0.is_of_a_seed(host))
    }
}
