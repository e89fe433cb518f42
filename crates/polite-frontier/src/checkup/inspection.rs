//! Going through a log's files, and mending them by their parity.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use crate::format::key::Key;
use crate::store::folder::layout::LOG;
use crate::store::log::files::{Files, FilesOnDisk, Name, or_empty, sync_folder};
use crate::store::log::frame::{Frame, Stretch, sound_length, stretches};
use crate::store::log::head::Head;
use crate::store::log::parity;

#[derive(Clone, Copy, PartialEq)]
enum Condition {
    Sound,
    Mendable,
    BeyondMending,
}

pub(super) struct Inspection {
    files: FilesOnDisk,
    head: Option<Head>,
    segments: Vec<(u32, Condition)>,
}

impl Inspection {
    pub(super) fn of(folder: &Path) -> io::Result<Self> {
        let mut files = FilesOnDisk::new(folder.join(LOG));
        let head = Head::read(&mut files)?;
        let numbers = head.map_or_else(|| files.segments(), |head| Ok((head.first..=head.last).collect()))?;
        let mut inspection = Self { files, head, segments: Vec::new() };
        for segment in numbers {
            let (_, condition) = inspection.read(segment)?;
            inspection.segments.push((segment, condition));
        }
        Ok(inspection)
    }

    /// How many of these bytes count, if they have all that the segment must have.
    fn whole_length(&self, bytes: &[u8], segment: u32) -> Option<usize> {
        let (sound, is_sealed) = sound_length(bytes, segment);
        let is_whole = match self.head {
            Some(head) if segment == head.last => sound >= head.end as usize,
            Some(_) => is_sealed && sound == bytes.len(),
            None => sound == bytes.len(),
        };
        is_whole.then_some(sound)
    }

    /// A segment at its best.
    fn read(&mut self, segment: u32) -> io::Result<(Vec<u8>, Condition)> {
        let (mut bytes, mut condition) = (self.files.read_all(Name::Data(segment))?, Condition::Sound);
        if self.whole_length(&bytes, segment).is_none() {
            parity::mend(&mut bytes, segment, self.files.read_all(Name::Parity(segment))?);
            condition = Condition::Mendable;
        }
        let Some(length) = self.whole_length(&bytes, segment) else {
            return Ok((bytes, Condition::BeyondMending));
        };
        bytes.truncate(length);
        Ok((bytes, condition))
    }

    pub(super) fn damage(&self) -> impl Iterator<Item = String> {
        let head = self.head.is_none().then(|| {
            format!("{LOG}/{} is missing or unreadable, so the log may have lost its end", Name::Head)
        });
        head.into_iter().chain(self.segments.iter().filter_map(|&(segment, condition)| match condition {
            Condition::Sound => None,
            Condition::Mendable => {
                Some(format!("{LOG}/{} is damaged, and its parity has all that it lost", Name::Data(segment)))
            }
            Condition::BeyondMending => {
                Some(format!("{LOG}/{} has lost more than its parity can mend", Name::Data(segment)))
            }
        }))
    }

    pub(super) fn has_losses(&self) -> bool {
        self.head.is_none()
            || self.segments.iter().any(|&(_, condition)| condition == Condition::BeyondMending)
    }

    /// Writes the mended bytes over each segment that needs it, once it has been copied to `originals`. Only the
    /// damaged bytes change, so a crash makes nothing worse.
    pub(super) fn mend(&mut self, originals: &Path) -> io::Result<()> {
        for (segment, _) in
            self.segments.clone().into_iter().filter(|&(_, condition)| condition == Condition::Mendable)
        {
            let (name, (bytes, _)) = (Name::Data(segment), self.read(segment)?);
            let copy = originals.join(name.to_string());
            or_empty(fs::copy(self.files.path(name), &copy).and_then(|_| fs::File::open(&copy)?.sync_all()))?;
            sync_folder(originals)?;
            self.files.write(name, 0, &bytes)?;
            self.files.truncate(name, bytes.len() as u64)?;
            self.files.sync(name)?;
        }
        self.files.sync_names()
    }

    /// The newest value of each key, among the frames that can be read.
    pub(super) fn readable_records(&mut self) -> io::Result<BTreeMap<Key, Vec<u8>>> {
        let mut records = BTreeMap::new();
        for (segment, _) in self.segments.clone() {
            let (bytes, _) = self.read(segment)?;
            let frames = stretches(&bytes, segment)
                .filter_map(|it| if let Stretch::Frame(frame, _) = it { Some(frame) } else { None });
            let frames: Vec<_> = frames.collect();
            // A commit that has lost its end may have lost what was to take the place of what it deletes.
            let committed = frames.iter().rposition(|&frame| frame == Frame::Commit).unwrap_or(0);
            for (place, frame) in frames.into_iter().enumerate() {
                match frame {
                    Frame::Put(key, value) => drop(records.insert(Key(key.to_vec()), value.to_vec())),
                    Frame::Delete(key) if place < committed => drop(records.remove(&Key(key.to_vec()))),
                    Frame::Delete(_) | Frame::Commit | Frame::Seal => {}
                }
            }
        }
        Ok(records)
    }
}
