//! Reading hosts, notes and the clock back from a store.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use robots_policy::Timestamp;

use crate::commit::journal::HEADER_LASTS;
use crate::commit::recovery::{Recovered, Recovery};
use crate::error::Result;
use crate::format::current::Header;
use crate::format::key::{Key, Partition};
use crate::host::state::Handover;
use crate::store::cluster::StoredPartition;
use crate::store::interface::Reader;

/// Partitions that are being read at once, which hides the round trips to a database.
const READ_AHEAD: usize = 4;

/// Reads partitions, each with the first record of `writer`'s journal that applies to it.
///
/// Fingerprints are left out where `with_seen` says that nothing will be added.
pub(super) async fn hosts(
    reader: &dyn Reader,
    (seed, writer): (u64, u64),
    partitions: &[(Partition, u64)],
    with_seen: impl Fn(Partition) -> bool,
) -> Result<Recovery> {
    let recovery = Mutex::new(Recovery::new(seed, writer, partitions));
    let read = |partition| {
        let (range, recovery) = (Key::hosts(partition, with_seen(partition)), &recovery);
        reader.try_all(range, move |key, value| match value {
            Ok(value) => recovery.lock().restore(partition, key, &value),
            Err(damage) => recovery.lock().stop_host(key, damage),
        })
    };
    let reads: Vec<_> = partitions.iter().map(|&(partition, _)| read(partition)).collect();
    stream::iter(reads).buffer_unordered(READ_AHEAD).try_collect::<()>().await?;
    let mut recovery = recovery.into_inner();
    if let Some(first) = partitions.iter().map(|&(_, first)| first).min().filter(|&first| first < u64::MAX) {
        let journal = Key::journal_from(writer, first);
        reader.read_all(journal, |key, value| recovery.replay(key, &value)).await?;
    }
    Ok(recovery)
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
        seed: u64,
        with_seen: impl Fn(Partition) -> bool,
    ) -> Result<Recovered> {
        let partitions: Vec<_> =
            self.0.iter().map(|it| (it.partition, it.first_record.unwrap_or(u64::MAX))).collect();
        hosts(reader, (seed, self.0.first().map_or(0, |it| it.writer)), &partitions, with_seen)
            .await
            .map(Recovery::finish)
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
