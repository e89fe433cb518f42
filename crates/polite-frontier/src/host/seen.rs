//! The URLs that a host has seen, as 64-bit fingerprints with a mark each.

use hashbrown::HashTable;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::format::current::{Entry, Fate, SeenBlocks, Site};

/// A fingerprint and its mark, as they are also stored. Bytes, so that nothing is lost to alignment.
pub(crate) type Slot = [u8; 12];

pub(super) fn fingerprint(seed: u64, site: Site, path: &str) -> u64 {
    xxh3_64_with_seed(path.as_bytes(), seed ^ (u64::from(site.port) << 1 | u64::from(site.tls)))
}

/// What decides how soon a queued URL is fetched, and how far its links are followed.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Rank {
    pub(super) priority: i8,
    /// [`Rank::DEEPEST`] stands for any depth from there on.
    depth: u32,
}

impl Rank {
    const DEEPEST: u32 = (1 << 20) - 1;
    const WORST: Self = Self { priority: i8::MIN, depth: Self::DEEPEST };

    pub(super) fn of(entry: &Entry<'_>) -> Self {
        Self { priority: entry.priority, depth: entry.depth.min(Self::DEEPEST) }
    }

    pub(super) fn best(self, other: Self) -> Self {
        Self { priority: self.priority.max(other.priority), depth: self.depth.min(other.depth) }
    }

    /// `entry`, with whatever is better in this rank.
    pub(super) fn improve<'a>(self, entry: Entry<'a>) -> Entry<'a> {
        let depth = if self.depth < Self::DEEPEST { entry.depth.min(self.depth) } else { entry.depth };
        Entry { priority: entry.priority.max(self.priority), depth, ..entry }
    }
}

/// Three bits of kind, and a number: the rank of a queued URL, the generation of any other, or a count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Mark(pub(crate) u32);

impl Mark {
    /// A URL that was never added, but to which a fetched one reduces by `Clean-param`.
    pub(super) const ALIAS: Self = Self(6);
    const SET_ASIDE: u32 = 7;
    /// Format 1 has a queued URL's generation in place of its rank.
    const HAS_A_RANK: u32 = 1 << 31;

    /// The URL's newest entry is this one, and has this fate.
    pub(super) fn of(fate: Fate, entry: &Entry<'_>) -> Self {
        match fate {
            Fate::Queued => Self::queued(Rank::of(entry)),
            Fate::SetAside => Self(entry.generation << 3 | Self::SET_ASIDE),
            _ => Self(entry.generation << 3 | fate as u32),
        }
    }

    pub(super) fn queued(rank: Rank) -> Self {
        Self(Self::HAS_A_RANK | u32::from(rank.priority as u8) << 23 | rank.depth << 3 | Fate::Queued as u32)
    }

    /// For a queued URL.
    pub(super) fn rank(self) -> Rank {
        if self.0 & Self::HAS_A_RANK == 0 {
            return Rank::WORST;
        }
        Rank { priority: (self.0 >> 23) as i8, depth: self.number() & Rank::DEEPEST }
    }

    /// A count, such as of a path's queries. It is kept under a fingerprint of no URL, so its kind is never read.
    pub(super) fn tally(count: u32) -> Self {
        Self(count << 3 | 7)
    }

    pub(crate) fn fate(self) -> Option<Fate> {
        match self.0 & 7 {
            Self::SET_ASIDE => Some(Fate::SetAside),
            _ if self == Self::ALIAS => None,
            kind => Some(Fate::ALL[kind as usize]),
        }
    }

    /// The mark of a URL that is set aside cannot be told from a count.
    pub(crate) fn is_surely_of_a_url(self) -> bool {
        self.fate().is_some_and(|fate| fate != Fate::SetAside)
    }

    pub(crate) fn number(self) -> u32 {
        self.0 >> 3
    }
}

