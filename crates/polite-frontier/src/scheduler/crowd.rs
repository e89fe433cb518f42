//! The limit on requests in flight to hosts that share an address.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::num::NonZeroU32;

use hashbrown::HashMap;
use robots_policy::Timestamp;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::agenda::{Place, Rank};
use super::{HostId, Scheduler};

#[derive(Default)]
struct Crowd {
    in_flight: u32,
    line: VecDeque<HostId>,
}

/// Only crowds with a request in flight or a host in line are kept.
#[derive(Default)]
pub(super) struct Crowds {
    by_key: HashMap<NonZeroU32, Crowd>,
    to_resolve: VecDeque<HostId>,
}

impl Scheduler {
    /// Two crowds whose keys collide share a limit, which errs on the polite side.
    fn crowd_key(&self, name: &str, address: Option<IpAddr>) -> NonZeroU32 {
        let hash = |bytes: &[u8]| xxh3_64_with_seed(bytes, self.seed) as u32;
        let key = match address.map(|address| address.to_canonical()) {
            Some(IpAddr::V4(address)) => hash(&address.octets()),
            Some(IpAddr::V6(address)) => hash(&address.octets()),
            None => hash(psl::domain_str(name).unwrap_or(name).as_bytes()),
        };
        NonZeroU32::new(key).unwrap_or(NonZeroU32::MIN)
    }

    /// Whether the host's address has room for a request. If not, the host is parked until it may have.
    pub(super) fn find_room(&mut self, id: HostId, rank: Rank, for_robots: bool) -> bool {
        let host = &self.hosts[id];
        // Addresses change, so each read of robots.txt looks again.
        if host.crowd.is_none() || for_robots && !host.just_resolved {
            let literal = host.name.trim_matches(['[', ']']).parse().ok();
            if literal.is_none() && self.settings.has_resolver {
                self.crowds.to_resolve.push_back(id);
                self.agenda.put(id, &mut self.hosts[id].place, Place::Resolving(rank));
                return false;
            }
            self.hosts[id].crowd = Some(self.crowd_key(&host.name, literal));
        }
        let host = &mut self.hosts[id];
        let crowd = host.crowd.and_then(|key| self.crowds.by_key.get_mut(&key));
        let Some(full) = crowd.filter(|crowd| crowd.in_flight >= self.settings.conduct.max_per_address)
        else {
            return true;
        };
        full.line.push_back(id);
        self.agenda.put(id, &mut host.place, Place::Crowded(rank));
        false
    }

    pub(super) fn enter_crowd(&mut self, id: HostId) {
        self.hosts[id].just_resolved = false;
        if let Some(key) = self.hosts[id].crowd {
            self.crowds.by_key.entry(key).or_default().in_flight += 1;
        }
    }

    pub(super) fn leave_crowd(&mut self, id: HostId, now: Timestamp) {
        if let Some(crowd) = self.hosts[id].crowd.and_then(|key| self.crowds.by_key.get_mut(&key)) {
            crowd.in_flight = crowd.in_flight.saturating_sub(1);
        }
        self.call_next(self.hosts[id].crowd, now);
    }

    /// Offers a crowd's spare room to the next in line. A host that was offered room and did not take it
    /// calls this in its turn.
    pub(super) fn call_next(&mut self, key: Option<NonZeroU32>, now: Timestamp) {
        let Some((key, crowd)) = key.and_then(|key| Some((key, self.crowds.by_key.get_mut(&key)?))) else {
            return;
        };
        let has_room = crowd.in_flight < self.settings.conduct.max_per_address;
        let in_line = |&id: &HostId| {
            matches!(self.hosts[id].place, Place::Crowded(_)) && self.hosts[id].crowd == Some(key)
        };
        let next = std::iter::from_fn(|| crowd.line.pop_front_if(|_| has_room)).find(in_line);
        if crowd.in_flight == 0 && crowd.line.is_empty() {
            self.crowds.by_key.remove(&key);
        }
        if let Some(id) = next {
            self.release(id, now);
        }
    }

    pub(crate) fn wants_addresses(&self) -> bool {
        !self.crowds.to_resolve.is_empty()
    }

    pub(crate) fn next_to_resolve(&mut self) -> Option<String> {
        let mut ids = std::iter::from_fn(|| self.crowds.to_resolve.pop_front());
        ids.find(|&id| matches!(self.hosts[id].place, Place::Resolving(_)))
            .map(|id| self.hosts[id].name.to_string())
    }

    pub(crate) fn resolved(&mut self, name: &str, address: Option<IpAddr>, now: Timestamp) {
        let Some(id) =
            self.hosts.find(name).filter(|&id| matches!(self.hosts[id].place, Place::Resolving(_)))
        else {
            return;
        };
        self.hosts[id].crowd = Some(self.crowd_key(name, address));
        self.hosts[id].just_resolved = true;
        self.release(id, now);
    }
}
