//! Where a crawl's seeds are: their hosts, domains and path prefixes.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, Hash, RandomState};

use crate::fetch::domain::domain;

/// New fingerprints are merged into the sorted ones once they are this part of them, and at least so many.
const SORTED_FOR_EACH_RECENT: usize = 16;
const FEWEST_MERGED: usize = 4096;

/// A set of names that takes about 9 bytes for each, since a crawl may have millions of seeds' hosts.
#[derive(Default)]
struct Fingerprints {
    sorted: Vec<u64>,
    recent: HashSet<u64>,
    /// Its key is secret, so no site can choose a name that passes for a seed's.
    hasher: RandomState,
}

impl Fingerprints {
    fn insert(&mut self, name: impl Hash) {
        if self.contains(&name) {
            return;
        }
        self.recent.insert(self.hasher.hash_one(name));
        if self.recent.len() >= FEWEST_MERGED.max(self.sorted.len() / SORTED_FOR_EACH_RECENT) {
            self.merge();
        }
    }

    /// Works from the back, so that it needs no second list of them all.
    fn merge(&mut self) {
        let mut recent: Vec<u64> = std::mem::take(&mut self.recent).into_iter().collect();
        recent.sort_unstable();
        let mut unmoved = self.sorted.len();
        self.sorted.reserve_exact(recent.len());
        self.sorted.resize(unmoved + recent.len(), 0);
        for (earlier, &fingerprint) in recent.iter().enumerate().rev() {
            let place = self.sorted[..unmoved].partition_point(|&other| other < fingerprint);
            self.sorted.copy_within(place..unmoved, place + earlier + 1);
            (self.sorted[place + earlier], unmoved) = (fingerprint, place);
        }
    }

    fn contains(&self, name: impl Hash) -> bool {
        let fingerprint = self.hasher.hash_one(name);
        self.recent.contains(&fingerprint) || self.sorted.binary_search(&fingerprint).is_ok()
    }
}

#[derive(Default)]
pub(crate) struct Roots {
    /// The seeds' hosts, and those of their domains that are not among them.
    hosts: Fingerprints,
    domains: Fingerprints,
    /// Hosts with their prefixes. A host that has some is here with an empty one too, and any other is in scope whole.
    prefixes: Fingerprints,
    /// For a host that was given more prefixes after its first, the revision of the scope that the last began.
    last_prefixes: HashMap<String, u32>,
    exempt: HashSet<String>,
}

/// A seed's host without `www.`, and its prefix or an empty one.
pub(crate) struct Root {
    pub(crate) host: String,
    pub(crate) prefix: String,
    /// Some other seed is on that host.
    pub(crate) is_on_a_known_host: bool,
}

fn without_www(host: &str) -> &str {
    let host = host.trim_end_matches('.');
    host.strip_prefix("www.").filter(|rest| rest.contains('.')).unwrap_or(host)
}

impl Roots {
    /// `host` has no `www.`, and `prefix` is empty for a whole host.
    pub(crate) fn add(&mut self, host: &str, prefix: &str) {
        self.hosts.insert(host);
        if domain(host) != host {
            self.domains.insert(domain(host));
        }
        if !prefix.is_empty() {
            self.prefixes.insert((host, ""));
            self.prefixes.insert((host, prefix));
        }
    }

    pub(crate) fn add_prefix(&mut self, host: &str, prefix: &str, revision: u32) {
        self.add(host, prefix);
        self.last_prefixes.insert(host.to_owned(), revision);
    }

    pub(crate) fn last_prefix_of(&self, host: &str) -> u32 {
        self.last_prefixes.get(without_www(host)).copied().unwrap_or(0)
    }

    /// Adds a seed's root, and returns it if it is new.
    pub(crate) fn widen(&mut self, host: &str, prefix: &str) -> Option<Root> {
        let host = without_www(host);
        let is_on_a_known_host = self.hosts.contains(host);
        if is_on_a_known_host && (prefix.is_empty() || self.prefixes.contains((host, prefix))) {
            return None;
        }
        self.add(host, prefix);
        Some(Root { host: host.to_owned(), prefix: prefix.to_owned(), is_on_a_known_host })
    }

    /// Lets a host be a private address.
    pub(crate) fn exempt(&mut self, host: String) {
        self.exempt.insert(host);
    }

    pub(crate) fn is_exempt(&self, host: &str) -> bool {
        self.exempt.contains(host)
    }

    /// How many hosts the seeds have, with `www.` twins as one.
    pub(crate) fn hosts(&self) -> u64 {
        (self.hosts.sorted.len() + self.hosts.recent.len()) as u64
    }

    pub(crate) fn has_host(&self, host: &str) -> bool {
        self.hosts.contains(without_www(host))
    }

    pub(crate) fn has_domain_of(&self, host: &str) -> bool {
        let domain = domain(host);
        self.domains.contains(domain) || self.hosts.contains(domain) || self.has_host(host)
    }

    /// Whether a path lies under one of its host's prefixes, or that host has none.
    pub(crate) fn has_path(&self, host: &str, path: &str) -> bool {
        let has_prefix = |prefix: &str| self.prefixes.contains((without_www(host), prefix));
        !has_prefix("") || path.match_indices('/').any(|(slash, _)| has_prefix(&path[..=slash]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_found_and_counted_once_across_merges() {
        let mut roots = Roots::default();
        (0..40_000).for_each(|number| roots.add(&format!("h{}.com", number % 20_000), ""));
        assert_eq!(roots.hosts(), 20_000);
        assert!((0..30_000).all(|number| roots.has_host(&format!("www.h{number}.com")) == (number < 20_000)));
    }
}
