//! A folder's records: a log, its index, and the compaction that gives space back.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::index::{self, Index, Listing};
use super::layout::{INDEX, LOG};
use crate::format::codec::encode;
use crate::format::key::Key;
use crate::store::interface::Page;
use crate::store::log::files::{FilesOnDisk, or_empty};
use crate::store::log::frame::{Frame, Place, Stretch, stretches};
use crate::store::log::{Log, LogError, Position};

/// With less room on the disk the index is kept in memory, since sled writes even when it is only read.
const ROOM_FOR_SLED: u64 = 32 << 20;
/// The log is compacted when it is over one and a half times its live records by this much. A busy crawl has more
/// slack, so that a small one is not rewritten all the time.
const SLACK_WHILE_OPEN: u64 = 16 << 20;
const SLACK_WHEN_CLOSED: u64 = 64 << 10;

/// The index has a checkpoint once it is so many changes or so many segments behind the log. A start after a crash
/// replays that much.
const CHANGES_BETWEEN_CHECKPOINTS: usize = 1 << 14;
const SEGMENTS_BETWEEN_CHECKPOINTS: u32 = 8;
/// After a crash, the index of a shorter log is built again. That takes a moment, and sled never sees a torn file.
const SHORT_LOG: u64 = 16 << 20;

/// What the index notes with each of its checkpoints.
#[derive(Serialize, Deserialize)]
struct Checkpoint {
    /// It has all of the log up to here, where the log has this digest.
    position: Position,
    digest: Option<u64>,
    live: Live,
}

/// The bytes of each segment's frames that are still wanted.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Live {
    by_segment: BTreeMap<u32, u64>,
    total: u64,
}

impl Live {
    fn replace(&mut self, old: Option<Place>, new: Option<Place>) {
        for (place, sign) in old.map(|old| (old, -1)).into_iter().chain(new.map(|new| (new, 1))) {
            let (bytes, change) =
                (self.by_segment.entry(place.segment).or_default(), sign * i64::from(place.length));
            (*bytes, self.total) =
                (bytes.saturating_add_signed(change), self.total.saturating_add_signed(change));
        }
    }

    fn of(&self, segment: u32) -> u64 {
        self.by_segment.get(&segment).copied().unwrap_or(0)
    }
}

pub(super) struct Records {
    log: Log<FilesOnDisk>,
    index: Index,
    index_folder: PathBuf,
    /// That of the last checkpoint of the index.
    checkpointed: Position,
    live: Live,
    most_live: u64,
    /// The bytes of all segments.
    size: u64,
    has_committed: bool,
    /// The first segment has a record that is wanted and damaged, so it must stay for a repair.
    cannot_compact: bool,
}

/// The index as of its last checkpoint, if it can be trusted. The log has `size` bytes.
fn reopen_index(folder: &Path, log: &mut Log<FilesOnDisk>, size: u64) -> Option<(Index, Checkpoint)> {
    let (index, note) = match log.index_checksum() {
        Some(noted) if index::checksum(folder).is_ok_and(|found| found == noted) => {
            Index::reopen(folder, false)?
        }
        None if size > SHORT_LOG && folder.exists() => Index::reopen(folder, true)?,
        _ => return None,
    };
    let checkpoint: Checkpoint = postcard::from_bytes(&note).ok()?;
    // The log has vouched for an index that was closed, whatever has happened to its own bytes since.
    let is_of_this_log = log.index_checksum().is_some()
        || checkpoint.digest.is_some() && log.digest_before(checkpoint.position) == checkpoint.digest;
    is_of_this_log.then_some((index, checkpoint))
}

impl Records {
    pub(super) fn open(folder: &Path) -> Result<Self, LogError> {
        let (mut log, index_folder) = (Log::open(FilesOnDisk::new(folder.join(LOG)))?, folder.join(INDEX));
        let size = log.segments().map(|segment| log.size_of(segment)).sum::<io::Result<u64>>()?;
        let has_room = fs2::available_space(folder).is_ok_and(|room| room >= ROOM_FOR_SLED);
        let from_the_start = Checkpoint { position: log.start(), digest: None, live: Live::default() };
        let (index, checkpoint) = if !has_room {
            (Index::default(), from_the_start)
        } else if let Some(reopened) = reopen_index(&index_folder, &mut log, size) {
            reopened
        } else {
            or_empty(fs::remove_dir_all(&index_folder))?;
            (Index::open(&index_folder)?, from_the_start)
        };
        let mut records = Self {
            log,
            index,
            index_folder,
            checkpointed: checkpoint.position,
            live: checkpoint.live,
            most_live: 0,
            size,
            has_committed: false,
            cannot_compact: false,
        };
        records.catch_up()?;
        records.most_live = records.live.total;
        Ok(records)
    }

