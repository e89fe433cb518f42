use std::sync::Arc;
use std::{fmt, io};

use futures::{Stream, StreamExt, stream};
use polite_frontier::{Added, Frontier, Request};
use url::Url;

use super::figures::Figures;
use super::limits::Limits;
use super::pages::Page;
use super::relay::Relay;
use super::run::Run;
use super::secrets::SecretCheck;
use super::summary::Summary;
use super::unfetched;
use crate::error::Result;
use crate::fetch::Client;
use crate::fetch::addresses::names_a_private_address;
use crate::fetch::budget::Budget;
use crate::record::Record;
use crate::scope::ScopeReport;
use crate::scope::bounds::{Bounds, LinkOptions};
use crate::scope::row::Row;
use crate::scope::saved::SavedScope;
use crate::scope::seed::{parse_seed, with_scheme};
use crate::scope::sites::SiteBounds;
use crate::visit::fetcher::Fetcher;
use crate::visit::hooks::Hooks;
use crate::visit::keeper::{Keeper, Wishes};
use crate::visit::named_sitemaps::NamedSitemaps;
use crate::visit::reservations::Reservations;
use crate::visit::visitor::Visitor;
use crate::visit::workers::Workers;

/// What the builder has made ready, besides the frontier.
pub(crate) struct Parts {
    pub(crate) client: Arc<Client>,
    pub(crate) bounds: Bounds,
    pub(crate) link_options: LinkOptions,
    pub(crate) sites: SiteBounds,
    pub(crate) limits: Limits,
    pub(crate) hooks: Hooks,
    pub(crate) wishes: Wishes,
}

/// A frontier, an HTTP client and a scope. Clones are handles to the same crawl.
#[derive(Clone)]
pub struct Crawler {
    visitor: Arc<Visitor>,
    figures: Arc<Figures>,
    secrets: Arc<SecretCheck>,
    limits: Limits,
    /// Whether what is added through this handle widens the scope.
    widens_scope: bool,
}

impl fmt::Debug for Crawler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Crawler").field("frontier", self.frontier()).finish_non_exhaustive()
    }
}

impl Crawler {
    pub(crate) async fn new(frontier: Frontier, parts: Parts) -> Result<Self> {
        let Parts { client, bounds, link_options, sites, limits, hooks, wishes } = parts;
        frontier.save_notices_if(unfetched::is_owed_a_record);
        let fetcher = Fetcher::new(client, frontier.agent().name(), hooks.headers, hooks.request)?;
        let (scope, figures) = (SavedScope::read_from(&frontier), Figures::new(limits.has_metrics));
        if limits.starts_over || scope.read().is_starting_over() && !frontier.is_console() {
            figures.count_forgotten(frontier.survey().await?.stats);
            scope.start_over().await?;
        }
        for setting in scope.save_settings(bounds, link_options).await? {
            tracing::warn!("the saved {setting} is dropped; give it too, to keep it");
        }
        if !frontier.is_console() {
            scope.save_sites(sites).await?;
        }
        scope.follow_shorter_ways();
        let visitor = Visitor {
            keeper: Keeper::new(wishes, frontier.agent().purposes())?,
            reservations: Reservations::new(frontier.agent().purposes()),
            fetcher,
            scope,
            named_sitemaps: NamedSitemaps::new(&frontier),
            frontier,
            budget: Budget::new(limits.body_memory),
            max_body: limits.max_body,

            lists_links: limits.lists_links,
            link_hook: hooks.link,
            workers: Workers::default(),
        };
        Ok(Self {
            visitor: Arc::new(visitor),
            figures: Arc::new(figures),
            secrets: Arc::new(SecretCheck::new(limits.may_lack_secrets)),
            limits,
            widens_scope: true,
        })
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
        self.visitor.fetcher.client().trust_origins(&urls)?;
        self.secrets.save(&self.visitor).await?;
        let hosts = urls.iter().filter_map(|url| Some(url.host_str()?.trim_end_matches('.')));
        self.visitor.scope.exempt(hosts.filter(|host| names_a_private_address(host))).await?;
        self.add(urls).await
    }

    /// Adds URLs from a list or a pipe, and widens the scope to them. Bad ones are reported and the
    /// rest are kept. A bare `example.com` is read as https.
    pub async fn add(&self, urls: impl IntoIterator<Item: AsRef<str>>) -> Result<Added> {
        self.add_requests(urls.into_iter().map(|url| Request::new(&*with_scheme(url.as_ref()))).collect())
            .await
    }

    /// As [`add`](Self::add), for rows. Each comes back as the [`input`](Record::input) of exactly one record, even if
    /// it is bad or a duplicate. One that has been added before is counted as a duplicate, and does not come again.
    pub async fn add_rows(&self, rows: &[Row]) -> Result<Added> {
        self.add_requests(rows.iter().map(Row::request).collect()).await
    }

