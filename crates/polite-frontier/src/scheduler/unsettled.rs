//! The pages that callers hold, to settle them later. Each goes by the number of its lease.

use std::collections::BTreeMap;

use robots_policy::Timestamp;

use super::dispatch::leases::LeaseId;
use super::host::id::HostId;
use super::host::unsettled::HeldPage;

pub(super) struct UnsettledPage {
    pub(super) host: HostId,
    pub(super) page: HeldPage,
    since: Timestamp,
}

#[derive(Default)]
pub(super) struct UnsettledPages(BTreeMap<LeaseId, UnsettledPage>);

impl UnsettledPages {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn contains(&self, lease: LeaseId) -> bool {
        self.0.contains_key(&lease)
    }

    pub(super) fn insert(&mut self, lease: LeaseId, host: HostId, page: HeldPage, now: Timestamp) {
        self.0.insert(lease, UnsettledPage { host, page, since: now });
    }

    pub(super) fn remove(&mut self, lease: LeaseId) -> Option<UnsettledPage> {
        self.0.remove(&lease)
    }

    pub(super) fn remove_all_of(&mut self, is_chosen: impl Fn(HostId) -> bool) -> Vec<UnsettledPage> {
        self.0.extract_if(.., |_, page| is_chosen(page.host)).map(|(_, page)| page).collect()
    }

    /// For a host whose lanes are gone.
    pub(super) fn forget(&mut self, host: HostId) {
        self.0.retain(|_, page| page.host != host);
    }

    /// The hosts of the pages whose requests have ended after this time.
    pub(super) fn hosts_since(&self, time: Timestamp) -> impl Iterator<Item = HostId> {
        self.0.values().filter(move |page| page.since > time).map(|page| page.host)
    }
}
