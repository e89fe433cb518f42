//! A line for every request.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use polite_frontier::{DelaySource, Hold, Pause};
use serde::Serialize;

use super::line_writer::LineWriter;
use crate::record::request::RequestRecord;

/// Writes each request as one line of JSON, which a [`Conduct`](crate::Conduct) report reads back.
/// `docs/conduct.md` lists the fields.
#[derive(Debug)]
pub struct RequestLog<W>(LineWriter<W>);

#[derive(Serialize)]
struct Line<'a> {
    url: &'a str,
    start: String,
    end: String,
    status: Option<u16>,
    error: Option<&'a str>,
    bytes: u64,
    delay: f64,
    delay_source: &'static str,
    delay_line: Option<u32>,
    crawl_delay: Option<f64>,
    retry_after: Option<f64>,
    robots_url: Option<&'a str>,
    pauses: Vec<LoggedPause<'a>>,
    rules: Option<&'a [String]>,
    agent: &'a str,
    user_agent: &'a str,
    contact: Option<&'a str>,
}

#[derive(Serialize)]
struct LoggedPause<'a> {
    host: &'a str,
    cause: Hold,
    until: Option<String>,
}

impl<'a> LoggedPause<'a> {
    fn of(pause: &'a Pause) -> Self {
        Self { host: &pause.host, cause: pause.cause, until: pause.until.map(exact_date) }
    }
}

/// To the microsecond, so that rounding can neither make a short gap nor hide one.
fn exact_date(time: SystemTime) -> String {
    format!("{:.6}", jiff::Timestamp::try_from(time).unwrap_or_default())
}

impl<W: Write> RequestLog<W> {
    /// Writes to anything.
    pub fn new(writer: W) -> Self {
        Self(LineWriter::new(writer))
    }

    /// Writes a request's line, and flushes it.
    pub fn write(&mut self, request: &RequestRecord) -> io::Result<()> {
        self.0.write(&Line {
            url: &request.url,
            start: exact_date(request.start),
            end: exact_date(request.end),
            status: request.status,
            error: request.error.as_deref(),
            bytes: request.bytes,
            delay: request.delay.as_secs_f64(),
            delay_source: request.delay_source.name(),
            delay_line: if let DelaySource::Robots(line) = request.delay_source { Some(line) } else { None },
            crawl_delay: request.crawl_delay.as_ref().map(Duration::as_secs_f64),
            retry_after: request.retry_after.as_ref().map(Duration::as_secs_f64),
            robots_url: request.robots_url.as_deref(),
            pauses: request.pauses.iter().map(LoggedPause::of).collect(),
            rules: request.rules.as_deref(),
            agent: &request.identity.agent,
            user_agent: &request.identity.user_agent,
            contact: request.identity.contact.as_deref(),
        })
    }
}

impl RequestLog<File> {
    /// Appends to a file. A last line that a crash tore is cut off first. If the file is renamed or deleted, the next
    /// line starts another at this path.
    pub fn append(path: impl AsRef<Path>) -> io::Result<Self> {
        LineWriter::append(path.as_ref()).map(Self)
    }

    /// Starts a file at its path now, if its own has been renamed or deleted.
    pub fn reopen(&mut self) -> io::Result<()> {
        self.0.follow_its_path()
    }

    /// What to give [`Crawler::sync_requests_before_commits`](crate::Crawler::sync_requests_before_commits), so that no
    /// power cut loses what is written from now on for a page that counts as done.
    pub fn syncer(&self) -> impl Fn() -> io::Result<()> + Send + Sync + use<> {
        self.0.syncer()
    }
}
