//! After the scope has been widened, queueing again the pages whose links it had left out.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::{BoxFuture, pending};
use futures::{FutureExt, StreamExt};
use polite_frontier::{Request, Selection, UrlReport, UrlState};

use crate::error::Result;
use crate::record::memo::Memo;
use crate::scope::note::Note;
use crate::scope::provenance::Provenance;
use crate::scope::{ReadPage, ScopeFilter};
use crate::visit::Cohort;
use crate::visit::visitor::Visitor;

const PAGES_AT_ONCE: usize = 4096;
const BETWEEN_LOOKS: Duration = Duration::from_millis(50);

pub(crate) struct CatchUp {
    visitor: Arc<Visitor>,
    /// The revision of the scope that the last search was for.
    revision: u32,
    cohort: Cohort,
    search: Option<BoxFuture<'static, Result<u64>>>,
}

impl CatchUp {
    pub(crate) fn new(visitor: &Arc<Visitor>) -> Self {
        let revision = visitor.scope.read().caught_up();
        Self { visitor: visitor.clone(), revision, cohort: Cohort::default(), search: None }
    }

    /// For a visit that begins now.
    pub(crate) fn cohort(&self) -> Cohort {
        self.cohort.clone()
    }

    /// Begins a search if the scope has been widened since the last. Returns whether one is under way.
    pub(crate) fn begin_if_due(&mut self) -> bool {
        let filter = self.visitor.scope.read();
        if self.search.is_none() && filter.revision() > self.revision {
            self.revision = filter.revision();
            let earlier_visits = Arc::downgrade(&std::mem::take(&mut self.cohort));
            self.search = Some(search(self.visitor.clone(), filter, earlier_visits).boxed());
        }
        self.search.is_some()
    }

    /// Resolves when a search ends, to how many pages it has queued. It is cancel-safe.
    pub(crate) async fn ended(&mut self) -> Result<u64> {
        let Some(search) = &mut self.search else { return pending().await };
        let queued = search.await;
        self.search = None;
        queued
    }
}

async fn search(visitor: Arc<Visitor>, filter: Arc<ScopeFilter>, earlier_visits: Weak<()>) -> Result<u64> {
    // Their pages may have been read under the narrower scope, and are not yet listed as done.
    while earlier_visits.strong_count() > 0 {
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
    let mut queued = 0;
    if visitor.frontier.survey().await?.stats.urls.done > 0 {
        visitor.scope.follow_shorter_ways();
        // A listing may miss a page that moves meanwhile, and queueing pages moves others.
        while let found @ 1.. = queue_outdated_pages(&visitor, &filter).await? {
            queued += found;
        }
    }
    visitor.scope.save(&Note::CaughtUp(filter.revision())).await?;
    Ok(queued)
}

async fn queue_outdated_pages(visitor: &Visitor, filter: &ScopeFilter) -> Result<u64> {
    let mut pages =
        visitor.frontier.urls(Selection::default().state(UrlState::Done)).ready_chunks(PAGES_AT_ONCE);
    let (mut outdated, mut queued) = (Vec::new(), 0);
    while let Some(reports) = pages.next().await {
        for report in reports {
            outdated.extend(request_if_outdated(&report?, filter));
        }
        if outdated.len() >= PAGES_AT_ONCE {
            queued += queue(visitor, std::mem::take(&mut outdated)).await?;
        }
    }
    Ok(queued + queue(visitor, outdated).await?)
}

async fn queue(visitor: &Visitor, pages: Vec<Request>) -> Result<u64> {
    let added = visitor.frontier.add(pages).await?;
    Ok(added.new + added.forwarded)
}

fn request_if_outdated(report: &UrlReport, filter: &ScopeFilter) -> Option<Request> {
    let page = ReadPage {
        url: &report.url.parse().ok()?,
        role: Provenance::of(&report.data).role,
        depth: report.depth,
        coverage: Memo::decode(&report.memo).reading.coverage,
    };
    // A fragment is the number of another program's variant.
    let is_outdated =
        page.url.fragment().is_none() && filter.takes_more_from(&page) && filter.still_has(&page);
    is_outdated.then(|| Request::from(report).again())
}
