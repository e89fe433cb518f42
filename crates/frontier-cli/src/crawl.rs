//! `frontier crawl`.

mod closing;
mod progress;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures::future::pending;
use polite_crawler::{Builder, Crawler, JsonLines, Kind, Record, Warc, parse_seed};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::args::{Crawl, Scope};
use crate::control::{ControlClient, Server};
use crate::failure::Usage;
use crate::lists::List;
use crate::state::State;
use crate::terminal::{PROGRESS, say};

/// The limit of open files is raised to this, if the system allows. It is enough for any concurrency.
const OPEN_FILES: u64 = 1 << 20;
/// A second signal within this time is taken for an echo of the first.
const ECHO: Duration = Duration::from_millis(50);

/// Applies a setting if its flag was given.
fn given<B, T>(builder: B, value: Option<T>, set: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => set(builder, value),
        None => builder,
    }
}

/// Returns the limit that is then in force, if it can be read.
fn raise_open_files() -> Option<usize> {
    let limit = rlimit::increase_nofile_limit(OPEN_FILES).or_else(|_| rlimit::Resource::NOFILE.get_soft());
    limit.ok().map(|files| files.min(OPEN_FILES) as usize)
}

fn builder(args: &Crawl, create: bool) -> anyhow::Result<Builder> {
    let mut frontier = args.names.frontier().create(create).delay(args.delay).max_wait(args.max_wait);
    frontier = frontier.max_per_address(args.max_per_address).takeover(args.takeover);
    frontier = frontier.lease_time(Duration::from_mins(4).saturating_add(args.timeout));
    frontier = given(frontier, args.max_rate, polite_frontier::Builder::max_rate);
    frontier = given(frontier, args.revisit, polite_frontier::Builder::revisit_after);
    frontier = given(frontier, args.max_pages_per_host, polite_frontier::Builder::max_pages_per_host);
    frontier = given(frontier, args.max_pages_per_domain, polite_frontier::Builder::max_pages_per_domain);
    frontier = given(frontier, args.max_hosts_per_domain, polite_frontier::Builder::max_hosts_per_domain);

    let scope = args.scope.map(|scope| match scope {
        Scope::Host => polite_crawler::Scope::Host,
        Scope::Domain => polite_crawler::Scope::Domain,
        Scope::Prefix => polite_crawler::Scope::Prefix,
        Scope::Any => polite_crawler::Scope::Any,
    });
    let mut crawler = args.network.apply(Crawler::builder(frontier)).body_memory(args.body_memory);
    crawler = given(crawler, args.concurrency, Builder::concurrency);
    crawler = given(crawler, raise_open_files(), Builder::open_files);
    crawler = crawler.max_body(args.max_body).timeout(args.timeout).metrics(args.metrics.is_some());
    crawler = given(crawler, scope, Builder::scope);
    crawler = given(crawler, args.max_depth, Builder::max_depth);
    crawler = given(crawler, args.no_sitemaps.then_some(false), Builder::sitemaps);
    crawler = given(crawler, args.max_pages, Builder::max_pages);
    crawler = given(crawler, args.contact.as_deref(), Builder::contact);
    crawler = given(crawler, args.user_agent.as_deref(), Builder::user_agent);
    crawler = args.include.iter().fold(crawler, |crawler, pattern| crawler.include(pattern));
    crawler = args.exclude.iter().fold(crawler, |crawler, pattern| crawler.exclude(pattern));
    crawler = args.strip_param.iter().fold(crawler, |crawler, name| crawler.strip_param(name));
    crawler = given(crawler, args.requisites.then_some(true), Builder::requisites);
    crawler = given(crawler, args.ignore_nofollow.then_some(true), Builder::ignore_nofollow);
    with_secrets(crawler.archiving(args.warc.is_some()), args)
}

/// The headers are read here and not by clap, whose errors would quote them.
fn with_secrets(mut crawler: Builder, args: &Crawl) -> anyhow::Result<Builder> {
    for header in &args.header {
        let (name, value) =
            header.split_once(':').ok_or(Usage("write a --header as 'Name: value'".into()))?;
        crawler = crawler.header(name, value);
    }
    crawler = args.header_for.iter().fold(crawler, |crawler, host| crawler.header_for(host));
    Ok(given(crawler.cookies(!args.no_cookies), args.cookies.as_ref(), Builder::cookie_file))
}

fn output(args: &Crawl) -> anyhow::Result<impl FnMut(&Record) -> io::Result<()>> {
    type Output = Box<dyn FnMut(&Record) -> io::Result<()>>;
    fn lines(mut lines: JsonLines<impl Write + 'static>) -> Output {
        Box::new(move |record| lines.write(record))
    }
    let mut line = match args.output.as_ref().filter(|path| path.as_os_str() != "-") {
        Some(path) => lines(
            JsonLines::append(path).with_context(|| format!("{path:?} cannot be written"))?.bodies(args.body),
        ),
        None => lines(JsonLines::new(io::stdout()).bodies(args.body)),
    };
    let open =
        |folder| Warc::open(folder).with_context(|| format!("the WARC folder {folder:?} cannot be written"));
    let mut warc = args.warc.as_ref().map(open).transpose()?;
    let shares_the_screen = args.output.is_none() && io::stdout().is_terminal();
    Ok(move |record: &Record| {
        warc.as_mut().map_or(Ok(()), |warc| warc.write(record))?;
        if shares_the_screen { PROGRESS.suspend(|| line(record)) } else { line(record) }
    })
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
    let list = args.seeds.as_deref().map(|path| List::open(Some(path))).transpose()?;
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
    let crawler = tokio::select! {
        opened = state.open(builder(&args, create)?) => opened?,
        () = signals.next() => anyhow::bail!("stopped before the crawl began"),
    };
    tokio::spawn(signals.stop(crawler.clone()));
    let server = match &state {
        State::Folder(folder) => Server::start(folder, crawler.clone())
            .inspect_err(|error| {
                tracing::warn!("status, explain, host and add cannot reach this run: {error}")
            })
            .ok(),
        State::Database(_) => None,
    };

    let mut example_url = seeds.first().map(|seed| seed.to_string());
    let crawled = async {
        let mut output = output(&args)?;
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
        Ok(()) => closing::Report::gather(&crawler, example_url, started.elapsed()).await,
        Err(error) => Err(error),
    };
    drop(server);
    let closed = crawler.frontier().close().await;
    let report = report?;
    closed?;
    report.print(&state)
}

async fn crawl(
    crawler: &Crawler,
    list: Option<List>,
    is_endless: bool,
    output: impl FnMut(&Record) -> io::Result<()>,
) -> anyhow::Result<()> {
    let mut failure = None;
    let feed = async {
        let fed = async { crate::add::feed(list?, &mut ControlClient::Here(crawler.clone())).await.err() };
        failure = fed.await;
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
    failure.map_or(Ok(crawled?), Err)
}
