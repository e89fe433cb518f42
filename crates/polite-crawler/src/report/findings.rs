//! Going through the logs: once for every host's account, and once more for the timelines of a few.

use std::cmp::Reverse;
use std::io;
use std::path::PathBuf;

use hashbrown::HashMap;

use super::account::{Account, Sums};
use super::filter::Subject;
use super::ledger::{HOSTS_IN_MEMORY, Ledger};
use super::log::{Logged, Logs, Micros};
use super::owner::ForTheOwner;
use super::timeline::{Span, Timeline};

/// So many hosts have timelines for having the most requests, bytes and breaches.
const BUSIEST_HOSTS: usize = 20;
const HEAVIEST_HOSTS: usize = 3;
const BREACHED_HOSTS: usize = 10;
const BREACHED_HOSTS_NAMED: usize = 500;
const REQUESTS_LISTED: usize = 1000;
const BARS: usize = 60;

/// The requests that began in one stretch of time.
#[derive(Clone, Copy, Default)]
pub(super) struct Bar {
    pub(super) pages: u64,
    pub(super) robots: u64,
    pub(super) failed: u64,
}

#[derive(Default)]
pub(super) struct Findings {
    pub(super) subject: Subject,
    pub(super) total: Sums,
    pub(super) hosts: u64,
    pub(super) unreadable_lines: u64,
    pub(super) bars: Vec<Bar>,
    /// The hosts with the most requests, and then others with the most bytes or breaches.
    pub(super) timelines: Vec<Timeline>,
    pub(super) hosts_with_breaches: u64,
    /// Those of them that have most, each with its number.
    pub(super) most_breached: Vec<(String, u64)>,
    pub(super) for_the_owner: ForTheOwner,
    /// When the last request to any host ended, up to the end of the period.
    pub(super) logs_end: Micros,
}

/// The hosts that have most of something.
struct Ranking {
    most: usize,
    measure: fn(&Sums) -> u64,
    hosts: Vec<(String, Account)>,
}

impl Ranking {
    fn new(most: usize, measure: fn(&Sums) -> u64) -> Self {
        Self { most, measure, hosts: Vec::new() }
    }

    fn offer(&mut self, host: &str, account: Account) {
        let size = |account: &Account| Reverse((self.measure)(&account.sums));
        let place = self
            .hosts
            .partition_point(|(other, theirs)| (size(theirs), other.as_str()) < (size(&account), host));
        if place < self.most && (self.measure)(&account.sums) > 0 {
            self.hosts.insert(place, (host.to_owned(), account));
            self.hosts.truncate(self.most);
        }
    }
}

impl Findings {
    pub(super) fn read(paths: &[PathBuf], subject: Subject) -> io::Result<Self> {
        let (logs, mut findings) = (Logs::open(paths)?, Self { subject, ..Self::default() });
        let ledger = findings.keep_accounts(&logs)?;
        findings.choose_hosts(ledger)?;
        if findings.total.requests > 0 {
            findings.draw_timelines(&logs)?;
        }
        Ok(findings)
    }

    /// Marks a request from before the period, and drops one from after it.
    fn place_in_time(&self, mut request: Logged) -> Option<Logged> {
        request.facts.is_earlier = self.subject.is_before_the_period(request.facts.start);
        (!self.subject.is_after_the_period(request.facts.start)).then_some(request)
    }

    fn keep_accounts(&mut self, logs: &Logs) -> io::Result<Ledger> {
        let (mut ledger, mut has_requests, mut has_the_host) = (Ledger::new(HOSTS_IN_MEMORY), false, false);
        self.unreadable_lines = logs.for_each(|request| {
            let is_to_the_host = self.subject.has_host(request.host());
            (has_requests, has_the_host) = (true, has_the_host || is_to_the_host);
            match self.place_in_time(request) {
                Some(request) if is_to_the_host => ledger.take(request.host(), &request.facts),
                _ => Ok(()),
            }
        })?;
        match (&self.subject.host, self.unreadable_lines) {
            (_, lines @ 1..) if !has_requests => Err(io::Error::other(format!(
                "no request was found, and {lines} lines are not what --request-log writes"
            ))),
            (Some(host), _) if has_requests && !has_the_host => {
                Err(io::Error::other(format!("the logs have no request to {host}")))
            }
            _ => Ok(ledger),
        }
    }

    /// Adds up the accounts, and gives a few hosts a timeline.
    fn choose_hosts(&mut self, ledger: Ledger) -> io::Result<()> {
        let mut rankings = [
            Ranking::new(BUSIEST_HOSTS, |sums| sums.requests),
            Ranking::new(HEAVIEST_HOSTS, |sums| sums.bytes),
            Ranking::new(BREACHED_HOSTS_NAMED, |sums| sums.breaches),
        ];
        ledger.close(&mut |host, account| {
            self.hosts += u64::from(account.sums.requests > 0);
            self.hosts_with_breaches += u64::from(account.sums.breaches > 0);
            self.total.add(&account.sums);
            rankings.iter_mut().for_each(|ranking| ranking.offer(host, account));
        })?;
        let [busiest, heaviest, breached] = rankings.map(|ranking| ranking.hosts);
        self.most_breached =
            breached.iter().map(|(host, account)| (host.clone(), account.sums.breaches)).collect();
        let lists_requests = self.hosts == 1 || self.subject.host.is_some();
        let listed = if lists_requests { REQUESTS_LISTED / busiest.len().max(1) } else { 0 };
        for (host, account) in
            busiest.into_iter().chain(heaviest).chain(breached.into_iter().take(BREACHED_HOSTS))
        {
            if self.timelines.iter().all(|timeline| timeline.host != host) {
                self.timelines.push(Timeline::new(host, account, listed, self.subject.since));
            }
        }
        Ok(())
    }

    fn draw_timelines(&mut self, logs: &Logs) -> io::Result<()> {
        let places: HashMap<String, usize> =
            self.timelines.iter().map(|it| it.host.clone()).zip(0..).collect();
        self.bars = vec![Bar::default(); BARS];
        logs.for_each(|request| {
            if let Some(request) = self.place_in_time(request) {
                self.draw(&request, &places);
            }
            Ok(())
        })?;
        self.timelines.iter_mut().for_each(Timeline::end);
        Ok(())
    }

    /// `places` has the place of each host's timeline.
    fn draw(&mut self, request: &Logged, places: &HashMap<String, usize>) {
        self.logs_end = self.logs_end.max(request.facts.end);
        if let Some(&place) = places.get(request.host()) {
            self.timelines[place].take(request);
        }
        // A request to any host may have embargoed another, whose robots.txt redirects there.
        for pause in &request.pauses {
            if let Some(&place) = places.get(&pause.host) {
                self.timelines[place].take_pause(pause, request.facts.end);
            }
        }
        self.for_the_owner.take_rules(request, &self.subject);
        if request.facts.is_earlier || !self.subject.has_host(request.host()) {
            return;
        }
        self.for_the_owner.take_sender(request);
        let bar = &mut self.bars[Span::of(&self.total).column(request.facts.start, BARS)];
        match (request.facts.has_failed, request.facts.is_robots) {
            (true, _) => bar.failed += 1,
            (false, true) => bar.robots += 1,
            (false, false) => bar.pages += 1,
        }
    }
}
