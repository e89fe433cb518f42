//! The crawl's loop: leases go out to tasks, and what comes back is written and then finished.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use polite_frontier::{Lease, Notice, Reason, Refusal};
use tokio::task::JoinSet;
use tokio::time::MissedTickBehavior;

use crate::error::{Error, Result};
use crate::figures::Figures;
use crate::limits::Limits;
use crate::provenance::{Provenance, Role};
use crate::record::Record;
use crate::summary::Dropped;
use crate::visit::Visit;
use crate::visitor::Visitor;

/// How often idle connections are closed and gauges are set.
const UPKEEP_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Run<'a, Output> {
    visitor: &'a Arc<Visitor>,
    figures: &'a Figures,
    output: Output,
    concurrency: usize,
    visits: JoinSet<Result<Visit>>,
    saves: FuturesUnordered<BoxFuture<'static, Result<(), polite_frontier::Error>>>,
    /// How many more pages may be leased. One that ends with no record is given back.
    pages_left: u64,
    is_stopped: bool,
}

impl<'a, Output: FnMut(&Record) -> io::Result<()>> Run<'a, Output> {
    pub(crate) fn new(
        visitor: &'a Arc<Visitor>,
        figures: &'a Figures,
        limits: Limits,
        output: Output,
    ) -> Self {
        Self {
            visitor,
            figures,
            output,
            concurrency: limits.concurrency(),
            visits: JoinSet::new(),
            saves: FuturesUnordered::new(),
            pages_left: limits.max_pages,
            is_stopped: false,
        }
    }

    pub(crate) async fn go(mut self) -> Result<()> {
        let ended = self.crawl().await;
        // After an error, the leases still out are given back at the cost of no try, and what was written is saved.
        self.visits.shutdown().await;
        while self.saves.next().await.is_some() {}
        ended
    }

    fn wants_more(&self) -> bool {
        !self.is_stopped && self.pages_left > 0
    }

    fn has_room(&self) -> bool {
        self.visits.len() < self.concurrency && !self.visitor.budget.is_spent()
    }

    async fn crawl(&mut self) -> Result<()> {
        let Visitor { frontier, fetcher, .. } = &**self.visitor;
        let (mut notices, mut leases) = (frontier.notices(), frontier.leases());
        let mut stopped = std::pin::pin!(fetcher.stopped());
        let mut upkeep = tokio::time::interval(UPKEEP_EVERY);
        upkeep.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while self.wants_more() || !self.visits.is_empty() || !self.saves.is_empty() {
            let may_lease = self.wants_more() && self.has_room();
            tokio::select! {
                biased;
                () = &mut stopped, if !self.is_stopped => self.is_stopped = true,
                _ = upkeep.tick() => {
                    fetcher.client().close_stale_connections();
                    self.figures.update_gauges(frontier);
                }
                Some(saved) = self.saves.next() => saved?,
                Some(notice) = notices.next() => self.report(notice)?,
                Some(visit) = self.visits.join_next() => {
                    self.finish(visit.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?)?;
                }
                lease = leases.next(), if may_lease => match lease {
                    Some(lease) => self.start(lease?),
                    None => break,
                },
            }
        }
        while let Some(notice) = tokio::task::unconstrained(notices.next()).now_or_never().flatten() {
            self.report(notice)?;
        }
        Ok(())
    }

    fn start(&mut self, lease: Lease) {
        let (visit, visitor) = (Visit::new(lease, self.visitor.budget.claim()), self.visitor.clone());
        self.pages_left -= u64::from(visit.is_page());
        // Boxed, or its large state would be copied several times on its way into the task.
        self.visits.spawn(Box::pin(async move { visitor.visit(visit).await }));
    }

    fn finish(&mut self, visit: Visit) -> Result<()> {
        match visit.findings().and_then(|findings| findings.record.as_ref()) {
            Some(record) => self.write(record)?,
            None => self.pages_left += u64::from(visit.is_page()),
        }
        for (why, links) in visit.findings().into_iter().flat_map(|findings| findings.harvest.dropped()) {
            self.figures.count_dropped(why, links);
        }
        self.saves.push(visit.finish().boxed());
        Ok(())
    }

    fn write(&mut self, record: &Record) -> Result<()> {
        self.visitor.fetcher.excuse(|| (self.output)(record)).map_err(Error::Output)?;
        self.figures.count_record(record);
        Ok(())
    }

    /// Writes or counts a URL whose fate the frontier settled without a request.
    fn report(&mut self, notice: Notice) -> Result<()> {
        let provenance = Provenance::of(&notice.data);
        match notice.reason {
            Reason::SetAside(trap) => self.figures.count_set_aside(&notice.url, trap),
            // A failed try has had its record already.
            Reason::Duplicate | Reason::Failed(_) => {}
            Reason::Denied(_) | Reason::SamePage if provenance.role != Role::Seed => {}
            Reason::Refused(Refusal::TooManyQueries) => {
                self.figures.count_dropped(Dropped::TooManyQueries, 1)
            }
            // A bad URL with no referrer was reported to whoever added it.
            Reason::Refused(_) if provenance.referrer.is_none() => {}
            Reason::Refused(refusal) if refusal != Refusal::TooManyRedirects => {
                self.figures.count_dropped(Dropped::Invalid, 1)
            }
            reason => self.write(&Record {
                error: Some(reason.to_string()),
                ..Record::new(&notice.url, notice.depth, provenance)
            })?,
        }
        Ok(())
    }
}
