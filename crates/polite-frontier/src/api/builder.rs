use std::fmt;
use std::net::IpAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::BoxFuture;
use robots_policy::Purpose;

use super::frontier::Frontier;
use super::saved_crawl::SavedCrawl;
use super::terms::{GivenTerms, load_blocklist};
use crate::clock::{Wall, system_wall};
use crate::driver::settings::DriverSettings;
use crate::driver::{self, Backend};
use crate::error::{Error, ErrorKind, Result};
use crate::format::codec::encode;
use crate::format::current::{Schedule, SiteTerms, Terms};
use crate::format::key::Key;
use crate::scheduler::budget::Budget;
use crate::scheduler::settings::Settings;
use crate::seen::spill_file::SpillFile;
#[cfg(feature = "signing")]
use crate::signing::Signer;
use crate::store::memory::Memory;

/// Sets up a [`Frontier`]. Bad settings are reported when it is opened, before anything is written.
#[derive(Clone)]
#[must_use]
pub struct Builder {
    pub(crate) settings: Settings,
    pub(crate) driver: DriverSettings,
    terms: GivenTerms,
    #[cfg(feature = "signing")]
    signer: Option<Signer>,
    create: bool,
    /// The shares of memory that have been set by name.
    queue_memory: Option<usize>,
    rules_memory: Option<usize>,
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.fmt(f)
    }
}

impl Frontier {
    /// Sets up a frontier for the crawler that robots.txt files call `agent`: a product token such as
    /// `mybot`, not a whole `User-Agent` header.
    pub fn builder(agent: &str) -> Builder {
        Builder::new(Settings::new(agent))
    }

    /// Sets up a frontier that adds to, inspects and steers a crawl, but leases nothing.
    ///
    /// It takes the agent and pace that the crawl last ran with, and does not join a cluster.
    pub fn console() -> Builder {
        let mut settings = Settings::new("polite-frontier");
        settings.hosts.is_console = true;
        Builder::new(settings)
    }
}

impl Builder {
    fn new(settings: Settings) -> Self {
        Self {
            settings,
            driver: DriverSettings::default(),
            terms: GivenTerms::default(),
            #[cfg(feature = "signing")]
            signer: None,
            create: true,
            queue_memory: None,
            rules_memory: None,
        }
    }

    /// Adds a name whose robots.txt groups apply when no earlier name has one.
    pub fn fallback_agent(mut self, name: &str) -> Self {
        self.settings.hosts.politeness.names.push(name.to_owned());
        self
    }

    /// Declares what the pages are for. Those that robots.txt reserves against one of the purposes are denied.
    ///
    /// They are saved with the crawl, and hold until others are given. An empty list drops them.
    pub fn purposes(mut self, purposes: impl IntoIterator<Item = Purpose>) -> Self {
        self.terms.purposes = Some(purposes.into_iter().collect());
        self
    }

    /// Sends nothing to the domains, addresses and URL prefixes in this file, one to a line. It may be a hosts file.
    ///
    /// Their URLs are set aside, and come back if they are taken off the list. An edit binds within seconds. The path is
    /// saved with the crawl, and holds until another is given.
    pub fn blocklist(mut self, file: impl AsRef<Path>) -> Self {
        self.terms.blocklist = Some(Some(file.as_ref().to_owned()));
        self
    }

    /// Drops the saved [`blocklist`](Self::blocklist).
    pub fn no_blocklist(mut self) -> Self {
        self.terms.blocklist = Some(None);
        self
    }

    /// Signs requests by Web Bot Auth. Each lease then has its [headers](crate::Lease::signature_headers).
    #[cfg(feature = "signing")]
    pub fn signer(mut self, signer: Signer) -> Self {
        self.signer = Some(signer);
        self
    }

    /// Takes the place of [`delay`](Self::delay) for a host and its subdomains. The most specific site wins.
    pub fn site_delay(mut self, site: &str, delay: Duration) -> Self {
        self.terms.sites.push((site.to_owned(), SiteTerms { delay: Some(delay), max_pages: None }));
        self
    }

