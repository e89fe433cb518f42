//! Settling pages whose requests have ended earlier.

use robots_policy::{Rules, Timestamp};

use crate::scheduler::Scheduler;
use crate::scheduler::dispatch::leases::LeaseId;
use crate::scheduler::host::id::HostId;
use crate::scheduler::lease_report::Report;

impl Scheduler {
    /// Whether the page of this lease can still be settled.
    pub(crate) fn is_unsettled(&self, lease: LeaseId) -> bool {
        self.unsettled.contains(lease)
    }

    /// Gives the page of a lease its fate. It was granted under `rules`.
    pub(crate) fn settle(&mut self, lease: LeaseId, report: Report<'_>, rules: &Rules, now: Timestamp) {
        let Some(held) = self.unsettled.remove(lease) else { return };
        self.edit(held.host, now, |edit| {
            if report.reply.costs_no_try() {
                held.page.let_go(edit);
            } else {
                held.page.settle(edit, report.outcome(now, now), rules);
            }
        });
    }

    /// Has the unsettled pages of the chosen hosts fetched again, since their callers will be too late.
    pub(crate) fn let_go_of_pages(&mut self, is_chosen: impl Fn(HostId) -> bool, now: Timestamp) {
        for held in self.unsettled.remove_all_of(is_chosen) {
            self.edit(held.host, now, |edit| held.page.let_go(edit));
        }
    }
}
