//! Marks by their fingerprints: a list, then a hash table, and at last hash tables in front of pages on disk.

use std::sync::Arc;

use hashbrown::HashTable;

use super::mark::{ChunkHint, Mark, SLICES, Slice, Slot, fingerprint_of, hint_of, mark_of, slot};
use super::pages::{Pages, merge};
use super::spill_file::SpillFile;

/// Most hosts of a broad crawl have no more URLs than this, and a list holds them in a fraction of a table.
const FEW: usize = 8;
/// A table with more marks is worth a page, and so may spill.
const LARGE: usize = 224;
/// A table with more marks is cut into slices, so that no spill or rewrite takes long.
const SLICED: usize = 1 << 15;

/// The memory that some tables hold. Only tables change it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct MarkBytes {
    fixed: usize,
    spillable: usize,
}

impl MarkBytes {
    /// What a [`spill`](MarkTable::spill) can free.
    pub(crate) fn spillable(self) -> usize {
        self.spillable
    }

    pub(crate) fn total(self) -> usize {
        self.fixed + self.spillable
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.replace(Self::default(), other);
    }

    fn replace(&mut self, old: Self, new: Self) {
        self.fixed = self.fixed + new.fixed - old.fixed;
        self.spillable = self.spillable + new.spillable - old.spillable;
    }
}

/// The marks of a slice share their top bits. Those are moved to the middle, since a hash table takes a slot's tag from
/// the top of its hash, and its place from the bottom.
fn hash(fingerprint: u64) -> u64 {
    fingerprint.rotate_right(16)
}

fn find(table: &HashTable<Slot>, fingerprint: u64) -> Option<Slot> {
    table.find(hash(fingerprint), |slot| fingerprint_of(slot) == fingerprint).copied()
}

fn put(table: &mut HashTable<Slot>, new: Slot) {
    let fingerprint = fingerprint_of(&new);
    let is_it = |slot: &Slot| fingerprint_of(slot) == fingerprint;
    table.entry(hash(fingerprint), is_it, |slot| hash(fingerprint_of(slot))).insert(new);
}

fn is_in(slice: Slice, slot: &Slot) -> bool {
    Slice::of(fingerprint_of(slot)) == slice
}

fn sorted(slots: impl Iterator<Item = Slot>) -> Vec<Slot> {
    let mut slots: Vec<Slot> = slots.collect();
    slots.sort_unstable_by_key(fingerprint_of);
    slots
}

struct Large {
    /// The marks that have been set since their slice last spilled. They override the pages.
    recent: Vec<HashTable<Slot>>,
    recent_bytes: usize,
    next_to_spill: usize,
    pages: Option<Pages>,
}

impl Large {
    fn new(table: HashTable<Slot>) -> Self {
        Self { recent_bytes: table.allocation_size(), recent: vec![table], next_to_spill: 0, pages: None }
    }

    fn slice_of(&self, fingerprint: u64) -> usize {
        Slice::of(fingerprint).index() & (self.recent.len() - 1)
    }

    fn slots_in(&self, slice: Slice) -> Vec<Slot> {
        let spilled = self.pages.as_ref().map(|pages| pages.slots_in(slice.range())).unwrap_or_default();
        let recent = self.recent[self.slice_of(*slice.range().start())].iter();
        merge(&spilled, &sorted(recent.filter(|slot| is_in(slice, slot)).copied()))
    }

    fn slots(&self) -> Vec<Slot> {
        let spilled = self.pages.as_ref().map(|pages| pages.slots_in(0..=u64::MAX)).unwrap_or_default();
        merge(&spilled, &sorted(self.recent.iter().flatten().copied()))
    }

    fn len(&self) -> usize {
        self.recent.iter().map(HashTable::len).sum::<usize>() + self.pages.as_ref().map_or(0, Pages::len)
    }

