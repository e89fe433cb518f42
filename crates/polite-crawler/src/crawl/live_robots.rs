//! Fetching one site's robots.txt and sitemaps to look at them, as politely as in a crawl.

use futures::TryStreamExt;
use polite_frontier::{Frontier, Lease, Reply, Request, RobotsState};
use robots_policy::{Answer, Rules};
use url::Url;

use super::builder::Builder;
use crate::error::Result;
use crate::fetch::decoding::decode_body;
use crate::fetch::fault::Fault;
use crate::fetch::limit::Limit;
use crate::read::sitemap::{LARGEST_SITEMAP, Sitemap};
use crate::scope::seed::parse_seed;
use crate::visit::visitor::{Visitor, robots_findings};

/// What a site serves for `/robots.txt` just now.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct LiveRobots {
    /// The robots.txt that was asked for.
    pub url: Url,
    /// What came of it after any redirects, such as `HTTP 404` or a network error.
    pub outcome: String,
    /// What that means. It is never [`Answer::Redirect`].
    pub answer: Answer,
    /// The file. It is empty unless the answer is [`Answer::Rules`].
    pub file: Vec<u8>,
    /// The site's own URLs in the sitemaps that were read.
    pub listed: Vec<Url>,
    /// How many sitemaps were left unread: over the limit, disallowed, failing or too slow to come.
    pub unread_sitemaps: u64,
}

impl LiveRobots {
    /// Fetches the robots.txt of the origin of `site`, which counts as a seed, and up to `max_sitemaps` of
    /// its sitemaps. It fetches no page and saves nothing.
    pub async fn fetch(crawler: Builder, site: &Url, max_sitemaps: usize) -> Result<Self> {
        let crawler = crawler.in_memory().await?;
        let (frontier, mut url) = (crawler.frontier(), site.clone());
        url.set_path("/robots.txt");
        url.set_query(None);
        // The frontier reads robots.txt for an origin that has something queued, so the file itself is.
        crawler.seed([url.as_str()]).await?;
        crawler.visitor().fetcher.client().check_before_fetching()?;
        frontier.seal();
        let mut live = Self {
            url: parse_seed(&Request::from(url).url().unwrap_or_default())?,
            outcome: String::new(),
            answer: Answer::Failure,
            file: Vec::new(),
            listed: Vec::new(),
            unread_sitemaps: 0,
        };
        live.look(crawler.visitor(), max_sitemaps).await?;
        Ok(live)
    }

    async fn look(&mut self, visitor: &Visitor, max_sitemaps: usize) -> Result<()> {
        let (frontier, mut sitemaps_read) = (&visitor.frontier, 0);
        let mut leases = frontier.leases();
        while let Some(lease) = leases.try_next().await? {
            let mut found = Vec::new();
            let reply = match self.request(visitor, &lease, &mut found).await {
                Ok(reply) => reply,
                // Someone is waiting for the answer, so trouble on our side is not waited out.
                Err(Fault::Ours(why)) if self.outcome.is_empty() => {
                    self.outcome = why;
                    break;
                }
                Err(Fault::Ours(_)) => break,
                Err(fault) => fault.reply(),
            };
            let status = reply.status();
            match lease {
                Lease::Robots(lease) => lease.finish(reply).await?,
                Lease::Page(lease) => {
                    sitemaps_read += usize::from(status.is_some());
                    lease.finish(reply, [""; 0]).await?;
                }
            }
            if self.outcome.is_empty() {
                match self.take_outcome(frontier, status).await? {
                    None => continue,
                    Some(Answer::Failure) => break,
                    Some(_) => found.extend(
                        Rules::parse(&self.file, frontier.agent()).sitemaps(&self.url).map(Request::from),
                    ),
                }
            }
            self.unread_sitemaps += frontier.add(found).await?.new;
            if sitemaps_read >= max_sitemaps || self.unread_sitemaps == 0 {
                break;
            }
        }
        Ok(())
    }

    /// Makes a lease's request. Further sitemaps that it leads to go into `found`.
    async fn request(
        &mut self,
        visitor: &Visitor,
        lease: &Lease,
        found: &mut Vec<Request>,
    ) -> Result<Reply, Fault> {
        if matches!(lease, Lease::Page(page) if *page.url() == self.url) {
            return Ok(Reply::refused("it has been read"));
        }
        let limit =
            Limit::of(if let Lease::Page(_) = lease { LARGEST_SITEMAP } else { Rules::MAX_FILE_SIZE });
        let mut claim = visitor.budget.claim();
        let fetched = visitor.fetch(lease, limit, &mut claim).await;
        let (result, _) = fetched.map_err(|_| Fault::Ours("the crawler was stopped".into()))?;
        let exchange = result?;
        let Lease::Page(page) = lease else {
            return Ok(robots_findings(exchange, &mut claim).await.reply);
        };
        let reply = exchange.reply();
        found.extend(page.redirect(&reply));
        if exchange.response.status.is_success() {
            let sitemap = Sitemap::read(&decode_body(&exchange, limit, &mut claim).await.bytes);
            let pages = sitemap.pages.iter().filter_map(|listed| page.url().join(listed).ok());
            self.listed.extend(pages.filter(|page| page.origin() == self.url.origin()));
            found.extend(
                sitemap.sitemaps.iter().filter_map(|listed| page.url().join(listed).ok()).map(Request::from),
            );
        }
        if exchange.response.status.is_success() || !found.is_empty() {
            self.unread_sitemaps = self.unread_sitemaps.saturating_sub(1);
        }
        Ok(reply)
    }

    /// Fills in what the frontier has made of robots.txt, unless a redirect is still being followed. `status` is
    /// that of the last answer.
    async fn take_outcome(&mut self, frontier: &Frontier, status: Option<u16>) -> Result<Option<Answer>> {
        let explanation = frontier.explain(self.url.as_str()).await?;
        let Some(origin) = explanation.origin else { return Ok(None) };
        let Some((_, outcome)) = origin.last_answer else { return Ok(None) };
        self.outcome = outcome;
        self.file = explanation.robots_txt.unwrap_or_default();
        self.answer = match status.map(Answer::of_status) {
            _ if origin.robots != RobotsState::Fresh => Answer::Failure,
            Some(Answer::Rules) => Answer::Rules,
            _ => Answer::NoRules,
        };
        Ok(Some(self.answer))
    }
}
