//! Judges a crawl by what servers saw and what was acknowledged. It uses nothing of the scheduler.
//!
//! After a crash it cannot know whether an unacknowledged answer was saved, so it keeps every state that
//! an honest crawler could be in, and objects only to what none of them permits.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::web::{Answer, Origin, Path, Policy, SESSIONS_APART, Target};

const HOUR: Duration = Duration::from_hours(1);
const EMBARGO: Duration = Duration::from_hours(12);
/// What a commit, a read and a lookup may add to a host's rest.
const PROMPT: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Promise {
    Gate,
    Pace,
    Embargo,
    BackOff,
    Restart,
    NothingLost,
    NoWaste,
}

/// One process, or one node between joining and being evicted.
pub(super) type Life = u64;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Belief {
    copy: Option<(Policy, Duration)>,
    failing_since: Option<Duration>,
    by_status: bool,
}

impl Belief {
    fn after(self, answer: Answer, now: Duration) -> Self {
        let failing_since = self.failing_since.or(Some(now));
        match answer {
            Answer::Rules(policy) => Self { copy: Some((policy, now)), ..Self::default() },
            Answer::NotFound => Self { copy: Some((Policy::default(), now)), ..Self::default() },
            Answer::Error { .. } => Self { failing_since, by_status: true, ..self },
            Answer::Nothing => Self { failing_since, ..self },
            Answer::Redirect(_) | Answer::Page | Answer::Refused => self,
        }
    }

