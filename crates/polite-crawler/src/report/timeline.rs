//! One host's requests over time, in a bounded number of columns and rows.

use std::collections::VecDeque;

use polite_frontier::Hold;

use super::account::{Account, Gap, Sums};
use super::log::{Logged, LoggedPause, Micros};
use super::pauses::{Pause, Pauses};

pub(super) const COLUMNS: usize = 360;
const BREACHES_LISTED: usize = 20;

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

/// How a pause is drawn. Where several fall together, the last of these is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Band {
    BackOff,
    RetryAfter,
    Challenge,
    Embargo,
}

impl Band {
    fn of(cause: Hold) -> Self {
        match cause {
            Hold::RetryAfter => Self::RetryAfter,
            Hold::Challenge => Self::Challenge,
            Hold::Embargo => Self::Embargo,
            _ => Self::BackOff,
        }
    }
}

/// What is shown of a request in a list.
#[derive(Clone)]
pub(super) struct Listed {
    pub(super) start: Micros,
    pub(super) url: String,
    pub(super) status: Option<u16>,
    pub(super) error: Option<String>,
    /// A host's first request has none.
    pub(super) gap: Option<Gap>,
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
    pub(super) pause: Option<Band>,
}

pub(super) struct Timeline {
    pub(super) host: String,
    /// Of all its requests.
    pub(super) account: Account,
    pub(super) columns: Vec<Column>,
    /// Its newest requests and breaches, the oldest first.
    pub(super) requests: VecDeque<Listed>,
    pub(super) breaches: VecDeque<Listed>,
    pub(super) pauses: Pauses,
    most_requests: usize,
    /// The start of the report's period.
    since: Option<Micros>,
    so_far: Account,
}

fn keep_newest(list: &mut VecDeque<Listed>, request: Listed, most: usize) {
    list.push_back(request);
    if list.len() > most {
        list.pop_front();
    }
}

impl Timeline {
    pub(super) fn new(host: String, account: Account, most_requests: usize, since: Option<Micros>) -> Self {
        let (requests, breaches, pauses, so_far) = Default::default();
        let columns = vec![Column::default(); COLUMNS];
        Self { host, account, columns, requests, breaches, pauses, most_requests, since, so_far }
    }

    pub(super) fn span(&self) -> Span {
        Span::of(&self.account.sums)
    }

    pub(super) fn take(&mut self, request: &Logged) {
        let (facts, gap) = (request.facts, self.so_far.take(&request.facts));
        if !facts.is_robots {
            let ended = self.pauses.end_embargo(facts.start);
            self.draw(ended);
        }
        if facts.is_earlier {
            return;
        }
        let (place, is_a_breach) =
            (self.span().column(facts.start, COLUMNS), gap.is_some_and(Gap::is_a_breach));
        let column = &mut self.columns[place];
        column.requests += 1;
        column.gap = column.gap.into_iter().chain(gap.map(|gap| gap.length)).min();
        column.delay = column.delay.max(facts.delay);
        column.crawl_delay = column.crawl_delay.max(facts.crawl_delay);
        column.has_a_failure |= facts.has_failed;
        column.has_a_breach |= is_a_breach;
        let listed = || Listed {
            start: facts.start,
            url: request.url.clone(),
            status: facts.status,
            error: request.error.clone(),
            gap,
        };
        if is_a_breach {
            keep_newest(&mut self.breaches, listed(), BREACHES_LISTED);
        }
        if self.most_requests > 0 {
            keep_newest(&mut self.requests, listed(), self.most_requests);
        }
    }

    /// For a pause of its host that a request which ended at `time` has logged.
    pub(super) fn take_pause(&mut self, pause: &LoggedPause, time: Micros) {
        let closed = self.pauses.take(pause, time);
        self.draw(closed);
    }

    /// For when the logs have ended.
    pub(super) fn end(&mut self) {
        let running = self.pauses.take_running_embargo();
        self.draw(running);
    }

    fn draw(&mut self, pause: Option<Pause>) {
        let is_in_the_period =
            |pause: &Pause| pause.end.zip(self.since).is_none_or(|(end, since)| end > since);
        let Some(pause) = pause.filter(is_in_the_period) else { return };
        let end = pause.end.unwrap_or(Micros::MAX).clamp(pause.start, self.span().end.max(pause.start));
        if end >= self.span().start {
            let [first, last] = [pause.start, end].map(|time| self.span().column(time, COLUMNS));
            let band = Some(Band::of(pause.cause));
            self.columns[first..=last].iter_mut().for_each(|column| column.pause = column.pause.max(band));
        }
        self.pauses.list(pause);
    }
}
