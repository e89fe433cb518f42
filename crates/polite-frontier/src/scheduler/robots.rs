//! What follows from an answer to a robots.txt request, or to a hop towards one.

use std::num::NonZeroU64;
use std::time::Duration;

use robots_policy::{Access, Answer, Failure, Rules, Timestamp};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::custody::Mail;
use super::host::{Digest, NO_RULES};
use super::intake::{Arrival, Source};
use super::{HostId, Scheduler};
use crate::Reply;
use crate::address::Address;
use crate::record::{Entry, Fate, Kind, Partition};
use crate::reply::Fault;

/// An origin that has never answered is given up after this many tries.
const TRIES_OF_A_SILENT_ORIGIN: u16 = 3;
/// Rules outlast the host's delay by this much, so that each refresh is followed by at least one page.
const GRACE: Duration = Duration::from_mins(30);

/// How the fetch of an origin's robots.txt ended, after any redirects.
#[derive(Serialize, Deserialize)]
pub(super) enum Ending<'a> {
    /// A good copy. It is empty if there are no rules.
    Copy {
        status: u16,
        #[serde(with = "serde_bytes")]
        file: &'a [u8],
        max_age: Option<Duration>,
    },
    /// `fault` is `None` for a 5xx or 429. `answered` is whether any HTTP answer came on the way.
    Failed { status: u16, fault: Option<&'a str>, answered: bool, retry_after: Option<Duration> },
    /// The caller will not contact the origin.
    Refused(&'a str),
}

impl Ending<'_> {
    /// A redirect that cannot be followed is as a 404.
    const DEAD_END: Self = Self::Copy { status: 404, file: &[], max_age: None };
}

impl Scheduler {
    /// Takes the reply from host `id` to hop number `hops` of the fetch of `robots_url`.
    pub(super) fn finish_robots(
        &mut self,
        id: HostId,
        robots_url: &str,
        hops: u8,
        (reply, retry_after): (&Reply, Option<Duration>),
        now: Timestamp,
    ) {
        let status = reply.status.unwrap_or(0);
        let failure = reply.failure();
        let answer = Answer::of_status(status);
        let ending = match (&reply.fault, answer) {
            (Some(Fault::Final(_)), _) if hops > 0 => Ending::DEAD_END,
            (Some(Fault::Final(why)), _) => Ending::Refused(why),
            (Some(_), _) | (_, Answer::Failure) => {
                // The pause is for the host that asked for it, which after a redirect is not the origin's.
                if let Some(wait) = retry_after.filter(|_| answer == Answer::Failure) {
                    self.hosts[id].profile.pace.pause(now + wait, true);
                }
                let fault = failure.as_deref().filter(|_| status == 0 || answer != Answer::Failure);
                Ending::Failed { status, fault, answered: status != 0 || hops > 0, retry_after }
            }
            (None, Answer::Rules) => Ending::Copy { status, file: &reply.body, max_age: reply.max_age },
            (None, Answer::NoRules) => Ending::Copy { status, file: &[], max_age: reply.max_age },
            (None, Answer::Redirect) => match reply.location.as_ref().and_then(|url| Address::of(url).ok()) {
                Some(next) if hops < Answer::MAX_HOPS => {
                    let entry = Entry {
                        path: next.path(),
                        hops: hops + 1,
                        data: robots_url.as_bytes(),
                        ..Entry::default()
                    };
                    self.arrive(
                        Arrival { host: next.host(), site: next.site, source: Source::Errand, entry },
                        now,
                    );
                    return;
                }
                _ => Ending::DEAD_END,
            },
        };
        self.conclude(robots_url, ending, now);
    }

    /// Ends the fetch of a robots.txt whose next hop could not be queued.
    pub(super) fn abandon_hop(&mut self, robots_url: &[u8], now: Timestamp) {
        self.conclude(&String::from_utf8_lossy(robots_url), Ending::DEAD_END, now);
    }

    /// Gives an origin the ending that it awaits, wherever it is.
    pub(super) fn conclude(&mut self, robots_url: &str, ending: Ending<'_>, now: Timestamp) {
        let Ok(address) = Address::parse(robots_url) else { return };
        let Some(id) = self.hosts.find(address.host()) else {
            let partition = Partition::of(address.host());
            if !self.custody.holds(partition) {
                self.send(partition, &Mail::Ending(robots_url, ending));
            }
            return;
        };
        let host = &mut self.hosts[id];
        let Some(index) = host.find_origin(address.site).filter(|&index| host.origin(index).awaits_hop)
        else {
            return;
        };
        let origin = host.origin_mut(index);
        (origin.awaits_hop, origin.read_at) = (false, now);
        match ending {
            Ending::Copy { status, file, max_age } => {
                (origin.status, origin.fault, origin.has_answered) = (status, None, true);
                self.take_copy(id, index, file, max_age, now);
            }
            Ending::Failed { status, fault, answered, retry_after } => {
                (origin.status, origin.fault) = (status, fault.map(Box::from));
                origin.has_answered |= answered;
                origin.access.fail(
                    if fault.is_some() { Failure::Network } else { Failure::Status },
                    now,
                    retry_after,
                );
                if !origin.has_answered
                    && matches!(origin.access, Access::Embargoed { failures: TRIES_OF_A_SILENT_ORIGIN.., .. })
                {
                    origin.access = Access::Unknown;
                    self.give_up(id, index);
                }
            }
            Ending::Refused(why) => {
                (origin.status, origin.fault) = (0, Some(why.into()));
                self.give_up(id, index);
            }
        }
        self.save_profile(id);
        self.hold_until_saved(id);
        self.hosts[id].screened = false;
        self.replan(id, now);
    }

    fn give_up(&mut self, id: HostId, origin: u8) {
        self.begin_sweeps(id, false, |lane| lane.origin == origin && matches!(lane.kind, Kind::Ready(_)));
    }

    fn digest(&self, file: &[u8]) -> Digest {
        let seed = self.agent.names().fold(self.seed, |seed, name| xxh3_64_with_seed(name.as_bytes(), seed));
        // The second bit keeps it from being zero or `NO_RULES`.
        NonZeroU64::new(xxh3_64_with_seed(file, seed) | 2).filter(|_| !file.is_empty()).unwrap_or(NO_RULES)
    }

    fn take_copy(&mut self, id: HostId, index: u8, file: &[u8], max_age: Option<Duration>, now: Timestamp) {
        let digest = self.digest(file);
        let rules = self.rules.get_or_insert(digest, || Rules::parse(file, &self.agent));
        let host = &mut self.hosts[id];
        let previous = host.origin(index).access.last_good().copied();
        host.origin_mut(index).adopt_delay(&rules);
        host.origin_mut(index).access.succeed(digest, now, max_age);
        let first_page_at = now + host.delay(&self.settings.conduct).0;
        if let Access::Known { until, .. } = &mut host.origin_mut(index).access {
            *until = (*until).max(first_page_at + GRACE);
        }
        if previous == Some(digest) {
            return;
        }
        if digest != NO_RULES {
            self.journal.batch.put(host.robots_key(index), file.to_vec());
        } else if previous.is_some() {
            self.journal.batch.delete(host.robots_key(index));
        }
        self.begin_sweeps(id, true, |lane| lane.origin == index && lane.kind == Kind::Settled(Fate::Denied));
    }
}