    /// Takes the place of [`max_pages_per_host`](Self::max_pages_per_host) for a host and each of its subdomains.
    pub fn site_max_pages(mut self, site: &str, pages: u32) -> Self {
        self.terms.sites.push((site.to_owned(), SiteTerms { delay: None, max_pages: Some(pages) }));
        self
    }

    /// Our own least rest between two requests to a host, by default 1 second. With zero, only the
    /// site's wishes and back-off pace the crawl.
    pub fn delay(mut self, delay: Duration) -> Self {
        self.settings.hosts.politeness.delay = delay;
        self
    }

    /// A host also rests for this many times as long as its last answer took, up to 30 seconds. The
    /// default is 2. It has no effect when [`delay`](Self::delay) is zero.
    pub fn slowdown(mut self, factor: f64) -> Self {
        self.settings.hosts.politeness.slowdown = factor;
        self
    }

    /// Caps the requests per second of the whole crawl. By default there is no cap.
    pub fn max_rate(mut self, per_second: f64) -> Self {
        self.settings.hosts.politeness.max_rate = Some(per_second);
        self
    }

    /// How many requests may be in flight to hosts that share an IP address, by default 4. Without a
    /// [`resolver`](Self::resolver), hosts that share a registrable domain count as sharing an address.
    pub fn max_per_address(mut self, requests: u32) -> Self {
        self.settings.hosts.politeness.max_per_address = requests;
        self
    }

    /// How many requests you can make at once. No more leases than this are out, and some of them are kept for
    /// hosts that answer, so that hosts that hang cannot take them all. By default there is no limit.
    pub fn max_in_flight(mut self, requests: u32) -> Self {
        self.settings.dispatch.max_in_flight = Some(requests);
        self
    }

