//! Idle connections, one for each origin. Their number is capped, so that open files do not grow with hosts.

use std::collections::HashMap;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::connection::Connection;

const MOST_IDLE: usize = 256;
const LONGEST_IDLE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Pool(Mutex<HashMap<String, (Instant, Connection)>>);

impl Pool {
    pub(super) fn take(&self, origin: &str) -> Option<Connection> {
        self.0
            .lock()
            .remove(origin)
            .map(|(_, connection)| connection)
            .filter(|connection| !connection.is_closed())
    }

    pub(super) fn put(&self, origin: &str, connection: Connection) {
        let mut idle = self.0.lock();
        if idle.len() >= MOST_IDLE {
            let oldest = idle.values().map(|&(since, _)| since).min();
            idle.retain(|_, (since, connection)| Some(*since) != oldest && !connection.is_closed());
        }
        idle.insert(origin.to_owned(), (Instant::now(), connection));
    }

    /// Hangs up on servers that have had no request for a while.
    pub(crate) fn close_stale(&self) {
        self.0.lock().retain(|_, (since, _)| since.elapsed() < LONGEST_IDLE);
    }
}
