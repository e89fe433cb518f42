//! The crawl's loop: leases go out to tasks, and what comes back is written and then finished.

use std::io;
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use metrics::{counter, gauge};
use polite_frontier::{Lease, Notice, Reason, Refusal};
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

use crate::error::{Error, Result};
use crate::trail::{Role, Trail};
use crate::{Crawler, Dropped, Kind, Record};

const CHORES_EVERY: Duration = Duration::from_secs(5);
const METRICS_EVERY: Duration = Duration::from_secs(1);

impl Crawler {
    /// Crawls until the frontier's leases end, the page limit is reached or [`stop`](Self::stop) is called.
    /// Leases end only once the frontier is [sealed](polite_frontier::Frontier::seal).
    ///
    /// `output` gets a record of each answer that settles a URL, each robots.txt, each URL that failed
    /// and each seed that was denied. A page counts as done only after `output` has returned, so a crash
    /// may repeat a record but loses none. While `output` blocks, no new request starts.
    pub async fn run(&self, mut output: impl FnMut(&Record) -> io::Result<()>) -> Result<()> {
        let (frontier, limits) = (self.frontier(), self.0.limits);
        let (mut notices, mut leases) = (frontier.notices(), frontier.leases());
        let (mut visits, mut saves) =
            (JoinSet::<Result<crate::visit::Visit>>::new(), FuturesUnordered::new());
        let mut stop = self.0.is_stopped.subscribe();
        let mut stop = std::pin::pin!(stop.wait_for(|&is_stopped| is_stopped).map(drop));
        let mut chores = tokio::time::interval(if limits.has_metrics { METRICS_EVERY } else { CHORES_EVERY });
        chores.set_missed_tick_behavior(MissedTickBehavior::Delay);
        // Pages that are finished or in flight.
        let (mut pages, mut is_open) = (0, true);
        let ended = async {
            while is_open && pages < limits.max_pages || !visits.is_empty() || !saves.is_empty() {
                tokio::select! {
                    biased;
                    () = &mut stop, if is_open => is_open = false,
                    _ = chores.tick() => self.do_chores(),
                    Some(saved) = saves.next() => saved?,
                    Some(notice) = notices.next() => self.report(notice, &mut output)?,
                    Some(visit) = visits.join_next() => {
                        let visit = visit.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?;
                        visit.tally.dropped.iter().for_each(|(&why, &links)| self.count_dropped(why, links));
                        match &visit.record {
                            Some(record) => self.write(record, &mut output)?,
                            None => pages -= u64::from(visit.is_page()),
                        }
                        saves.push(visit.finish());
                    }
                    lease = leases.next(), if is_open && pages < limits.max_pages && visits.len() < limits.concurrency => {
                        let Some(lease) = lease.transpose()? else { break };
                        pages += u64::from(matches!(lease, Lease::Page(_)));
                        let crawler = self.clone();
                        visits.spawn(async move { crawler.visit(lease).await });
                    }
                }
            }
            while let Some(notice) = tokio::task::unconstrained(notices.next()).now_or_never().flatten() {
                self.report(notice, &mut output)?;
            }
            Ok(())
        }
        .await;
        // After an error, the leases still out go back to the queue, and what was written is saved.
        visits.shutdown().await;
        while saves.next().await.is_some() {}
        ended
    }

    fn write(&self, record: &Record, output: &mut impl FnMut(&Record) -> io::Result<()>) -> Result<()> {
        output(record).map_err(Error::Output)?;
        if record.kind == Kind::Robots {
            return Ok(());
        }
        let mut summary = self.0.summary.lock();
        *if record.status.is_some() { &mut summary.fetched } else { &mut summary.failed } += 1;
        summary.bytes += record.body.len() as u64;
        if self.0.limits.has_metrics {
            let status = record.status.map_or("none".into(), |status| status.to_string());
            counter!("frontier_pages_total", "status" => status).increment(1);
            counter!("frontier_body_bytes_total").increment(record.body.len() as u64);
        }
        Ok(())
    }

    fn count_dropped(&self, why: Dropped, links: u64) {
        self.0.summary.lock().count_dropped(why, links);
        if self.0.limits.has_metrics {
            counter!("frontier_links_dropped_total", "reason" => why.to_string()).increment(links);
        }
    }

    /// Writes or counts a URL whose fate the frontier settled without a request.
    fn report(&self, notice: Notice, output: &mut impl FnMut(&Record) -> io::Result<()>) -> Result<()> {
        let trail = Trail::of(&notice.data);
        match notice.reason {
            // A failed try has had its record already.
            Reason::Duplicate | Reason::Failed(_) => {}
            Reason::Denied(_) | Reason::SamePage if trail.role != Role::Seed => {}
            Reason::Refused(Refusal::TooManyQueries) => self.count_dropped(Dropped::TooManyQueries, 1),
            // A bad URL with no referrer was reported to whoever added it.
            Reason::Refused(_) if trail.referrer.is_none() => {}
            Reason::Refused(refusal) if refusal != Refusal::TooManyRedirects => {
                self.count_dropped(Dropped::Invalid, 1)
            }
            reason => self.write(
                &Record { error: Some(reason.to_string()), ..Record::new(&notice.url, notice.depth, trail) },
                output,
            )?,
        }
        Ok(())
    }

    fn do_chores(&self) {
        self.0.client.pool.close_stale();
        if !self.0.limits.has_metrics {
            return;
        }
        let stats = self.frontier().stats();
        let urls = stats.urls;
        for (state, count) in [
            ("queued", urls.queued),
            ("done", urls.done),
            ("denied", urls.denied),
            ("failed", urls.failed),
            ("folded", urls.folded),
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
