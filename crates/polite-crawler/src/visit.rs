//! One lease, from its request until it is finished or given back.

use futures::FutureExt;
use polite_frontier::{Lease, Reply};

use crate::budget::Claim;
use crate::harvest::Harvest;
use crate::record::Record;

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
}

impl Visit {
    pub(crate) fn new(lease: Lease, claim: Claim) -> Self {
        Self { lease: HeldLease(Some(Box::new(lease))), claim, findings: None }
    }

    /// What its request needs.
    pub(crate) fn lease_and_claim(&mut self) -> Option<(&Lease, &mut Claim)> {
        Some((self.lease.0.as_deref()?, &mut self.claim))
    }

    pub(crate) fn set_findings(&mut self, findings: Option<Findings>) {
        self.findings = findings.map(Box::new);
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
        let saved =
            self.lease.0.take().map(|lease| match (*lease, self.findings.map(|findings| *findings)) {
                (Lease::Page(lease), Some(Findings { reply, harvest, .. })) => {
                    lease.finish(reply, harvest.into_links()).left_future()
                }
                (Lease::Robots(lease), Some(Findings { reply, .. })) => {
                    lease.finish(reply).left_future().right_future()
                }
                (lease, None) => lease.release().right_future().right_future(),
            });
        async move {
            let _claim = self.claim;
            let Some(saved) = saved else { return Ok(()) };
            saved.await
        }
    }
}
