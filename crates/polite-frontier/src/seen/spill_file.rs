//! A nameless file of pages, for the marks that do not fit in memory.
//!
//! It is no part of the state: the store has every mark too, and the file goes when the process does. It is read
//! without waiting for a task, so it is fast for as long as the system's file cache holds it.

use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::OnceLock;

use parking_lot::Mutex;

use crate::error::{Error, ErrorKind, Result};

pub(super) const PAGE: usize = 4096;

#[derive(Debug, Default)]
struct Numbers {
    end: u32,
    free: Vec<u32>,
}

#[derive(Debug)]
pub(crate) struct SpillFile {
    folder: PathBuf,
    /// Made when the first page is written.
    file: Mutex<Option<File>>,
    numbers: Mutex<Numbers>,
    failure: OnceLock<Error>,
}

#[cfg(unix)]
use std::os::unix::fs::FileExt;

#[cfg(not(unix))]
trait FileExt: io::Read + io::Write + io::Seek {
    fn read_exact_at(&mut self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        self.seek(io::SeekFrom::Start(offset)).and_then(|_| self.read_exact(bytes))
    }

    fn write_all_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.seek(io::SeekFrom::Start(offset)).and_then(|_| self.write_all(bytes))
    }
}

#[cfg(not(unix))]
impl FileExt for File {}

impl SpillFile {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, file: Mutex::default(), numbers: Mutex::default(), failure: OnceLock::new() }
    }

    /// Fails if any read or write has. What was decided since then may be wrong, and must not be saved.
    pub(crate) fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |failure| Err(failure.clone()))
    }

    pub(crate) fn is_used(&self) -> bool {
        let numbers = self.numbers.lock();
        numbers.end as usize > numbers.free.len()
    }

    pub(super) fn allocate(&self) -> u32 {
        let numbers = &mut *self.numbers.lock();
        numbers.free.pop().unwrap_or_else(|| {
            numbers.end += 1;
            numbers.end - 1
        })
    }

    pub(super) fn free(&self, pages: impl Iterator<Item = u32>) {
        self.numbers.lock().free.extend(pages);
    }

    /// Reads a part of a page.
    pub(super) fn read(&self, page: u32, offset: usize, bytes: &mut [u8]) {
        self.access(|file| file.read_exact_at(bytes, u64::from(page) * PAGE as u64 + offset as u64));
    }

    pub(super) fn write(&self, page: u32, bytes: &[u8; PAGE]) {
        self.access(|file| file.write_all_at(bytes, u64::from(page) * PAGE as u64));
    }

    fn access(&self, act: impl FnOnce(&mut File) -> io::Result<()>) {
        let acted = match &mut *self.file.lock() {
            Some(file) => act(file),
            none => tempfile::tempfile_in(&self.folder).and_then(|file| act(none.insert(file))),
        };
        if let Err(cause) = acted {
            let why = format_args!(
                "the seen URLs that do not fit in memory cannot be kept in {:?}: {cause}; all that was \
                 acknowledged is safe, so make room there and start again",
                self.folder
            );
            let _ = self.failure.set(Error::new(ErrorKind::Storage, why));
        }
    }
}
