//! The table of hosts, and where in the log every other record is.
//!
//! It lives in sled, which neither syncs all its files nor knows what it has lost. So sled's files are trusted only if
//! their checksum is the one that the log noted when they were closed. Otherwise they are built again from the log.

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
const LAYOUT: u64 = 1;
/// So many changes wait in memory, so that neighbours are written to sled together.
const CHANGES_AT_ONCE: usize = if cfg!(test) { 16 } else { 8192 };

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
        if let Some((packs, _)) = &mut self.stored
            && self.recent.len() >= CHANGES_AT_ONCE
        {
            packs.apply(std::mem::take(&mut self.recent))?;
        }
        Ok(old)
    }

    /// The bytes that it was closed with. This must come before any other call.
    pub(super) fn take_note(&mut self) -> io::Result<Option<Vec<u8>>> {
        self.stored.as_mut().map_or(Ok(None), |(packs, _)| packs.take_note())
    }

    /// Returns the checksum of its files, if it has any.
    pub(super) fn close(self, note: Vec<u8>) -> io::Result<Option<u64>> {
        let Some((mut packs, folder)) = self.stored else { return Ok(None) };
        packs.apply(self.recent)?;
        packs.close(note)?;
        checksum(&folder).map(Some)
    }
}
