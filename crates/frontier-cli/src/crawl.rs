//! `frontier crawl`.

mod closing;
mod outputs;
mod progress;
mod resumed;
mod seeds;
mod setup;
mod signals;

use std::io;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use frontier_control::query;
use frontier_control::socket::Server;
use frontier_control::state::State;
use futures::future::pending;
use outputs::Outputs;
use polite_crawler::{Crawler, Kind, Record, SeedHosts};
use resumed::{Earlier, Settings};
use seeds::Seeds;
use signals::Signals;

use crate::args::Crawl;
use crate::control::ControlClient;
use crate::failure::Usage;
use crate::lists::List;
use crate::terminal::{PROGRESS, say};

/// Starts the crawl, or goes on with the one that is saved. Seeds of another crawl are refused before anything changes.
async fn start(args: &Crawl, state: &State, seeds: &mut Seeds) -> anyhow::Result<(Crawler, Outputs)> {
    let awaits_seeds = args.max_wait == Duration::MAX;
    if args.fresh {
        let why = "--fresh forgets the seeds too; give them again";
        anyhow::ensure!(!seeds.is_empty() || awaits_seeds, Usage(why.into()));
        // A list that cannot be read must not cost the crawl that it was to replace.
        if let Some(list) = &mut seeds.list {
            list.peek().await?;
        }
    }
    let (saved, mut earlier) = (state.saved().await?, Earlier::default());
    if let Some(saved) = &saved {
        let notes = saved.notes().await?;
        if !args.state.is_given() && !args.fresh && !seeds.is_empty() {
            seeds.check_against(&SeedHosts::of(&notes), args, state).await?;
        }
        earlier = Earlier::new(saved.settings().await?, &notes, state);
    }
    let settings = Settings::new(args, &earlier);
    if !settings.taken_over.is_empty() {
        say(format_args!("as in the last run: {}", settings.taken_over.join(" ")));
    }
    // The nodes of a cluster may start in any order, with the seeds on just one of them.
    let create = !seeds.is_empty() || awaits_seeds || matches!(state, State::Database(_));
    let builder = setup::builder(args, &settings, create)?;
    let outputs = Outputs::open(&settings)?;
    let builder = outputs.log_requests(builder);
    let crawler = match saved {
        Some(saved) => builder.start(saved).await?,
        None => state.open(builder).await?,
    };
    outputs.sync_before_commits(&crawler);
    settings.save(crawler.frontier(), &earlier, state).await?;
    if let Some(urls @ 1..) = crawler.summary().forgotten {
        say(format_args!(
            "starting over: {urls} URLs are forgotten, and the sites' rules, delays and pauses are kept"
        ));
    }
    Ok((crawler, outputs))
}

fn serve_metrics(args: &Crawl) -> anyhow::Result<()> {
    let Some(address) = args.metrics else { return Ok(()) };
    let exporter = metrics_exporter_prometheus::PrometheusBuilder::new().with_http_listener(address);
    exporter.install().map_err(|error| anyhow::anyhow!("metrics cannot be served on {address}: {error}"))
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

pub(crate) async fn run(args: Crawl) -> anyhow::Result<ExitCode> {
    let (state, started, mut seeds) = (args.state.parse()?, Instant::now(), Seeds::open(&args)?);
    serve_metrics(&args)?;
    let mut signals = Signals::listen()?;
    let (crawler, outputs) = tokio::select! {
        started = start(&args, &state, &mut seeds) => started?,
        () = signals.stop_is_asked(|| {}) => anyhow::bail!("stopped before the crawl began"),
    };
    let rotated = outputs.clone();
    let reopen = move || {
        rotated.reopen().unwrap_or_else(|error| tracing::warn!("an output cannot be reopened: {error}"))
    };
    let stopper = tokio::spawn(signals.stop(crawler.clone(), reopen));
    let server = match &state {
        State::Folder(folder) => Server::start(folder, query::Crawl::Crawler(crawler.clone()))
            .inspect_err(|error| tracing::warn!("commands such as status cannot reach this run: {error}"))
            .ok(),
        State::Database(_) => None,
    };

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
            async { crate::add::feed(list?, &mut ControlClient::Here(crawler.clone()), false).await.err() };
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
