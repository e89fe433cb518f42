//! Serving the callers who wait for turns.
//!
//! A turn does not stand in the line of ready hosts, since that moves only while someone asks for leases. It takes its host
//! as soon as the gate, the pace and the limits allow.

use std::time::Duration;

use robots_policy::Timestamp;

use crate::clock::time_until;
use crate::format::codec::encode;
use crate::format::current::{Digest, Message, NO_RULES};
use crate::format::key::Partition;
use crate::scheduler::Scheduler;
use crate::scheduler::dispatch::leases::LeaseId;
use crate::scheduler::dispatch::seat::Place;
use crate::scheduler::grant::Grant;
use crate::scheduler::host::fetch::Fetch;
use crate::scheduler::host::hops::{self, Shortcut};
use crate::scheduler::host::id::HostId;
use crate::scheduler::host::turn::{self, Readiness, Waited};
use crate::scheduler::reads::Wanted;
use crate::scheduler::report::Hold;
use crate::scheduler::turns::letters::Letter;
use crate::scheduler::turns::question::{Answer, Question, Rejection, Want};
use crate::scheduler::turns::waiting::{PlaceInLine, Ticket};

/// A host looks again after this time while the store or the node's claim holds up all grants.
const WHILE_GRANTS_ARE_HELD: Duration = Duration::from_millis(5);
/// It looks again after this time while it waits for room, and may then take room that is kept for a queued URL.
const WHILE_CROWDED: Duration = Duration::from_secs(1);
/// In a cluster, a hop may take this long to reach its host.
const HOP_TRAVELS: Duration = Duration::from_secs(2);

/// What has come of looking at one caller.
enum Progress {
    Answered(Answer),
    /// The host has changed, or is being read for, so it is looked at again when that is over.
    Changed,
    /// It needs a slot, or room at its address.
    Crowded,
    NotBefore(Timestamp),
}

/// What a caller needs of its host next.
enum Step {
    Fetch(Fetch),
    Page { rules: Digest, cost: u32 },
}

impl Scheduler {
    /// Has a caller wait at its host. `None` unless the host is in memory and is this node's, or is new.
    pub(crate) fn wait_for_turn(
        &mut self,
        question: Question,
        now: Timestamp,
    ) -> Option<Result<PlaceInLine, Rejection>> {
        let id = self.find_or_make(question.address.host()).ok()?;
        let Some(origin) = self.edit(id, now, |edit| turn::find_or_add_origin(edit, question.address.site))
        else {
            return Some(Err(Rejection::TooManyOrigins));
        };
        let place = self.waiting.join(id, origin, question, now);
        // A URL that is denied need not wait for those before it.
        self.reject_if_denied(id, place.ticket, now);
        Some(Ok(place))
    }

    pub(crate) fn stop_waiting_for_turn(&mut self, id: HostId, ticket: Ticket, now: Timestamp) {
        if self.waiting.leave(id, ticket).is_some() {
            self.refile(id, now);
        }
    }

    /// For when the frontier closes or fails.
    pub(crate) fn dismiss_turns(&mut self) {
        self.waiting.dismiss_all();
    }

    /// When [`serve_turns`](Self::serve_turns) may next find something to do, if no event comes first.
    pub(crate) fn next_turn_deadline(&self) -> Timestamp {
        self.waiting.first_due().map_or(Timestamp::MAX, |(at, _)| at.min(self.next_expiry()))
    }

    /// Answers every caller who can be answered now.
    pub(crate) fn serve_turns(&mut self, now: Timestamp) {
        if self.waiting.is_empty() {
            return;
        }
        self.expire_leases(now);
        self.dispatch.notice_hanging(now);
        for id in self.waiting.take_crowded() {
            if self.dispatch.has_a_free_slot() {
                self.serve_turns_at(id, now);
            }
        }
        while let Some((_, id)) = self.waiting.first_due().filter(|&(at, _)| at <= now) {
            self.serve_turns_at(id, now);
        }
    }

