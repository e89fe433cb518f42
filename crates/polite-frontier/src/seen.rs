//! The URLs that a host has seen, and the blocks in which the store has them.
//!
//! The marks of a small host are stored in one run of blocks, and are read with it. Those of a large host are stored in 256
//! *slices*, by the top byte of their fingerprints. A slice is read only once one of its marks is asked for, so the
//! time that it takes to open a host does not grow with its size. Within a run, a later block overrides an earlier.

mod key;
mod mark;
mod pages;
pub(crate) mod spill_file;
pub(crate) mod table;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use key::MarkKey;
pub(crate) use mark::{ChunkHint, Mark, Rank, SLICES, Slice, Slot, decode_block, fingerprint, split};
use spill_file::SpillFile;
use table::{MarkBytes, MarkTable};

use crate::format::current::SeenBlocks;

const SLOTS_PER_BLOCK: usize = 1024;
/// A slice is written anew once it has a few blocks, and they have fewer slots than this on average.
const SLOTS_OF_A_THIN_BLOCK: u32 = 128;
const FEW_BLOCKS: u32 = 8;
/// A checkpoint stops writing slices anew after so many slots, since it holds the lock meanwhile.
const REWRITTEN_AT_ONCE: usize = 1 << 17;

/// Puts a block or, with `None`, deletes one. It is named by its slice, if it is in one, and its number.
pub(crate) type WriteBlock<'a> = &'a mut dyn FnMut(Option<Slice>, u32, Option<Vec<u8>>);

struct StoredSlice {
    blocks: SeenBlocks,
    /// Those of its blocks that the table does not have yet.
    unread: Range<u32>,
}

/// What most hosts have no need of.
#[derive(Default)]
struct Extras {
    /// The fingerprints that were marked without an entry since the last checkpoint.
    loose: Vec<u64>,
    /// A host that has become large is moved into slices in their order, over several checkpoints.
    slices: Vec<StoredSlice>,
    unread_slices: usize,
}

#[derive(Default)]
pub(crate) struct Seen {
    table: MarkTable,
    /// The blocks of all marks that are in no stored slice.
    unsliced: SeenBlocks,
    extras: Option<Box<Extras>>,
}

impl Seen {
    /// The unsliced blocks must then be [loaded](Self::load_unsliced).
    pub(crate) fn restore(unsliced: SeenBlocks, slices: Vec<SeenBlocks>) -> Self {
        let slices: Vec<_> =
            slices.into_iter().map(|blocks| StoredSlice { blocks, unread: blocks.numbers() }).collect();
        let unread_slices = slices.iter().filter(|slice| !slice.unread.is_empty()).count();
        let extras =
            (!slices.is_empty()).then(|| Box::new(Extras { slices, unread_slices, loose: Vec::new() }));
        Self { table: MarkTable::default(), unsliced, extras }
    }

    pub(crate) fn unsliced(&self) -> SeenBlocks {
        self.unsliced
    }

    fn slices(&self) -> &[StoredSlice] {
        self.extras.as_ref().map_or(&[], |extras| &extras.slices)
    }

    pub(crate) fn stored_slices(&self) -> impl Iterator<Item = (Slice, SeenBlocks)> {
        Slice::all().zip(self.slices().iter().map(|slice| slice.blocks))
    }

    /// Whether it is stored in slices, or will be, given that an unsliced host may have `most` marks.
    pub(crate) fn is_large(&self, most: usize) -> bool {
        !self.slices().is_empty() || self.table.len() > most
    }

    /// Whether it takes more checkpoints to move it into slices.
    pub(crate) fn is_being_sliced(&self) -> bool {
        (1..SLICES).contains(&self.slices().len())
    }

    pub(crate) fn table(&self) -> &MarkTable {
        &self.table
    }

    /// See [`MarkTable::spill`].
    pub(crate) fn spill(&mut self, file: &Arc<SpillFile>, bytes: &mut MarkBytes) -> bool {
        self.table.spill(file, bytes)
    }

    /// Gives back its memory. Its stored blocks are the caller's to delete.
    pub(crate) fn discard(mut self, bytes: &mut MarkBytes) {
        self.table.clear(bytes);
    }

    // Reading.

    /// Whether the table has all of its marks.
    pub(crate) fn is_all_read(&self) -> bool {
        self.extras.as_ref().is_none_or(|extras| extras.unread_slices == 0)
    }

    /// The numbers of the blocks that must be read before the table can be asked about a slice.
    pub(crate) fn unread_blocks(&self, slice: Slice) -> Range<u32> {
        self.slices().get(slice.index()).map_or(0..0, |stored| stored.unread.clone())
    }

    pub(crate) fn load_unsliced(&mut self, mut block: Vec<Slot>, bytes: &mut MarkBytes) {
        let stored_slices = self.slices().len();
        block.retain(|slot| Slice::of(split(slot).0).index() >= stored_slices);
        self.table.load(&block, bytes);
    }

