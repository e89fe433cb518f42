//! Idle connections, one for each origin. Their number is capped, so that open files do not grow with hosts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hashbrown::HashMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::connection::Connection;

const LONGEST_IDLE: Duration = Duration::from_secs(30);

struct Idle {
    /// Later ones have higher numbers.
    number: u64,
    since: Instant,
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
            .map(|idle| idle.connection)
            .filter(|connection| !connection.is_closed())
    }

    pub(super) fn put(&self, origin: &str, connection: Connection) {
        let connections = &mut *self.connections.lock();
        connections.remove(origin);
        connections.last_number += 1;
        let (origin, number) = (Arc::<str>::from(origin), connections.last_number);
        connections.by_age.insert(number, origin.clone());
        connections.by_origin.insert(origin, Idle { number, since: Instant::now(), connection });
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
