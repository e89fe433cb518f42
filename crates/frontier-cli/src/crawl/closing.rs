//! What a run says as it ends.

use std::process::ExitCode;
use std::time::Duration;

use frontier_control::prose;
use frontier_control::state::State;
use indicatif::HumanBytes;
use polite_crawler::{Crawler, Summary};
use polite_frontier::{Explanation, Survey, UrlState};

use crate::args::Crawl;
use crate::terminal::say;

/// The exit status of `--fail-if-incomplete`.
const INCOMPLETE: u8 = 3;

pub(super) struct Report {
    summary: Summary,
    survey: Survey,
    took: Duration,
    has_all_seeds: bool,
    /// If no page was ever fetched, one that shows why.
    example: Option<Explanation>,
}

impl Report {
    /// `example_url` is a seed, or some URL that this run settled.
    pub(super) async fn gather(
        crawler: &Crawler,
        example_url: Option<String>,
        took: Duration,
        has_all_seeds: bool,
    ) -> anyhow::Result<Self> {
        let survey = crawler.frontier().survey().await?;
        let example = match example_url.filter(|_| survey.stats.urls.done == 0) {
            Some(url) => Some(crawler.frontier().explain(&url).await?),
            None => None,
        };
        Ok(Self { summary: crawler.summary(), survey, took, has_all_seeds, example })
    }

    pub(super) fn print(&self, state: &State, args: &Crawl) -> anyhow::Result<ExitCode> {
        let (Summary { fetched, failed, with_errors, bytes, dropped, set_aside, .. }, stats) =
            (&self.summary, self.survey.stats);
        say(format_args!(
            "this run: {fetched} fetched ({}) in {}",
            HumanBytes(*bytes),
            prose::length(self.took)
        ));
        if failed + with_errors > 0 {
            say(format_args!(
                "lines with an error: {failed} with no answer, {with_errors} with a faulty one"
            ));
        }
        for (lines, what) in [
            (self.summary.duplicates, "duplicate rows"),
            (self.summary.excluded, "excluded or blocked URLs"),
            (self.summary.withheld, "pages that are withheld, since their sites reserve them"),
            (self.summary.incomplete, "bodies that are not whole, which --retry-failed fetches again"),
        ] {
            if lines > 0 {
                say(format_args!("lines of {what}: {lines}"));
            }
        }
        if self.summary.script_shells > 0 {
            say(format_args!(
                "pages that are an empty shell for scripts: {}; docs/recipes.md shows how to crawl a site that needs JavaScript, with `frontier proxy`",
                self.summary.script_shells
            ));
        }
        if self.summary.outdated > 0 {
            say(format_args!(
                "pages queued again for links that the scope now takes: {}",
                self.summary.outdated
            ));
        }
        if !dropped.is_empty() {
            let reasons: Vec<_> = dropped.iter().map(|(why, links)| format!("{links} {why}")).collect();
            say(format_args!("links not followed: {}", reasons.join(", ")));
        }
        let mut traps: Vec<_> = set_aside.iter().collect();
        traps.sort_by_key(|&(_, urls)| std::cmp::Reverse(urls));
        for (host, urls) in traps.iter().take(prose::HOSTS_NAMED) {
            say(format_args!(
                "set aside as a trap: {urls} on {host}; `frontier host {host} --release` queues them"
            ));
        }
        say(format_args!("whole crawl: {}", prose::counts(stats.urls)));
        if stats.urls.queued > 0 {
            prose::waiting_hosts(&self.survey).iter().for_each(|line| say(format_args!("waiting: {line}")));
        }
        anyhow::ensure!(
            stats.damaged == 0,
            "hosts were stopped, since their stored data is damaged: {}; `frontier check --repair` mends a folder",
            stats.damaged
        );
        if !self.has_all_seeds {
            say("the --seeds were not read to their end");
        }
        if stats.urls.queued + stats.unsorted + stats.saved_notices > 0 || !self.has_all_seeds {
            say(format_args!("saved in {}; run the same command to resume", state.place()));
            if args.fail_if_incomplete {
                return Ok(ExitCode::from(INCOMPLETE));
            }
        } else if fetched + failed + self.summary.duplicates + self.summary.incomplete == 0
            && stats.urls.done > 0
        {
            say(how_to_fetch_again(state, args, stats.urls.failed));
        }
        if args.fail_if_incomplete && self.summary.incomplete > 0 {
            return Ok(ExitCode::from(INCOMPLETE));
        }
        anyhow::ensure!(stats.urls.done > 0, "no page could be fetched: {}", self.why_nothing());
        Ok(ExitCode::SUCCESS)
    }

    fn why_nothing(&self) -> String {
        let (urls, held) = (self.survey.stats.urls, self.survey.held.first());
        match (&self.example, held) {
            (Some(it), _) if it.state == UrlState::Denied => format!("{} is {}", it.url, prose::verdict(it)),
            (Some(it), _) if it.state == UrlState::Failed => {
                format!("{} {}; --retry-failed tries again", it.url, prose::fate(it))
            }
            (Some(it), _) if it.is_blocked => format!("{} is on the blocklist", it.url),
            (_, Some(host)) => format!("{}: {}", host.name, prose::hold(host)),
            _ if urls.queued > 0 => "the run ended first".into(),
            _ if urls.denied + urls.failed == 0 => "the crawl has no URLs; give it a seed".into(),
            _ => format!(
                "{} disallowed by robots.txt and {} failed; `frontier explain URL` says why, and --retry-failed tries again",
                urls.denied, urls.failed
            ),
        }
    }
}

/// For a run that has found nothing left to do.
fn how_to_fetch_again(state: &State, args: &Crawl, failed: u64) -> String {
    let place = state.place();
    if args.revisit.is_some() {
        return format!("no page of the crawl in {place} is due again yet");
    }
    let retry = if failed > 0 { ", and --retry-failed tries the failures" } else { "" };
    format!(
        "the crawl in {place} is finished; --fresh fetches it all again, --revisit 1d fetches the pages that are a day old{retry}"
    )
}
