//! Serving hosts when the caller asks for a lease: sorting, the gate, and the last checks before a grant.

use std::sync::Arc;
use std::time::Duration;

use robots_policy::{Rules, Timestamp};

use super::dispatch::leases::LeaseId;
use super::dispatch::turns::{LeaseTerms, Need};
use super::grant::{Grant, PageGrant, Target};
use super::host::fetch::Fetch;
use super::host::gate::{self, FAIR_COST, Ruling};
use super::host::hops::{self, ROBOTS_TXT, RobotsFetch, Shortcut};
use super::host::id::HostId;
use super::host::plan::Step;
use super::host::sweep::sweep_front;
use super::host::{needed_marks, sorting};
use super::hosts::table::{HostTable, Wiring};
use super::reads::{Reads, Wanted};
use super::rules_cache::RulesCache;
use crate::format::current::{Digest, LaneKey, NO_RULES};

/// The work, in rough nanoseconds, after which a poll yields and its host goes to the back of the line.
const EFFORT: u32 = FAIR_COST;
const STEP_COST: u32 = 500;
/// Hosts that sort get this many steps before each host that is ready, so that neither kind starves.
const SORTING_STEPS: usize = 64;

pub(crate) enum Served {
    Grant(Grant),
    /// There is more to do, once other tasks have had a turn.
    Yield,
    /// No host can go on until some time or event.
    Nobody,
}

/// How far a [`Round`] has come.
pub(crate) enum Reached {
    Served(Served),
    /// The front of this host's lane is a robots hop that needs no request, and concerns other hosts.
    Shortcut(HostId, LaneKey),
}

/// One poll for a lease.
pub(crate) struct Round<'a> {
    hosts: &'a mut HostTable,
    wiring: &'a mut Wiring,
    rules: &'a RulesCache,
    reads: &'a mut Reads,
    now: Timestamp,
    may_grant: bool,
    terms: LeaseTerms,
    /// In rough nanoseconds.
    effort: u32,
}

impl<'a> Round<'a> {
    pub(crate) fn new(
        hosts: &'a mut HostTable,
        wiring: &'a mut Wiring,
        rules: &'a RulesCache,
        reads: &'a mut Reads,
        now: Timestamp,
    ) -> Self {
        let terms = LeaseTerms { time: hosts.settings().lease_time, is_for_a_turn: false };
        Self { hosts, wiring, rules, reads, now, may_grant: false, terms, effort: 0 }
    }

    /// For granting to a caller who waits for a turn, and whose leases last this long.
    pub(crate) fn for_a_turn(self, lease_time: Duration) -> Self {
        Self { terms: LeaseTerms { time: lease_time, is_for_a_turn: true }, ..self }
    }

    /// Unless it `may_grant`, it serves only the hosts that sort.
    pub(crate) fn run(mut self, may_grant: bool) -> Reached {
        self.may_grant = may_grant;
        let mut sorting_steps = 0;
        while self.wiring.dispatch.has_work_at_hand() && self.may_go_on() {
            let dispatch = &mut self.wiring.dispatch;
            let sorting = dispatch.first_sorting();
            let ready = if may_grant && (sorting.is_none() || sorting_steps >= SORTING_STEPS) {
                dispatch.first_ready(self.now)
            } else {
                None
            };
            let Some(id) = ready.or(sorting) else { break };
            sorting_steps = if ready.is_some() { 0 } else { sorting_steps + 1 };
            if let Some(reached) = self.serve(id, ready.is_some()) {
                return reached;
            }
            self.effort = self.effort.saturating_add(STEP_COST);
            if self.effort > EFFORT {
                self.wiring.dispatch.send_back(id, self.now);
                return Reached::Served(Served::Yield);
            }
        }
        Reached::Served(Served::Nobody)
    }

    pub(crate) fn may_go_on(&mut self) -> bool {
        let Wiring { journal, ownership, .. } = &mut *self.wiring;
        !self.reads.is_full()
            && !journal.is_full()
            && ownership.may_grant(self.now)
            && journal.covers(self.now)
    }

    /// Takes a host's next step. It may make a request only if it has come from the line.
    fn serve(&mut self, id: HostId, has_turn: bool) -> Option<Reached> {
        let (need, plan) = self.hosts.assess(id, self.wiring, self.now);
        match (need, plan.step) {
            (Need::Sorting, Some(Step::Sweep(_)))
                if self.may_grant && sorting::has_sorted_for_long(self.hosts.get(id)) =>
            {
                self.hosts.edit(id, self.wiring, self.now, sorting::give_way_to_a_request);
            }
            (Need::Sorting, Some(Step::Sweep(lane))) => self.sweep(id, lane),
            (Need::Sorting, Some(Step::Sort)) => self.hosts.edit(id, self.wiring, self.now, sorting::begin),
            (Need::Sorting, Some(Step::Screen(lane, digest))) => _ = self.serve_page(id, lane, digest, false),
            (Need::Sorting, Some(Step::Shortcut(lane))) => {
                match hops::shortcut(self.hosts.get(id), self.hosts.settings(), lane, self.now) {
                    Some(Shortcut::Copy(digest)) if digest != NO_RULES => {
                        self.load(id, Wanted::Copy(lane, digest))
                    }
                    _ => return Some(Reached::Shortcut(id, lane)),
                }
            }
            (Need::Request(_), Some(Step::Fetch(fetch))) if has_turn => {
                return self.fetch(id, fetch).map(|grant| Reached::Served(Served::Grant(grant)));
            }
            _ => self.hosts.refile(id, self.wiring, self.now),
        }
        None
    }

