//! Commits, appended to numbered segments and synced. It is all that a state folder needs: the rest can be rebuilt.
//!
//! # Why files of our own
//!
//! A maintained engine would be less code to own, but none that we tried can say what damage cost. Each layout wrote 200 MB
//! of records of 2 to 8 KB, with a sync for every 20. Then, in 200 trials on a store of 1,000 such records, one 4 KiB block
//! was zeroed.
//!
//! | layout | time | disk | with a block zeroed |
//! |---|---|---|---|
//! | a plain log and its head | 1.5 s | 191 MiB | mended or reported |
//! | redb 3 | 3.8 s | 261 MiB | 111 panics, 79 errors or wrong values, 10 whole |
//! | fjall 3 | 1.8 s | 257 MiB | 141 silent losses, most of over a tenth; 58 would not open; 1 whole |
//!
//! A store of that size is all in fjall's journal, as the latest commits of any crawl would be. sled alone also panics or
//! loses records in silence. So it holds what can be built again, and the log holds what cannot.

pub(crate) mod files;
pub(crate) mod frame;
pub(crate) mod head;
pub(crate) mod parity;
#[cfg(test)]
pub(crate) mod simulated;
#[cfg(test)]
mod tests;

use std::io;
use std::ops::RangeInclusive;

use files::{Files, Name};
use frame::{Frame, HEADER, Place, Stretch, sound_length, stretches};
use head::Head;
use parity::{BLOCK, STRIPE};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

/// A commit that finds its segment this long starts the next.
const SEGMENT_SIZE: u32 = 8 << 20;

#[derive(Debug, thiserror::Error)]
pub(crate) enum LogError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("log/{0} {1}")]
    Damaged(Name, &'static str),
}

/// A point between two commits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Position {
    pub(crate) segment: u32,
    pub(crate) offset: u32,
}

pub(crate) struct Log<F> {
    files: F,
    head: Head,
    /// The parity of the last segment's last stripe. It is `None` until any torn tail has been cut off.
    last_parity: Option<Vec<u8>>,
    segment_size: u32,
}

impl<F: Files> Log<F> {
    /// Starts an empty log, in a folder that has none.
    pub(crate) fn create(files: F) -> io::Result<Self> {
        let mut log = Self { files, head: Head::default(), last_parity: None, segment_size: SEGMENT_SIZE };
        log.head.first = 1;
        log.start_segment()?;
        log.files.sync_names().map(|()| log)
    }

    /// Checks that every segment is there to its end, and writes nothing.
    pub(crate) fn open(mut files: F) -> Result<Self, LogError> {
        let mut head =
            Head::read(&mut files)?.ok_or(LogError::Damaged(Name::Head, "is missing or unreadable"))?;
        for segment in head.first..head.last {
            let offset = files.size(Name::Data(segment))?.saturating_sub(HEADER as u64);
            let tail = files.read(Name::Data(segment), offset, HEADER as u64)?;
            if !matches!(Frame::read(&tail, segment, offset as usize), Some((Frame::Seal, _))) {
                return Err(LogError::Damaged(Name::Data(segment), "is missing or has lost its end"));
            }
        }
        let (name, end) = (Name::Data(head.last), head.end as usize);
        let size = files.size(name)? as usize;
        if size < end {
            return Err(LogError::Damaged(name, "is missing or has lost its end"));
        }
        if size > end {
            // Whole commits past the head count: they may have been acknowledged under a slot that is now damaged.
            let (sound, is_sealed) = sound_length(&files.read_all(name)?, head.last);
            head.end = (sound - usize::from(is_sealed) * HEADER).max(end) as u32;
            head.index = None;
        }
        Ok(Self { files, head, last_parity: None, segment_size: SEGMENT_SIZE })
    }

    #[cfg(test)]
    pub(crate) fn with_segment_size(self, segment_size: u32) -> Self {
        Self { segment_size, ..self }
    }

    pub(crate) fn segments(&self) -> RangeInclusive<u32> {
        self.head.first..=self.head.last
    }

    pub(crate) fn size_of(&self, segment: u32) -> io::Result<u64> {
        self.files.size(Name::Data(segment))
    }

    /// See [`Head::index`].
    pub(crate) fn index_checksum(&self) -> Option<u64> {
        self.head.index
    }

    /// A segment, less any torn tail.
    pub(crate) fn read_segment(&mut self, segment: u32) -> io::Result<Vec<u8>> {
        let length = if segment == self.head.last { self.head.end.into() } else { self.size_of(segment)? };
        self.files.read(Name::Data(segment), 0, length)
    }

    /// Where the first commit is, or will be.
    pub(crate) fn start(&self) -> Position {
        Position { segment: self.head.first, offset: 0 }
    }

    /// Where the last commit ends.
    pub(crate) fn end(&self) -> Position {
        Position { segment: self.head.last, offset: self.head.end }
    }

    /// A digest of the bytes just before a position, which tells this log from another. `None` if it lacks them.
    pub(crate) fn digest_before(&mut self, position: Position) -> Option<u64> {
        if !(self.start()..=self.end()).contains(&position) {
            return None;
        }
        let length = position.offset.min(BLOCK as u32);
        let bytes =
            self.files.read(Name::Data(position.segment), (position.offset - length).into(), length.into());
        bytes.ok().map(|bytes| xxh3_64(&bytes))
    }

