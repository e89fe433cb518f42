//! Saying what the scheduler knows, and why it waits.

use std::time::Duration;

use robots_policy::{Access, Agent, Rules, Standing, Timestamp};

use super::agenda::Place;
use super::host::{Host, NO_RULES, Origin};
use super::seen::Mark;
use super::{Purpose, Scheduler};
use crate::address::Address;
use crate::clock::Reading;
use crate::record::{Entry, Fate, Key, Kind, frames};
use crate::{Counts, Explanation, Hold, HostReport, OriginReport, RobotsState, Stats, Survey, UrlState};

const MOST_HOSTS_LISTED: usize = 100;

/// An explanation that still lacks what only the store has.
pub(crate) struct Lookup {
    pub(crate) explanation: Explanation,
    /// The chunks that may hold the URL's entry.
    pub(crate) chunks: Vec<Key>,
    /// For a lane's first chunk, how many entries have left it.
    skips: Vec<usize>,
    pub(crate) robots: Option<Key>,
    path: String,
    generation: u32,
    agent: Agent,
    time: Reading,
}

impl Lookup {
    /// Looks for the URL's entry in chunk number `index` of [`chunks`](Self::chunks), or in a tail.
    pub(crate) fn search(&mut self, index: Option<usize>, chunk: &[u8]) -> bool {
        let mut entries =
            frames(chunk).skip(index.map_or(0, |index| self.skips[index])).filter_map(Entry::decode);
        let Some(entry) =
            entries.find(|entry| entry.path == self.path && entry.generation == self.generation)
        else {
            return false;
        };
        self.explanation.time = (entry.time.0 != 0).then(|| self.time.to_wall(entry.time.into()));
        self.explanation.status = (entry.status != 0).then_some(entry.status);
        self.explanation.failure = (!entry.failure.is_empty()).then(|| entry.failure.to_owned());
        self.explanation.tries = entry.tries;
        true
    }

    pub(crate) fn judge(&mut self, file: Vec<u8>) {
        self.explanation.verdict = Some(Rules::parse(&file, &self.agent).check(&self.path));
        self.explanation.robots_txt = Some(file);
    }
}

impl Scheduler {
    pub(crate) fn stats(&self, now: Timestamp) -> Stats {
        let mut stats = Stats::default();
        self.hosts.iter().for_each(|(_, host)| _ = self.count(host, now, &mut stats));
        stats
    }

    /// Adds this scheduler's hosts to a survey.
    pub(crate) fn survey(&self, time: Reading, survey: &mut Survey) {
        let is_paused = |report: &HostReport| report.hold.is_some_and(Hold::is_pause);
        for (_, host) in self.hosts.iter() {
            let Some(hold) = self.count(host, time.now, &mut survey.stats) else { continue };
            if hold.is_pause() && !survey.held.get(MOST_HOSTS_LISTED - 1).is_some_and(is_paused) {
                survey.held.insert(survey.held.partition_point(is_paused), self.host_report(host, time));
                survey.held.truncate(MOST_HOSTS_LISTED);
            } else if survey.held.len() < MOST_HOSTS_LISTED {
                survey.held.push(self.host_report(host, time));
            }
        }
    }

    /// Adds a host to `stats`, and returns its hold if it counts as waiting or paused.
    fn count(&self, host: &Host, now: Timestamp, stats: &mut Stats) -> Option<Hold> {
        add_counts(host, &mut stats.urls);
        stats.hosts += 1;
        stats.in_flight += u64::from(host.place == Place::Leased);
        let queued = host.count(Fate::Queued);
        let (hold, next_fetch) = self.outlook(host, now);
        // An embargo may end at any moment, so it gives no least time.
        if queued > 0 && next_fetch != Timestamp::MAX && hold != Some(Hold::Embargo) {
            let took = Duration::from_millis(host.profile.pace.last_took.into());
            let each = host.delay(&self.settings.conduct).0.saturating_add(took);
            stats.time_left =
                stats.time_left.max(each.saturating_mul(queued - 1).saturating_add(next_fetch - now));
        }
        if hold.is_some_and(Hold::is_pause) {
            stats.paused += 1;
            return hold;
        }
        let hold = hold.filter(|_| queued > 0);
        stats.waiting += u64::from(hold.is_some());
        hold
    }

    /// What holds a host's pages back, and when the next may go.
    fn outlook(&self, host: &Host, now: Timestamp) -> (Option<Hold>, Timestamp) {
        let pace = &host.profile.pace;
        let pause = if pace.by_retry_after { Hold::RetryAfter } else { Hold::BackOff };
        // When each origin with pages opens. The host waits for the first of them.
        let origins = host.lanes.iter().filter_map(|lane| {
            let origin = host.origin(lane.key.origin);
            Some(match (lane.key.kind, origin.opening(now, &self.settings), &origin.access) {
                (Kind::Later(_), ..) => (lane.earliest, Hold::NotBefore),
                (Kind::Settled(_) | Kind::Errand, ..) => return None,
                (_, Some((at, _)), _) => (at, Hold::Embargo),
                (_, None, Access::Embargoed { .. }) => (Timestamp::MAX, Hold::Embargo),
                _ if origin.awaits_hop => (Timestamp::MAX, Hold::RobotsRedirect),
                _ => (now, Hold::Delay),
            })
        });
        let limit = if host.is_at_page_limit(&self.settings) { Timestamp::MAX } else { now };
        let embargo = if host.count(Fate::Queued) > 0 { host.embargoed_until() } else { now };
        let others = [
            (pace.rested_at, Hold::Delay),
            (pace.paused_until, pause),
            (embargo, Hold::Embargo),
            (limit, Hold::PageLimit),
        ];
        let holds = others.into_iter().chain(origins.min_by_key(|&(at, _)| at));
        let (at, hold) = holds.max_by_key(|&(at, _)| at).unwrap_or((now, Hold::Delay));
        // An operator who has paused a host wants to see that, whatever else holds it.
        match host.orders().paused_until {
            until if until > now => (Some(Hold::Operator), until.max(at)),
            _ => ((at > now).then_some(hold), at.max(now)),
        }
    }

