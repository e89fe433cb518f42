//! A line that is shared by domain, and then by host, so that subdomains buy no extra turns.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use hashbrown::hash_map::Entry;
use robots_policy::Timestamp;

use super::seat::{DomainId, Precedence, Rank, Seat};
use crate::format::current::Health;
use crate::host::state::HostId;

const HEALTHS: [Health; 3] = [Health::Doubtful, Health::Started, Health::Healthy];
/// A table of fewer domains is not worth shrinking.
const SMALL_TABLE: usize = 1 << 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Member {
    rank: Rank,
    host: HostId,
    precedence: Precedence,
}

impl Member {
    fn of(host: HostId, seat: &Seat) -> Self {
        Self { rank: seat.precedence.rank(seat.time), host, precedence: seat.precedence }
    }
}

/// The hosts of one domain that are in a queue. Most domains have just one.
struct Party {
    /// When the domain joined the queue, or last had a turn.
    since: Timestamp,
    first: Member,
    #[expect(clippy::box_collection, reason = "it is seldom there, and keeps a party small")]
    others: Option<Box<BTreeSet<Member>>>,
}

impl Party {
    fn rank(&self) -> Rank {
        self.first.precedence.rank(self.since)
    }
}

/// The hosts of one health. Each domain stands in it once.
#[derive(Default)]
struct Queue {
    order: BTreeSet<(Rank, DomainId)>,
    parties: HashMap<DomainId, Party>,
}

impl Queue {
    fn join(&mut self, host: HostId, seat: &Seat) {
        let member = Member::of(host, seat);
        match self.parties.entry(seat.domain) {
            Entry::Vacant(vacant) => {
                vacant.insert(Party { since: seat.time, first: member, others: None });
                self.order.insert((member.rank, seat.domain));
            }
            Entry::Occupied(party) => Self::change(&mut self.order, seat.domain, party.into_mut(), |party| {
                party.others.get_or_insert_default().insert(member.max(party.first));
                party.first = member.min(party.first);
            }),
        }
    }

    fn leave(&mut self, host: HostId, seat: &Seat) {
        let Entry::Occupied(mut entry) = self.parties.entry(seat.domain) else { return };
        let party = entry.get_mut();
        if party.first.host != host {
            party.others.iter_mut().for_each(|others| _ = others.remove(&Member::of(host, seat)));
        } else if let Some(next) = party.others.as_mut().and_then(|others| others.pop_first()) {
            Self::change(&mut self.order, seat.domain, party, |party| party.first = next);
        } else {
            self.order.remove(&(entry.remove().rank(), seat.domain));
            if self.parties.capacity() > SMALL_TABLE.max(8 * self.parties.len()) {
                self.parties.shrink_to_fit();
            }
        }
    }

    fn send_back(&mut self, domain: DomainId, now: Timestamp) {
        if let Some(party) = self.parties.get_mut(&domain) {
            Self::change(&mut self.order, domain, party, |party| party.since = now);
        }
    }

    fn change(
        order: &mut BTreeSet<(Rank, DomainId)>,
        domain: DomainId,
        party: &mut Party,
        change: impl FnOnce(&mut Party),
    ) {
        let before = party.rank();
        change(party);
        if party.rank() != before {
            order.remove(&(before, domain));
            order.insert((party.rank(), domain));
        }
    }

    fn first(&self, has_room: impl Fn(DomainId) -> bool) -> Option<Candidate> {
        let &(rank, domain) = self.order.iter().find(|&&(_, domain)| has_room(domain))?;
        let Member { host, precedence, .. } = self.parties.get(&domain)?.first;
        Some(Candidate { rank, domain, host, is_follow_up: precedence == Precedence::FollowUp })
    }
}

#[derive(Clone, Copy)]
struct Candidate {
    rank: Rank,
    domain: DomainId,
    host: HostId,
    is_follow_up: bool,
}

/// Hosts that wait for a turn, in one queue for each health, so that one health can be held back alone.
///
/// Follow-ups go first. The other domains go in order of rank, except that hosts that are not healthy never
/// get two turns in a row while one that is healthy waits.
#[derive(Default)]
pub(super) struct Line {
    queues: [Queue; 3],
    /// A domain in line sits out one turn for each follow-up that it has had.
    turns_owed: HashMap<DomainId, u32>,
    is_healthys_turn: bool,
    /// The latest time at which a domain was sent back. Each is behind the last, even if the clock stands still.
    last_sent_back: Timestamp,
}

impl Line {
    pub(super) fn is_empty(&self) -> bool {
        self.queues.iter().all(|queue| queue.order.is_empty())
    }

    pub(super) fn join(&mut self, host: HostId, seat: &Seat) {
        self.queues[seat.health as usize].join(host, seat);
    }

    /// `seat` is the one that the host joined with.
    pub(super) fn leave(&mut self, host: HostId, seat: &Seat) {
        self.queues[seat.health as usize].leave(host, seat);
        if !self.turns_owed.is_empty() && !self.has(seat.domain) {
            self.turns_owed.remove(&seat.domain);
        }
    }

    fn has(&self, domain: DomainId) -> bool {
        self.queues.iter().any(|queue| queue.parties.contains_key(&domain))
    }

