//! The limit on requests to hosts that share an address.
//!
//! A free request implies that nobody who may take it waits for it: it is handed to the next in line at once,
//! and that host holds it until it has been leased or has moved elsewhere.

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use robots_policy::Timestamp;

use super::line::Line;
use super::seat::{AddressGroup, Place, Seat};
use crate::format::current::Health;
use crate::scheduler::host::id::HostId;

/// What some seats add up to at one address.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Demand {
    holders: u32,
    unhealthy_holders: u32,
    /// Healthy hosts that have work now or soon.
    active_healthy: u32,
}

impl Demand {
    fn of(seat: &Seat) -> Self {
        let is_healthy = seat.health == Health::Healthy;
        Self {
            holders: seat.holds_address.into(),
            unhealthy_holders: (seat.holds_address && !is_healthy).into(),
            active_healthy: (seat.is_active && is_healthy).into(),
        }
    }

    fn replace(&mut self, old: Self, new: Self) {
        self.holders = self.holders + new.holders - old.holders;
        self.unhealthy_holders = self.unhealthy_holders + new.unhealthy_holders - old.unhealthy_holders;
        self.active_healthy = self.active_healthy + new.active_healthy - old.active_healthy;
    }

    /// While a healthy host has work there, the others leave it one request.
    fn has_room(self, health: Health, limit: u32) -> bool {
        let is_one_kept = health != Health::Healthy && self.active_healthy > 0 && limit > 1;
        self.holders < limit && !(is_one_kept && self.unhealthy_holders >= limit - 1)
    }
}

/// An address has an entry only while something is counted or waits there.
pub(super) struct Addresses {
    limit: u32,
    demands: HashMap<AddressGroup, Demand>,
    lines: HashMap<AddressGroup, Box<Line>>,
}

impl Addresses {
    pub(super) fn new(limit: u32) -> Self {
        Self { limit, demands: HashMap::new(), lines: HashMap::new() }
    }

    pub(super) fn reseat(&mut self, host: HostId, old: &Seat, new: &Seat) {
        if old.address == new.address {
            self.count(old.address, Demand::of(old), Demand::of(new));
        } else {
            self.count(old.address, Demand::of(old), Demand::default());
            self.count(new.address, Demand::default(), Demand::of(new));
        }
        if let (Place::AtAddress, Some(address)) = (old.place, old.address)
            && let Entry::Occupied(mut line) = self.lines.entry(address)
        {
            line.get_mut().leave(host, old);
            if line.get().is_empty() {
                line.remove();
            }
        }
        if let (Place::AtAddress, Some(address)) = (new.place, new.address) {
            self.lines.entry(address).or_default().join(host, new);
        }
    }

    fn count(&mut self, address: Option<AddressGroup>, old: Demand, new: Demand) {
        let Some(address) = address.filter(|_| old != new) else { return };
        let demand = self.demands.entry(address).or_default();
        demand.replace(old, new);
        if *demand == Demand::default() {
            self.demands.remove(&address);
        }
    }

    pub(super) fn has_room(&self, address: AddressGroup, health: Health) -> bool {
        self.demands.get(&address).is_none_or(|demand| demand.has_room(health, self.limit))
    }

    /// The host in line at the address that there is room for, if any.
    pub(super) fn next_in_line(&mut self, address: AddressGroup, now: Timestamp) -> Option<HostId> {
        let line = self.lines.get_mut(&address)?;
        let demand = self.demands.get(&address).copied().unwrap_or_default();
        line.first(|health| demand.has_room(health, self.limit), |_| true, now)
    }

    /// Charges a domain for the turn of a host that has been called from its address's line.
    pub(super) fn charge(&mut self, seat: &Seat, now: Timestamp) {
        if let Some(line) = seat.address.and_then(|address| self.lines.get_mut(&address)) {
            line.charge(seat, now);
        }
    }

    #[cfg(test)]
    pub(super) fn check_invariants(&self, seats: &[Seat]) {
        let mut expected = Self::new(self.limit);
        seats.iter().for_each(|seat| expected.count(seat.address, Demand::default(), Demand::of(seat)));
        assert_eq!(self.demands, expected.demands);
        assert!(self.demands.values().all(|demand| demand.holders <= self.limit));
        let mut waiting = 0;
        for (&address, line) in &self.lines {
            for host in line.check_invariants(seats) {
                let seat = seats[host as usize];
                assert_eq!((seat.place, seat.address), (Place::AtAddress, Some(address)));
                assert!(!self.has_room(address, seat.health), "host {host} waits for a free request");
                waiting += 1;
            }
        }
        assert_eq!(waiting, seats.iter().filter(|seat| seat.place == Place::AtAddress).count());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_request_is_kept_for_a_healthy_host_only_while_it_has_work() {
        let three_hang = Demand { holders: 3, unhealthy_holders: 3, active_healthy: 0 };
        assert!(three_hang.has_room(Health::Doubtful, 4));
        let beside_a_shop = Demand { active_healthy: 1, ..three_hang };
        assert!(!beside_a_shop.has_room(Health::Doubtful, 4) && beside_a_shop.has_room(Health::Healthy, 4));
        assert!(Demand { active_healthy: 1, ..Demand::default() }.has_room(Health::Doubtful, 1));
    }
}
