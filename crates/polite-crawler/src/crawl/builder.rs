use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use http::HeaderMap;
use parking_lot::Mutex;
use polite_frontier::{Frontier, SavedCrawl};
use url::Url;

use super::crawler::Crawler;
use super::crawler::Parts;
use super::limits::Limits;
use crate::error::{Error, Result};
use crate::fetch::Client;
use crate::fetch::network::{Network, Override};
use crate::fetch::private_headers::GivenHeader;
use crate::record::Record;
use crate::record::link::{Follow, Link};
use crate::record::request::RequestRecord;
use crate::scope::bounds::{Bounds, LinkOptions, Scope};
use crate::scope::sites::SiteBounds;
use crate::visit::hooks::Hooks;
use crate::visit::keeper::Wishes;

/// A calendar or a faceted search never runs out of queries, and no catalogue has more.
const MOST_QUERIES_PER_PATH: u32 = 100_000;

/// Sets up a [`Crawler`].
///
/// The scope, the patterns, the depth, the reading of sitemaps, requisites, stripped parameters and the heeding of
/// `nofollow` are saved with the crawl, and each stays in force until it is set again. If a change takes more
/// links than before, the pages that had lost such links are fetched again.
#[derive(Debug)]
#[must_use]
pub struct Builder {
    frontier: polite_frontier::Builder,
    network: Network,
    bounds: Bounds,
    link_options: LinkOptions,
    limits: Limits,
    hooks: Hooks,
    wishes: Wishes,
    sites: Vec<(String, Bounds)>,
}

impl Crawler {
    /// Sets up a crawler on a frontier with this agent and pace. The crawler gives the frontier its
    /// resolver, its limit of requests in flight and its limit of queries on one path, and has it avoid traps.
    pub fn builder(frontier: polite_frontier::Builder) -> Builder {
        Builder {
            frontier,
            network: Network::default(),
            bounds: Bounds::default(),
            link_options: LinkOptions::default(),
            limits: Limits::default(),
            hooks: Hooks::default(),
            wishes: Wishes::default(),
            sites: Vec::new(),
        }
    }
}

impl Builder {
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
    /// and refreshes with no delay cost no step, and a URL in a sitemap is one step away. By default there is no limit.
    pub fn max_depth(mut self, depth: u32) -> Self {
        self.bounds.max_depth = Some(depth);
        self
    }

    /// Whether to read the sitemaps and feeds that robots.txt names or pages link to. By default they are read.
    /// One that is a seed always is.
    pub fn sitemaps(mut self, read: bool) -> Self {
        self.bounds.sitemaps = Some(read);
        self
    }

    /// Whether to fetch what pages load: styles, scripts, images, fonts, media and frames. By default they are not fetched.
    ///
    /// They cost no depth and may lie on any host. Of the scope, only exclusions bind them.
    pub fn requisites(mut self, fetch: bool) -> Self {
        self.link_options.requisites = Some(fetch);
        self
    }

    /// Takes this parameter, and any other given here, out of the query and the path of every link. The name
    /// ignores case, and may end in `*`. Seeds, redirects and requisites keep theirs.
    pub fn strip_param(mut self, name: &str) -> Self {
        self.link_options.strip.get_or_insert_default().push(name.trim().to_owned());
        self
    }

    /// Whether to follow links in spite of `nofollow`. By default it is heeded. robots.txt always is.
    pub fn ignore_nofollow(mut self, ignore: bool) -> Self {
        self.link_options.ignore_nofollow = Some(ignore);
        self
    }

    /// Whether to start the crawl over. By default it goes on.
    ///
    /// Its URLs, rows and scope are forgotten. What protects sites is kept: their rules, delays, pauses and embargoes,
    /// and operators' orders. If that is cut short, the next start finishes it. No other node may be running.
    pub fn fresh(mut self, start_over: bool) -> Self {
        self.limits.starts_over = start_over;
        self
    }

    /// Whether a run may go on without the [headers](Self::header), [cookies](Self::cookie_file) or seeds' credentials
    /// that the last one had. By default it fails, since pages that answered 401 would count as done.
    pub fn without_secrets(mut self, go_on: bool) -> Self {
        self.limits.may_lack_secrets = go_on;
        self
    }

    /// Says that the records go to a [`Warc`](crate::Warc). The crawler then asks only for what replay tools can
    /// read, links each 304 to the record that has its page, and compresses records on all threads.
    pub fn archiving(mut self, is_archiving: bool) -> Self {
        self.wishes.is_archiving = is_archiving;
        self
    }

    /// Where a large body waits until it is archived. In a folder that lasts, a download goes on after a crash. The default is
    /// the folder for [files](Self::files), or else a temporary one.
    pub fn download_folder(mut self, folder: impl AsRef<Path>) -> Self {
        self.wishes.download_folder = Some(folder.as_ref().to_owned());
        self
    }

    /// Says whether you read each record's body. If so, one that is not whole fails its URL. If not, a file that is over
    /// [`max_body`](Self::max_body) is not downloaded. By default you get its start.
    pub fn bodies(mut self, are_read: bool) -> Self {
        self.wishes.bodies = Some(are_read);
        self
    }

