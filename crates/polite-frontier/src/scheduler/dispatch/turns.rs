//! Moving hosts from place to place. Every move goes through one function, which keeps all the parts in step.

use std::collections::VecDeque;
use std::net::IpAddr;
use std::time::Duration;

use robots_policy::Timestamp;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::addresses::Addresses;
use super::domains::Domains;
pub(crate) use super::domains::{Domain, Used};
use super::leases::{Lease, LeaseId, Leases};
use super::limits::{DispatchSettings, RateCap, Slots};
use super::ready::Places;
use super::seat::{AddressGroup, DomainId, Place, Precedence, Seat};
use crate::format::current::Health;
use crate::scheduler::host::fetch::Fetch;
use crate::scheduler::host::id::HostId;
use crate::scheduler::limiter::LimiterClock;
use crate::url::address::{domain_of, literal_address};

/// Slots are kept for a host whose work is due within this time.
const SOON: Duration = Duration::from_mins(1);

/// What a host asks for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Need {
    Nothing,
    Time(Timestamp),
    Commit,
    Sorting,
    Request(Precedence),
}

/// How a host is to be filed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Filing {
    pub(crate) need: Need,
    pub(crate) health: Health,
    pub(crate) is_awaited: bool,
}

#[derive(Clone, Copy)]
pub(crate) struct LeaseTerms {
    pub(crate) time: Duration,
    /// A caller waits for it, whether or not the crawl does.
    pub(crate) is_for_a_turn: bool,
}

pub(crate) struct Dispatch {
    /// By host.
    seats: Vec<Seat>,
    places: Places,
    slots: Slots,
    addresses: Addresses,
    domains: Domains,
    leases: Leases,
    rate_cap: Option<RateCap>,
    to_resolve: VecDeque<HostId>,
    settings: DispatchSettings,
    seed: u64,
    last_stamp: Timestamp,
}

impl Dispatch {
    pub(crate) fn new(settings: DispatchSettings, max_per_address: u32, seed: u64) -> Self {
        Self {
            seats: Vec::new(),
            places: Places::default(),
            slots: Slots::new(settings.max_in_flight),
            addresses: Addresses::new(max_per_address),
            domains: Domains::default(),
            leases: Leases::default(),
            rate_cap: None,
            to_resolve: VecDeque::new(),
            settings,
            seed,
            last_stamp: Timestamp::ZERO,
        }
    }

    pub(crate) fn settings(&self) -> DispatchSettings {
        self.settings
    }

    pub(crate) fn number_leases_after(&mut self, earlier: &Self) {
        self.leases = Leases::after(&earlier.leases);
    }

    pub(crate) fn set_rate_cap(&mut self, per_second: f64, clock: &LimiterClock, now: Timestamp) {
        self.rate_cap = RateCap::new(per_second, clock, now);
    }

    /// The present time, but later than any before it, so that a line keeps its order while the clock stands still.
    fn stamp(&mut self, now: Timestamp) -> Timestamp {
        self.last_stamp = now.max(self.last_stamp + Duration::from_nanos(1));
        self.last_stamp
    }

    fn seat(&self, host: HostId) -> Seat {
        self.seats[host as usize]
    }

    /// Gives a host its new seat, and hands any room that this frees at its address to those in line there.
    fn reseat(&mut self, host: HostId, new: Seat, now: Timestamp) {
        let Some(address) = self.move_to(host, new).address else { return };
        while let Some(called) = self.addresses.next_in_line(address, self.last_stamp) {
            let seat = self.seat(called);
            self.move_to(called, Seat { place: Place::Ready, holds_address: true, ..seat });
            let stamp = self.stamp(now);
            self.addresses.charge(&seat, stamp);
        }
    }

    /// Returns the old seat.
    fn move_to(&mut self, host: HostId, new: Seat) -> Seat {
        let old = std::mem::replace(&mut self.seats[host as usize], new);
        if old != new {
            self.places.reseat(host, &old, &new);
            self.slots.reseat(&old, &new);
            self.addresses.reseat(host, &old, &new);
            self.domains.reseat(&old, &new);
        }
        old
    }

