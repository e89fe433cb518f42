//! Looking up names as glibc does, and telling a name that fails from a resolver that does.
//!
//! hickory would race the servers, of which only the first may know an intranet's names. It would also report only
//! what came of the last search suffix. So the order of both is kept here.

use std::net::{IpAddr, SocketAddr};
use std::pin::pin;
use std::time::Duration;

use futures::future::{Either, join_all, select};
use hickory_resolver::config::{NameServerConfig, ResolverConfig, ResolverOpts};
use hickory_resolver::net::NetError;
use hickory_resolver::proto::op::Query;
use hickory_resolver::proto::rr::{Name, RecordType};
use hickory_resolver::{Hosts, system_conf};
use tokio::time::timeout;

use super::addresses::literal;
use super::fault::Fault;
use super::name_server::{Failure, NameServer, addresses_in};

/// Once one family's addresses have come, the other's have this long. Some servers never answer for IPv6.
const FOR_THE_OTHER_FAMILY: Duration = Duration::from_millis(200);

pub(super) struct Dns {
    hosts_file: Hosts,
    /// Or why there is none.
    resolver: Result<Resolver, String>,
}

struct Resolver {
    servers: Vec<NameServer>,
    suffixes: Vec<Name>,
    /// A name with fewer dots is tried with the suffixes first.
    least_dots: usize,
}

impl Dns {
    /// With no `servers`, it asks the system's.
    pub(super) fn new(servers: &[SocketAddr]) -> Self {
        let resolver = Resolver::of_servers(servers).map_err(|error| {
            format!("the system's DNS settings cannot be read: {error}; name a server with --dns")
        });
        Self { hosts_file: Hosts::from_system().unwrap_or_default(), resolver }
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
            None => self.resolver.as_ref().ok()?.ask(&Name::from_str_relaxed(host).ok()?).await.ok(),
        }
    }

    /// A name is blamed only if it fails twice while the resolver answers other questions.
    pub(super) async fn look_up(&self, host: &str) -> Result<Vec<IpAddr>, Fault> {
        if let Some(addresses) = self.known(host) {
            return Ok(addresses);
        }
        let resolver = self.resolver.as_ref().map_err(|why| Fault::Ours(why.clone()))?;
        let name =
            Name::from_str_relaxed(host).map_err(|error| Fault::Passing(format!("DNS failed: {error}")))?;
        let mut cause = String::new();
        for _ in 0..2 {
            match resolver.ask(&name).await {
                Ok(addresses) => return Ok(addresses),
                Err(Failure::NoSuchName) => {
                    return Err(Fault::Passing("DNS failed: the name has no address".into()));
                }
                Err(Failure::Declined(why) | Failure::Silent(why)) => cause = why,
            }
            if !resolver.is_working().await {
                return Err(Fault::Ours(format!("the DNS resolver is not working: {cause}")));
            }
        }
        Err(Fault::Passing(format!("DNS failed: {cause}")))
    }
}

impl Resolver {
    fn of_servers(servers: &[SocketAddr]) -> Result<Self, NetError> {
        let (config, options) = match servers {
            [] => system_conf::read_system_conf()?,
            _ => (
                ResolverConfig::from_name_servers(servers.iter().map(server_at).collect()),
                ResolverOpts::default(),
            ),
        };
        Self::new(config, &options)
    }

    fn new(config: ResolverConfig, options: &ResolverOpts) -> Result<Self, NetError> {
        let (domain, search, servers) = config.into_parts();
        let servers = servers.into_iter().map(|server| NameServer::new(server, options.clone()));
        Ok(Self {
            servers: servers.collect::<Result<_, _>>()?,
            suffixes: if search.is_empty() { domain.into_iter().collect() } else { search },
            least_dots: options.ndots,
        })
    }

    /// Tries a name by itself and with each suffix. A server's failure is never taken for "no such name".
    async fn ask(&self, name: &Name) -> Result<Vec<IpAddr>, Failure> {
        let mut names: Vec<_> =
            self.suffixes.iter().filter_map(|it| name.clone().append_domain(it).ok()).collect();
        let is_first_by_itself = usize::from(name.num_labels()) > self.least_dots || name.is_localhost();
        let mut by_itself = name.clone();
        by_itself.set_fqdn(true);
        names.insert(if is_first_by_itself { 0 } else { names.len() }, by_itself);
        let mut failures = Vec::new();
        for name in &names {
            match self.ask_for_both_families(name).await {
                Err(failure @ (Failure::NoSuchName | Failure::Declined(_))) => failures.push(failure),
                ended => return ended,
            }
        }
        failures.truncate(if is_first_by_itself { 1 } else { names.len() });
        Err(failures.into_iter().find(|it| matches!(it, Failure::Declined(_))).unwrap_or(Failure::NoSuchName))
    }