    /// Afterwards the host is next due later than now, unless something has changed.
    fn serve_turns_at(&mut self, id: HostId, now: Timestamp) {
        self.waiting.look_at(id, Timestamp::MAX);
        if !self.waiting.has_any_at(id) {
            return;
        }
        if !self.ownership.may_serve(self.hosts.get(id).partition()) {
            return self.waiting.dismiss(id);
        }
        let due = match self.dispatch.place(id) {
            Place::Loading => return,
            Place::Leased | Place::Resolving => Timestamp::MAX,
            _ if self.hosts.get(id).is_ahead_of_store() => return self.journal.hurry(),
            _ if !self.may_go_on(now) => now + WHILE_GRANTS_ARE_HELD,
            _ => match self.serve_heads(id, now) {
                Some(due) => due,
                None => return,
            },
        };
        let deadline = self.reject_the_overdue(id, now);
        self.waiting.look_at(id, due.min(deadline));
    }

    /// Returns when to look again, or `None` if something has changed.
    fn serve_heads(&mut self, id: HostId, now: Timestamp) -> Option<Timestamp> {
        let (mut due, mut is_crowded) = (Timestamp::MAX, false);
        for ticket in self.waiting.heads(id) {
            match self.serve_caller(id, ticket, now) {
                Progress::Answered(answer) => {
                    self.waiting.stop_waiting_for_room(id);
                    self.waiting.answer(id, ticket, answer);
                    self.refile(id, now);
                    self.waiting.look_at(id, now);
                    return None;
                }
                Progress::Changed => {
                    self.waiting.look_at(id, now);
                    return None;
                }
                Progress::Crowded => is_crowded = true,
                Progress::NotBefore(time) => due = due.min(time),
            }
        }
        if !is_crowded {
            self.waiting.stop_waiting_for_room(id);
            return Some(due);
        }
        if self.waiting.wait_for_room(id, now) + WHILE_CROWDED <= now {
            self.dispatch.take_kept_request(id, now);
        }
        Some(due.min(now + WHILE_CROWDED))
    }

    fn serve_caller(&mut self, id: HostId, ticket: Ticket, now: Timestamp) -> Progress {
        if self.hosts.get(id).is_damaged() {
            return Progress::Answered(later(Some(Hold::Damaged), Duration::MAX));
        }
        let step = if ticket.want == Want::Hop {
            self.step_to_hop(id, ticket, now)
        } else {
            self.step_to_page(id, ticket, now)
        };
        let step = match step {
            Ok(step) => step,
            Err(progress) => return progress,
        };
        let opens_at = self.opening_for_turns(id, now);
        if opens_at > now {
            return Progress::NotBefore(opens_at);
        }
        if !self.dispatch.has_room_for(id, now) {
            return Progress::Crowded;
        }
        match self.grant_step(id, ticket, step, now) {
            Some(grant) => Progress::Answered(Answer::Granted(Box::new(grant))),
            None if self.dispatch.is_engaged(id) => Progress::Changed,
            // The rate cap or the host's own limiter has had the last word.
            None if self.opening_for_turns(id, now) > now => {
                Progress::NotBefore(self.opening_for_turns(id, now))
            }
            None => Progress::Crowded,
        }
    }

    /// The earliest that the pace, the rate cap and the host's queue let a turn go.
    fn opening_for_turns(&self, id: HostId, now: Timestamp) -> Timestamp {
        let host = self.hosts.get(id);
        let queue_may_go =
            self.waiting.is_asked_for_leases() && self.hosts.plan(id, &self.dispatch, now).step.is_some();
        let left_to_queue = if queue_may_go { turn::left_to_queue_until(host) } else { Timestamp::ZERO };
        host.turn().max(left_to_queue).max(self.dispatch.rate_closed_until())
    }

