//! What both kinds of lease have: a URL, a time, and one way to end.

use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use robots_policy::Timestamp;
use url::Url;

use super::pauses::Pauses;
use super::saving::Saving;
use crate::clock::Reading;
use crate::driver::borrowing::Loan;
use crate::driver::handle::Handle;
use crate::driver::shared::State;
use crate::error::{Error, ErrorKind, Result};
use crate::scheduler::dispatch::leases::{GRACE_OF_A_RECALL, LeaseId};
use crate::scheduler::lease_report::Report;
use crate::scheduler::reply::{Fault, Reply};
use crate::scheduler::report::DelaySource;
use crate::scheduler::turns::letters::LoanReply;
use crate::url::address::{Address, without_credentials};

/// Who has granted a lease.
pub(crate) enum Grantor {
    /// This node. The lease is valid until `safe_until` at least.
    Own { id: LeaseId, safe_until: Timestamp },
    /// Another node, whose answer came at `started`.
    Lender { loan: Box<Loan>, started: Timestamp },
}

pub(crate) struct Permit {
    handle: Handle,
    grantor: Grantor,
    url: Url,
    delay: (Duration, DelaySource),
    /// Set once the caller has asked for them.
    pauses: OnceLock<Pauses>,
    is_finished: bool,
}

impl fmt::Debug for Permit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.as_str().fmt(f)
    }
}

impl Permit {
    pub(crate) fn new(handle: &Handle, grantor: Grantor, url: Url, delay: (Duration, DelaySource)) -> Self {
        Self { handle: handle.clone(), grantor, url, delay, pauses: OnceLock::new(), is_finished: false }
    }

    /// `None` if another node has lent it.
    pub(crate) fn id(&self) -> Option<LeaseId> {
        if let Grantor::Own { id, .. } = self.grantor { Some(id) } else { None }
    }

    pub(crate) fn url(&self) -> &Url {
        &self.url
    }

    pub(crate) fn delay(&self) -> (Duration, DelaySource) {
        self.delay
    }

    pub(crate) fn pauses(&self) -> Pauses {
        self.pauses.get_or_init(Pauses::default).clone()
    }

    pub(crate) fn handle(&self) -> &Handle {
        &self.handle
    }

    #[cfg(feature = "signing")]
    pub(crate) fn signature_headers(&self) -> http::HeaderMap {
        self.handle.signer.get().map(|signer| signer.headers(&self.url)).unwrap_or_default()
    }

    pub(crate) fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub(crate) async fn expired(&self) {
        // Most requests end long before, and so never need the lock.
        if let Grantor::Own { safe_until, .. } = self.grantor
            && self.handle.clock.now() < safe_until
        {
            tokio::time::sleep_until(self.handle.clock.instant(safe_until)).await;
        }
        // The time moves back with each renewal, of the lease or of the node's claim.
        while let Some(at) = self.handle.drive(|state, time| self.valid_until(state, time.now)) {
            tokio::time::sleep_until(self.handle.clock.instant(at)).await;
        }
    }

    /// When to look again, or `None` if the lease has run out.
    fn valid_until(&self, state: &State, now: Timestamp) -> Option<Timestamp> {
        let until = match self.grantor {
            Grantor::Lender { ref loan, .. } => loan.valid_until(),
            Grantor::Own { id, .. } => {
                let leases = state.scheduler.leases();
                let lease = leases.get(id)?;
                let recalled_from = if leases.is_recalled(id) { lease.started } else { now };
                let recall =
                    if lease.is_awaited { Timestamp::MAX } else { recalled_from + GRACE_OF_A_RECALL };
                state.scheduler.expiry(lease).min(recall)
            }
        };
        (until > now).then_some(until)
    }

    pub(crate) fn has_run_out(&self) -> bool {
        self.valid_until(&self.handle.lock(), self.handle.clock.now()).is_none()
    }

    pub(crate) fn renew(&self, length: Duration) -> bool {
        self.handle.drive(|state, time| match &self.grantor {
            _ if state.check_open().is_err() => false,
            Grantor::Own { id, .. } => state.scheduler.renew_lease(*id, length, time.now),
            Grantor::Lender { loan, .. } => {
                loan.renew(state, length, time.now);
                loan.valid_until() > time.now
            }
        })
    }

    /// Whether what is reported now would no longer count for its URL.
    pub(crate) fn is_late(&self, state: &State, now: Timestamp) -> bool {
        match &self.grantor {
            Grantor::Own { id, .. } => state.scheduler.leases().get(*id).is_none(),
            Grantor::Lender { loan, .. } => loan.valid_until() <= now,
        }
    }

    fn check_sender(&self, reply: &Reply) -> Result<()> {
        let Some(sender) = reply.url.as_deref().filter(|&sender| sender != self.url.as_str()) else {
            return Ok(());
        };
        if Address::parse(sender) == Address::of(&self.url) {
            return Ok(());
        }
        let (leased, sender) = (&self.url, without_credentials(sender));
        let why = format_args!(
            "the lease for {leased} was answered by {sender}: the client followed a redirect, unchecked by \
             robots.txt and unpaced; turn its redirects off, and queue the target with `PageLease::redirect`"
        );
        Err(Error::new(ErrorKind::FollowedRedirect, why))
    }

    /// Ends the lease by `end`, which must [`report`](Self::report) the reply. That takes effect at the call.
    pub(crate) fn finish_by(
        mut self,
        reply: &Reply,
        end: impl FnOnce(&mut Self, &mut State, Reading),
    ) -> Saving {
        let (handle, mut is_late) = (self.handle.clone(), false);
        let receipt = self.check_sender(reply).and_then(|()| {
            self.is_finished = true;
            handle.update(|state, time| {
                state.check_open()?;
                is_late = self.is_late(state, time.now);
                end(&mut self, state, time);
                Ok(state.receipt())
            })
        });
        if is_late && reply.status.is_some() {
            tracing::warn!(
                "the answer for {} came after its lease had run out, and is not saved; renew a lease that needs longer",
                self.url
            );
        }
        Saving::new(receipt, &handle).late_if(is_late)
    }

    /// Of `report`, only the reply and what concerns a page need to be filled in.
    pub(crate) fn report(&mut self, state: &mut State, time: Reading, report: Report<'_>) {
        let reply = report.reply;
        let report = Report {
            retry_after: reply.retry_after(|| time.to_wall(time.now)),
            answered_at: reply.made_at.map(|moment| self.handle.clock.time_of(moment)),
            ..report
        };
        match &mut self.grantor {
            Grantor::Lender { loan, started } => {
                let took = report.outcome(*started, time.now).took;
                loan.end(state, Some(LoanReply::new(reply, report.retry_after, took)));
            }
            &mut Grantor::Own { id, .. } => {
                let caused = state.scheduler.finish(id, self.host(), report, time.now);
                if let Some(pauses) = self.pauses.get() {
                    pauses.fill(caused, time);
                }
            }
        }
    }

    /// For a reply with no links.
    pub(crate) fn finish(self, reply: &Reply) -> Saving {
        self.finish_by(reply, |permit, state, time| permit.report(state, time, Report::of(reply)))
    }

    pub(crate) fn release(self) -> Saving {
        self.finish(&Reply::of_fault(Fault::Released))
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if self.is_finished {
            return;
        }
        self.handle.clone().update(|state, time| {
            if state.check_open().is_ok() {
                self.report(state, time, Report::of(&Reply::of_fault(Fault::Abandoned)));
            }
        });
    }
}
