//! A state folder's `FORMAT` file, which says what the folder holds and is also its lock.

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use super::failure::{error, unusable};
use super::layout::{DRAFT, Draft, LOG};
use crate::error::{Error, ErrorKind, Result};
use crate::format::FORMAT;
use crate::store::log::files::{FilesOnDisk, or_empty, sync_folder};
use crate::store::log::head::Head;

const NAME: &str = "FORMAT";
const PRODUCT: &str = "polite-frontier";
/// A lock is tried this often, 10 ms apart: a process that is ending, or sled after a drop, frees it soon.
const LOCK_TRIES: u32 = 100;

/// Retries for as long as `attempt` finds the lock taken.
pub(super) fn when_unlocked<T>(path: &Path, mut attempt: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    for _ in 0..LOCK_TRIES {
        if let Some(locked) = attempt()? {
            return Ok(locked);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Err(error(
        ErrorKind::InUse,
        path,
        "is in use by another process; stop that crawl or choose another folder",
    ))
}

fn head_of_log(path: &Path) -> Option<Head> {
    Head::read(&mut FilesOnDisk::new(path.join(LOG))).ok().flatten()
}

fn foreign(path: &Path) -> Error {
    let what = match head_of_log(path) {
        Some(_) => "holds a crawl whose FORMAT file is damaged; `frontier check --repair` mends that",
        None => "holds something other than a crawl; choose an empty or new folder",
    };
    error(ErrorKind::Foreign, path, what)
}

fn names_in(path: &Path) -> Result<Vec<OsString>> {
    let names = fs::read_dir(path).map(|entries| entries.flatten().map(|entry| entry.file_name()));
    or_empty(names.map(|names| names.filter(|name| name != "lost+found").collect()))
        .map_err(|cause| unusable(path, cause))
}

/// Lets only a folder's owner into it. It fails on a file system that has no permissions.
#[cfg(unix)]
fn make_private(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, std::os::unix::fs::PermissionsExt::from_mode(0o700))
}

#[cfg(not(unix))]
fn make_private(_: &Path) -> io::Result<()> {
    Ok(())
}

/// Holds the folder for as long as it lives.
pub(crate) struct Marker {
    file: File,
    /// 0 if the file does not say.
    format: u32,
}

impl Marker {
    /// Makes sure that the folder is ours to use, and changes nothing in one that is not.
    pub(crate) fn lock(path: &Path, create: bool) -> Result<Self> {
        let names = names_in(path)?;
        if names.is_empty() && !create {
            return Err(error(
                ErrorKind::NotFound,
                path,
                "holds no crawl; start one, or choose the folder that does",
            ));
        }
        if !names.is_empty() && !names.iter().any(|name| name == NAME) {
            return Err(foreign(path));
        }
        let mut marker = Self::lock_file(path)?;
        if marker.format == 0 {
            if !marker.is_of_a_new_folder(path)? {
                return Err(foreign(path));
            }
            marker.set_up(path).map_err(|cause| unusable(path, cause))?;
        }
        Ok(marker)
    }

    /// As [`lock`](Self::lock), but takes a folder with a log for ours whatever has become of its `FORMAT` file.
    pub(crate) fn lock_to_repair(path: &Path) -> Result<Self> {
        if head_of_log(path).is_some() { Self::lock_file(path) } else { Self::lock(path, false) }
    }

    fn lock_file(path: &Path) -> Result<Self> {
        let open =
            || File::options().read(true).write(true).create(true).truncate(false).open(path.join(NAME));
        let file = fs::create_dir_all(path).and_then(|()| open()).map_err(|cause| unusable(path, cause))?;
        when_unlocked(path, || match file.try_lock() {
            Ok(()) => Ok(Some(())),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(unusable(path, cause)),
        })?;
        let mut bytes = Vec::new();
        (&file).take(100).read_to_end(&mut bytes).map_err(|cause| unusable(path, cause))?;
        let text = String::from_utf8_lossy(&bytes);
        match text.strip_prefix(PRODUCT).and_then(|format| format.trim().parse().ok()).unwrap_or(0) {
            format @ ..=FORMAT => Ok(Self { file, format }),
            newer => {
                let what = format_args!(
                    "has format {newer}, and this release reads only up to {FORMAT}; upgrade to open it"
                );
                Err(error(ErrorKind::NewerFormat, path, what))
            }
        }
    }

    /// Whether the folder has no more than [`set_up`](Self::set_up) leaves if it is stopped.
    fn is_of_a_new_folder(&self, path: &Path) -> Result<bool> {
        let has_an_empty_log = head_of_log(path).is_some_and(|head| (head.last, head.end) == (1, 0));
        let is_ours = |name: &OsString| name == NAME || name == DRAFT || name == LOG && has_an_empty_log;
        Ok(self.file.metadata().is_ok_and(|file| file.len() == 0) && names_in(path)?.iter().all(is_ours))
    }

    /// The text comes last, so a folder that has it and no log has lost its log.
    fn set_up(&mut self, path: &Path) -> io::Result<()> {
        // A folder that someone else has made for us may not be ours to change. The log, which has the URLs, is.
        let _ = make_private(path);
        sync_folder(path)?;
        Draft::begin(path)?.install(|| or_empty(fs::remove_dir_all(path.join(LOG))))?;
        let _ = make_private(&path.join(LOG));
        // Any of these may have been made just now. One that we may not read was not.
        path.canonicalize()?.ancestors().skip(1).for_each(|folder| _ = sync_folder(folder));
        self.upgrade()
    }

    pub(crate) fn format(&self) -> u32 {
        self.format
    }

    /// Shuts out earlier releases. Over an earlier format's text this changes one byte, so a crash leaves the one or
    /// the other.
    pub(crate) fn upgrade(&mut self) -> io::Result<()> {
        if self.format < FORMAT {
            let text = format!("{PRODUCT} {FORMAT}\n");
            self.file.rewind()?;
            self.file.write_all(text.as_bytes())?;
            self.file.set_len(text.len() as u64)?;
            self.file.sync_all()?;
            self.format = FORMAT;
        }
        Ok(())
    }
}
