//! Joins the scheduler to tokio and a store. One task does it all, with no task or timer per host.

mod alone;
mod keeper;
mod lookout;
mod node;
mod patience;
mod resolving;
mod restore;
mod shared;

use std::net::IpAddr;
use std::sync::Arc;

use futures::FutureExt;
use futures::future::BoxFuture;
pub(crate) use lookout::{explain, survey};
#[cfg(feature = "postgres")]
pub(crate) use restore::resume_clock;
pub(crate) use shared::{Receipt, Shared, State};

use crate::clock::Wall;
use crate::error::{Error, Result};
use crate::store::{Cluster, Store};
use crate::{Builder, Frontier};

pub(crate) type Resolver = Arc<dyn Fn(String) -> BoxFuture<'static, Option<IpAddr>> + Send + Sync>;

pub(crate) enum Backend {
    Alone(Arc<dyn Store>),
    #[cfg_attr(not(any(test, feature = "postgres")), allow(dead_code, reason = "only PostgreSQL makes one"))]
    Cluster(Arc<dyn Cluster>),
}

/// Tells every waiter if the driver is dropped with its runtime.
struct Running(Arc<Shared>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.stop(Error::closed());
    }
}

/// Reads the crawl back. The frontier works for as long as the future is polled.
///
/// `seed` is used if the crawl is new.
pub(crate) async fn start(
    builder: Builder,
    backend: Backend,
    wall: Wall,
    seed: u64,
) -> Result<(Frontier, BoxFuture<'static, ()>)> {
    let (shared, work) = match backend {
        Backend::Alone(store) => {
            let shared = Arc::new(alone::open(builder.settings, &*store, wall, seed).await?);
            (shared.clone(), async move { alone::run(&shared, &*store).await }.boxed())
        }
        Backend::Cluster(cluster) => {
            let shared = Arc::new(node::open(builder.settings, cluster.clone(), wall, seed).await?);
            (shared.clone(), async move { node::run(&shared, &*cluster).await }.boxed())
        }
    };
    let running = Running(shared.clone());
    let driver = async move {
        let ended = tokio::select! {
            biased;
            ended = work => ended,
            never = resolving::run(&running.0, builder.resolver) => match never {},
        };
        running.0.stop(ended.err().unwrap_or_else(Error::closed));
    };
    Ok((Frontier::new(shared), driver.boxed()))
}
