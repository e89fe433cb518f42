//! What follows from the end of a lease: the page's fate, and the host's rest or back-off.

use std::time::Duration;

use robots_policy::{Rules, Timestamp};

use super::seen::Mark;
use super::{Flight, HostId, LeaseId, Purpose, Scheduler};
use crate::record::{Entry, Fate, Kind, LaneKey};
use crate::reply::Fault;
use crate::{Reason, Reply};

impl Scheduler {
    /// When a lease stops being valid as things stand, or `None` if it already has.
    pub(crate) fn expiry(&self, lease: LeaseId) -> Option<Timestamp> {
        self.flights
            .get(&lease)
            .map(|flight| (flight.started + self.settings.lease_time).min(self.custody.void_at))
    }

    pub(super) fn next_expiry(&self) -> Timestamp {
        self.flights.keys().next().and_then(|&oldest| self.expiry(oldest)).unwrap_or(Timestamp::MAX)
    }

    pub(crate) fn expire_leases(&mut self, now: Timestamp) {
        while self.next_expiry() <= now
            && let Some(&oldest) = self.flights.keys().next()
        {
            self.finish(oldest, "", (&Reply::abandoned(), None), None, now);
        }
    }

    /// Ends a lease on `host` with a reply and its `Retry-After`. `rules` are those that a page was granted under.
    pub(crate) fn finish(
        &mut self,
        lease: LeaseId,
        host: &str,
        (reply, retry_after): (&Reply, Option<Duration>),
        rules: Option<&Rules>,
        now: Timestamp,
    ) {
        let Some(Flight { host: id, started, purpose }) = self.flights.remove(&lease) else {
            return self.finish_late(host, reply, retry_after, now);
        };
        let pace = &mut self.hosts[id].profile.pace;
        let paused_until = pace.paused_until;
        (pace.last_end, pace.is_in_flight) = (now, false);
        // A time-out or a dropped lease says nothing about how fast the host answers.
        pace.last_took =
            reply.status.map_or(0, |_| (now - started).as_millis().try_into().unwrap_or(u32::MAX));
        self.leave_crowd(id, now);
        match purpose {
            Purpose::Robots(origin) => {
                let robots_url = self.hosts[id].url(origin, "/robots.txt");
                self.hosts[id].origin_mut(origin).awaits_hop = true;
                self.finish_robots(id, &robots_url, 0, (reply, retry_after), now);
            }
            Purpose::Front(lane) => {
                self.with_front(id, lane, |this, entry| match lane.kind {
                    Kind::Errand => {
                        this.finish_robots(
                            id,
                            &String::from_utf8_lossy(entry.data),
                            entry.hops,
                            (reply, retry_after),
                            now,
                        );
                        this.pop(id, lane);
                    }
                    _ => {
                        this.slow_down(id, reply, retry_after, entry.tries, now);
                        this.finish_page(id, lane, &entry, reply, rules, now);
                    }
                });
            }
            Purpose::Forgotten => self.slow_down(id, reply, retry_after, 0, now),
        }
        self.save_profile(id);
        if self.hosts[id].profile.pace.paused_until == paused_until {
            self.count_unsaved(id, 1);
        } else {
            self.hold_until_saved(id);
        }
        self.hosts[id].screened = false;
        self.release(id, now);
    }

    /// The URL has gone back to its queue, but the site has still had a request that ended only now.
    fn finish_late(&mut self, host: &str, reply: &Reply, retry_after: Option<Duration>, now: Timestamp) {
        let Some(id) = self.hosts.find(host) else { return };
        self.hosts[id].profile.pace.last_end = now;
        if reply.asks_for_a_pause() {
            self.slow_down(id, reply, retry_after, 0, now);
        }
        self.save_profile(id);
        self.hold_until_saved(id);
        self.replan(id, now);
    }

    fn slow_down(
        &mut self,
        id: HostId,
        reply: &Reply,
        retry_after: Option<Duration>,
        earlier_tries: u8,
        now: Timestamp,
    ) {
        let host = &mut self.hosts[id];
        let (delay, _) = host.delay(&self.settings.conduct);
        let pace = &mut host.profile.pace;
        match reply.fault {
            _ if reply.asks_for_a_pause() => pace.overloaded(now, delay, retry_after),
            Some(Fault::Abandoned | Fault::Final(_)) => {}
            _ if reply.failure().is_none() => pace.succeeded(),
            // A page that is out of tries is no reason to keep the others waiting.
            _ if earlier_tries.saturating_add(1) >= self.settings.max_tries => pace.failed(now, delay, 0),
            _ => pace.failed(now, delay, earlier_tries),
        }
    }

    fn finish_page(
        &mut self,
        id: HostId,
        lane: LaneKey,
        entry: &Entry<'_>,
        reply: &Reply,
        rules: Option<&Rules>,
        now: Timestamp,
    ) {
        let status = reply.status.unwrap_or(0);
        let Some(failure) = reply.failure() else {
            // A 304 need not repeat the validators.
            let newer = |new, old| if status == 304 && str::is_empty(new) { old } else { new };
            let (etag, last_modified) =
                (newer(&reply.etag, entry.etag), newer(&reply.last_modified, entry.last_modified));
            self.settle(
                id,
                lane,
                Fate::Done,
                &Entry { status, failure: "", was_denied: false, etag, last_modified, ..*entry },
                now,
            );
            if let Some(reduced) =
                rules.filter(|_| (200..300).contains(&status)).and_then(|rules| rules.reduce(entry.path))
            {
                let alias = self.hosts[id].fingerprint(self.seed, lane.origin, &reduced);
                if self.hosts[id].seen.get(alias).is_none() {
                    self.mark(id, alias, Mark::ALIAS);
                }
            }
            return;
        };
        let failed = Entry { status, failure: &failure, tries: entry.tries.saturating_add(1), ..*entry };
        let (fate, reason) = match reply.fault {
            Some(Fault::Final(_)) => (Fate::Unreachable, Reason::Failed(failure.clone())),
            _ if failed.tries < self.settings.max_tries => return self.refile(id, lane, lane.kind, &failed),
            Some(Fault::Abandoned) => (Fate::Failed, Reason::Abandoned),
            _ => (Fate::Failed, Reason::Failed(failure.clone())),
        };
        self.settle(id, lane, fate, &failed, now);
        self.report(id, lane, entry, reason);
    }
}
