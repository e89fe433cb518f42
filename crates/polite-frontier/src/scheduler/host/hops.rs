//! The fetch of a robots.txt, from its first request through its redirects, which may lead from host to host.
//!
//! Each hop is queued on its target host and paced there. No hop waits for another, so a loop cannot deadlock.

use std::fmt::Write;
use std::time::Duration;

use robots_policy::{Access, Answer, Timestamp};
use url::{Position, Url};

use super::edit::Edit;
use super::outcome::Outcome;
use super::state::Host;
use crate::format::current::{
    Arrival, Digest, Entry, FailureKind, LaneKey, Redirected, RobotsOutcome, Site, Source,
};
use crate::scheduler::host::settings::HostSettings;
use crate::scheduler::reply::Fault;
use crate::url::address::Address;

pub(crate) const ROBOTS_TXT: &str = "/robots.txt";

/// A redirect that cannot be followed is as a 404.
const DEAD_END: RobotsOutcome<'static> = RobotsOutcome::Copy { status: 404, file: &[], max_age: None };
/// The shortest and the longest time for which any copy is fresh.
const SHORTEST_LIFETIME: Duration = Duration::from_hours(1);
const LONGEST_LIFETIME: Duration = Duration::from_hours(24);
/// A copy of up to this age serves a hop, even if it has less than the shortest lifetime left.
const JUST_READ: Duration = Duration::from_mins(30);

/// The last line of a hop's data, if the fetch must end in a request.
const NEEDS_A_NEW_COPY: &str = "\nnew";

/// What a fetch has to tell a host, which may be any host of the crawl.
pub(crate) enum News<'a> {
    /// The next hop is to be queued.
    Hop(&'a Arrival<'a>),
    /// The fetch has ended for the robots.txt at this URL, by an answer that came at this time.
    Ended(&'a str, RobotsOutcome<'a>, Timestamp),
}

/// A robots.txt whose origin awaits the end of a fetch.
struct Awaited {
    url: String,
    /// How many redirects have led from it to the present request.
    hops: u8,
}

/// One run of requests. It stands for the robots.txt that it began at, and for each other one that it passes through.
pub(crate) struct RobotsFetch {
    awaited: Vec<Awaited>,
    /// The first origin's last copy went stale before any page could use it. So the target is asked again, even if it has a
    /// fresh copy, since that one would be older.
    needs_a_new_copy: bool,
}

impl RobotsFetch {
    /// Reads a queued hop. Its data has the first URL, and then a line with the hops and the URL of each other. It may
    /// end in [`NEEDS_A_NEW_COPY`].
    pub(crate) fn of_entry(hop: &Entry<'_>) -> Self {
        let text = String::from_utf8_lossy(hop.data);
        let mut lines = text.lines();
        let first = lines.next().map(|url| Awaited { url: url.to_owned(), hops: hop.hops });
        let others = lines.filter_map(|line| {
            let (hops, url) = line.split_once(' ')?;
            Some(Awaited { url: url.to_owned(), hops: hops.parse().ok()? })
        });
        Self { awaited: first.into_iter().chain(others).collect(), needs_a_new_copy: needs_a_new_copy(hop) }
    }

    /// The fetch as it stands when `hop`, the front of one of the host's lanes, is requested.
    pub(crate) fn at_hop(host: &Host, lane: LaneKey, hop: &Entry<'_>) -> Self {
        let mut fetch = Self::of_entry(hop);
        if is_for_own_file(host, lane, hop) {
            fetch.awaited.push(Awaited { url: host.url(lane.origin, ROBOTS_TXT), hops: 0 });
        }
        fetch
    }

    pub(crate) fn into_urls(self) -> Vec<String> {
        self.awaited.into_iter().map(|awaited| awaited.url).collect()
    }

    /// For a hop that cannot be queued.
    pub(crate) fn give_up(self, now: Timestamp, tell: &mut dyn FnMut(News<'_>)) {
        self.end(DEAD_END, now, tell);
    }

    fn end(self, outcome: RobotsOutcome<'_>, answered_at: Timestamp, tell: &mut dyn FnMut(News<'_>)) {
        self.awaited.iter().for_each(|awaited| tell(News::Ended(&awaited.url, outcome, answered_at)));
    }

    /// Has a host queue the fetch, in a lane of this origin.
    fn queue(&self, host: &str, site: Site, hop: Entry<'_>, tell: &mut dyn FnMut(News<'_>)) {
        let Some((first, others)) = self.awaited.split_first() else { return };
        let mut data = first.url.clone();
        others.iter().for_each(|other| _ = write!(data, "\n{} {}", other.hops, other.url));
        if self.needs_a_new_copy {
            data.push_str(NEEDS_A_NEW_COPY);
        }
        let entry = Entry { hops: first.hops, data: data.as_bytes(), ..hop };
        tell(News::Hop(&Arrival::new(host, site, Source::RobotsHop, entry)));
    }

    fn go_to(self, target: &Url, now: Timestamp, tell: &mut dyn FnMut(News<'_>)) {
        let Ok(address) = Address::of(target) else { return self.give_up(now, tell) };
        let redirected = Some(Redirected { spelling: address.spelling_in(target), chain: &[] });
        let hop = Entry { path: address.path(), redirected, ..Entry::default() };
        self.queue(address.host(), address.site, hop, tell);
    }
}

