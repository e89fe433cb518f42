//! Messages for partitions that other nodes own. They are saved in the same commit as what caused them.

use std::collections::BTreeMap;

use crate::format::codec::append;
use crate::format::current::Message;
use crate::format::envelope::seal;
use crate::format::key::Partition;

#[derive(Default)]
pub(crate) struct Outbox {
    /// A run of encoded messages for each partition, in the order in which they were sent.
    batches: BTreeMap<Partition, Vec<u8>>,
    size: usize,
}

impl Outbox {
    pub(crate) fn send(&mut self, partition: Partition, message: &Message<'_>) {
        let batch = self.batches.entry(partition).or_default();
        let before = batch.len();
        append(batch, message);
        self.size += batch.len() - before;
    }

    /// In bytes.
    pub(crate) fn size(&self) -> usize {
        self.size
    }

    pub(crate) fn seal(&mut self) {
        self.batches.values_mut().for_each(|batch| *batch = seal(std::mem::take(batch)));
    }

    #[cfg(any(test, feature = "postgres"))]
    pub(crate) fn batches(&self) -> &BTreeMap<Partition, Vec<u8>> {
        &self.batches
    }
}