    /// Seats a host that has come into memory, as idle.
    pub(crate) fn add_host(&mut self, host: HostId, name: &str, used: Used) {
        let (domain, first_host) =
            self.domains.add_host(xxh3_64_with_seed(domain_of(name).as_bytes(), self.seed), host);
        if let Some(first_host) = first_host {
            self.move_to(first_host, Seat { has_siblings: true, ..self.seat(first_host) });
        }
        let has_siblings = self.domains.get(domain).lone_host.is_none();
        self.domains.count_use(domain, Used::default(), used);
        if self.seats.len() <= host as usize {
            self.seats.resize(host as usize + 1, Seat::default());
        }
        self.seats[host as usize] = Seat { domain, has_siblings, ..Seat::default() };
    }

    /// The host must have no lease, and its use must have been counted back.
    pub(crate) fn remove_host(&mut self, host: HostId, now: Timestamp) {
        let domain = self.seat(host).domain;
        self.reseat(host, Seat { domain, ..Seat::default() }, now);
        self.domains.remove_host(domain);
    }

    pub(crate) fn count_use(&mut self, host: HostId, old: Used, new: Used) {
        self.domains.count_use(self.seat(host).domain, old, new);
    }

    pub(crate) fn domain(&self, host: HostId) -> &Domain {
        self.domains.get(self.seat(host).domain)
    }

    pub(crate) fn domain_id(&self, host: HostId) -> DomainId {
        self.seat(host).domain
    }

    /// How many domains there are, and how many pages they have had.
    pub(crate) fn all_domains(&self) -> (usize, u64) {
        (self.domains.len(), self.domains.pages())
    }

    pub(crate) fn place(&self, host: HostId) -> Place {
        self.seat(host).place
    }

    /// Whether it waits for a reply, a read or a look-up, until which it stays where it is.
    pub(crate) fn is_engaged(&self, host: HostId) -> bool {
        matches!(self.place(host), Place::Leased | Place::Loading | Place::Resolving)
    }

    pub(crate) fn has_work_soon(&self, host: HostId, now: Timestamp) -> bool {
        let seat = self.seat(host);
        seat.is_busy() || seat.place == Place::Waiting && seat.time <= now + SOON
    }

    /// How many hosts have something to do, and wait for their turns or for the store.
    pub(crate) fn hosts_in_line(&self) -> usize {
        self.places.in_line()
    }

    /// How many domains have a host that waits for nothing but a slot, and how many requests are in flight and do not hang.
    pub(crate) fn busy(&self) -> usize {
        self.places.domains_in_line() + self.leases.not_hanging()
    }

    /// Puts a host where its need says. One that was in line already keeps its time there.
    pub(crate) fn file(&mut self, host: HostId, filing: Filing, now: Timestamp) {
        let old = self.seat(host);
        let was_in_line = !matches!(old.place, Place::Idle | Place::Waiting | Place::Saving | Place::Leased);
        let (health, is_awaited) = (filing.health, filing.is_awaited);
        let unplaced = Seat { health, is_awaited, is_active: true, holds_address: false, ..old };
        let new = match filing.need {
            Need::Nothing => Seat { place: Place::Idle, is_active: false, ..unplaced },
            Need::Time(time) => {
                Seat { place: Place::Waiting, time, is_active: time <= now + SOON, ..unplaced }
            }
            Need::Commit => Seat { place: Place::Saving, ..unplaced },
            Need::Sorting if was_in_line => Seat { place: Place::Sorting, ..unplaced },
            Need::Sorting => Seat { place: Place::Sorting, time: self.stamp(now), ..unplaced },
            Need::Request(precedence) if was_in_line => {
                let place = if old.place == Place::AtAddress { Place::AtAddress } else { Place::Ready };
                Seat { place, precedence, holds_address: old.holds_address, ..unplaced }
            }
            Need::Request(precedence) => {
                Seat { place: Place::Ready, time: self.stamp(now), precedence, ..unplaced }
            }
        };
        self.reseat(host, new, now);
    }

    /// Puts a host that has used up its share of effort behind the others that sort or are ready.
    pub(crate) fn send_back(&mut self, host: HostId, now: Timestamp) {
        let seat = self.seat(host);
        if matches!(seat.place, Place::Sorting | Place::Ready) {
            let time = self.stamp(now);
            self.reseat(host, Seat { time, ..seat }, now);
            self.places.line().send_back(seat.domain, time);
        }
    }

    /// Waiting hosts, the soonest first.
    pub(crate) fn timers(&self) -> impl Iterator<Item = (Timestamp, HostId)> {
        self.places.timers()
    }

