//! A line for every request.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use polite_frontier::DelaySource;
use serde::Serialize;

use super::line_writer::LineWriter;
use crate::request_record::RequestRecord;

/// Writes each request as one line of JSON, which a [`Conduct`](crate::Conduct) report reads back.
/// `docs/commands.md` lists the fields.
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
        })
    }
}

impl RequestLog<File> {
    /// Appends to a file. A last line that a crash tore is cut off first.
    pub fn append(path: impl AsRef<Path>) -> io::Result<Self> {
        LineWriter::append(path.as_ref()).map(Self)
    }

    /// What to give [`Frontier::sync_before_commits`](polite_frontier::Frontier::sync_before_commits), so that no power
    /// cut loses what is written from now on for a page that counts as done.
    pub fn syncer(&self) -> impl Fn() -> io::Result<()> + Send + Sync + use<> {
        self.0.syncer()
    }
}
