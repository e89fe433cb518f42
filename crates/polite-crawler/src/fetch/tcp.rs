//! Connecting to whichever of a host's addresses answers, much as RFC 8305 describes.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use hashbrown::HashSet;
use parking_lot::Mutex;
use tokio::net::TcpStream;

use super::fault::Fault;

/// The next address is tried beside the last after this long.
const HEAD_START: Duration = Duration::from_millis(250);
/// A name may list hundreds of addresses, and each attempt holds a socket.
const MOST_ATTEMPTS: usize = 8;
const MOST_REMEMBERED: usize = 50_000;

/// The addresses that took a connection and then said nothing. They are tried last.
#[derive(Default)]
pub(super) struct SilentAddresses(Mutex<HashSet<SocketAddr>>);

impl SilentAddresses {
    pub(super) fn note(&self, address: SocketAddr) {
        let mut silent = self.0.lock();
        if silent.len() >= MOST_REMEMBERED {
            silent.clear();
        }
        silent.insert(address);
    }

    /// The order in which to try them: the families take turns, and silent addresses go last. Also returns
    /// how many have not been silent.
    pub(super) fn order(&self, addresses: &[IpAddr], port: u16) -> (Vec<SocketAddr>, usize) {
        let silent = self.0.lock();
        let (mut ranked, mut seen_of_family) = (Vec::with_capacity(addresses.len()), [0, 0]);
        for &address in addresses {
            let (address, seen) =
                (SocketAddr::new(address, port), &mut seen_of_family[usize::from(address.is_ipv6())]);
            ranked.push(((silent.contains(&address), *seen), address));
            *seen += 1;
        }
        ranked.sort_by_key(|&(rank, _)| rank);
        let untried = ranked.iter().filter(|((is_silent, _), _)| !is_silent).count();
        (ranked.into_iter().map(|(_, address)| address).take(MOST_ATTEMPTS).collect(), untried)
    }
}

/// Why an address took no connection, from the least telling to the most.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    /// This machine has no way to it. That says nothing if another address was reached, as on a network without IPv6.
    NoRoute,
    TheHost,
    /// This machine is out of something, so an address that was never tried may be the one that works.
    NoSocket,
}

impl Cause {
    fn of(error: &io::Error, address: SocketAddr) -> Self {
        match error.raw_os_error() {
            Some(libc::EADDRNOTAVAIL) if address.is_ipv4() => Self::NoSocket,
            Some(libc::EMFILE | libc::ENFILE | libc::ENOBUFS | libc::ENOMEM) => Self::NoSocket,
            // The last two come from this machine's own firewall.
            Some(
                libc::ENETUNREACH
                | libc::ENETDOWN
                | libc::EADDRNOTAVAIL
                | libc::EAFNOSUPPORT
                | libc::EPERM
                | libc::EACCES,
            ) => Self::NoRoute,
            _ => Self::TheHost,
        }
    }
}

/// What the failures of all of a host's addresses come to.
fn fault_of(failures: &[(SocketAddr, io::Error)]) -> Fault {
    let causes = failures.iter().rev().map(|(address, error)| (Cause::of(error, *address), error));
    match causes.max_by(|(one, _), (other, _)| one.cmp(other)) {
        Some((Cause::NoSocket, error)) => Fault::Ours(format!("no socket could be opened: {error}")),
        Some((Cause::TheHost, error)) => Fault::Passing(format!("tcp connect error: {error}")),
        Some((Cause::NoRoute, error)) => Fault::Ours(format!("this machine has no route to a host: {error}")),
        None => Fault::Passing("the host has no address".into()),
    }
}

async fn attempt(address: SocketAddr) -> (SocketAddr, io::Result<TcpStream>) {
    (address, TcpStream::connect(address).await)
}

pub(super) async fn connect(addresses: &[SocketAddr]) -> Result<TcpStream, Fault> {
    let (mut untried, mut attempts) = (addresses.iter().copied(), FuturesUnordered::new());
    let mut failures = Vec::new();
    loop {
        attempts.extend(untried.next().map(attempt));
        let (address, connected) = tokio::select! {
            biased;
            ended = attempts.next() => match ended {
                Some(ended) => ended,
                None => return Err(fault_of(&failures)),
            },
            () = tokio::time::sleep(HEAD_START), if untried.len() > 0 => continue,
        };
        match connected.and_then(|stream| stream.set_nodelay(true).map(|()| stream)) {
            Ok(stream) => return Ok(stream),
            Err(error) => failures.push((address, error)),
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::{TcpListener, TcpSocket};

    use super::*;

    #[test]
    fn families_take_turns_and_a_silent_address_goes_last() {
        let addresses = ["127.0.0.1", "127.0.0.2", "127.0.0.3", "::1"].map(|text| text.parse().unwrap());
        let silent = SilentAddresses::default();
        silent.note(SocketAddr::new(addresses[1], 80));
        let expected = [0, 3, 2, 1].map(|index| SocketAddr::new(addresses[index], 80));
        assert_eq!(silent.order(&addresses, 80), (expected.to_vec(), 3));
    }

    #[test]
    fn being_offline_is_our_trouble_but_lacking_one_family_hides_no_fault_of_the_host() {
        let [v4, v6] = ["127.0.0.1:80", "[::1]:80"].map(|text| text.parse::<SocketAddr>().unwrap());
        for (failures, is_ours) in [
            (&[(v4, libc::ENETUNREACH)][..], true),
            (&[(v4, libc::ENETUNREACH), (v6, libc::EADDRNOTAVAIL)], true),
            (&[(v4, libc::ECONNREFUSED), (v6, libc::EMFILE)], true),
            (&[(v6, libc::ENETUNREACH), (v4, libc::ECONNREFUSED)], false),
            (&[(v4, libc::EHOSTUNREACH)], false),
        ] {
            let errors: Vec<_> =
                failures.iter().map(|&(at, code)| (at, io::Error::from_raw_os_error(code))).collect();
            assert_eq!(matches!(fault_of(&errors), Fault::Ours(_)), is_ours, "{errors:?}");
        }
    }

    #[tokio::test]
    async fn an_address_that_takes_no_connection_holds_up_no_other() {
        let socket = TcpSocket::new_v4().unwrap();
        socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
        // Once a listener's backlog is full, the system ignores further attempts.
        let (full, mut held) = (socket.listen(1).unwrap(), Vec::new());
        while let Ok(stream) =
            tokio::time::timeout(HEAD_START, TcpStream::connect(full.local_addr().unwrap())).await
        {
            held.push(stream);
        }
        let open = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let addresses = [full.local_addr().unwrap(), open.local_addr().unwrap()];
        assert_eq!(connect(&addresses).await.unwrap().peer_addr().unwrap(), addresses[1]);
    }
}
