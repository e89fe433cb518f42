//! What has come of a body.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use super::exchange::Ending;
use super::spool::Spooled;

#[derive(Default)]
pub(super) struct RawBody {
    pub(super) bytes: Vec<u8>,
    pub(super) ending: Ending,
    /// All of it, if that is more than `bytes`.
    pub(super) spooled: Option<Spooled>,
    /// The bytes that have crossed the wire.
    pub(super) received: u64,
    /// For memory, which is not the host's time.
    pub(super) waited: Duration,
}

/// Who is told as bytes come.
#[derive(Clone, Copy)]
pub(super) struct Progress<'a> {
    pub(super) is_alive: &'a AtomicBool,
    pub(super) of_all_requests: &'a AtomicU64,
}

impl Progress<'_> {
    pub(super) fn count(self, bytes: usize) {
        self.of_all_requests.fetch_add(bytes as u64, Relaxed);
    }

    pub(super) fn show_life(self) {
        self.is_alive.store(true, Relaxed);
    }
}