    /// Lists all that the log has after the last checkpoint of the index.
    fn catch_up(&mut self) -> Result<(), LogError> {
        let (mut from, end) = (self.checkpointed, self.log.end());
        while from < end {
            let Self { log, index, live, .. } = self;
            log.replay(from, |frame, place| Ok::<_, LogError>(list(index, live, frame, place)?))?;
            from = end.min(Position { segment: from.segment + 1, offset: 0 });
            if self.index.unsaved() >= CHANGES_BETWEEN_CHECKPOINTS {
                self.checkpoint(from)?;
            }
        }
        Ok(())
    }

    /// The index must have all of the log up to `position`, and no more.
    fn checkpoint(&mut self, position: Position) -> io::Result<()> {
        let digest = self.log.digest_before(position);
        self.checkpointed = position;
        self.index.checkpoint(&encode(&Checkpoint { position, digest, live: self.live.clone() }))
    }

    /// A value that is damaged is given as no bytes, which no envelope takes for whole.
    fn value(log: &mut Log<FilesOnDisk>, key: &Key, listing: Listing) -> io::Result<Vec<u8>> {
        listing.value.map_or_else(|| Ok(log.read(&key.0, listing.place)?.unwrap_or_default()), Ok)
    }

    pub(super) fn get(&mut self, key: &Key) -> io::Result<Option<Vec<u8>>> {
        self.index.get(&key.0)?.map(|listing| Self::value(&mut self.log, key, listing)).transpose()
    }

    pub(super) fn scan(&mut self, range: Range<Key>) -> io::Result<Page> {
        Page::fill(self.index.range(range).map(|listed| {
            let (key, listing) = listed?;
            Self::value(&mut self.log, &key, listing).map(|value| (key, value))
        }))
    }

