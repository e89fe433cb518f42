//! Reading hosts and the clock back from a store.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use robots_policy::Timestamp;

use super::shared::Shared;
use crate::error::Result;
use crate::format::cold::ColdRecord;
use crate::format::current::Header;
use crate::format::envelope::unseal;
use crate::format::key::{Content, Key, Partition};
use crate::scheduler::budget::Budget;
use crate::scheduler::events::merging::Merge;
use crate::scheduler::host::state::handover::Handover;
use crate::scheduler::journal::HEADER_LASTS;
use crate::scheduler::journal::recovery::{Recovered, Recovery};
use crate::store::cluster::StoredPartition;
use crate::store::interface::Reader;

/// Partitions that are being read at once, which hides the round trips to a database.
const READ_AHEAD: usize = 4;
/// So many records, or so many chunks, are read by their keys at once. A commit waits for at most one such read.
const KEYS_AT_ONCE: usize = 512;
pub(super) const CHUNKS_AT_ONCE: usize = 16;

/// A store, with what it takes to make hosts of its records.
pub(super) struct Source<'a> {
    reader: &'a dyn Reader,
    budget: Budget,
    seed: u64,
}

/// How much of each host is read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Extent {
    /// No URL can then be added to it or looked up.
    RecordOnly,
    WithSeenUrls,
}

impl<'a> Source<'a> {
    pub(super) fn new(reader: &'a dyn Reader, budget: Budget, seed: u64) -> Self {
        Self { reader, budget, seed }
    }

    pub(super) fn of(shared: &Shared, reader: &'a dyn Reader) -> Self {
        let scheduler = &shared.lock().scheduler;
        Self::new(reader, scheduler.budget().clone(), scheduler.seed())
    }

    fn recovery(&self, writer: u64, partitions: &[(Partition, u64)]) -> Recovery {
        Recovery::new(&self.budget, self.seed, writer, partitions)
    }

    /// Reads some partitions as their last writer had them: their cold hosts stay cold. They are in order, and each
    /// comes with the first commit of that writer's journal that applies to it.
    pub(super) async fn partitions(
        &self,
        writer: u64,
        partitions: &[(Partition, u64)],
        extent: Extent,
    ) -> Result<Recovery> {
        let (mut recovery, mut records) =
            (self.recovery(writer, partitions), self.cold_records(partitions).await?);
        let (mut all_in_memory, mut keys) = (Vec::new(), Vec::new());
        for &(partition, _) in partitions {
            let Some(record) = records.remove(&partition) else {
                all_in_memory.push(partition);
                continue;
            };
            keys.extend(record.in_memory.iter().map(|name| Key::host(partition, name)));
            recovery.restore_cold(partition, record);
        }
        self.read_by_key(&mut recovery, keys).await?;
        self.read_seen(&mut recovery, |_| extent == Extent::WithSeenUrls).await?;
        let mut recovery = self.scan_hosts(recovery, all_in_memory, extent).await?;
        if let Some(first) =
            partitions.iter().map(|&(_, first)| first).min().filter(|&first| first < u64::MAX)
        {
            let replay = |key: &Key, value: Vec<u8>| recovery.replay(key, &value);
            self.reader.read_all(Key::journal_from(writer, first), replay).await?;
        }
        Ok(recovery)
    }

    async fn cold_records(&self, partitions: &[(Partition, u64)]) -> Result<BTreeMap<Partition, ColdRecord>> {
        let mut records = BTreeMap::new();
        let take = |key: &Key, value: Vec<u8>| {
            let partition = key.partition().ok_or_else(|| key.damaged("it names no partition"))?;
            records.insert(partition, key.decode(&value)?);
            Ok(())
        };
        if let Some((&(first, _), &(last, _))) = partitions.first().zip(partitions.last()) {
            self.reader.read_all(Key::all_cold(first, last), take).await?;
        }
        Ok(records)
    }

    async fn scan_hosts(
        &self,
        recovery: Recovery,
        partitions: Vec<Partition>,
        extent: Extent,
    ) -> Result<Recovery> {
        let recovery = Mutex::new(recovery);
        let read = |partition| {
            let (range, recovery) = (Key::hosts(partition, extent == Extent::WithSeenUrls), &recovery);
            self.reader.try_all(range, move |key, value| match value {
                Ok(value) => recovery.lock().restore(partition, key, &value),
                Err(damage) => recovery.lock().stop_host(key, damage),
            })
        };
        let reads: Vec<_> = partitions.into_iter().map(read).collect();
        stream::iter(reads).buffer_unordered(READ_AHEAD).try_collect::<()>().await?;
        Ok(recovery.into_inner())
    }

    /// Reads records of hosts, or fingerprint blocks, by their keys. A host may have no record yet.
    async fn read_by_key(&self, recovery: &mut Recovery, keys: Vec<Key>) -> Result<()> {
        for keys in keys.chunks(KEYS_AT_ONCE) {
            for (key, sealed) in keys.iter().zip(self.reader.get(keys).await?) {
                match sealed.map(|sealed| unseal(key, sealed)) {
                    Some(Ok(value)) => recovery.restore(key.partition().unwrap_or_default(), key, &value)?,
                    Some(Err(damage)) => recovery.stop_host(key, damage)?,
                    None if key.content() == Some(Content::Host) => {}
                    None => recovery.stop_host(key, key.damaged("it is missing"))?,
                }
            }
        }
        Ok(())
    }

    /// Reads the fingerprints of those of the hosts so far that are wanted.
    async fn read_seen(&self, recovery: &mut Recovery, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        let hosts = recovery.hosts().iter().filter(|(_, host)| is_wanted(host.name()));
        let keys =
            hosts.flat_map(|(_, host)| host.keys_of_marks(None, host.seen().unsliced().numbers())).collect();
        self.read_by_key(recovery, keys).await
    }

