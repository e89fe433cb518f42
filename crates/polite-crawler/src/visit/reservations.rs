//! Each origin's `/.well-known/tdmrep.json`, for a crawl with an AI purpose. It is read once a day, and in each run.

use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use parking_lot::Mutex;
use polite_frontier::PageLease;
use robots_policy::{Purpose, TdmFile, Usage};
use tokio::time::Instant;
use url::{Position, Url};

const LIFETIME: Duration = Duration::from_hours(24);
/// A file that fails this often in a row counts as missing for an hour, so that a broken one does not stop its site.
const MOST_FAILURES: u8 = 2;
const AFTER_FAILURES: Duration = Duration::from_hours(1);
/// Past this many bytes, all files are forgotten and read again.
const MOST_MEMORY: usize = 64 << 20;
const BYTES_PER_ORIGIN: usize = 160;

struct Known {
    file: Arc<TdmFile>,
    until: Instant,
    failures: u8,
}

#[derive(Default)]
struct Origins {
    known: HashMap<String, Known>,
    memory: usize,
}

pub(crate) struct Reservations(Option<Mutex<Origins>>);

fn origin(url: &Url) -> &str {
    &url[..Position::BeforePath]
}

impl Reservations {
    pub(crate) fn new(purposes: &[Purpose]) -> Self {
        Self(purposes.iter().any(|purpose| purpose.is_ai()).then(Mutex::default))
    }

    /// The URL of the file, if it must be read before this page.
    pub(crate) fn due_before(&self, page: &PageLease) -> Option<Url> {
        let is_fresh =
            self.0.as_ref()?.lock().known.get(origin(page.url())).is_some_and(|it| Instant::now() < it.until);
        page.url().join(TdmFile::PATH).ok().filter(|file| !is_fresh && page.rules().check(file).is_allowed())
    }

    pub(crate) fn usage(&self, url: &Url) -> Usage {
        let file =
            self.0.as_ref().and_then(|origins| Some(origins.lock().known.get(origin(url))?.file.clone()));
        file.map(|file| file.usage(url)).unwrap_or_default()
    }

    /// Takes in the file, or with `None` that it could not be had. The last good copy then stays.
    pub(crate) fn learn(&self, url: &Url, file: Option<TdmFile>) {
        let Some(mut origins) = self.0.as_ref().map(Mutex::lock) else { return };
        if origins.memory > MOST_MEMORY {
            *origins = Origins::default();
        }
        origins.memory += BYTES_PER_ORIGIN + file.as_ref().map_or(0, TdmFile::heap_size);
        let now = Instant::now();
        let known = origins.known.entry_ref(origin(url)).or_insert(Known {
            file: Arc::default(),
            until: now,
            failures: 0,
        });
        match file {
            Some(file) => *known = Known { file: Arc::new(file), until: now + LIFETIME, failures: 0 },
            None if known.failures + 1 < MOST_FAILURES => known.failures += 1,
            None => (known.until, known.failures) = (now + AFTER_FAILURES, 0),
        }
    }
}
