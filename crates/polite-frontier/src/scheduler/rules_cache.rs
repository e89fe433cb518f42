//! Compiled rules, shared by all origins that serve the same file. The oldest leave first.

use std::collections::VecDeque;
use std::sync::Arc;

use hashbrown::HashMap;
use robots_policy::Rules;

use super::host::{Digest, NO_RULES};
use super::loading::SPARED;

pub(super) struct RulesCache {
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
    pub(super) fn new(budget: usize) -> Self {
        Self { by_digest: HashMap::new(), order: VecDeque::new(), size: 0, budget, no_rules: Arc::default() }
    }

    pub(super) fn get(&self, digest: Digest) -> Option<&Arc<Rules>> {
        if digest == NO_RULES { Some(&self.no_rules) } else { self.by_digest.get(&digest) }
    }

    pub(super) fn get_or_insert(&mut self, digest: Digest, compile: impl FnOnce() -> Rules) -> Arc<Rules> {
        if let Some(rules) = self.get(digest) {
            return rules.clone();
        }
        let rules = Arc::new(compile());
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
