//! Idle connections, one for each origin. Their number is capped, so that open files do not grow with hosts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use http::HeaderMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::connection::Connection;

const LONGEST_IDLE: Duration = Duration::from_secs(30);

/// From `Keep-Alive: timeout=5`, less a margin, so that a request does not cross the server's close.
fn stated_lifetime(headers: &HeaderMap) -> Option<Duration> {
    let mut parameters =
        headers.get("keep-alive")?.to_str().ok()?.split([',', ';']).filter_map(|it| it.split_once('='));
    let (_, seconds) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case("timeout"))?;
    let stated = Duration::from_secs(seconds.trim().trim_matches('"').parse().ok()?);
    Some(stated - (stated / 2).min(Duration::from_secs(1)))
}

struct Idle {
    /// Later ones have higher numbers.
    number: u64,
    since: Instant,
    /// For how long the server will keep it.
    lifetime: Duration,
    connection: Connection,
}

#[derive(Default)]
struct Connections {
    by_origin: HashMap<Arc<str>, Idle>,
    by_age: BTreeMap<u64, Arc<str>>,
    last_number: u64,
}

impl Connections {
    fn remove(&mut self, origin: &str) -> Option<Idle> {
        self.by_origin.remove(origin).inspect(|idle| _ = self.by_age.remove(&idle.number))
    }

    fn close_oldest_while(&mut self, should_close: impl Fn(&Self, &Idle) -> bool) {
        while let Some(origin) = self.by_age.values().next().cloned()
            && self.by_origin.get(&origin).is_some_and(|idle| should_close(self, idle))
        {
            self.remove(&origin);
        }
    }
}

pub(super) struct Pool {
    most: usize,
    connections: Mutex<Connections>,
}

impl Pool {
    pub(super) fn new(most: usize) -> Self {
        Self { most, connections: Mutex::default() }
    }

    pub(super) fn take(&self, origin: &str) -> Option<Connection> {
        self.connections
            .lock()
            .remove(origin)
            .filter(|idle| idle.since.elapsed() < idle.lifetime)
            .map(|idle| idle.connection)
            .filter(|connection| !connection.is_closed())
    }

    /// `headers` are those of its last response.
    pub(super) fn put(&self, origin: &str, connection: Connection, headers: &HeaderMap) {
        let lifetime = stated_lifetime(headers).unwrap_or(LONGEST_IDLE);
        let connections = &mut *self.connections.lock();
        connections.remove(origin);
        connections.last_number += 1;
        let (origin, number) = (Arc::<str>::from(origin), connections.last_number);
        connections.by_age.insert(number, origin.clone());
        connections.by_origin.insert(origin, Idle { number, since: Instant::now(), lifetime, connection });
        connections.close_oldest_while(|all, _| all.by_origin.len() > self.most);
    }

    /// Hangs up on servers that have had no request for a while.
    pub(super) fn close_stale(&self) {
        self.connections.lock().close_oldest_while(|_, idle| idle.since.elapsed() >= LONGEST_IDLE);
    }

    /// Frees open files, when a request could not have one.
    pub(super) fn close_all(&self) {
        self.connections.lock().close_oldest_while(|_, _| true);
    }
}
