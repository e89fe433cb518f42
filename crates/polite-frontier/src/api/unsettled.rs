//! A page whose request has ended, and that its caller has yet to deal with.

use url::Url;

use super::links::{Links, Parent};
use super::request::Request;
use super::saving::Saving;
use crate::driver::handle::Handle;
use crate::format::current::Lineage;
use crate::scheduler::dispatch::leases::LeaseId;
use crate::scheduler::grant::PageGrant;
use crate::scheduler::lease_report::Report;
use crate::scheduler::reply::{Fault, Reply};

/// What is left of a lease after [`PageLease::end_request`](crate::PageLease::end_request).
///
/// Its URL counts as queued, and the stream of leases does not end while it is out. It never expires. Dropping it counts
/// as a failed try.
#[derive(Debug)]
#[must_use = "a page that is not settled is fetched again"]
pub struct Unsettled {
    pub(super) handle: Handle,
    pub(super) lease: LeaseId,
    pub(super) url: Url,
    pub(super) page: PageGrant,
    pub(super) reply: Reply,
    pub(super) lineage: Option<Lineage>,
    pub(super) is_settled: bool,
}

impl Unsettled {
    /// The URL that was fetched.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Gives the page the fate that its reply calls for, and queues its links. Both are saved as one, as by
    /// [`PageLease::finish`](crate::PageLease::finish).
    ///
    /// A host that moves to another node waits 2 seconds for this. After that it [is late](Saving::is_late).
    pub fn settle(mut self, links: impl IntoIterator<Item: Into<Request>>) -> Saving {
        let reply = std::mem::take(&mut self.reply);
        let saving = self.conclude(&reply, Links::of(links));
        if saving.is_late() {
            tracing::warn!("{} was settled after its host had left, and is not saved", self.url);
        }
        saving
    }

    /// Has the page fetched again at the cost of no try, as when your output has failed.
    pub fn release(mut self) -> Saving {
        self.conclude(&Reply::of_fault(Fault::Released), Links::of([""; 0]))
    }

    fn conclude(&mut self, reply: &Reply, links: Links) -> Saving {
        self.is_settled = true;
        let mut is_late = false;
        let receipt = self.handle.update(|state, time| {
            state.check_open()?;
            is_late = !state.scheduler.is_unsettled(self.lease);
            if !is_late {
                let parent = Parent { url: &self.url, depth: self.page.depth, lineage: self.lineage };
                links.admit_around(&parent, state, time, |state, new_links| {
                    let report = Report { new_links, ..Report::of(reply) };
                    state.scheduler.settle(self.lease, report, &self.page.rules, time.now);
                });
            }
            Ok(state.receipt())
        });
        Saving::new(receipt, &self.handle).late_if(is_late)
    }
}

impl Drop for Unsettled {
    fn drop(&mut self) {
        if !self.is_settled {
            drop(self.conclude(&Reply::of_fault(Fault::Abandoned), Links::of([""; 0])));
        }
    }
}
