//! The URLs that a host has seen, as 64-bit fingerprints with a mark each.

use hashbrown::HashTable;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::address::Site;
use crate::record::Fate;

/// A fingerprint and its mark, as they are also stored. Bytes, so that nothing is lost to alignment.
pub(super) type Slot = [u8; 12];

pub(super) fn fingerprint(seed: u64, site: Site, path: &str) -> u64 {
    xxh3_64_with_seed(path.as_bytes(), seed ^ (u64::from(site.port) << 1 | u64::from(site.tls)))
}

/// Three bits of kind, and a number.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Mark(pub(super) u32);

impl Mark {
    /// A URL that was never added, but to which a fetched one reduces by `Clean-param`.
    pub(super) const ALIAS: Self = Self(6);

    /// The URL's entry of this generation has this fate.
    pub(super) fn of(fate: Fate, generation: u32) -> Self {
        Self(generation << 3 | fate as u32)
    }

    /// A path has been linked with this many queries.
    pub(super) fn tally(queries: u32) -> Self {
        Self(queries << 3 | 7)
    }

    pub(super) fn fate(self) -> Option<Fate> {
        Fate::ALL.get(self.0 as usize & 7).copied()
    }

    pub(super) fn number(self) -> u32 {
        self.0 >> 3
    }
}

pub(super) fn slot(fingerprint: u64, mark: Mark) -> Slot {
    let mut slot = [0; 12];
    slot[..8].copy_from_slice(&fingerprint.to_le_bytes());
    slot[8..].copy_from_slice(&mark.0.to_le_bytes());
    slot
}

fn fingerprint_of(&[a, b, c, d, e, f, g, h, ..]: &Slot) -> u64 {
    u64::from_le_bytes([a, b, c, d, e, f, g, h])
}

fn mark_of(&[.., a, b, c, d]: &Slot) -> Mark {
    Mark(u32::from_le_bytes([a, b, c, d]))
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Seen {
    /// How many blocks the store holds, and how many slots are in them. A later block overrides an earlier.
    pub(super) blocks: u32,
    pub(super) saved_slots: u32,
    #[serde(skip)]
    table: HashTable<Slot>,
}

impl Seen {
    pub(super) fn get(&self, fingerprint: u64) -> Option<Mark> {
        self.table.find(fingerprint, |slot| fingerprint_of(slot) == fingerprint).map(mark_of)
    }

    pub(super) fn set(&mut self, fingerprint: u64, mark: Mark) {
        let entry = self.table.entry(fingerprint, |slot| fingerprint_of(slot) == fingerprint, fingerprint_of);
        entry.insert(slot(fingerprint, mark));
    }

    pub(super) fn load(&mut self, block: &[Slot]) {
        self.table.reserve(block.len().saturating_sub(self.table.len()), fingerprint_of);
        block.iter().for_each(|slot| self.set(fingerprint_of(slot), mark_of(slot)));
    }

    pub(super) fn len(&self) -> usize {
        self.table.len()
    }

    pub(super) fn slots(&self) -> Vec<Slot> {
        self.table.iter().copied().collect()
    }
}
