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

/// Whether this machine is out of something. A machine with no IPv6 also says that no address is available.
fn is_ours(error: &io::Error, address: SocketAddr) -> bool {
    let is_out_of_ports = error.kind() == io::ErrorKind::AddrNotAvailable && address.is_ipv4();
    is_out_of_ports
        || matches!(
            error.raw_os_error(),
            Some(libc::EMFILE | libc::ENFILE | libc::ENOBUFS | libc::ENOMEM | libc::ENETDOWN)
        )
}

async fn attempt(address: SocketAddr) -> (SocketAddr, io::Result<TcpStream>) {
    (address, TcpStream::connect(address).await)
}

pub(super) async fn connect(addresses: &[SocketAddr]) -> Result<TcpStream, Fault> {
    let (mut untried, mut attempts) = (addresses.iter().copied(), FuturesUnordered::new());
    let mut fault = None;
    loop {
        attempts.extend(untried.next().map(attempt));
        let (address, connected) = tokio::select! {
            biased;
            ended = attempts.next() => match ended {
                Some(ended) => ended,
                None => return Err(fault.unwrap_or_else(|| Fault::Passing("the host has no address".into()))),
            },
            () = tokio::time::sleep(HEAD_START), if untried.len() > 0 => continue,
        };
        match connected.and_then(|stream| stream.set_nodelay(true).map(|()| stream)) {
            Ok(stream) => return Ok(stream),
            // An address that we could not even try may be the one that works.
            Err(error) if is_ours(&error, address) => {
                fault = Some(Fault::Ours(format!("no socket could be opened: {error}")))
            }
            Err(error) => {
                _ = fault.get_or_insert_with(|| Fault::Passing(format!("tcp connect error: {error}")))
            }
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
