//! What an operator can ask of a crawl.

use std::time::{Duration, SystemTime};

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use polite_crawler::{Crawler, Row, parse_seed};
use polite_frontier::{Frontier, Request, Selection, UrlReport, UrlState};
use serde::{Deserialize, Serialize};

use crate::failure::Usage;
use crate::{json, text};

/// A part of a list has up to this many URLs.
const URLS_AT_ONCE: usize = 1024;

/// What answers a query.
#[derive(Clone)]
pub enum Crawl {
    Crawler(Crawler),
    /// A program that fetches, and chooses its links, by itself.
    Frontier(Frontier),
}

impl Crawl {
    pub fn frontier(&self) -> &Frontier {
        match self {
            Self::Crawler(crawler) => crawler.frontier(),
            Self::Frontier(frontier) => frontier,
        }
    }

    /// `wanted` is what only the crawler has.
    fn crawler(&self, wanted: &str) -> Result<&Crawler, Usage> {
        match self {
            Self::Crawler(crawler) => Ok(crawler),
            Self::Frontier(_) => Err(Usage(format!(
                "the program that runs this crawl fetches by itself, and takes no {wanted}"
            ))),
        }
    }
}

#[derive(Serialize, Deserialize)]
pub enum Query {
    Add { addition: Addition, keeps_scope: bool },
    Status { json: bool },
    List(Listing),
    Explain { url: String, robots_txt: bool, json: bool },
    Host(Orders),
    Scope(Patterns),
}

/// The flags of `frontier list`. With no states it lists all.
#[derive(Serialize, Deserialize)]
pub struct Listing {
    pub states: Vec<UrlState>,
    pub host: Option<String>,
    pub json: bool,
}

impl Listing {
    pub fn selection(&self) -> Selection {
        let selection = self.states.iter().copied().fold(Selection::default(), Selection::state);
        self.host.as_deref().into_iter().fold(selection, Selection::host)
    }
}

/// The flags of `frontier host`.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub name: String,
    pub pause: Option<Duration>,
    pub resume: bool,
    pub delay: Option<Duration>,
    pub forget: bool,
    pub release: bool,
    pub json: bool,
}

/// The flags of `frontier scope`. A list that is given replaces the saved one.
#[derive(Serialize, Deserialize)]
pub struct Patterns {
    pub include: Option<Vec<String>>,
    pub exclude: Option<Vec<String>>,
    pub json: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Addition {
    Urls(Vec<String>),
    Rows(Vec<Row>),
}

#[derive(Serialize, Deserialize)]
pub enum Answer {
    /// Text to print, after which more follows.
    Part(String),
    Text(String),
    Added(Tally),
}

/// What came of adding some URLs.
#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    pub new: u64,
    pub duplicate: u64,
    pub forwarded: u64,
    pub refused: Vec<(usize, String)>,
}

impl From<polite_frontier::Added> for Tally {
    fn from(added: polite_frontier::Added) -> Self {
        let refused = added.refused.iter().map(|(at, why)| (*at, why.to_string())).collect();
        Self { new: added.new, duplicate: added.duplicate, forwarded: added.forwarded, refused }
    }
}

impl Query {
    /// Any parts of the answer, and then the rest.
    pub fn answer<'a>(&'a self, crawl: &'a Crawl) -> BoxStream<'a, anyhow::Result<Answer>> {
        let parts = match self {
            Self::List(listing) => list(crawl.frontier(), listing),
            _ => stream::empty().boxed(),
        };
        parts.chain(self.last_answer(crawl).into_stream()).boxed()
    }

    async fn last_answer(&self, crawl: &Crawl) -> anyhow::Result<Answer> {
        let frontier = crawl.frontier();
        Ok(Answer::Text(match self {
            Self::Add { addition, keeps_scope } => return add(crawl, addition, *keeps_scope).await,
            Self::Status { json: true } => json::line(&json::status(&frontier.survey().await?))?,
            Self::Status { json: false } => text::status(&frontier.survey().await?),
            Self::List(_) => String::new(),
            Self::Explain { url, robots_txt, json } => {
                let explanation = frontier.explain(parse_seed(url)?.as_str()).await?;
                if *json {
                    json::line(&json::explain(&explanation, *robots_txt))?
                } else {
                    text::explain(&explanation, *robots_txt)
                }
            }
            Self::Host(orders) => host(frontier, orders).await?,
            Self::Scope(patterns) => scope(crawl.crawler("scope")?, patterns).await?,
        }))
    }
}

async fn add(crawl: &Crawl, addition: &Addition, keeps_scope: bool) -> anyhow::Result<Answer> {
    let handle = |crawler: &Crawler| if keeps_scope { crawler.keeping_scope() } else { crawler.clone() };
    let added = match (addition, crawl) {
        (Addition::Rows(rows), _) => handle(crawl.crawler("rows")?).add_rows(rows).await?,
        (Addition::Urls(urls), Crawl::Crawler(crawler)) => handle(crawler).add(urls).await?,
        (Addition::Urls(urls), Crawl::Frontier(frontier)) => {
            frontier.add(urls.iter().map(|url| as_typed(url)).collect::<Vec<_>>()).await?
        }
    };
    Ok(Answer::Added(added.into()))
}

/// A bare `example.com` is read as https. A bad URL is left for the frontier to refuse.
fn as_typed(url: &str) -> Request {
    parse_seed(url).map_or_else(|_| url.into(), Request::from)
}

fn list<'a>(frontier: &Frontier, listing: &'a Listing) -> BoxStream<'a, anyhow::Result<Answer>> {
    let line = |report: Result<UrlReport, polite_frontier::Error>| {
        if listing.json { json::line(&json::url(&report?)) } else { Ok(report?.url + "\n") }
    };
    let part =
        move |reports: Vec<_>| reports.into_iter().map(line).collect::<anyhow::Result<_>>().map(Answer::Part);
    frontier.urls(listing.selection()).ready_chunks(URLS_AT_ONCE).map(part).boxed()
}

async fn scope(crawler: &Crawler, patterns: &Patterns) -> anyhow::Result<String> {
    let dropped = match (patterns.include.clone(), patterns.exclude.clone()) {
        (None, None) => Vec::new(),
        (include, exclude) => crawler.set_patterns(include, exclude).await?,
    };
    let scope = crawler.scope();
    if patterns.json { json::line(&json::scope(&scope, &dropped)) } else { Ok(text::scope(&scope, &dropped)) }
}

async fn host(frontier: &Frontier, orders: &Orders) -> anyhow::Result<String> {
    let name = &orders.name;
    let is_new = frontier.host(name).await?.is_none();
    anyhow::ensure!(
        !is_new || orders.pause.is_some() || orders.delay.is_some(),
        "the crawl has no URL of that host"
    );
    // The delay first, so that a host that is resumed and slowed gets no request at the old pace.
    if let Some(delay) = orders.delay {
        frontier.set_delay(name, delay).await?;
    }
    if let Some(length) = orders.pause {
        frontier.pause(name, SystemTime::now().checked_add(length)).await?;
    }
    if orders.forget {
        frontier.forget(name).await?;
    }
    if orders.release {
        frontier.release_traps(name).await?;
    }
    if orders.resume {
        frontier.resume(name).await?;
    }
    let host = frontier.host(name).await?;
    if orders.json {
        json::line(&host.as_ref().map(json::host))
    } else {
        Ok(text::host(host.as_ref(), is_new))
    }
}