    /// Gives `each` every frame of a segment that was committed from this position on, in order. It fails at the first
    /// that is damaged.
    pub(crate) fn replay<E: From<LogError>>(
        &mut self,
        Position { segment, offset }: Position,
        mut each: impl FnMut(Frame<'_>, Place) -> Result<(), E>,
    ) -> Result<(), E> {
        for stretch in stretches(&self.read_segment(segment).map_err(LogError::Io)?, segment) {
            match stretch {
                Stretch::Frame(frame, place) if place.offset >= offset => each(frame, place)?,
                Stretch::Gap(gap) if gap.end > offset as usize => {
                    Err(LogError::Damaged(Name::Data(segment), "has bytes that fail their checksum"))?
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The value that was put under `key` at this place, or `None` if that is damaged.
    pub(crate) fn read(&mut self, key: &[u8], place: Place) -> io::Result<Option<Vec<u8>>> {
        let mut bytes =
            self.files.read(Name::Data(place.segment), place.offset.into(), place.length.into())?;
        let frame = Frame::read(&bytes, place.segment, place.offset as usize);
        if !matches!(frame, Some((Frame::Put(found, _), _)) if found == key) {
            return Ok(None);
        }
        bytes.drain(..HEADER + key.len());
        Ok(Some(bytes))
    }

    /// Appends puts and deletes as one commit, and returns their places once they are safe from a power cut.
    ///
    /// After any error the log must be opened again.
    pub(crate) fn commit<'a>(
        &mut self,
        frames: impl IntoIterator<Item = Frame<'a>>,
    ) -> io::Result<Vec<Place>> {
        if self.head.end >= self.segment_size {
            self.roll()?;
        }
        let (mut bytes, Head { last, end, .. }) = (Vec::new(), self.head);
        let places = frames.into_iter().map(|frame| frame.append(&mut bytes, last, end as usize)).collect();
        Frame::Commit.append(&mut bytes, last, end as usize);
        self.append(&bytes)?;
        self.head.index = None;
        self.head.save(&mut self.files).map(|()| places)
    }

    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        let (segment, start) = (self.head.last, self.head.end as usize);
        let end =
            u32::try_from(start + bytes.len()).map_err(|_| io::Error::other("a commit is over 4 GiB"))?;
        let mut parity = self.take_last_parity()?;
        self.files.write(Name::Data(segment), start as u64, bytes)?;
        parity::add(&mut parity, start % STRIPE, bytes);
        self.files.write(Name::Parity(segment), (start / STRIPE * BLOCK) as u64, &parity)?;
        self.files.sync(Name::Data(segment))?;
        parity.drain(..(end as usize / STRIPE - start / STRIPE) * BLOCK);
        (self.head.end, self.last_parity) = (end, Some(parity));
        Ok(())
    }

    /// Before the first write of a run, clears up after the last run and brings the parity up to date.
    fn take_last_parity(&mut self) -> io::Result<Vec<u8>> {
        if let Some(parity) = self.last_parity.take() {
            return Ok(parity);
        }
        let Head { first, last, end, .. } = self.head;
        // A run that was killed may have left writes that are not synced, and that this one is about to build on.
        self.files.sync(Name::Head)?;
        self.files.truncate(Name::Data(last), end.into())?;
        self.files.sync(Name::Data(last))?;
        for stray in self.files.segments()?.into_iter().filter(|segment| !(first..=last).contains(segment)) {
            self.head.save_twice(&mut self.files)?;
            self.remove(stray)?;
        }
        let bytes = self.read_segment(last)?;
        // Parity that was worked out from damaged bytes could no longer mend them.
        let is_sound = sound_length(&bytes, last).0 == bytes.len();
        let mut parity =
            if is_sound { parity::of(&bytes) } else { self.files.read_all(Name::Parity(last))? };
        self.files.write(Name::Parity(last), 0, &parity)?;
        self.files.truncate(Name::Parity(last), parity.len() as u64)?;
        Ok(parity.split_off((end as usize / STRIPE * BLOCK).min(parity.len())))
    }

    /// Seals the last segment, and starts another.
    pub(crate) fn roll(&mut self) -> io::Result<()> {
        let (mut seal, sealed) = (Vec::new(), self.head.last);
        Frame::Seal.append(&mut seal, sealed, self.head.end as usize);
        self.append(&seal)?;
        self.files.sync(Name::Parity(sealed))?;
        [Name::Data(sealed), Name::Parity(sealed)].into_iter().for_each(|name| self.files.close(name));
        self.start_segment()
    }

    fn start_segment(&mut self) -> io::Result<()> {
        let next = self.head.last + 1;
        for name in [Name::Data(next), Name::Parity(next)] {
            self.files.truncate(name, 0)?;
            self.files.sync(name)?;
        }
        self.files.sync_names()?;
        (self.head.last, self.head.end, self.head.index, self.last_parity) =
            (next, 0, None, Some(Vec::new()));
        self.head.save_twice(&mut self.files)
    }

    /// Deletes the first segment, which must be sealed and hold nothing that is still wanted.
    pub(crate) fn drop_first(&mut self) -> io::Result<()> {
        (self.head.first, self.head.index) = (self.head.first + 1, None);
        self.head.save_twice(&mut self.files)?;
        self.remove(self.head.first - 1)
    }

    fn remove(&mut self, segment: u32) -> io::Result<()> {
        self.files.remove(Name::Data(segment)).and_then(|()| self.files.remove(Name::Parity(segment)))
    }

    /// Notes that an index with this checksum, if any, has all that is in the log.
    pub(crate) fn close(mut self, index: Option<u64>) -> io::Result<()> {
        let is_as_it_was_closed = self.last_parity.is_none() && self.head.index.is_some();
        if !is_as_it_was_closed {
            self.take_last_parity()?;
            self.files.sync(Name::Parity(self.head.last))?;
        }
        self.head.index = index;
        self.head.save(&mut self.files)
    }
}
