//! The scope as it is kept in the frontier's notes, so that every run and node agrees on it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::{RwLock, RwLockReadGuard};
use polite_frontier::{Frontier, Request};

use crate::error::Result;
use crate::scope::{Bounds, LinkOptions, Note, ScopeFilter};

pub(crate) struct SavedScope {
    frontier: Frontier,
    filter: RwLock<ScopeFilter>,
    /// It changes only while the filter is locked for writing.
    notes_read: AtomicUsize,
}

impl SavedScope {
    /// Reads the saved scope, and saves those of `bounds` and `options` that are set over it.
    pub(crate) async fn open(frontier: &Frontier, bounds: Bounds, options: LinkOptions) -> Result<Self> {
        let scope =
            Self { frontier: frontier.clone(), filter: RwLock::default(), notes_read: AtomicUsize::new(0) };
        let saved = scope.read().bounds().clone();
        let bounds = bounds.over(&saved);
        if bounds != saved {
            if frontier.stats().urls.done > 0 {
                tracing::warn!(
                    "the new scope binds links found from now on, and its exclusions also those queued; \
                     links that were dropped earlier are not kept"
                );
            }
            frontier.add_note(&Note::Bounds(bounds).encode()).await?;
        }
        let saved = scope.read().link_options().clone();
        let options = options.over(&saved);
        if options != saved {
            frontier.add_note(&Note::LinkOptions(options).encode()).await?;
        }
        Ok(scope)
    }

    /// The scope, with all that other nodes and consoles have added to it.
    pub(crate) fn read(&self) -> RwLockReadGuard<'_, ScopeFilter> {
        if !self.frontier.notes(self.notes_read.load(Relaxed)).is_empty() {
            let mut filter = self.filter.write();
            let notes = self.frontier.notes(self.notes_read.load(Relaxed));
            self.notes_read.fetch_add(notes.len(), Relaxed);
            notes.iter().filter_map(|note| Note::decode(note)).for_each(|note| filter.apply(note));
        }
        self.filter.read()
    }

    /// Lets these hosts be private addresses, in later runs too.
    pub(crate) async fn exempt(&self, hosts: impl Iterator<Item = &str>) -> Result<()> {
        let mut notes = Vec::new();
        for host in hosts {
            if !self.read().is_exempt(host) {
                notes.push(Note::Exempt(host.to_owned()).encode());
                self.filter.write().apply(Note::Exempt(host.to_owned()));
            }
        }
        futures::future::try_join_all(notes.iter().map(|note| self.frontier.add_note(note))).await?;
        Ok(())
    }

    /// Widens the scope to some seeds at once, and saves that when polled.
    pub(crate) fn widen(&self, seeds: &[Request]) -> impl Future<Output = Result<()>> + use<'_> {
        drop(self.read());
        let mut filter = self.filter.write();
        let new_root = |seed: &Request| filter.widen(seed.host()?, || seed.url().ok()?.parse().ok());
        let roots: Vec<_> = seeds.iter().filter_map(new_root).collect();
        let note = (!roots.is_empty()).then(|| Note::Roots(roots).encode());
        async move {
            let Some(note) = note else { return Ok(()) };
            Ok(self.frontier.add_note(&note).await?)
        }
    }
}