    /// Takes the slots of a slice's unread blocks, in their order. Any mark that has been set meanwhile is newer.
    pub(crate) fn load_slice(&mut self, slice: Slice, slots: &[Slot], bytes: &mut MarkBytes) {
        let Some(Extras { slices, unread_slices, .. }) = self.extras.as_deref_mut() else { return };
        let Some(stored) = slices.get_mut(slice.index()).filter(|stored| !stored.unread.is_empty()) else {
            return;
        };
        (stored.unread, *unread_slices) = (0..0, *unread_slices - 1);
        let newer = self.table.slots_in(slice);
        self.table.load(slots, bytes);
        self.table.load(&newer, bytes);
    }

    // Writing.

    /// Marks a URL that has a new entry. The next checkpoint must be told of it.
    pub(crate) fn set(&mut self, fingerprint: u64, mark: Mark, bytes: &mut MarkBytes) {
        self.table.set(fingerprint, mark, bytes);
    }

    /// Notes where such an entry has been stored.
    pub(crate) fn set_hint(&mut self, fingerprint: u64, hint: ChunkHint, bytes: &mut MarkBytes) {
        self.table.set_hint(fingerprint, hint, bytes);
    }

    /// Marks a fingerprint that no entry will remind the next checkpoint of.
    pub(crate) fn set_loose(&mut self, fingerprint: u64, mark: Mark, bytes: &mut MarkBytes) {
        let loose = &mut self.extras.get_or_insert_default().loose;
        if loose.last() != Some(&fingerprint) {
            loose.push(fingerprint);
        }
        self.table.set(fingerprint, mark, bytes);
    }

    /// Saves the loose marks and those of `changed`, as new blocks. `most_unsliced` is `None` if the table may lack
    /// marks through damage, and no block is then written anew.
    pub(crate) fn checkpoint(
        &mut self,
        mut changed: Vec<u64>,
        most_unsliced: Option<usize>,
        write: WriteBlock<'_>,
    ) {
        let is_large = most_unsliced.is_some_and(|most| self.is_large(most));
        let mut extras = self.extras.take().map(|extras| *extras).unwrap_or_default();
        changed.append(&mut std::mem::take(&mut extras.loose));
        changed.sort_unstable();
        changed.dedup();
        let slots: Vec<Slot> = changed.into_iter().filter_map(|it| self.table.slot(it)).collect();
        let slice_of = |slot: &Slot| Slice::of(split(slot).0);
        let (sliced, unsliced) =
            slots.split_at(slots.partition_point(|slot| slice_of(slot).index() < extras.slices.len()));
        for slots in sliced.chunk_by(|a, b| slice_of(a) == slice_of(b)) {
            let slice = slice_of(&slots[0]);
            append(&mut extras.slices[slice.index()].blocks, Some(slice), slots, write);
        }
        let is_mostly_outdated = self.unsliced.slots as usize + unsliced.len() > 2 * self.table.len();
        if most_unsliced.is_some() && !is_large && is_mostly_outdated {
            rewrite(&mut self.unsliced, None, &self.table.slots(), write);
        } else {
            append(&mut self.unsliced, None, unsliced, write);
        }
        if is_large {
            self.rewrite_some_slices(&mut extras, write);
        }
        self.extras = (!extras.slices.is_empty()).then(|| Box::new(extras));
    }

    /// Writes slices that the store does not have yet, and those whose blocks are thin or mostly outdated.
    fn rewrite_some_slices(&mut self, extras: &mut Extras, write: WriteBlock<'_>) {
        let marks_of_a_slice = self.table.len() / (SLICES - extras.unread_slices).max(1);
        let is_wasteful = |blocks: SeenBlocks| {
            let count = blocks.end - blocks.first;
            let is_thin = blocks.slots / count.max(1) < SLOTS_OF_A_THIN_BLOCK;
            count > FEW_BLOCKS && (is_thin || blocks.slots as usize > 2 * marks_of_a_slice)
        };
        let mut written = 0;
        for slice in Slice::all() {
            if written >= REWRITTEN_AT_ONCE {
                break;
            }
            let is_new = slice.index() == extras.slices.len();
            extras.slices.extend(is_new.then(|| StoredSlice { blocks: SeenBlocks::default(), unread: 0..0 }));
            let stored = &mut extras.slices[slice.index()];
            if is_new || stored.unread.is_empty() && is_wasteful(stored.blocks) {
                let slots = self.table.slots_in(slice);
                rewrite(&mut stored.blocks, Some(slice), &slots, write);
                written += slots.len();
            }
        }
        if extras.slices.len() == SLICES {
            rewrite(&mut self.unsliced, None, &[], write);
        }
    }
}

