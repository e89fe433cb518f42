//! Records that wait for the caller to store them.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use polite_frontier::SavedNotice;

use super::figures::Figures;
use crate::error::Result;
use crate::record::Record;
use crate::visit::Visit;

/// What the frontier is told once a record is stored.
pub(crate) enum Debt {
    Visit(Visit),
    Notice(SavedNotice),
}

/// A [`Record`] from [`Crawler::pages`](crate::Crawler::pages), which it dereferences to.
///
/// Its host gets no other request until it is acknowledged, which must be within the frontier's
/// [lease time](polite_frontier::Builder::lease_time). One that is dropped counts as a failed try.
#[must_use = "a page that is dropped counts as a failed try"]
pub struct Page {
    record: Record,
    /// `None` once it has been paid or given back.
    debt: Option<Debt>,
    figures: Arc<Figures>,
}

impl Page {
    pub(crate) fn new(record: Record, debt: Debt, figures: &Arc<Figures>) -> Self {
        Self { record, debt: Some(debt), figures: figures.clone() }
    }

    /// Says that you have stored it. Its URL is then done and its links are queued, as one.
    ///
    /// That takes effect at the call. The future resolves once it is saved, and need not be awaited.
    pub fn acknowledge(mut self) -> BoxFuture<'static, Result<()>> {
        self.figures.count_record(&self.record);
        match self.debt.take() {
            Some(Debt::Visit(visit)) => {
                self.figures.count_harvest(&visit);
                visit.finish().map(|saved| Ok(saved?)).boxed()
            }
            Some(Debt::Notice(notice)) => notice.acknowledge().map(|saved| Ok(saved?)).boxed(),
            None => ready(Ok(())).boxed(),
        }
    }

    /// Gives it back at the cost of no try, as when your store has failed. It will come again.
    pub fn release(mut self) {
        self.debt = None;
    }
}

impl Deref for Page {
    type Target = Record;

    fn deref(&self) -> &Record {
        &self.record
    }
}

impl fmt::Debug for Page {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.record.fmt(f)
    }
}

impl Drop for Page {
    fn drop(&mut self) {
        if let Some(Debt::Visit(visit)) = self.debt.take() {
            visit.abandon();
        }
    }
}
