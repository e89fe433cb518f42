//! The scope as it is kept in the frontier's notes, so that every run and node agrees on it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::RwLock;
use polite_frontier::{Frontier, Request};

use super::bounds::{Bounds, LinkOptions};
use super::note::Note;
use super::roots::Root;
use super::sites::SiteBounds;
use crate::error::{Error, Result};
use crate::scope::ScopeFilter;

pub(crate) struct SavedScope {
    frontier: Frontier,
    filter: RwLock<Arc<ScopeFilter>>,
    /// It changes only while the filter is locked for writing.
    notes_read: AtomicUsize,
}

/// Those of a flag's old values that are not among its new ones.
fn dropped(flag: &str, old: &Option<Vec<String>>, new: &Option<Vec<String>>) -> Vec<String> {
    let lost = old.iter().flatten().filter(|value| !new.iter().flatten().any(|kept| kept == *value));
    lost.map(|value| format!("{flag} '{}'", robots_policy::printable(value))).collect()
}

impl SavedScope {
    pub(crate) fn read_from(frontier: &Frontier) -> Self {
        let scope =
            Self { frontier: frontier.clone(), filter: RwLock::default(), notes_read: AtomicUsize::new(0) };
        drop(scope.apply_exclusion(&scope.read()));
        scope
    }

    /// Forgets the scope, and all the crawl's URLs. If this is cut short, the scope [says so](ScopeFilter::is_starting_over).
    pub(crate) async fn start_over(&self) -> Result<()> {
        self.frontier.forget_all(&Note::StartingOver.encode()).await?;
        self.catch_up();
        let is_void =
            |note: &[u8]| Note::decode(note).is_some_and(|note| !matches!(note, Note::StartingOver));
        self.frontier.erase_notes(is_void).await?;
        self.save(&Note::StartedOver).await
    }

    /// Fails if what is added now would be forgotten by the next run.
    pub(crate) fn check_settled(&self) -> Result<()> {
        if self.read().is_starting_over() {
            let why = "the crawl was stopped while it started over; `frontier crawl` finishes that";
            return Err(Error::InvalidInput(why.into()));
        }
        Ok(())
    }

    pub(crate) async fn save(&self, note: &Note) -> Result<()> {
        self.frontier.add_note(&note.encode()).await?;
        self.catch_up();
        Ok(())
    }

    /// Saves those of the settings that are set. Returns the patterns and parameters that are dropped, each with its flag.
    pub(crate) async fn save_settings(&self, change: Bounds, options: LinkOptions) -> Result<Vec<String>> {
        let (mut replaced, old_options, notes_read) = {
            self.catch_up();
            let filter = self.filter.read();
            (filter.bounds().clone(), filter.link_options().clone(), self.notes_read.load(Relaxed))
        };
        let new_options = options.clone().over(&old_options);
        if change.clone().over(&replaced) == replaced && new_options == old_options {
            return Ok(Vec::new());
        }
        self.check_settled()?;
        let ours = Note::Change(change.clone(), options);
        self.save(&ours).await?;
        // Someone else's change may have been saved just before ours, and is then what ours replaces.
        let ours = ours.encode();
        for note in self.frontier.notes(notes_read).iter().take_while(|note| note[..] != ours) {
            if let Some(Note::Change(theirs, _)) = Note::decode(note) {
                replaced = theirs.over(&replaced);
            }
        }
        let bounds = change.over(&replaced);
        let mut lost = dropped("--include", &replaced.include, &bounds.include);
        lost.extend(dropped("--exclude", &replaced.exclude, &bounds.exclude));
        lost.extend(dropped("--strip-param", &old_options.strip, &new_options.strip));
        Ok(lost)
    }

    /// Saves those of `bounds` that are set, and waits until the queue is sorted by them.
    pub(crate) async fn change(&self, bounds: Bounds) -> Result<Vec<String>> {
        bounds.patterns()?;
        let lost = self.save_settings(bounds, LinkOptions::default()).await?;
        let sorted = self.apply_exclusion(&self.read());
        sorted.await?;
        Ok(lost)
    }

    pub(crate) async fn save_sites(&self, sites: SiteBounds) -> Result<()> {
        if *self.read().sites() == sites { Ok(()) } else { self.save(&Note::Sites(sites)).await }
    }

    /// Notes that the limit of depth has cost a page its links.
    pub(crate) async fn note_a_leaf(&self) -> Result<()> {
        if self.read().has_leaves() {
            return Ok(());
        }
        // At once, so that the pages that are being read meanwhile add no more such notes.
        self.filter.write().apply(Note::HasLeaves);
        self.save(&Note::HasLeaves).await
    }

    /// For when the crawl is given new seeds or settings, which may lead to its leaves by shorter ways.
    pub(crate) fn follow_shorter_ways(&self) {
        if self.read().has_leaves() {
            self.frontier.follow_shorter_ways();
        }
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
        if self.frontier.note(self.notes_read.load(Relaxed)).is_none() {
            return;
        }
        let (mut filter, mut has_new_bounds) = (self.filter.write(), false);
        while let Some(note) = self.frontier.note(self.notes_read.load(Relaxed)) {
            self.notes_read.fetch_add(1, Relaxed);
            let Some(note) = Note::decode(&note) else { continue };
            has_new_bounds |=
                matches!(note, Note::Bounds(_) | Note::Change(..) | Note::Sites(_) | Note::StartingOver);
            filter.apply(note);
        }
        if has_new_bounds {
            drop(self.apply_exclusion(&filter));
        }
    }

    /// The scope as it is now. It holds no lock, so slow work with it holds up no change.
    pub(crate) fn read(&self) -> Arc<ScopeFilter> {
        self.catch_up();
        self.filter.read().clone()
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
        let filter = self.read();
        let (on_known_hosts, on_new_hosts): (Vec<_>, Vec<_>) =
            seeds.iter().filter_map(|seed| filter.widen(seed)).partition(|root| root.is_on_a_known_host);
        let note = |roots: Vec<Root>, kind: fn(Vec<(String, String)>) -> Note| {
            let roots: Vec<_> = roots.into_iter().map(|root| (root.host, root.prefix)).collect();
            (!roots.is_empty()).then(|| kind(roots).encode())
        };
        let notes = [note(on_new_hosts, Note::Roots), note(on_known_hosts, Note::MorePrefixes)];
        async move {
            futures::future::try_join_all(notes.iter().flatten().map(|note| self.frontier.add_note(note)))
                .await?;
            Ok(())
        }
    }
}
