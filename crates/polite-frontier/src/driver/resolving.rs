//! Asking the caller's resolver for hosts' addresses. The scheduler bounds how many it asks for at once.

use std::convert::Infallible;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;

use super::settings::Resolver;
use super::shared::Shared;

const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) async fn run(shared: &Shared, resolver: Option<Resolver>) -> Infallible {
    let Some(resolve) = resolver else { return std::future::pending().await };
    let mut lookups = FuturesUnordered::new();
    loop {
        // The lock is let go before the caller's code runs.
        while let Some(name) = { shared.lock().scheduler.next_to_resolve() } {
            let lookup = tokio::time::timeout(TIMEOUT, resolve(name.clone()));
            lookups.push(async move { (name, lookup.await.ok().flatten()) });
        }
        tokio::select! {
            biased;
            Some((name, address)) = lookups.next() => {
                shared.update(|state, time| state.scheduler.resolved(&name, address, time.now));
            }
            () = shared.resolver.notified() => {}
        }
    }
}