    /// Whose turn it is, of those whose health and domain have room.
    pub(super) fn first(
        &mut self,
        health_has_room: impl Fn(Health) -> bool,
        domain_has_room: impl Fn(DomainId) -> bool,
        now: Timestamp,
    ) -> Option<HostId> {
        loop {
            let [doubtful, started, healthy] = HEALTHS.map(|health| {
                let queue = &self.queues[health as usize];
                if queue.order.is_empty() || !health_has_room(health) {
                    None
                } else {
                    queue.first(&domain_has_room)
                }
            });
            let must_give_way = self.is_healthys_turn && healthy.is_some();
            let others =
                [doubtful, started].into_iter().flatten().filter(|it| it.is_follow_up || !must_give_way);
            let first = others.chain(healthy).min_by_key(|candidate| candidate.rank)?;
            if first.is_follow_up || !self.pay_a_turn(first.domain) {
                return Some(first.host);
            }
            self.send_back(first.domain, now);
        }
    }

    fn pay_a_turn(&mut self, domain: DomainId) -> bool {
        let Some(owed) = self.turns_owed.get_mut(&domain) else { return false };
        *owed -= 1;
        if *owed == 0 {
            self.turns_owed.remove(&domain);
        }
        true
    }

    /// Charges a domain for the turn of a host that has left the line with this seat.
    pub(super) fn charge(&mut self, seat: &Seat, now: Timestamp) {
        if seat.precedence != Precedence::FollowUp {
            self.is_healthys_turn = seat.health != Health::Healthy;
            self.send_back(seat.domain, now);
        } else if self.has(seat.domain) {
            *self.turns_owed.entry(seat.domain).or_default() += 1;
        }
    }

    /// Puts a domain's other hosts behind all that have waited since before `now`.
    pub(super) fn send_back(&mut self, domain: DomainId, now: Timestamp) {
        self.last_sent_back = now.max(self.last_sent_back + std::time::Duration::from_nanos(1));
        self.queues.iter_mut().for_each(|queue| queue.send_back(domain, self.last_sent_back));
    }

    /// Returns its hosts.
    #[cfg(test)]
    pub(super) fn check_invariants(&self, seats: &[Seat]) -> Vec<HostId> {
        assert!(self.turns_owed.keys().all(|&domain| self.has(domain)));
        let mut hosts = Vec::new();
        for (queue, health) in self.queues.iter().zip(HEALTHS) {
            assert_eq!(queue.order.len(), queue.parties.len(), "a domain stands in a queue once");
            for (&domain, party) in &queue.parties {
                assert!(queue.order.contains(&(party.rank(), domain)));
                for &member in
                    [&party.first].into_iter().chain(party.others.iter().flat_map(|others| others.iter()))
                {
                    let seat = &seats[member.host as usize];
                    assert_eq!(
                        (member, domain, health),
                        (Member::of(member.host, seat), seat.domain, seat.health)
                    );
                    assert!(party.first <= member);
                    hosts.push(member.host);
                }
            }
        }
        hosts
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn second(number: u64) -> Timestamp {
        Timestamp::ZERO + Duration::from_secs(number)
    }

    /// The hosts join in order, each with its domain, health and precedence. Returns the order of their turns.
    fn turns(hosts: &[(DomainId, Health, Precedence)]) -> Vec<HostId> {
        let seat = |(at, &(domain, health, precedence))| Seat {
            time: second(at),
            domain,
            health,
            precedence,
            ..Seat::default()
        };
        let (seats, mut line): (Vec<Seat>, _) = ((0..).zip(hosts).map(seat).collect(), Line::default());
        (0..).zip(&seats).for_each(|(host, seat)| line.join(host, seat));
        let next = || {
            line.check_invariants(&seats);
            let host = line.first(|_| true, |_| true, second(100))?;
            line.leave(host, &seats[host as usize]);
            line.charge(&seats[host as usize], second(100));
            Some(host)
        };
        std::iter::from_fn(next).collect()
    }

    const USUAL: Precedence = Precedence::Priority(0);

    #[test]
    fn domains_take_turns_however_many_hosts_each_has() {
        let [farm, shop] = [0, 1].map(|domain| (domain, Health::Healthy, USUAL));
        assert_eq!(turns(&[farm, farm, farm, farm, shop, shop]), [0, 4, 1, 5, 2, 3]);
    }

    #[test]
    fn healthy_hosts_get_every_other_turn_behind_a_crowd_of_doubtful_ones() {
        let doubtful = |domain| (domain, Health::Doubtful, USUAL);
        let healthy = |domain| (domain, Health::Healthy, USUAL);
        assert_eq!(turns(&[doubtful(0), doubtful(1), doubtful(2), healthy(3), healthy(4)]), [0, 3, 1, 4, 2]);
    }

    #[test]
    fn a_follow_up_goes_first_and_costs_its_domain_its_next_turn() {
        let [farm, shop] = [0, 1].map(|domain| (domain, Health::Started, USUAL));
        assert_eq!(turns(&[farm, shop, (0, Health::Started, Precedence::FollowUp)]), [2, 1, 0]);
    }
}
