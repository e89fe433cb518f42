//! The callers who wait for turns, host by host, and when each host must next be looked at.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use futures::channel::oneshot;
use hashbrown::HashMap;
use robots_policy::Timestamp;

use super::question::{Answer, Question, Want};
use crate::scheduler::host::id::HostId;

/// A caller's place at its host. Those who want the same of one origin wait for the same things, in order of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket {
    pub(crate) want: Want,
    pub(crate) origin: u8,
    since: Timestamp,
    number: u64,
}

/// What a caller holds while it waits.
pub(crate) struct PlaceInLine {
    pub(crate) host: HostId,
    pub(crate) ticket: Ticket,
    pub(crate) answer: oneshot::Receiver<Answer>,
}

pub(crate) struct Waiter {
    pub(crate) question: Question,
    pub(crate) asked_at: Timestamp,
    /// Dropping it tells the caller to ask again, since the host is no longer here.
    sender: oneshot::Sender<Answer>,
}

#[derive(Default)]
struct HostLine {
    waiters: BTreeMap<Ticket, Waiter>,
    deadlines: BTreeSet<(Timestamp, Ticket)>,
    due: Timestamp,
    /// Since when it has waited for a slot or for room at its address.
    crowded_since: Option<Timestamp>,
    /// When one of them was last granted a request for a robots.txt.
    robots_asked_at: Timestamp,
}

#[derive(Default)]
pub(crate) struct WaitingTurns {
    lines: HashMap<HostId, HostLine>,
    due: BTreeSet<(Timestamp, HostId)>,
    /// The hosts that wait for room, the longest waiting first.
    crowded: VecDeque<HostId>,
    may_have_room: bool,
    last_number: u64,
    is_asked_for_leases: bool,
}

impl WaitingTurns {
    pub(crate) fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub(crate) fn has_any_at(&self, host: HostId) -> bool {
        self.lines.contains_key(&host)
    }

    pub(crate) fn join(
        &mut self,
        host: HostId,
        origin: u8,
        question: Question,
        now: Timestamp,
    ) -> PlaceInLine {
        self.last_number += 1;
        let ticket = Ticket { want: question.want, origin, since: question.since, number: self.last_number };
        let (line, (sender, receiver)) = (self.lines.entry(host).or_default(), oneshot::channel());
        line.deadlines.insert((question.deadline, ticket));
        line.waiters.insert(ticket, Waiter { question, asked_at: now, sender });
        self.look_at(host, Timestamp::ZERO);
        PlaceInLine { host, ticket, answer: receiver }
    }

    pub(crate) fn leave(&mut self, host: HostId, ticket: Ticket) -> Option<Waiter> {
        let line = self.lines.get_mut(&host)?;
        let waiter = line.waiters.remove(&ticket)?;
        line.deadlines.remove(&(waiter.question.deadline, ticket));
        if line.waiters.is_empty() {
            self.dismiss(host);
        }
        Some(waiter)
    }

    /// A caller leaves before it stops listening, so every answer arrives.
    pub(crate) fn answer(&mut self, host: HostId, ticket: Ticket, answer: Answer) {
        if let Some(waiter) = self.leave(host, ticket) {
            let _ = waiter.sender.send(answer);
        }
    }

    /// Has all who wait at a host ask again.
    pub(crate) fn dismiss(&mut self, host: HostId) {
        if let Some(line) = self.lines.remove(&host) {
            self.due.remove(&(line.due, host));
            if line.crowded_since.is_some() {
                self.crowded.retain(|&other| other != host);
            }
        }
    }

    pub(crate) fn dismiss_all(&mut self) {
        *self = Self { last_number: self.last_number, ..Self::default() };
    }

    pub(crate) fn get(&self, host: HostId, ticket: Ticket) -> Option<&Waiter> {
        self.lines.get(&host)?.waiters.get(&ticket)
    }

    /// The first of each group that waits for the same things: hops first, and then the longest waiting.
    pub(crate) fn heads(&self, host: HostId) -> Vec<Ticket> {
        let Some(line) = self.lines.get(&host) else { return Vec::new() };
        let next_group = |head: &Ticket| {
            let end_of_group = Ticket { since: Timestamp::MAX, number: u64::MAX, ..*head };
            line.waiters.range(end_of_group..).next().map(|(&ticket, _)| ticket)
        };
        let mut heads: Vec<_> =
            std::iter::successors(line.waiters.keys().next().copied(), next_group).collect();
        heads.sort_by_key(|head| (head.want != Want::Hop, head.since, head.number));
        heads
    }

    pub(crate) fn first_deadline(&self, host: HostId) -> Option<(Timestamp, Ticket)> {
        self.lines.get(&host)?.deadlines.first().copied()
    }

    pub(crate) fn robots_asked_at(&self, host: HostId) -> Timestamp {
        self.lines.get(&host).map_or(Timestamp::ZERO, |line| line.robots_asked_at)
    }

    pub(crate) fn note_robots_request(&mut self, host: HostId, now: Timestamp) {
        self.lines.get_mut(&host).into_iter().for_each(|line| line.robots_asked_at = now);
    }

    /// From now on, turns leave the queue its share of a host.
    pub(crate) fn note_asking_for_leases(&mut self) {
        self.is_asked_for_leases = true;
    }

    pub(crate) fn is_asked_for_leases(&self) -> bool {
        self.is_asked_for_leases
    }

    /// For a host that has changed, or has stopped waiting for something. That may also have freed room for others.
    pub(crate) fn note_change(&mut self, host: HostId) {
        if !self.is_empty() {
            self.may_have_room = true;
            self.look_at(host, Timestamp::ZERO);
        }
    }

    pub(crate) fn note_change_of_all(&mut self) {
        self.lines.keys().copied().collect::<Vec<_>>().into_iter().for_each(|host| self.note_change(host));
    }

    /// Sets when a host is next looked at, if anyone waits there.
    pub(crate) fn look_at(&mut self, host: HostId, time: Timestamp) {
        if let Some(line) = self.lines.get_mut(&host) {
            self.due.remove(&(std::mem::replace(&mut line.due, time), host));
            self.due.insert((time, host));
        }
    }

    pub(crate) fn first_due(&self) -> Option<(Timestamp, HostId)> {
        self.due.first().copied()
    }

    /// Has a host looked at whenever there may be room. Returns since when it has waited for that.
    pub(crate) fn wait_for_room(&mut self, host: HostId, now: Timestamp) -> Timestamp {
        let Some(line) = self.lines.get_mut(&host) else { return now };
        *line.crowded_since.get_or_insert_with(|| {
            self.crowded.push_back(host);
            now
        })
    }

    pub(crate) fn stop_waiting_for_room(&mut self, host: HostId) {
        if self.lines.get_mut(&host).and_then(|line| line.crowded_since.take()).is_some() {
            self.crowded.retain(|&other| other != host);
        }
    }

    /// The hosts that wait for room, if some may have been freed since this was last asked.
    pub(crate) fn take_crowded(&mut self) -> Vec<HostId> {
        if std::mem::take(&mut self.may_have_room) {
            self.crowded.iter().copied().collect()
        } else {
            Vec::new()
        }
    }
}
