//! A line that is shared by domain, and then by host, so that subdomains buy no extra turns.

use std::collections::BTreeSet;

use hashbrown::HashMap;
use robots_policy::Timestamp;

use super::seat::{DomainId, Precedence, Rank, Seat};
use crate::format::current::Health;
use crate::scheduler::host::id::HostId;

const HEALTHS: [Health; 3] = [Health::Doubtful, Health::Started, Health::Healthy];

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

/// The hosts of one domain that are in a queue.
struct Party {
    /// When the domain joined the queue, or last had a turn.
    since: Timestamp,
    members: BTreeSet<Member>,
}

impl Party {
    /// Its first host stands for it.
    fn candidate(&self, domain: DomainId) -> Option<Candidate> {
        self.members.first().map(|first| Candidate::of(first, self.since, domain))
    }
}

/// The hosts of one health. Each domain stands in it once.
#[derive(Default)]
struct Queue {
    order: BTreeSet<Candidate>,
    /// Most domains have one host, which stands in the order by itself and needs no party.
    parties: HashMap<DomainId, Party>,
}

impl Queue {
    fn join(&mut self, host: HostId, seat: &Seat) {
        let member = Member::of(host, seat);
        if seat.has_siblings {
            self.parties
                .entry(seat.domain)
                .or_insert_with(|| Party { since: seat.time, members: BTreeSet::new() });
            self.change_party(seat.domain, |party| _ = party.members.insert(member));
        } else {
            self.order.insert(Candidate::of(&member, seat.time, seat.domain));
        }
    }

    fn leave(&mut self, host: HostId, seat: &Seat) {
        let member = Member::of(host, seat);
        if seat.has_siblings {
            self.change_party(seat.domain, |party| _ = party.members.remove(&member));
        } else {
            self.order.remove(&Candidate::of(&member, seat.time, seat.domain));
        }
    }

    fn send_back(&mut self, domain: DomainId, now: Timestamp) {
        self.change_party(domain, |party| party.since = now);
    }

    /// Keeps the order in step with a change to a domain's party, if it has one.
    fn change_party(&mut self, domain: DomainId, change: impl FnOnce(&mut Party)) {
        let Some(party) = self.parties.get_mut(&domain) else { return };
        let before = party.candidate(domain);
        change(party);
        let after = party.candidate(domain);
        if after != before {
            before.inspect(|before| _ = self.order.remove(before));
            self.order.extend(after);
        }
        if after.is_none() {
            self.parties.remove(&domain);
        }
    }

    fn first(&self, has_room: impl Fn(DomainId) -> bool) -> Option<Candidate> {
        self.order.iter().find(|candidate| has_room(candidate.domain)).copied()
    }
}

/// The host that stands in a queue for its domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    rank: Rank,
    domain: DomainId,
    host: HostId,
    is_follow_up: bool,
}

impl Candidate {
    fn of(member: &Member, since: Timestamp, domain: DomainId) -> Self {
        let is_follow_up = member.precedence == Precedence::FollowUp;
        Self { rank: member.precedence.rank(since), domain, host: member.host, is_follow_up }
    }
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

    /// How many domains stand in it. One with hosts of several healths counts for each.
    pub(super) fn len(&self) -> usize {
        self.queues.iter().map(|queue| queue.order.len()).sum()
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
            assert!(
                queue.parties.iter().all(|(&id, party)| queue.order.contains(&party.candidate(id).unwrap()))
            );
            for candidate in &queue.order {
                let (domain, seat) = (candidate.domain, &seats[candidate.host as usize]);
                let alone = BTreeSet::from([Member::of(candidate.host, seat)]);
                for &member in if seat.has_siblings { &queue.parties[&domain].members } else { &alone } {
                    let seat = &seats[member.host as usize];
                    assert_eq!(
                        (member, domain, health),
                        (Member::of(member.host, seat), seat.domain, seat.health)
                    );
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
            has_siblings: true,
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
