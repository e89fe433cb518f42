//! Making a connection: which addresses may be dialled, and by way of which proxy and TLS.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashSet;
use parking_lot::Mutex;
use polite_frontier::Blocklist;
use tokio::time::{Instant, timeout_at};
use url::{Position, Url};

use super::addresses::{is_public, names_a_private_address};
use super::connection::{Connection, Peer};
use super::dns::Dns;
use super::fault::Fault;
use super::network::{Network, Override};
use super::proxy::Proxy;
use super::proxy_variables::Proxies;
use super::tcp::{self, SilentAddresses};
use super::tls::Tls;

/// Longer time-outs are as good as this one, which a timer can hold.
pub(super) const YEAR: Duration = Duration::from_hours(365 * 24);

/// Past this many origins, HTTP/2 is tried with all again.
const MOST_HTTP1_ONLY: usize = 100_000;

pub(super) struct Dialer {
    overrides: Vec<Override>,
    proxies: Proxies,
    dns: Dns,
    tls: Tls,
    silent: SilentAddresses,
    timeout: Duration,
    /// The origins with which HTTP/2 has failed.
    http1_only: Mutex<HashSet<Box<str>>>,
}

/// Which addresses a request may go to.
#[derive(Clone, Default)]
pub(crate) struct Guard {
    pub(crate) allows_private: bool,
    pub(crate) blocklist: Option<Arc<Blocklist>>,
}

impl Guard {
    pub(super) fn blocks(&self, address: IpAddr) -> bool {
        self.blocklist.as_ref().is_some_and(|list| list.blocks_address(address))
    }
}

fn private(what: impl std::fmt::Display) -> Fault {
    Fault::Refused(format!(
        "refused: {what} is not a public address; to permit it, name it as a seed, or pass --resolve or --allow-private"
    ))
}

impl Dialer {
    pub(super) fn new(network: &Network) -> Self {
        Self {
            overrides: network.overrides.clone(),
            proxies: if network.uses_proxy { Proxies::of_environment() } else { Proxies::default() },
            dns: Dns::new(&network.name_servers),
            tls: Tls::default(),
            silent: SilentAddresses::default(),
            timeout: network.connect_timeout,
            http1_only: Mutex::default(),
        }
    }

    fn overridden(&self, host: &str, port: Option<u16>) -> Vec<IpAddr> {
        let named = |name: &str| {
            let matching =
                self.overrides.iter().filter(|it| it.host == name && port.is_none_or(|port| port == it.port));
            Some(matching.map(|it| it.address).collect::<Vec<_>>()).filter(|found| !found.is_empty())
        };
        named(host).or_else(|| named("*")).unwrap_or_default()
    }

    /// The lowest, so that a name whose addresses rotate stays in one group. A proxy's hosts are not looked up.
    pub(super) async fn address_of(&self, host: &str) -> Option<IpAddr> {
        match self.overridden(host, None).into_iter().min() {
            Some(address) => Some(address),
            None if [false, true].iter().any(|&is_tls| self.proxies.for_host(host, is_tls).is_some()) => None,
            None => self.dns.try_look_up(host).await?.into_iter().min(),
        }
    }

    /// The fault of a peer that has taken a connection and then kept us waiting in vain.
    pub(super) fn timed_out(&self, peer: &Peer, why: String) -> Fault {
        let &Peer::Host { address, has_other_addresses } = peer else { return Fault::TimedOut(why) };
        self.silent.note(address);
        if has_other_addresses { Fault::SilentAddress(why) } else { Fault::TimedOut(why) }
    }

    pub(super) fn avoid_http2(&self, origin: &str) {
        let mut origins = self.http1_only.lock();
        if origins.len() >= MOST_HTTP1_ONLY {
            origins.clear();
        }
        origins.insert(origin.into());
    }

    pub(super) fn proxies(&self) -> &Proxies {
        &self.proxies
    }

    pub(super) fn proxy_for(&self, url: &Url) -> Option<&Proxy> {
        self.proxies.for_host(url.host_str().unwrap_or_default(), url.scheme() == "https")
    }

    pub(super) async fn dial(&self, url: &Url, guard: &Guard) -> Result<Connection, Fault> {
        let (host, is_tls) = (url.host_str().unwrap_or_default(), url.scheme() == "https");
        let route = match self.proxy_for(url) {
            Some(_) if !guard.allows_private && names_a_private_address(host) => return Err(private(host)),
            Some(proxy) => Route::Proxy(proxy),
            None => self.direct_route(url, guard).await?,
        };
        if is_tls {
            self.tls.connectors()?;
        }
        let time_allowed = self.timeout.min(YEAR);
        let deadline = Instant::now() + time_allowed;
        let too_slow = || format!("timed out: no connection in {time_allowed:?}");
        let (stream, peer) = match route {
            Route::Direct { addresses, has_other_addresses } => {
                let connected = timeout_at(deadline, tcp::connect(&addresses)).await;
                let stream = connected.map_err(|_| Fault::TimedOut(too_slow()))??;
                let address = stream.peer_addr().map_err(|error| Fault::of(&error))?;
                (stream, Peer::Host { address, has_other_addresses })
            }
            Route::Proxy(proxy) if is_tls => (proxy.tunnel(url, time_allowed).await?, Peer::Tunnel),
            Route::Proxy(proxy) => {
                (proxy.connect(time_allowed).await?, Peer::Proxy { credentials: proxy.credentials() })
            }
        };
        if !is_tls {
            return Connection::over(stream, peer, false).await;
        }
        let offers_http2 = !self.http1_only.lock().contains(&url[..Position::BeforePath]);
        let handshake = timeout_at(deadline, self.tls.handshake(host, stream, offers_http2)).await;
        let stream = handshake.map_err(|_| self.timed_out(&peer, too_slow()))??;
        let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        Connection::over(stream, peer, is_http2).await
    }

    /// The addresses that are judged are the very ones that are dialled, so a second look-up cannot swap them.
    async fn direct_route(&self, url: &Url, guard: &Guard) -> Result<Route<'_>, Fault> {
        let allow_private = guard.allows_private;
        let (host, port) =
            (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        let mut addresses = self.overridden(host, Some(port));
        if addresses.is_empty() {
            if !allow_private && names_a_private_address(host) {
                return Err(private(host));
            }
            let found = self.dns.look_up(host).await?;
            addresses =
                found.iter().copied().filter(|&address| allow_private || is_public(address)).collect();
            if let (Some(address), true) = (found.first(), addresses.is_empty()) {
                return Err(private(format_args!("{host}, at {address},")));
            }
        }
        if let Some(address) = addresses.iter().find(|&&address| guard.blocks(address)) {
            return Err(Fault::Refused(format!(
                "refused: {host} is at {address}, which is on the blocklist"
            )));
        }
        let (addresses, never_silent) = self.silent.order(&addresses, port);
        Ok(Route::Direct { addresses, has_other_addresses: never_silent > 1 })
    }
}

enum Route<'a> {
    Direct { addresses: Vec<SocketAddr>, has_other_addresses: bool },
    Proxy(&'a Proxy),
}
