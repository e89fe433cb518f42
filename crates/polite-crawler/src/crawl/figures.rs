//! Counting what a run does, for its summary and for metrics.

use metrics::{counter, gauge};
use parking_lot::Mutex;
use polite_frontier::{Counts, Frontier, Request, Stats, Trap};

use super::summary::Summary;
use crate::record::{Fate, Kind, Record};
use crate::scope::dropped::Dropped;
use crate::visit::Visit;

const MOST_HOSTS_WITH_TRAPS: usize = 10_000;

pub(crate) struct Figures {
    summary: Mutex<Summary>,
    has_metrics: bool,
}

impl Figures {
    pub(crate) fn new(has_metrics: bool) -> Self {
        Self { summary: Mutex::default(), has_metrics }
    }

    pub(crate) fn summary(&self) -> Summary {
        self.summary.lock().clone()
    }

    pub(crate) fn count_record(&self, record: &Record) {
        if record.kind == Kind::Robots {
            return;
        }
        let mut summary = self.summary.lock();
        match record.fate {
            Fate::Done => summary.fetched += 1,
            Fate::Failed if record.status.is_some() => summary.incomplete += 1,
            Fate::Denied if record.withheld => {}
            Fate::Failed | Fate::Denied | Fate::Refused => summary.failed += 1,
            Fate::Duplicate => return summary.duplicates += 1,
            Fate::SetAside => return summary.excluded += 1,
        }
        summary.withheld += u64::from(record.withheld);
        summary.script_shells += u64::from(record.is_script_shell);
        summary.with_errors += u64::from(record.fate == Fate::Done && record.error.is_some());
        summary.bytes += record.size.unwrap_or(0);
        if self.has_metrics {
            let status = record.status.map_or("none".into(), |status| status.to_string());
            counter!("frontier_pages_total", "status" => status).increment(1);
            counter!("frontier_body_bytes_total").increment(record.size.unwrap_or(0));
        }
    }

    pub(crate) fn count_outdated(&self, pages: u64) {
        self.summary.lock().outdated += pages;
    }

    pub(crate) fn count_forgotten(&self, stats: Stats) {
        let Counts { queued, done, denied, failed, folded, set_aside, .. } = stats.urls;
        self.summary.lock().forgotten = Some(queued + done + denied + failed + folded + set_aside);
    }

    pub(crate) fn count_harvest(&self, visit: &Visit) {
        let dropped = visit.findings().into_iter().flat_map(|findings| findings.harvest.dropped());
        dropped.for_each(|(why, links)| self.count_dropped(why, links));
    }

    pub(crate) fn count_dropped(&self, why: Dropped, links: u64) {
        self.summary.lock().count_dropped(why, links);
        if self.has_metrics {
            counter!("frontier_links_dropped_total", "reason" => why.to_string()).increment(links);
        }
    }

    pub(crate) fn count_set_aside(&self, url: &str, trap: Trap) {
        match trap {
            Trap::RepeatingPath => self.count_dropped(Dropped::RepeatingPath, 1),
            Trap::LongPath => self.count_dropped(Dropped::LongPath, 1),
            _ => {}
        }
        let (mut summary, request) = (self.summary.lock(), Request::new(url));
        let host = request.host().unwrap_or_default();
        if let Some(count) = summary.set_aside.get_mut(host) {
            *count += 1;
        } else if summary.set_aside.len() < MOST_HOSTS_WITH_TRAPS {
            summary.set_aside.insert(host.to_owned(), 1);
            tracing::warn!(
                "{url:.200} and its like are set aside as a trap: {trap}; `frontier host {host} --release` queues them"
            );
        }
    }

    pub(crate) fn update_gauges(&self, frontier: &Frontier) {
        if !self.has_metrics {
            return;
        }
        let stats = frontier.stats();
        let urls = stats.urls;
        for (state, count) in [
            ("queued", urls.queued),
            ("done", urls.done),
            ("denied", urls.denied),
            ("failed", urls.failed),
            ("folded", urls.folded),
            ("set_aside", urls.set_aside),
        ] {
            gauge!("frontier_urls", "state" => state).set(count as f64);
        }
        for (state, count) in [("known", stats.hosts), ("waiting", stats.waiting), ("paused", stats.paused)] {
            gauge!("frontier_hosts", "state" => state).set(count as f64);
        }
        gauge!("frontier_requests_in_flight").set(stats.in_flight as f64);
        gauge!("frontier_time_left_seconds").set(stats.time_left.as_secs_f64());
    }
}
