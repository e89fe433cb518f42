//! Where a run writes its lines, its archive and its log of requests.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use frontier_control::options::common::Common;
use parking_lot::Mutex;
use polite_crawler::{Builder, Crawler, JsonLines, Record, RequestLog, Warc};

use crate::failure::Usage;
use crate::terminal::PROGRESS;

const OWN_FILE: &str = "the --request-log needs a file of its own";

/// Clones are handles to the same files.
#[derive(Clone)]
pub(crate) struct Outputs {
    lines: Option<Arc<Mutex<JsonLines<File>>>>,
    warc: Option<Arc<Mutex<Warc>>>,
    request_log: Option<Arc<Mutex<RequestLog<File>>>>,
    shares_the_screen: bool,
}

impl Outputs {
    /// For a crawl, which writes lines to `output` or else to standard output.
    pub(crate) fn with_lines(
        options: &Common,
        output: Option<&Path>,
        has_bodies: bool,
    ) -> anyhow::Result<Self> {
        let output = output.filter(|path| path.as_os_str() != "-");
        let [lines_path, log_path] =
            [output, options.request_log.as_deref()].map(|path| std::path::absolute(path?).ok());
        anyhow::ensure!(log_path.is_none() || log_path != lines_path, Usage(OWN_FILE.into()));
        let others = Self::open(options)?;
        let lines = match output {
            Some(path) => {
                JsonLines::append(path).with_context(|| format!("the --output {path:?} cannot be written"))?
            }
            None => JsonLines::on_file(io::stdout().as_fd().try_clone_to_owned()?.into(), "standard output")?,
        };
        let shares_the_screen = output.is_none() && io::stdout().is_terminal();
        Ok(Self { lines: Some(Arc::new(lines.bodies(has_bodies).into())), shares_the_screen, ..others })
    }

    pub(crate) fn open(settings: &Common) -> anyhow::Result<Self> {
        anyhow::ensure!(
            settings.request_log.as_ref().is_none_or(|path| path.as_os_str() != "-"),
            Usage(OWN_FILE.into())
        );
        let open_warc = |folder| {
            Warc::open(folder).with_context(|| format!("the WARC folder {folder:?} cannot be written"))
        };
        let open_log = |path| {
            RequestLog::append(path).with_context(|| format!("the --request-log {path:?} cannot be written"))
        };
        Ok(Self {
            lines: None,
            warc: settings.warc.as_ref().map(open_warc).transpose()?.map(|warc| Arc::new(warc.into())),
            request_log: settings
                .request_log
                .as_ref()
                .map(open_log)
                .transpose()?
                .map(|log| Arc::new(log.into())),
            shares_the_screen: false,
        })
    }

    pub(crate) fn log_requests(&self, builder: Builder) -> Builder {
        match self.request_log.clone() {
            Some(log) => builder.on_request(move |request| log.lock().write(request)),
            None => builder,
        }
    }

    /// Has each synced before each commit, so that a page that is saved as done has its lines and its record.
    pub(crate) fn sync_before_commits(&self, crawler: &Crawler) {
        self.lines.iter().for_each(|lines| crawler.frontier().sync_before_commits(lines.lock().syncer()));
        self.warc.iter().for_each(|warc| crawler.frontier().sync_before_commits(warc.lock().syncer()));
        self.request_log.iter().for_each(|log| crawler.sync_requests_before_commits(log.lock().syncer()));
    }

    pub(crate) fn write(&self, record: &Record) -> io::Result<()> {
        self.warc.as_ref().map_or(Ok(()), |warc| warc.lock().write(record))?;
        let write_line = || self.lines.as_ref().map_or(Ok(()), |lines| lines.lock().write(record));
        if self.shares_the_screen { PROGRESS.suspend(write_line) } else { write_line() }
    }

    /// Ends the archive's file, which would otherwise wait for the last clone to be dropped.
    pub(crate) fn finish_archive(&self) {
        self.warc.iter().for_each(|warc| warc.lock().finish_file());
    }

    /// Lets go of files that have been rotated. One that is being written does so with its next line.
    pub(crate) fn reopen(&self) {
        self.reopen_files().unwrap_or_else(|error| tracing::warn!("an output cannot be reopened: {error}"));
    }

    fn reopen_files(&self) -> io::Result<()> {
        self.lines.as_ref().and_then(|lines| lines.try_lock()).map_or(Ok(()), |mut lines| lines.reopen())?;
        self.request_log.as_ref().and_then(|log| log.try_lock()).map_or(Ok(()), |mut log| log.reopen())
    }
}
