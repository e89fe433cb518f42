//! Marks in the spill file: the leaves of a B-tree, whose upper levels stay in memory.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use super::mark::{Slot, fingerprint_of};
use super::spill_file::{PAGE, SpillFile};

const SLOTS_PER_PAGE: usize = PAGE / size_of::<Slot>();
/// Fingerprints are spread evenly, so a slot is nearly always within so many of the place that its value suggests.
const MARGIN: usize = 20;

#[derive(Clone, Copy)]
struct Page {
    number: u32,
    slots: u16,
    /// The greatest fingerprint in it.
    last: u64,
}

impl Page {
    fn all(self) -> Range<usize> {
        0..self.slots.into()
    }

    /// The slots among which a fingerprint from `start` to `last` probably is.
    fn near(self, start: u64, fingerprint: u64) -> Range<usize> {
        let guess = u128::from(fingerprint - start) * u128::from(self.slots)
            / (u128::from(self.last.saturating_sub(start)) + 1);
        (guess as usize).saturating_sub(MARGIN)..(guess as usize + MARGIN).min(self.slots.into())
    }
}

pub(super) struct Pages {
    file: Arc<SpillFile>,
    /// By the least fingerprint that each may hold. Within a page, slots are in the order of their fingerprints.
    pages: BTreeMap<u64, Page>,
    len: usize,
}

impl Pages {
    pub(super) fn new(file: &Arc<SpillFile>) -> Self {
        Self { file: file.clone(), pages: BTreeMap::new(), len: 0 }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    fn page_of(&self, fingerprint: u64) -> Option<(u64, Page)> {
        self.pages.range(..=fingerprint).next_back().map(|(&start, &page)| (start, page))
    }

    fn read<'a>(&self, page: Page, which: Range<usize>, buffer: &'a mut [Slot]) -> &'a [Slot] {
        let slots = &mut buffer[..which.len()];
        self.file.read(page.number, which.start * size_of::<Slot>(), slots.as_flattened_mut());
        slots
    }

    pub(super) fn get(&self, fingerprint: u64) -> Option<Slot> {
        let (start, page) = self.page_of(fingerprint).filter(|(_, page)| fingerprint <= page.last)?;
        let search =
            |slots: &[Slot]| slots.binary_search_by_key(&fingerprint, fingerprint_of).map(|at| slots[at]);
        let near = page.near(start, fingerprint);
        match search(self.read(page, near.clone(), &mut [Slot::default(); 2 * MARGIN])) {
            Err(at) if at == 0 && near.start > 0 || at == near.len() => {
                search(self.read(page, page.all(), &mut [Slot::default(); SLOTS_PER_PAGE])).ok()
            }
            found => found.ok(),
        }
    }

    /// In the order of their fingerprints.
    pub(super) fn slots_in(&self, range: RangeInclusive<u64>) -> Vec<Slot> {
        let (mut slots, mut buffer) = (Vec::new(), [Slot::default(); SLOTS_PER_PAGE]);
        let first = self.page_of(*range.start()).map_or(0, |(start, _)| start);
        for (_, &page) in self.pages.range(first..=*range.end()) {
            let all = self.read(page, page.all(), &mut buffer);
            slots.extend(all.iter().filter(|slot| range.contains(&fingerprint_of(slot))));
        }
        slots
    }

    /// Takes slots that are in the order of their fingerprints. Each page is read and written once for all of its own.
    pub(super) fn insert(&mut self, mut new: &[Slot]) {
        let mut buffer = [Slot::default(); SLOTS_PER_PAGE];
        while let Some(first) = new.first() {
            let found = self.page_of(fingerprint_of(first));
            let (start, page) =
                found.unwrap_or_else(|| (0, Page { number: self.file.allocate(), slots: 0, last: 0 }));
            let next_page = self.pages.range((Excluded(start), Unbounded)).next();
            let is_its_own = |slot: &&Slot| next_page.is_none_or(|(&end, _)| fingerprint_of(slot) < end);
            let (its_own, rest) = new.split_at(new.iter().take_while(is_its_own).count());
            let merged = merge(self.read(page, page.all(), &mut buffer), its_own);
            self.len += merged.len() - usize::from(page.slots);
            self.write((start, page.number), &merged);
            new = rest;
        }
    }

    /// Spreads slots evenly over the page that starts at `start`, and as many new ones as they need.
    fn write(&mut self, (start, number): (u64, u32), slots: &[Slot]) {
        let pages = slots.len().div_ceil(SLOTS_PER_PAGE);
        for (index, share) in slots.chunks(slots.len().div_ceil(pages)).enumerate() {
            let (start, number) =
                if index == 0 { (start, number) } else { (fingerprint_of(&share[0]), self.file.allocate()) };
            let mut bytes = [0; PAGE];
            bytes[..size_of_val(share)].copy_from_slice(share.as_flattened());
            self.file.write(number, &bytes);
            let last = share.last().map_or(start, fingerprint_of);
            self.pages.insert(start, Page { number, slots: share.len() as u16, last });
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        self.file.free(self.pages.values().map(|page| page.number));
    }
}

/// Both runs are in the order of their fingerprints, and so is the result. A new slot replaces an old one.
pub(super) fn merge(mut old: &[Slot], new: &[Slot]) -> Vec<Slot> {
    let mut merged = Vec::with_capacity(old.len() + new.len());
    for slot in new {
        let fingerprint = fingerprint_of(slot);
        let (before, rest) = old.split_at(old.partition_point(|it| fingerprint_of(it) < fingerprint));
        merged.extend_from_slice(before);
        merged.push(*slot);
        let is_replaced = rest.first().is_some_and(|it| fingerprint_of(it) == fingerprint);
        old = &rest[usize::from(is_replaced)..];
    }
    merged.extend_from_slice(old);
    merged
}
