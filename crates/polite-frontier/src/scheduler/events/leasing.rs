//! Granting leases and ending them, and the look-ups of addresses that come first.

use std::net::IpAddr;
use std::time::Duration;

use robots_policy::Timestamp;

use crate::format::current::{LaneKey, Lineage};
use crate::scheduler::Scheduler;
use crate::scheduler::dispatch::leases::{GRACE_OF_A_RECALL, Lease, LeaseId};
use crate::scheduler::dispatch::seat::Place;
use crate::scheduler::grant::Served;
use crate::scheduler::host::fetch::Fetch;
use crate::scheduler::host::hops::{Answered, Bypassed};
use crate::scheduler::host::id::HostId;
use crate::scheduler::host::unsettled::HeldPage;
use crate::scheduler::host::{barren, outcome, robots};
use crate::scheduler::lease_report::Report;
use crate::scheduler::pauses::CausedPause;
use crate::scheduler::reply::{Fault, Reply};

impl Scheduler {
    pub(crate) fn serve(&mut self, now: Timestamp) -> Served {
        self.evictor.note_crawling();
        self.working_set.note_crawling();
        self.expire_leases(now);
        self.waiting.note_asking_for_leases();
        self.serve_turns(now);
        while let Some((_, id)) = self.dispatch.first_timer().filter(|&(at, _)| at <= now) {
            self.refile(id, now);
        }
        self.dispatch.notice_hanging(now);
        self.lingering.drop_ended(now);
        // Each page brings more links, so none is fetched while an inbox is far behind.
        let is_behind = self.cold.is_overflowing() || self.ownership().is_inbox_backed_up();
        let may_grant = !is_behind && !self.working_set.has_enough_in_flight(&self.dispatch);
        let served = self.round(now).run(may_grant);
        if matches!(served, Served::Grant(_)) {
            self.rotation.count_grant();
        }
        self.working_set.count_busy(self.dispatch.busy(), now);
        self.call_next_partition(now);
        served
    }

    /// As [`serve`](Self::serve), but grants nothing.
    pub(crate) fn sort(&mut self, now: Timestamp) -> Served {
        self.round(now).run(false)
    }

    /// When [`serve`](Self::serve) may next find something to do, if no event comes first.
    pub(crate) fn next_deadline(&self, now: Timestamp) -> Timestamp {
        let dispatch = &self.dispatch;
        let deadlines = [
            dispatch.first_timer().map(|(at, _)| at),
            dispatch.rate_opens_at(now),
            self.working_set.next_count(now).filter(|_| !self.cold.is_empty()),
            // A request that hangs leaves room for another, and for a cold host.
            dispatch.leases().next_hang().filter(|&at| {
                at > now && (!self.cold.is_empty() || self.working_set.has_enough_in_flight(dispatch))
            }),
            self.rotation.next_deadline(&self.cold, now),
            self.lingering.next_end(now),
        ];
        deadlines.into_iter().flatten().fold(self.next_expiry(), Timestamp::min)
    }

    /// When a host next has work that is worth staying for. Past `max_wait` the answer may be too early.
    pub(crate) fn next_awaited_work(&self, now: Timestamp) -> Timestamp {
        let Self { dispatch, ownership, notices, .. } = self;
        let awaits_its_caller = notices.awaits_acknowledgement() || !self.unsettled.is_empty();
        if dispatch.has_awaited_work() || ownership.is_changing() || awaits_its_caller {
            return now;
        }
        // "Never" lies beyond even an endless wait.
        let horizon = (now + self.settings().max_wait).min(Timestamp::MAX - Duration::from_nanos(1));
        let lingers_until = self.lingering.next_end(now).map_or(Timestamp::MAX, |until| until.min(horizon));
        let mut soonest = self.cold.awaited_at().max(now).min(lingers_until);
        for (at, id) in self.dispatch.timers() {
            if at > horizon || soonest <= horizon {
                return soonest.min(at);
            }
            soonest = soonest.min(self.hosts.plan(id, &self.dispatch, now).awaited_at);
        }
        soonest
    }

    /// Asks back the leases that the crawl does not stay alive for.
    pub(crate) fn recall_leases(&mut self) {
        self.dispatch.recall_leases();
    }

    /// When a lease stops being valid as things stand.
    pub(crate) fn expiry(&self, lease: &Lease) -> Timestamp {
        lease.expires.min(self.ownership.leases_end_at())
    }

    /// Makes a lease last for at least this long from now. `false` if it has run out.
    pub(crate) fn renew_lease(&mut self, lease: LeaseId, time: Duration, now: Timestamp) -> bool {
        self.expire_leases(now);
        self.dispatch.renew_lease(lease, now + time)
    }

    pub(crate) fn lease_time(&self) -> Duration {
        self.dispatch.settings().lease_time
    }

    /// A lease that is granted now neither expires nor is recalled before this time.
    pub(crate) fn earliest_end_of_a_new_lease(&self, now: Timestamp) -> Timestamp {
        (now + self.lease_time().min(GRACE_OF_A_RECALL)).min(self.ownership.leases_end_at())
    }

