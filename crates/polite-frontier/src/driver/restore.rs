//! Reading hosts, notes and the clock back from a store.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use robots_policy::Timestamp;

use crate::commit::journal::HEADER_LASTS;
use crate::commit::recovery::{Recovered, Recovery};
use crate::error::Result;
use crate::format::cold::ColdRecord;
use crate::format::current::Header;
use crate::format::envelope::unseal;
use crate::format::key::{Content, Key, Partition};
use crate::host::state::Handover;
use crate::settings::Settings;
use crate::store::cluster::StoredPartition;
use crate::store::interface::Reader;

/// Partitions that are being read at once, which hides the round trips to a database.
const READ_AHEAD: usize = 4;
/// So many records are read by their keys at once. A commit waits for at most one such read.
const KEYS_AT_ONCE: usize = 512;

/// Reads partitions whole. Fingerprints are left out where `with_seen` says that nothing will be added.
async fn scan_hosts(
    reader: &dyn Reader,
    recovery: Recovery,
    partitions: impl Iterator<Item = Partition>,
    with_seen: impl Fn(Partition) -> bool,
) -> Result<Recovery> {
    let recovery = Mutex::new(recovery);
    let read = |partition| {
        let (range, recovery) = (Key::hosts(partition, with_seen(partition)), &recovery);
        reader.try_all(range, move |key, value| match value {
            Ok(value) => recovery.lock().restore(partition, key, &value),
            Err(damage) => recovery.lock().stop_host(key, damage),
        })
    };
    let reads: Vec<_> = partitions.map(read).collect();
    stream::iter(reads).buffer_unordered(READ_AHEAD).try_collect::<()>().await?;
    Ok(recovery.into_inner())
}

