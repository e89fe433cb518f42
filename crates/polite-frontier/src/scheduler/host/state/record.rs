//! Writing a host to the store, and making one from its stored record.

use super::Host;
use crate::format::codec::{encode, frames};
use crate::format::current::{Entry, HostRecord};
use crate::format::key::{Key, Partition};
use crate::scheduler::host::lane::Usage;
use crate::scheduler::host::queue::Queue;
use crate::scheduler::journal::CommitId;
use crate::seen::{ChunkHint, SLICES, Seen, fingerprint};

/// So many chunks are searched in a moment, so their URLs need no hints.
const CHUNKS_OF_A_SHORT_LANE: u32 = 16;

impl Host {
    /// `None` if no host can have written the record.
    pub(crate) fn restore(name: &str, partition: Partition, record: HostRecord) -> Option<Self> {
        if record
            .lanes
            .iter()
            .any(|lane| lane.len == 0 || usize::from(lane.key.origin) >= record.origins.len())
            || record.seen_slices.len() > SLICES
        {
            return None;
        }
        let mut host = Self {
            origins: record.origins.into(),
            queue: Queue::restore(record.lanes, record.tally),
            seen: Seen::restore(record.seen, record.seen_slices),
            sorting: record.sorting,
            ..Self::new(name, partition)
        };
        host.pace.set(record.pace);
        host.set_orders(record.orders);
        Some(host)
    }

    /// Writes its tails, fingerprints and record, as of a commit. `write` puts a value or, with `None`, deletes one.
    pub(crate) fn checkpoint(
        &mut self,
        seed: u64,
        marks_of_a_small_host: usize,
        CommitId { writer, sequence }: CommitId,
        write: &mut dyn FnMut(Key, Option<Vec<u8>>),
        usage: &mut Usage,
    ) {
        let changed = self.write_tails(seed, write, usage);
        let (partition, name) = (self.partition, &self.name);
        let most_unsliced = (!self.is_damaged).then_some(marks_of_a_small_host);
        self.seen.checkpoint(changed, most_unsliced, &mut |slice, number, block| {
            write(Key::seen(partition, name, slice.map(|it| it.0), number), block)
        });
        let record = HostRecord {
            writer,
            sequence,
            origins: self.origins.to_vec(),
            pace: *self.pace.record(),
            orders: self.orders(),
            lanes: self.queue.lanes().iter().map(|lane| lane.record().clone()).collect(),
            seen: self.seen.unsliced(),
            seen_slices: self.seen.stored_slices().map(|(_, blocks)| blocks).collect(),
            tally: *self.queue.tally(),
            sorting: self.sorting,
        };
        write(Key::host(partition, name), Some(encode(&record)));
        self.is_dirty = false;
    }

    /// Turns its tails into chunks. Returns the fingerprints of their URLs, which are all that have changed with an entry.
    fn write_tails(
        &mut self,
        seed: u64,
        write: &mut dyn FnMut(Key, Option<Vec<u8>>),
        usage: &mut Usage,
    ) -> Vec<u64> {
        let (mut changed, mut hints, is_leased) = (Vec::new(), Vec::new(), self.pace.record().is_in_flight);
        for lane in self.queue.lanes_mut() {
            let (key, first_chunk) = (lane.key(), lane.chunks().start);
            let site = self.origins[usize::from(key.origin)].site;
            lane.spill(is_leased, usage, |number, chunk| {
                write(Key::chunk(self.partition, &self.name, key, number), Some(chunk.to_vec()));
                if key.kind.fate().is_none() {
                    return;
                }
                let before = changed.len();
                changed.extend(
                    frames(chunk).filter_map(Entry::path_of).map(|path| fingerprint(seed, site, path)),
                );
                if number - first_chunk >= CHUNKS_OF_A_SHORT_LANE {
                    hints.push((before..changed.len(), ChunkHint::of(number)));
                }
            });
        }
        for (urls, hint) in hints {
            changed[urls].iter().for_each(|&url| self.seen.set_hint(url, hint, &mut usage.marks));
        }
        changed
    }
}