    fn set(&mut self, new: Slot) {
        if self.recent.len() == 1 && self.len() > SLICED {
            let whole = std::mem::replace(&mut self.recent, vec![HashTable::new(); SLICES]);
            self.recent_bytes = 0;
            whole.into_iter().flatten().for_each(|slot| self.set(slot));
        }
        let slice = self.slice_of(fingerprint_of(&new));
        let table = &mut self.recent[slice];
        self.recent_bytes -= table.allocation_size();
        put(table, new);
        self.recent_bytes += table.allocation_size();
    }

    /// Returns whether it has been round all its slices.
    fn spill(&mut self, file: &Arc<SpillFile>) -> bool {
        let table = std::mem::take(&mut self.recent[self.next_to_spill]);
        self.recent_bytes -= table.allocation_size();
        self.pages.get_or_insert_with(|| Pages::new(file)).insert(&sorted(table.into_iter()));
        self.next_to_spill = (self.next_to_spill + 1) % self.recent.len();
        self.next_to_spill == 0
    }
}

enum Slots {
    Few(Box<[Slot]>),
    Many(HashTable<Slot>),
    Large(Box<Large>),
}

pub(crate) struct MarkTable(Slots);

impl Default for MarkTable {
    fn default() -> Self {
        Self(Slots::Few(Box::default()))
    }
}

impl MarkTable {
    pub(crate) fn bytes(&self) -> MarkBytes {
        match &self.0 {
            Slots::Few(list) => MarkBytes { fixed: size_of_val(&**list), spillable: 0 },
            Slots::Many(table) => MarkBytes { fixed: table.allocation_size(), spillable: 0 },
            Slots::Large(large) => {
                let fixed = size_of::<Large>() + size_of_val(&*large.recent);
                MarkBytes { fixed, spillable: large.recent_bytes }
            }
        }
    }

    fn change<T>(&mut self, bytes: &mut MarkBytes, change: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.bytes();
        let result = change(self);
        bytes.replace(before, self.bytes());
        result
    }

    /// At most: a mark that has changed since it spilled counts twice.
    pub(crate) fn len(&self) -> usize {
        match &self.0 {
            Slots::Few(list) => list.len(),
            Slots::Many(table) => table.len(),
            Slots::Large(large) => large.len(),
        }
    }

    pub(crate) fn get(&self, fingerprint: u64) -> Option<Mark> {
        self.slot(fingerprint).as_ref().map(mark_of)
    }

    pub(super) fn slot(&self, fingerprint: u64) -> Option<Slot> {
        match &self.0 {
            Slots::Few(list) => list.iter().find(|slot| fingerprint_of(slot) == fingerprint).copied(),
            Slots::Many(table) => find(table, fingerprint),
            Slots::Large(large) => find(&large.recent[large.slice_of(fingerprint)], fingerprint)
                .or_else(|| large.pages.as_ref()?.get(fingerprint)),
        }
    }

    pub(crate) fn set(&mut self, fingerprint: u64, mark: Mark, bytes: &mut MarkBytes) {
        self.change(bytes, |table| table.insert(slot(fingerprint, mark, ChunkHint::default())));
    }

    pub(crate) fn hint(&self, fingerprint: u64) -> ChunkHint {
        self.slot(fingerprint).as_ref().map(hint_of).unwrap_or_default()
    }

    /// The hint lasts until the fingerprint is next marked.
    pub(crate) fn set_hint(&mut self, fingerprint: u64, hint: ChunkHint, bytes: &mut MarkBytes) {
        if let Some(mark) = self.get(fingerprint) {
            self.change(bytes, |table| table.insert(slot(fingerprint, mark, hint)));
        }
    }

    pub(crate) fn load(&mut self, block: &[Slot], bytes: &mut MarkBytes) {
        self.change(bytes, |table| {
            if block.len() > FEW && matches!(table.0, Slots::Few(_)) {
                table.leave_the_list(block.len().min(LARGE));
            }
            block.iter().for_each(|&slot| table.insert(slot));
        });
    }

    pub(crate) fn clear(&mut self, bytes: &mut MarkBytes) {
        self.change(bytes, |table| *table = Self::default());
    }