fn needs_a_new_copy(hop: &Entry<'_>) -> bool {
    hop.data.ends_with(NEEDS_A_NEW_COPY.as_bytes())
}

/// Whether a hop asks for its origin's own robots.txt, and so can be that origin's fetch too.
fn is_for_own_file(host: &Host, lane: LaneKey, hop: &Entry<'_>) -> bool {
    hop.path == ROBOTS_TXT && !host.origin(lane.origin).awaits_hop
}

/// A request of a fetch that has just ended.
pub(crate) struct Answered {
    fetch: RobotsFetch,
    /// Who answered.
    host: String,
    site: Site,
}

impl Answered {
    /// Makes an origin await the outcome of the request for its own robots.txt.
    pub(crate) fn first_request(edit: &mut Edit<'_>, origin: u8, outcome: Outcome<'_>) -> Self {
        await_outcome(edit, origin, outcome);
        let own = Awaited { url: edit.host().url(origin, ROBOTS_TXT), hops: 0 };
        let needs_a_new_copy = edit.host().recent().unused_copy == Some(origin);
        Self::by(edit.host(), origin, RobotsFetch { awaited: vec![own], needs_a_new_copy })
    }

    /// Takes a hop off the front of its lane.
    pub(crate) fn hop(edit: &mut Edit<'_>, lane: LaneKey, outcome: Outcome<'_>) -> Option<Self> {
        edit.with_front(lane, |edit, hop| {
            let fetch = RobotsFetch::at_hop(edit.host(), lane, hop);
            if is_for_own_file(edit.host(), lane, hop) {
                await_outcome(edit, lane.origin, outcome);
            }
            edit.pop(lane);
            Self::by(edit.host(), lane.origin, fetch)
        })
    }

    fn by(host: &Host, origin: u8, fetch: RobotsFetch) -> Self {
        Self { fetch, host: host.name().to_owned(), site: host.origin(origin).site }
    }

    /// Ends the fetch or queues its next hop.
    pub(crate) fn go_on(self, outcome: Outcome<'_>, now: Timestamp, tell: &mut dyn FnMut(News<'_>)) {
        let failure = outcome.reply.failure();
        let mut onward = RobotsFetch { awaited: Vec::new(), ..self.fetch };
        for Awaited { url, hops } in self.fetch.awaited {
            match outcome_of(outcome, failure.as_deref(), hops) {
                Some(ended) => tell(News::Ended(&url, ended, now)),
                None => onward.awaited.push(Awaited { url, hops: hops + 1 }),
            }
        }
        let Some(target) = &outcome.reply.location else { return onward.give_up(now, tell) };
        match Address::of(target) {
            Ok(address) if outcome.retry_after.is_some_and(|wait| !wait.is_zero()) => {
                // It waits with the host that is paused. On its target it would hold up the hops of other sites.
                let url =
                    address.site.url(address.host(), &target[Position::BeforePath..Position::AfterQuery]);
                onward.queue(&self.host, self.site, Entry { path: &url, ..Entry::default() }, tell);
            }
            _ => onward.go_to(target, now, tell),
        }
    }
}

fn await_outcome(edit: &mut Edit<'_>, origin: u8, outcome: Outcome<'_>) {
    edit.change_origin(origin, |origin| origin.awaits_hop = true);
    edit.recent_mut().robots_hung = outcome.has_hung();
}

/// What a reply means for a robots.txt that is `hops` redirects back, or `None` if it is a redirect to follow.
fn outcome_of<'a>(outcome: Outcome<'a>, failure: Option<&'a str>, hops: u8) -> Option<RobotsOutcome<'a>> {
    let Outcome { reply, retry_after, .. } = outcome;
    let (status, max_age) = (reply.status.unwrap_or(0), reply.max_age);
    let answer = Answer::of_status(status);
    Some(match (&reply.fault, answer) {
        (Some(Fault::Final(_)), _) if hops > 0 => DEAD_END,
        (Some(Fault::Final(why)), _) => RobotsOutcome::Refused(why),
        (Some(_), _) | (_, Answer::Failure) => {
            let is_by_status = status != 0 && answer == Answer::Failure;
            let kind = match (reply.is_challenge(), is_by_status) {
                (true, _) => FailureKind::Challenge,
                (false, true) => FailureKind::Status,
                (false, false) => FailureKind::Network,
            };
            RobotsOutcome::Failed {
                status,
                fault: if is_by_status && !reply.is_challenge() { None } else { failure },
                kind,
                answered: status != 0 || hops > 0,
                retry_after,
            }
        }
        (None, Answer::Rules) => RobotsOutcome::Copy { status, file: &reply.body, max_age },
        (None, Answer::NoRules) => RobotsOutcome::Copy { status, file: &[], max_age },
        (None, Answer::Redirect) if hops < Answer::MAX_HOPS => return None,
        (None, Answer::Redirect) => DEAD_END,
    })
}

