//! A sorted map in sled, with many entries packed into each of sled's values.
//!
//! sled spends some hundred bytes of disk on a key, and time at each opening for every few keys. A *pack* is a run of
//! neighbouring entries, stored under the key of its last. Each key in it is cut to what the one before does not share.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::format::codec::append;

/// sled reads up to 16 values at once, so larger packs would make a single lookup slow.
const PACK_SIZE: usize = if cfg!(test) { 128 } else { 2048 };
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

/// No key may be empty.
pub(super) struct Packs(sled::Db);

impl Packs {
    pub(super) fn open(folder: &Path) -> io::Result<Self> {
        Ok(Self(open_sled(folder)?))
    }

    /// The pack that has this key if any has, and the key that it is stored under.
    fn pack_of(&self, key: &[u8]) -> io::Result<Option<(sled::IVec, sled::IVec)>> {
        // sled frees old pages through crossbeam's epochs, which would let them pile up if nobody asked.
        crossbeam_epoch::pin().flush();
        Ok(self.0.range(key..).next().transpose()?)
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
        let entries = self.0.range(start.clone()..).flat_map(entries_of);
        entries.skip_while(move |entry| entry.as_ref().is_ok_and(|(key, _)| *key < start))
    }

    /// Each pack is read and written once for all of its own changes.
    pub(super) fn apply(&mut self, changes: Changes) -> io::Result<()> {
        let mut changes = changes.into_iter().peekable();
        while let Some((first, _)) = changes.peek() {
            let (old_key, old_pack) = self.pack_of(first)?.unzip();
            let is_its_own =
                |(key, _): &(Vec<u8>, _)| old_key.as_ref().is_none_or(|last| key[..] <= last[..]);
            let old = unpack(old_pack.as_deref().unwrap_or_default())?.into_iter().map(Ok);
            let entries: Vec<Pair> = overlay(old, std::iter::from_fn(|| changes.next_if(is_its_own)))
                .collect::<io::Result<_>>()?;
            if let Some(old_key) = old_key.filter(|old| entries.last().is_none_or(|(last, _)| old != last)) {
                self.0.remove(old_key)?;
            }
            for (key, bytes) in pack(&entries) {
                self.0.insert(key, bytes)?;
            }
        }
        Ok(())
    }

    /// Takes out the bytes that [`close`](Self::close) was given. This must come before any other call.
    pub(super) fn take_note(&mut self) -> io::Result<Option<Vec<u8>>> {
        Ok(self.0.remove([])?.map(|bytes| bytes.to_vec()))
    }

    pub(super) fn close(self, note: Vec<u8>) -> io::Result<()> {
        self.0.insert([], note)?;
        Ok(self.0.flush().map(drop)?)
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
                let value = (random.u8(..200) >= round).then(|| vec![round; random.usize(..20)]);
                changes.insert(key(&mut random), value);
            }
            for (key, value) in changes.clone() {
                match value {
                    Some(value) => map.insert(key, value),
                    None => map.remove(&key),
                };
            }
            packs.apply(changes).unwrap();
            let asked = key(&mut random);
            assert_eq!(packs.get(&asked).unwrap().as_ref(), map.get(&asked));
            let expected = map.range(asked.clone()..).map(|(key, value)| (key.clone(), value.clone()));
            assert!(packs.from(asked).map(Result::unwrap).eq(expected));
            assert!(packs.0.iter().values().all(|pack| pack.unwrap().len() < 2 * PACK_SIZE));
        }
        packs.apply(map.into_keys().map(|key| (key, None)).collect()).unwrap();
        assert!(packs.0.is_empty());
    }
}
