//! Reporting on the hosts in memory.

use std::ops::Range;

use robots_policy::Timestamp;

use super::HostTable;
use crate::clock::Reading;
use crate::format::current::NO_HOST;
use crate::scheduler::dispatch::turns::Dispatch;
use crate::scheduler::host::id::HostId;
use crate::scheduler::host::report::{Outlook, host_report};
use crate::scheduler::hosts::census::{Block, Held};
use crate::scheduler::report::{HostReport, Stats};

impl HostTable {
    pub(crate) fn outlook(&self, id: HostId, dispatch: &Dispatch, now: Timestamp) -> Outlook {
        Outlook::of(&self.hosts[id], self.settings(), self.domain_limit(id, dispatch), now)
    }

    pub(crate) fn report(&self, id: HostId, dispatch: &Dispatch, time: Reading) -> HostReport {
        host_report(&self.hosts[id], self.settings(), self.outlook(id, dispatch, time.now), time)
    }

    pub(super) fn work_out_block(&self, ids: Range<HostId>, dispatch: &Dispatch, now: Timestamp) -> Block {
        let outlooks = self.hosts.range(ids).map(|(id, host)| (host, self.outlook(id, dispatch, now)));
        Block::of(outlooks, self.settings(), now)
    }

    /// Adds its hosts to `stats`, from the block numbered `first`, and looks at no more than `most` blocks' hosts.
    /// Returns the block to go on from, unless it has come to the end.
    pub(crate) fn add_to_stats(
        &mut self,
        first: usize,
        most: usize,
        stats: &mut Stats,
        dispatch: &Dispatch,
        now: Timestamp,
    ) -> Option<usize> {
        let mut census = std::mem::take(&mut self.census);
        let next = census.add_blocks(first, most, stats, now, |ids| self.work_out_block(ids, dispatch, now));
        self.census = census;
        if next.is_none() {
            stats.urls.add(self.census.urls());
            stats.hosts += self.hosts.len() as u64 - u64::from(self.find(NO_HOST).is_some());
            stats.saved_notices += self.census.notices();
            stats.in_flight += dispatch.leases().len() as u64;
        }
        next
    }

    /// The hosts that are held back, the paused ones first, as of the last [`add_to_stats`](Self::add_to_stats).
    pub(crate) fn held(&self, dispatch: &Dispatch, time: Reading) -> impl Iterator<Item = HostReport> {
        [Held::Paused, Held::Waiting].into_iter().flat_map(move |held| {
            let hosts = self.census.blocks_with(held).flat_map(|ids| self.hosts.range(ids));
            hosts
                .filter(move |&(id, host)| Held::of(host, self.outlook(id, dispatch, time.now)) == Some(held))
                .map(move |(id, _)| self.report(id, dispatch, time))
        })
    }
}