/// Reads records of hosts, or fingerprint blocks, by their keys. A host may have no record yet.
async fn read_by_key(reader: &dyn Reader, recovery: &mut Recovery, keys: Vec<Key>) -> Result<()> {
    for keys in keys.chunks(KEYS_AT_ONCE) {
        for (key, sealed) in keys.iter().zip(reader.get(keys).await?) {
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
async fn read_seen(
    reader: &dyn Reader,
    recovery: &mut Recovery,
    is_wanted: impl Fn(&str) -> bool,
) -> Result<()> {
    let hosts = recovery.hosts().iter().filter(|(_, host)| is_wanted(host.name()));
    let keys = hosts.flat_map(|(_, host)| host.seen_keys()).collect();
    read_by_key(reader, recovery, keys).await
}

async fn replay(reader: &dyn Reader, recovery: &mut Recovery, writer: u64, first: u64) -> Result<()> {
    reader.read_all(Key::journal_from(writer, first), |key, value| recovery.replay(key, &value)).await
}

/// The record of each partition that has cold hosts.
async fn cold_records(reader: &dyn Reader) -> Result<BTreeMap<Partition, ColdRecord>> {
    let mut records = BTreeMap::new();
    let take = |key: &Key, value: Vec<u8>| {
        let partition = key.partition().ok_or_else(|| key.damaged("it names no partition"))?;
        records.insert(partition, key.decode(&value)?);
        Ok(())
    };
    reader.read_all(Key::all_cold(), take).await?;
    Ok(records)
}

/// Reads what was in memory when a crawl on one machine last ran. Its cold hosts stay cold.
pub(super) async fn alone(reader: &dyn Reader, crawl: (&Settings, u64), writer: u64) -> Result<Recovery> {
    let partitions: Vec<_> = Partition::all().map(|partition| (partition, 0)).collect();
    let (mut recovery, records) = (Recovery::new(crawl, writer, &partitions), cold_records(reader).await?);
    let whole: Vec<_> = Partition::all().filter(|partition| !records.contains_key(partition)).collect();
    let mut keys = Vec::new();
    for (partition, record) in records {
        keys.extend(record.in_memory.iter().map(|name| Key::host(partition, name)));
        recovery.restore_cold(partition, record);
    }
    read_by_key(reader, &mut recovery, keys).await?;
    read_seen(reader, &mut recovery, |_| true).await?;
    let mut recovery = scan_hosts(reader, recovery, whole.into_iter(), |_| true).await?;
    replay(reader, &mut recovery, writer, 0).await?;
    Ok(recovery)
}

/// Reads the last header of a crawl on one machine, and the tails of its inboxes.
#[cfg(feature = "postgres")]
pub(crate) async fn without_hosts(reader: &dyn Reader) -> Result<Recovery> {
    let mut recovery = Recovery::new((&Settings::new(""), 0), 0, &[]);
    for (partition, record) in cold_records(reader).await? {
        recovery.restore_cold(partition, record);
    }
    replay(reader, &mut recovery, 0, 0).await.map(|()| recovery)
}

/// Reads a partition's cold hosts. With `only`, the marks of all others are left out.
pub(super) async fn cold_hosts(
    reader: &dyn Reader,
    crawl: (&Settings, u64),
    (partition, record): (Partition, &ColdRecord),
    only: Option<&str>,
) -> Result<Recovered> {
    let mut recovery = Recovery::new(crawl, 0, &[]);
    let take = |key: &Key, value: Vec<u8>| match key.host_name() {
        Some(name) if record.is_in_memory(name) => Ok(()),
        _ => recovery.restore(partition, key, &value),
    };
    reader.read_all(Key::hosts(partition, false), take).await?;
    read_seen(reader, &mut recovery, |name| only.is_none_or(|only| only == name)).await?;
    Ok(recovery.finish())
}

/// Reads the records of some cold hosts, and nothing else of them.
pub(super) async fn named_hosts(
    reader: &dyn Reader,
    crawl: (&Settings, u64),
    names: &[String],
) -> Result<Recovered> {
    let mut recovery = Recovery::new(crawl, 0, &[]);
    let keys = names.iter().map(|name| Key::host(Partition::of(name), name)).collect();
    read_by_key(reader, &mut recovery, keys).await?;
    Ok(recovery.finish())
}

/// The notes after the first `skip`.
pub(super) async fn notes(reader: &dyn Reader, skip: usize) -> Result<Vec<Arc<[u8]>>> {
    let mut notes = Vec::new();
    let each = |_: &Key, note: Vec<u8>| {
        notes.push(note.into());
        Ok(())
    };
    reader.read_all(Key::note(skip as u64)..Key::note(u64::MAX), each).await?;
    Ok(notes)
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
    pub(super) fn all(partitions: impl IntoIterator<Item = StoredPartition>, largest: usize) -> Vec<Self> {
        let mut by_writer = BTreeMap::<u64, Vec<StoredPartition>>::new();
        partitions.into_iter().for_each(|stored| by_writer.entry(stored.writer).or_default().push(stored));
        by_writer.values().flat_map(|all| all.chunks(largest)).map(|some| Self(some.to_vec())).collect()
    }

    pub(super) fn partitions(&self) -> Vec<Partition> {
        self.0.iter().map(|stored| stored.partition).collect()
    }

    pub(super) async fn read(
        &self,
        reader: &dyn Reader,
        crawl: (&Settings, u64),
        with_seen: impl Fn(Partition) -> bool,
    ) -> Result<Recovered> {
        let partitions: Vec<_> =
            self.0.iter().map(|it| (it.partition, it.first_record.unwrap_or(u64::MAX))).collect();
        let writer = self.0.first().map_or(0, |it| it.writer);
        let recovery = Recovery::new(crawl, writer, &partitions);
        let mut recovery = scan_hosts(reader, recovery, self.partitions().into_iter(), with_seen).await?;
        if let Some(first) = self.0.iter().filter_map(|it| it.first_record).min() {
            replay(reader, &mut recovery, writer, first).await?;
        }
        Ok(recovery.finish())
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
