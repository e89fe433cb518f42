//! An account of a crawl's conduct, made from its request logs alone.

mod account;
mod chart;
mod filter;
mod findings;
mod host_section;
mod ledger;
mod log;
mod owner;
mod page;
mod pauses;
mod table;
mod timeline;
mod words;

use std::io;
use std::path::{Path, PathBuf};

pub use filter::ConductFilter;
use findings::Findings;

/// What [request logs](crate::RequestLog) show: totals, the hosts that cost most, and each gap between two requests to
/// a host against the rest that it was owed.
///
/// The gaps are worked out from the logged times, so a breach would show. Memory is bounded whatever the logs' size.
pub struct Conduct(Findings);

impl std::fmt::Debug for Conduct {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Conduct").field("requests", &self.requests()).finish_non_exhaustive()
    }
}

impl Conduct {
    /// Reads some logs, such as one from each node of a cluster. Each is read twice, so it must be a file.
    ///
    /// With a `host`, only the requests to it and to its `www.` twin count, and the newest are listed too.
    pub fn read(logs: &[impl AsRef<Path>], host: Option<&str>) -> io::Result<Self> {
        Self::read_some(logs, &host.into_iter().fold(ConductFilter::default(), ConductFilter::host))
    }

    /// As [`read`](Self::read), for the requests that pass a filter. A request that is logged twice counts once.
    ///
    /// It fails if the logs have lines and none is a request, or have requests and none is to the filter's host.
    pub fn read_some(logs: &[impl AsRef<Path>], filter: &ConductFilter) -> io::Result<Self> {
        let logs: Vec<PathBuf> = logs.iter().map(|path| path.as_ref().to_owned()).collect();
        Findings::read(&logs, filter.check()?).map(Self)
    }

    /// How many requests count.
    pub fn requests(&self) -> u64 {
        self.0.total.requests
    }

    /// How many of them began before their host's delay, `Retry-After` or back-off had passed.
    pub fn breaches(&self) -> u64 {
        self.0.total.breaches
    }

    /// How many lines were no requests, and were left out.
    pub fn unreadable_lines(&self) -> u64 {
        self.0.unreadable_lines
    }

    /// One page of under 5 MB, which loads nothing and has no script.
    pub fn html(&self) -> String {
        page::render(&self.0).into_string()
    }
}