/// How a hop is dealt with that needs no request to the host that it is queued on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shortcut {
    /// It asks for the origin's own robots.txt, of which this copy is fresh.
    Copy(Digest),
    /// It asks for the origin's own robots.txt, which has failed and is not yet to be tried again.
    Failure,
    /// It has a whole URL, to which it goes once the `Retry-After` of its redirect has passed.
    Onward,
    /// It is on the blocklist.
    Blocked,
}

/// For the hop at the front of a lane, if that is loaded.
pub(crate) fn shortcut(
    host: &Host,
    settings: &HostSettings,
    lane: LaneKey,
    now: Timestamp,
) -> Option<Shortcut> {
    let (hop, origin) = (host.queue().front(lane)?, host.origin(lane.origin));
    if !hop.path.starts_with('/') {
        return Some(Shortcut::Onward);
    }
    if settings.exclusions.blocks(host.name(), hop.path) {
        return Some(Shortcut::Blocked);
    }
    if !is_for_own_file(host, lane, &hop) {
        return None;
    }
    match origin.access {
        Access::Known { .. } if needs_a_new_copy(&hop) => None,
        Access::Known { rules, .. } => {
            let (left, age) = (lifetime_left(host, lane, now), now - origin.read_at);
            let serves = left >= SHORTEST_LIFETIME || !left.is_zero() && age <= JUST_READ;
            serves.then_some(Shortcut::Copy(rules))
        }
        Access::Embargoed { retry_at, .. } if now < retry_at => Some(Shortcut::Failure),
        Access::Embargoed { .. } | Access::Unknown => None,
    }
}

fn lifetime_left(host: &Host, lane: LaneKey, now: Timestamp) -> Duration {
    let origin = host.origin(lane.origin);
    origin.access.refresh_at().min(origin.read_at + LONGEST_LIFETIME) - now
}

/// A hop that has been taken off its lane with no request.
pub(crate) struct Bypassed {
    fetch: RobotsFetch,
    answer: KnownAnswer,
}

enum KnownAnswer {
    Copy { status: u16, read_at: Timestamp, lifetime: Duration },
    Failure { status: u16, fault: Option<Box<str>>, kind: FailureKind, wait: Duration },
    Redirect(String),
    Blocked,
}

impl Bypassed {
    /// Takes the front of a lane, which must have a [`shortcut`].
    pub(crate) fn take(edit: &mut Edit<'_>, lane: LaneKey) -> Option<Self> {
        let (host, now) = (edit.host(), edit.now());
        let (hop, origin) = (host.queue().front(lane)?, host.origin(lane.origin));
        let answer = match shortcut(host, edit.settings(), lane, now)? {
            Shortcut::Blocked => KnownAnswer::Blocked,
            Shortcut::Copy(_) => {
                let (status, read_at) = (origin.status, origin.read_at);
                KnownAnswer::Copy {
                    status,
                    read_at,
                    lifetime: now + lifetime_left(host, lane, now) - read_at,
                }
            }
            Shortcut::Failure => KnownAnswer::Failure {
                status: origin.status,
                fault: origin.fault.clone(),
                kind: origin.access.pauses_host_until().map_or(FailureKind::Network, |_| FailureKind::Status),
                wait: origin.access.refresh_at() - now,
            },
            Shortcut::Onward => KnownAnswer::Redirect(hop.path.to_owned()),
        };
        let fetch = RobotsFetch::of_entry(&hop);
        edit.pop(lane);
        Some(Self { fetch, answer })
    }

    /// `file` is the origin's copy, if that is what answers the hop.
    pub(crate) fn go_on(self, file: &[u8], now: Timestamp, tell: &mut dyn FnMut(News<'_>)) {
        let Self { fetch, answer } = self;
        match answer {
            // The rules cannot be known, so nothing is allowed.
            KnownAnswer::Blocked => fetch.end(
                RobotsOutcome::Refused("its robots.txt redirects to a site on the blocklist"),
                now,
                tell,
            ),
            KnownAnswer::Copy { status, read_at, lifetime } => {
                fetch.end(RobotsOutcome::Copy { status, file, max_age: Some(lifetime) }, read_at, tell)
            }
            KnownAnswer::Failure { status, fault, kind, wait } => {
                let (fault, retry_after) = (fault.as_deref(), Some(wait));
                fetch.end(
                    RobotsOutcome::Failed { status, fault, kind, answered: true, retry_after },
                    now,
                    tell,
                );
            }
            KnownAnswer::Redirect(target) => match Url::parse(&target) {
                Ok(target) => fetch.go_to(&target, now, tell),
                Err(_) => fetch.give_up(now, tell),
            },
        }
    }
}
