use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use polite_frontier::Frontier;

use crate::client::{Client, Network, Override};
use crate::error::{Error, Result};
use crate::scope::Bounds;
use crate::{Crawler, Scope};

/// A calendar or a faceted search never runs out of queries, and no catalogue has more.
const MOST_QUERIES_PER_PATH: u32 = 100_000;

/// Sets up a [`Crawler`].
///
/// The scope, the patterns, the depth and the reading of sitemaps are saved with the crawl, and each
/// stays in force until it is set again.
#[derive(Debug)]
#[must_use]
pub struct Builder {
    frontier: polite_frontier::Builder,
    network: Network,
    bounds: Bounds,
    limits: Limits,
}

/// What binds one run only.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) concurrency: usize,
    pub(crate) max_pages: u64,
    pub(crate) max_body: usize,
    pub(crate) has_metrics: bool,
}

impl Builder {
    pub(crate) fn new(frontier: polite_frontier::Builder) -> Self {
        let limits = Limits { concurrency: 256, max_pages: u64::MAX, max_body: 10 << 20, has_metrics: false };
        Self { frontier, network: Network::default(), bounds: Bounds::default(), limits }
    }

    /// Which links are followed. The default is [`Scope::Host`].
    pub fn scope(mut self, scope: Scope) -> Self {
        self.bounds.scope = Some(scope);
        self
    }

    /// Follows only links in whose URL this regular expression, or another given here, finds a match.
    pub fn include(mut self, pattern: &str) -> Self {
        self.bounds.include.get_or_insert_default().push(pattern.to_owned());
        self
    }

    /// Follows no link in whose URL this regular expression finds a match.
    pub fn exclude(mut self, pattern: &str) -> Self {
        self.bounds.exclude.get_or_insert_default().push(pattern.to_owned());
        self
    }

    /// Follows links this many steps from a seed at most. With 0 only the seeds are fetched. Redirects
    /// cost no step, and a URL in a sitemap is one step away. By default there is no limit.
    pub fn max_depth(mut self, depth: u32) -> Self {
        self.bounds.max_depth = Some(depth);
        self
    }

    /// Whether to read the sitemaps that robots.txt names. By default they are read.
    pub fn sitemaps(mut self, read: bool) -> Self {
        self.bounds.sitemaps = Some(read);
        self
    }

    /// Ends a run after this many pages and sitemaps. The rest stay queued.
    pub fn max_pages(mut self, pages: u64) -> Self {
        self.limits.max_pages = pages;
        self
    }

    /// Cuts a page's body off at this many bytes, after decompression. The default is 10 MiB.
    pub fn max_body(mut self, bytes: usize) -> Self {
        self.limits.max_body = bytes;
        self
    }

    /// How many requests may be in flight over all hosts, by default 256.
    pub fn concurrency(mut self, requests: usize) -> Self {
        self.limits.concurrency = requests;
        self
    }

    /// Whether to report figures through the [`metrics`](https://docs.rs/metrics) facade. By default it does not.
    pub fn metrics(mut self, report: bool) -> Self {
        self.limits.has_metrics = report;
        self
    }

    /// The time allowed for DNS, the connection and TLS together, by default 10 seconds.
    pub fn connect_timeout(mut self, time: Duration) -> Self {
        self.network.connect_timeout = time;
        self
    }

    /// The time allowed from sending a request to the end of its body, by default 60 seconds.
    pub fn timeout(mut self, time: Duration) -> Self {
        self.network.timeout = time;
        self
    }

    /// A URL or mail address at which site owners can reach you. The `User-Agent` becomes `agent (+contact)`.
    pub fn contact(mut self, contact: &str) -> Self {
        self.network.contact = Some(contact.to_owned());
        self
    }

    /// The whole `User-Agent` header. robots.txt is still read for the frontier's agent.
    pub fn user_agent(mut self, header: &str) -> Self {
        self.network.user_agent = Some(header.to_owned());
        self
    }

    /// Dials `address` for this host and port, even if it is private. The host `*` stands for all.
    pub fn resolve(mut self, host: &str, port: u16, address: IpAddr) -> Self {
        self.network.overrides.push(Override { host: host.to_ascii_lowercase(), port, address });
        self
    }

    /// Whether any page may lead to loopback, private and other non-public addresses. By default none may.
    pub fn allow_private(mut self, allow: bool) -> Self {
        self.network.allow_private = allow;
        self
    }

    /// Ignores `HTTP_PROXY`, `HTTPS_PROXY` and `ALL_PROXY`.
    pub fn no_proxy(mut self) -> Self {
        self.network.uses_proxy = false;
        self
    }

    /// Opens the crawl saved in a folder. See [`polite_frontier::Builder::open`].
    pub async fn open(self, folder: impl AsRef<Path>) -> Result<Crawler> {
        self.start(|frontier| frontier.open(folder)).await
    }

    /// Starts a crawl that lasts only as long as the process.
    pub async fn in_memory(self) -> Result<Crawler> {
        self.start(polite_frontier::Builder::in_memory).await
    }

    /// Joins the crawl in a PostgreSQL database. See [`polite_frontier::Builder::connect`].
    #[cfg(feature = "postgres")]
    pub async fn connect(self, url: &str) -> Result<Crawler> {
        self.start(|frontier| frontier.connect(url)).await
    }

    async fn start<F>(self, open: impl FnOnce(polite_frontier::Builder) -> F) -> Result<Crawler>
    where
        F: Future<Output = Result<Frontier, polite_frontier::Error>>,
    {
        if self.limits.concurrency == 0
            || self.network.timeout.is_zero()
            || self.network.connect_timeout.is_zero()
        {
            return Err(Error::InvalidInput("the concurrency and the time-outs must be above zero".into()));
        }
        self.bounds.patterns()?;
        let client = Arc::new(Client::new(self.network)?);
        let resolver = client.clone();
        let frontier = self.frontier.max_queries_per_path(MOST_QUERIES_PER_PATH).resolver(move |host| {
            let client = resolver.clone();
            async move { client.address_of(&host).await }
        });
        Crawler::new(open(frontier).await?, client, self.bounds, self.limits).await
    }
}
