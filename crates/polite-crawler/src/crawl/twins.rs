//! Giving the record of a duplicate what became of its twin, the URL that stands for it.

use std::sync::Arc;

use futures::StreamExt;
use futures::lock::Mutex as AsyncMutex;
use parking_lot::Mutex;
use polite_frontier::{Notice, Request, Selection, UrlState};

use super::endings::{Ending, Endings};
use crate::error::{Error, Result};
use crate::record::Record;
use crate::visit::visitor::Visitor;

/// As many as a row's own redirects may have.
const MOST_HOPS: usize = 10;
const SETTLED: [UrlState; 5] =
    [UrlState::Done, UrlState::Failed, UrlState::Denied, UrlState::Folded, UrlState::SetAside];

pub(crate) struct Twins {
    visitor: Arc<Visitor>,
    /// `None` until the first duplicate, so that a crawl without any pays nothing.
    endings: Mutex<Option<Endings>>,
    /// One host is listed at a time.
    listing: AsyncMutex<()>,
}

impl Twins {
    pub(crate) fn new(visitor: &Arc<Visitor>) -> Self {
        Self { visitor: visitor.clone(), endings: Mutex::default(), listing: AsyncMutex::default() }
    }

    /// Remembers what became of a URL, for any duplicate that is still to come.
    pub(crate) fn note(&self, record: &Record) -> Result<()> {
        if let Some(endings) = &mut *self.endings.lock()
            && let Some(ending) = Ending::of_record(record)
        {
            endings.make_room().and_then(|()| endings.insert(&record.url, &ending)).map_err(Error::Output)?;
        }
        Ok(())
    }

    /// Completes the record of a duplicate. `None` if its twin redirects to a URL whose fate is not at hand: the
    /// duplicate has then been passed on to that one, and will come back as a duplicate of it.
    pub(crate) async fn complete(&self, mut record: Record, notice: &Notice) -> Result<Option<Record>> {
        let Some(mut twin) = record.duplicate_of.clone() else { return Ok(Some(record)) };
        let Some(mut ending) = self.look_up(&twin).await? else { return Ok(Some(record)) };
        for _ in 0..MOST_HOPS {
            let Some(target) = ending.redirect.take() else { break };
            match self.at_hand(&target)? {
                Some(next) => (twin, ending) = (target, next),
                None if self.pass_on(notice, &target).await? => return Ok(None),
                None => break,
            }
        }
        if let (Some(error), Some(failure)) = (&mut record.error, &ending.failure) {
            *error += &format!(", which was not fetched: {failure}");
        }
        Ok(Some(Record { status: ending.status, title: ending.title, duplicate_of: Some(twin), ..record }))
    }

    fn at_hand(&self, url: &str) -> Result<Option<Ending>> {
        self.endings.lock().as_ref().map_or(Ok(None), |endings| endings.get(url)).map_err(Error::Output)
    }

    /// A settled URL can be found only by reading through its host's. So all of those are then kept at hand.
    async fn look_up(&self, url: &str) -> Result<Option<Ending>> {
        if let Some(ending) = self.at_hand(url)? {
            return Ok(Some(ending));
        }
        let (_listing, request) = (self.listing.lock().await, Request::new(url));
        let Some(host) = request.host() else { return Ok(None) };
        self.with_endings(Endings::make_room)?;
        let selection = SETTLED.into_iter().fold(Selection::default().host(host), Selection::state);
        let (mut reports, mut listed, mut found) = (self.visitor.frontier.urls(selection), 0, None);
        while let Some(report) = reports.next().await.transpose()? {
            let ending = Ending::of_report(&report);
            listed += 1;
            self.with_endings(|endings| endings.insert_listed(&report.url, &ending, listed))?;
            if report.url == url {
                found = Some(ending);
            }
        }
        Ok(found)
    }

    fn with_endings(&self, change: impl FnOnce(&mut Endings) -> std::io::Result<()>) -> Result<()> {
        let mut endings = self.endings.lock();
        let endings = match &mut *endings {
            Some(endings) => endings,
            none => none.insert(Endings::new().map_err(Error::Output)?),
        };
        change(endings).map_err(Error::Output)
    }

    /// Returns whether the target is one that a row's redirect is followed to.
    async fn pass_on(&self, notice: &Notice, target: &str) -> Result<bool> {
        let is_followed =
            target.parse().is_ok_and(|url| self.visitor.scope.read().judge_by_exclusions(&url).is_ok());
        if is_followed {
            // Equal rows have equal notices, so only chance can tell them apart.
            let (id, _) = uuid::Uuid::new_v4().as_u64_pair();
            self.visitor
                .frontier
                .add([Request::new(target).depth(notice.depth).data(&notice.data).track(id)])
                .await?;
        }
        Ok(is_followed)
    }
}
