//! Joins the scheduler to tokio and a store. One task does it all, with no task or timer per host.
//!
//! Changes are made in memory at once and gathered into one commit, which lingers while other requests are in flight or
//! the last commit's callers are not yet back: for up to 2 ms, or up to 16 ms when many leases are out.
//!
//! Questions do not hold up the crawl. `explain` reads chunks in its caller's task. `stats` keeps figures for blocks
//! of 64 hosts, and looks again only at blocks that have changed.

mod alone;
pub(crate) mod blocking;
pub(crate) mod borrowing;
pub(crate) mod excluding;
pub(crate) mod forgetting;
pub(crate) mod handle;
mod lending;
pub(crate) mod loading;
mod node;
pub(crate) mod notes;
mod outputs;
pub(crate) mod pending_links;
mod push_back;
pub(crate) mod query;
pub(crate) mod reading;
pub(crate) mod receipts;
mod replica;
mod resolving;
pub(crate) mod restore;
mod retry;
pub(crate) mod settings;
pub(crate) mod shared;
#[cfg(test)]
mod tests;
pub(crate) mod turns;
pub(crate) mod walk;
mod writer;

use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
use settings::DriverSettings;
use shared::Shared;

use crate::clock::Wall;
use crate::error::{Error, ErrorKind, Result};
use crate::scheduler::settings::Settings;
use crate::store::cluster::Cluster;
use crate::store::interface::{Reader, Store};

pub(crate) enum Backend {
    Alone(Arc<dyn Store>),
    #[cfg_attr(not(any(test, feature = "postgres")), allow(dead_code, reason = "only PostgreSQL makes one"))]
    Cluster(Arc<dyn Cluster>),
}

impl Backend {
    pub(crate) fn reader(&self) -> &dyn Reader {
        match self {
            Self::Alone(store) => &**store,
            Self::Cluster(cluster) => &**cluster,
        }
    }
}

/// Tells every waiter if the driver panics, or is dropped with its runtime.
struct Running(Arc<Shared>);

impl Drop for Running {
    fn drop(&mut self) {
        let why = "the frontier stopped without closing, since its task panicked or its runtime ended; \
                   open it again, and nothing acknowledged is lost";
        self.0.stop(Err(Error::new(ErrorKind::Closed, why)));
    }
}

/// Reads the crawl back. The frontier works for as long as the future is polled.
///
/// `seed` is used if the crawl is new.
pub(crate) async fn start(
    settings: Settings,
    DriverSettings { resolver, takeover, has_new_purposes, blocklist_stamp }: DriverSettings,
    backend: Backend,
    wall: Wall,
    seed: u64,
) -> Result<(Arc<Shared>, BoxFuture<'static, ()>)> {
    let (shared, work) = match backend {
        Backend::Alone(store) => {
            let shared = Arc::new(alone::open(settings, has_new_purposes, &store, wall, seed).await?);
            (shared.clone(), async move { alone::run(&shared, &*store).await }.boxed())
        }
        Backend::Cluster(cluster) => {
            let shared = Arc::new(node::open(settings, cluster.clone(), wall, seed).await?);
            (shared.clone(), async move { node::run(&shared, &*cluster, takeover).await }.boxed())
        }
    };
    let running = Running(shared.clone());
    let driver = async move {
        let ended = tokio::select! {
            biased;
            ended = work => ended,
            never = resolving::run(&running.0, resolver) => match never {},
            never = turns::keep_time(&running.0) => match never {},
            never = blocking::follow_edits(&running.0, blocklist_stamp) => match never {},
        };
        running.0.stop(ended);
    };
    Ok((shared, driver.boxed()))
}
