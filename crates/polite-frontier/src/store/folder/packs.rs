//! A sorted map in sled, with many entries packed into each of sled's values.
//!
//! sled spends some hundred bytes of disk on a key, and time at each opening for every few keys. A *pack* is a run of
//! neighbouring entries, stored under the key of its last. Each key in it is cut to what the one before does not share.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::format::codec::append;

/// sled reads up to 16 values at once, so larger packs would make a single lookup slow.
const PACK_SIZE: usize = 2048;
/// The scheduler keeps what it needs, so sled's cache has only to hold the tree's upper levels.
const CACHE: u64 = 4 << 20;

/// New values by their keys. `None` removes a key.
pub(super) type Changes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;
pub(super) type Pair = (Vec<u8>, Vec<u8>);

#[derive(Serialize, Deserialize)]
struct Packed<'a> {
    /// How many bytes at the start of its key are those of the key before.
    shared: usize,
    #[serde(with = "serde_bytes")]
    rest_of_key: &'a [u8],
    #[serde(with = "serde_bytes")]
    value: &'a [u8],
}

/// Goes through a pack's entries in order.
struct Unpacker<'a> {
    rest: &'a [u8],
    key: Vec<u8>,
}

impl<'a> Unpacker<'a> {
    fn new(pack: &'a [u8]) -> Self {
        Self { rest: pack, key: Vec::new() }
    }

    fn next(&mut self) -> io::Result<Option<(&[u8], &'a [u8])>> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        let (entry, rest) = postcard::take_from_bytes::<Packed<'_>>(self.rest).map_err(io::Error::other)?;
        self.rest = rest;
        self.key.truncate(entry.shared);
        self.key.extend_from_slice(entry.rest_of_key);
        Ok(Some((&self.key, entry.value)))
    }
}

fn unpack(pack: &[u8]) -> io::Result<Vec<Pair>> {
    let (mut unpacker, mut pairs) = (Unpacker::new(pack), Vec::new());
    while let Some((key, value)) = unpacker.next()? {
        pairs.push((key.to_vec(), value.to_vec()));
    }
    Ok(pairs)
}

/// Packs entries that are in order. Returns each pack with its last key. All but the last are about equally full.
fn pack(entries: &[Pair]) -> Vec<(&[u8], Vec<u8>)> {
    let shared_by = |a: &[u8], b: &[u8]| a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let size_after =
        |[(before, _), (key, value)]: &[Pair; 2]| key.len() - shared_by(before, key) + value.len() + 3;
    let total = entries.array_windows().map(size_after).sum::<usize>() + 1;
    let size = total / total.div_ceil(PACK_SIZE) + PACK_SIZE / 8;
    let mut packs: Vec<(&[u8], Vec<u8>)> = Vec::new();
    for (key, value) in entries {
        let (last_key, mut bytes) = packs.pop_if(|(_, bytes)| bytes.len() < size).unwrap_or_default();
        let shared = shared_by(last_key, key);
        append(&mut bytes, &Packed { shared, rest_of_key: &key[shared..], value });
        packs.push((key, bytes));
    }
    packs
}

/// The entries of `old` as `changes` leaves them. Both are in order, and so is the result.
pub(super) fn overlay(
    old: impl Iterator<Item = io::Result<Pair>>,
    changes: impl Iterator<Item = (Vec<u8>, Option<Vec<u8>>)>,
) -> impl Iterator<Item = io::Result<Pair>> {
    let (mut old, mut changes) = (old.peekable(), changes.peekable());
    std::iter::from_fn(move || {
        while let Some((key, _)) = changes.peek() {
            if let Some(earlier) = old.next_if(|old| !old.as_ref().is_ok_and(|(other, _)| other >= key)) {
                return Some(earlier);
            }
            old.next_if(|old| old.as_ref().is_ok_and(|(other, _)| other == key));
            if let Some((key, Some(value))) = changes.next() {
                return Some(Ok((key, value)));
            }
        }
        old.next()
    })
}

pub(super) fn open_sled(folder: &Path) -> sled::Result<sled::Db> {
    sled::Config::new().path(folder).cache_capacity(CACHE).flush_every_ms(None).open()
}

fn digest_of(key: &[u8], value: &[u8]) -> u64 {
    xxh3_64_with_seed(value, xxh3_64(key))
}

/// No key may be empty: that one has the digest of all packs, and the caller's note.
pub(super) struct Packs {
    database: sled::Db,
    /// The exclusive or of every pack's digest.
    digest: u64,
}

impl Packs {
    pub(super) fn open(folder: &Path) -> io::Result<Self> {
        Ok(Self { database: open_sled(folder)?, digest: 0 })
    }

    /// The note of the last [`apply`](Self::apply) that sled has kept. This must come before any other call.
    pub(super) fn resume(&mut self) -> io::Result<Option<Vec<u8>>> {
        let Some(stored) = self.database.get([])? else { return Ok(None) };
        let Some((digest, note)) = stored.split_first_chunk() else { return Ok(None) };
        self.digest = u64::from_le_bytes(*digest) ^ digest_of(&[], note);
        Ok(Some(note.to_vec()))
    }

