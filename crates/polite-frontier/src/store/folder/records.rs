//! A folder's records: a log, its index, and the compaction that gives space back.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::index::{self, Index, Listing};
use super::layout::{INDEX, LOG};
use crate::format::codec::encode;
use crate::format::key::Key;
use crate::store::interface::Page;
use crate::store::log::files::{FilesOnDisk, or_empty};
use crate::store::log::frame::{Frame, Place, Stretch, stretches};
use crate::store::log::{Log, LogError};

/// With less room on the disk the index is kept in memory, since sled writes even when it is only read.
const ROOM_FOR_SLED: u64 = 32 << 20;
/// The log is compacted when it is over one and a half times its live records by this much. A busy crawl has more
/// slack, so that a small one is not rewritten all the time.
const SLACK_WHILE_OPEN: u64 = 16 << 20;
const SLACK_WHEN_CLOSED: u64 = 64 << 10;

/// The bytes of each segment's frames that are still wanted.
#[derive(Default)]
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
    live: Live,
    most_live: u64,
    /// The bytes of all segments.
    size: u64,
    has_committed: bool,
    /// The first segment has a record that is wanted and damaged, so it must stay for a repair.
    cannot_compact: bool,
}

/// The index as it was closed, if it can be trusted.
fn reopen_index(folder: &Path, checksum: Option<u64>) -> Option<(Index, Live)> {
    checksum.filter(|&noted| index::checksum(folder).is_ok_and(|found| found == noted))?;
    let mut index = Index::open(folder).ok()?;
    let by_segment: BTreeMap<u32, u64> = postcard::from_bytes(&index.take_note().ok()??).ok()?;
    Some((index, Live { total: by_segment.values().sum(), by_segment }))
}

impl Records {
    pub(super) fn open(folder: &Path) -> Result<Self, LogError> {
        let (log, index_folder) = (Log::open(FilesOnDisk::new(folder.join(LOG)))?, folder.join(INDEX));
        let has_room = fs2::available_space(folder).is_ok_and(|room| room >= ROOM_FOR_SLED);
        let reopened = reopen_index(&index_folder, log.index_checksum().filter(|_| has_room));
        let is_built = reopened.is_some();
        let (index, live) = reopened.unwrap_or_default();
        let size = log.segments().map(|segment| log.size_of(segment)).sum::<io::Result<u64>>()?;
        let mut records = Self {
            log,
            index,
            index_folder,
            live,
            most_live: 0,
            size,
            has_committed: false,
            cannot_compact: false,
        };
        if !is_built && has_room {
            or_empty(fs::remove_dir_all(&records.index_folder))?;
            records.index = Index::open(&records.index_folder)?;
        }
        if !is_built {
            records.log.replay(|frame, place| {
                Ok::<_, LogError>(list(&mut records.index, &mut records.live, frame, place)?)
            })?;
        }
        records.most_live = records.live.total;
        Ok(records)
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
        let checksum = self.index.close(encode(&self.live.by_segment)).ok().flatten();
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
