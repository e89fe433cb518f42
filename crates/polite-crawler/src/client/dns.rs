//! Looking up names, and telling a name that fails from a resolver that does.
//!
//! hickory keeps each answer, and each "no such name", for as long as its TTL says. A look-up ends when its
//! future is dropped.

use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, select};
use hickory_resolver::config::{NameServerConfig, ResolveHosts, ResolverConfig, ResolverOpts};
use hickory_resolver::lookup::Lookup;
use hickory_resolver::net::NetError;
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::op::Query;
use hickory_resolver::proto::rr::{Name, RecordType};
use hickory_resolver::{Hosts, TokioResolver, system_conf};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::addresses::literal;
use super::fault::Fault;

/// Each name has two, for IPv4 and IPv6.
const CACHED_ANSWERS: u64 = 100_000;
/// The frontier asks for a host's address just before it is dialled, and one answer should serve both.
const SHORTEST_TTL: Duration = Duration::from_secs(1);
const LONGEST_NEGATIVE_TTL: Duration = Duration::from_hours(1);
/// Once one family's addresses have come, the other's have this long. Some servers never answer for IPv6.
const FOR_THE_OTHER_FAMILY: Duration = Duration::from_millis(200);
/// A probe asks for something that a working resolver has in its cache.
const PROBE_TIMEOUT: Duration = Duration::from_secs(2);
const PROBE_LASTS: Duration = Duration::from_millis(500);

enum Failure {
    /// The resolver says that the name has no address.
    NoSuchName,
    /// It says nothing, or that it has failed.
    NoAnswer(String),
}

pub(super) struct Dns {
    hosts_file: Hosts,
    /// Or why there is none.
    resolvers: Result<Resolvers, String>,
}

struct Resolvers {
    caching: TokioResolver,
    for_probes: TokioResolver,
    /// The last name that had an address. A resolver that serves only some zones is probed with it.
    known_name: Mutex<Option<Name>>,
    /// When the last probe ended, and whether the resolver worked.
    last_probe: tokio::sync::Mutex<Option<(Instant, bool)>>,
}

fn addresses_in(lookup: &Lookup) -> impl Iterator<Item = IpAddr> {
    lookup.answers().iter().filter_map(|record| record.data.ip_addr())
}

impl Dns {
    /// With no `servers`, it asks the system's.
    pub(super) fn new(servers: &[SocketAddr]) -> Self {
        let resolvers = Resolvers::new(servers).map_err(|error| {
            format!("the system's DNS settings cannot be read: {error}; name a server with --dns")
        });
        Self { hosts_file: Hosts::from_system().unwrap_or_default(), resolvers }
    }

    /// The addresses that need no server: a literal one, or those in the hosts file.
    fn known(&self, host: &str) -> Option<Vec<IpAddr>> {
        if let Some(address) = literal(host) {
            return Some(vec![address]);
        }
        let name = Name::from_str_relaxed(host).ok()?;
        let listed = [RecordType::A, RecordType::AAAA]
            .map(|kind| self.hosts_file.lookup_static_host(&Query::query(name.clone(), kind)));
        Some(listed.iter().flatten().flat_map(addresses_in).collect::<Vec<_>>())
            .filter(|found| !found.is_empty())
    }

    /// Asks once, and does not look into a failure.
    pub(super) async fn try_look_up(&self, host: &str) -> Option<Vec<IpAddr>> {
        match self.known(host) {
            Some(addresses) => Some(addresses),
            None => self.resolvers.as_ref().ok()?.ask(&Name::from_str_relaxed(host).ok()?).await.ok(),
        }
    }

    /// A name is blamed only if it fails twice while the resolver answers other questions.
    pub(super) async fn look_up(&self, host: &str) -> Result<Vec<IpAddr>, Fault> {
        if let Some(addresses) = self.known(host) {
            return Ok(addresses);
        }
        let resolvers = self.resolvers.as_ref().map_err(|why| Fault::Ours(why.clone()))?;
        let name =
            Name::from_str_relaxed(host).map_err(|error| Fault::Passing(format!("DNS failed: {error}")))?;
        let mut cause = String::new();
        for _ in 0..2 {
            match resolvers.ask(&name).await {
                Ok(addresses) => return Ok(addresses),
                Err(Failure::NoSuchName) => {
                    return Err(Fault::Passing("DNS failed: the name has no address".into()));
                }
                Err(Failure::NoAnswer(why)) => cause = why,
            }
            if !resolvers.is_working().await {
                return Err(Fault::Ours(format!("the DNS resolver is not working: {cause}")));
            }
        }
        Err(Fault::Passing(format!("DNS failed: {cause}")))
    }
}