    /// Whether the record of each HTML page has its [main text](Record::main_text). By default it has not.
    #[cfg(feature = "text")]
    pub fn text(mut self, extract: bool) -> Self {
        self.wishes.text = extract;
        self
    }

    /// Streams the body of each answer of 2xx to a [file](Record::file) in this folder, which is synced before its record comes.
    pub fn files(mut self, folder: impl AsRef<Path>) -> Self {
        self.wishes.files = Some(folder.as_ref().to_owned());
        self
    }

    /// Makes files only of this media type, and of any other given here. It may end in `*`, as `image/*` does.
    pub fn files_type(mut self, media_type: &str) -> Self {
        self.wishes.file_types.push(media_type.to_owned());
        self
    }

    /// The most bytes of a body that goes to a file or an archive, by default 100 GiB.
    pub fn max_file(mut self, bytes: u64) -> Self {
        self.wishes.max_file = bytes;
        self
    }

    /// Gives a host and its subdomains patterns and a limit of depth of their own. Each that is set takes the place of the
    /// crawl's, and the most specific site wins. They bind this run.
    pub fn site_scope(
        mut self,
        site: &str,
        include: Option<Vec<String>>,
        exclude: Option<Vec<String>>,
        max_depth: Option<u32>,
    ) -> Self {
        self.sites.push((site.to_owned(), Bounds { include, exclude, max_depth, ..Bounds::default() }));
        self
    }

    /// Sends a header to a host and its subdomains, and to no other. Its value is never saved, logged or archived.
    pub fn site_header(mut self, site: &str, name: &str, value: &str) -> Self {
        self.network
            .site_headers
            .push((site.to_owned(), GivenHeader { name: name.to_owned(), value: value.to_owned() }));
        self
    }

    /// Ends a run after this many pages, sitemaps and requisites. The rest stay queued.
    pub fn max_pages(mut self, pages: u64) -> Self {
        self.limits.max_pages = pages;
        self
    }

    /// [Stops](Crawler::stop) the crawler once a run has lasted this long. The rest stay queued.
    pub fn max_time(mut self, time: Duration) -> Self {
        self.limits.max_time = time;
        self
    }

    /// Whether each record lists its [links](Record::links), followed or not. By default it does not.
    pub fn links(mut self, list: bool) -> Self {
        self.limits.lists_links = list;
        self
    }

    /// Asks `hook` about each link that would be followed, given its page. `None` drops the link.
    ///
    /// What it says is saved with the page, as one. If several pages link to a URL that is queued, the highest
    /// priority and the first data count. It is not asked about redirects and requisites, and must not block.
    pub fn on_link(
        mut self,
        hook: impl Fn(&Record, &Link) -> Option<Follow> + Send + Sync + 'static,
    ) -> Self {
        self.hooks.link = Some(Box::new(hook));
        self
    }

    /// Has `hook` fill in more headers for each request, robots.txt included. It must not block.
    ///
    /// They go in place of any of ours with their names, and are never saved, logged or archived. Those that frame or
    /// route a request, such as `Host`, are ignored.
    pub fn on_headers(mut self, hook: impl Fn(&Url, &mut HeaderMap) + Send + Sync + 'static) -> Self {
        self.hooks.headers = Some(Box::new(hook));
        self
    }

    /// Tells `hook` of every request as it ends, robots.txt and failed tries included, as for a
    /// [`RequestLog`](crate::RequestLog). If it fails, the run ends with that error.
    pub fn on_request(mut self, hook: impl FnMut(&RequestRecord) -> io::Result<()> + Send + 'static) -> Self {
        self.hooks.request = Some(Mutex::new(Box::new(hook)));
        self
    }

    /// Cuts a page's body off at this many bytes, after decompression. The default is 10 MiB.
    pub fn max_body(mut self, bytes: usize) -> Self {
        self.limits.max_body = bytes;
        self
    }

    /// How many requests may be in flight over all hosts. The default is 256, or follows from
    /// [`open_files`](Self::open_files).
    pub fn concurrency(mut self, requests: usize) -> Self {
        self.limits.concurrency = Some(requests);
        self
    }

    /// How many open files the crawler may use. The concurrency is sized to fit, up to 8,192. One that was
    /// set and does not fit is lowered, with a warning.
    pub fn open_files(mut self, files: usize) -> Self {
        self.limits.open_files = Some(files);
        self
    }

    /// The bytes of bodies, sitemaps and links to hold in memory, by default 512 MiB. When they are spent,
    /// reading waits. One response can always finish, even if it alone needs more.
    pub fn body_memory(mut self, bytes: usize) -> Self {
        self.limits.body_memory = bytes;
        self
    }

    /// Whether to report figures through the [`metrics`](https://docs.rs/metrics) facade. By default it does not.
    pub fn metrics(mut self, report: bool) -> Self {
        self.limits.has_metrics = report;
        self
    }

    /// The time allowed for the connection and TLS together, by default 10 seconds.
    pub fn connect_timeout(mut self, time: Duration) -> Self {
        self.network.connect_timeout = time;
        self
    }

