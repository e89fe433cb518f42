//! An account of a crawl's conduct, made from its request logs alone.

mod account;
mod chart;
mod findings;
mod ledger;
mod log;
mod page;
mod timeline;
mod words;

use std::io;
use std::path::{Path, PathBuf};

use findings::Findings;
use polite_frontier::Request;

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
    /// With a `host`, only its requests count, and they are listed too. It fails if no request counts.
    pub fn read(logs: &[impl AsRef<Path>], host: Option<&str>) -> io::Result<Self> {
        let logs: Vec<PathBuf> = logs.iter().map(|path| path.as_ref().to_owned()).collect();
        Findings::read(&logs, host.map(host_name).transpose()?).map(Self)
    }

    /// How many requests count.
    pub fn requests(&self) -> u64 {
        self.0.total.requests
    }

    /// How many of them began before their host's delay or `Retry-After` had passed.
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

fn host_name(given: &str) -> io::Result<String> {
    let given = given.trim();
    let request =
        Request::new(if given.contains("://") { given.to_owned() } else { format!("http://{given}/") });
    let name = request.host().map(str::to_owned);
    name.ok_or_else(|| {
        io::Error::new(io::ErrorKind::InvalidInput, "the host to report on is not a host name")
    })
}
