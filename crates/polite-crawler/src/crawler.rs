use std::fmt;
use std::sync::Arc;

use http::HeaderValue;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use polite_frontier::{Added, Frontier, Request};
use tokio::sync::watch;
use url::Url;

use crate::builder::Limits;
use crate::client::{Client, names_a_private_address};
use crate::error::Result;
use crate::scope::{Bounds, Note, Territory};
use crate::seed::with_scheme;
use crate::{Builder, Summary, parse_seed};

/// A frontier, an HTTP client and a scope. Clones are handles to the same crawl.
#[derive(Clone)]
pub struct Crawler(pub(crate) Arc<Parts>);

pub(crate) struct Parts {
    pub(crate) frontier: Frontier,
    pub(crate) client: Arc<Client>,
    pub(crate) user_agent: HeaderValue,
    pub(crate) limits: Limits,
    territory: RwLock<Territory>,
    pub(crate) summary: Mutex<Summary>,
    pub(crate) is_stopped: watch::Sender<bool>,
}

impl fmt::Debug for Crawler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Crawler").field("frontier", self.frontier()).finish_non_exhaustive()
    }
}

impl Crawler {
    /// Sets up a crawler on a frontier with this agent and pace. The crawler gives the frontier its
    /// resolver and its limit of queries on one path.
    pub fn builder(frontier: polite_frontier::Builder) -> Builder {
        Builder::new(frontier)
    }

    pub(crate) async fn new(
        frontier: Frontier,
        client: Arc<Client>,
        bounds: Bounds,
        limits: Limits,
    ) -> Result<Self> {
        let user_agent = client.user_agent(frontier.agent().name())?;
        let (territory, summary, is_stopped) = Default::default();
        let crawler =
            Self(Arc::new(Parts { frontier, client, user_agent, limits, territory, summary, is_stopped }));
        let saved = crawler.territory().bounds.clone();
        let bounds = bounds.over(&saved);
        if bounds != saved {
            if crawler.frontier().stats().urls.done > 0 {
                tracing::warn!(
                    "the new scope binds links found from now on, and its exclusions also those queued; \
                     links that were dropped earlier are not kept"
                );
            }
            crawler.frontier().add_note(&Note::Bounds(bounds).encode()).await?;
        }
        Ok(crawler)
    }

    /// The frontier underneath: to seal, inspect, steer and close.
    pub fn frontier(&self) -> &Frontier {
        &self.0.frontier
    }

    /// The scope, with all that other nodes and consoles have added to it.
    pub(crate) fn territory(&self) -> RwLockReadGuard<'_, Territory> {
        let known = self.0.territory.read().notes_read;
        if !self.frontier().notes(known).is_empty() {
            let mut territory = self.0.territory.write();
            let notes = self.frontier().notes(territory.notes_read);
            territory.notes_read += notes.len();
            notes.iter().filter_map(|note| Note::decode(note)).for_each(|note| territory.apply(note));
        }
        self.0.territory.read()
    }

    /// Adds URLs that the operator chose, and widens the scope to them. It fails, adding none, if one is bad.
    ///
    /// A seed that names a private address or `localhost` exempts that host from the guard against such
    /// addresses, in later runs too. Its credentials are sent to its own origin alone, and are never saved.
    pub async fn seed(&self, urls: impl IntoIterator<Item: AsRef<str>>) -> Result<Added> {
        let urls = urls.into_iter().map(|url| parse_seed(url.as_ref())).collect::<Result<Vec<Url>>>()?;
        urls.iter().for_each(|url| self.0.client.remember_credentials(url));
        let hosts = urls.iter().filter_map(|url| Some(url.host_str()?.trim_end_matches('.')));
        let to_exempt = |host: &&str| {
            names_a_private_address(host) && self.0.territory.write().exempt.insert((*host).to_owned())
        };
        let notes: Vec<_> =
            hosts.filter(to_exempt).map(|host| Note::Exempt(host.to_owned()).encode()).collect();
        futures::future::try_join_all(notes.iter().map(|note| self.frontier().add_note(note))).await?;
        self.add(urls).await
    }

    /// Adds URLs from a list or a pipe, and widens the scope to them. Bad ones are reported and the
    /// rest are kept. A bare `example.com` is read as https.
    pub async fn add(&self, urls: impl IntoIterator<Item: AsRef<str>>) -> Result<Added> {
        let requests: Vec<Request> =
            urls.into_iter().map(|url| Request::new(&*with_scheme(url.as_ref()))).collect();
        let roots = self.widen(&requests);
        // The note is polled first, so it is saved no later than the URLs.
        let (noted, added) = futures::join!(roots, self.frontier().add(requests));
        noted?;
        Ok(added?)
    }

    /// Widens the scope at once, and saves that when polled.
    pub(crate) fn widen(&self, seeds: &[Request]) -> impl Future<Output = Result<()>> + use<'_> {
        drop(self.territory());
        let mut territory = self.0.territory.write();
        let root = |seed: &Request| territory.widen(seed.host()?, || seed.url().ok()?.parse().ok());
        let roots: Vec<_> = seeds.iter().filter_map(root).collect();
        let note = (!roots.is_empty()).then(|| Note::Roots(roots).encode());
        async move {
            let Some(note) = note else { return Ok(()) };
            Ok(self.frontier().add_note(&note).await?)
        }
    }

    /// Makes [`run`](Self::run) finish what is in flight and return, now and from now on.
    pub fn stop(&self) {
        self.0.is_stopped.send_replace(true);
    }

    /// What it has done so far.
    pub fn summary(&self) -> Summary {
        self.0.summary.lock().clone()
    }
}
