//! The crawl's loop: leases go out to tasks, and what comes back is handed to the caller.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, Fuse};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use polite_frontier::{Lease, Leases, Notices, SavedNotice, SavedNotices};
use tokio::task::{JoinSet, unconstrained};
use tokio::time::{Interval, MissedTickBehavior};

use crate::error::{Error, Result};
use crate::figures::Figures;
use crate::limits::Limits;
use crate::pages::{Debt, Page};
use crate::record::Record;
use crate::unfetched::{record_of_saved, record_or_count};
use crate::visit::Visit;
use crate::visitor::Visitor;

/// How often idle connections are closed, gauges are set, and other nodes' changes to the scope are looked for.
const UPKEEP_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Run {
    visitor: Arc<Visitor>,
    figures: Arc<Figures>,
    concurrency: usize,
    leases: Leases,
    notices: Notices,
    saved_notices: SavedNotices,
    visits: JoinSet<Result<Visit>>,
    saves: FuturesUnordered<BoxFuture<'static, Result<()>>>,
    upkeep: Interval,
    /// Resolves when the crawler is stopped or the time is up.
    stop: Fuse<BoxFuture<'static, ()>>,
    /// How many more pages may be leased. One that ends with no record is given back.
    pages_left: u64,
    /// It was stopped, or the leases have come to their end.
    is_ending: bool,
}

impl Run {
    pub(crate) fn new(visitor: &Arc<Visitor>, figures: &Arc<Figures>, limits: Limits) -> Self {
        let mut upkeep = tokio::time::interval(UPKEEP_EVERY);
        upkeep.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (frontier, watcher) = (&visitor.frontier, visitor.clone());
        let stop = async move {
            let _ = tokio::time::timeout(limits.max_time, watcher.fetcher.stopped()).await;
            watcher.fetcher.stop();
        };
        Self {
            visitor: visitor.clone(),
            figures: figures.clone(),
            concurrency: limits.concurrency(),
            leases: frontier.leases(),
            notices: frontier.notices(),
            saved_notices: frontier.saved_notices(),
            visits: JoinSet::new(),
            saves: FuturesUnordered::new(),
            upkeep,
            stop: stop.boxed().fuse(),
            pages_left: limits.max_pages,
            is_ending: false,
        }
    }

    /// Gives every page to `output`, and acknowledges it when that returns.
    pub(crate) async fn write_all(mut self, output: impl FnMut(&Record) -> io::Result<()>) -> Result<()> {
        let ended = self.write_until_an_error(output).await;
        // After an error, the leases still out are given back at the cost of no try, and what was written is saved.
        self.visits.shutdown().await;
        while self.saves.next().await.is_some() {}
        ended
    }

    async fn write_until_an_error(
        &mut self,
        mut output: impl FnMut(&Record) -> io::Result<()>,
    ) -> Result<()> {
        while let Some(page) = self.next().await? {
            if let Err(cause) = self.visitor.fetcher.excuse(|| output(&page)) {
                page.release();
                return Err(Error::Output(cause));
            }
            self.saves.push(page.acknowledge());
        }
        Ok(())
    }

    fn wants_more(&self) -> bool {
        !self.is_ending && self.pages_left > 0
    }

    fn has_room(&self) -> bool {
        self.visits.len() < self.concurrency && !self.visitor.budget.is_spent()
    }

    /// Crawls until there is a page to hand over. It is cancel-safe.
    pub(crate) async fn next(&mut self) -> Result<Option<Page>> {
        while self.wants_more() || !self.visits.is_empty() || !self.saves.is_empty() {
            if let Some(page) = self.step().await? {
                return Ok(Some(page));
            }
        }
        self.visitor.fetcher.check_reports()?;
        while let Some(notice) = unconstrained(self.notices.next()).now_or_never().flatten() {
            if let Some(record) = record_or_count(&notice, &self.figures) {
                return Ok(Some(Page::new(record, None, &self.figures)));
            }
        }
        Ok(None)
    }

    async fn step(&mut self) -> Result<Option<Page>> {
        self.visitor.fetcher.check_reports()?;
        let may_lease = self.wants_more() && self.has_room();
        tokio::select! {
            biased;
            () = &mut self.stop => self.is_ending = true,
            _ = self.upkeep.tick() => self.keep_up(),
            Some(saved) = self.saves.next() => saved?,
            Some(notice) = self.notices.next() => {
                return Ok(record_or_count(&notice, &self.figures).map(|record| Page::new(record, None, &self.figures)));
            }
            Some(visit) = self.visits.join_next() => {
                return Ok(self.take_visit(visit.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?));
            }
            // Those that are left when a run is stopped are saved for the next.
            Some(notice) = self.saved_notices.next(), if !self.is_ending => return Ok(self.take_notice(notice)),
            lease = self.leases.next(), if may_lease => match lease {
                Some(lease) => self.start(lease?),
                None => self.is_ending = true,
            },
        }
        Ok(None)
    }

    fn keep_up(&self) {
        self.visitor.fetcher.client().close_stale_connections();
        self.visitor.scope.catch_up();
        self.figures.update_gauges(&self.visitor.frontier);
    }

    fn start(&mut self, lease: Lease) {
        let (visit, visitor) = (Visit::new(lease, self.visitor.budget.claim()), self.visitor.clone());
        self.pages_left -= u64::from(visit.is_page());
        // Boxed, or its large state would be copied several times on its way into the task.
        self.visits.spawn(Box::pin(async move { visitor.visit(visit).await }));
    }

    fn take_visit(&mut self, mut visit: Visit) -> Option<Page> {
        if let Some(record) = visit.take_record() {
            return Some(Page::new(record, Some(Debt::Visit(visit)), &self.figures));
        }
        self.pages_left += u64::from(visit.is_page());
        self.saves.push(visit.finish().map(|saved| Ok(saved?)).boxed());
        None
    }

    fn take_notice(&mut self, notice: SavedNotice) -> Option<Page> {
        let Some(record) = record_of_saved(&notice) else {
            self.saves.push(notice.acknowledge().map(|saved| Ok(saved?)).boxed());
            return None;
        };
        Some(Page::new(record, Some(Debt::Notice(notice)), &self.figures))
    }
}
