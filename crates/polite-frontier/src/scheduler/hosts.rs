//! The hosts in memory, by number and by name.

use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use hashbrown::{DefaultHashBuilder, HashTable};

use super::host::Host;

pub(super) type HostId = u32;

/// A vacated slot holds a host with no name and no work, so a stale number is harmless.
#[derive(Default)]
pub(super) struct Hosts {
    slots: Vec<Host>,
    by_name: HashTable<HostId>,
    hasher: DefaultHashBuilder,
    free: Vec<HostId>,
}

impl Hosts {
    pub(super) fn find(&self, name: &str) -> Option<HostId> {
        self.by_name.find(self.hasher.hash_one(name), |&id| *self[id].name == *name).copied()
    }

    pub(super) fn insert(&mut self, host: Host) -> HostId {
        let id = self.free.pop().unwrap_or_else(|| {
            self.slots.push(Host::default());
            (self.slots.len() - 1) as HostId
        });
        self[id] = host;
        let hash = |&id: &HostId| self.hasher.hash_one(&*self.slots[id as usize].name);
        self.by_name.insert_unique(hash(&id), id, hash);
        id
    }

    /// The number is not used again until it is given to [`recycle`](Self::recycle).
    pub(super) fn vacate(&mut self, id: HostId) -> Host {
        if let Ok(entry) =
            self.by_name.find_entry(self.hasher.hash_one(&*self[id].name), |&other| other == id)
        {
            entry.remove();
        }
        std::mem::take(&mut self[id])
    }

    pub(super) fn recycle(&mut self, ids: impl IntoIterator<Item = HostId>) {
        self.free.extend(ids);
    }

    pub(super) fn len(&self) -> usize {
        self.by_name.len()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (HostId, &Host)> {
        (0..).zip(&self.slots).filter(|(_, host)| !host.name.is_empty())
    }

    pub(super) fn ids(&self, wanted: impl Fn(&Host) -> bool) -> Vec<HostId> {
        self.iter().filter(|(_, host)| wanted(host)).map(|(id, _)| id).collect()
    }
}

impl Index<HostId> for Hosts {
    type Output = Host;

    fn index(&self, id: HostId) -> &Host {
        &self.slots[id as usize]
    }
}

impl IndexMut<HostId> for Hosts {
    fn index_mut(&mut self, id: HostId) -> &mut Host {
        &mut self.slots[id as usize]
    }
}
