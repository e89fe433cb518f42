//! The table of hosts, and where in the log every other record is.
//!
//! It lives in sled, which neither syncs all its files nor knows what it has lost. So sled's files are trusted only if
//! their checksum is the one that the log noted when they were closed. Otherwise they are built again from the log.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3;

use crate::format::codec::encode;
use crate::format::key::{Content, Key};
use crate::store::log::files::or_empty;
use crate::store::log::frame::Place;

/// The scheduler keeps what it needs, so sled's cache has only to hold the tree's upper levels.
const CACHE: u64 = 4 << 20;
/// sled frees old pages through crossbeam's epochs, which would let them pile up if nobody asked.
const WRITES_BETWEEN_COLLECTIONS: u32 = 64;

/// Where a record is in the log and, for a host, the record itself.
pub(super) struct Listing {
    pub(super) place: Place,
    pub(super) value: Option<Vec<u8>>,
}

type Listings<'a> = Box<dyn Iterator<Item = io::Result<(Key, Listing)>> + 'a>;

pub(super) enum Index {
    Sled {
        db: sled::Db,
        folder: PathBuf,
        writes: u32,
    },
    /// For a disk with no room for sled.
    Memory(BTreeMap<Vec<u8>, Vec<u8>>),
}

pub(super) fn open_sled(folder: &Path) -> sled::Result<sled::Db> {
    sled::Config::new().path(folder).cache_capacity(CACHE).flush_every_ms(None).open()
}

/// Every file in a folder and below it, in order.
pub(crate) fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in or_empty(fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>))? {
        files.extend(if entry.file_type()?.is_dir() { files_in(&entry.path())? } else { vec![entry.path()] });
    }
    files.sort();
    Ok(files)
}

/// Of the names and bytes of all files in a folder.
pub(super) fn checksum(folder: &Path) -> io::Result<u64> {
    let mut hash = Xxh3::new();
    for path in files_in(folder)? {
        hash.update(path.strip_prefix(folder).unwrap_or(&path).as_os_str().as_encoded_bytes());
        let mut file = BufReader::with_capacity(256 << 10, File::open(&path)?);
        while let bytes @ [_, ..] = file.fill_buf()? {
            let length = bytes.len();
            hash.update(bytes);
            file.consume(length);
        }
    }
    Ok(hash.digest())
}

fn decode(bytes: &[u8]) -> io::Result<Listing> {
    let (place, value) = postcard::take_from_bytes(bytes).map_err(io::Error::other)?;
    Ok(Listing { place, value: (!value.is_empty()).then(|| value.to_vec()) })
}

impl Index {
    pub(super) fn open(folder: &Path) -> io::Result<Self> {
        Ok(Self::Sled { db: open_sled(folder)?, folder: folder.to_owned(), writes: 0 })
    }

    pub(super) fn get(&self, key: &[u8]) -> io::Result<Option<Listing>> {
        match self {
            Self::Sled { db, .. } => db.get(key)?.as_deref().map(decode).transpose(),
            Self::Memory(map) => map.get(key).map(|bytes| decode(bytes)).transpose(),
        }
    }

    pub(super) fn range(&self, Range { start, end }: Range<Key>) -> Listings<'_> {
        let listing = |key: &[u8], bytes: &[u8]| Ok((Key(key.to_vec()), decode(bytes)?));
        match self {
            Self::Sled { db, .. } => Box::new(db.range(start.0..end.0).map(move |pair| {
                let (key, bytes) = pair?;
                listing(&key, &bytes)
            })),
            Self::Memory(map) => {
                Box::new(map.range(start.0..end.0).map(move |(key, bytes)| listing(key, bytes)))
            }
        }
    }

    /// Lists a record or, with `None`, takes it off. Returns where it was before.
    pub(super) fn set(&mut self, key: &[u8], record: Option<(Place, &[u8])>) -> io::Result<Option<Place>> {
        let listing = record.map(|(place, value)| {
            let mut bytes = encode(&place);
            bytes.extend_from_slice(if Content::of_key(key) == Some(Content::Host) { value } else { &[] });
            bytes
        });
        let place = |bytes: &[u8]| postcard::from_bytes(bytes).ok();
        match (self, listing) {
            (Self::Sled { db, writes, .. }, listing) => {
                let old = listing.map_or_else(|| db.remove(key), |bytes| db.insert(key, bytes))?;
                *writes = writes.wrapping_add(1);
                if writes.is_multiple_of(WRITES_BETWEEN_COLLECTIONS) {
                    crossbeam_epoch::pin().flush();
                }
                Ok(old.as_deref().and_then(place))
            }
            (Self::Memory(map), Some(bytes)) => {
                Ok(map.insert(key.to_vec(), bytes).as_deref().and_then(place))
            }
            (Self::Memory(map), None) => Ok(map.remove(key).as_deref().and_then(place)),
        }
    }

    /// Bytes of the caller's own, which are kept under the empty key. Taking them leaves only listings.
    pub(super) fn take_note(&mut self) -> io::Result<Option<Vec<u8>>> {
        match self {
            Self::Sled { db, .. } => Ok(db.remove([])?.map(|bytes| bytes.to_vec())),
            Self::Memory(_) => Ok(None),
        }
    }

    /// Returns the checksum of its files, if it has any.
    pub(super) fn close(self, note: Vec<u8>) -> io::Result<Option<u64>> {
        let Self::Sled { db, folder, .. } = self else { return Ok(None) };
        db.insert([], note)?;
        db.flush()?;
        drop(db);
        checksum(&folder).map(Some)
    }
}