    /// Whether it has exactly the packs that it had when its note was written. This reads them all.
    pub(super) fn is_whole(&self) -> io::Result<bool> {
        let mut digest = 0;
        for stored in self.database.range([0]..) {
            let (key, pack) = stored?;
            digest ^= digest_of(&key, &pack);
        }
        Ok(digest == self.digest)
    }

    /// The pack that has this key if any has, and the key that it is stored under.
    fn pack_of(&self, key: &[u8]) -> io::Result<Option<(sled::IVec, sled::IVec)>> {
        // sled frees old pages through crossbeam's epochs, which would let them pile up if nobody asked.
        crossbeam_epoch::pin().flush();
        Ok(self.database.range(key..).next().transpose()?)
    }

    pub(super) fn get(&self, key: &[u8]) -> io::Result<Option<Vec<u8>>> {
        let Some((_, pack)) = self.pack_of(key)? else { return Ok(None) };
        let mut unpacker = Unpacker::new(&pack);
        while let Some((found, value)) = unpacker.next()? {
            if found >= key {
                return Ok((found == key).then(|| value.to_vec()));
            }
        }
        Ok(None)
    }

    /// All entries from this key on.
    pub(super) fn from(&self, start: Vec<u8>) -> impl Iterator<Item = io::Result<Pair>> + use<> {
        let entries_of = |stored: sled::Result<(_, sled::IVec)>| match stored
            .map_err(io::Error::from)
            .and_then(|(_, pack)| unpack(&pack))
        {
            Ok(pairs) => pairs.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        };
        let entries = self.database.range(start.clone().max(vec![0])..).flat_map(entries_of);
        entries.skip_while(move |entry| entry.as_ref().is_ok_and(|(key, _)| *key < start))
    }

    /// Makes the changes and keeps the note, as one, and safe from a crash. Each pack is read and written once for all
    /// of its own changes.
    pub(super) fn apply(&mut self, changes: Changes, note: &[u8]) -> io::Result<()> {
        let (mut changes, mut batch) = (changes.into_iter().peekable(), sled::Batch::default());
        while let Some((first, _)) = changes.peek() {
            let (old_key, old_pack) = self.pack_of(first)?.unzip();
            let is_its_own =
                |(key, _): &(Vec<u8>, _)| old_key.as_ref().is_none_or(|last| key[..] <= last[..]);
            let old_pack = old_pack.as_deref().unwrap_or_default();
            let old = unpack(old_pack)?.into_iter().map(Ok);
            let entries: Vec<Pair> = overlay(old, std::iter::from_fn(|| changes.next_if(is_its_own)))
                .collect::<io::Result<_>>()?;
            if let Some(old_key) = old_key {
                self.digest ^= digest_of(&old_key, old_pack);
                batch.remove(old_key);
            }
            for (key, bytes) in pack(&entries) {
                self.digest ^= digest_of(key, &bytes);
                batch.insert(key, bytes);
            }
        }
        batch.insert(&[][..], [&(self.digest ^ digest_of(&[], note)).to_le_bytes(), note].concat());
        self.database.apply_batch(batch)?;
        Ok(self.database.flush().map(drop)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn packs_agree_with_a_map_as_it_grows_and_shrinks_to_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let (mut packs, mut map) = (Packs::open(folder.path()).unwrap(), BTreeMap::<Vec<u8>, Vec<u8>>::new());
        let mut random = fastrand::Rng::with_seed(1);
        let key =
            |random: &mut fastrand::Rng| (0..random.u8(1..6)).map(|_| random.u8(..4)).collect::<Vec<_>>();
        for round in 0..200 {
            let mut changes = Changes::new();
            for _ in 0..random.u8(..) {
                let value = (random.u8(..200) >= round).then(|| vec![round; random.usize(..300)]);
                changes.insert(key(&mut random), value);
            }
            for (key, value) in changes.clone() {
                match value {
                    Some(value) => map.insert(key, value),
                    None => map.remove(&key),
                };
            }
            packs.apply(changes, &[round]).unwrap();
            assert_eq!((packs.resume().unwrap(), packs.is_whole().unwrap()), (Some(vec![round]), true));
            let asked = key(&mut random);
            assert_eq!(packs.get(&asked).unwrap().as_ref(), map.get(&asked));
            let expected = map.range(asked.clone()..).map(|(key, value)| (key.clone(), value.clone()));
            assert!(packs.from(asked).map(Result::unwrap).eq(expected));
            assert!(packs.database.iter().values().all(|pack| pack.unwrap().len() < 2 * PACK_SIZE));
        }
        packs.apply(map.into_keys().map(|key| (key, None)).collect(), &[]).unwrap();
        assert_eq!(packs.from(Vec::new()).count(), 0);
    }

    #[test]
    fn a_pack_that_sled_has_lost_is_noticed() {
        let folder = tempfile::tempdir().unwrap();
        let mut packs = Packs::open(folder.path()).unwrap();
        packs.apply((1..=200).map(|key| (vec![key], Some(vec![key; 100]))).collect(), &[]).unwrap();
        packs.database.pop_max().unwrap();
        assert!(!packs.is_whole().unwrap());
    }
}
