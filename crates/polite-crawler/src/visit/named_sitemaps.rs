//! Queueing the sitemaps that a robots.txt names.
//!
//! That happens as the file is read. But a copy may have been read before its host was in scope, or before the crawl
//! started over, so a run's first page of each origin queues them too.

use hashbrown::HashSet;
use parking_lot::Mutex;
use polite_frontier::{Frontier, Request};
use robots_policy::Rules;
use url::{Position, Url};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::harvest::Harvest;
use crate::error::Result;
use crate::scope::ScopeFilter;
use crate::scope::dropped::Dropped;
use crate::scope::omissions::Omissions;
use crate::scope::provenance::Role;

/// An origin that is forgotten only has its sitemaps offered once more.
const MOST_ORIGINS: usize = 1 << 18;

pub(crate) struct NamedSitemaps {
    frontier: Frontier,
    /// The origins that have been dealt with, each hashed with the revision of the scope.
    done: Mutex<HashSet<u64>>,
}

fn key(url: &Url, filter: &ScopeFilter) -> u64 {
    xxh3_64_with_seed(url[..Position::BeforePath].as_bytes(), filter.revision().into())
}

impl NamedSitemaps {
    pub(crate) fn new(frontier: &Frontier) -> Self {
        Self { frontier: frontier.clone(), done: Mutex::default() }
    }

    fn mark_done(&self, key: u64) {
        let mut done = self.done.lock();
        if done.len() == MOST_ORIGINS {
            done.clear();
        }
        done.insert(key);
    }

    /// For a robots.txt that has just been read. This comes before its lease is finished, so that a crash cannot part them.
    pub(crate) async fn queue_from_file(
        &self,
        robots_url: &Url,
        rules: &Rules,
        filter: &ScopeFilter,
        harvest: &mut Harvest,
    ) -> Result<()> {
        self.queue(robots_url, rules, filter, harvest).await?;
        // Otherwise a page must note what was left out, so that a wider scope comes back for it.
        if harvest.omitted() == Omissions::NONE {
            self.mark_done(key(robots_url, filter));
        }
        Ok(())
    }

    /// For a page that was allowed by these rules.
    pub(crate) async fn queue_from_page(
        &self,
        page: &Url,
        rules: &Rules,
        filter: &ScopeFilter,
        harvest: &mut Harvest,
    ) -> Result<()> {
        let key = key(page, filter);
        if self.done.lock().contains(&key) {
            return Ok(());
        }
        if let Ok(robots_url) = page.join("/robots.txt") {
            // The links that are dropped were counted with the file.
            let mut found = Harvest::default();
            self.queue(&robots_url, rules, filter, &mut found).await?;
            harvest.omit(found.omitted());
        }
        self.mark_done(key);
        Ok(())
    }

    async fn queue(
        &self,
        robots_url: &Url,
        rules: &Rules,
        filter: &ScopeFilter,
        harvest: &mut Harvest,
    ) -> Result<()> {
        let mut named = rules.sitemaps(robots_url).peekable();
        if named.peek().is_none() {
            return Ok(());
        }
        if !filter.reads_sitemaps() {
            harvest.omit(Omissions::SITEMAPS);
            return Ok(());
        }
        if !filter.reaches(robots_url.host_str().unwrap_or_default()) {
            harvest.omit(filter.omission(Dropped::OutOfScope, robots_url));
            return Ok(());
        }
        let (provenance, mut sitemaps) = (Role::Sitemap.found_on(robots_url.as_str()).encode(), Vec::new());
        for url in named {
            match filter.judge_by_exclusions(&url) {
                Ok(()) => sitemaps.push(Request::from(url).data(&provenance)),
                Err(why) => {
                    harvest.drop_links(why, 1);
                    harvest.omit(filter.omission(why, &url));
                }
            }
        }
        self.frontier.add(sitemaps).await?;
        Ok(())
    }
}
