//! The files of an output that have been written since they were last synced.

use std::fs::File;
use std::io::{self, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

/// The same error, with the path that it is about.
pub(crate) fn naming(path: &Path, cause: io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("{path:?}: {cause}"))
}

/// Makes it safe from a power cut that this file or folder is there, and any folder on the way to it.
pub(super) fn sync_name(path: &Path) -> io::Result<()> {
    // A folder that we may not read was not made just now.
    let folders = path.canonicalize()?;
    let mut readable = folders.ancestors().skip(1).filter_map(|folder| File::open(folder).ok());
    readable.next().map_or(Ok(()), |parent| parent.sync_all())?;
    readable.for_each(|folder| _ = folder.sync_all());
    Ok(())
}

/// A second handle to a file that is being written.
#[derive(Debug)]
pub(super) struct Watched {
    file: File,
    path: Box<Path>,
    /// Its device and inode.
    identity: (u64, u64),
}

impl Watched {
    /// `None` for a pipe or a terminal, which has nothing to sync.
    pub(super) fn of(file: &File, path: &Path) -> io::Result<Option<Arc<Self>>> {
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Ok(None);
        }
        let identity = (metadata.dev(), metadata.ino());
        Ok(Some(Arc::new(Self { file: file.try_clone()?, path: path.into(), identity })))
    }

    pub(super) fn is_at(&self, path: &Path) -> bool {
        path.metadata().is_ok_and(|there| (there.dev(), there.ino()) == self.identity)
    }

    pub(super) fn is_deleted(&self) -> bool {
        self.file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
    }

    /// The handle that writes shares its position with this one.
    pub(super) fn go_to_the_end(&self) -> io::Result<()> {
        (&self.file).seek(SeekFrom::End(0)).map(drop)
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Unsynced(Arc<Mutex<Vec<Arc<Watched>>>>);

impl Unsynced {
    /// For after a write.
    pub(super) fn note(&self, written: Option<&Arc<Watched>>) {
        // With no other handle to it, nobody syncs.
        let Some(written) = written.filter(|_| Arc::strong_count(&self.0) > 1) else { return };
        let mut files = self.0.lock();
        if !files.last().is_some_and(|last| Arc::ptr_eq(last, written)) {
            files.push(written.clone());
        }
    }

    pub(super) fn syncer(&self) -> impl Fn() -> io::Result<()> + Send + Sync + use<> {
        let files = self.0.clone();
        move || {
            let written = std::mem::take(&mut *files.lock());
            written.iter().try_for_each(|it| it.file.sync_data().map_err(|cause| naming(&it.path, cause)))
        }
    }
}