    /// A handle through which URLs and rows are added without widening the scope.
    pub fn keeping_scope(&self) -> Self {
        Self { widens_scope: false, ..self.clone() }
    }

    async fn add_requests(&self, requests: Vec<Request>) -> Result<Added> {
        self.visitor.scope.check_settled()?;
        self.visitor.scope.follow_shorter_ways();
        let roots = self.visitor.scope.widen(if self.widens_scope { &requests } else { &[] });
        // The note is polled first, so it is saved no later than the URLs.
        let (noted, added) = futures::join!(roots, self.frontier().add(requests));
        noted?;
        Ok(added?)
    }

    /// The scope that is saved with the crawl.
    pub fn scope(&self) -> ScopeReport {
        self.visitor.scope.read().report()
    }

    /// Replaces the saved [include](crate::Builder::include) and [exclude](crate::Builder::exclude) patterns, where a
    /// list is given, and returns those that it has dropped. It works while the crawl runs.
    ///
    /// Queued links that no longer pass are set aside, and those that pass again are queued again, as are the pages
    /// whose links were dropped by a pattern that is lifted. Seeds and rows are exempt. The nodes of a cluster follow within about a second.
    pub async fn set_patterns(
        &self,
        include: Option<Vec<String>>,
        exclude: Option<Vec<String>>,
    ) -> Result<Vec<String>> {
        self.visitor.scope.change(Bounds { include, exclude, ..Bounds::default() }).await
    }

    /// Crawls as [`run`](Self::run) does, and yields each record for you to store and [acknowledge](Page::acknowledge).
    ///
    /// New requests start only while the stream is polled. An error is its last item.
    pub fn pages(&self) -> impl Stream<Item = Result<Page>> + Send + Unpin + use<> {
        let next = |run: Result<Run>| async move {
            let mut run = run?;
            Ok(run.next().await?.map(|page| (page, Ok(run))))
        };
        stream::try_unfold(self.start_run(), next).fuse().boxed()
    }

    /// Crawls until the frontier's leases end, the page limit is reached or [`stop`](Self::stop) is called.
    /// Leases end only once the frontier is [sealed](polite_frontier::Frontier::seal).
    ///
    /// `output` gets a record of each answer that settles a URL, each robots.txt, each URL that failed
    /// or was excluded, each row, and each seed that was denied. A page counts as done only after `output` has returned, so a crash
    /// may repeat a record but loses none. While `output` blocks, no new request starts.
    ///
    /// If `output` fails, the run ends with that error. Its URL and all in flight stay queued, and lose no try.
    pub async fn run(&self, output: impl FnMut(&Record) -> io::Result<()>) -> Result<()> {
        self.start_run()?.write_all(output).await
    }

    fn start_run(&self) -> Result<Run> {
        self.secrets.check(&self.visitor)?;
        self.visitor.fetcher.client().check_before_fetching()?;
        if self.visitor.keeper.wishes.is_archiving && !self.visitor.scope.read().wants_requisites() {
            tracing::warn!(
                "a replay of this archive will lack styles, scripts and images; --requisites fetches them"
            );
        }
        let (mut run, crawler) = (Run::new(&self.visitor, &self.figures, self.limits), self.clone());
        run.save_first(Box::pin(async move { crawler.secrets.save(&crawler.visitor).await }));
        Ok(run)
    }

    /// Has the crawler make other programs' requests, each at its host's next turn. `output` gets the record of each robots.txt,
    /// and of each answer to a GET.
    pub fn relay(&self, output: impl Fn(&Record) -> io::Result<()> + Send + Sync + 'static) -> Result<Relay> {
        self.visitor.fetcher.client().check_before_fetching()?;
        Ok(Relay::new(&self.visitor, &self.figures, Box::new(output)))
    }

    /// As [`Frontier::sync_before_commits`], for what the [hook for requests](crate::Builder::on_request) writes.
    ///
    /// A request that pauses a host is told of just after its lease is finished, and `sync` waits for that.
    pub fn sync_requests_before_commits(&self, sync: impl Fn() -> io::Result<()> + Send + Sync + 'static) {
        let reporter = self.visitor.fetcher.reporter();
        self.frontier().sync_before_commits(move || {
            reporter.iter().for_each(|reporter| reporter.wait_for_finished_leases());
            sync()
        });
    }

    /// Makes [`run`](Self::run) finish what is in flight and return, now and from now on. A request that
    /// brings nothing for 3 seconds is not waited for: its URL stays queued, and loses no try.
    pub fn stop(&self) {
        self.visitor.fetcher.stop();
    }

    /// The bytes of bodies that have crossed the wire, with those of downloads that are under way.
    pub fn bytes_received(&self) -> u64 {
        self.visitor.fetcher.client().bytes_received()
    }

    /// What it has done so far.
    pub fn summary(&self) -> Summary {
        self.figures.summary()
    }
}
