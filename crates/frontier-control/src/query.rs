//! What an operator can ask of a crawl.

use std::time::SystemTime;

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use polite_crawler::{Crawler, Row};
use polite_frontier::{Frontier, Selection, UrlReport, UrlState};
use serde::{Deserialize, Serialize};

use crate::args::{Fate, Listing, Orders, Patterns};
use crate::{json, text};

/// A part of a list has up to this many URLs.
const URLS_AT_ONCE: usize = 1024;

#[derive(Serialize, Deserialize)]
pub(crate) enum Query {
    Add { addition: Addition, keeps_scope: bool },
    Status { json: bool },
    List(Listing),
    Explain { url: String, robots_txt: bool, json: bool },
    Host(Orders),
    Scope(Patterns),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Addition {
    Urls(Vec<String>),
    Rows(Vec<Row>),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
    /// Text to print, after which more follows.
    Part(String),
    Text(String),
    Added(Tally),
}

/// What came of adding some URLs.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub(crate) new: u64,
    pub(crate) duplicate: u64,
    pub(crate) forwarded: u64,
    pub(crate) refused: Vec<(usize, String)>,
}

impl From<polite_frontier::Added> for Tally {
    fn from(added: polite_frontier::Added) -> Self {
        let refused = added.refused.iter().map(|(at, why)| (*at, why.to_string())).collect();
        Self { new: added.new, duplicate: added.duplicate, forwarded: added.forwarded, refused }
    }
}

impl Query {
    /// Any parts of the answer, and then the rest.
    pub(crate) fn answer<'a>(&'a self, crawler: &'a Crawler) -> BoxStream<'a, anyhow::Result<Answer>> {
        let parts = match self {
            Self::List(listing) => list(crawler.frontier(), listing),
            _ => stream::empty().boxed(),
        };
        parts.chain(self.last_answer(crawler).into_stream()).boxed()
    }

    async fn last_answer(&self, crawler: &Crawler) -> anyhow::Result<Answer> {
        let frontier = crawler.frontier();
        Ok(Answer::Text(match self {
            Self::Add { addition, keeps_scope } => return add(crawler, addition, *keeps_scope).await,
            Self::Status { json: true } => json::line(&json::status(&frontier.survey().await?))?,
            Self::Status { json: false } => text::status(&frontier.survey().await?),
            Self::List(_) => String::new(),
            Self::Explain { url, robots_txt, json } => {
                let explanation = frontier.explain(polite_crawler::parse_seed(url)?.as_str()).await?;
                if *json {
                    json::line(&json::explain(&explanation, *robots_txt))?
                } else {
                    text::explain(&explanation, *robots_txt)
                }
            }
            Self::Host(orders) => host(frontier, orders).await?,
            Self::Scope(patterns) => scope(crawler, patterns).await?,
        }))
    }
}

async fn add(crawler: &Crawler, addition: &Addition, keeps_scope: bool) -> anyhow::Result<Answer> {
    let crawler = if keeps_scope { crawler.keeping_scope() } else { crawler.clone() };
    let added = match addition {
        Addition::Urls(urls) => crawler.add(urls).await?,
        Addition::Rows(rows) => crawler.add_rows(rows).await?,
    };
    Ok(Answer::Added(added.into()))
}

fn list<'a>(frontier: &Frontier, listing: &'a Listing) -> BoxStream<'a, anyhow::Result<Answer>> {
    let states = listing.fate.iter().map(|fate| match fate {
        Fate::Queued => UrlState::Queued,
        Fate::Done => UrlState::Done,
        Fate::Denied => UrlState::Denied,
        Fate::Failed => UrlState::Failed,
        Fate::Folded => UrlState::Folded,
        Fate::SetAside => UrlState::SetAside,
    });
    let selection = listing
        .host
        .as_deref()
        .into_iter()
        .fold(states.fold(Selection::default(), Selection::state), Selection::host);
    let line = |report: Result<UrlReport, polite_frontier::Error>| {
        if listing.json { json::line(&json::url(&report?)) } else { Ok(report?.url + "\n") }
    };
    let part =
        move |reports: Vec<_>| reports.into_iter().map(line).collect::<anyhow::Result<_>>().map(Answer::Part);
    frontier.urls(selection).ready_chunks(URLS_AT_ONCE).map(part).boxed()
}

async fn scope(crawler: &Crawler, patterns: &Patterns) -> anyhow::Result<String> {
    let given =
        |patterns: &[String], is_lifted| (is_lifted || !patterns.is_empty()).then(|| patterns.to_vec());
    let dropped = match (
        given(&patterns.include, patterns.no_include),
        given(&patterns.exclude, patterns.no_exclude),
    ) {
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
