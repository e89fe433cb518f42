//! Asking the caller's resolver for hosts' addresses.

use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::{Resolver, Shared};

const AT_ONCE: usize = 64;
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) async fn run(shared: &Shared, resolver: Option<Resolver>) -> Infallible {
    let Some(resolve) = resolver else { return std::future::pending().await };
    let mut lookups = FuturesUnordered::new();
    loop {
        while lookups.len() < AT_ONCE {
            let Some(name) = shared.lock().scheduler.next_to_resolve() else { break };
            let lookup = tokio::time::timeout(PATIENCE, resolve(name.clone()));
            lookups.push(async move { (name, lookup.await.ok().flatten()) });
        }
        tokio::select! {
            biased;
            Some((name, address)) = lookups.next() => {
                shared.update(|state, time| state.scheduler.resolved(&name, address, time.now));
            }
            () = shared.resolver.notified(), if lookups.len() < AT_ONCE => {}
        }
    }
}