    pub(crate) fn load(&mut self, id: HostId, wanted: Wanted) {
        self.reads.request(id, self.hosts.get(id), wanted);
        self.wiring.dispatch.await_load(id, self.now);
    }

    fn sweep(&mut self, id: HostId, lane: LaneKey) {
        let host = self.hosts.get(id);
        if !host.seen().is_all_read()
            && let Some(front) = host.queue().front(lane)
            && let Some(slice) = needed_marks::for_sweep(host, self.hosts.environment().seed, lane, &front)
        {
            return self.load(id, Wanted::Marks(slice));
        }
        if !self.hosts.edit(id, self.wiring, self.now, |edit| sweep_front(edit, lane)) {
            self.load(id, Wanted::Front(lane));
        }
    }

    /// Leases a turn at a URL that `rules` allow, which took a check of this cost.
    pub(crate) fn grant_turn(
        &mut self,
        id: HostId,
        url: &str,
        rules: Arc<Rules>,
        cost: u32,
    ) -> Option<Grant> {
        let host = self.hosts.get(id);
        if !self.wiring.dispatch.admit(id, host.name(), Fetch::Turn, self.now) {
            return None;
        }
        let (delay, target) = (host.delay(self.hosts.settings()), Target::Page(PageGrant::of_turn(rules)));
        Some(Grant { lease: self.lease(id, Fetch::Turn, cost)?, url: url.to_owned(), target, delay })
    }

    /// Leases the request that a host's plan calls for.
    pub(crate) fn fetch(&mut self, id: HostId, fetch: Fetch) -> Option<Grant> {
        let host = self.hosts.get(id);
        let (url, robots_urls) = match fetch {
            Fetch::Page(lane, digest) => return self.serve_page(id, lane, digest, true),
            Fetch::Turn => return None,
            Fetch::Robots(origin) => (host.url(origin, ROBOTS_TXT), vec![host.url(origin, ROBOTS_TXT)]),
            Fetch::Hop(lane) => {
                let Some(hop) = host.queue().front(lane) else {
                    self.load(id, Wanted::Front(lane));
                    return None;
                };
                (host.url(lane.origin, hop.spelt_path()), RobotsFetch::at_hop(host, lane, &hop).into_urls())
            }
        };
        if !self.wiring.dispatch.admit(id, host.name(), fetch, self.now) {
            return None;
        }
        let delay = host.delay(self.hosts.settings());
        Some(Grant { lease: self.lease(id, fetch, 0)?, url, target: Target::Robots(robots_urls), delay })
    }

    /// Judges the front of a lane and, if it is allowed and the host has its turn, leases it.
    fn serve_page(&mut self, id: HostId, lane: LaneKey, digest: Digest, has_turn: bool) -> Option<Grant> {
        let (host, environment) = (self.hosts.get(id), self.hosts.environment());
        let (Some(entry), Some(rules)) = (host.queue().front(lane), self.rules.get(digest)) else {
            let has_front = host.queue().front(lane).is_some();
            self.load(id, if has_front { Wanted::Rules(lane.origin, digest) } else { Wanted::Front(lane) });
            return None;
        };
        if let Some(slice) = needed_marks::for_page(host, environment.seed, lane.origin, &entry, rules) {
            self.load(id, Wanted::Marks(slice));
            return None;
        }
        let entry = host.ranked(environment.seed, lane, entry);
        let judgement = gate::judge(host, environment, lane, &entry, digest, rules);
        self.effort = self.effort.saturating_add(judgement.cost);
        if judgement.ruling != Ruling::Allowed || !has_turn {
            self.hosts.edit(id, self.wiring, self.now, |edit| gate::enforce(edit, lane, rules, judgement));
            return None;
        }
        let fetch = Fetch::Page(lane, digest);
        if !self.wiring.dispatch.admit(id, host.name(), fetch, self.now) {
            return None;
        }
        let url = host.url(lane.origin, entry.spelt_path());
        debug_assert!(rules.check(&url).is_allowed(), "promise 1");
        let page = PageGrant::new(host, &entry, rules.clone(), &environment.settings);
        let delay = host.delay(&environment.settings);
        Some(Grant { lease: self.lease(id, fetch, judgement.cost)?, url, target: Target::Page(page), delay })
    }

    /// Leases a host that has been admitted, unless its own limiter objects.
    fn lease(&mut self, id: HostId, fetch: Fetch, cost: u32) -> Option<LeaseId> {
        let lease = self.wiring.dispatch.lease(id, fetch, self.terms, self.now);
        if self.hosts.edit(id, self.wiring, self.now, |edit| gate::begin_request(edit, fetch, cost)) {
            return Some(lease);
        }
        self.wiring.dispatch.end_lease(lease);
        self.hosts.disengage(id, self.wiring, self.now);
        None
    }
}
