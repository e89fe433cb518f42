//! What each registrable domain has had of the crawl.

use hashbrown::HashTable;

use super::seat::{DomainId, Seat, recount};
use crate::scheduler::host::id::HostId;

/// What a host has used of its domain's limits.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Used {
    pub(crate) pages: u32,
    pub(crate) is_contacted: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Domain {
    /// A hash of its name.
    key: u64,
    /// Its only host, until it has had another.
    pub(super) lone_host: Option<HostId>,
    pub(crate) pages: u64,
    pub(crate) hosts: u32,
    pub(crate) contacted_hosts: u32,
    /// Its hosts that have work now or soon, and those that hold a slot.
    pub(crate) active_hosts: u32,
    pub(crate) in_flight: u32,
}

/// A domain is here for as long as it has a host in memory.
#[derive(Default)]
pub(super) struct Domains {
    domains: Vec<Domain>,
    by_key: HashTable<DomainId>,
    free: Vec<DomainId>,
    pages: u64,
}

impl Domains {
    pub(super) fn get(&self, id: DomainId) -> &Domain {
        &self.domains[id as usize]
    }

    pub(super) fn len(&self) -> usize {
        self.by_key.len()
    }

    /// Of all domains.
    pub(super) fn pages(&self) -> u64 {
        self.pages
    }

    /// Returns the host's domain, and that domain's first host if this is its second.
    pub(super) fn add_host(&mut self, key: u64, host: HostId) -> (DomainId, Option<HostId>) {
        let known = self.by_key.find(key, |&id| self.get(id).key == key).copied();
        let id = known.unwrap_or_else(|| self.insert(key));
        let domain = &mut self.domains[id as usize];
        domain.hosts += 1;
        (id, std::mem::replace(&mut domain.lone_host, known.is_none().then_some(host)))
    }

    fn insert(&mut self, key: u64) -> DomainId {
        let id = self.free.pop().unwrap_or_else(|| {
            self.domains.push(Domain::default());
            (self.domains.len() - 1) as DomainId
        });
        self.domains[id as usize] = Domain { key, ..Domain::default() };
        self.by_key.insert_unique(key, id, |&id| self.domains[id as usize].key);
        id
    }

    pub(super) fn remove_host(&mut self, id: DomainId) {
        let domain = &mut self.domains[id as usize];
        domain.hosts -= 1;
        if domain.hosts == 0
            && let Ok(entry) = self.by_key.find_entry(domain.key, |&other| other == id)
        {
            entry.remove();
            self.free.push(id);
        }
    }

    pub(super) fn count_use(&mut self, id: DomainId, old: Used, new: Used) {
        let domain = &mut self.domains[id as usize];
        domain.pages = domain.pages + u64::from(new.pages) - u64::from(old.pages);
        self.pages = self.pages + u64::from(new.pages) - u64::from(old.pages);
        recount(&mut domain.contacted_hosts, old.is_contacted, new.is_contacted);
    }

    pub(super) fn reseat(&mut self, old: &Seat, new: &Seat) {
        let domain = &mut self.domains[new.domain as usize];
        recount(&mut domain.active_hosts, old.is_active, new.is_active);
        recount(&mut domain.in_flight, old.holds_slot(), new.holds_slot());
    }

    /// `hosts` has the seat of each host in memory, and what it has used.
    #[cfg(test)]
    pub(super) fn check_invariants(&self, hosts: impl Iterator<Item = (Seat, Used)>) {
        let domains = self
            .domains
            .iter()
            .map(|domain| Domain { key: domain.key, lone_host: domain.lone_host, ..Domain::default() })
            .collect();
        let mut expected = Self { domains, ..Self::default() };
        for (seat, used) in hosts {
            expected.domains[seat.domain as usize].hosts += 1;
            expected.count_use(seat.domain, Used::default(), used);
            expected.reseat(&Seat::default(), &seat);
        }
        assert_eq!((&self.domains, self.pages), (&expected.domains, expected.pages));
        assert_eq!(self.len(), self.domains.iter().filter(|domain| domain.hosts > 0).count());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_domain_leaves_with_its_last_host_and_its_number_is_used_again() {
        let mut domains = Domains::default();
        let [first, second, other] = [7, 7, 8].map(|key| domains.add_host(key, 0).0);
        assert!(first == second && first != other);
        domains.remove_host(first);
        assert_eq!(domains.len(), 2);
        domains.remove_host(first);
        assert_eq!((domains.len(), domains.add_host(9, 0).0), (1, first));
    }
}
