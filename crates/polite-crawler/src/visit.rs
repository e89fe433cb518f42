//! One lease, from its request until it is finished or given back.
//!
//! A [`visitor::Visitor`] fetches its URL, and reads the answer into a record and links.

pub(crate) mod fetcher;
pub(crate) mod harvest;
pub(crate) mod hooks;
pub(crate) mod keeper;
pub(crate) mod named_sitemaps;
pub(crate) mod page_reader;
pub(crate) mod readers;
pub(crate) mod request_reporter;
pub(crate) mod reservations;
pub(crate) mod visitor;
pub(crate) mod workers;

use std::sync::Arc;

use futures::FutureExt;
use polite_frontier::{Lease, Reply};

use crate::fetch::budget::Claim;
use crate::record::Record;
use crate::visit::harvest::Harvest;
use crate::visit::request_reporter::Unreported;

/// A lease that is given back if it is dropped, since whatever dropped it is no fault of its URL.
struct HeldLease(Option<Box<Lease>>);

impl Drop for HeldLease {
    fn drop(&mut self) {
        // A page that makes us panic does use up its tries, or it would stop every run.
        if let Some(lease) = self.0.take().filter(|_| !std::thread::panicking()) {
            drop(lease.release());
        }
    }
}

/// What came of a lease's request.
pub(crate) struct Findings {
    pub(crate) reply: Reply,
    /// `None` if there is nothing to tell yet.
    pub(crate) record: Option<Record>,
    pub(crate) harvest: Harvest,
}

impl Findings {
    pub(crate) fn new(reply: Reply, record: Option<Record>) -> Self {
        Self { reply, record, harvest: Harvest::default() }
    }
}

/// Its large parts are boxed, since it is moved from task to task.
pub(crate) struct Visit {
    lease: HeldLease,
    /// Holds the memory of its body and links.
    claim: Claim,
    /// `None` until its request has ended, and for good if the run was stopped first.
    findings: Option<Box<Findings>>,
    /// Its request, if that waits to be reported with the pauses that it causes.
    report: Option<Unreported>,
    _cohort: Cohort,
}

/// Shared by the visits that began under one revision of the scope, until each is saved or dropped.
pub(crate) type Cohort = Arc<()>;

impl Visit {
    pub(crate) fn new(lease: Lease, claim: Claim, cohort: Cohort) -> Self {
        Self { lease: HeldLease(Some(Box::new(lease))), claim, findings: None, report: None, _cohort: cohort }
    }

    /// What its request needs.
    pub(crate) fn lease_and_claim(&mut self) -> Option<(&Lease, &mut Claim)> {
        Some((self.lease.0.as_deref()?, &mut self.claim))
    }

    pub(crate) fn set_findings(&mut self, findings: Findings, report: Option<Unreported>) {
        (self.findings, self.report) = (Some(Box::new(findings)), report);
    }

    pub(crate) fn is_page(&self) -> bool {
        matches!(self.lease.0.as_deref(), Some(Lease::Page(_)))
    }

    pub(crate) fn findings(&self) -> Option<&Findings> {
        self.findings.as_deref()
    }

    pub(crate) fn take_record(&mut self) -> Option<Record> {
        self.findings.as_mut()?.record.take()
    }

    /// Drops the lease, which costs its URL a try.
    pub(crate) fn abandon(mut self) {
        self.lease.0 = None;
    }

    /// Finishes the lease at the call, or gives it back. The links count as memory until they are saved.
    pub(crate) fn finish(mut self) -> impl Future<Output = Result<(), polite_frontier::Error>> {
        self.claim.settle(self.findings.as_ref().map_or(0, |findings| findings.harvest.memory()));
        let (lease, findings) = (self.lease.0.take(), self.findings.take());
        let finish = || {
            lease.map(|lease| match (*lease, findings.map(|findings| *findings)) {
                (Lease::Page(lease), Some(Findings { reply, harvest, .. })) => {
                    lease.finish(reply, harvest.into_links()).left_future()
                }
                (Lease::Robots(lease), Some(Findings { reply, .. })) => {
                    lease.finish(reply).left_future().right_future()
                }
                (lease, None) => lease.release().right_future().right_future(),
            })
        };
        let saved = match self.report.take() {
            Some(report) => report.report_after(finish),
            None => finish(),
        };
        async move {
            let _claim_and_cohort = self;
            let Some(saved) = saved else { return Ok(()) };
            saved.await
        }
    }
}