    pub(crate) fn first_timer(&self) -> Option<(Timestamp, HostId)> {
        self.places.first_timer()
    }

    pub(crate) fn first_sorting(&self) -> Option<HostId> {
        self.places.first_sorting()
    }

    /// Whether any host has something to do at once, given a slot.
    pub(crate) fn has_work_at_hand(&self) -> bool {
        self.places.has_ready() || self.first_sorting().is_some()
    }

    pub(crate) fn has_awaited_work(&self) -> bool {
        self.places.has_awaited_work()
    }

    /// When the rate cap next lets a request through, if a host is waiting for that.
    pub(crate) fn rate_opens_at(&self, now: Timestamp) -> Option<Timestamp> {
        let closed_until = self.rate_cap.as_ref()?.closed_until();
        (closed_until > now && self.places.has_ready()).then_some(closed_until)
    }

    /// Makes the hosts doubtful whose requests have begun to hang.
    pub(crate) fn notice_hanging(&mut self, now: Timestamp) {
        while let Some(host) = self.leases.next_hanging(now) {
            self.reseat(host, Seat { health: Health::Doubtful, ..self.seat(host) }, now);
        }
    }

    /// The ready host whose turn it is, if the rate cap and the slots have room for it.
    pub(crate) fn first_ready(&mut self, now: Timestamp) -> Option<HostId> {
        if self.rate_opens_at(now).is_some() {
            return None;
        }
        let stamp = self.stamp(now);
        let (slots, domains) = (&self.slots, &self.domains);
        let domain_has_room = |domain| slots.has_room_for_domain(domains.get(domain));
        self.places.line().first(|health| slots.has_room_for_health(health), domain_has_room, stamp)
    }

    /// Takes a host out of line until it is filed again, after a read. It keeps its time there.
    pub(crate) fn await_load(&mut self, host: HostId, now: Timestamp) {
        self.reseat(host, Seat { place: Place::Loading, ..self.seat(host) }, now);
    }

    fn address_group(&self, name: &str, address: Option<IpAddr>) -> AddressGroup {
        let hash = |bytes: &[u8]| xxh3_64_with_seed(bytes, self.seed) as u32;
        let key = match address.map(|address| address.to_canonical()) {
            Some(IpAddr::V4(address)) => hash(&address.octets()),
            Some(IpAddr::V6(address)) => hash(&address.octets()),
            None => hash(domain_of(name).as_bytes()),
        };
        AddressGroup::new(key).unwrap_or(AddressGroup::MIN)
    }

    /// Whether the host from [`first_ready`](Self::first_ready) may make a request now. If it must wait for
    /// its address, or for room there, it is moved out of the way.
    pub(crate) fn admit(&mut self, host: HostId, name: &str, fetch: Fetch, now: Timestamp) -> bool {
        let mut seat = self.seat(host);
        // Addresses change, so each read of robots.txt looks again.
        let is_outdated =
            self.settings.has_resolver && matches!(fetch, Fetch::Robots(_)) && !seat.is_just_resolved;
        let address = match seat.address {
            Some(address) if !is_outdated || literal_address(name).is_some() => address,
            _ if self.settings.has_resolver && literal_address(name).is_none() => {
                self.await_address(host, now);
                return false;
            }
            _ => self.address_group(name, literal_address(name)),
        };
        if seat.address != Some(address) {
            seat.address = Some(address);
            self.reseat(host, seat, now);
        }
        if !seat.holds_address && !self.addresses.has_room(address, seat.health) {
            self.reseat(host, Seat { place: Place::AtAddress, ..seat }, now);
            return false;
        }
        self.rate_cap.as_mut().is_none_or(|cap| cap.admit(now))
    }

    fn await_address(&mut self, host: HostId, now: Timestamp) {
        let seat = self.seat(host);
        self.reseat(host, Seat { place: Place::Resolving, holds_address: false, ..seat }, now);
        self.to_resolve.push_back(host);
        // Or one domain's hosts would take all the look-ups.
        let stamp = self.stamp(now);
        self.places.line().send_back(seat.domain, stamp);
    }

    pub(crate) fn wants_addresses(&self) -> bool {
        !self.to_resolve.is_empty()
    }