    fn grant_step(&mut self, id: HostId, ticket: Ticket, step: Step, now: Timestamp) -> Option<Grant> {
        let question = &self.waiting.get(id, ticket)?.question;
        let (url, lease_time) = (question.address.url(), question.lease_time);
        match step {
            Step::Fetch(fetch) => {
                let grant = self.round(now).for_a_turn(lease_time).fetch(id, fetch)?;
                self.waiting.note_robots_request(id, now);
                Some(grant)
            }
            Step::Page { rules, cost } => {
                let rules = self.rules.get(rules)?.clone();
                self.round(now).for_a_turn(lease_time).grant_turn(id, url, rules, cost)
            }
        }
    }

    fn step_to_hop(&mut self, id: HostId, ticket: Ticket, now: Timestamp) -> Result<Step, Progress> {
        let Some(lane) = turn::first_hop(self.hosts.get(id)) else {
            let asked_at = self.waiting.get(id, ticket).map_or(now, |waiter| waiter.asked_at);
            let may_come = self.ownership.is_shared() && now < asked_at + HOP_TRAVELS;
            return Err(if may_come {
                Progress::NotBefore(asked_at + HOP_TRAVELS)
            } else {
                Progress::Answered(Answer::Done)
            });
        };
        let host = self.hosts.get(id);
        match hops::shortcut(host, self.hosts.settings(), lane, now) {
            None if host.queue().front(lane).is_none() => self.load(id, Wanted::Front(lane), now),
            None => return Ok(Step::Fetch(Fetch::Hop(lane))),
            Some(Shortcut::Onward) if host.turn() > now => return Err(Progress::NotBefore(host.turn())),
            Some(Shortcut::Copy(digest)) if digest != NO_RULES => {
                self.load(id, Wanted::Copy(lane, digest), now)
            }
            Some(_) => _ = self.bypass_hop(id, lane, &[], now),
        }
        Err(Progress::Changed)
    }

    fn readiness(&self, id: HostId, ticket: Ticket, now: Timestamp) -> Option<Readiness> {
        let (host, waiter) = (self.hosts.get(id), self.waiting.get(id, ticket)?);
        let quiet_since = waiter.asked_at.min(host.pace().record().last_end);
        let waited = Waited {
            since: waiter.question.since,
            for_redirect_since: quiet_since.max(self.waiting.robots_asked_at(id)),
        };
        Some(Readiness::of(host, ticket.origin, self.settings(), waited, now))
    }

    fn step_to_page(&mut self, id: HostId, ticket: Ticket, now: Timestamp) -> Result<Step, Progress> {
        let (Some(readiness), Some(waiter)) = (self.readiness(id, ticket, now), self.waiting.get(id, ticket))
        else {
            return Err(Progress::Changed);
        };
        let (host, question) = (self.hosts.get(id), &waiter.question);
        if self.settings().exclusions.blocks(host.name(), question.address.path()) {
            return Err(Progress::Answered(Answer::Rejected(Rejection::Blocked)));
        }
        Err(match readiness {
            Readiness::Unread(origin) => return Ok(Step::Fetch(Fetch::Robots(origin))),
            Readiness::Open(_) if ticket.want == Want::Rules => Progress::Answered(Answer::Done),
            Readiness::Open(digest) => return self.judge_turn(id, ticket, digest, now),
            Readiness::Redirected(until) => Progress::NotBefore(until),
            Readiness::GivenUp => Progress::Answered(Answer::Rejected(Rejection::Unreachable(
                turn::last_answer(host, ticket.origin),
            ))),
            Readiness::Embargoed { until, is_early } => {
                let outlasts_embargo =
                    host.end_of_embargo(&self.settings().politeness, now) <= question.deadline;
                if outlasts_embargo || question.waits_for_retries && is_early && until <= question.deadline {
                    let end = host.end_of_embargo(&self.settings().politeness, now);
                    Progress::NotBefore(if end > now { until.min(end) } else { until })
                } else {
                    Progress::Answered(later(Some(Hold::Embargo), until.max(host.turn()) - now))
                }
            }
        })
    }

