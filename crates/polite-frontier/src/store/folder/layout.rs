//! What a state folder holds, and putting a new log in place.

use std::path::Path;
use std::{fs, io};

use crate::format::key::Key;
use crate::store::log::Log;
use crate::store::log::files::{FilesOnDisk, or_empty, sync_folder};
use crate::store::log::frame::Frame;

pub(crate) const LOG: &str = "log";
pub(crate) const INDEX: &str = "index";
/// The sled database that was all of format 1.
pub(crate) const FORMAT_1: &str = "db";
/// A log that is being built, and counts for nothing until it is renamed.
pub(crate) const DRAFT: &str = "log.new";

pub(crate) struct Draft<'a> {
    folder: &'a Path,
    log: Log<FilesOnDisk>,
}

impl<'a> Draft<'a> {
    pub(crate) fn begin(folder: &'a Path) -> io::Result<Self> {
        or_empty(fs::remove_dir_all(folder.join(DRAFT)))?;
        fs::create_dir(folder.join(DRAFT))?;
        Ok(Self { folder, log: Log::create(FilesOnDisk::new(folder.join(DRAFT)))? })
    }

    /// The values are in their envelopes.
    pub(crate) fn put<'b>(
        &mut self,
        records: impl Iterator<Item = (&'b Key, &'b Vec<u8>)>,
    ) -> io::Result<()> {
        self.log.commit(records.map(|(key, value)| Frame::Put(&key.0, value))).map(drop)
    }

    /// Makes it the folder's log, once `clear_the_way` has dealt with any that is there.
    pub(crate) fn install(self, clear_the_way: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
        self.log.close(None)?;
        clear_the_way()?;
        fs::rename(self.folder.join(DRAFT), self.folder.join(LOG))?;
        sync_folder(self.folder)
    }
}
