//! The files of a log. Nothing that is written to them is safe from a power cut until it is synced.

use std::collections::btree_map::{BTreeMap, Entry};
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Name {
    Head,
    /// A segment, by its number, and its parity.
    Data(u32),
    Parity(u32),
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Head => f.write_str("HEAD"),
            Self::Data(number) => write!(f, "{number:08}.data"),
            Self::Parity(number) => write!(f, "{number:08}.parity"),
        }
    }
}

pub(crate) trait Files {
    /// The numbers of the segments that have a file of either kind, in order.
    fn segments(&self) -> io::Result<Vec<u32>>;

    /// A file that is missing is empty.
    fn size(&self, name: Name) -> io::Result<u64>;

    /// Fewer bytes, if the file ends first.
    fn read(&mut self, name: Name, offset: u64, length: u64) -> io::Result<Vec<u8>>;

    /// These two make the file if need be.
    fn write(&mut self, name: Name, offset: u64, bytes: &[u8]) -> io::Result<()>;

    fn truncate(&mut self, name: Name, length: u64) -> io::Result<()>;

    fn remove(&mut self, name: Name) -> io::Result<()>;

    fn sync(&mut self, name: Name) -> io::Result<()>;

    /// Syncs which files there are.
    fn sync_names(&mut self) -> io::Result<()>;

    /// Lets go of a file that has had its last write and sync.
    fn close(&mut self, _name: Name) {}

    fn read_all(&mut self, name: Name) -> io::Result<Vec<u8>> {
        self.read(name, 0, self.size(name)?)
    }
}

pub(crate) fn sync_folder(path: &Path) -> io::Result<()> {
    if cfg!(unix) { File::open(path)?.sync_all() } else { Ok(()) }
}

/// Takes a file that is missing for one that is empty.
pub(crate) fn or_empty<T: Default>(result: io::Result<T>) -> io::Result<T> {
    result
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(T::default()) } else { Err(error) })
}

pub(crate) struct FilesOnDisk {
    folder: PathBuf,
    /// They stay open, since only a sync through the same handle is sure to hear of a failed write.
    written: BTreeMap<Name, File>,
    last_read: Option<(Name, File)>,
}

impl FilesOnDisk {
    pub(crate) fn new(folder: PathBuf) -> Self {
        Self { folder, written: BTreeMap::new(), last_read: None }
    }

    pub(crate) fn path(&self, name: Name) -> PathBuf {
        self.folder.join(name.to_string())
    }

    fn writer(&mut self, name: Name) -> io::Result<&mut File> {
        let path = self.path(name);
        Ok(match self.written.entry(name) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(slot) => {
                slot.insert(File::options().write(true).create(true).truncate(false).open(path)?)
            }
        })
    }

    fn read_existing(&mut self, name: Name, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let open = self.last_read.take().filter(|(open, _)| *open == name);
        let open = open.map_or_else(|| File::open(self.path(name)).map(|file| (name, file)), Ok)?;
        let ((_, file), mut bytes) = (self.last_read.insert(open), Vec::new());
        bytes.try_reserve_exact(length as usize)?;
        file.seek(SeekFrom::Start(offset))?;
        file.take(length).read_to_end(&mut bytes).map(|_| bytes)
    }
}

impl Files for FilesOnDisk {
    fn segments(&self) -> io::Result<Vec<u32>> {
        let entries = or_empty(fs::read_dir(&self.folder).and_then(Iterator::collect::<io::Result<Vec<_>>>))?;
        let number = |entry: &fs::DirEntry| {
            let name = entry.file_name().into_string().ok()?;
            name.strip_suffix(".data").or(name.strip_suffix(".parity"))?.parse().ok()
        };
        let mut numbers: Vec<u32> = entries.iter().filter_map(number).collect();
        numbers.sort_unstable();
        numbers.dedup();
        Ok(numbers)
    }

    fn size(&self, name: Name) -> io::Result<u64> {
        or_empty(fs::metadata(self.path(name)).map(|file| file.len()))
    }

    fn read(&mut self, name: Name, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        or_empty(self.read_existing(name, offset, length))
    }

    fn write(&mut self, name: Name, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let file = self.writer(name)?;
        file.seek(SeekFrom::Start(offset))?;
        file.write_all(bytes)
    }

    fn truncate(&mut self, name: Name, length: u64) -> io::Result<()> {
        self.writer(name)?.set_len(length)
    }

    fn remove(&mut self, name: Name) -> io::Result<()> {
        self.close(name);
        or_empty(fs::remove_file(self.path(name)))
    }

    fn sync(&mut self, name: Name) -> io::Result<()> {
        self.writer(name)?.sync_data()
    }

    fn sync_names(&mut self) -> io::Result<()> {
        sync_folder(&self.folder)
    }

    fn close(&mut self, name: Name) {
        self.written.remove(&name);
        self.last_read.take_if(|(open, _)| *open == name);
    }
}