    /// IPv4 addresses come first.
    async fn ask_for_both_families(&self, name: &Name) -> Result<Vec<IpAddr>, Failure> {
        let [v4, v6] = [RecordType::A, RecordType::AAAA].map(|kind| self.ask_in_order(name, kind));
        let (v4, v6) = (pin!(v4), pin!(v6));
        let (Either::Left((first, other)) | Either::Right((first, other))) = select(v4, v6).await;
        let second = match first {
            Ok(_) => timeout(FOR_THE_OTHER_FAMILY, other).await.unwrap_or(Err(Failure::NoSuchName)),
            Err(_) => other.await,
        };
        let mut addresses = match (first, second) {
            (Ok(first), Ok(second)) => [first, second].concat(),
            (Ok(addresses), Err(_)) | (Err(_), Ok(addresses)) => addresses,
            (Err(Failure::NoSuchName), Err(failure)) | (Err(failure), _) => return Err(failure),
        };
        addresses.sort_by_key(IpAddr::is_ipv6);
        Ok(addresses)
    }

    /// The next server is asked only if one has failed. Those that are down come last.
    async fn ask_in_order(&self, name: &Name, kind: RecordType) -> Result<Vec<IpAddr>, Failure> {
        let mut servers: Vec<_> = self.servers.iter().collect();
        servers.sort_by_cached_key(|server| server.is_down());
        let mut failure = Failure::NoSuchName;
        for (place, server) in servers.iter().enumerate() {
            failure = match server.ask(name, kind).await {
                Err(failure @ (Failure::Declined(_) | Failure::Silent(_))) => failure,
                answered => return answered,
            };
            if matches!(failure, Failure::Silent(_)) && place + 1 < servers.len() {
                server.probe().await;
            }
        }
        Err(failure)
    }

    async fn is_working(&self) -> bool {
        join_all(self.servers.iter().map(NameServer::probe)).await.contains(&true)
    }
}

fn server_at(address: &SocketAddr) -> NameServerConfig {
    let mut config = NameServerConfig::udp_and_tcp(address.ip());
    config.connections.iter_mut().for_each(|connection| connection.port = address.port());
    config
}

#[cfg(test)]
mod tests {
    use hickory_resolver::proto::op::{Message, ResponseCode};
    use tokio::net::UdpSocket;

    use super::*;

    /// Looks a name up with one search suffix, at a server that gives each name the code that `code_of` says.
    async fn fault(host: &str, code_of: fn(&str) -> ResponseCode) -> Fault {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let (suffix, server) = ("corp.test".parse().unwrap(), server_at(&socket.local_addr().unwrap()));
        tokio::spawn(async move {
            let mut bytes = [0; 1500];
            while let Ok((length, client)) = socket.recv_from(&mut bytes).await {
                let mut answer = Message::from_vec(&bytes[..length]).unwrap().into_response();
                answer.metadata.response_code = code_of(&answer.queries[0].name().to_string());
                socket.send_to(&answer.to_vec().unwrap(), client).await.unwrap();
            }
        });
        let config = ResolverConfig::from_parts(None, vec![suffix], vec![server]);
        let resolver = Ok(Resolver::new(config, &ResolverOpts::default()).unwrap());
        Dns { hosts_file: Hosts::default(), resolver }.look_up(host).await.unwrap_err()
    }

    #[tokio::test]
    async fn a_suffix_that_does_not_exist_hides_no_failure_of_the_resolver() {
        let knows_only_its_own_zone = |name: &str| {
            if name.ends_with("corp.test.") { ResponseCode::NXDomain } else { ResponseCode::ServFail }
        };
        for host in ["site.test", "intranet"] {
            assert!(matches!(fault(host, knows_only_its_own_zone).await, Fault::Ours(_)), "{host}");
            assert!(matches!(fault(host, |_| ResponseCode::NXDomain).await, Fault::Passing(_)), "{host}");
        }
    }
}
