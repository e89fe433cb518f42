//! Reading request logs back, several as one.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::output::naming;

/// A URL has 8 KiB at most, and a line has two.
const LONGEST_LINE: u64 = 256 << 10;
const LONGEST_HOST: usize = 300;
/// A longer delay, of some 300 years, counts as this one, so that no sum overflows.
const LONGEST_WAIT: f64 = 1e10;

/// A time from 1970, or a length of time.
pub(super) type Micros = i64;
pub(super) const SECOND: Micros = 1_000_000;

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    url: Cow<'a, str>,
    start: &'a str,
    end: &'a str,
    status: Option<u16>,
    error: Option<String>,
    #[serde(default)]
    bytes: u64,
    delay: f64,
    crawl_delay: Option<f64>,
    retry_after: Option<f64>,
    robots_url: Option<String>,
}

/// What a host's account needs of a request.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Facts {
    pub(super) start: Micros,
    pub(super) end: Micros,
    pub(super) status: Option<u16>,
    /// It had no whole answer, or a 5xx or 429.
    pub(super) has_failed: bool,
    pub(super) is_robots: bool,
    pub(super) bytes: u64,
    /// The rest that the host was owed before it, and how much of that its robots.txt asked for.
    pub(super) delay: Micros,
    pub(super) crawl_delay: Micros,
    pub(super) retry_after: Micros,
}

pub(super) struct Logged {
    pub(super) url: String,
    pub(super) error: Option<String>,
    /// It is for this host's own robots.txt, and not a hop towards another's.
    pub(super) is_own_robots: bool,
    pub(super) facts: Facts,
}

/// The host of a URL that is normal already, as those in a log are.
fn host_of(url: &str) -> &str {
    let authority =
        url.split_once("://").map_or("", |(_, rest)| rest).split(['/', '?']).next().unwrap_or_default();
    let host = authority
        .rsplit_once(':')
        .filter(|(_, port)| !port.contains(']'))
        .map_or(authority, |(host, _)| host);
    &host[..host.floor_char_boundary(LONGEST_HOST)]
}

impl Logged {
    pub(super) fn host(&self) -> &str {
        host_of(&self.url)
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let line: Line<'_> = serde_json::from_slice(bytes).ok()?;
        let time = |text: &str| text.parse::<jiff::Timestamp>().ok().map(jiff::Timestamp::as_microsecond);
        let length = |seconds: Option<f64>| {
            (seconds.unwrap_or(0.0).clamp(0.0, LONGEST_WAIT) * SECOND as f64) as Micros
        };
        let start = time(line.start)?;
        let facts = Facts {
            start,
            end: time(line.end)?.max(start),
            status: line.status,
            has_failed: line.error.is_some()
                || line.status.is_none_or(|status| status == 429 || status >= 500),
            is_robots: line.robots_url.is_some(),
            bytes: line.bytes,
            delay: length(Some(line.delay)).max(length(line.crawl_delay)),
            crawl_delay: length(line.crawl_delay),
            retry_after: length(line.retry_after),
        };
        let is_own_robots = line.robots_url.is_some_and(|file| host_of(&file) == host_of(&line.url));
        Some(Self { url: line.url.into_owned(), error: line.error, is_own_robots, facts })
    }
}

/// Some logs as they stood when they were opened, so that a crawl may go on writing them.
pub(super) struct Logs(Vec<(PathBuf, u64)>);

struct Reader<'a> {
    path: &'a Path,
    lines: BufReader<io::Take<File>>,
    line: Vec<u8>,
    unreadable_lines: u64,
}

impl Reader<'_> {
    fn next(&mut self) -> io::Result<Option<Logged>> {
        self.read().map_err(|cause| naming(self.path, cause))
    }

    fn read(&mut self) -> io::Result<Option<Logged>> {
        loop {
            self.line.clear();
            match (&mut self.lines).take(LONGEST_LINE).read_until(b'\n', &mut self.line)? as u64 {
                0 => return Ok(None),
                LONGEST_LINE if !self.line.ends_with(b"\n") => _ = self.lines.skip_until(b'\n')?,
                _ => {}
            }
            let line = self.line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&self.line).trim_ascii();
            match Logged::parse(line) {
                Some(logged) => return Ok(Some(logged)),
                None => self.unreadable_lines += u64::from(!line.is_empty()),
            }
        }
    }
}

impl Logs {
    pub(super) fn open(paths: &[PathBuf]) -> io::Result<Self> {
        let size_of = |path: &PathBuf| match std::fs::metadata(path)? {
            file if file.is_file() => Ok((path.canonicalize()?, file.len())),
            _ => Err(io::Error::other("it is not a file, and a log is read twice")),
        };
        let sizes = paths.iter().map(|path| size_of(path).map_err(|cause| naming(path, cause)));
        let mut logs = sizes.collect::<io::Result<Vec<_>>>()?;
        logs.sort();
        logs.dedup_by(|one, other| one.0 == other.0);
        Ok(Self(logs))
    }

    /// Gives `each` every request, in the order of their ends. Returns how many lines were unreadable.
    pub(super) fn for_each(&self, mut each: impl FnMut(Logged) -> io::Result<()>) -> io::Result<u64> {
        let mut readers = Vec::new();
        for (path, size) in &self.0 {
            let file = File::open(path).map_err(|cause| naming(path, cause))?;
            let mut reader = Reader {
                path,
                lines: BufReader::with_capacity(64 << 10, file.take(*size)),
                line: Vec::new(),
                unreadable_lines: 0,
            };
            readers.push((reader.next()?, reader));
        }
        while let Some((first, reader)) = readers
            .iter_mut()
            .filter(|(first, _)| first.is_some())
            .min_by_key(|(first, _)| first.as_ref().map(|it| it.facts.end))
        {
            std::mem::replace(first, reader.next()?).map_or(Ok(()), &mut each)?;
        }
        Ok(readers.iter().map(|(_, reader)| reader.unreadable_lines).sum())
    }
}
