//! Fetching one site's robots.txt and sitemaps to look at them, as politely as in a crawl.

use futures::TryStreamExt;
use polite_frontier::{Lease, Reply, Request, RobotsState};
use robots_policy::{Answer, Rules};
use url::Url;

use crate::Builder;
use crate::error::Result;
use crate::sitemap::{LARGEST_SITEMAP, Sitemap};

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
        frontier.seal();
        let url = crate::parse_seed(&Request::from(url).url().unwrap_or_default())?;
        let mut live = Self {
            url,
            outcome: String::new(),
            answer: Answer::Failure,
            file: Vec::new(),
            listed: Vec::new(),
            unread_sitemaps: 0,
        };
        let (mut leases, mut sitemaps_read) = (frontier.leases(), 0);
        while let Some(lease) = leases.try_next().await? {
            let mut found = Vec::new();
            let reply = match &lease {
                Lease::Robots(_) => crawler.read_robots(&lease).await.0,
                Lease::Page(page) if *page.url() == live.url => Reply::refused("it has been read"),
                Lease::Page(page) => match crawler.fetch(&lease, LARGEST_SITEMAP).await {
                    Ok(exchange) => {
                        let reply = exchange.reply(page.url());
                        found.extend(page.redirect(&reply));
                        if exchange.response.status.is_success() {
                            let sitemap = Sitemap::read(&exchange.body(LARGEST_SITEMAP).bytes);
                            let pages = sitemap.pages.iter().filter_map(|page| Url::parse(page).ok());
                            live.listed.extend(pages.filter(|page| page.origin() == live.url.origin()));
                            found.extend(sitemap.sitemaps.into_iter().map(Request::from));
                        }
                        if exchange.response.status.is_success() || !found.is_empty() {
                            live.unread_sitemaps = live.unread_sitemaps.saturating_sub(1);
                        }
                        sitemaps_read += 1;
                        reply
                    }
                    Err(fault) => fault.reply(),
                },
            };
            let status = reply.status();
            match lease {
                Lease::Robots(lease) => lease.finish(reply).await?,
                Lease::Page(lease) => lease.finish(reply, [""; 0]).await?,
            }
            if live.outcome.is_empty() {
                let explanation = frontier.explain(live.url.as_str()).await?;
                let Some((state, (_, outcome))) =
                    explanation.origin.and_then(|it| Some((it.robots, it.last_answer?)))
                else {
                    continue;
                };
                (live.outcome, live.file) = (outcome, explanation.robots_txt.unwrap_or_default());
                live.answer = match status.map(Answer::of_status) {
                    _ if state != RobotsState::Fresh => break,
                    Some(Answer::Rules) => Answer::Rules,
                    _ => Answer::NoRules,
                };
                found.extend(
                    Rules::parse(&live.file, frontier.agent()).sitemaps(&live.url).map(Request::from),
                );
            }
            live.unread_sitemaps += frontier.add(found).await?.new;
            if sitemaps_read >= max_sitemaps || live.unread_sitemaps == 0 {
                break;
            }
        }
        Ok(live)
    }
}
