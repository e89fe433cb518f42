//! The leases that are out. A host has at most one, and has one exactly while its place is `Leased`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use robots_policy::Timestamp;

use crate::scheduler::host::fetch::Fetch;
use crate::scheduler::host::id::HostId;
use crate::scheduler::host::pace::HANGS_AFTER;

/// A lease that the crawl does not stay alive for has this long to answer, and looks this often whether it
/// has been asked back.
pub(crate) const GRACE_OF_A_RECALL: Duration = Duration::from_secs(1);

/// Names a lease. Numbers are never reused, which makes a late `finish` harmless.
pub(crate) type LeaseId = u64;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Lease {
    pub(crate) host: HostId,
    pub(crate) started: Timestamp,
    pub(crate) expires: Timestamp,
    /// `None` for a page that has been forgotten since.
    pub(crate) fetch: Option<Fetch>,
    /// The crawl stays alive for it.
    pub(crate) is_awaited: bool,
}

#[derive(Default)]
pub(crate) struct Leases {
    /// In order of grant.
    by_id: BTreeMap<LeaseId, Lease>,
    by_expiry: BTreeSet<(Timestamp, LeaseId)>,
    last_id: LeaseId,
    /// All up to this one have been reported to hang, and the next cannot hang before this time.
    last_hanging: LeaseId,
    next_hang: Timestamp,
    /// How many of those that have been reported are still out.
    hanging: usize,
    /// Those up to this one that the crawl does not stay alive for are asked to come back.
    last_recalled: LeaseId,
    /// Those that have expired and have not been finished since. Their requests may still be going on.
    late: BTreeMap<LeaseId, HostId>,
    late_by_host: BTreeSet<(HostId, LeaseId)>,
}

impl Leases {
    /// No leases, with numbers that go on after those of `earlier`.
    pub(super) fn after(earlier: &Self) -> Self {
        Self { last_id: earlier.last_id, ..Self::default() }
    }

    pub(crate) fn len(&self) -> usize {
        self.by_id.len()
    }

    pub(crate) fn not_hanging(&self) -> usize {
        self.len() - self.hanging
    }

    /// No lease begins to hang before this time, unless none is out that could.
    pub(crate) fn next_hang(&self) -> Option<Timestamp> {
        (self.not_hanging() > 0).then_some(self.next_hang)
    }

    pub(crate) fn get(&self, id: LeaseId) -> Option<&Lease> {
        self.by_id.get(&id)
    }

    pub(crate) fn first_to_expire(&self) -> Option<(LeaseId, &Lease)> {
        let &(_, id) = self.by_expiry.first()?;
        Some((id, self.get(id)?))
    }

    /// `false` if the lease is no longer out.
    pub(super) fn renew(&mut self, id: LeaseId, expires: Timestamp) -> bool {
        let Some(lease) = self.by_id.get_mut(&id) else { return false };
        self.by_expiry.remove(&(lease.expires, id));
        lease.expires = lease.expires.max(expires);
        self.by_expiry.insert((lease.expires, id))
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Lease> {
        self.by_id.values()
    }

    pub(crate) fn is_recalled(&self, id: LeaseId) -> bool {
        id <= self.last_recalled && self.get(id).is_some_and(|lease| !lease.is_awaited)
    }

    pub(super) fn recall(&mut self) {
        self.last_recalled = self.last_id;
    }

    pub(super) fn insert(&mut self, lease: Lease) -> LeaseId {
        self.last_id += 1;
        self.by_id.insert(self.last_id, lease);
        self.by_expiry.insert((lease.expires, self.last_id));
        self.last_id
    }

    pub(super) fn remove(&mut self, id: LeaseId) -> Option<Lease> {
        if let Some(host) = self.late.remove(&id) {
            self.late_by_host.remove(&(host, id));
        }
        let lease = self.by_id.remove(&id)?;
        self.by_expiry.remove(&(lease.expires, id));
        self.hanging -= usize::from(id <= self.last_hanging);
        Some(lease)
    }

    pub(super) fn note_late(&mut self, id: LeaseId, host: HostId) {
        self.late.insert(id, host);
        self.late_by_host.insert((host, id));
    }

    /// Such a host must stay in memory, to rest again when that request ends.
    pub(crate) fn has_late_request(&self, host: HostId) -> bool {
        self.late_by_host.range((host, 0)..=(host, LeaseId::MAX)).next().is_some()
    }

    pub(super) fn forget_page(&mut self, host: HostId) {
        for lease in self.by_id.values_mut().filter(|lease| lease.host == host) {
            lease.fetch.take_if(|fetch| matches!(fetch, Fetch::Page(..)));
        }
    }

    /// The host of a lease that has begun to hang. Each is reported once.
    pub(super) fn next_hanging(&mut self, now: Timestamp) -> Option<HostId> {
        if now < self.next_hang {
            return None;
        }
        let next = self.by_id.range(self.last_hanging + 1..).next();
        self.next_hang = next.map_or(now, |(_, lease)| lease.started) + HANGS_AFTER;
        let (&id, lease) = next.filter(|_| self.next_hang <= now)?;
        (self.last_hanging, self.hanging) = (id, self.hanging + 1);
        Some(lease.host)
    }

    /// `leased` has the hosts whose place is `Leased`, in order.
    #[cfg(test)]
    pub(super) fn check_invariants(&self, leased: &[HostId]) {
        let mut hosts: Vec<HostId> = self.iter().map(|lease| lease.host).collect();
        hosts.sort_unstable();
        assert_eq!(hosts, leased, "a leased host has exactly one lease");
        assert!(self.iter().is_sorted_by_key(|lease| lease.started));
        assert_eq!(self.by_expiry, self.by_id.iter().map(|(&id, lease)| (lease.expires, id)).collect());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_lease_is_reported_once_when_it_begins_to_hang() {
        let (second, mut leases) =
            (|number| Timestamp::ZERO + Duration::from_secs(number), Leases::default());
        for (host, started) in [(7, 0), (8, 1), (9, 5)] {
            leases.insert(Lease {
                host,
                started: second(started),
                expires: Timestamp::MAX,
                fetch: None,
                is_awaited: true,
            });
        }
        let mut hanging = |now| std::iter::from_fn(|| leases.next_hanging(second(now))).collect::<Vec<_>>();
        assert_eq!([9, 11, 12, 15, 99].map(&mut hanging), [vec![], vec![7, 8], vec![], vec![9], vec![]]);
    }
}
