//! A state folder's `FORMAT` file, which says what the folder holds and is also its lock.

use std::fmt::Display;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Seek, Write};
use std::path::Path;
use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};
use crate::format::FORMAT;

const NAME: &str = "FORMAT";
const PRODUCT: &str = "polite-frontier";
/// A lock is tried this often, 10 ms apart: a process that is ending, or sled after a drop, frees it soon.
const LOCK_TRIES: u32 = 100;

pub(super) fn error(kind: ErrorKind, path: &Path, what: impl Display) -> Error {
    Error::new(kind, format_args!("state folder {path:?} {what}"))
}

pub(super) fn unusable(path: &Path, cause: io::Error) -> Error {
    error(ErrorKind::Storage, path, format!("cannot be opened for writing: {cause}")).caused_by(cause)
}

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

/// Holds the folder for as long as it lives.
pub(super) struct Marker {
    file: File,
    format: u32,
}

impl Marker {
    /// Makes sure that the folder is ours to use, and changes nothing in one that is not.
    pub(super) fn lock(path: &Path, create: bool) -> Result<Self> {
        let foreign = || {
            error(
                ErrorKind::Foreign,
                path,
                "holds something other than a crawl; choose an empty or new folder",
            )
        };
        let names: Vec<_> = match fs::read_dir(path) {
            Ok(entries) => {
                entries.flatten().map(|entry| entry.file_name()).filter(|name| name != "lost+found").collect()
            }
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Vec::new(),
            Err(cause) => return Err(unusable(path, cause)),
        };
        if names.is_empty() && !create {
            return Err(error(
                ErrorKind::NotFound,
                path,
                "holds no crawl; start one, or choose the folder that does",
            ));
        }
        if !names.is_empty() && !names.iter().any(|name| name == NAME) {
            return Err(foreign());
        }
        let open =
            || File::options().read(true).write(true).create(true).truncate(false).open(path.join(NAME));
        let file = fs::create_dir_all(path).and_then(|()| open()).map_err(|cause| unusable(path, cause))?;
        when_unlocked(path, || match file.try_lock() {
            Ok(()) => Ok(Some(())),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(cause)) => Err(unusable(path, cause)),
        })?;
        let mut text = String::new();
        (&file).take(100).read_to_string(&mut text).map_err(|_| foreign())?;
        match text.strip_prefix(PRODUCT).and_then(|format| format.trim().parse::<u32>().ok()) {
            Some(format @ 1..=FORMAT) => Ok(Self { file, format }),
            Some(newer) if newer > FORMAT => {
                let what = format_args!(
                    "has format {newer}, and this release reads only up to {FORMAT}; upgrade to open it"
                );
                Err(error(ErrorKind::NewerFormat, path, what))
            }
            None if text.is_empty() && names.len() <= 1 => {
                let mut marker = Self { file, format: FORMAT };
                marker.write().map_err(|cause| unusable(path, cause))?;
                Ok(marker)
            }
            _ => Err(foreign()),
        }
    }

    /// Over an earlier format's text this changes one byte, so a crash leaves the one or the other.
    fn write(&mut self) -> io::Result<()> {
        self.file.rewind()?;
        self.file.write_all(format!("{PRODUCT} {FORMAT}\n").as_bytes())?;
        self.file.sync_all()
    }

    /// Shuts out earlier releases, before anything that they cannot read is written.
    pub(super) fn upgrade(&mut self) -> io::Result<()> {
        if self.format < FORMAT {
            self.write()?;
            self.format = FORMAT;
            tracing::warn!(
                "the state has been upgraded to format {FORMAT}, which earlier releases cannot open"
            );
        }
        Ok(())
    }
}
