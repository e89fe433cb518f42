//! A DNS server on loopback.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use tokio::net::UdpSocket;

const TYPE_A: u16 = 1;
const TYPE_SOA: u16 = 6;
const NO_SUCH_NAME: u8 = 3;

pub(crate) enum Zone {
    /// With their TTL in seconds.
    Addresses(Vec<Ipv4Addr>, u32),
    NoSuchName,
    /// The query gets no answer, as when a name's own servers are dead.
    Lame,
}

pub(crate) struct NameServer {
    pub(crate) address: SocketAddr,
    /// The names of the queries for IPv4 addresses that it has answered.
    answered: Arc<Mutex<Vec<String>>>,
    is_down: Arc<AtomicBool>,
}

/// The name and type of a query's question, and where the question ends.
fn question(query: &[u8]) -> (String, u16, usize) {
    let (mut labels, mut at) = (Vec::new(), 12);
    while query[at] > 0 {
        labels.push(String::from_utf8_lossy(&query[at + 1..][..query[at].into()]).to_lowercase());
        at += 1 + usize::from(query[at]);
    }
    (labels.join("."), u16::from_be_bytes([query[at + 1], query[at + 2]]), at + 5)
}

/// A record for the name in the question.
fn record(kind: u16, ttl: u32, data: &[u8]) -> Vec<u8> {
    [
        &[0xc0, 12],
        &kind.to_be_bytes()[..],
        &[0, 1],
        &ttl.to_be_bytes(),
        &(data.len() as u16).to_be_bytes(),
        data,
    ]
    .concat()
}

fn answer(query: &[u8], zone: Zone) -> Option<Vec<u8>> {
    let (_, kind, end) = question(query);
    // Its last field lets "no such name" be kept for an hour.
    let soa = record(TYPE_SOA, 3600, &[&[0, 0][..], &[3600_u32.to_be_bytes(); 5].concat()].concat());
    let (code, answers, authorities) = match zone {
        Zone::Lame => return None,
        Zone::NoSuchName => (NO_SUCH_NAME, Vec::new(), vec![soa]),
        Zone::Addresses(addresses, ttl) if kind == TYPE_A => {
            (0, addresses.iter().map(|address| record(TYPE_A, ttl, &address.octets())).collect(), Vec::new())
        }
        Zone::Addresses(..) => (0, Vec::new(), vec![soa]),
    };
    let counts = [0, 1, 0, answers.len() as u8, 0, authorities.len() as u8, 0, 0];
    Some(
        [
            &query[..2],
            &[0x81, 0x80 | code],
            &counts,
            &query[12..end],
            &answers.concat(),
            &authorities.concat(),
        ]
        .concat(),
    )
}

impl NameServer {
    pub(crate) async fn start(zone: impl Fn(&str) -> Zone + Send + 'static) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").await.unwrap();
        let server =
            Self { address: socket.local_addr().unwrap(), answered: Arc::default(), is_down: Arc::default() };
        let (answered, is_down) = (server.answered.clone(), server.is_down.clone());
        tokio::spawn(async move {
            let mut query = [0; 1500];
            while let Ok((length, client)) = socket.recv_from(&mut query).await {
                let (name, kind, _) = question(&query[..length]);
                if let Some(answer) = answer(&query[..length], zone(&name)).filter(|_| !is_down.load(Relaxed))
                {
                    answered.lock().unwrap().extend((kind == TYPE_A).then_some(name));
                    socket.send_to(&answer, client).await.unwrap();
                }
            }
        });
        server
    }

    pub(crate) fn times_answered(&self, name: &str) -> usize {
        self.answered.lock().unwrap().iter().filter(|answered| *answered == name).count()
    }

    pub(crate) fn set_down(&self, is_down: bool) {
        self.is_down.store(is_down, Relaxed);
    }
}