    fn judge_turn(
        &mut self,
        id: HostId,
        ticket: Ticket,
        digest: Digest,
        now: Timestamp,
    ) -> Result<Step, Progress> {
        let (Some(rules), Some(waiter)) = (self.rules.get(digest).cloned(), self.waiting.get(id, ticket))
        else {
            self.load(id, Wanted::Rules(ticket.origin, digest), now);
            return Err(Progress::Changed);
        };
        let verdict = rules.check(waiter.question.address.path());
        if turn::has_wrong_delay(self.hosts.get(id), ticket.origin, digest, &rules) {
            self.edit(id, now, |edit| turn::adopt_delay(edit, ticket.origin, &rules));
            return Err(Progress::Changed);
        }
        match verdict.line().filter(|_| !verdict.is_allowed()) {
            None => Ok(Step::Page { rules: digest, cost: verdict.cost() }),
            Some(line) => {
                self.edit(id, now, |edit| turn::charge_for_denial(edit, verdict.cost()));
                Err(Progress::Answered(Answer::Rejected(Rejection::Denied(line))))
            }
        }
    }

    fn reject_if_denied(&mut self, id: HostId, ticket: Ticket, now: Timestamp) {
        if ticket.want == Want::Page
            && let Some(Readiness::Open(digest)) = self.readiness(id, ticket, now)
            && self.rules.get(digest).is_some()
            && let Err(Progress::Answered(answer)) = self.judge_turn(id, ticket, digest, now)
        {
            self.waiting.answer(id, ticket, answer);
        }
    }

    /// Turns away those whose deadlines have come, or will before the host's rest or pause ends. Returns the next deadline.
    fn reject_the_overdue(&mut self, id: HostId, now: Timestamp) -> Timestamp {
        let is_leased = self.dispatch.place(id) == Place::Leased;
        let host = self.hosts.get(id);
        let opens_at = if is_leased { now } else { host.turn().max(now) };
        while let Some((deadline, ticket)) = self.waiting.first_deadline(id) {
            if deadline > now && deadline >= opens_at {
                return deadline;
            }
            let hold = self.hosts.outlook(id, &self.dispatch, now).hold.filter(|_| opens_at > now);
            let wait = if opens_at > now { time_until(opens_at, now) } else { host.delay(self.settings()).0 };
            self.waiting.answer(id, ticket, later(hold, wait));
        }
        // It may have been keeping a place at its address for them.
        self.refile(id, now);
        Timestamp::MAX
    }

    // Between nodes.

    pub(crate) fn send_letter(&mut self, partition: Partition, letter: &Letter) {
        self.journal.send(partition, &Message::Turn(&encode(letter)));
        self.journal.hurry();
    }

    pub(crate) fn has_letters(&self) -> bool {
        !self.letters.is_empty()
    }

    pub(crate) fn take_letters(&mut self) -> Vec<Letter> {
        std::mem::take(&mut self.letters)
    }

    /// Saves that another node has a lease, and returns when that expires. `None` if it is no longer out.
    pub(crate) fn lend(&mut self, lease: LeaseId, now: Timestamp) -> Option<Timestamp> {
        let lease = *self.leases().get(lease)?;
        self.edit(lease.host, now, |edit| turn::lend(edit, lease.expires));
        Some(lease.expires)
    }

    /// For a borrower that is done with a host. `lease` is its lease, if this node has granted that.
    pub(crate) fn end_loan(&mut self, name: &str, lease: LeaseId, now: Timestamp) {
        let Some(id) = self.hosts.find(name) else { return };
        let has_another_lease =
            self.dispatch.place(id) == Place::Leased && self.leases().get(lease).is_none();
        if !has_another_lease {
            self.edit(id, now, turn::end_loan);
        }
    }
}

fn later(hold: Option<Hold>, wait: Duration) -> Answer {
    Answer::Rejected(Rejection::Later { hold, wait })
}