    /// The time allowed for a response, by default 60 seconds. It starts again while a download keeps arriving.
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

    /// Whether to keep the cookies that sites set, in memory, and send them back. By default it does.
    pub fn cookies(mut self, keep: bool) -> Self {
        self.network.keeps_cookies = keep;
        self
    }

    /// Starts with the cookies in a file in the format of curl and Wget. The file is never written.
    pub fn cookie_file(mut self, path: impl AsRef<Path>) -> Self {
        self.network.cookie_file = Some(path.as_ref().to_owned());
        self
    }

    /// Sends a header to the origins of this run's [seeds](Crawler::seed), in place of any of ours with that name.
    /// Its value is never saved, logged or archived.
    ///
    /// With seeds on several domains, one that may be a credential goes only where [`header_for`](Self::header_for) says.
    /// With no seeds, it goes where it went in the last run.
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.network.headers.push(GivenHeader { name: name.to_owned(), value: value.to_owned() });
        self
    }

    /// Sends the [headers](Self::header) to this host name too, on any scheme and port. `*` stands for all hosts.
    pub fn header_for(mut self, host: &str) -> Self {
        self.network.header_hosts.push(host.to_owned());
        self
    }

    /// Dials `address` for this host and port, even if it is private. The host `*` stands for all.
    pub fn resolve(mut self, host: &str, port: u16, address: IpAddr) -> Self {
        self.network.overrides.push(Override { host: host.to_ascii_lowercase(), port, address });
        self
    }

    /// Asks this DNS server, and any other given here, in place of the system's. The hosts file still applies.
    pub fn dns(mut self, server: SocketAddr) -> Self {
        self.network.name_servers.push(server);
        self
    }

    /// Whether any page may lead to loopback, private and other non-public addresses. By default none may.
    pub fn allow_private(mut self, allow: bool) -> Self {
        self.network.allow_private = allow;
        self
    }

    /// Ignores `http_proxy`, `https_proxy` and `all_proxy`, in either case.
    pub fn no_proxy(mut self) -> Self {
        self.network.uses_proxy = false;
        self
    }

    /// Opens the crawl saved in a folder. See [`polite_frontier::Builder::open`].
    pub async fn open(self, folder: impl AsRef<Path>) -> Result<Crawler> {
        self.start_with(|frontier| frontier.open(folder)).await
    }

    /// Starts a crawl that lasts only as long as the process.
    pub async fn in_memory(self) -> Result<Crawler> {
        self.start_with(polite_frontier::Builder::in_memory).await
    }

    /// Joins the crawl in a PostgreSQL database. See [`polite_frontier::Builder::connect`].
    #[cfg(feature = "postgres")]
    pub async fn connect(self, url: &str) -> Result<Crawler> {
        self.start_with(|frontier| frontier.connect(url)).await
    }

    /// Starts a crawl that is open already. See [`polite_frontier::Builder::start`].
    pub async fn start(self, saved: SavedCrawl) -> Result<Crawler> {
        self.start_with(|frontier| frontier.start(saved)).await
    }

    async fn start_with<F>(self, open: impl FnOnce(polite_frontier::Builder) -> F) -> Result<Crawler>
    where
        F: Future<Output = Result<Frontier, polite_frontier::Error>>,
    {
        if self.limits.concurrency == Some(0)
            || self.network.timeout.is_zero()
            || self.network.connect_timeout.is_zero()
        {
            return Err(Error::InvalidInput("the concurrency and the time-outs must be above zero".into()));
        }
        self.bounds.patterns()?;
        self.link_options.check()?;
        if let Some(bad) = self.wishes.file_types.iter().find(|media_type| !media_type.contains('/')) {
            return Err(Error::InvalidInput(format!(
                "{bad:?} is no media type; write it as application/pdf or image/*"
            )));
        }
        let mut sites = SiteBounds::new();
        for (site, bounds) in self.sites.into_iter().filter(|(_, bounds)| *bounds != Bounds::default()) {
            bounds.patterns()?;
            let known = sites.entry(polite_frontier::site_name(&site)?).or_default();
            *known = bounds.over(known);
        }
        let concurrency = self.limits.concurrency();
        if let Limits { concurrency: Some(asked), open_files: Some(files), .. } = self.limits
            && asked > concurrency
        {
            tracing::warn!(
                "the concurrency is {concurrency}, not {asked}, since only {files} files may be open"
            );
        }
        let client = Arc::new(Client::new(self.network, self.limits.idle_connections())?);
        let resolver = client.clone();
        let frontier = self
            .frontier
            .max_in_flight(concurrency.try_into().unwrap_or(u32::MAX))
            .avoid_traps(true)
            .hold_duplicates(true);
        let frontier = frontier.max_queries_per_path(MOST_QUERIES_PER_PATH).resolver(move |host| {
            let client = resolver.clone();
            async move { client.address_of(&host).await }
        });
        let Self { bounds, link_options, limits, hooks, wishes, .. } = self;
        Crawler::new(
            open(frontier).await?,
            Parts { client, bounds, link_options, sites, limits, hooks, wishes },
        )
        .await
    }
}