fn append(run: &mut SeenBlocks, slice: Option<Slice>, slots: &[Slot], write: WriteBlock<'_>) {
    for block in slots.chunks(SLOTS_PER_BLOCK) {
        write(slice, run.end, Some(mark::encode_block(block, slice.is_some())));
        run.end = run.end.saturating_add(1);
        run.slots = run.slots.saturating_add(block.len() as u32);
    }
}

fn rewrite(run: &mut SeenBlocks, slice: Option<Slice>, slots: &[Slot], write: WriteBlock<'_>) {
    run.numbers().for_each(|number| write(slice, number, None));
    *run = SeenBlocks { first: run.end, end: run.end, slots: 0 };
    append(run, slice, slots, write);
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[derive(Default)]
    struct Store(BTreeMap<(Option<Slice>, u32), Vec<u8>>);

    impl Store {
        fn checkpoint(&mut self, seen: &mut Seen, most_unsliced: usize) {
            seen.checkpoint(Vec::new(), Some(most_unsliced), &mut |slice, number, block| match block {
                Some(block) => drop(self.0.insert((slice, number), block)),
                None => drop(self.0.remove(&(slice, number))),
            });
            let runs = seen.stored_slices().map(|(slice, blocks)| (Some(slice), blocks));
            let runs = [(None, seen.unsliced())].into_iter().chain(runs);
            let listed = runs.flat_map(|(slice, blocks)| blocks.numbers().map(move |number| (slice, number)));
            assert!(self.0.keys().copied().eq(listed));
        }

        fn slots(&self, slice: Option<Slice>, blocks: Range<u32>) -> Vec<Slot> {
            blocks.flat_map(|it| decode_block(&self.0[&(slice, it)], slice.is_some()).unwrap()).collect()
        }

        fn reopen(&self, seen: &Seen, bytes: &mut MarkBytes) -> Seen {
            let mut reopened = Seen::restore(seen.unsliced(), seen.stored_slices().map(|it| it.1).collect());
            reopened.load_unsliced(self.slots(None, seen.unsliced().numbers()), bytes);
            reopened
        }

        fn ask(&self, seen: &mut Seen, fingerprint: u64, bytes: &mut MarkBytes) -> Option<Mark> {
            let slice = Slice::of(fingerprint);
            seen.load_slice(slice, &self.slots(Some(slice), seen.unread_blocks(slice)), bytes);
            seen.table().get(fingerprint)
        }
    }

    #[test]
    fn every_mark_outlives_checkpoints_and_restarts_and_the_blocks_stay_few() {
        for (urls, most_unsliced, rounds) in
            [(5, 100, 200), (600, 1000, 200), (600, 100, 400), (300_000, 1000, 6)]
        {
            let mut random = fastrand::Rng::with_seed(urls);
            let (mut seen, mut bytes, mut store) = (Seen::default(), MarkBytes::default(), Store::default());
            let mut marks: BTreeMap<u64, Mark> =
                (0..urls).map(|_| (random.u64(..), Mark::tally(0))).collect();
            marks.iter().for_each(|(&fingerprint, &mark)| seen.set_loose(fingerprint, mark, &mut bytes));
            for round in 1..rounds {
                // Some of these go to slices that have not been read.
                for (&fingerprint, mark) in marks.iter_mut().filter(|_| random.u8(..16) == 0) {
                    *mark = Mark::tally(round);
                    seen.set_loose(fingerprint, *mark, &mut bytes);
                }
                for (&fingerprint, &mark) in marks.iter().filter(|_| random.u8(..4) == 0) {
                    assert_eq!(store.ask(&mut seen, fingerprint, &mut bytes), Some(mark));
                }
                store.checkpoint(&mut seen, most_unsliced);
                if random.bool() {
                    seen = store.reopen(&seen, &mut bytes);
                }
            }
            assert_eq!(seen.slices().len(), if urls as usize > most_unsliced { SLICES } else { 0 });
            assert!(store.0.len() < 12 * SLICES && u64::from(seen.unsliced().slots) <= 2 * urls);
        }
    }

    #[test]
    fn a_large_host_is_opened_with_no_mark_and_reads_only_the_slice_that_is_asked_about() {
        let (mut seen, mut bytes, mut store) = (Seen::default(), MarkBytes::default(), Store::default());
        (0..2560).for_each(|number| seen.set_loose(u64::MAX / 2559 * number, Mark::ALIAS, &mut bytes));
        store.checkpoint(&mut seen, 100);
        let mut reopened = store.reopen(&seen, &mut bytes);
        assert_eq!((reopened.table().len(), reopened.is_large(100)), (0, true));
        assert_eq!(store.ask(&mut reopened, 0, &mut bytes), Some(Mark::ALIAS));
        assert_eq!((reopened.table().len(), reopened.is_all_read()), (10, false));
    }
}
