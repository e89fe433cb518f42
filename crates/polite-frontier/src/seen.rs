//! The URLs that a host has seen, and the blocks in which the store has them.

mod mark;
mod pages;
pub(crate) mod spill_file;
pub(crate) mod table;

pub(crate) use mark::{Mark, Rank, Slot, fingerprint, split};
use table::{MarkBytes, MarkTable};

use crate::format::current::SeenBlocks;

const SLOTS_PER_BLOCK: usize = 1024;

/// What the next checkpoints have to write, beyond the marks of new entries. Most hosts have nothing.
#[derive(Default)]
struct Unwritten {
    /// The fingerprints that were marked without an entry.
    loose: Vec<u64>,
    rewrite: Option<Rewrite>,
}

/// A large table is written anew one slice at a time. The blocks from before are deleted at the end.
struct Rewrite {
    outdated: SeenBlocks,
    next_slice: usize,
}

#[derive(Default)]
pub(crate) struct Seen {
    table: MarkTable,
    /// A later block overrides an earlier.
    stored: SeenBlocks,
    unwritten: Option<Box<Unwritten>>,
}

impl Seen {
    /// Its blocks are then given to its table.
    pub(crate) fn restore(stored: SeenBlocks) -> Self {
        Self { stored, ..Self::default() }
    }

    pub(crate) fn stored(&self) -> SeenBlocks {
        self.stored
    }

    pub(crate) fn table(&self) -> &MarkTable {
        &self.table
    }

    pub(crate) fn table_mut(&mut self) -> &mut MarkTable {
        &mut self.table
    }

    /// Marks a fingerprint that no entry will remind the next checkpoint of.
    pub(crate) fn set_loose(&mut self, fingerprint: u64, mark: Mark, bytes: &mut MarkBytes) {
        let loose = &mut self.unwritten.get_or_insert_default().loose;
        if loose.last() != Some(&fingerprint) {
            loose.push(fingerprint);
        }
        self.table.set(fingerprint, mark, bytes);
    }

    /// Saves the loose marks and those of `changed`, as new blocks. Once most stored slots would be outdated,
    /// it rewrites all, if it `has_all`. `write` takes a block's number, and its bytes or `None` to delete it.
    pub(crate) fn checkpoint(
        &mut self,
        changed: Vec<u64>,
        has_all: bool,
        mut write: impl FnMut(u32, Option<Vec<u8>>),
    ) {
        let Unwritten { mut loose, rewrite } = *self.unwritten.take().unwrap_or_default();
        loose.sort_unstable();
        loose.dedup();
        let is_mostly_outdated =
            self.stored.slots as usize + loose.len() + changed.len() > 2 * self.table.len();
        let begun =
            || (has_all && is_mostly_outdated).then_some(Rewrite { outdated: self.stored, next_slice: 0 });
        let rewrite = rewrite.or_else(begun);
        if rewrite.is_none() || self.table.slices() > 1 {
            let marked = |fingerprint| Some(mark::slot(fingerprint, self.table.get(fingerprint)?));
            let slots: Vec<Slot> = loose.into_iter().chain(changed).filter_map(marked).collect();
            self.append(&slots, &mut write);
        }
        if let Some(rewrite) = rewrite {
            self.rewrite_a_slice(rewrite, &mut write);
        }
    }

    fn rewrite_a_slice(&mut self, mut rewrite: Rewrite, write: &mut impl FnMut(u32, Option<Vec<u8>>)) {
        self.append(&self.table.slice(rewrite.next_slice), write);
        rewrite.next_slice += 1;
        if rewrite.next_slice < self.table.slices() {
            self.unwritten.get_or_insert_default().rewrite = Some(rewrite);
            return;
        }
        rewrite.outdated.numbers().for_each(|number| write(number, None));
        self.stored.first = rewrite.outdated.end;
        self.stored.slots -= rewrite.outdated.slots;
    }

    fn append(&mut self, slots: &[Slot], write: &mut impl FnMut(u32, Option<Vec<u8>>)) {
        for block in slots.chunks(SLOTS_PER_BLOCK) {
            write(self.stored.end, Some(block.as_flattened().to_vec()));
            self.stored.end = self.stored.end.saturating_add(1);
            self.stored.slots = self.stored.slots.saturating_add(block.len() as u32);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn the_stored_blocks_are_whole_after_every_checkpoint_and_stay_few() {
        for (urls, rounds) in [(5, 400), (600, 400), (40_000, 320)] {
            let mut random = fastrand::Rng::with_seed(urls);
            let fingerprints: Vec<u64> = (0..urls).map(|_| random.u64(..)).collect();
            let (mut seen, mut bytes, mut store) = (Seen::default(), MarkBytes::default(), BTreeMap::new());
            fingerprints.iter().for_each(|&it| seen.set_loose(it, Mark::tally(0), &mut bytes));
            for round in 0..rounds {
                for &fingerprint in fingerprints.iter().filter(|_| random.u8(..32) == 0) {
                    seen.set_loose(fingerprint, Mark::tally(round), &mut bytes);
                }
                seen.checkpoint(Vec::new(), true, |number, block| match block {
                    Some(block) => drop(store.insert(number, block)),
                    None => drop(store.remove(&number)),
                });
                assert!(store.keys().copied().eq(seen.stored.numbers()));
                if urls > 1000 && round % 40 != 39 {
                    continue;
                }
                let mut reloaded = MarkTable::default();
                store.values().for_each(|block| reloaded.load(block.as_chunks().0, &mut bytes));
                assert!(fingerprints.iter().all(|&it| reloaded.get(it) == seen.table.get(it)));
                assert!(u64::from(seen.stored.slots) < 12 * urls);
            }
        }
    }
}
