//! `frontier crawl`.

mod closing;
mod progress;
mod seeds;

use std::future::pending;
use std::io;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::ArgMatches;
use frontier_control::options::setup::given;
use frontier_control::state::State;
use polite_crawler::{Builder, Crawler, Kind, Record, SeedHosts};
use seeds::Seeds;

use crate::args::Crawl;
use crate::control::ControlClient;
use crate::failure::Usage;
use crate::invocation::{Invocation, answer_queries, drop_what_is_not_given, raise_open_files};
use crate::lists::List;
use crate::outputs::Outputs;
use crate::signals::Signals;
use crate::terminal::{PROGRESS, say};

/// A crawl that is ready to run.
struct Started {
    args: Crawl,
    seeds: Seeds,
    crawler: Crawler,
    outputs: Outputs,
}

/// Starts the crawl, or goes on with the one that is saved. Seeds of another crawl are refused before anything changes.
async fn start(mut invocation: Invocation, state: &State) -> anyhow::Result<Started> {
    invocation.resume(state).await?;
    let args: Crawl = invocation.layers.parse()?;
    let (mut seeds, awaits_seeds) = (Seeds::open(&args)?, args.max_wait == Duration::MAX);
    if args.fresh {
        let why = "--fresh forgets the seeds too; give them again";
        anyhow::ensure!(!seeds.is_empty() || awaits_seeds, Usage(why.into()));
        // A list that cannot be read must not cost the crawl that it was to replace.
        if let Some(list) = &mut seeds.list {
            list.peek().await?;
        }
    }
    if let Some(saved) = &invocation.saved
        && !args.common.state.is_given()
        && !args.fresh
        && !seeds.is_empty()
    {
        seeds.check_against(&SeedHosts::of(saved).await?, &args, state).await?;
    }

    // The nodes of a cluster may start in any order, with the seeds on just one of them.
    let create = !seeds.is_empty() || awaits_seeds || matches!(state, State::Database(_));
    let frontier =
        drop_what_is_not_given(args.frontier(&invocation.file.sites)?, &args.common).create(create);
    let builder = args.crawler(frontier, &invocation.file.sites)?.bodies(args.body);
    let builder = given(builder, raise_open_files(), Builder::open_files);
    let open_outputs = || Outputs::with_lines(&args.common, args.output.as_deref(), args.body);
    let (crawler, outputs) = invocation.start(state, &args.common, builder, open_outputs).await?;
    if let Some(urls @ 1..) = crawler.summary().forgotten {
        say(format_args!(
            "starting over: {urls} URLs are forgotten, and the sites' rules, delays and pauses are kept"
        ));
    }
    Ok(Started { args, seeds, crawler, outputs })
}

/// Runs `add`, and says so if that joins other sites to a crawl that had seeds already.
async fn noting_new_sites<T>(crawler: &Crawler, had_seeds: bool, add: impl Future<Output = T>) -> T {
    let (before, added) = (crawler.scope().seed_hosts, add.await);
    let joined = crawler.scope().seed_hosts.saturating_sub(before);
    if had_seeds && joined > 0 {
        say(format_args!("new hosts that join the saved crawl: {joined}; it had {before}"));
    }
    added
}

pub(crate) async fn run(typed: &ArgMatches) -> anyhow::Result<ExitCode> {
    let (invocation, started) = (Invocation::new::<Crawl>(typed)?, Instant::now());
    let (state, mut signals) =
        (invocation.layers.parse::<Crawl>()?.common.state.parse()?, Signals::listen()?);
    let Started { args, seeds, crawler, outputs } = tokio::select! {
        started = start(invocation, &state) => started?,
        () = signals.stop_is_asked(|| {}) => anyhow::bail!("stopped before the crawl began"),
    };
    let rotated = outputs.clone();
    let stopper = tokio::spawn(signals.stop(crawler.clone(), move || rotated.reopen()));
    let server = answer_queries(&state, &crawler);

    let mut example_url = seeds.urls.first().map(|seed| seed.to_string());
    let crawled = async {
        let had_seeds = crawler.scope().seed_hosts > 0;
        noting_new_sites(&crawler, had_seeds, crawler.seed(&seeds.urls)).await?;
        if args.retry_failed {
            crawler.frontier().retry_failed().await?;
        }
        let output = |record: &Record| {
            if example_url.is_none() && record.kind != Kind::Robots {
                example_url = Some(record.url.clone());
            }
            outputs.write(record)
        };
        crawl(&crawler, seeds.list, had_seeds, args.max_wait == Duration::MAX, output).await
    };
    let report = match crawled.await {
        Ok(has_all_seeds) => {
            closing::Report::gather(&crawler, example_url, started.elapsed(), has_all_seeds).await
        }
        Err(error) => Err(error),
    };
    drop(server);
    let closed = crawler.frontier().close().await;
    // It holds the archive, which is finished when it is dropped.
    stopper.abort();
    let _ = stopper.await;
    let report = report?;
    closed?;
    report.print(&state, &args)
}

/// Returns whether the list was read to its end.
async fn crawl(
    crawler: &Crawler,
    list: Option<List>,
    had_seeds: bool,
    is_endless: bool,
    output: impl FnMut(&Record) -> io::Result<()>,
) -> anyhow::Result<bool> {
    let (mut failure, mut has_all_seeds) = (None, list.is_none());
    let feed = async {
        let fed =
            async { crate::add::feed(list?, &mut ControlClient::of(crawler.clone()), false).await.err() };
        failure = noting_new_sites(crawler, had_seeds, fed).await;
        has_all_seeds = true;
        if failure.is_some() {
            crawler.stop();
        } else if !is_endless {
            crawler.frontier().seal();
        }
        pending().await
    };
    let display = tokio::spawn(progress::show(crawler.clone()));
    let crawled = tokio::select! {
        biased;
        () = feed => Ok(()),
        crawled = crawler.run(output) => crawled,
    };
    display.abort();
    PROGRESS.finish_and_clear();
    crawled?;
    failure.map_or(Ok(has_all_seeds), Err)
}