    fn insert(&mut self, new: Slot) {
        match &mut self.0 {
            Slots::Large(large) => large.set(new),
            Slots::Many(table) if table.len() < LARGE => put(table, new),
            Slots::Many(table) => {
                self.0 = Slots::Large(Box::new(Large::new(std::mem::take(table))));
                self.insert(new);
            }
            Slots::Few(list) => match list.iter().position(|it| fingerprint_of(it) == fingerprint_of(&new)) {
                Some(at) => list[at] = new,
                None if list.len() < FEW => *list = [list, &[new][..]].concat().into(),
                None => {
                    self.leave_the_list(FEW + 1);
                    self.insert(new);
                }
            },
        }
    }

    fn leave_the_list(&mut self, capacity: usize) {
        let mut table = HashTable::with_capacity(capacity);
        self.slots().into_iter().for_each(|slot| put(&mut table, slot));
        self.0 = Slots::Many(table);
    }

    /// Moves the next slice of a large table to the file. Returns whether it has been round all its slices.
    pub(crate) fn spill(&mut self, file: &Arc<SpillFile>, bytes: &mut MarkBytes) -> bool {
        self.change(bytes, |table| match &mut table.0 {
            Slots::Large(large) if large.recent_bytes > 0 => large.spill(file),
            _ => true,
        })
    }

    pub(crate) fn slots(&self) -> Vec<Slot> {
        match &self.0 {
            Slots::Few(list) => list.to_vec(),
            Slots::Many(table) => table.iter().copied().collect(),
            Slots::Large(large) => large.slots(),
        }
    }

    pub(super) fn slots_in(&self, slice: Slice) -> Vec<Slot> {
        match &self.0 {
            Slots::Large(large) => large.slots_in(slice),
            _ => self.slots().into_iter().filter(|slot| is_in(slice, slot)).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::super::mark::split;
    use super::*;

    #[test]
    fn a_table_agrees_with_a_map_however_it_grows_and_spills() {
        let file = Arc::new(SpillFile::new(std::env::temp_dir()));
        for size in [0, FEW, LARGE - 2, 4 * LARGE, 2 * SLICED] {
            let mut random = fastrand::Rng::with_seed(size as u64);
            let mut fingerprints = vec![0, u64::MAX];
            fingerprints.extend((0..size).map(|_| random.u64(..)));
            let (mut table, mut bytes, mut map) =
                (MarkTable::default(), MarkBytes::default(), BTreeMap::new());
            for step in 0..1000 + 3 * size as u32 {
                let [set, asked] = [(); 2].map(|()| fingerprints[random.usize(..fingerprints.len())]);
                table.set(set, Mark::tally(step), &mut bytes);
                map.insert(set, Mark::tally(step));
                if random.u8(..100) == 0 {
                    table.spill(&file, &mut bytes);
                }
                assert_eq!((table.get(asked), bytes), (map.get(&asked).copied(), table.bytes()));
            }
            let slots = sorted(table.slots().into_iter());
            assert_eq!(slots, sorted(Slice::all().flat_map(|slice| table.slots_in(slice))));
            assert!(slots.iter().map(split).eq(map));
            (0..SLICES).for_each(|_| _ = table.spill(&file, &mut bytes));
            assert_eq!(bytes.spillable(), 0);
        }
        file.check().unwrap();
    }

    #[test]
    fn the_bits_that_a_slice_shares_give_neither_a_place_nor_a_tag() {
        let shared = hash(0xff << 56);
        assert_eq!((shared as u32, shared >> 57), (0, 0));
    }

    #[test]
    fn a_spill_that_fails_is_an_error_that_names_the_folder() {
        let file = Arc::new(SpillFile::new("no such folder".into()));
        let (mut table, mut bytes) = (MarkTable::default(), MarkBytes::default());
        (0..1000).for_each(|fingerprint| table.set(fingerprint, Mark::ALIAS, &mut bytes));
        table.spill(&file, &mut bytes);
        assert!(file.check().unwrap_err().to_string().contains("no such folder"));
    }
}
