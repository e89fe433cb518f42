//! What one domain may have of a crawl, and the warning when it takes most.

use hashbrown::HashSet;

use crate::format::current::Kind;
use crate::scheduler::dispatch::turns::Domain;
use crate::scheduler::host::fetch::Fetch;
use crate::scheduler::host::settings::HostSettings;
use crate::scheduler::host::state::Host;
use crate::scheduler::report::Hold;
use crate::url::address::domain_of;

/// A domain is not suspected of anything with fewer hosts, or pages, than these.
const MANY_HOSTS: u32 = 100;
const MANY_PAGES: u64 = 10_000;
/// In a crawl of fewer domains, one of them is expected to have most of the pages.
const BROAD_CRAWL: usize = 10;

/// The limit that keeps a host from new pages, if its domain has had this many pages and contacted hosts.
fn limit_at(pages: u64, hosts: u32, is_contacted: bool, settings: &HostSettings) -> Option<Hold> {
    if settings.limits.pages_per_domain.is_some_and(|most| pages >= most.into()) {
        Some(Hold::DomainPageLimit)
    } else if !is_contacted && settings.limits.hosts_per_domain.is_some_and(|most| hosts >= most) {
        Some(Hold::DomainHostLimit)
    } else {
        None
    }
}

fn are_set(settings: &HostSettings) -> bool {
    settings.limits.pages_per_domain.or(settings.limits.hosts_per_domain).is_some()
}

/// The limit that keeps a host from new pages.
pub(super) fn reached<'a>(
    host: &Host,
    domain: impl FnOnce() -> &'a Domain,
    settings: &HostSettings,
) -> Option<Hold> {
    let domain = are_set(settings).then(domain)?;
    limit_at(domain.pages, domain.contacted_hosts, host.is_contacted(), settings)
}

/// The same, for any of a domain's hosts that has never been contacted.
pub(super) fn of_new_hosts(domain: &Domain, settings: &HostSettings) -> Option<Hold> {
    limit_at(domain.pages, domain.contacted_hosts, false, settings)
}

/// Whether a request counts towards a limit that the domain's requests in flight could reach by themselves.
pub(crate) fn may_be_passed(host: &Host, fetch: Fetch, domain: &Domain, settings: &HostSettings) -> bool {
    let counts = match fetch {
        _ if !are_set(settings) => false,
        Fetch::Page(lane, _) => matches!(lane.kind, Kind::Ready(_)),
        Fetch::Robots(_) => !host.is_contacted(),
        Fetch::Hop(_) | Fetch::Turn => false,
    };
    let (pages, hosts) =
        (domain.pages + u64::from(domain.in_flight), domain.contacted_hosts + domain.in_flight);
    counts && limit_at(pages, hosts, host.is_contacted(), settings).is_some()
}

/// Warns once for each domain and cause.
#[derive(Default)]
pub(super) struct TakeoverWarnings {
    of_hosts: HashSet<String>,
    of_pages: HashSet<String>,
}

impl TakeoverWarnings {
    /// For a link that has brought a new host. Seeds are not judged, since lists are often sorted by domain.
    pub(super) fn check_hosts(&mut self, host: &str, domain: &Domain, all_hosts: usize) {
        let has_most = domain.hosts >= MANY_HOSTS && domain.hosts as usize * 2 > all_hosts;
        if has_most && self.of_hosts.insert(domain_of(host).to_owned()) {
            tracing::warn!(
                "the domain {} is taking over the crawl, with {} of its {all_hosts} hosts; \
                 --max-hosts-per-domain limits that",
                domain_of(host),
                domain.hosts
            );
        }
    }

    pub(super) fn check_pages(&mut self, host: &str, domain: &Domain, all_domains: usize, all_pages: u64) {
        // Looking up a name for every page would cost more than it is worth.
        let is_due = domain.pages >= MANY_PAGES && domain.pages.is_multiple_of(1000);
        let has_most = all_domains >= BROAD_CRAWL && domain.pages * 2 > all_pages;
        if is_due && has_most && self.of_pages.insert(domain_of(host).to_owned()) {
            tracing::warn!(
                "the domain {} is taking over the crawl, with {} of its {all_pages} pages; \
                 --max-pages-per-domain limits that",
                domain_of(host),
                domain.pages
            );
        }
    }
}