    /// Tells the frontier a host's address, for [`max_per_address`](Self::max_per_address). It is asked
    /// before a host's first request and each read of robots.txt, and has 10 seconds to answer.
    pub fn resolver<F>(mut self, resolve: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Option<IpAddr>> + Send + 'static,
    {
        self.driver.resolver = Some(Arc::new(move |host| resolve(host).boxed()));
        self.settings.dispatch.has_resolver = true;
        self
    }

    /// Allows every page of an origin whose robots.txt has failed for 12 hours and has no usable copy,
    /// as Google does. By default such an origin stays paused.
    pub fn allow_when_unreachable(mut self, allow: bool) -> Self {
        self.settings.hosts.politeness.allow_when_unreachable = allow;
        self
    }

    /// Once sealed, the stream of leases ends when nothing can be fetched within this time. The default
    /// is 15 minutes. It also stays this long for a [paused](Frontier::pause) host to be resumed.
    pub fn max_wait(mut self, wait: Duration) -> Self {
        self.settings.hosts.max_wait = wait;
        self
    }

    /// How long a lease lasts unless it is [renewed](crate::Lease::renew), by default 5 minutes. One that expires counts as a
    /// failed try.
    pub fn lease_time(mut self, time: Duration) -> Self {
        self.settings.dispatch.lease_time = time;
        self
    }

    /// How often a URL is tried before it is recorded as failed, by default 4 times.
    pub fn max_tries(mut self, tries: u8) -> Self {
        self.settings.hosts.max_tries = tries;
        self
    }

    /// Queues each finished page again once it is this old, with the validators of its last answer.
    /// So is one that failed, and after a day at least one that was denied. By default nothing is revisited.
    pub fn revisit_after(mut self, age: Duration) -> Self {
        self.settings.hosts.limits.revisit = Some(Schedule::fixed(age));
        self
    }

    /// As [`revisit_after`](Self::revisit_after), at an age between these two that is learnt for each page.
    ///
    /// It follows from how often the page has [changed](crate::Reply::changed), from its `max-age`, and from
    /// [claims](crate::Request::modified) of when it last changed.
    pub fn revisit_between(mut self, shortest: Duration, longest: Duration) -> Self {
        self.settings.hosts.limits.revisit = Some(Schedule { shortest, longest });
        self
    }

    /// Leases no new pages of a host once this many have been done or have failed. The rest stay queued.
    /// Revisits of those pages go on, and do not count again.
    pub fn max_pages_per_host(mut self, pages: u32) -> Self {
        self.settings.hosts.limits.pages_per_host = Some(pages);
        self
    }

    /// As [`max_pages_per_host`](Self::max_pages_per_host), for all hosts of a registrable domain together.
    pub fn max_pages_per_domain(mut self, pages: u32) -> Self {
        self.settings.hosts.limits.pages_per_domain = Some(pages);
        self
    }

    /// Contacts no more than this many hosts of a registrable domain. The URLs of the others stay queued.
    pub fn max_hosts_per_domain(mut self, hosts: u32) -> Self {
        self.settings.hosts.limits.hosts_per_domain = Some(hosts);
        self
    }

    /// Refuses links to a path that has already been linked with this many different queries: a calendar
    /// or a faceted search never runs out of them. By default there is no limit.
    pub fn max_queries_per_path(mut self, queries: u32) -> Self {
        self.settings.hosts.max_queries_per_path = Some(queries);
        self
    }

    /// Whether to set aside links that look like part of a [`Trap`](crate::Trap). By default none is.
    ///
    /// Some traps show in their URLs. To end the others, give each page that wants one a
    /// [digest](crate::Reply::digest).
    pub fn avoid_traps(mut self, avoid: bool) -> Self {
        self.settings.hosts.avoids_traps = avoid;
        self
    }

    /// Whether the [saved notice](Frontier::saved_notices) of a duplicate waits until the URL that stands for it is no
    /// longer queued, so that you can look up what became of that. By default it comes at once.
    pub fn hold_duplicates(mut self, hold: bool) -> Self {
        self.settings.hosts.holds_duplicates = hold;
        self
    }

    /// The bytes of hosts, seen URLs, queues and rules to keep in memory, by default 480 MiB. The rest are on disk.
    ///
    /// A third is for queues and a fifteenth for rules, unless [`queue_memory`](Self::queue_memory) or
    /// [`rules_memory`](Self::rules_memory) says otherwise, before this call or after it.
    pub fn memory(mut self, bytes: usize) -> Self {
        let shares = Budget::of(bytes);
        let queues = self.queue_memory.unwrap_or(shares.queues);
        self.settings.budget = Budget { queues, rules: self.rules_memory.unwrap_or(shares.rules), ..shares };
        self
    }

    /// The share of [`memory`](Self::memory) for queued and finished URLs, by default 160 MiB.
    pub fn queue_memory(mut self, bytes: usize) -> Self {
        (self.queue_memory, self.settings.budget.queues) = (Some(bytes), bytes);
        self
    }

    /// The share of [`memory`](Self::memory) for compiled robots.txt rules, by default 32 MiB.
    pub fn rules_memory(mut self, bytes: usize) -> Self {
        (self.rules_memory, self.settings.budget.rules) = (Some(bytes), bytes);
        self
    }

    /// How long after this node of a cluster falls silent the others take over its hosts. The default
    /// is 30 seconds, and the least is 1.
    #[cfg(feature = "postgres")]
    pub fn takeover(mut self, after: Duration) -> Self {
        self.driver.takeover = after;
        self
    }

    /// Whether to start a new crawl if there is none in the folder or database. By default it does.
    pub fn create(mut self, create: bool) -> Self {
        self.create = create;
        self
    }

    /// Opens the crawl saved in a folder, which one process may hold at a time.
    pub async fn open(self, folder: impl AsRef<Path>) -> Result<Frontier> {
        self.validate()?;
        let saved = SavedCrawl::in_folder(folder.as_ref(), self.create).await?;
        self.start(saved).await
    }

    /// Starts a crawl that lasts only as long as the process.
    pub async fn in_memory(self) -> Result<Frontier> {
        let backend = Backend::Alone(Arc::new(Memory::default()));
        self.start(SavedCrawl { backend, spill_folder: std::env::temp_dir() }).await
    }

    /// Joins the crawl in a PostgreSQL database as one of its nodes.
    ///
    /// `url` is a `postgres://` URL. Its `crawl` parameter tells apart the crawls that share a database,
    /// and `sslmode` and `sslrootcert` mean what they do to `psql`.
    #[cfg(feature = "postgres")]
    pub async fn connect(self, url: &str) -> Result<Frontier> {
        self.validate()?;
        let saved = SavedCrawl::in_database(url, self.create).await?;
        self.start(saved).await
    }

    /// Starts a crawl that is open already, or joins its cluster.
    pub async fn start(mut self, saved: SavedCrawl) -> Result<Frontier> {
        self.validate()?;
        let SavedCrawl { backend, spill_folder } = saved;
        self.settings.budget.spill_file = Arc::new(SpillFile::new(spill_folder));
        let saved: Terms = backend.reader().read_value(&Key::terms()).await?.unwrap_or_default();
        let terms = if self.settings.hosts.is_console { saved.clone() } else { self.terms.over(&saved)? };
        self.driver.has_new_purposes = terms.purposes != saved.purposes;
        self.settings.hosts.terms = terms.clone();

        let (frontier, driver) = self.start_driver(backend, system_wall(), fastrand::u64(..)).await?;
        tokio::spawn(driver);
        frontier.shared().started().await?;
        if terms != saved {
            frontier.shared().save(|state, _| state.scheduler.put(Key::terms(), encode(&terms))).await?;
        }
        Ok(frontier)
    }

    /// The frontier works for as long as the future is polled. `seed` is used if the crawl is new.
    pub(crate) async fn start_driver(
        mut self,
        backend: Backend,
        wall: Wall,
        seed: u64,
    ) -> Result<(Frontier, BoxFuture<'static, ()>)> {
        self.driver.blocklist_stamp = load_blocklist(&mut self.settings.hosts).await?;
        let (shared, driver) = driver::start(self.settings, self.driver, backend, wall, seed).await?;
        #[cfg(feature = "signing")]
        self.signer.into_iter().for_each(|signer| _ = shared.signer.set(signer));
        Ok((Frontier::new(shared), driver))
    }

    fn validate(&self) -> Result<()> {
        let Settings { hosts, dispatch, .. } = &self.settings;
        let politeness = &hosts.politeness;
        politeness.agent()?;
        self.terms.over(&Terms::default())?;
        let checks = [
            (
                politeness.slowdown.is_finite() && politeness.slowdown >= 0.0,
                "the slowdown must be zero or more",
            ),
            (
                politeness.max_rate.is_none_or(|rate| rate.is_finite() && rate > 0.0),
                "the rate cap must be above zero",
            ),
            (politeness.max_per_address > 0, "the limit per address must be at least 1"),
            (dispatch.max_in_flight != Some(0), "the limit of requests in flight must be at least 1"),
            (
                hosts
                    .limits
                    .revisit
                    .is_none_or(|it| it.shortest <= it.longest && !(it.learns() && it.shortest.is_zero())),
                "a range of revisits must start above zero, and with its shorter time",
            ),
            (hosts.max_tries > 0, "a URL needs at least 1 try"),
            (!dispatch.lease_time.is_zero(), "a lease must last longer than zero"),
            (
                (1..=86_400).contains(&self.driver.takeover.as_secs()),
                "the takeover time must be from 1 second to a day",
            ),
        ];
        checks
            .iter()
            .find(|(holds, _)| !holds)
            .map_or(Ok(()), |(_, why)| Err(Error::new(ErrorKind::InvalidInput, why)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_share_of_memory_that_is_set_by_name_holds_before_and_after_the_whole() {
        let builder = || Frontier::builder("mybot");
        for builder in [builder().queue_memory(1).memory(1500), builder().memory(1500).queue_memory(1)] {
            let Budget { queues, rules, .. } = builder.settings.budget;
            assert_eq!((queues, rules), (1, 100));
        }
    }
}
