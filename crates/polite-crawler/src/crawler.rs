use std::sync::Arc;
use std::{fmt, io};

use polite_frontier::{Added, Frontier, Request};
use url::Url;

use crate::budget::Budget;
use crate::client::Client;
use crate::client::addresses::names_a_private_address;
use crate::error::Result;
use crate::fetcher::Fetcher;
use crate::figures::Figures;
use crate::limits::Limits;
use crate::record::Record;
use crate::run::Run;
use crate::saved_scope::SavedScope;
use crate::scope::{Bounds, LinkOptions};
use crate::seed::{parse_seed, with_scheme};
use crate::summary::Summary;
use crate::visitor::Visitor;

/// A frontier, an HTTP client and a scope. Clones are handles to the same crawl.
#[derive(Clone)]
pub struct Crawler {
    visitor: Arc<Visitor>,
    figures: Arc<Figures>,
    limits: Limits,
}

impl fmt::Debug for Crawler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Crawler").field("frontier", self.frontier()).finish_non_exhaustive()
    }
}

impl Crawler {
    pub(crate) async fn new(
        frontier: Frontier,
        client: Arc<Client>,
        (bounds, link_options): (Bounds, LinkOptions),
        limits: Limits,
    ) -> Result<Self> {
        let visitor = Visitor {
            fetcher: Fetcher::new(client, frontier.agent().name())?,
            scope: SavedScope::open(&frontier, bounds, link_options).await?,
            frontier,
            budget: Budget::new(limits.body_memory),
            max_body: limits.max_body,
            is_archiving: limits.is_archiving,
        };
        Ok(Self { visitor: Arc::new(visitor), figures: Arc::new(Figures::new(limits.has_metrics)), limits })
    }

    pub(crate) fn visitor(&self) -> &Visitor {
        &self.visitor
    }

    /// The frontier underneath: to seal, inspect, steer and close.
    pub fn frontier(&self) -> &Frontier {
        &self.visitor.frontier
    }

    /// Adds URLs that the operator chose, and widens the scope to them. It fails, adding none, if one is bad.
    ///
    /// A seed that names a private address or `localhost` exempts that host from the guard against such
    /// addresses, in later runs too. Its credentials are sent to its own origin alone, and are never saved. Its
    /// origin also gets the builder's [headers](crate::Builder::header).
    pub async fn seed(&self, urls: impl IntoIterator<Item: AsRef<str>>) -> Result<Added> {
        let urls = urls.into_iter().map(|url| parse_seed(url.as_ref())).collect::<Result<Vec<Url>>>()?;
        urls.iter().for_each(|url| self.visitor.fetcher.client().trust_origin(url));
        let hosts = urls.iter().filter_map(|url| Some(url.host_str()?.trim_end_matches('.')));
        self.visitor.scope.exempt(hosts.filter(|host| names_a_private_address(host))).await?;
        self.add(urls).await
    }

    /// Adds URLs from a list or a pipe, and widens the scope to them. Bad ones are reported and the
    /// rest are kept. A bare `example.com` is read as https.
    pub async fn add(&self, urls: impl IntoIterator<Item: AsRef<str>>) -> Result<Added> {
        let requests: Vec<Request> =
            urls.into_iter().map(|url| Request::new(&*with_scheme(url.as_ref()))).collect();
        let roots = self.visitor.scope.widen(&requests);
        // The note is polled first, so it is saved no later than the URLs.
        let (noted, added) = futures::join!(roots, self.frontier().add(requests));
        noted?;
        Ok(added?)
    }

    /// Crawls until the frontier's leases end, the page limit is reached or [`stop`](Self::stop) is called.
    /// Leases end only once the frontier is [sealed](polite_frontier::Frontier::seal).
    ///
    /// `output` gets a record of each answer that settles a URL, each robots.txt, each URL that failed
    /// and each seed that was denied. A page counts as done only after `output` has returned, so a crash
    /// may repeat a record but loses none. While `output` blocks, no new request starts.
    ///
    /// If `output` fails, the run ends with that error. Its URL and all in flight stay queued, and lose no try.
    pub async fn run(&self, output: impl FnMut(&Record) -> io::Result<()>) -> Result<()> {
        self.visitor.fetcher.client().check_before_fetching()?;
        if self.limits.is_archiving && !self.visitor.scope.read().wants_requisites() {
            tracing::warn!(
                "a replay of this archive will lack styles, scripts and images; --requisites fetches them"
            );
        }
        Run::new(&self.visitor, &self.figures, self.limits, output).go().await
    }

    /// Makes [`run`](Self::run) finish what is in flight and return, now and from now on. A request that
    /// brings nothing for 3 seconds is not waited for: its URL stays queued, and loses no try.
    pub fn stop(&self) {
        self.visitor.fetcher.stop();
    }

    /// What it has done so far.
    pub fn summary(&self) -> Summary {
        self.figures.summary()
    }
}