    /// Returns once the frames are safe from a power cut. They must then be [listed](Self::list).
    pub(super) fn append(&mut self, frames: &[Frame<'_>]) -> io::Result<Vec<Place>> {
        let places = self.log.commit(frames.iter().copied())?;
        self.size += places.iter().map(|place| u64::from(place.length)).sum::<u64>();
        self.has_committed = true;
        Ok(places)
    }

    pub(super) fn list(&mut self, frames: &[Frame<'_>], places: Vec<Place>) -> io::Result<()> {
        frames
            .iter()
            .zip(places)
            .try_for_each(|(&frame, place)| list(&mut self.index, &mut self.live, frame, place))?;
        self.most_live = self.most_live.max(self.live.total);
        let end = self.log.end();
        if self.index.unsaved() >= CHANGES_BETWEEN_CHECKPOINTS && !self.index.is_in_memory()
            || end.segment >= self.checkpointed.segment + SEGMENTS_BETWEEN_CHECKPOINTS
        {
            self.checkpoint(end)?;
        }
        Ok(())
    }

    fn has_waste(&self, slack: u64) -> io::Result<bool> {
        let (first, last) = self.log.segments().into_inner();
        let is_first_spent = first < last && self.live.of(first) < self.log.size_of(first)? / 4;
        let is_bloated = self.size > self.live.total / 2 * 3 + slack;
        Ok(self.has_committed && !self.cannot_compact && (is_first_spent || is_bloated))
    }

    /// Gives back some space if that is due, and returns whether it was.
    pub(super) fn tidy(&mut self) -> io::Result<bool> {
        Ok(self.has_waste(SLACK_WHILE_OPEN)? && self.compact_first_segment().map(|()| true)?)
    }

    /// Always the first, since no older record is then left for its deletes to hide.
    fn compact_first_segment(&mut self) -> io::Result<()> {
        let (first, last) = self.log.segments().into_inner();
        if first == last {
            self.log.roll()?;
        }
        if self.live.of(first) > 0 {
            let (bytes, mut wanted) = (self.log.read_segment(first)?, Vec::new());
            for stretch in stretches(&bytes, first) {
                if let Stretch::Frame(frame @ Frame::Put(key, _), place) = stretch
                    && self.index.get(key)?.is_some_and(|listing| listing.place == place)
                {
                    wanted.push(frame);
                }
            }
            self.copy(first, &wanted)?;
        }
        if !self.cannot_compact {
            self.live.by_segment.remove(&first);
            // A replay could not begin in a segment that is gone.
            if self.checkpointed.segment <= first && self.size > SHORT_LOG {
                self.checkpoint(self.log.end())?;
            }
            self.log.drop_first()?;
            self.size =
                self.log.segments().map(|segment| self.log.size_of(segment)).sum::<io::Result<u64>>()?;
        }
        Ok(())
    }

    /// Moves those of a segment's wanted frames that could be read to the end of the log.
    fn copy(&mut self, segment: u32, wanted: &[Frame<'_>]) -> io::Result<()> {
        let places = self.append(wanted)?;
        self.list(wanted, places)?;
        self.cannot_compact = self.live.of(segment) > 0;
        if self.cannot_compact {
            tracing::warn!(
                "the state is damaged, and gives back no space until `frontier check --repair` has mended it"
            );
        }
        Ok(())
    }

    pub(super) fn close(mut self) -> io::Result<()> {
        // Whatever goes wrong in compacting, or with the index, all that was acknowledged is in the log.
        for _ in self.log.segments() {
            if self.has_waste(SLACK_WHEN_CLOSED)? && self.compact_first_segment().is_err() {
                return Ok(());
            }
        }
        let has_shrunk = self.live.total + SLACK_WHEN_CLOSED < self.most_live / 2;
        let is_untouched = self.index.is_in_memory() && !self.has_committed;
        let checksum = self.checkpoint(self.log.end()).and_then(|()| self.index.close()).ok().flatten();
        if has_shrunk {
            // sled seldom gives space back, so the next start builds a smaller index.
            let _ = fs::remove_dir_all(&self.index_folder);
        }
        if is_untouched { Ok(()) } else { self.log.close(checksum) }
    }
}

fn list(index: &mut Index, live: &mut Live, frame: Frame<'_>, place: Place) -> io::Result<()> {
    match frame {
        Frame::Put(key, value) => live.replace(index.set(key, Some((place, value)))?, Some(place)),
        Frame::Delete(key) => live.replace(index.set(key, None)?, None),
        Frame::Commit | Frame::Seal => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::folder::layout::Draft;

    /// Commits enough for several checkpoints and compactions, and is dropped as a crash would leave it.
    fn write_and_crash(folder: &Path) -> BTreeMap<Key, Vec<u8>> {
        Draft::begin(folder).unwrap().install(|| Ok(())).unwrap();
        let (mut records, mut written) = (Records::open(folder).unwrap(), BTreeMap::new());
        let mut random = fastrand::Rng::with_seed(1);
        for commit in 0..60 {
            let change =
                |_| (Key::note(random.u64(..40_000)), (random.u8(..5) > 0).then(|| vec![commit; 1000]));
            let changes: BTreeMap<_, _> = (0..1500).map(change).collect();
            let frames: Vec<_> = changes
                .iter()
                .map(|(key, value)| {
                    value.as_ref().map_or(Frame::Delete(&key.0), |value| Frame::Put(&key.0, value))
                })
                .collect();
            let places = records.append(&frames).unwrap();
            records.list(&frames, places).unwrap();
            records.tidy().unwrap();
            written.extend(changes);
        }
        assert!(records.log.start().segment > 1 && records.index.unsaved() > 0);
        written.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    fn all_of(records: &mut Records) -> BTreeMap<Key, Vec<u8>> {
        let (mut all, mut start) = (BTreeMap::new(), Some(Key::all().start));
        while let Some(from) = start {
            let page = records.scan(from..Key::all().end).unwrap();
            start = page.next_start();
            all.extend(page.records);
        }
        all
    }

    #[test]
    fn a_start_after_a_crash_reads_only_the_tail_of_the_log_unless_the_index_is_lost() {
        let folder = tempfile::tempdir().unwrap();
        let written = write_and_crash(folder.path());
        let mut log = Log::open(FilesOnDisk::new(folder.path().join(LOG))).unwrap();
        let (_, checkpoint) = reopen_index(&folder.path().join(INDEX), &mut log, u64::MAX).unwrap();
        assert!(log.start() < checkpoint.position && checkpoint.position < log.end());

        let mut resumed = Records::open(folder.path()).unwrap();
        assert!(all_of(&mut resumed) == written);
        let live = resumed.live.total;
        drop(resumed);
        let database = fs::File::options().write(true).open(folder.path().join(INDEX).join("db")).unwrap();
        database.set_len(database.metadata().unwrap().len() / 3).unwrap();
        let mut rebuilt = Records::open(folder.path()).unwrap();
        assert!(all_of(&mut rebuilt) == written && rebuilt.live.total == live);
    }
}
