//! What an operator can ask of a crawl, and the answers as they are printed.

use std::fmt::{Display, Write};
use std::time::SystemTime;

use polite_crawler::Crawler;
use polite_frontier::{Explanation, Frontier, HostReport, OriginReport, Survey, UrlState};
use robots_policy::{Source, printable};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::args::Orders;
use crate::prose;

#[derive(Serialize, Deserialize)]
pub(crate) enum Query {
    Add(Vec<String>),
    Status { json: bool },
    Explain { url: String, robots_txt: bool },
    Host(Orders),
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Answer {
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

#[derive(Default)]
struct Table(String);

impl Table {
    fn row(&mut self, name: &str, value: impl Display) {
        let _ = writeln!(self.0, "{name:<11} {}", printable(&value.to_string()));
    }

    fn origin(&mut self, origin: &OriginReport) {
        self.row("robots.txt", format_args!("{}/robots.txt {}", origin.origin, prose::robots(origin)));
    }

    fn pace(&mut self, host: &HostReport) {
        self.row("delay", format_args!("{} ({})", prose::length(host.delay), host.delay_source));
        self.row(
            "pause",
            host.hold.filter(|hold| hold.is_pause()).map_or("none".into(), |_| prose::hold(host)),
        );
        self.row("next fetch", format_args!("from this host: {}", prose::next_fetch(host)));
    }
}

impl Query {
    pub(crate) async fn answer(&self, crawler: &Crawler) -> anyhow::Result<Answer> {
        let frontier = crawler.frontier();
        Ok(Answer::Text(match self {
            Self::Add(urls) => return Ok(Answer::Added(crawler.add(urls).await?.into())),
            Self::Status { json: true } => status_json(&frontier.survey().await?),
            Self::Status { json: false } => status(&frontier.survey().await?),
            Self::Explain { url, robots_txt } => {
                explain(&frontier.explain(polite_crawler::parse_seed(url)?.as_str()).await?, *robots_txt)
            }
            Self::Host(orders) => host(frontier, orders).await?,
        }))
    }
}

fn status(survey: &Survey) -> String {
    let (mut table, stats) = (Table::default(), survey.stats);
    let urls = [
        ("queued", stats.urls.queued),
        ("done", stats.urls.done),
        ("denied", stats.urls.denied),
        ("failed", stats.urls.failed),
    ];
    let rest = [
        ("folded", stats.urls.folded),
        ("set aside", stats.urls.set_aside),
        ("hosts", stats.hosts),
        ("waiting", stats.waiting),
        ("paused", stats.paused),
    ];
    urls.into_iter().chain(rest).for_each(|(name, count)| table.row(name, count));
    table.row("time left", format_args!("at least {}", prose::length(stats.time_left)));
    for node in &survey.nodes {
        let silent = if node.alive { "" } else { ", silent" };
        table
            .row("node", format_args!("{} ({}): {} partitions{silent}", node.id, node.name, node.partitions));
    }
    prose::held_hosts(survey).iter().for_each(|line| table.row("held", line));
    table.0
}

fn status_json(survey: &Survey) -> String {
    let held = |host: &HostReport| {
        let reason = host.hold.map(|hold| hold.to_string());
        json!({ "host": host.name, "queued": host.urls.queued, "reason": reason, "until": host.next_fetch.map(prose::time) })
    };
    let nodes = survey.nodes.iter().map(|node| json!({ "id": node.id, "name": node.name, "partitions": node.partitions, "alive": node.alive }));
    let (stats, urls) = (survey.stats, survey.stats.urls);
    let status = json!({
        "queued": urls.queued, "done": urls.done, "denied": urls.denied, "failed": urls.failed, "folded": urls.folded,
        "set_aside": urls.set_aside,
        "hosts": stats.hosts, "waiting": stats.waiting, "paused": stats.paused, "seconds_left": stats.time_left.as_secs(),
        "held": survey.held.iter().map(held).collect::<Vec<_>>(), "nodes": nodes.collect::<Vec<_>>(),
    });
    format!("{status}\n")
}

fn explain(explanation: &Explanation, with_file: bool) -> String {
    let mut table = Table::default();
    table.row("url", &explanation.url);
    table.row("state", prose::fate(explanation));
    table.row("rule", prose::verdict(explanation));
    explanation.origin.iter().for_each(|origin| table.origin(origin));
    match &explanation.host {
        Some(host) => table.pace(host),
        None if explanation.state == UrlState::Unknown => {
            table.row("host", "the crawl has no URL of this host")
        }
        None => {}
    }
    if let Some(file) = explanation.robots_txt.as_ref().filter(|_| with_file) {
        let source = Source::new(file);
        table.0.push('\n');
        (1..)
            .map_while(|number| Some((number, source.line(number)?)))
            .for_each(|(number, line)| _ = writeln!(table.0, "{number:>4}  {line}"));
    }
    table.0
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
    let Some(host) = frontier.host(name).await? else { return Ok("forgotten\n".into()) };
    let mut table = Table::default();
    table.row("host", &host.name);
    if is_new {
        table.row("note", "the crawl has not met this host yet; check the name");
    }
    table.row("urls", prose::counts(host.urls));
    host.origins.iter().for_each(|origin| table.origin(origin));
    table.pace(&host);
    Ok(table.0)
}
