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

use super::catch_up::CatchUp;
use super::figures::Figures;
use super::limits::Limits;
use super::pages::{Debt, Page};
use super::twins::Twins;
use super::unfetched;
use crate::error::{Error, Result};
use crate::record::{Fate, Record};
use crate::visit::Visit;
use crate::visit::visitor::Visitor;

/// How often idle connections are closed, gauges are set, and other nodes' changes to the scope are looked for.
const UPKEEP_EVERY: Duration = Duration::from_secs(1);

pub(crate) struct Run {
    visitor: Arc<Visitor>,
    figures: Arc<Figures>,
    concurrency: usize,
    leases: Leases,
    notices: Notices,
    saved_notices: SavedNotices,
    visits: JoinSet<Result<Option<Visit>>>,
    saves: FuturesUnordered<BoxFuture<'static, Result<()>>>,
    twins: Arc<Twins>,
    /// The records of duplicates that are being completed.
    duplicates: FuturesUnordered<BoxFuture<'static, Result<Option<Page>>>>,
    catch_up: CatchUp,
    /// The leases have come to their end, and start again once the search for outdated pages has.
    awaits_catch_up: bool,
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
            twins: Arc::new(Twins::new(visitor)),
            duplicates: FuturesUnordered::new(),
            catch_up: CatchUp::new(visitor),
            awaits_catch_up: false,
            upkeep,
            stop: stop.boxed().fuse(),
            pages_left: limits.max_pages,
            is_ending: false,
        }
    }

    /// Has the run save something before it takes its first lease.
    pub(crate) fn save_first(&mut self, save: BoxFuture<'static, Result<()>>) {
        self.saves.push(save);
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
        while self.wants_more()
            || !self.visits.is_empty()
            || !self.saves.is_empty()
            || !self.duplicates.is_empty()
        {
            if let Some(page) = self.step().await? {
                return Ok(Some(page));
            }
        }
        self.visitor.fetcher.check_reports()?;
        while let Some(notice) = unconstrained(self.notices.next()).now_or_never().flatten() {
            unfetched::count(&notice, &self.figures);
        }
        Ok(None)
    }

    async fn step(&mut self) -> Result<Option<Page>> {
        self.visitor.fetcher.check_reports()?;
        let may_lease = self.wants_more() && self.has_room() && !self.awaits_catch_up;
        tokio::select! {
            biased;
            () = &mut self.stop => self.is_ending = true,
            _ = self.upkeep.tick() => self.keep_up(),
            Some(saved) = self.saves.next() => saved?,
            Some(notice) = self.notices.next() => unfetched::count(&notice, &self.figures),
            Some(visit) = self.visits.join_next() => {
                let visit = visit.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))?;
                return visit.map_or(Ok(None), |visit| self.take_visit(visit));
            }
            Some(page) = self.duplicates.next() => return page,
            queued = self.catch_up.ended() => self.go_on_after_catching_up(queued?),
            // Those that are left when a run is stopped are saved for the next.
            Some(notice) = self.saved_notices.next(), if !self.is_ending => return self.take_notice(notice),
            lease = self.leases.next(), if may_lease => match lease {
                Some(lease) => self.start(lease?),
                None if self.catch_up.begin_if_due() => self.awaits_catch_up = true,
                None => self.is_ending = true,
            },
        }
        Ok(None)
    }

    fn go_on_after_catching_up(&mut self, queued: u64) {
        self.figures.count_outdated(queued);
        if std::mem::take(&mut self.awaits_catch_up) {
            self.leases = self.visitor.frontier.leases();
        }
    }

    fn keep_up(&mut self) {
        self.visitor.fetcher.client().close_stale_connections();
        self.catch_up.begin_if_due();
        self.figures.update_gauges(&self.visitor.frontier);
    }

    fn start(&mut self, lease: Lease) {
        let (visit, visitor) =
            (Visit::new(lease, self.visitor.budget.claim(), self.catch_up.cohort()), self.visitor.clone());
        self.pages_left -= u64::from(visit.is_page());
        // Boxed, or its large state would be copied several times on its way into the task.
        self.visits.spawn(Box::pin(visitor.visit(visit)));
    }

    fn take_visit(&mut self, mut visit: Visit) -> Result<Option<Page>> {
        if let Some(record) = visit.take_record() {
            self.twins.note(&record)?;
            return Ok(Some(Page::new(record, Debt::Visit(visit), &self.figures)));
        }
        self.pages_left += u64::from(visit.is_page());
        self.saves.push(visit.finish().map(|saved| Ok(saved?)).boxed());
        Ok(None)
    }

    fn take_notice(&mut self, notice: SavedNotice) -> Result<Option<Page>> {
        match unfetched::record_of(&notice) {
            Some(record) if record.fate == Fate::Duplicate => self.complete_duplicate(record, notice),
            Some(record) => {
                self.twins.note(&record)?;
                return Ok(Some(Page::new(record, Debt::Notice(notice), &self.figures)));
            }
            None => self.saves.push(notice.acknowledge().map(|saved| Ok(saved?)).boxed()),
        }
        Ok(None)
    }

    fn complete_duplicate(&mut self, record: Record, notice: SavedNotice) {
        let (twins, figures) = (self.twins.clone(), self.figures.clone());
        self.duplicates.push(Box::pin(async move {
            match twins.complete(record, notice.notice()).await? {
                Some(record) => Ok(Some(Page::new(record, Debt::Notice(notice), &figures))),
                None => Ok(notice.acknowledge().await.map(|()| None)?),
            }
        }));
    }
}