    fn delay(&self) -> Duration {
        self.copy.map_or(Duration::ZERO, |(policy, _)| policy.delay)
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Visit {
    pub(super) target: Target,
    life: Life,
    number: u64,
    /// It is a turn's, so no queue knows of its page.
    is_turn: bool,
}

#[derive(Default)]
struct Host {
    /// By `tls`. Empty before the first answer.
    beliefs: [Vec<Belief>; 2],
    last: Option<Visit>,
    last_end: Duration,
    longest_delay: Duration,
    paused_until: Duration,
    overloads: u32,
    ordered_pause: Duration,
    was_silent: bool,
    was_forgotten: bool,
    /// The end of the longest pause that an operator or a late lease may have caused.
    maybe_paused: Duration,
    /// Its last page went well and was acknowledged, and another was waiting.
    is_eager: bool,
}

/// An answer that the crawler has been told and has not acknowledged, and how to take it back.
struct Unsaved {
    visit: Visit,
    beliefs: Vec<Belief>,
    paused_until: Duration,
    /// The host may go on before it is saved, however many such answers there are.
    may_wait: bool,
}

#[derive(Default)]
pub(super) struct Page {
    pub(super) is_promised: bool,
    /// The earliest and latest not-before times that it was added with.
    due: Option<(Duration, Duration)>,
    pub(super) was_answered: bool,
    pub(super) failures: u32,
    /// When its latest try ended, whether or not that was acknowledged.
    tried_at: Option<Duration>,
    saved_at: Option<Duration>,
    saved_failures: u32,
    /// It was queued again, so it may repeat.
    pub(super) is_reopened: bool,
    was_refused: bool,
    was_requested: bool,
    /// A notice has said that it will not be fetched.
    pub(super) was_noticed: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Terms {
    pub(super) delay: Duration,
    pub(super) revisit_after: Option<Duration>,
    /// All hosts share one address, with this limit.
    pub(super) shared_address: Option<usize>,
    pub(super) least_gap: Option<Duration>,
    pub(super) slots: Option<usize>,
    pub(super) page_limit: Option<u32>,
    pub(super) is_cluster: bool,
    /// Every event is printed.
    pub(super) is_traced: bool,
}

#[derive(Default)]
pub(super) struct Checker {
    terms: Terms,
    has_sessions: bool,
    /// How often an operator has had all failures retried.
    retries: u32,
    hosts: BTreeMap<usize, Host>,
    /// The origins whose robots.txt has redirected to another origin's own, with that origin.
    aliases: BTreeMap<Origin, Origin>,
    pub(super) pages: BTreeMap<Target, Page>,
    unsaved: Vec<Unsaved>,
    pub(super) dead: BTreeSet<Life>,
    /// How far the wall clock has been set back: time that a restart cannot know has passed.
    pub(super) lost_time: Duration,
    last_start: Option<(Life, Duration)>,
    pub(super) requests: u64,
    pub(super) broken: Vec<(Promise, String)>,
}

impl Host {
    fn beliefs(&mut self, tls: bool) -> &mut Vec<Belief> {
        let beliefs = &mut self.beliefs[usize::from(tls)];
        if beliefs.is_empty() {
            beliefs.push(Belief::default());
        }
        beliefs
    }

    /// The shortest that an honest crawler could take its delay to be.
    fn delay(&self, own: Duration) -> Duration {
        self.beliefs
            .iter()
            .filter_map(|beliefs| beliefs.iter().map(Belief::delay).min())
            .fold(own, Duration::max)
    }
}

impl Checker {
    pub(super) fn new(terms: Terms, has_sessions: bool) -> Self {
        Self { terms, has_sessions, ..Self::default() }
    }

    pub(super) fn require(&mut self, holds: bool, promise: Promise, what: impl FnOnce() -> String) {
        if !holds {
            self.broken.push((promise, what()));
        }
    }

    pub(super) fn trace(&self, event: std::fmt::Arguments<'_>) {
        if self.terms.is_traced {
            println!("{event}");
        }
    }

    fn host(&mut self, host: usize) -> &mut Host {
        self.hosts.entry(host).or_default()
    }

    /// A request arrives at `now`, and will be answered at `end` unless the crawler hangs up.
    pub(super) fn begin(&mut self, life: Life, target: Target, now: Duration, end: Duration) -> Visit {
        self.arrive(Visit { target, life, number: self.requests + 1, is_turn: false }, now, end)
    }

    /// As [`begin`](Self::begin), for the page of a turn.
    pub(super) fn begin_turn(&mut self, life: Life, target: Target, now: Duration, end: Duration) -> Visit {
        self.arrive(Visit { target, life, number: self.requests + 1, is_turn: true }, now, end)
    }

    fn arrive(&mut self, visit: Visit, now: Duration, end: Duration) -> Visit {
        let Visit { life, target, .. } = visit;
        self.requests += 1;
        self.trace(format_args!("{now:?} life {life} request {}: {}", self.requests, target.url()));
        let terms = self.terms;
        // A change to a host's rules or pause is saved before its next grant.
        for unsaved in self
            .unsaved
            .iter_mut()
            .filter(|it| it.visit.life == life && it.visit.target.origin.host == target.origin.host)
        {
            if unsaved.visit.target.path == Path::Robots {
                unsaved.beliefs.clear();
            }
        }
        let busy = self.hosts.values().filter(|host| host.last_end > now).count();
        let host = self.host(target.origin.host);
        let (delay, same_life) = (host.delay(terms.delay), host.last.is_none_or(|last| last.life == life));
        let Host { last, last_end, paused_until, ordered_pause, is_eager, .. } = *host;
        (host.last, host.last_end, host.is_eager) = (Some(visit), end, false);
        let about = move |what: &str| format!("{} at {now:?}: {what}", target.url());

        let promise = if same_life { Promise::Pace } else { Promise::Restart };
        self.require(last.is_none() || now >= last_end + delay, promise, || {
            about(&format!("{last_end:?} + {delay:?} has not come"))
        });
        self.require(now >= paused_until, Promise::BackOff, || {
            about(&format!("paused until {paused_until:?}"))
        });
        self.require(now >= ordered_pause, Promise::Pace, || about("paused by the operator"));
        self.require(terms.shared_address.is_none_or(|most| busy < most), Promise::Pace, || {
            about("the address is full")
        });
        self.require(terms.slots.is_none_or(|slots| busy < slots), Promise::Pace, || {
            about("no slot is free")
        });
        let since_any =
            self.last_start.replace((life, now)).filter(|it| it.0 == life).map(|(_, at)| now - at);
        self.require(
            since_any.zip(terms.least_gap).is_none_or(|(gap, least)| gap >= least),
            Promise::Pace,
            || about("over the rate cap"),
        );
        self.require(!(is_eager && same_life) || now <= last_end + delay + PROMPT, Promise::NoWaste, || {
            about("it was ready long ago")
        });
        if let Path::Page(number) = target.path {
            self.judge_access(target, number, now, about);
            if !visit.is_turn {
                self.judge_queued_page(target, now, about);
            }
        }
        visit
    }

    fn judge_access(&mut self, target: Target, number: usize, now: Duration, about: impl Fn(&str) -> String) {
        let slack = HOUR + self.lost_time;
        let host = self.host(target.origin.host);
        let lifetime = (24 * HOUR).max(host.longest_delay + HOUR);
        let is_open = |it: &&Belief| {
            it.failing_since.is_none_or(|since| (since + EMBARGO..since + 720 * HOUR + slack).contains(&now))
        };
        let permits = |it: &Belief| {
            it.copy.is_some_and(|(policy, read_at)| {
                policy.allows(number) && (it.failing_since.is_some() || now <= read_at + lifetime + slack)
            })
        };
        let spares_host =
            |it: &Belief| !it.by_status || it.failing_since.is_none_or(|since| now >= since + EMBARGO);
        let is_spared = host.beliefs(!target.origin.tls).iter().any(spares_host);
        let beliefs = host.beliefs(target.origin.tls).clone();
        let open: Vec<_> = beliefs.iter().filter(is_open).collect();
        self.require(is_spared && !open.is_empty(), Promise::Embargo, || {
            about(&format!("embargoed: {beliefs:?}"))
        });
        self.require(open.is_empty() || open.into_iter().any(permits), Promise::Gate, || {
            about(&format!("not allowed: {beliefs:?}"))
        });
    }

    fn judge_queued_page(&mut self, target: Target, now: Duration, about: impl Fn(&str) -> String) {
        // Nodes set their clocks by the database's, to within a round trip.
        let skew = if self.terms.is_cluster { PROMPT / 20 } else { Duration::ZERO };
        let revisit = self.terms.revisit_after;
        let is_old = |at| revisit.is_some_and(|age| now + PROMPT >= at + age);
        let page = self.pages.entry(target).or_default();
        // An answer may be saved and never acknowledged, and a revisit has tries of its own.
        if page.tried_at.take().is_some_and(is_old) {
            page.saved_failures = 0;
        }
        page.was_requested = true;
        let Page { due, saved_at, saved_failures, is_reopened, .. } = *page;
        let is_reopened = is_reopened || self.was_forgotten(target.origin.host);
        let may_repeat = saved_at.is_none_or(is_old);
        self.require(is_reopened || may_repeat, Promise::NothingLost, || about("a saved page repeats"));
        self.require(is_reopened || saved_failures < 4 * (1 + self.retries), Promise::BackOff, || {
            about("a fifth try")
        });
        self.require(is_reopened || due.is_none_or(|(at, _)| now + skew >= at), Promise::Pace, || {
            about("before its time")
        });
    }

    pub(super) fn hang_up(&mut self, visit: Visit, now: Duration) {
        let host = self.host(visit.target.origin.host);
        if host.last.is_some_and(|last| last.number == visit.number) {
            host.last_end = host.last_end.min(now);
        }
    }

    /// The crawler reports an answer. If the lease has run out it may count, or count as none.
    pub(super) fn tell(&mut self, visit: Visit, answer: Answer, is_late: bool, now: Duration) {
        self.trace(format_args!(
            "{now:?} answer {} for {}: {answer:?}, late: {is_late}",
            visit.number,
            visit.target.url()
        ));
        let (target, terms) = (visit.target, self.terms);
        let is_void = is_late || self.dead.contains(&visit.life);
        let host = self.host(target.origin.host);
        // A hop that is refused leads nowhere, which is as a 404.
        let answer = if answer == Answer::Refused && matches!(target.path, Path::Moved(_)) {
            Answer::NotFound
        } else {
            answer
        };
        let mut unsaved =
            Unsaved { visit, beliefs: Vec::new(), paused_until: host.paused_until, may_wait: visit.is_turn };
        if is_void {
            // The frontier rests the host from the moment that it hears of the request's end.
            host.maybe_paused = host.maybe_paused.max(now + host.longest_delay + HOUR);
            host.is_eager = false;
        }
        match answer {
            _ if is_void => host.overloads = 0,
            // An embargo spaces the requests for a host's own robots.txt.
            Answer::Error { status: 429 | 503, retry_after } if target.path != Path::Robots => {
                let back_off = (host.delay(terms.delay).max(Duration::from_secs(1))
                    * (1 << host.overloads.min(12)))
                .min(HOUR);
                host.paused_until = now + retry_after.unwrap_or(back_off);
                host.overloads += 1;
            }
            Answer::Error { retry_after: Some(wait), .. } => host.paused_until = now + wait,
            Answer::Page | Answer::Rules(_) | Answer::NotFound => host.overloads = 0,
            _ => {}
        }
        if let Some(origin) = target.rules_of() {
            let last_end = host.last_end.min(now);
            let host = self.host(origin.host);
            host.is_eager = false;
            // An origin that has never answered may be given up, and its pages fail unseen.
            let is_silent = (answer == Answer::Nothing || is_void)
                && host.beliefs(origin.tls).iter().any(|it| it.copy.is_none());
            host.was_silent |= is_silent || answer == Answer::Refused;
            let before = std::mem::take(host.beliefs(origin.tls));
            let mut after: Vec<_> = before.iter().map(|it| it.after(answer, now)).collect();
            if is_void {
                after.extend(
                    before
                        .iter()
                        .flat_map(|it| [it.after(Answer::Nothing, last_end), it.after(Answer::Nothing, now)]),
                );
            }
            // The end of a redirect reaches another node through the inbox, which takes a while.
            if is_void || terms.is_cluster && origin != target.origin {
                after.extend(&before);
            }
            host.longest_delay = after.iter().map(Belief::delay).fold(host.longest_delay, Duration::max);
            merge(&mut host.beliefs[usize::from(origin.tls)], after);
            unsaved.beliefs = before;
            if let Answer::Redirect(Target { origin: original, path: Path::Robots }) = answer {
                self.aliases.insert(origin, original);
            }
            self.tell_aliases(origin, answer, now);
        } else if !visit.is_turn {
            let page = self.pages.entry(target).or_default();
            page.was_answered |= answer == Answer::Page;
            page.was_refused |= answer == Answer::Refused;
            // A try whose lease ran out ended then, and not when its answer is reported.
            page.tried_at = page.tried_at.filter(|_| is_late).or(Some(now));
            page.failures += u32::from(answer != Answer::Page || is_void);
        }
        if !is_void {
            self.unsaved.push(unsaved);
        }
    }

    /// An origin has had an answer. A hop to another origin's own robots.txt may need no request, so no server sees
    /// which of that origin's answers the alias gets.
    fn tell_aliases(&mut self, origin: Origin, answer: Answer, now: Duration) {
        let pairs = self.aliases.iter().filter(|&(&alias, &original)| origin == alias || origin == original);
        for (alias, original) in pairs.map(|(&alias, &original)| (alias, original)).collect::<Vec<_>>() {
            let known = self.host(original.host).beliefs(original.tls).clone();
            let host = self.host(alias.host);
            let before = host.beliefs(alias.tls).clone();
            let mut after = Vec::new();
            for belief in known {
                if belief.failing_since.is_none() && belief.copy.is_some() {
                    after.push(belief);
                } else if belief.failing_since.is_some() {
                    let failed = |it: &Belief| Belief {
                        by_status: belief.by_status,
                        ..it.after(Answer::Nothing, now)
                    };
                    after.extend(before.iter().map(failed));
                }
            }
            if answer == Answer::Refused {
                after.push(Belief::default().after(Answer::NotFound, now));
            }
            host.longest_delay = after.iter().map(Belief::delay).fold(host.longest_delay, Duration::max);
            host.is_eager = false;
            merge(host.beliefs(alias.tls), after);
        }
    }

    /// The request has been ended, and its page is to be settled later.
    pub(super) fn leave_unsettled(&mut self, visit: Visit) {
        self.unsaved
            .iter_mut()
            .filter(|it| it.visit.number == visit.number)
            .for_each(|it| it.may_wait = true);
    }

    /// `finish` has resolved for an answer told at `told_at`. Returns whether that is binding.
    pub(super) fn acknowledge(&mut self, visit: Visit, answer: Answer, told_at: Duration) -> bool {
        let Some(at) = self.unsaved.iter().position(|it| it.visit.number == visit.number) else {
            return false;
        };
        self.unsaved.remove(at);
        self.trace(format_args!("saved {}", visit.number));
        let Some(page) = self.pages.get_mut(&visit.target).filter(|_| !visit.is_turn) else { return true };
        if answer != Answer::Page {
            page.saved_failures += 1;
            return true;
        }
        (page.saved_at, page.saved_failures) = (Some(told_at), 0);
        self.judge_page_limit(visit.target.origin.host);
        let is_waiting = |(target, page): (&Target, &Page), policy: Policy| {
            let is_due = page.is_promised
                && page.due.is_some_and(|(_, at)| at + self.lost_time < told_at)
                && !page.was_answered
                && page.failures == 0
                && !page.is_reopened;
            is_due && matches!(target.path, Path::Page(number) if policy.allows(number))
        };
        let Terms { shared_address, least_gap, slots, page_limit, is_cluster, .. } = self.terms;
        let host = &self.hosts[&visit.target.origin.host];
        let is_plain =
            host.beliefs.iter().all(|it| it.len() <= 1 && it.iter().all(|it| it.failing_since.is_none()));
        let is_eager = match host.beliefs[usize::from(visit.target.origin.tls)][..] {
            [Belief { copy: Some((policy, _)), .. }]
                if is_plain && host.last.is_some_and(|last| last.number == visit.number) =>
            {
                self.pages
                    .iter()
                    .filter(|(target, _)| target.origin == visit.target.origin)
                    .any(|page| is_waiting(page, policy))
            }
            _ => false,
        };
        let is_free = shared_address.is_none()
            && least_gap.is_none()
            && slots.is_none()
            && page_limit.is_none()
            && !self.has_sessions
            && !is_cluster
            && host.maybe_paused + self.lost_time < told_at
            && !host.was_silent
            && !host.was_forgotten;
        self.host(visit.target.origin.host).is_eager = is_eager && is_free;
        true
    }

    fn pages_of(&self, host: usize) -> impl Iterator<Item = &Page> {
        self.pages.iter().filter(move |(target, _)| target.origin.host == host).map(|(_, page)| page)
    }

    fn judge_page_limit(&mut self, host: usize) {
        let Some(limit) = self.terms.page_limit.filter(|_| !self.hosts[&host].was_forgotten) else { return };
        let done = self.pages_of(host).filter(|page| page.saved_at.is_some()).count();
        self.require(done <= limit as usize, Promise::Pace, || {
            format!("{done} pages of host {host} are done")
        });
    }

    /// A page that is denied or given up between two fetches, and is then added again, counts twice.
    pub(super) fn may_be_at_page_limit(&self, host: usize) -> bool {
        let requested = || self.pages_of(host).filter(|page| page.was_requested);
        let may_count_twice = requested()
            .any(|page| page.is_reopened || self.terms.revisit_after.is_some() || self.retries > 0);
        self.terms.page_limit.is_some_and(|limit| requested().count() >= limit as usize || may_count_twice)
    }

    /// Whether another URL of the same page is known.
    pub(super) fn may_fold(&self, origin: Origin, number: usize) -> bool {
        let mut twins = (0..3)
            .map(|session| number % SESSIONS_APART + session * SESSIONS_APART)
            .filter(|&it| it != number);
        twins.any(|twin| self.pages.contains_key(&Target { origin, path: Path::Page(twin) }))
    }

    pub(super) fn retry_failed(&mut self) {
        self.retries += 1;
    }

    /// The process has crashed or the node was evicted, and what it had not acknowledged may be lost.
    pub(super) fn bury(&mut self, life: Life) {
        self.trace(format_args!("life {life} is lost"));
        self.dead.insert(life);
        let lost: Vec<_> = self.unsaved.extract_if(.., |it| it.visit.life == life).collect();
        for unsaved in lost.iter().rev() {
            let target = unsaved.visit.target;
            let ahead = lost
                .iter()
                .filter(|it| it.visit.target.origin.host == target.origin.host && !it.may_wait)
                .count();
            // A frozen node may have commits that it has not yet heard of.
            self.require(ahead <= 4 || self.terms.is_cluster, Promise::NothingLost, || {
                format!("{target:?} is {ahead} outcomes ahead")
            });
            let host = self.host(target.origin.host);
            (host.paused_until, host.overloads) = (unsaved.paused_until, 0);
            if let Some(origin) = target.rules_of() {
                merge(self.host(origin.host).beliefs(origin.tls), unsaved.beliefs.clone());
            }
        }
    }

    /// The connections of a process that has gone are closed.
    pub(super) fn disconnect(&mut self, life: Life, now: Duration) {
        self.trace(format_args!("{now:?} life {life} ends"));
        for host in self.hosts.values_mut().filter(|host| host.last.is_some_and(|last| last.life == life)) {
            host.last_end = host.last_end.min(now);
        }
    }

    /// A page is about to be added or linked.
    pub(super) fn offer(&mut self, page: Target, not_before: Duration) {
        let (earliest, latest) =
            self.pages.entry(page).or_default().due.get_or_insert((not_before, not_before));
        (*earliest, *latest) = (not_before.min(*earliest), not_before.max(*latest));
    }

    /// An operator is about to add a page, which gives one that is denied or unreachable new tries.
    pub(super) fn add(&mut self, page: Target, not_before: Duration) {
        self.offer(page, not_before);
        self.pages.entry(page).or_default().saved_failures = 0;
    }

    pub(super) fn promise(&mut self, page: Target) {
        self.pages.entry(page).or_default().is_promised = true;
    }

    /// A pause is about to replace the host's last.
    pub(super) fn propose_pause(&mut self, host: usize, until: Duration) {
        let host = self.host(host);
        (host.ordered_pause, host.maybe_paused) =
            (until.min(host.ordered_pause), until.max(host.maybe_paused));
        host.is_eager = false;
    }

    pub(super) fn order_pause(&mut self, host: usize, until: Duration) {
        self.host(host).ordered_pause = until;
    }

    pub(super) fn was_forgotten(&mut self, host: usize) -> bool {
        self.host(host).was_forgotten
    }

    /// The host may lose its URLs and, if it is owed nothing, its rules.
    pub(super) fn forget(&mut self, number: usize) {
        self.trace(format_args!("forget {}", Target::host_name(number)));
        let host = self.host(number);
        (host.is_eager, host.overloads, host.was_forgotten) = (false, 0, true);
        [false, true].into_iter().for_each(|tls| merge(host.beliefs(tls), vec![Belief::default()]));
    }

    pub(super) fn may_fail(&mut self, target: Target) -> bool {
        self.host(target.origin.host).was_silent
            || self.pages.get(&target).is_some_and(|page| page.failures >= 4 || page.was_refused)
    }

    pub(super) fn may_deny(&mut self, origin: Origin, page: usize) -> bool {
        self.host(origin.host)
            .beliefs(origin.tls)
            .iter()
            .any(|it| it.copy.is_some_and(|(policy, _)| !policy.allows(page)))
    }
}

fn merge(beliefs: &mut Vec<Belief>, more: Vec<Belief>) {
    for belief in more {
        if !beliefs.contains(&belief) {
            beliefs.push(belief);
        }
    }
}