    pub(crate) fn next_to_resolve(&mut self) -> Option<HostId> {
        let mut hosts = std::iter::from_fn(|| self.to_resolve.pop_front());
        hosts.find(|&host| self.seats[host as usize].place == Place::Resolving)
    }

    /// The host must then be filed.
    pub(crate) fn set_address(&mut self, host: HostId, name: &str, address: Option<IpAddr>, now: Timestamp) {
        let address = Some(self.address_group(name, address));
        self.reseat(host, Seat { address, is_just_resolved: true, ..self.seat(host) }, now);
    }

    /// Whether the rate cap and the slots have room for a host that has not come from the line.
    pub(crate) fn has_room_for(&self, host: HostId, now: Timestamp) -> bool {
        self.rate_closed_until() <= now
            && self.slots.has_room_for_health(self.seat(host).health)
            && self.slots.has_room_for_domain(self.domain(host))
    }

    pub(crate) fn has_a_free_slot(&self) -> bool {
        self.slots.has_room_for_health(Health::Healthy)
    }

    pub(crate) fn rate_closed_until(&self) -> Timestamp {
        self.rate_cap.as_ref().map_or(Timestamp::ZERO, RateCap::closed_until)
    }

    /// Gives a host that waits at its address a request that is kept there for a ready host. That one would keep it for
    /// as long as nobody asks for leases.
    pub(crate) fn take_kept_request(&mut self, host: HostId, now: Timestamp) {
        let seat = self.seat(host);
        if seat.place != Place::AtAddress || !self.places.has_ready() {
            return;
        }
        let keeps_one =
            |it: &Seat| it.place == Place::Ready && it.holds_address && it.address == seat.address;
        if let Some(other) = self.seats.iter().position(keeps_one) {
            self.move_to(other as HostId, Seat { holds_address: false, ..self.seats[other] });
            self.reseat(host, Seat { place: Place::Ready, holds_address: true, ..seat }, now);
        }
    }

    /// Leases a host that has been [admitted](Self::admit).
    pub(crate) fn lease(&mut self, host: HostId, fetch: Fetch, terms: LeaseTerms, now: Timestamp) -> LeaseId {
        let seat = self.seat(host);
        self.reseat(
            host,
            Seat { place: Place::Leased, holds_address: true, is_just_resolved: false, ..seat },
            now,
        );
        let stamp = self.stamp(now);
        self.places.line().charge(&seat, stamp);
        let is_awaited = seat.is_awaited || terms.is_for_a_turn;
        self.leases.insert(Lease {
            host,
            started: now,
            expires: now + terms.time,
            fetch: Some(fetch),
            is_awaited,
        })
    }

    /// Makes a lease last until `expires` at least. `false` if it is no longer out.
    pub(crate) fn renew_lease(&mut self, id: LeaseId, expires: Timestamp) -> bool {
        self.leases.renew(id, expires)
    }

    /// Takes a lease back, if it is still out. Its host must then be filed.
    pub(crate) fn end_lease(&mut self, id: LeaseId) -> Option<Lease> {
        self.leases.remove(id)
    }

    /// For a lease that has been ended because it expired.
    pub(crate) fn note_late(&mut self, id: LeaseId, host: HostId) {
        self.leases.note_late(id, host);
    }

    pub(crate) fn leases(&self) -> &Leases {
        &self.leases
    }

    /// Asks back the leases that the crawl does not stay alive for.
    pub(crate) fn recall_leases(&mut self) {
        self.leases.recall();
    }

    /// For a host whose URLs have been forgotten, one of which may be in flight.
    pub(crate) fn forget_page(&mut self, host: HostId) {
        if self.place(host) == Place::Leased {
            self.leases.forget_page(host);
        }
    }

    /// `hosts` has each host in memory, and what it has used.
    #[cfg(test)]
    pub(crate) fn check_invariants(&self, hosts: impl Iterator<Item = (HostId, Used)>) {
        self.places.check_invariants(&self.seats);
        self.slots.check_invariants(&self.seats);
        self.addresses.check_invariants(&self.seats);
        self.domains.check_invariants(hosts.map(|(host, used)| (self.seat(host), used)));
        let leased = (0..).zip(&self.seats).filter(|(_, seat)| seat.place == Place::Leased);
        assert!(leased.clone().all(|(_, seat)| seat.holds_address));
        self.leases.check_invariants(&leased.map(|(host, _)| host).collect::<Vec<_>>());
    }
}
