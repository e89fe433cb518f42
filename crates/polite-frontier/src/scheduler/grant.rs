//! Serving ready hosts when the consumer asks: the gate, and the last checks before a lease.

use std::sync::Arc;
use std::time::Duration;

use robots_policy::{Rules, Timestamp};

use super::agenda::{Place, Rank};
use super::host::{Digest, NO_RULES};
use super::loading::Wanted;
use super::plan::Step;
use super::seen::Mark;
use super::{Flight, HostId, LeaseId, Purpose, Scheduler};
use crate::Reason;
use crate::record::{Entry, Fate, LaneKey};

/// The work, in rough nanoseconds, after which a poll yields and its host goes to the back of the line.
const EFFORT: u32 = 500_000;
const STEP_COST: u32 = 500;
/// A host whose rules cost more than [`EFFORT`] for one URL sits out this many times as long.
const PENALTY: u64 = 50;

pub(crate) struct Grant {
    pub(crate) lease: LeaseId,
    pub(crate) url: String,
    /// For a robots.txt or a hop towards one, its first URL.
    pub(crate) robots_url: Option<String>,
    pub(crate) page: Option<PageGrant>,
}

#[derive(Debug)]
pub(crate) struct PageGrant {
    pub(crate) rules: Arc<Rules>,
    pub(crate) priority: i8,
    pub(crate) depth: u32,
    pub(crate) hops: u8,
    pub(crate) is_last_try: bool,
    pub(crate) etag: String,
    pub(crate) last_modified: String,
    pub(crate) data: Vec<u8>,
}

pub(crate) enum Next {
    Grant(Grant),
    /// There is more to do, once other tasks have had a turn.
    Yield,
    /// Nothing, until this time or the next event.
    Wait(Timestamp),
}

enum Turn {
    Granted(Grant),
    /// Something was done at this cost, and the host is still ready.
    Worked(u32),
    /// The host now waits for something, or the whole crawl does.
    Stopped,
}

impl Scheduler {
    pub(crate) fn next(&mut self, now: Timestamp) -> Next {
        self.expire_leases(now);
        while let Some((_, id)) = self.agenda.first_timer().filter(|&(at, _)| at <= now) {
            self.release(id, now);
        }
        let mut effort = 0_u32;
        while let Some((rank, id)) = self.agenda.first_ready() {
            if self.loading.is_full()
                || self.journal.is_full()
                || now >= self.custody.grant_until
                || !self.journal.covers(now)
            {
                break;
            }
            if let Some(cap) = self.rate_cap.as_ref().filter(|cap| cap.closed_until > now) {
                return Next::Wait(cap.closed_until.min(self.next_expiry()));
            }
            let crowd = self.hosts[id].crowd;
            let cost = match self.serve(id, rank, now) {
                Turn::Granted(grant) => return Next::Grant(grant),
                Turn::Worked(cost) => cost,
                Turn::Stopped => 0,
            };
            effort = effort.saturating_add(cost).saturating_add(STEP_COST);
            if effort > EFFORT && self.hosts[id].place == Place::Ready(rank) {
                self.release(id, now);
            }
            if !matches!(self.hosts[id].place, Place::Ready(_)) {
                self.call_next(crowd, now);
            }
            if effort > EFFORT {
                return Next::Yield;
            }
        }
        Next::Wait(self.agenda.first_timer().map_or(Timestamp::MAX, |(at, _)| at).min(self.next_expiry()))
    }

    /// When there is next something worth staying for. Past `horizon` the answer may be too early.
    pub(crate) fn next_work(&self, now: Timestamp, horizon: Timestamp) -> Timestamp {
        if self.agenda.is_busy()
            || self.journal.committed < self.journal.ticket()
            || self.custody.is_changing()
        {
            return now;
        }
        // "Never" lies beyond even an endless horizon.
        let (mut soonest, horizon) = (Timestamp::MAX, horizon.min(Timestamp::MAX - Duration::from_nanos(1)));
        for (at, id) in self.agenda.timers() {
            if at > horizon || soonest <= horizon {
                return soonest.min(at);
            }
            soonest = soonest.min(self.hosts[id].plan(now, &self.settings).awaited_at);
        }
        soonest
    }

    fn serve(&mut self, id: HostId, rank: Rank, now: Timestamp) -> Turn {
        let host = &self.hosts[id];
        let may_go = !host.is_ahead_of_store() && self.custody.may_serve(host.partition);
        let lane = match host.plan(now, &self.settings).step.filter(|_| may_go) {
            None => {
                self.release(id, now);
                return Turn::Stopped;
            }
            Some(Step::Robots(origin)) => {
                let url = host.url(origin, "/robots.txt");
                return self
                    .lease(id, rank, Purpose::Robots(origin), now, |_| (url.clone(), Some(url), None));
            }
            Some(step @ (Step::Sweep(lane) | Step::Errand(lane) | Step::Page(lane, _))) => {
                if let Some(turn) =
                    self.with_front(id, lane, |this, entry| this.serve_front(id, rank, step, &entry, now))
                {
                    return turn;
                }
                lane
            }
        };
        self.request(id, rank, Wanted::Front(lane));
        Turn::Stopped
    }

