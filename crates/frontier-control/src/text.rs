//! The answers to an operator's queries, as tables of text.

use std::fmt::{Display, Write};

use polite_crawler::ScopeReport;
use polite_frontier::{Explanation, HostReport, OriginReport, Survey, UrlState};
use robots_policy::{Source, printable};

use crate::prose;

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

pub fn status(survey: &Survey) -> String {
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
    if stats.unsorted > 0 {
        table.row("unsorted", format_args!("{} links, which may be new or duplicates", stats.unsorted));
    }
    if stats.saved_notices > 0 {
        table.row("lines due", format_args!("{}, which the next run writes", stats.saved_notices));
    }
    table.row("time left", format_args!("at least {}", prose::length(stats.time_left)));
    for node in &survey.nodes {
        let silent = if node.alive { "" } else { ", silent" };
        table
            .row("node", format_args!("{} ({}): {} partitions{silent}", node.id, node.name, node.partitions));
    }
    let held: Vec<_> = survey.held.iter().filter(|host| prose::is_held(host)).collect();
    held.iter().take(prose::HOSTS_NAMED).for_each(|host| table.row("held", prose::held_host(host)));
    let others = stats.paused.max(held.len() as u64).saturating_sub(prose::HOSTS_NAMED as u64);
    if others > 0 {
        table.row("held", format_args!("and at least {others} more hosts"));
    }
    table.0
}

pub fn explain(explanation: &Explanation, with_file: bool) -> String {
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

pub fn host(host: Option<&HostReport>, is_new: bool) -> String {
    let Some(host) = host else { return "forgotten\n".into() };
    let mut table = Table::default();
    table.row("host", &host.name);
    if is_new {
        table.row("note", "the crawl has not met this host yet; check the name");
    }
    table.row("urls", prose::counts(host.urls));
    host.origins.iter().for_each(|origin| table.origin(origin));
    table.pace(host);
    table.0
}

/// `dropped` are the patterns that have just been replaced.
pub fn scope(scope: &ScopeReport, dropped: &[String]) -> String {
    let (mut table, yes_or_no) = (Table::default(), |is_so| if is_so { "yes" } else { "no" });
    table.row("scope", prose::scope(scope.scope));
    table.row("seed hosts", scope.seed_hosts);
    for (name, values) in
        [("include", &scope.include), ("exclude", &scope.exclude), ("strip param", &scope.strip_params)]
    {
        values.iter().for_each(|value| table.row(name, value));
        if values.is_empty() {
            table.row(name, "(none)");
        }
    }
    table.row("max depth", scope.max_depth.map_or("(none)".into(), |depth| depth.to_string()));
    table.row("sitemaps", yes_or_no(scope.sitemaps));
    table.row("requisites", yes_or_no(scope.requisites));
    table.row("nofollow", if scope.ignore_nofollow { "ignored" } else { "heeded" });
    dropped.iter().for_each(|pattern| table.row("dropped", pattern));
    table.0
}
