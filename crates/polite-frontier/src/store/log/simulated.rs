//! Files in memory, whose power can be cut. What was not synced is then lost, torn or kept, sector by sector.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use super::Log;
use super::files::{Files, Name};
use super::frame::Frame;
use crate::format::key::Key;

const SECTOR: usize = 512;

#[derive(Clone, Default)]
struct File {
    cached: Vec<u8>,
    synced: Vec<u8>,
    /// Nothing before this offset differs between them.
    dirty_from: usize,
}

#[derive(Default)]
struct Disk {
    files: BTreeMap<Name, File>,
    /// The files that have been made, as `None`, or removed since the names were last synced.
    unsynced_names: BTreeMap<Name, Option<File>>,
    /// After this many more changes and syncs, all fail.
    fails_in: Option<u32>,
}

#[derive(Clone, Default)]
pub(crate) struct SimulatedFiles(Arc<Mutex<Disk>>);

impl Disk {
    fn step(&mut self) -> io::Result<()> {
        if let Some(steps) = &mut self.fails_in {
            *steps = steps.checked_sub(1).ok_or_else(|| io::Error::other("the power is off"))?;
        }
        Ok(())
    }

    /// The bytes of a file that is about to change from this offset on.
    fn change(&mut self, name: Name, offset: u64) -> io::Result<&mut Vec<u8>> {
        self.step()?;
        if !self.files.contains_key(&name) {
            self.unsynced_names.entry(name).or_default();
        }
        let file = self.files.entry(name).or_default();
        file.dirty_from = file.dirty_from.min(offset as usize).min(file.cached.len());
        Ok(&mut file.cached)
    }
}

impl File {
    fn lose_power(&mut self, random: &mut Rng) {
        let lengths = [self.cached.len(), self.synced.len()];
        let length =
            [lengths[0], lengths[1], random.usize(lengths[0].min(lengths[1])..=lengths[0].max(lengths[1]))];
        let (mut left, odds) = (self.synced.clone(), random.u8(..4));
        left.resize(length[random.usize(..3)], 0);
        for (old, new) in
            left.chunks_mut(SECTOR).zip(self.cached.chunks(SECTOR)).skip(self.dirty_from / SECTOR)
        {
            if random.u8(..3) < odds {
                // A sector may itself be torn.
                let written = if random.u8(..20) == 0 { random.usize(..SECTOR) } else { SECTOR };
                old.iter_mut().zip(new).take(written).for_each(|(old, new)| *old = *new);
            }
        }
        *self = Self { cached: left.clone(), dirty_from: left.len(), synced: left };
    }
}

impl SimulatedFiles {
    pub(crate) fn with_a_log() -> Self {
        Log::create(Self::default()).unwrap().files
    }

    pub(crate) fn fail_in(&self, steps: Option<u32>) {
        self.0.lock().fails_in = steps;
    }

    pub(crate) fn cut_power(&self, random: &mut Rng) {
        let disk = &mut *self.0.lock();
        for (name, before) in std::mem::take(&mut disk.unsynced_names).into_iter().filter(|_| random.bool()) {
            drop(match before {
                Some(file) => disk.files.insert(name, file),
                None => disk.files.remove(&name),
            });
        }
        disk.files.values_mut().for_each(|file| file.lose_power(random));
        disk.fails_in = None;
    }

    /// Opens the log, and reads back all its records.
    pub(crate) fn recover(&self) -> (Log<Self>, BTreeMap<Key, Vec<u8>>) {
        let (mut log, mut records) = (Log::open(self.clone()).unwrap(), BTreeMap::new());
        for segment in log.segments() {
            let replayed = log.replay(super::Position { segment, offset: 0 }, |frame, _| {
                match frame {
                    Frame::Put(key, value) => drop(records.insert(Key(key.into()), value.into())),
                    Frame::Delete(key) => drop(records.remove(&Key(key.into()))),
                    Frame::Commit | Frame::Seal => {}
                }
                Ok::<_, super::LogError>(())
            });
            replayed.unwrap();
        }
        (log, records)
    }
}

impl Files for SimulatedFiles {
    fn segments(&self) -> io::Result<Vec<u32>> {
        let number = |name: &Name| {
            if let Name::Data(number) | Name::Parity(number) = name { Some(*number) } else { None }
        };
        Ok(self
            .0
            .lock()
            .files
            .keys()
            .filter_map(number)
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect())
    }

    fn size(&self, name: Name) -> io::Result<u64> {
        Ok(self.0.lock().files.get(&name).map_or(0, |file| file.cached.len() as u64))
    }

    fn read(&mut self, name: Name, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let disk = self.0.lock();
        let rest =
            disk.files.get(&name).and_then(|file| file.cached.get(offset as usize..)).unwrap_or_default();
        Ok(rest[..rest.len().min(length as usize)].to_vec())
    }

    fn write(&mut self, name: Name, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (mut disk, end) = (self.0.lock(), offset as usize + bytes.len());
        let cached = disk.change(name, offset)?;
        cached.resize(cached.len().max(end), 0);
        cached[offset as usize..end].copy_from_slice(bytes);
        Ok(())
    }

    fn truncate(&mut self, name: Name, length: u64) -> io::Result<()> {
        self.0.lock().change(name, length).map(|cached| cached.resize(length as usize, 0))
    }

    fn remove(&mut self, name: Name) -> io::Result<()> {
        let mut disk = self.0.lock();
        disk.step()?;
        let removed = disk.files.remove(&name);
        disk.unsynced_names.entry(name).or_insert(removed);
        Ok(())
    }

    fn sync(&mut self, name: Name) -> io::Result<()> {
        let mut disk = self.0.lock();
        disk.step()?;
        if let Some(file) = disk.files.get_mut(&name) {
            file.synced.truncate(file.dirty_from);
            file.synced.extend_from_slice(&file.cached[file.dirty_from..]);
            file.dirty_from = file.cached.len();
        }
        Ok(())
    }

    fn sync_names(&mut self) -> io::Result<()> {
        let mut disk = self.0.lock();
        disk.step().map(|()| disk.unsynced_names.clear())
    }
}
