//! Waiting out a database that is away.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use futures::FutureExt;

use crate::error::{ErrorKind, Result};
use crate::format::key::Key;
use crate::store::cluster::Cluster;
use crate::store::interface::{Call, Page, Reader};

const FIRST_WAIT: Duration = Duration::from_millis(50);
const LONGEST_WAIT: Duration = Duration::from_secs(1);

pub(super) struct Retrying<'a> {
    cluster: &'a dyn Cluster,
    /// A console has a person waiting for it, and fails at once.
    waits: bool,
    is_away: AtomicBool,
}

impl<'a> Retrying<'a> {
    pub(super) fn new(cluster: &'a dyn Cluster, waits: bool) -> Self {
        Self { cluster, waits, is_away: AtomicBool::new(false) }
    }

    pub(super) async fn call<'b, T>(&self, call: impl Fn(&'b dyn Cluster) -> Call<'b, T>) -> Result<T>
    where
        'a: 'b,
    {
        let mut wait = FIRST_WAIT;
        loop {
            match call(self.cluster).await {
                Err(error) if self.waits && error.kind() == ErrorKind::Unavailable => {
                    if !self.is_away.swap(true, Relaxed) {
                        tracing::warn!(
                            "{error}; retrying, and granting nothing once the claim is half spent"
                        );
                    }
                }
                answer => {
                    if answer.is_ok() && self.is_away.swap(false, Relaxed) {
                        tracing::warn!("the database is back");
                    }
                    return answer;
                }
            }
            tokio::time::sleep(wait).await;
            wait = (wait * 2).min(LONGEST_WAIT);
        }
    }
}

impl Reader for Retrying<'_> {
    fn get<'a>(&'a self, keys: &'a [Key]) -> Call<'a, Vec<Option<Vec<u8>>>> {
        self.call(|cluster| cluster.get(keys)).boxed()
    }

    fn scan(&self, range: Range<Key>) -> Call<'_, Page> {
        self.call(move |cluster| cluster.scan(range.clone())).boxed()
    }
}
