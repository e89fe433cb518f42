//! Serving hosts when the caller asks for a lease: sorting, the gate, and the last checks before a grant.

use std::sync::Arc;
use std::time::Duration;

use robots_policy::{Rules, Timestamp};

use crate::format::current::{Digest, LaneKey, NO_RULES};
use crate::scheduler::Scheduler;
use crate::scheduler::dispatch::turns::{LeaseTerms, Need};
use crate::scheduler::grant::{Grant, PageGrant, Served, Target};
use crate::scheduler::host::fetch::Fetch;
use crate::scheduler::host::gate::{self, FAIR_COST, Ruling};
use crate::scheduler::host::hops::{self, ROBOTS_TXT, RobotsFetch, Shortcut};
use crate::scheduler::host::id::HostId;
use crate::scheduler::host::plan::Step;
use crate::scheduler::host::sweep::sweep_front;
use crate::scheduler::host::{needed_marks, sorting};
use crate::scheduler::reads::Wanted;

/// The work, in rough nanoseconds, after which a poll yields and its host goes to the back of the line.
const EFFORT: u32 = FAIR_COST;
const STEP_COST: u32 = 500;
/// Hosts that sort get this many steps before each host that is ready, so that neither kind starves.
const SORTING_STEPS: usize = 64;

/// One poll for a lease.
pub(super) struct Round<'a> {
    scheduler: &'a mut Scheduler,
    now: Timestamp,
    may_grant: bool,
    terms: LeaseTerms,
    /// In rough nanoseconds.
    effort: u32,
}

impl Scheduler {
    pub(super) fn round(&mut self, now: Timestamp) -> Round<'_> {
        let terms = LeaseTerms { time: self.lease_time(), is_for_a_turn: false };
        Round { scheduler: self, now, may_grant: false, terms, effort: 0 }
    }

    /// Whether the store has kept up, and the node's claim holds.
    pub(super) fn may_go_on(&mut self, now: Timestamp) -> bool {
        !self.reads.is_full()
            && !self.journal.is_full()
            && self.ownership.may_grant(now)
            && self.journal.covers(now)
    }

    /// Has a host wait for a read.
    pub(super) fn load(&mut self, id: HostId, wanted: Wanted, now: Timestamp) {
        self.reads.request(id, self.hosts.get(id), wanted);
        self.dispatch.await_load(id, now);
    }

    fn sweep(&mut self, id: HostId, lane: LaneKey, now: Timestamp) {
        let host = self.hosts.get(id);
        if !host.seen().is_all_read()
            && let Some(front) = host.queue().front(lane)
            && let Some(slice) = needed_marks::for_sweep(host, self.seed(), lane, &front)
        {
            return self.load(id, Wanted::Marks(slice), now);
        }
        if !self.edit(id, now, |edit| sweep_front(edit, lane)) {
            self.load(id, Wanted::Front(lane), now);
        }
    }
}

