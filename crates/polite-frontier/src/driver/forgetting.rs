//! Dropping every URL of a crawl.

use std::time::Duration;

use super::loading::Pin;
use super::replica::snapshot;
use super::shared::{Shared, Storage};
use crate::error::{Error, ErrorKind, Result};
use crate::format::key::{PARTITIONS, Partition};
use crate::store::cluster::Snapshot;

/// The hosts of so many partitions are in memory together, and share a commit.
const PARTITIONS_AT_ONCE: usize = 16;
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

/// Waits until no URL of the crawl is out of this process's reach: on another node, or on its way to one.
pub(crate) async fn await_the_whole_crawl(shared: &Shared) -> Result<()> {
    let Storage::Cluster(cluster) = &shared.storage else { return Ok(()) };
    if shared.lock().scheduler.settings().is_console {
        return Err(Error::new(ErrorKind::InvalidInput, "only a node can start a cluster's crawl over"));
    }
    let partitions: Vec<_> = Partition::all().collect();
    loop {
        let Snapshot { nodes, view, .. } = snapshot(shared, &**cluster).await?;
        if nodes.iter().filter(|node| node.alive).count() > 1 {
            let why = "the crawl cannot start over while other nodes run; stop them, or wait for their takeover time";
            return Err(Error::new(ErrorKind::InUse, why));
        }
        let holds_all = shared.lock().scheduler.ownership().held().count() == PARTITIONS;
        if holds_all && view.inbox(&partitions, 0).await?.is_empty() {
            return Ok(());
        }
        tokio::time::sleep(BETWEEN_LOOKS).await;
    }
}

pub(crate) async fn forget_urls(shared: &Shared) -> Result<()> {
    shared.links_taken_in().await;
    for partitions in Partition::all().collect::<Vec<_>>().chunks(PARTITIONS_AT_ONCE) {
        let mut in_memory = Vec::new();
        for &partition in partitions {
            in_memory.push(Pin::with_all_hosts(shared, partition).await?);
        }
        shared
            .save(|state, time| partitions.iter().for_each(|&it| state.scheduler.forget_urls(it, time.now)))
            .await?;
    }
    Ok(())
}
