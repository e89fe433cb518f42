//! Reading request logs back, several as one.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use hashbrown::HashSet;
use polite_frontier::Hold;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::output::naming;

/// A line has two URLs of 8 KiB at most, and 40 KB of rules.
const LONGEST_LINE: u64 = 256 << 10;
/// A request is known for a repeat if it is among at least this many before it.
const REQUESTS_REMEMBERED: usize = 1 << 19;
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
    /// Earlier releases wrote none of these.
    pauses: Option<Vec<PauseField>>,
    rules: Option<Vec<String>>,
    #[serde(borrow)]
    agent: Option<Cow<'a, str>>,
    user_agent: Option<String>,
    contact: Option<String>,
}

#[derive(Deserialize)]
struct PauseField {
    host: String,
    cause: Hold,
    until: Option<String>,
}

pub(super) struct LoggedPause {
    pub(super) host: String,
    pub(super) cause: Hold,
    /// `None` if it lasts until robots.txt answers.
    pub(super) until: Option<Micros>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Sender {
    pub(super) agent: String,
    pub(super) user_agent: Option<String>,
    pub(super) contact: Option<String>,
}

fn time_of(text: &str) -> Option<Micros> {
    text.parse::<jiff::Timestamp>().ok().map(jiff::Timestamp::as_microsecond)
}

impl PauseField {
    fn read(self) -> LoggedPause {
        let until = self.until.as_deref().and_then(time_of);
        LoggedPause { host: self.host, cause: self.cause, until }
    }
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
    /// The end of the `Retry-After` or back-off that it has put on its own host.
    pub(super) pauses_until: Option<Micros>,
    /// It began before the report's period, and counts only as the start of a gap.
    pub(super) is_earlier: bool,
}

pub(super) struct Logged {
    pub(super) url: String,
    pub(super) error: Option<String>,
    /// The robots.txt that it is a request for, and the lines of that which bound us.
    pub(super) robots_url: Option<String>,
    pub(super) rules: Option<Vec<String>>,
    pub(super) pauses: Vec<LoggedPause>,
    pub(super) sender: Option<Sender>,
    pub(super) facts: Facts,
}

/// The host of a URL that is normal already, as those in a log are.
pub(super) fn host_of(url: &str) -> &str {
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
        let length = |seconds: Option<f64>| {
            (seconds.unwrap_or(0.0).clamp(0.0, LONGEST_WAIT) * SECOND as f64) as Micros
        };
        let start = time_of(line.start)?;
        let mut facts = Facts {
            start,
            end: time_of(line.end)?.max(start),
            status: line.status,
            has_failed: line.error.is_some()
                || line.status.is_none_or(|status| status == 429 || status >= 500),
            is_robots: line.robots_url.is_some(),
            bytes: line.bytes,
            delay: length(Some(line.delay)).max(length(line.crawl_delay)),
            crawl_delay: length(line.crawl_delay),
            pauses_until: None,
            is_earlier: false,
        };
        let (host, retry_after) = (host_of(&line.url), length(line.retry_after));
        let pauses = match line.pauses {
            Some(pauses) => pauses.into_iter().map(PauseField::read).collect(),
            None => implied_pauses(host, line.robots_url.as_deref(), &facts, retry_after),
        };
        let own_pauses = pauses.iter().filter(|pause| pause.host == host && pause.cause != Hold::Embargo);
        let asked = (retry_after > 0).then(|| facts.end + retry_after);
        facts.pauses_until = own_pauses.filter_map(|pause| pause.until).max().max(asked);
        let Line { url, error, robots_url, rules, agent, user_agent, contact, .. } = line;
        let sender = agent.map(|agent| Sender { agent: agent.into_owned(), user_agent, contact });
        Some(Self { url: url.into_owned(), error, robots_url, rules, pauses, sender, facts })
    }
}

/// The pauses that surely followed from a line of an earlier release. How long a back-off lasted cannot be told.
fn implied_pauses(
    host: &str,
    robots_url: Option<&str>,
    facts: &Facts,
    retry_after: Micros,
) -> Vec<LoggedPause> {
    let mut pauses = Vec::new();
    if retry_after > 0 {
        let until = Some(facts.end + retry_after);
        pauses.push(LoggedPause { host: host.to_owned(), cause: Hold::RetryAfter, until });
    }
    let is_a_redirect = matches!(facts.status, Some(300..400));
    if let Some(file) = robots_url.filter(|_| !is_a_redirect) {
        let host = host_of(file).to_owned();
        pauses.push(LoggedPause {
            host,
            cause: Hold::Embargo,
            until: (!facts.has_failed).then_some(facts.end),
        });
    }
    pauses
}

/// Tells a request that is logged again, as when a log and its copy are both given.
#[derive(Default)]
struct RecentRequests {
    newer: HashSet<u64>,
    older: HashSet<u64>,
}

impl RecentRequests {
    fn is_new(&mut self, request: &Logged) -> bool {
        if self.newer.len() == REQUESTS_REMEMBERED {
            self.older = std::mem::take(&mut self.newer);
        }
        let Facts { start, end, .. } = request.facts;
        let hash = xxh3_64_with_seed(request.url.as_bytes(), (start ^ end.rotate_left(32)).cast_unsigned());
        !self.older.contains(&hash) && self.newer.insert(hash)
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

    /// Gives `each` every request once, in the order of their ends. Returns how many lines were unreadable.
    pub(super) fn for_each(&self, mut each: impl FnMut(Logged) -> io::Result<()>) -> io::Result<u64> {
        let (mut readers, mut recent) = (Vec::new(), RecentRequests::default());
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
            let request = std::mem::replace(first, reader.next()?);
            request.filter(|request| recent.is_new(request)).map_or(Ok(()), &mut each)?;
        }
        Ok(readers.iter().map(|(_, reader)| reader.unreadable_lines).sum())
    }
}