impl Resolvers {
    fn new(servers: &[SocketAddr]) -> Result<Self, NetError> {
        let server = |address: &SocketAddr| {
            let mut config = NameServerConfig::udp_and_tcp(address.ip());
            config.connections.iter_mut().for_each(|connection| connection.port = address.port());
            config
        };
        let (config, mut options) = match servers {
            [] => system_conf::read_system_conf()?,
            _ => (
                ResolverConfig::from_name_servers(servers.iter().map(server).collect()),
                ResolverOpts::default(),
            ),
        };
        options.use_hosts_file = ResolveHosts::Never;
        // hickory sends a query again within its time-out. Further tries are made here, with a probe between.
        options.attempts = 0;
        options.max_active_requests = 1024;
        options.positive_min_ttl = Some(SHORTEST_TTL);
        options.negative_min_ttl = Some(SHORTEST_TTL);
        options.negative_max_ttl = Some(LONGEST_NEGATIVE_TTL);
        let build = |cache_size| {
            let mut options = options.clone();
            options.cache_size = cache_size;
            TokioResolver::builder_with_config(config.clone(), TokioRuntimeProvider::default())
                .with_options(options)
                .build()
        };
        Ok(Self {
            caching: build(CACHED_ANSWERS)?,
            for_probes: build(0)?,
            known_name: Mutex::default(),
            last_probe: Default::default(),
        })
    }

    /// IPv4 addresses come first.
    async fn ask(&self, name: &Name) -> Result<Vec<IpAddr>, Failure> {
        let [v4, v6] = [RecordType::A, RecordType::AAAA].map(|kind| self.ask_for(name, kind));
        let (v4, v6) = (pin!(v4), pin!(v6));
        let (Either::Left((first, other)) | Either::Right((first, other))) = select(v4, v6).await;
        let second = match first {
            Ok(_) => timeout(FOR_THE_OTHER_FAMILY, other).await.unwrap_or(Err(Failure::NoSuchName)),
            Err(_) => other.await,
        };
        let mut addresses = match (first, second) {
            (Ok(first), Ok(second)) => [first, second].concat(),
            (Ok(addresses), Err(_)) | (Err(_), Ok(addresses)) => addresses,
            (Err(failure @ Failure::NoAnswer(_)), _) | (_, Err(failure)) => return Err(failure),
        };
        addresses.sort_by_key(IpAddr::is_ipv6);
        // Special names such as `localhost` are answered without a server.
        if !name.is_localhost() {
            *self.known_name.lock() = Some(name.clone());
        }
        Ok(addresses)
    }

    async fn ask_for(&self, name: &Name, kind: RecordType) -> Result<Vec<IpAddr>, Failure> {
        let limit = self.caching.options().timeout;
        match timeout(limit, self.caching.lookup(name.clone(), kind)).await.unwrap_or(Err(NetError::Timeout))
        {
            Ok(lookup) => Some(addresses_in(&lookup).collect::<Vec<_>>())
                .filter(|it| !it.is_empty())
                .ok_or(Failure::NoSuchName),
            Err(error) if error.is_no_records_found() => Err(Failure::NoSuchName),
            Err(error) => Err(Failure::NoAnswer(error.to_string())),
        }
    }

    /// Asks for the root's servers, and for a name that has been answered before. All who wait share one probe.
    async fn is_working(&self) -> bool {
        let mut last_probe = self.last_probe.lock().await;
        if let Some((_, works)) = last_probe.filter(|(ended, _)| ended.elapsed() < PROBE_LASTS) {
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
        *last_probe = Some((Instant::now(), works));
        works
    }
}
