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

/// Those of a flag's old values that are not among its new ones.
fn dropped(flag: &str, old: &Option<Vec<String>>, new: &Option<Vec<String>>) -> Vec<String> {
    let lost = old.iter().flatten().filter(|value| !new.iter().flatten().any(|kept| kept == *value));
    lost.map(|value| format!("{flag} '{}'", robots_policy::printable(value))).collect()
}

impl SavedScope {
    /// Reads the saved scope, and saves those of `bounds` and `options` that are set over it.
    pub(crate) async fn open(frontier: &Frontier, bounds: Bounds, options: LinkOptions) -> Result<Self> {
        let scope =
            Self { frontier: frontier.clone(), filter: RwLock::default(), notes_read: AtomicUsize::new(0) };
        drop(scope.apply_exclusion(&scope.read()));
        let saved = scope.read().bounds().clone();
        let saved_options = scope.read().link_options().clone();
        let (bounds, options) = (bounds.over(&saved), options.over(&saved_options));
        let reach = |bounds: &Bounds| (bounds.scope, bounds.max_depth, bounds.sitemaps);
        if reach(&bounds) != reach(&saved) && frontier.stats().urls.done > 0 {
            tracing::warn!(
                "the new scope binds links found from now on; links that were dropped earlier are not kept"
            );
        }
        let dropped_names = dropped("--strip-param", &saved_options.strip, &options.strip);
        for pattern in scope.save_bounds(bounds).await?.into_iter().chain(dropped_names) {
            tracing::warn!("the saved {pattern} is dropped; give it too, to keep it");
        }
        if options != saved_options {
            frontier.add_note(&Note::LinkOptions(options).encode()).await?;
        }
        Ok(scope)
    }

    /// Returns the patterns that are dropped, each with its flag.
    async fn save_bounds(&self, bounds: Bounds) -> Result<Vec<String>> {
        let saved = self.read().bounds().clone();
        let mut lost = dropped("--include", &saved.include, &bounds.include);
        lost.extend(dropped("--exclude", &saved.exclude, &bounds.exclude));
        if bounds != saved {
            self.frontier.add_note(&Note::Bounds(bounds).encode()).await?;
            self.catch_up();
        }
        Ok(lost)
    }

    /// Saves those of `bounds` that are set, and waits until the queue is sorted by them.
    pub(crate) async fn change(&self, bounds: Bounds) -> Result<Vec<String>> {
        bounds.patterns()?;
        let bounds = bounds.over(self.read().bounds());
        let lost = self.save_bounds(bounds).await?;
        let sorted = self.apply_exclusion(&self.read());
        sorted.await?;
        Ok(lost)
    }

    /// It takes effect at the call.
    fn apply_exclusion(
        &self,
        filter: &ScopeFilter,
    ) -> impl Future<Output = Result<(), polite_frontier::Error>> + use<> {
        let (version, matches) = filter.exclusion();
        self.frontier.exclude(version, matches)
    }

    /// Takes in all that other nodes and consoles have added to the scope.
    pub(crate) fn catch_up(&self) {
        if self.frontier.notes(self.notes_read.load(Relaxed)).is_empty() {
            return;
        }
        let (mut filter, mut has_new_bounds) = (self.filter.write(), false);
        let notes = self.frontier.notes(self.notes_read.load(Relaxed));
        self.notes_read.fetch_add(notes.len(), Relaxed);
        for note in notes.iter().filter_map(|note| Note::decode(note)) {
            has_new_bounds |= matches!(note, Note::Bounds(_));
            filter.apply(note);
        }
        if has_new_bounds {
            drop(self.apply_exclusion(&filter));
        }
    }

    pub(crate) fn read(&self) -> RwLockReadGuard<'_, ScopeFilter> {
        self.catch_up();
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
        self.catch_up();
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
