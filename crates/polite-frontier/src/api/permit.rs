//! What both kinds of lease have: a URL, a time, and one way to end.

use std::fmt;
use std::sync::OnceLock;
use std::time::Duration;

use robots_policy::{Rules, Timestamp};
use url::Url;

use super::pauses::Pauses;
use crate::clock::Reading;
use crate::driver::handle::Handle;
use crate::driver::receipts::Receipt;
use crate::driver::shared::State;
use crate::error::{Error, ErrorKind, Result};
use crate::scheduler::dispatch::leases::{GRACE_OF_A_RECALL, LeaseId};
use crate::scheduler::lease_report::Report;
use crate::scheduler::reply::{Fault, Reply};
use crate::scheduler::report::DelaySource;
use crate::url::address::{Address, without_credentials};

pub(crate) struct Permit {
    handle: Handle,
    id: LeaseId,
    url: Url,
    /// It is valid until then at least.
    safe_until: Timestamp,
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
    pub(crate) fn new(
        handle: &Handle,
        id: LeaseId,
        url: Url,
        safe_until: Timestamp,
        delay: (Duration, DelaySource),
    ) -> Self {
        Self {
            handle: handle.clone(),
            id,
            url,
            safe_until,
            delay,
            pauses: OnceLock::new(),
            is_finished: false,
        }
    }

    pub(crate) fn id(&self) -> LeaseId {
        self.id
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

    pub(crate) fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub(crate) async fn expired(&self) {
        // Most requests end long before, and so never need the lock.
        if self.handle.clock.now() < self.safe_until {
            tokio::time::sleep_until(self.handle.clock.instant(self.safe_until)).await;
        }
        // In a cluster the time moves back with each renewal of the node's claim.
        while let Some(at) = self.handle.drive(|state, time| self.valid_until(state, time.now)) {
            tokio::time::sleep_until(self.handle.clock.instant(at)).await;
        }
    }

    /// When to look again, or `None` if the lease has run out.
    fn valid_until(&self, state: &State, now: Timestamp) -> Option<Timestamp> {
        let leases = state.scheduler.leases();
        let lease = leases.get(self.id)?;
        let mut until = state.scheduler.expiry(lease);
        if !lease.is_awaited {
            let from = if leases.is_recalled(self.id) { lease.started } else { now };
            until = until.min(from + GRACE_OF_A_RECALL);
        }
        (until > now).then_some(until)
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

    /// Ends the lease by `end`, which must [`report`](Self::report) the reply. That takes effect at the call, and the
    /// future resolves once it is saved.
    pub(crate) fn finish_by(mut self, reply: &Reply, end: impl FnOnce(&Self, &mut State, Reading)) -> Saving {
        let receipt = self.check_sender(reply).and_then(|()| {
            self.is_finished = true;
            self.handle.update(|state, time| {
                state.check_open()?;
                end(&self, state, time);
                Ok(state.receipt())
            })
        });
        Saving::new(receipt, &self.handle)
    }

    /// `page` has the rules that a page was granted under, and how many of its links were new.
    pub(crate) fn report(
        &self,
        state: &mut State,
        time: Reading,
        reply: &Reply,
        page: Option<(&Rules, u32)>,
    ) {
        let report = Report {
            reply,
            retry_after: reply.retry_after(|| time.to_wall(time.now)),
            answered_at: reply.made_at.map(|moment| self.handle.clock.time_of(moment)),
            rules: page.map(|(rules, _)| rules),
            new_links: page.map_or(0, |(_, new_links)| new_links),
        };
        let caused = state.scheduler.finish(self.id, self.host(), report, time.now);
        if let Some(pauses) = self.pauses.get() {
            pauses.fill(caused, time);
        }
    }

    /// For a reply with no links.
    pub(crate) fn finish(self, reply: &Reply) -> Saving {
        self.finish_by(reply, |permit, state, time| permit.report(state, time, reply, None))
    }

    pub(crate) fn release(self) -> impl Future<Output = Result<()>> + Send {
        self.finish(&Reply::of_fault(Fault::Released)).saved()
    }
}

/// A change, such as the end of a lease, on its way to the store. The handle keeps the crawl open until then.
pub(crate) struct Saving(Result<(Receipt, Handle)>);

impl Saving {
    pub(crate) fn new(receipt: Result<Receipt>, handle: &Handle) -> Self {
        Self(receipt.map(|receipt| (receipt, handle.clone())))
    }

    pub(crate) fn refused(error: Error) -> Self {
        Self(Err(error))
    }

    pub(crate) async fn saved(self) -> Result<()> {
        let (receipt, _handle) = self.0?;
        receipt.await.map(drop)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        if self.is_finished {
            return;
        }
        self.handle.update(|state, time| {
            if state.check_open().is_ok() {
                state.scheduler.finish(
                    self.id,
                    self.host(),
                    Report::of(&Reply::of_fault(Fault::Abandoned)),
                    time.now,
                );
            }
        });
    }
}