    fn host_report(&self, host: &Host, time: Reading) -> HostReport {
        let (delay, delay_source) = host.delay(&self.settings.conduct);
        let (hold, next_fetch) = self.outlook(host, time.now);
        let mut urls = Counts::default();
        add_counts(host, &mut urls);
        HostReport {
            name: host.name.to_string(),
            urls,
            delay,
            delay_source,
            in_flight: host.place == Place::Leased,
            hold,
            next_fetch: (next_fetch != Timestamp::MAX).then(|| time.to_wall(next_fetch)),
            origins: host.origins().map(|(_, origin)| origin_report(host, origin, time)).collect(),
        }
    }

    pub(crate) fn look_up(&self, address: &Address, time: Reading) -> Lookup {
        let host = self.hosts.find(address.host()).map(|id| (id, &self.hosts[id]));
        let origin = host.and_then(|(_, host)| host.find_origin(address.site));
        let mut lookup = Lookup {
            explanation: Explanation {
                url: address.url(),
                state: UrlState::Unknown,
                time: None,
                status: None,
                failure: None,
                tries: 0,
                verdict: None,
                robots_txt: None,
                origin: host
                    .zip(origin)
                    .map(|((_, host), index)| origin_report(host, host.origin(index), time)),
                host: host.map(|(_, host)| self.host_report(host, time)),
            },
            chunks: Vec::new(),
            skips: Vec::new(),
            robots: None,
            path: address.path().to_owned(),
            generation: 0,
            agent: self.agent.clone(),
            time,
        };
        let Some(((id, host), origin)) = host.zip(origin) else { return lookup };
        match host.origin(origin).access.last_good() {
            Some(&NO_RULES) => lookup.judge(Vec::new()),
            Some(_) => lookup.robots = Some(host.robots_key(origin)),
            None => {}
        }
        let Some(mark) = host.seen.get(host.fingerprint(self.seed, origin, address.path())) else {
            return lookup;
        };
        let is_leased = self.flights.values().any(|flight| match flight.purpose {
            Purpose::Front(lane) if flight.host == id && lane.origin == origin => host
                .lane(lane)
                .and_then(|lane| Entry::decode(lane.front()?))
                .is_some_and(|it| it.path == address.path()),
            _ => false,
        });
        lookup.explanation.state = state(mark, is_leased);
        lookup.generation = mark.number();
        let lanes =
            host.lanes.iter().filter(|lane| lane.key.origin == origin && lane.key.kind.fate() == mark.fate());
        if !lanes.clone().any(|lane| lookup.search(None, lane.tail())) {
            for (lane, number) in lanes.flat_map(|lane| lane.chunks.clone().map(move |number| (lane, number)))
            {
                lookup.chunks.push(host.chunk_key(lane.key, number));
                lookup.skips.push(if number == lane.chunks.start { lane.skip as usize } else { 0 });
            }
        }
        lookup
    }
}

fn state(mark: Mark, is_leased: bool) -> UrlState {
    match mark.fate() {
        Some(Fate::Queued) if is_leased => UrlState::Leased,
        Some(Fate::Queued) => UrlState::Queued,
        Some(Fate::Done) => UrlState::Done,
        Some(Fate::Denied) => UrlState::Denied,
        Some(Fate::Failed | Fate::Unreachable) => UrlState::Failed,
        Some(Fate::Folded) | None => UrlState::Folded,
    }
}

fn add_counts(host: &Host, counts: &mut Counts) {
    let count = |fate| u64::from(host.count(fate));
    counts.queued += count(Fate::Queued);
    counts.done += count(Fate::Done);
    counts.denied += count(Fate::Denied);
    counts.failed += count(Fate::Failed) + count(Fate::Unreachable);
    counts.folded += count(Fate::Folded);
}

fn origin_report(host: &Host, origin: &Origin, time: Reading) -> OriginReport {
    let is_unread = origin.access == Access::Unknown;
    OriginReport {
        origin: origin.site.url(&host.name, ""),
        robots: match origin.access.standing(time.now) {
            Standing::Stale if is_unread => RobotsState::Unread,
            Standing::Stale => RobotsState::Stale,
            Standing::Fresh(_) => RobotsState::Fresh,
            Standing::Paused { until } => RobotsState::Embargoed(time.to_wall(until)),
            Standing::LastGood(_) => RobotsState::LastGood,
            Standing::Unreachable => RobotsState::Unreachable,
        },
        last_answer: (origin.read_at != Timestamp::ZERO)
            .then(|| (time.to_wall(origin.read_at), origin.last_answer())),
        refresh_at: (!is_unread).then(|| time.to_wall(origin.access.refresh_at())),
    }
}
