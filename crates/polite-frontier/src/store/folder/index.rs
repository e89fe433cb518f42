//! The table of hosts, and where in the log every other record is.
//!
//! It lives in sled, which neither syncs all its files nor knows what it has lost. So it is trusted only after a check:
//! of its files, against the checksum that the log noted when they were closed, or after a crash of all its entries,
//! against their digest at its last checkpoint. If it fails that, it is built again from the log.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::Xxh3;

use super::packs::{Changes, Packs, overlay};
use crate::format::codec::encode;
use crate::format::key::{Content, Key};
use crate::store::log::files::or_empty;
use crate::store::log::frame::Place;

/// Seeds the checksum. With another number an index of this layout is not trusted, and so a layout needs no migration.
const LAYOUT: u64 = 2;

/// Where a record is in the log and, for a host, the record itself.
pub(super) struct Listing {
    pub(super) place: Place,
    pub(super) value: Option<Vec<u8>>,
}

#[derive(Default)]
pub(super) struct Index {
    /// With the folder that it is in. On a disk with no room for sled there is none, and all stays in `recent`.
    stored: Option<(Packs, PathBuf)>,
    recent: Changes,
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
    let mut hash = Xxh3::with_seed(LAYOUT);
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
        Ok(Self { stored: Some((Packs::open(folder)?, folder.to_owned())), recent: Changes::new() })
    }

    /// Opens an index, with the note of its last checkpoint. With `checks_entries`, it is `None` unless all are whole.
    pub(super) fn reopen(folder: &Path, checks_entries: bool) -> Option<(Self, Vec<u8>)> {
        let reopen = || {
            let mut packs = Packs::open(folder).ok()?;
            let note = packs.resume().ok()??;
            let is_whole = !checks_entries || packs.is_whole().ok()?;
            is_whole
                .then(|| (Self { stored: Some((packs, folder.to_owned())), recent: Changes::new() }, note))
        };
        // sled may panic at files that a power cut has torn.
        std::panic::catch_unwind(reopen).ok()?
    }

    /// How many changes wait in memory for the next checkpoint.
    pub(super) fn unsaved(&self) -> usize {
        self.recent.len()
    }

    pub(super) fn is_in_memory(&self) -> bool {
        self.stored.is_none()
    }

    pub(super) fn get(&self, key: &[u8]) -> io::Result<Option<Listing>> {
        match (self.recent.get(key), &self.stored) {
            (Some(recent), _) => recent.as_deref().map(decode).transpose(),
            (None, Some((packs, _))) => packs.get(key)?.as_deref().map(decode).transpose(),
            (None, None) => Ok(None),
        }
    }

    pub(super) fn range(
        &self,
        Range { start, end }: Range<Key>,
    ) -> impl Iterator<Item = io::Result<(Key, Listing)>> {
        let recent = self.recent.range(start.0.clone()..end.0.clone());
        let stored = self.stored.as_ref().map(|(packs, _)| packs.from(start.0)).into_iter().flatten();
        let stored = stored.take_while(move |entry| !entry.as_ref().is_ok_and(|(key, _)| *key >= end.0));
        overlay(stored, recent.map(|(key, bytes)| (key.clone(), bytes.clone()))).map(|entry| {
            let (key, bytes) = entry?;
            Ok((Key(key), decode(&bytes)?))
        })
    }

    /// Lists a record or, with `None`, takes it off. Returns where it was before.
    pub(super) fn set(&mut self, key: &[u8], record: Option<(Place, &[u8])>) -> io::Result<Option<Place>> {
        let old = self.get(key)?.map(|listing| listing.place);
        let listing = record.map(|(place, value)| {
            let mut bytes = encode(&place);
            bytes.extend_from_slice(if Content::of_key(key) == Some(Content::Host) { value } else { &[] });
            bytes
        });
        if listing.is_none() && self.is_in_memory() {
            self.recent.remove(key);
        } else {
            self.recent.insert(key.to_vec(), listing);
        }
        Ok(old)
    }

    /// Writes all changes so far to sled, with a note for [`reopen`](Self::reopen).
    pub(super) fn checkpoint(&mut self, note: &[u8]) -> io::Result<()> {
        let Some((packs, _)) = &mut self.stored else { return Ok(()) };
        packs.apply(std::mem::take(&mut self.recent), note)
    }

    /// Returns the checksum of its files, if it has any. A checkpoint must come first.
    pub(super) fn close(self) -> io::Result<Option<u64>> {
        let Some((packs, folder)) = self.stored else { return Ok(None) };
        drop(packs);
        checksum(&folder).map(Some)
    }
}
