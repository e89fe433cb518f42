//! Where a run writes its lines, its archive and its log of requests.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;
use polite_crawler::{Builder, Crawler, JsonLines, Record, RequestLog, Warc};

use super::resumed::Settings;
use crate::failure::Usage;
use crate::terminal::PROGRESS;

/// Clones are handles to the same files.
#[derive(Clone)]
pub(super) struct Outputs {
    lines: Arc<Mutex<JsonLines<File>>>,
    warc: Option<Arc<Mutex<Warc>>>,
    request_log: Option<Arc<Mutex<RequestLog<File>>>>,
    shares_the_screen: bool,
}

impl Outputs {
    pub(super) fn open(settings: &Settings) -> anyhow::Result<Self> {
        let [lines_path, log_path] =
            [&settings.output, &settings.request_log].map(|path| std::path::absolute(path.as_ref()?).ok());
        anyhow::ensure!(
            settings
                .request_log
                .as_ref()
                .is_none_or(|path| path.as_os_str() != "-" && log_path != lines_path),
            Usage("the --request-log needs a file of its own".into())
        );
        let lines = match &settings.output {
            Some(path) => {
                JsonLines::append(path).with_context(|| format!("the --output {path:?} cannot be written"))?
            }
            None => JsonLines::on_file(io::stdout().as_fd().try_clone_to_owned()?.into(), "standard output")?,
        };
        let open_warc = |folder| {
            Warc::open(folder).with_context(|| format!("the WARC folder {folder:?} cannot be written"))
        };
        let open_log = |path| {
            RequestLog::append(path).with_context(|| format!("the --request-log {path:?} cannot be written"))
        };
        Ok(Self {
            lines: Arc::new(lines.bodies(settings.body).into()),
            warc: settings.warc.as_ref().map(open_warc).transpose()?.map(|warc| Arc::new(warc.into())),
            request_log: settings
                .request_log
                .as_ref()
                .map(open_log)
                .transpose()?
                .map(|log| Arc::new(log.into())),
            shares_the_screen: settings.output.is_none() && io::stdout().is_terminal(),
        })
    }

    pub(super) fn log_requests(&self, builder: Builder) -> Builder {
        match self.request_log.clone() {
            Some(log) => builder.on_request(move |request| log.lock().write(request)),
            None => builder,
        }
    }

    /// Has each synced before each commit, so that a page that is saved as done has its lines and its record.
    pub(super) fn sync_before_commits(&self, crawler: &Crawler) {
        crawler.frontier().sync_before_commits(self.lines.lock().syncer());
        self.warc.iter().for_each(|warc| crawler.frontier().sync_before_commits(warc.lock().syncer()));
        self.request_log.iter().for_each(|log| crawler.sync_requests_before_commits(log.lock().syncer()));
    }

    pub(super) fn write(&self, record: &Record) -> io::Result<()> {
        self.warc.as_ref().map_or(Ok(()), |warc| warc.lock().write(record))?;
        let write_line = || self.lines.lock().write(record);
        if self.shares_the_screen { PROGRESS.suspend(write_line) } else { write_line() }
    }

    /// Lets go of files that have been rotated. One that is being written does so with its next line.
    pub(super) fn reopen(&self) -> io::Result<()> {
        self.lines.try_lock().map_or(Ok(()), |mut lines| lines.reopen())?;
        self.request_log.as_ref().and_then(|log| log.try_lock()).map_or(Ok(()), |mut log| log.reopen())
    }
}
