//! A copy of some of a cluster's partitions, read from a snapshot, as their owners will have them once they have read
//! their inboxes.

use super::restore::{Extent, Group, Source};
use super::shared::Shared;
use crate::error::Result;
use crate::scheduler::Scheduler;
use crate::scheduler::partition::rotation::Cause;
use crate::store::cluster::{Cluster, Snapshot};

/// A copy for figures makes up to about so many hosts of the messages that wait. It only counts the others.
const MOST_HOSTS_FOR_FIGURES: usize = 4096;

/// What a copy is wanted for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose<'a> {
    /// Cold hosts are not read.
    Figures,
    Hosts,
    /// Those of one host, or of all.
    Urls(Option<&'a str>),
}

/// The whole crawl, with all that this process has changed so far.
pub(super) async fn snapshot(shared: &Shared, cluster: &dyn Cluster) -> Result<Snapshot> {
    shared.save(|_, _| {}).await?;
    cluster.snapshot().await
}

pub(super) async fn read(
    shared: &Shared,
    view: &dyn Cluster,
    group: &Group,
    purpose: Purpose<'_>,
) -> Result<Scheduler> {
    let (told_at, source, partitions) = (shared.clock.now(), Source::of(shared, view), group.partitions());
    let mut rows = view.inbox(&partitions, 0).await?;
    let needs_marks = matches!(purpose, Purpose::Urls(_)) || !rows.is_empty();
    let recovered =
        group.read(&source, if needs_marks { Extent::WithSeenUrls } else { Extent::RecordOnly }).await?;
    let (mut replica, now) = (shared.lock().scheduler.blank(), shared.clock.now());
    replica.adopt(recovered, group.terms(told_at, now), now);
    if purpose != Purpose::Figures {
        let only = if let Purpose::Urls(only) = purpose { only } else { None };
        for partition in replica.cold().partitions().collect::<Vec<_>>() {
            let Some(record) = replica.cold().record(partition) else { continue };
            let mut merge = replica.begin_merge(partition, now);
            merge.take_hosts(source.cold_hosts(partition, record, only).await?);
            source.merge_inbox(record, &mut merge).await?;
            replica.end_merge(merge, Cause::Asked, now)?;
        }
    }
    let mut most_hosts = replica.hosts().len() + MOST_HOSTS_FOR_FIGURES;
    while let Some(last) = rows.last().map(|row| row.id) {
        for row in rows {
            replica.receive(&row.open()?, now)?;
            if purpose == Purpose::Figures && replica.hosts().len() > most_hosts {
                replica.count_without_keeping();
                most_hosts = usize::MAX;
            }
        }
        if most_hosts == usize::MAX {
            // This frees the messages that have been counted.
            replica.take_batch(shared.clock.read(), true);
            replica.committed(now);
        }
        rows = view.inbox(&partitions, last).await?;
    }
    Ok(replica)
}
