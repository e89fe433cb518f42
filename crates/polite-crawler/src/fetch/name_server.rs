//! Asking one DNS server about one whole name, and finding out whether that server works.
//!
//! hickory keeps each answer, and each "no such name", for as long as its TTL says. A look-up ends when its
//! future is dropped.

use std::net::IpAddr;
use std::time::Duration;

use hickory_resolver::TokioResolver;
use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig, ResolverOpts};
use hickory_resolver::lookup::Lookup;
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::net::{DnsError, NetError};
use hickory_resolver::proto::rr::{Name, RecordType};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

/// Each name has two, for IPv4 and IPv6.
const CACHED_ANSWERS: u64 = 100_000;
/// The frontier asks for a host's address just before it is dialled, and one answer should serve both.
const SHORTEST_TTL: Duration = Duration::from_secs(1);
const LONGEST_NEGATIVE_TTL: Duration = Duration::from_hours(1);
/// A probe asks for something that a working server has in its cache.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const PROBE_LASTS: Duration = Duration::from_millis(500);
/// A server that has failed a probe counts as down for this long, so that not every look-up waits for it.
const DOWN_FOR: Duration = Duration::from_secs(30);

pub(super) enum Failure {
    /// The server says that the name has no address.
    NoSuchName,
    /// It says that it has failed, or will not answer.
    Declined(String),
    /// It says nothing.
    Silent(String),
}

pub(super) struct NameServer {
    caching: TokioResolver,
    for_probes: TokioResolver,
    /// The last name that had an address. A server that serves only some zones is probed with it.
    known_name: Mutex<Option<Name>>,
    /// When the last probe ended, and whether the server worked.
    last_probe: Mutex<Option<(Instant, bool)>>,
    probing: tokio::sync::Mutex<()>,
}

pub(super) fn addresses_in(lookup: &Lookup) -> impl Iterator<Item = IpAddr> {
    lookup.answers().iter().filter_map(|record| record.data.ip_addr())
}

impl NameServer {
    pub(super) fn new(server: NameServerConfig, mut options: ResolverOpts) -> Result<Self, NetError> {
        options.use_hosts_file = ResolveHosts::Never;
        // hickory sends a query again within its time-out. Further tries are the caller's, with a probe between.
        options.attempts = 0;
        options.max_active_requests = 1024;
        options.positive_min_ttl = Some(SHORTEST_TTL);
        options.negative_min_ttl = Some(SHORTEST_TTL);
        options.negative_max_ttl = Some(LONGEST_NEGATIVE_TTL);
        let build = |cache_size| {
            let (config, mut options) =
                (ResolverConfig::from_name_servers(vec![server.clone()]), options.clone());
            options.cache_size = cache_size;
            TokioResolver::builder_with_config(config, TokioRuntimeProvider::default())
                .with_options(options)
                .build()
        };
        Ok(Self {
            caching: build(CACHED_ANSWERS)?,
            for_probes: build(0)?,
            known_name: Mutex::default(),
            last_probe: Mutex::default(),
            probing: Default::default(),
        })
    }

    pub(super) async fn ask(&self, name: &Name, kind: RecordType) -> Result<Vec<IpAddr>, Failure> {
        let asking = timeout(self.caching.options().timeout, self.caching.lookup(name.clone(), kind));
        let addresses: Vec<_> = match asking.await.unwrap_or(Err(NetError::Timeout)) {
            Ok(lookup) => addresses_in(&lookup).collect(),
            Err(error) if error.is_no_records_found() => Vec::new(),
            Err(error @ NetError::Dns(DnsError::ResponseCode(_))) => {
                return Err(Failure::Declined(error.to_string()));
            }
            Err(error) => return Err(Failure::Silent(error.to_string())),
        };
        if addresses.is_empty() {
            return Err(Failure::NoSuchName);
        }
        // Special names such as `localhost` are answered without a server.
        if !name.is_localhost() {
            *self.known_name.lock() = Some(name.clone());
        }
        Ok(addresses)
    }

    /// What a probe has found within this time, if one has ended.
    fn worked_within(&self, time: Duration) -> Option<bool> {
        self.last_probe.lock().filter(|(ended, _)| ended.elapsed() < time).map(|(_, works)| works)
    }

    pub(super) fn is_down(&self) -> bool {
        self.worked_within(DOWN_FOR) == Some(false)
    }

    /// Asks for the root's servers, and for a name that has been answered before. All who wait share one probe.
    pub(super) async fn probe(&self) -> bool {
        let _alone = self.probing.lock().await;
        if let Some(works) = self.worked_within(PROBE_LASTS) {
            return works;
        }
        let known = self.known_name.lock().clone().map(|name| (name, RecordType::A));
        let probes = [(Name::root(), RecordType::NS)].into_iter().chain(known).map(|(name, kind)| {
            Box::pin(async move {
                match self.for_probes.lookup(name, kind).await {
                    Err(error) if !error.is_no_records_found() => Err(()),
                    _ => Ok(()),
                }
            })
        });
        let works =
            timeout(PROBE_TIMEOUT, futures::future::select_ok(probes)).await.is_ok_and(|first| first.is_ok());
        *self.last_probe.lock() = Some((Instant::now(), works));
        works
    }
}
