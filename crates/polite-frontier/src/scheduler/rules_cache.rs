//! Compiled rules, shared by all origins that serve the same file. The oldest leave first.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashMap;
use robots_policy::{Agent, Rules};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::reads::SPARED;
use crate::format::current::{Digest, NO_RULES};

pub(crate) struct RulesCache {
    agent: Agent,
    /// Seeds the digests. It depends on the agent, since another would read the same file otherwise.
    seed: u64,
    by_digest: HashMap<Digest, Arc<Rules>>,
    order: VecDeque<Digest>,
    size: usize,
    budget: usize,
    no_rules: Arc<Rules>,
}

fn size(rules: &Rules) -> usize {
    // The rest is the map, the queue and the allocator's own.
    size_of::<Rules>() + rules.heap_size() + 128
}

impl RulesCache {
    pub(crate) fn new(agent: Agent, crawl_seed: u64, budget: usize) -> Self {
        let names = agent.names().chain(agent.purposes().iter().map(|purpose| purpose.name()));
        let seed = names.fold(crawl_seed, |seed, name| xxh3_64_with_seed(name.as_bytes(), seed));
        Self {
            agent,
            seed,
            by_digest: HashMap::new(),
            order: VecDeque::new(),
            size: 0,
            budget,
            no_rules: Arc::default(),
        }
    }

    pub(crate) fn agent(&self) -> &Agent {
        &self.agent
    }

    fn digest_of(&self, file: &[u8]) -> Digest {
        // The second bit keeps it from being zero or `NO_RULES`.
        let hash = Digest::new(xxh3_64_with_seed(file, self.seed) | 2);
        hash.filter(|_| !file.is_empty()).unwrap_or(NO_RULES)
    }

    /// The digest of a file whose rules it does not have. A file that has been read back keeps the one it was `stored_as`.
    pub(crate) fn digest_if_absent(&self, file: &[u8], stored_as: Option<Digest>) -> Option<Digest> {
        Some(stored_as.unwrap_or_else(|| self.digest_of(file))).filter(|&digest| self.get(digest).is_none())
    }

    /// Takes in a file that has just been fetched.
    pub(crate) fn compile(&mut self, file: &[u8]) -> (Digest, Arc<Rules>) {
        let digest = self.digest_of(file);
        (digest, self.insert(digest, file))
    }

    pub(crate) fn get(&self, digest: Digest) -> Option<&Arc<Rules>> {
        if digest == NO_RULES { Some(&self.no_rules) } else { self.by_digest.get(&digest) }
    }

    /// Takes in a file that was stored under `digest`.
    pub(crate) fn insert(&mut self, digest: Digest, file: &[u8]) -> Arc<Rules> {
        self.get(digest).cloned().unwrap_or_else(|| self.keep(digest, Rules::parse(file, &self.agent)))
    }

    pub(crate) fn keep(&mut self, digest: Digest, rules: Rules) -> Arc<Rules> {
        if let Some(rules) = self.get(digest) {
            return rules.clone();
        }
        let rules = Arc::new(rules);
        self.size += size(&rules);
        self.by_digest.insert(digest, rules.clone());
        self.order.push_back(digest);
        while self.size > self.budget && self.order.len() > SPARED {
            let evicted = self.order.pop_front().and_then(|oldest| self.by_digest.remove(&oldest));
            self.size -= evicted.map_or(0, |rules| size(&rules));
        }
        rules
    }
}
