//! Answering questions that need the store: from memory on one machine, from a snapshot in a cluster.

use tokio::sync::oneshot;

use super::Shared;
use super::restore::Group;
use crate::address::Address;
use crate::error::{Error, Result};
use crate::record::{Key, Partition, unseal};
use crate::scheduler::{Lookup, Scheduler};
use crate::store::{Cluster, Reader, Snapshot};
use crate::{Explanation, Survey};

const CHUNKS_AT_ONCE: usize = 64;
/// A survey holds this many partitions in memory at a time.
const PARTITIONS_AT_ONCE: usize = 256;

pub(crate) async fn explain(shared: &Shared, address: Address) -> Result<Explanation> {
    let Some(cluster) = &shared.cluster else {
        let (asker, answer) = oneshot::channel();
        shared.drive(|state, _| state.check_open().map(|()| state.questions.push((address, asker))))?;
        return answer.await.unwrap_or_else(|_| Err(shared.lock().failure().unwrap_or_else(Error::closed)));
    };
    let Snapshot { tenancies, view, .. } = snapshot(shared, &**cluster).await?;
    let partition = Partition::of(address.host());
    let group = Group::all(tenancies.into_iter().filter(|it| it.partition == partition), 1).pop();
    let scheduler = replica(
        shared,
        &*view,
        &group.ok_or_else(|| Key::inbox(partition).damaged("it has no partition"))?,
        true,
    )
    .await?;
    complete(scheduler.look_up(&address, shared.clock.read()), &*view).await
}

pub(crate) async fn survey(shared: &Shared) -> Result<Survey> {
    let mut survey = Survey::default();
    let Some(cluster) = &shared.cluster else {
        shared.drive(|state, time| state.scheduler.survey(time, &mut survey));
        return Ok(survey);
    };
    let Snapshot { nodes, tenancies, view } = snapshot(shared, &**cluster).await?;
    for group in Group::all(tenancies, PARTITIONS_AT_ONCE) {
        replica(shared, &*view, &group, false).await?.survey(shared.clock.read(), &mut survey);
    }
    survey.stats.in_flight = shared.lock().scheduler.in_flight() as u64;
    Ok(Survey { nodes, ..survey })
}

/// Reads what a lookup still lacks.
pub(super) async fn complete(mut lookup: Lookup, reader: &dyn Reader) -> Result<Explanation> {
    if let Some(key) = lookup.robots.take()
        && let Some(file) = reader.read_one(&key).await?
    {
        lookup.judge(file);
    }
    let keys = std::mem::take(&mut lookup.chunks);
    for (first, keys) in (0..).step_by(CHUNKS_AT_ONCE).zip(keys.chunks(CHUNKS_AT_ONCE)) {
        let mut chunks = (first..).zip(reader.read(keys).await?);
        if chunks.any(|(index, chunk)| lookup.search(Some(index), &chunk.unwrap_or_default())) {
            break;
        }
    }
    Ok(lookup.explanation)
}

async fn snapshot(shared: &Shared, cluster: &dyn Cluster) -> Result<Snapshot> {
    shared.save(|_, _| {}).await?;
    cluster.snapshot().await
}

/// A scheduler that holds some partitions as their owner will once it has read its mail.
async fn replica(shared: &Shared, view: &dyn Cluster, group: &Group, with_seen: bool) -> Result<Scheduler> {
    let told_at = shared.clock.now();
    let mut scheduler = shared.lock().scheduler.blank(u64::MAX);
    let (partitions, mut letters) = (group.partitions(), Vec::new());
    loop {
        let more = view
            .mail(&partitions, letters.last().map_or(0, |letter: &crate::store::Letter| letter.id))
            .await?;
        if more.is_empty() {
            break;
        }
        letters.extend(more);
    }
    let has_mail = |partition| letters.iter().any(|letter| letter.partition == partition);
    let recovery = group.read(view, scheduler.seed, |partition| with_seen || has_mail(partition)).await?;
    let now = shared.clock.now();
    scheduler.adopt(recovery, group.terms(told_at, now), now);
    for letter in letters {
        scheduler.receive(letter.partition, &unseal(&Key::inbox(letter.partition), letter.bag)?, now)?;
    }
    Ok(scheduler)
}