    pub(crate) fn next_expiry(&self) -> Timestamp {
        self.leases().first_to_expire().map_or(Timestamp::MAX, |(_, lease)| self.expiry(lease))
    }

    pub(crate) fn expire_leases(&mut self, now: Timestamp) {
        while let Some((id, &lease)) =
            self.leases().first_to_expire().filter(|(_, lease)| self.expiry(lease) <= now)
        {
            self.finish(id, "", Report::of(&Reply::of_fault(Fault::Abandoned)), now);
            self.dispatch.note_late(id, lease.host);
        }
    }

    /// The lineage of the links of a leased page, whose content has this digest.
    pub(crate) fn lineage_of_links(&self, lease: LeaseId, digest: Option<u64>) -> Option<Lineage> {
        let &Lease { host, fetch: Some(Fetch::Page(lane, _)), .. } = self.leases().get(lease)? else {
            return None;
        };
        let host = self.hosts.get(host);
        barren::lineage_of_links(host, self.seed(), &host.queue().front(lane)?, digest)
    }

    /// Ends a lease on the host of this name, and returns the pauses that this has caused.
    pub(crate) fn finish(
        &mut self,
        lease: LeaseId,
        name: &str,
        report: Report<'_>,
        now: Timestamp,
    ) -> Vec<CausedPause> {
        let host = self.leases().get(lease).map(|lease| lease.host).or_else(|| self.hosts.find(name));
        let Some(id) = host else {
            self.dispatch.end_lease(lease);
            return Vec::new();
        };
        let paused_until = self.hosts.get(id).pace().record().paused_until;
        let mut pauses = Vec::new();
        self.end_lease(lease, id, report, &mut pauses, now);
        pauses.extend(CausedPause::of_pace(self.hosts.get(id), paused_until, now));
        pauses
    }

    fn end_lease(
        &mut self,
        lease: LeaseId,
        id: HostId,
        report: Report<'_>,
        embargoes: &mut Vec<CausedPause>,
        now: Timestamp,
    ) {
        let is_called_off = self.leases().is_recalled(lease) && report.reply.status.is_none();
        let Some(Lease { started, fetch, .. }) = self.dispatch.end_lease(lease) else {
            return self.edit(id, now, |edit| outcome::end_late_request(edit, report.outcome(now, now)));
        };
        let released;
        let mut outcome = report.outcome(started, now);
        if is_called_off {
            released = Reply::of_fault(Fault::Released);
            outcome.reply = &released;
        }
        let mut unsettled = None;
        let robots_request = self.edit(id, now, |edit| {
            outcome::end_request(edit, outcome, fetch);
            match fetch {
                Some(Fetch::Robots(origin)) if is_called_off => robots::postpone_retry(edit, origin),
                _ if outcome.reply.costs_no_try() => {}
                Some(Fetch::Robots(origin)) => {
                    outcome::back_off_after_robots(edit, outcome, false);
                    return Some(Answered::first_request(edit, origin, outcome));
                }
                Some(Fetch::Hop(lane)) => {
                    outcome::back_off_after_robots(edit, outcome, true);
                    return Answered::hop(edit, lane, outcome);
                }
                Some(Fetch::Page(lane, _)) if report.leaves_unsettled => {
                    unsettled = HeldPage::take(edit, lane, outcome, report.rules)
                }
                Some(Fetch::Page(lane, _)) => outcome::finish_page(edit, lane, outcome, report.rules),
                Some(Fetch::Turn) | None => outcome::back_off(edit, outcome, 0),
            }
            None
        });
        if let Some(page) = unsettled {
            self.unsettled.insert(lease, id, page, now);
        }
        if let Some(answered) = robots_request {
            answered.go_on(outcome, now, &mut |news| embargoes.extend(self.pass_on(news, now)));
        }
        self.disengage(id, now);
    }

    /// Deals with a robots hop that needs no request. `file` is the copy that answers it, if one does. Returns the
    /// embargoes that this has changed.
    pub(super) fn bypass_hop(
        &mut self,
        id: HostId,
        lane: LaneKey,
        file: &[u8],
        now: Timestamp,
    ) -> Vec<CausedPause> {
        let mut embargoes = Vec::new();
        if let Some(hop) = self.edit(id, now, |edit| Bypassed::take(edit, lane)) {
            hop.go_on(file, now, &mut |news| embargoes.extend(self.pass_on(news, now)));
        }
        embargoes
    }

    pub(crate) fn wants_addresses(&self) -> bool {
        self.dispatch.wants_addresses()
    }

    pub(crate) fn next_to_resolve(&mut self) -> Option<String> {
        self.dispatch.next_to_resolve().map(|id| self.hosts.get(id).name().to_owned())
    }

    pub(crate) fn resolved(&mut self, name: &str, address: Option<IpAddr>, now: Timestamp) {
        if let Some(id) = self.hosts.find(name).filter(|&id| self.dispatch.place(id) == Place::Resolving) {
            self.dispatch.set_address(id, name, address, now);
            self.disengage(id, now);
        }
    }
}
