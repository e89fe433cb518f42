//! The hosts in memory, by number, by name and by partition.

use std::hash::BuildHasher;
use std::ops::{Index, IndexMut, Range};

use hashbrown::{DefaultHashBuilder, HashTable};

use crate::format::key::Partition;
use crate::scheduler::host::id::HostId;
use crate::scheduler::host::state::Host;

/// A vacated slot holds a host with no name and no work, so a stale number is harmless.
#[derive(Default)]
pub(crate) struct HostIndex {
    slots: Vec<Host>,
    by_name: HashTable<HostId>,
    hasher: DefaultHashBuilder,
    free: Vec<HostId>,
    by_partition: Vec<Vec<HostId>>,
    /// By host, its place in its partition's list.
    places: Vec<u32>,
}

impl HostIndex {
    pub(crate) fn find(&self, name: &str) -> Option<HostId> {
        self.by_name.find(self.hasher.hash_one(name), |&id| self[id].name() == name).copied()
    }

    pub(crate) fn insert(&mut self, host: Host) -> HostId {
        let id = self.free.pop().unwrap_or_else(|| {
            self.slots.push(Host::default());
            self.places.push(0);
            (self.slots.len() - 1) as HostId
        });
        let partition = host.partition().index();
        self.by_partition.resize_with(self.by_partition.len().max(partition + 1), Vec::new);
        self.places[id as usize] = self.by_partition[partition].len() as u32;
        self.by_partition[partition].push(id);
        self[id] = host;
        let hash = |&id: &HostId| self.hasher.hash_one(self.slots[id as usize].name());
        self.by_name.insert_unique(hash(&id), id, hash);
        id
    }

    /// The number is not used again until it is given to [`recycle`](Self::recycle).
    pub(crate) fn vacate(&mut self, id: HostId) -> Host {
        if let Ok(entry) =
            self.by_name.find_entry(self.hasher.hash_one(self[id].name()), |&other| other == id)
        {
            entry.remove();
            let list = &mut self.by_partition[self.slots[id as usize].partition().index()];
            let place = self.places[id as usize];
            list.swap_remove(place as usize);
            list.get(place as usize).inspect(|&&moved| self.places[moved as usize] = place);
        }
        std::mem::take(&mut self[id])
    }

    pub(crate) fn recycle(&mut self, ids: impl IntoIterator<Item = HostId>) {
        self.free.extend(ids);
    }

    pub(crate) fn len(&self) -> usize {
        self.by_name.len()
    }

    /// Every host's number is below this.
    pub(crate) fn end(&self) -> HostId {
        self.slots.len() as HostId
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (HostId, &Host)> {
        self.range(0..self.end())
    }

    pub(crate) fn range(&self, ids: Range<HostId>) -> impl Iterator<Item = (HostId, &Host)> {
        (ids.start..ids.end.min(self.end()))
            .map(|id| (id, &self[id]))
            .filter(|(_, host)| !host.name().is_empty())
    }

    pub(crate) fn of_partition(&self, partition: Partition) -> &[HostId] {
        self.by_partition.get(partition.index()).map_or(&[], Vec::as_slice)
    }

    pub(crate) fn ids(&self, wanted: impl Fn(&Host) -> bool) -> Vec<HostId> {
        self.iter().filter(|(_, host)| wanted(host)).map(|(id, _)| id).collect()
    }
}

impl Index<HostId> for HostIndex {
    type Output = Host;

    fn index(&self, id: HostId) -> &Host {
        &self.slots[id as usize]
    }
}

impl IndexMut<HostId> for HostIndex {
    fn index_mut(&mut self, id: HostId) -> &mut Host {
        &mut self.slots[id as usize]
    }
}