fn slot(fingerprint: u64, mark: Mark) -> Slot {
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

pub(crate) fn split(slot: &Slot) -> (u64, Mark) {
    (fingerprint_of(slot), mark_of(slot))
}

/// Most hosts of a broad crawl have no more URLs than this, and a list holds them in a fraction of a table.
const FEW: usize = 8;
const SLOTS_PER_BLOCK: usize = 1024;

enum Slots {
    Few(Box<[Slot]>),
    Many(HashTable<Slot>),
}

impl Default for Slots {
    fn default() -> Self {
        Self::Few(Box::default())
    }
}

/// The fingerprints that were marked without an entry since the last checkpoint. Most hosts have none.
#[derive(Default)]
struct LooseMarks(Vec<u64>);

#[derive(Default)]
pub(super) struct Seen {
    slots: Slots,
    /// A later block overrides an earlier.
    stored: SeenBlocks,
    loose: Option<Box<LooseMarks>>,
}

impl Seen {
    /// Its blocks are then given to [`load`](Self::load).
    pub(super) fn restore(stored: SeenBlocks) -> Self {
        Self { stored, ..Self::default() }
    }

    pub(super) fn stored(&self) -> SeenBlocks {
        self.stored
    }

    /// Marks a fingerprint that no entry will remind the next checkpoint of.
    pub(super) fn set_loose(&mut self, fingerprint: u64, mark: Mark) {
        let LooseMarks(loose) = &mut **self.loose.get_or_insert_default();
        if loose.last() != Some(&fingerprint) {
            loose.push(fingerprint);
        }
        self.set(fingerprint, mark);
    }

    /// Saves the loose marks and those of `changed`, as new blocks. Once most stored slots would be outdated,
    /// it rewrites all, if it `has_all`. `write` takes a block's number, and its bytes or `None` to delete it.
    pub(super) fn checkpoint(
        &mut self,
        changed: Vec<u64>,
        has_all: bool,
        mut write: impl FnMut(u32, Option<Vec<u8>>),
    ) {
        let LooseMarks(mut loose) = *self.loose.take().unwrap_or_default();
        loose.sort_unstable();
        loose.dedup();
        let mut slots: Vec<Slot> =
            loose.into_iter().chain(changed).filter_map(|it| Some(slot(it, self.get(it)?))).collect();
        if has_all && self.stored.slots as usize + slots.len() > 2 * self.len() {
            (0..self.stored.blocks).for_each(|number| write(number, None));
            self.stored = SeenBlocks::default();
            slots = self.slots();
        }
        for block in slots.chunks(SLOTS_PER_BLOCK) {
            write(self.stored.blocks, Some(block.as_flattened().to_vec()));
            self.stored.blocks = self.stored.blocks.saturating_add(1);
            self.stored.slots = self.stored.slots.saturating_add(block.len() as u32);
        }
    }

    pub(super) fn get(&self, fingerprint: u64) -> Option<Mark> {
        let is_it = |slot: &Slot| fingerprint_of(slot) == fingerprint;
        match &self.slots {
            Slots::Few(list) => list.iter().find(|slot| is_it(slot)),
            Slots::Many(table) => table.find(fingerprint, is_it),
        }
        .map(mark_of)
    }

    pub(super) fn set(&mut self, fingerprint: u64, mark: Mark) {
        let (new, is_it) = (slot(fingerprint, mark), |slot: &Slot| fingerprint_of(slot) == fingerprint);
        match &mut self.slots {
            Slots::Many(table) => _ = table.entry(fingerprint, is_it, fingerprint_of).insert(new),
            Slots::Few(list) => match list.iter().position(is_it) {
                Some(at) => list[at] = new,
                None if list.len() < FEW => *list = [list, &[new][..]].concat().into(),
                None => {
                    self.make_table(FEW + 1);
                    self.set(fingerprint, mark);
                }
            },
        }
    }

    fn make_table(&mut self, capacity: usize) {
        let mut table = HashTable::with_capacity(capacity);
        self.slots()
            .into_iter()
            .for_each(|slot| _ = table.insert_unique(fingerprint_of(&slot), slot, fingerprint_of));
        self.slots = Slots::Many(table);
    }

    pub(super) fn load(&mut self, block: &[Slot]) {
        if block.len() > FEW && self.len() <= FEW {
            self.make_table(block.len());
        }
        block.iter().for_each(|slot| self.set(fingerprint_of(slot), mark_of(slot)));
    }

    fn len(&self) -> usize {
        match &self.slots {
            Slots::Few(list) => list.len(),
            Slots::Many(table) => table.len(),
        }
    }

    fn slots(&self) -> Vec<Slot> {
        match &self.slots {
            Slots::Few(list) => list.to_vec(),
            Slots::Many(table) => table.iter().copied().collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mark_outlasts_the_move_from_list_to_table_and_a_reload() {
        let (mut seen, print) = (Seen::default(), |number: u32| xxh3_64_with_seed(&number.to_le_bytes(), 0));
        for count in 1..=3 * FEW as u32 {
            seen.set(print(count), Mark::ALIAS);
            seen.set(print(count), Mark::tally(count));
            let mut reloaded = Seen::default();
            seen.slots().chunks(FEW + 2).rev().for_each(|block| reloaded.load(block));
            for seen in [&seen, &reloaded] {
                assert_eq!((seen.len(), seen.get(print(0))), (count as usize, None));
                assert!((1..=count).all(|number| seen.get(print(number)) == Some(Mark::tally(number))));
            }
        }
    }
}
