//! What a crawl and a proxy both do to start: gather their options, and open their state and their outputs.

use std::path::{Path, PathBuf};

use clap::{ArgMatches, Args};
use frontier_control::options::common::Common;
use frontier_control::options::file::SettingsFile;
use frontier_control::options::layers::Layers;
use frontier_control::options::saved::LastRun;
use frontier_control::options::setup::given;
use frontier_control::query;
use frontier_control::socket::Server;
use frontier_control::state::State;
use polite_crawler::{Builder, Crawler};
use polite_frontier::SavedCrawl;

use crate::outputs::Outputs;
use crate::terminal::{never_print, say};

/// The limit of open files is raised to this, if the system allows. It is enough for any concurrency.
const OPEN_FILES: u64 = 1 << 20;

/// Returns the limit that is then in force, if it can be read.
pub(crate) fn raise_open_files() -> Option<usize> {
    let limit = rlimit::increase_nofile_limit(OPEN_FILES).or_else(|_| rlimit::Resource::NOFILE.get_soft());
    limit.ok().map(|files| files.min(OPEN_FILES) as usize)
}

/// Has a frontier drop the purposes and the blocklist that it has saved, unless the options have taken them over.
pub(crate) fn drop_what_is_not_given(
    mut frontier: polite_frontier::Builder,
    options: &Common,
) -> polite_frontier::Builder {
    if options.blocklist.is_none() {
        frontier = frontier.no_blocklist();
    }
    frontier.purposes(options.purpose.clone())
}

pub(crate) struct Invocation {
    pub(crate) layers: Layers,
    pub(crate) file: SettingsFile,
    pub(crate) saved: Option<SavedCrawl>,
    last_run: LastRun,
    taken_over: Vec<String>,
}

impl Invocation {
    /// The flags that were typed, over the file that they name.
    pub(crate) fn new<A: Args>(typed: &ArgMatches) -> anyhow::Result<Self> {
        let (layers, file) = (Layers::typed::<A>(typed), SettingsFile::default());
        let mut invocation =
            Self { layers, file, saved: None, last_run: LastRun::default(), taken_over: Vec::new() };
        if let Some(path) = typed.get_one::<PathBuf>("config") {
            invocation.read_file(path)?;
        }
        Ok(invocation)
    }

    fn read_file(&mut self, path: &Path) -> anyhow::Result<()> {
        self.file = SettingsFile::read(path, &mut self.layers)?;
        never_print(&self.file.secrets);
        Ok(())
    }

    /// Opens the saved crawl, if there is one, and takes over its settings file and its options.
    pub(crate) async fn resume(&mut self, state: &State) -> anyhow::Result<()> {
        self.saved = state.saved().await?;
        self.last_run = LastRun::of(self.saved.as_ref()).await?;
        let has_its_own = ["config", "no-config"].iter().any(|flag| self.layers.get(flag).is_some());
        if let Some(path) = self.last_run.config().filter(|_| !has_its_own) {
            // A resume neither moves to another state nor starts over.
            ["state", "fresh"].into_iter().for_each(|flag| self.layers.leave_out(flag));
            self.read_file(&path)?;
        }
        self.taken_over = self.last_run.add_to(&mut self.layers, state);
        Ok(())
    }

    /// Starts the crawler, and saves the options for the next run.
    pub(crate) async fn start(
        &mut self,
        state: &State,
        options: &Common,
        builder: Builder,
        open: impl FnOnce() -> anyhow::Result<Outputs>,
    ) -> anyhow::Result<(Crawler, Outputs)> {
        if !self.taken_over.is_empty() {
            say(format_args!("as in the last run: {}", self.taken_over.join(" ")));
        }
        if let Some(address) = options.metrics {
            let exporter = metrics_exporter_prometheus::PrometheusBuilder::new().with_http_listener(address);
            exporter
                .install()
                .map_err(|error| anyhow::anyhow!("metrics cannot be served on {address}: {error}"))?;
        }
        let outputs = open()?;
        let builder = given(builder, options.warc.as_ref(), |builder, folder| {
            builder.archiving(true).download_folder(folder)
        });
        let builder = outputs.log_requests(builder).metrics(options.metrics.is_some());
        let crawler = match self.saved.take() {
            Some(saved) => builder.start(saved).await?,
            None => state.open(builder).await?,
        };
        outputs.sync_before_commits(&crawler);
        self.last_run.replace(&self.layers, crawler.frontier(), state).await?;
        Ok((crawler, outputs))
    }
}

/// Answers commands such as `status` for as long as the result lives. Those of a cluster ask its database.
pub(crate) fn answer_queries(state: &State, crawler: &Crawler) -> Option<Server> {
    let State::Folder(folder) = state else { return None };
    let server = Server::start(folder, query::Crawl::Crawler(crawler.clone()));
    server.inspect_err(|error| tracing::warn!("commands such as status cannot reach this run: {error}")).ok()
}
