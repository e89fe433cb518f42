//! What is left of the inboxes of cold hosts, and how many URLs those hosts should have.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::format::cold::ColdRecord;
use crate::format::current::{Arrival, Effect, Message};
use crate::format::key::Partition;
use crate::store::inbox::for_each_message;

#[derive(Default)]
pub(super) struct Inboxes {
    records: BTreeMap<Partition, ColdRecord>,
    /// Runs of messages, those of chunks first.
    runs: Vec<(Partition, Vec<u8>)>,
    /// The commits whose journal records have a URL that was counted as new.
    new_urls: Vec<(Partition, u64)>,
}

impl Inboxes {
    pub(super) fn take_record(&mut self, partition: Partition, record: ColdRecord) {
        self.records.insert(partition, record);
    }

    pub(super) fn take_chunk(&mut self, partition: Partition, chunk: Vec<u8>) {
        self.runs.push((partition, chunk));
    }

    /// A chunk may have the message too, or its host may have acted on it. Either may be lost, so it is kept.
    pub(super) fn take_deferred(
        &mut self,
        partition: Partition,
        sequence: u64,
        effect: Effect,
        message: &[u8],
    ) {
        self.runs.push((partition, message.to_vec()));
        if effect.queues && effect.was.is_none() {
            self.new_urls.push((partition, sequence));
        }
    }

    /// The other messages are about robots.txt, which is read again from its start.
    pub(super) fn for_each_arrival(&mut self, mut take: impl FnMut(&Arrival<'_>)) -> Result<()> {
        let mut take = |message: Message<'_>| {
            if let Message::Arrival(arrival) = message {
                take(&arrival);
            }
        };
        self.runs
            .drain(..)
            .map(|(partition, run)| for_each_message(partition, &run, &mut take))
            .fold(Ok(()), Result::and)
    }

    pub(super) fn was_cold(&self, name: &str) -> bool {
        self.records.get(&Partition::of(name)).is_some_and(|record| !record.is_in_memory(name))
    }

    /// How many URLs all cold hosts had.
    pub(super) fn urls(&self) -> u64 {
        let is_uncounted = |(partition, sequence): &&(Partition, u64)| {
            self.records.get(partition).is_some_and(|record| record.sequence < *sequence)
        };
        let counted = self.records.values().flat_map(|record| record.figures.by_fate);
        counted.fold(self.new_urls.iter().filter(is_uncounted).count() as u64, u64::saturating_add)
    }
}
