//! One host's requests over time, in a bounded number of columns and rows.

use super::account::{Account, Gap, Sums};
use super::log::{Logged, Micros};

pub(super) const COLUMNS: usize = 360;
const BREACHES_AND_PAUSES_LISTED: usize = 20;

/// A stretch of time that is divided into columns.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub(super) start: Micros,
    pub(super) end: Micros,
}

impl Span {
    pub(super) fn of(sums: &Sums) -> Self {
        Self { start: sums.first_start, end: sums.last_end }
    }

    pub(super) fn column(self, time: Micros, columns: usize) -> usize {
        let share = (time - self.start) as f64 / (self.end - self.start).max(1) as f64;
        ((share * columns as f64) as usize).min(columns - 1)
    }
}

/// Why a host was left alone for longer than its delay.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Cause {
    BackOff,
    RetryAfter,
    Embargo,
}

#[derive(Clone, Copy)]
pub(super) struct Pause {
    pub(super) cause: Cause,
    pub(super) span: Span,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Column {
    pub(super) requests: u64,
    /// The shortest before any of them.
    pub(super) gap: Option<Micros>,
    pub(super) delay: Micros,
    pub(super) crawl_delay: Micros,
    pub(super) has_a_failure: bool,
    pub(super) has_a_breach: bool,
    pub(super) pause: Option<Cause>,
}

pub(super) struct Timeline {
    pub(super) host: String,
    /// Of all its requests.
    pub(super) account: Account,
    pub(super) columns: Vec<Column>,
    /// Its first requests, each with the gap before it, and its first breaches.
    pub(super) requests: Vec<(Logged, Option<Gap>)>,
    pub(super) breaches: Vec<(Logged, Gap)>,
    /// The first, and how many there were.
    pub(super) pauses: Vec<Pause>,
    pub(super) pause_count: u64,
    most_requests: usize,
    so_far: Account,
    /// A pause that lasts until some later request.
    open_pause: Option<(Cause, Micros)>,
}

impl Timeline {
    pub(super) fn new(host: String, account: Account, most_requests: usize) -> Self {
        let (requests, breaches, pauses, pause_count, so_far, open_pause) = Default::default();
        let columns = vec![Column::default(); COLUMNS];
        Self {
            host,
            account,
            columns,
            requests,
            breaches,
            pauses,
            pause_count,
            most_requests,
            so_far,
            open_pause,
        }
    }

    pub(super) fn span(&self) -> Span {
        Span::of(&self.account.sums)
    }

    pub(super) fn take(&mut self, request: Logged) {
        let (facts, place) = (request.facts, self.span().column(request.facts.start, COLUMNS));
        let (gap, column) = (self.so_far.take(&facts), &mut self.columns[place]);
        column.requests += 1;
        column.gap = column.gap.into_iter().chain(gap.map(|gap| gap.length)).min();
        column.delay = column.delay.max(facts.delay);
        column.crawl_delay = column.crawl_delay.max(facts.crawl_delay);
        column.has_a_failure |= facts.has_failed;
        column.has_a_breach |= gap.is_some_and(Gap::is_a_breach);
        self.follow_pauses(&request);
        if let Some(gap) =
            gap.filter(|gap| gap.is_a_breach() && self.breaches.len() < BREACHES_AND_PAUSES_LISTED)
        {
            self.breaches.push((Logged { url: request.url.clone(), error: None, ..request }, gap));
        }
        if self.requests.len() < self.most_requests {
            self.requests.push((request, gap));
        }
    }

    /// An embargo lasts from a robots.txt that fails until one is answered, or a page goes by the last good copy.
    fn follow_pauses(&mut self, request: &Logged) {
        let facts = request.facts;
        let is_embargo = request.is_own_robots && facts.has_failed;
        let goes_on =
            |cause| cause == Cause::Embargo && facts.is_robots && (is_embargo || !request.is_own_robots);
        if let Some((cause, start)) = self.open_pause.take_if(|(cause, _)| !goes_on(*cause)) {
            self.add_pause(cause, Span { start, end: facts.start });
        }
        if facts.retry_after > 0 {
            self.add_pause(Cause::RetryAfter, Span { start: facts.end, end: facts.end + facts.retry_after });
        }
        if is_embargo {
            self.open_pause.get_or_insert((Cause::Embargo, facts.end));
        } else if facts.has_failed && facts.retry_after == 0 && !facts.is_robots {
            self.open_pause = Some((Cause::BackOff, facts.end));
        }
    }

    fn add_pause(&mut self, cause: Cause, span: Span) {
        let [first, last] =
            [span.start, span.end.max(span.start)].map(|time| self.span().column(time, COLUMNS));
        self.columns[first..=last].iter_mut().for_each(|column| column.pause = column.pause.max(Some(cause)));
        self.pause_count += 1;
        if self.pauses.len() < BREACHES_AND_PAUSES_LISTED {
            self.pauses.push(Pause { cause, span });
        }
    }

    /// For when the logs have ended, at this time.
    pub(super) fn end(&mut self, end: Micros) {
        if let Some((Cause::Embargo, start)) = self.open_pause.take() {
            self.add_pause(Cause::Embargo, Span { start, end });
        }
    }
}