impl Round<'_> {
    /// For granting to a caller who waits for a turn, and whose leases last this long.
    pub(super) fn for_a_turn(self, lease_time: Duration) -> Self {
        Self { terms: LeaseTerms { time: lease_time, is_for_a_turn: true }, ..self }
    }

    /// Unless it `may_grant`, it serves only the hosts that sort.
    pub(super) fn run(mut self, may_grant: bool) -> Served {
        self.may_grant = may_grant;
        let mut sorting_steps = 0;
        while self.scheduler.dispatch.has_work_at_hand() && self.scheduler.may_go_on(self.now) {
            let dispatch = &mut self.scheduler.dispatch;
            let sorting = dispatch.first_sorting();
            let ready = if may_grant && (sorting.is_none() || sorting_steps >= SORTING_STEPS) {
                dispatch.first_ready(self.now)
            } else {
                None
            };
            let Some(id) = ready.or(sorting) else { break };
            sorting_steps = if ready.is_some() { 0 } else { sorting_steps + 1 };
            if let Some(served) = self.serve(id, ready.is_some()) {
                return served;
            }
            self.effort = self.effort.saturating_add(STEP_COST);
            if self.effort > EFFORT {
                self.scheduler.dispatch.send_back(id, self.now);
                return Served::Yield;
            }
        }
        Served::Nobody
    }

    /// Takes a host's next step. It may make a request only if it has come from the line.
    fn serve(&mut self, id: HostId, has_turn: bool) -> Option<Served> {
        let (scheduler, now) = (&mut *self.scheduler, self.now);
        let (need, plan) = scheduler.assess(id, now);
        match (need, plan.step) {
            (Need::Sorting, Some(Step::Sweep(_)))
                if self.may_grant && sorting::has_sorted_for_long(scheduler.hosts.get(id)) =>
            {
                scheduler.edit(id, now, sorting::give_way_to_a_request);
            }
            (Need::Sorting, Some(Step::Sweep(lane))) => scheduler.sweep(id, lane, now),
            (Need::Sorting, Some(Step::Sort)) => scheduler.edit(id, now, sorting::begin),
            (Need::Sorting, Some(Step::Screen(lane, digest))) => _ = self.serve_page(id, lane, digest, false),
            (Need::Sorting, Some(Step::Shortcut(lane))) => {
                match hops::shortcut(scheduler.hosts.get(id), scheduler.settings(), lane, now) {
                    Some(Shortcut::Copy(digest)) if digest != NO_RULES => {
                        scheduler.load(id, Wanted::Copy(lane, digest), now)
                    }
                    _ => {
                        scheduler.bypass_hop(id, lane, &[], now);
                        return Some(Served::Yield);
                    }
                }
            }
            (Need::Request(_), Some(Step::Fetch(fetch))) if has_turn => {
                return self.fetch(id, fetch).map(Served::Grant);
            }
            _ => scheduler.refile(id, now),
        }
        None
    }

    /// Leases a turn at a URL that `rules` allow, which took a check of this cost.
    pub(super) fn grant_turn(
        &mut self,
        id: HostId,
        url: String,
        rules: Arc<Rules>,
        cost: u32,
    ) -> Option<Grant> {
        if !self.scheduler.dispatch.admit(id, self.scheduler.hosts.get(id).name(), Fetch::Turn, self.now) {
            return None;
        }
        self.grant(id, Fetch::Turn, cost, url, Target::Page(PageGrant::of_turn(rules)))
    }

    /// Leases the request that a host's plan calls for.
    pub(super) fn fetch(&mut self, id: HostId, fetch: Fetch) -> Option<Grant> {
        let host = self.scheduler.hosts.get(id);
        let (url, robots_urls) = match fetch {
            Fetch::Page(lane, digest) => return self.serve_page(id, lane, digest, true),
            Fetch::Turn => return None,
            Fetch::Robots(origin) => (host.url(origin, ROBOTS_TXT), vec![host.url(origin, ROBOTS_TXT)]),
            Fetch::Hop(lane) => {
                let Some(hop) = host.queue().front(lane) else {
                    self.scheduler.load(id, Wanted::Front(lane), self.now);
                    return None;
                };
                (host.url(lane.origin, hop.spelt_path()), RobotsFetch::at_hop(host, lane, &hop).into_urls())
            }
        };
        if !self.scheduler.dispatch.admit(id, host.name(), fetch, self.now) {
            return None;
        }
        self.grant(id, fetch, 0, url, Target::Robots(robots_urls))
    }

    /// Judges the front of a lane and, if it is allowed and the host has its turn, leases it.
    fn serve_page(&mut self, id: HostId, lane: LaneKey, digest: Digest, has_turn: bool) -> Option<Grant> {
        let (scheduler, now) = (&mut *self.scheduler, self.now);
        let (host, environment) = (scheduler.hosts.get(id), scheduler.hosts.environment());
        let (Some(entry), Some(rules)) = (host.queue().front(lane), scheduler.rules.get(digest).cloned())
        else {
            let has_front = host.queue().front(lane).is_some();
            scheduler.load(
                id,
                if has_front { Wanted::Rules(lane.origin, digest) } else { Wanted::Front(lane) },
                now,
            );
            return None;
        };
        if let Some(slice) = needed_marks::for_page(host, environment.seed, lane.origin, &entry, &rules) {
            scheduler.load(id, Wanted::Marks(slice), now);
            return None;
        }
        let entry = host.ranked(environment.seed, lane, entry);
        let judgement = gate::judge(host, environment, lane, &entry, digest, &rules);
        self.effort = self.effort.saturating_add(judgement.cost);
        if judgement.ruling != Ruling::Allowed || !has_turn {
            scheduler.edit(id, now, |edit| gate::enforce(edit, lane, &rules, judgement));
            return None;
        }
        let fetch = Fetch::Page(lane, digest);
        if !scheduler.dispatch.admit(id, host.name(), fetch, now) {
            return None;
        }
        let url = host.url(lane.origin, entry.spelt_path());
        debug_assert!(rules.check(&url).is_allowed(), "promise 1");
        let page = PageGrant::new(host, &entry, rules, &environment.settings);
        self.grant(id, fetch, judgement.cost, url, Target::Page(page))
    }

    /// Leases a host that has been admitted, unless its own limiter objects. `cost` is that of checking the URL.
    fn grant(&mut self, id: HostId, fetch: Fetch, cost: u32, url: String, target: Target) -> Option<Grant> {
        let (scheduler, now) = (&mut *self.scheduler, self.now);
        let delay = scheduler.hosts.get(id).delay(scheduler.settings());
        let lease = scheduler.dispatch.lease(id, fetch, self.terms, now);
        if scheduler.edit(id, now, |edit| gate::begin_request(edit, fetch, cost)) {
            return Some(Grant { lease, url, target, delay });
        }
        scheduler.dispatch.end_lease(lease);
        scheduler.disengage(id, now);
        None
    }
}
