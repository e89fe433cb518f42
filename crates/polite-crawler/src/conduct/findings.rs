//! Going through the logs: once for every host's account, and once more for the timelines of a few.

use std::cmp::Reverse;
use std::io;
use std::path::PathBuf;

use hashbrown::HashMap;

use super::account::{Account, Sums};
use super::ledger::{HOSTS_IN_MEMORY, Ledger};
use super::log::{Logged, Logs};
use super::timeline::{Span, Timeline};

const COSTLIEST_HOSTS: usize = 20;
const HOSTS_WITH_BREACHES: usize = 10;
pub(super) const REQUESTS_LISTED: usize = 1000;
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
    pub(super) only_host: Option<String>,
    pub(super) total: Sums,
    pub(super) hosts: u64,
    pub(super) unreadable_lines: u64,
    pub(super) bars: Vec<Bar>,
    /// The hosts with the most requests, and then others with the most breaches.
    pub(super) timelines: Vec<Timeline>,
}

/// The hosts that have most of something.
struct Ranking {
    most: usize,
    measure: fn(&Sums) -> u64,
    hosts: Vec<(String, Account)>,
}

impl Ranking {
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
    pub(super) fn read(paths: &[PathBuf], only_host: Option<String>) -> io::Result<Self> {
        let (logs, mut findings) = (Logs::open(paths)?, Self { only_host, ..Self::default() });
        findings.keep_accounts(&logs)?;
        match (findings.total.requests, &findings.only_host, findings.unreadable_lines) {
            (1.., ..) => findings.draw_timelines(&logs).map(|()| findings),
            (0, Some(host), 0) => Err(io::Error::other(format!("the logs have no request to {host}"))),
            (0, None, 0) => Err(io::Error::other("the logs are empty")),
            (0, _, lines) => Err(io::Error::other(format!(
                "no request was found, and {lines} lines are not what --request-log writes"
            ))),
        }
    }

    fn counts(&self, request: &Logged) -> bool {
        self.only_host.as_ref().is_none_or(|host| host == request.host())
    }

    fn keep_accounts(&mut self, logs: &Logs) -> io::Result<()> {
        let mut ledger = Ledger::new(HOSTS_IN_MEMORY);
        self.unreadable_lines =
            logs.for_each(|it| if self.counts(&it) { ledger.take(it.host(), &it.facts) } else { Ok(()) })?;
        let mut costliest =
            Ranking { most: COSTLIEST_HOSTS, measure: |sums| sums.requests, hosts: Vec::new() };
        let mut breached =
            Ranking { most: HOSTS_WITH_BREACHES, measure: |sums| sums.breaches, hosts: Vec::new() };
        ledger.close(&mut |host, account| {
            self.hosts += 1;
            self.total.add(&account.sums);
            costliest.offer(host, account);
            breached.offer(host, account);
        })?;
        breached.hosts.retain(|(host, _)| costliest.hosts.iter().all(|(other, _)| other != host));
        let listed = if self.hosts == 1 { REQUESTS_LISTED } else { 0 };
        let shown = costliest.hosts.into_iter().chain(breached.hosts);
        self.timelines = shown.map(|(host, account)| Timeline::new(host, account, listed)).collect();
        Ok(())
    }

    fn draw_timelines(&mut self, logs: &Logs) -> io::Result<()> {
        let places: HashMap<String, usize> =
            self.timelines.iter().map(|it| it.host.clone()).zip(0..).collect();
        let span = Span::of(&self.total);
        self.bars = vec![Bar::default(); BARS];
        logs.for_each(|request| {
            if self.counts(&request) {
                let bar = &mut self.bars[span.column(request.facts.start, BARS)];
                match (request.facts.has_failed, request.facts.is_robots) {
                    (true, _) => bar.failed += 1,
                    (false, true) => bar.robots += 1,
                    (false, false) => bar.pages += 1,
                }
                if let Some(&place) = places.get(request.host()) {
                    self.timelines[place].take(request);
                }
            }
            Ok(())
        })?;
        self.timelines.iter_mut().for_each(|timeline| timeline.end(span.end));
        Ok(())
    }
}