    /// Reads a partition's cold hosts. With `only`, no other host has its marks.
    pub(super) async fn cold_hosts(
        &self,
        partition: Partition,
        record: &ColdRecord,
        only: Option<&str>,
    ) -> Result<Recovered> {
        let mut recovery = self.recovery(0, &[]);
        let take = |key: &Key, value: Vec<u8>| match key.host_name() {
            Some(name) if record.is_in_memory(name) => Ok(()),
            _ => recovery.restore(partition, key, &value),
        };
        self.reader.read_all(Key::hosts(partition, false), take).await?;
        self.read_seen(&mut recovery, |name| only.is_none_or(|only| only == name)).await?;
        Ok(recovery.finish())
    }

    /// Gives a merge its [missing chunks](Merge::missing_chunks).
    pub(super) async fn merge_inbox(&self, record: &ColdRecord, merge: &mut Merge) -> Result<()> {
        for keys in merge.missing_chunks(record).chunks(CHUNKS_AT_ONCE) {
            for (key, chunk) in keys.iter().zip(self.reader.read(keys).await?) {
                merge.take_chunk(&chunk.ok_or_else(|| key.damaged("it is missing"))?)?;
                // The writer may share this task.
                tokio::task::yield_now().await;
            }
        }
        Ok(())
    }

    /// Reads the records of some cold hosts, and nothing else of them.
    pub(super) async fn named_hosts(&self, names: &[String]) -> Result<Recovered> {
        let mut recovery = self.recovery(0, &[]);
        let keys = names.iter().map(|name| Key::host(Partition::of(name), name)).collect();
        self.read_by_key(&mut recovery, keys).await?;
        Ok(recovery.finish())
    }
}

/// The last header of a crawl on one machine.
#[cfg(feature = "postgres")]
pub(crate) async fn last_header(reader: &dyn Reader) -> Result<Option<Header>> {
    let mut last = None;
    let take = |key: &Key, value: Vec<u8>| key.decode(&value).map(|header| last = Some(header));
    reader.read_all(Key::journal_from(0, 0), take).await.map(|()| last)
}

/// The crawl clock now, given the last header and the wall clock.
///
/// If the wall clock has gone back, no time is taken to have passed, so that no wait is cut short.
pub(crate) fn resume_clock(last: &Header, wall: Timestamp) -> Timestamp {
    last.now + (wall - last.wall)
}

/// Partitions of a cluster that one node last wrote, and that are read back together.
pub(super) struct Group(Vec<StoredPartition>);

impl Group {
    /// A journal is read once for each group. So groups that need one have up to `largest_with_journal` partitions,
    /// and the others up to `largest`.
    pub(super) fn all(
        partitions: impl IntoIterator<Item = StoredPartition>,
        largest: usize,
        largest_with_journal: usize,
    ) -> Vec<Self> {
        let mut by_journal = BTreeMap::<(u64, bool), Vec<StoredPartition>>::new();
        for stored in partitions {
            by_journal.entry((stored.writer, stored.first_record.is_some())).or_default().push(stored);
        }
        let mut groups = Vec::new();
        for ((_, has_journal), mut all) in by_journal {
            all.sort_by_key(|stored| stored.partition);
            let size = if has_journal { largest_with_journal } else { largest };
            groups.extend(all.chunks(size).map(|some| Self(some.to_vec())));
        }
        groups
    }

    pub(super) fn partitions(&self) -> Vec<Partition> {
        self.0.iter().map(|stored| stored.partition).collect()
    }

    pub(super) async fn read(&self, source: &Source<'_>, extent: Extent) -> Result<Recovered> {
        let partitions: Vec<_> =
            self.0.iter().map(|it| (it.partition, it.first_record.unwrap_or(u64::MAX))).collect();
        let writer = self.0.first().map_or(0, |it| it.writer);
        Ok(source.partitions(writer, &partitions, extent).await?.finish())
    }

    /// `told_at` is when the store's answer came. It spoke earlier, so every wait errs on the long side.
    pub(super) fn terms(&self, told_at: Timestamp, now: Timestamp) -> Handover {
        let recovered_at = self.0.iter().map(|it| told_at - it.since_takeover).max().unwrap_or_default();
        Handover {
            their_now: self.0.iter().map(|it| it.their_now).min().unwrap_or(told_at) + (now - told_at),
            recovered_at,
            leased_until: recovered_at + HEADER_LASTS,
            distrust_before: Timestamp::ZERO,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn second(number: u64) -> Timestamp {
        Timestamp::ZERO + Duration::from_secs(number)
    }

    #[test]
    fn the_crawl_clock_follows_the_wall_clock_forward_and_never_back() {
        let last = Header { now: second(50), wall: second(1000), ..Header::default() };
        assert_eq!([1010, 900].map(|wall| resume_clock(&last, second(wall))), [second(60), second(50)]);
    }

    #[test]
    fn a_group_has_one_writer_and_is_large_only_if_it_needs_a_journal() {
        let stored = |(number, (writer, first_record))| StoredPartition {
            partition: Partition(number),
            writer,
            first_record,
            their_now: Timestamp::ZERO,
            since_takeover: Duration::ZERO,
        };
        let sources = [(1, None), (1, Some(5)), (1, None), (2, None), (1, Some(9)), (1, None), (1, Some(5))];
        let groups = Group::all((0..).zip(sources).map(stored), 2, 100);
        let numbers =
            |group: &Group| group.partitions().iter().map(|partition| partition.0).collect::<Vec<_>>();
        assert_eq!(groups.iter().map(numbers).collect::<Vec<_>>(), [&[0, 2][..], &[5], &[1, 4, 6], &[3]]);
    }
}