    fn serve_front(&mut self, id: HostId, rank: Rank, step: Step, entry: &Entry<'_>, now: Timestamp) -> Turn {
        match step {
            Step::Page(lane, digest) => self.gate(id, rank, (lane, digest), entry, now),
            Step::Errand(lane) => self.lease(id, rank, Purpose::Front(lane), now, |this| {
                (
                    this.hosts[id].url(lane.origin, entry.path),
                    Some(String::from_utf8_lossy(entry.data).into()),
                    None,
                )
            }),
            Step::Sweep(lane) => {
                self.sweep(id, lane, entry, now);
                Turn::Worked(0)
            }
            Step::Robots(_) => Turn::Worked(0),
        }
    }

    fn gate(
        &mut self,
        id: HostId,
        rank: Rank,
        (lane, digest): (LaneKey, Digest),
        entry: &Entry<'_>,
        now: Timestamp,
    ) -> Turn {
        let Some(rules) = self.rules.get(digest).cloned() else {
            self.request(id, rank, Wanted::Rules(lane.origin, digest));
            return Turn::Stopped;
        };
        // The saved delay was read for another agent, if the crawl has been renamed.
        if digest != NO_RULES && self.hosts[id].origin_mut(lane.origin).adopt_delay(&rules) {
            self.save_profile(id);
            return Turn::Worked(0);
        }
        let verdict = rules.check(entry.path);
        if let Some(line) = verdict.line().filter(|_| !verdict.is_allowed()) {
            self.settle(id, lane, Fate::Denied, &Entry { was_denied: true, ..*entry }, now);
            if !entry.was_denied {
                self.report(id, lane, entry, Reason::Denied(line));
            }
        } else if self.is_same_page(id, lane, entry, &rules) {
            self.settle(id, lane, Fate::Folded, entry, now);
            self.report(id, lane, entry, Reason::SamePage);
        } else if self.hosts[id].turn() > now {
            self.hosts[id].screened = true;
        } else {
            let turn = self.lease(id, rank, Purpose::Front(lane), now, |this| {
                let page = PageGrant {
                    rules,
                    priority: entry.priority,
                    depth: entry.depth,
                    hops: entry.hops,
                    is_last_try: entry.tries.saturating_add(1) >= this.settings.max_tries,
                    etag: entry.etag.to_owned(),
                    last_modified: entry.last_modified.to_owned(),
                    data: entry.data.to_vec(),
                };
                (this.hosts[id].url(lane.origin, entry.path), None, Some(page))
            });
            self.ration(id, verdict.cost(), now);
            return turn;
        }
        self.ration(id, verdict.cost(), now);
        Turn::Worked(verdict.cost())
    }

    /// Keeps a hostile robots.txt from taking the scheduler's time from other hosts.
    fn ration(&mut self, id: HostId, cost: u32, now: Timestamp) {
        if cost > EFFORT {
            let host = &mut self.hosts[id];
            host.profile.pace.pause(now + Duration::from_nanos(u64::from(cost) * PENALTY), false);
            host.screened = true;
        }
    }

    /// Whether `Clean-param` makes this the same page as one that has been fetched or will be.
    fn is_same_page(&self, id: HostId, lane: LaneKey, entry: &Entry<'_>, rules: &Rules) -> bool {
        // A revisit would be its own twin, and a redirect may be a site's way of adding the parameter.
        let Some(reduced) = rules.reduce(entry.path).filter(|_| entry.generation == 0 && entry.hops == 0)
        else {
            return false;
        };
        let host = &self.hosts[id];
        host.seen.get(host.fingerprint(self.seed, lane.origin, &reduced)).is_some_and(|mark| {
            match mark.fate() {
                Some(Fate::Queued) => rules.check(&reduced).is_allowed(),
                fate => fate == Some(Fate::Done) || mark == Mark::ALIAS,
            }
        })
    }

    fn lease(
        &mut self,
        id: HostId,
        rank: Rank,
        purpose: Purpose,
        now: Timestamp,
        describe: impl FnOnce(&Self) -> (String, Option<String>, Option<PageGrant>),
    ) -> Turn {
        if !self.find_room(id, rank, matches!(purpose, Purpose::Robots(_)))
            || !self.rate_cap.as_mut().is_none_or(|cap| cap.admit(now))
        {
            return Turn::Stopped;
        }
        let host = &mut self.hosts[id];
        if let Err(at) = host.profile.pace.admit(now) {
            host.profile.pace.rested_at = at;
            return Turn::Worked(0);
        }
        debug_assert!(host.turn() <= now && host.place == Place::Ready(rank), "promises 2 and 4");
        debug_assert!(!host.is_ahead_of_store(), "promises 5 and 6");
        self.agenda.put(id, &mut host.place, Place::Leased);
        let (url, robots_url, page) = describe(self);
        let host = &mut self.hosts[id];
        host.profile.pace.is_in_flight = true;
        host.robots_went_last = page.is_none();
        if let (Purpose::Front(lane), Some(page)) = (purpose, &page) {
            debug_assert!(
                page.rules.check(&url).is_allowed() && host.embargoed_until() <= now,
                "promises 1 and 3"
            );
            host.last_origin = lane.origin;
        }
        self.enter_crowd(id);
        self.next_lease += 1;
        self.flights.insert(self.next_lease, Flight { host: id, started: now, purpose });
        Turn::Granted(Grant { lease: self.next_lease, url, robots_url, page })
    }
}
