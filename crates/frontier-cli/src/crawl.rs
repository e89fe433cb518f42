//! `frontier crawl`.

mod closing;
mod progress;
mod setup;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use frontier_control::query;
use frontier_control::socket::Server;
use frontier_control::state::State;
use futures::future::pending;
use polite_crawler::{Crawler, JsonLines, Kind, Record, RequestLog, Warc, parse_seed};
use polite_frontier::Frontier;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::args::Crawl;
use crate::control::ControlClient;
use crate::failure::Usage;
use crate::lists::List;
use crate::terminal::{PROGRESS, say};

/// A second signal within this time is taken for an echo of the first.
const ECHO: Duration = Duration::from_millis(50);

/// Each output is synced before each commit, so a page that is saved as done has its line and its record.
fn output(
    args: &Crawl,
    frontier: &Frontier,
) -> anyhow::Result<impl FnMut(&Record) -> io::Result<()> + use<>> {
    let lines = match args.output.as_ref().filter(|path| path.as_os_str() != "-") {
        Some(path) => JsonLines::append(path).with_context(|| format!("{path:?} cannot be written"))?,
        None => JsonLines::on_file(io::stdout().as_fd().try_clone_to_owned()?.into(), "standard output")?,
    };
    let mut lines = lines.bodies(args.body);
    frontier.sync_before_commits(lines.syncer());
    let open =
        |folder| Warc::open(folder).with_context(|| format!("the WARC folder {folder:?} cannot be written"));
    let mut warc = args.warc.as_ref().map(open).transpose()?;
    warc.iter().for_each(|warc| frontier.sync_before_commits(warc.syncer()));
    let shares_the_screen = args.output.is_none() && io::stdout().is_terminal();
    Ok(move |record: &Record| {
        warc.as_mut().map_or(Ok(()), |warc| warc.write(record))?;
        if shares_the_screen { PROGRESS.suspend(|| lines.write(record)) } else { lines.write(record) }
    })
}

fn request_log(args: &Crawl) -> anyhow::Result<Option<RequestLog<File>>> {
    let Some(path) = &args.request_log else { return Ok(None) };
    anyhow::ensure!(
        Some(path) != args.output.as_ref() && path.as_os_str() != "-",
        Usage("the --request-log needs a file of its own".into())
    );
    RequestLog::append(path).map(Some).with_context(|| format!("{path:?} cannot be written"))
}

struct Signals([Signal; 2]);

impl Signals {
    async fn next(&mut self) {
        let [interrupt, terminate] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    }

    async fn stop(mut self, crawler: Crawler) {
        self.next().await;
        say("stopping: finishing the requests in flight; a second signal stops at once");
        crawler.stop();
        // `timeout` and `cargo run` may deliver one signal twice.
        let _ = tokio::time::timeout(ECHO, async {
            loop {
                self.next().await
            }
        })
        .await;
        self.next().await;
        PROGRESS.finish_and_clear();
        say("stopped at once; run the same command to resume");
        std::process::exit(1);
    }
}

pub(crate) async fn run(args: Crawl) -> anyhow::Result<ExitCode> {
    let (state, started) = (args.state.parse()?, Instant::now());
    let seeds = args.seed_urls.iter().map(|seed| parse_seed(seed)).collect::<Result<Vec<_>, _>>()?;
    let list =
        args.seeds.as_deref().map(|path| List::open(Some(path), args.url_column.as_deref())).transpose()?;
    if let Some(address) = args.metrics {
        let exporter = metrics_exporter_prometheus::PrometheusBuilder::new().with_http_listener(address);
        exporter
            .install()
            .map_err(|error| anyhow::anyhow!("metrics cannot be served on {address}: {error}"))?;
    }
    // The nodes of a cluster may start in any order, with the seeds on just one of them.
    let create = !seeds.is_empty()
        || list.is_some()
        || args.max_wait == Duration::MAX
        || matches!(state, State::Database(_));
    let mut signals = Signals([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]);
    let (mut builder, log) = (setup::builder(&args, create)?, request_log(&args)?);
    let sync_log = log.as_ref().map(RequestLog::syncer);
    if let Some(mut log) = log {
        builder = builder.on_request(move |request| log.write(request));
    }
    let crawler = tokio::select! {
        opened = state.open(builder) => opened?,
        () = signals.next() => anyhow::bail!("stopped before the crawl began"),
    };
    sync_log.into_iter().for_each(|sync| crawler.frontier().sync_before_commits(sync));
    tokio::spawn(signals.stop(crawler.clone()));
    let server = match &state {
        State::Folder(folder) => Server::start(folder, query::Crawl::Crawler(crawler.clone()))
            .inspect_err(|error| tracing::warn!("commands such as status cannot reach this run: {error}"))
            .ok(),
        State::Database(_) => None,
    };

    let mut example_url = seeds.first().map(|seed| seed.to_string());
    let crawled = async {
        let mut output = output(&args, crawler.frontier())?;
        crawler.seed(&seeds).await?;
        if args.retry_failed {
            crawler.frontier().retry_failed().await?;
        }
        let note_failure = |record: &Record| {
            if example_url.is_none() && record.kind != Kind::Robots {
                example_url = Some(record.url.clone());
            }
            output(record)
        };
        crawl(&crawler, list, args.max_wait == Duration::MAX, note_failure).await
    };
    let report = match crawled.await {
        Ok(has_all_seeds) => {
            closing::Report::gather(&crawler, example_url, started.elapsed(), has_all_seeds).await
        }
        Err(error) => Err(error),
    };
    drop(server);
    let closed = crawler.frontier().close().await;
    let report = report?;
    closed?;
    report.print(&state, args.fail_if_incomplete)
}

/// Returns whether the list was read to its end.
async fn crawl(
    crawler: &Crawler,
    list: Option<List>,
    is_endless: bool,
    output: impl FnMut(&Record) -> io::Result<()>,
) -> anyhow::Result<bool> {
    let (mut failure, mut has_all_seeds) = (None, list.is_none());
    let feed = async {
        let fed =
            async { crate::add::feed(list?, &mut ControlClient::Here(crawler.clone()), false).await.err() };
        failure = fed.await;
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
