//! Reads from the store for hosts whose queue or rules have left memory.

use std::collections::VecDeque;

use robots_policy::{Rules, Timestamp};

use super::agenda::{Place, Rank};
use super::host::Digest;
use super::{HostId, Scheduler};
use crate::error::Result;
use crate::record::{Key, LaneKey};

/// Hosts that may be loading at once. Without a bound, one poll would load every ready host.
const MOST_LOADING: usize = 64;
/// The newest chunks and rules stay whatever the budget, so that each is used before it is dropped.
pub(super) const SPARED: usize = 3 * MOST_LOADING;

pub(crate) struct Load {
    pub(crate) key: Key,
    host: HostId,
    wanted: Wanted,
}

#[derive(Clone, Copy)]
pub(super) enum Wanted {
    Front(LaneKey),
    Rules(u8, Digest),
}

#[derive(Default)]
pub(super) struct Loading {
    requested: Vec<Load>,
    outstanding: usize,
    /// Hosts that hold a copy of a chunk, the oldest first.
    with_heads: VecDeque<HostId>,
}

impl Loading {
    pub(super) fn is_full(&self) -> bool {
        self.outstanding >= MOST_LOADING
    }

    pub(super) fn holds_head(&mut self, id: HostId) {
        self.with_heads.push_back(id);
    }
}

impl Scheduler {
    pub(super) fn request(&mut self, id: HostId, rank: Rank, wanted: Wanted) {
        let key = self.key_of(id, wanted);
        self.loading.requested.push(Load { key, host: id, wanted });
        self.loading.outstanding += 1;
        self.agenda.put(id, &mut self.hosts[id].place, Place::Loading(rank));
    }

    fn key_of(&self, id: HostId, wanted: Wanted) -> Key {
        let host = &self.hosts[id];
        match wanted {
            Wanted::Front(lane) => host.chunk_key(lane, host.lane(lane).map_or(0, |lane| lane.chunks.start)),
            Wanted::Rules(origin, _) => host.robots_key(origin),
        }
    }

    pub(crate) fn wants_reads(&self) -> bool {
        !self.loading.requested.is_empty()
    }

    /// They must be read after the batch taken with them is committed, and delivered before the next is taken.
    pub(crate) fn take_loads(&mut self) -> Vec<Load> {
        std::mem::take(&mut self.loading.requested)
    }

    pub(crate) fn deliver(&mut self, load: Load, value: Option<Vec<u8>>, now: Timestamp) -> Result<()> {
        let Load { key, host: id, wanted } = load;
        self.loading.outstanding -= 1;
        if !matches!(self.hosts[id].place, Place::Loading(_)) {
            return Ok(());
        }
        // The host may have been forgotten or given new rules meanwhile.
        let still_wanted = key == self.key_of(id, wanted);
        let value = value.ok_or_else(|| key.damaged("it is missing"));
        match wanted {
            Wanted::Front(lane) if still_wanted => {
                if let Some(lane) = self.hosts[id]
                    .lane_mut(lane)
                    .filter(|lane| !lane.chunks.is_empty() || lane.front().is_none())
                {
                    if !lane.load(value?, &mut self.usage) {
                        return Err(key.damaged("it does not hold the queue's entries"));
                    }
                    self.loading.holds_head(id);
                }
            }
            Wanted::Rules(origin, digest)
                if self.hosts[id].origin(origin).access.last_good() == Some(&digest) =>
            {
                let file = value?;
                self.rules.get_or_insert(digest, || Rules::parse(&file, &self.agent));
            }
            _ => {}
        }
        self.release(id, now);
        Ok(())
    }

    /// Drops the oldest copies of chunks until the lanes fit their budget.
    pub(super) fn drop_heads(&mut self) {
        for _ in SPARED..self.loading.with_heads.len() {
            // Heads that were used up leave stale numbers behind, which must not pile up.
            let is_overlong = self.loading.with_heads.len() > 2 * self.hosts.len();
            let is_over = self.usage.heads + self.usage.tails > self.settings.queue_memory;
            let Some(id) = self.loading.with_heads.pop_front_if(|_| is_over || is_overlong) else { return };
            let host = &mut self.hosts[id];
            if host.place == Place::Leased {
                self.loading.with_heads.push_back(id);
            } else {
                host.lanes.iter_mut().for_each(|lane| lane.drop_head(&mut self.usage));
            }
        }
    }
}
