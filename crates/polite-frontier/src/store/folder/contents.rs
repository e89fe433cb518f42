//! What an open folder holds, in either format, on the folder's own thread.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::{fs, io};

use super::failure::{damaged, failed};
use super::format_1::Format1;
use super::layout::{FORMAT_1, LOG};
use super::marker::{Marker, when_unlocked};
use super::records::Records;
use crate::error::{Error, Result};
use crate::format::key::Key;
use crate::store::batch::Batch;
use crate::store::interface::Page;
use crate::store::log::LogError;
use crate::store::log::files::or_empty;
use crate::store::log::frame::Frame;

enum Format {
    First(Format1),
    Current(Box<Records>),
    /// A write has failed, and the index may be behind the log.
    Failed(Error),
}

pub(super) struct Contents {
    format: Format,
    path: Arc<Path>,
    /// Last, so that the lock is held until all else is closed.
    marker: Marker,
}

fn open_records(path: &Path) -> Result<Format> {
    match Records::open(path) {
        Ok(records) => {
            // A migration ends with this, so one that was stopped just short is ended now.
            or_empty(fs::remove_dir_all(path.join(FORMAT_1))).map_err(|cause| failed(path, cause))?;
            Ok(Format::Current(Box::new(records)))
        }
        Err(LogError::Io(cause)) => Err(failed(path, cause)),
        Err(damage) => Err(damaged(path, damage)),
    }
}

/// Whether the folder's records are those of its sled database.
pub(crate) fn is_in_format_1(path: &Path, marker: &Marker) -> bool {
    path.join(FORMAT_1).exists() && (marker.format() <= 1 || !path.join(LOG).exists())
}

impl Contents {
    pub(super) fn open(path: Arc<Path>, create: bool) -> Result<Self> {
        let marker = Marker::lock(&path, create)?;
        let format = if is_in_format_1(&path, &marker) {
            Format::First(when_unlocked(&path, || {
                Format1::open(&path.join(FORMAT_1)).map_err(|cause| failed(&path, cause))
            })?)
        } else {
            open_records(&path)?
        };
        Ok(Self { format, path, marker })
    }

    fn read<T>(
        &mut self,
        first: impl FnOnce(&Format1) -> io::Result<T>,
        current: impl FnOnce(&mut Records) -> io::Result<T>,
    ) -> Result<T> {
        let read = match &mut self.format {
            Format::First(database) => first(database),
            Format::Current(records) => current(records),
            Format::Failed(error) => return Err(error.clone()),
        };
        read.map_err(|cause| failed(&self.path, cause))
    }

    pub(super) fn get(&mut self, key: &Key) -> Result<Option<Vec<u8>>> {
        self.read(|database| database.get(key), |records| records.get(key))
    }

    pub(super) fn scan(&mut self, range: Range<Key>) -> Result<Page> {
        self.read(|database| database.scan(range.clone()), |records| records.scan(range.clone()))
    }

    /// After a failure here, every later call fails too.
    fn write<T>(&mut self, write: impl FnOnce(&mut Records) -> io::Result<T>) -> Result<T> {
        let written =
            self.migrate().and_then(|()| self.read(|_| Err(io::ErrorKind::Unsupported.into()), write));
        written.inspect_err(|error| self.format = Format::Failed(error.clone()))
    }

    fn migrate(&mut self) -> Result<()> {
        let fail = |cause| failed(&self.path, cause);
        if let Format::First(database) = &self.format {
            database
                .copy_to_log(&self.path, &self.path.join(FORMAT_1))
                .and_then(|()| self.marker.upgrade())
                .map_err(fail)?;
            // This closes the database, which is about to be deleted.
            self.format = Format::Failed(Error::closed());
            self.format = open_records(&self.path)?;
        }
        self.marker.upgrade().map_err(fail)
    }

    /// Calls `acknowledge` as soon as the batch is safe, or has failed, and only then brings the index up to date.
    pub(super) fn commit(&mut self, batch: &Batch, acknowledge: impl FnOnce(Result<()>)) {
        let frames: Vec<Frame<'_>> = batch.frames().collect();
        match self.write(|records| records.append(&frames)) {
            Ok(places) => {
                acknowledge(Ok(()));
                let _ = self.write(|records| records.list(&frames, places));
            }
            Err(error) => acknowledge(Err(error)),
        }
    }

    /// Gives back some space if that is due, and returns whether it was.
    pub(super) fn tidy(&mut self) -> bool {
        let tidied = self.read(|_| Ok(false), Records::tidy);
        tidied.inspect_err(|error| self.format = Format::Failed(error.clone())).unwrap_or(false)
    }

    pub(super) fn close(self) -> Result<()> {
        match self.format {
            Format::First(_) => Ok(()),
            Format::Current(records) => records.close().map_err(|cause| failed(&self.path, cause)),
            Format::Failed(error) => Err(error),
        }
    }
}
