//! A crawl's state between being opened and being started.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use robots_policy::Purpose;

use crate::driver::{Backend, notes};
use crate::error::Result;
use crate::format::current::{Politeness, Terms};
use crate::format::key::Key;
use crate::store::folder::Folder;

/// A crawl that has been opened, so that you can see what was saved with it before you
/// [start](crate::Builder::start) it. Looking changes nothing.
///
/// A folder is held from now on, so no other process can change it meanwhile.
pub struct SavedCrawl {
    pub(super) backend: Backend,
    /// Where fingerprints go that do not fit in memory.
    pub(super) spill_folder: PathBuf,
}

/// The agent and pace that a crawl last ran with. See the [`Builder`](crate::Builder)'s methods of the same names.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SavedSettings {
    /// The name that robots.txt files know it by.
    pub agent: String,
    /// The names whose rules apply if the agent has none.
    pub fallback_agents: Vec<String>,
    /// Its own least rest between two requests to a host.
    pub delay: Duration,
    /// Its cap on the requests per second.
    pub max_rate: Option<f64>,
    /// Its limit of requests in flight to one address.
    pub max_per_address: u32,
    /// What its pages are for.
    pub purposes: Vec<Purpose>,
    /// The path of its blocklist.
    pub blocklist: Option<PathBuf>,
}

impl fmt::Debug for SavedCrawl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SavedCrawl").finish_non_exhaustive()
    }
}

impl SavedCrawl {
    /// Opens the crawl in a folder. If there is none, it fails with [`NotFound`](crate::ErrorKind::NotFound).
    pub async fn open(folder: impl AsRef<Path>) -> Result<Self> {
        Self::in_folder(folder.as_ref(), false).await
    }

    /// As [`open`](Self::open), for a crawl in PostgreSQL. It does not join the cluster.
    #[cfg(feature = "postgres")]
    pub async fn connect(url: &str) -> Result<Self> {
        Self::in_database(url, false).await
    }

    pub(super) async fn in_folder(folder: &Path, create: bool) -> Result<Self> {
        let store = Folder::open(folder.to_owned(), create).await?;
        Ok(Self { backend: Backend::Alone(Arc::new(store)), spill_folder: folder.to_owned() })
    }

    #[cfg(feature = "postgres")]
    pub(super) async fn in_database(url: &str, create: bool) -> Result<Self> {
        let store = crate::store::postgres::Postgres::open(url, create).await?;
        Ok(Self { backend: Backend::Cluster(Arc::new(store)), spill_folder: std::env::temp_dir() })
    }

    /// `None` if URLs have only been added to it, and it has never run.
    pub async fn settings(&self) -> Result<Option<SavedSettings>> {
        let saved: Option<Politeness> = self.backend.reader().read_value(&Key::politeness()).await?;
        let Terms { purposes, blocklist, .. } =
            self.backend.reader().read_value(&Key::terms()).await?.unwrap_or_default();
        Ok(saved.and_then(|Politeness { names, delay, max_rate, max_per_address, .. }| {
            let (agent, fallbacks) = names.split_first()?;
            let (agent, fallback_agents) = (agent.clone(), fallbacks.to_vec());
            Some(SavedSettings {
                agent,
                fallback_agents,
                delay,
                max_rate,
                max_per_address,
                purposes,
                blocklist,
            })
        }))
    }

    /// Gives `each` its [notes](crate::Frontier::add_note), the oldest first.
    pub async fn for_each_note(&self, mut each: impl FnMut(&[u8])) -> Result<()> {
        notes::read_each(self.backend.reader(), 0, |note| each(&note)).await
    }
}
