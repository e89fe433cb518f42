//! Answering questions: from memory on one machine, and from a snapshot in a cluster. They run in the caller's
//! task, and hold the lock only for moments, so that no question holds up the crawl.

use hashbrown::HashSet;

use super::loading::Pin;
use super::restore::{self, Group};
use super::shared::{Shared, Storage};
use crate::address::Address;
use crate::clock::Reading;
use crate::cluster::inbox::InboxRow;
use crate::error::{Error, Result};
use crate::format::key::{Key, Partition};
use crate::host::report::{Outlook, host_report};
use crate::lookup::Lookup;
use crate::report::{Explanation, Hold, HostReport, Stats, Survey};
use crate::scheduler::Scheduler;
use crate::store::cluster::{Cluster, Snapshot};
use crate::store::interface::{Reader, Store};

/// A commit waits for at most one such read.
pub(super) const CHUNKS_AT_ONCE: usize = 16;
/// A URL that moves between lanes while it is looked for is looked for this often.
const SEARCHES: usize = 3;
/// A survey holds this many partitions in memory at a time.
const PARTITIONS_AT_ONCE: usize = 256;
/// The figures of this many blocks of hosts are worked out under one hold of the lock.
const BLOCKS_AT_ONCE: usize = 32;
const MOST_HOSTS_LISTED: usize = 100;

pub(crate) async fn explain(shared: &Shared, address: Address) -> Result<Explanation> {
    match &shared.storage {
        Storage::Alone(store) => {
            shared.lock().check_open()?;
            let store = store.upgrade().ok_or_else(Error::closed)?;
            let explained = explain_from_memory(shared, &*store, &address).await;
            // A store that was closed under the search is not damaged.
            explained.or_else(|error| shared.lock().check_open().and(Err(error)))
        }
        Storage::Cluster(cluster) => explain_from_snapshot(shared, &**cluster, &address).await,
    }
}

async fn explain_from_memory(shared: &Shared, store: &dyn Store, address: &Address) -> Result<Explanation> {
    let (name, mut searches) = (address.host(), 0);
    let pin = Pin::new(shared, Partition::of(name));
    let is_in_memory = shared.lock().scheduler.hosts().find(name).is_some();
    let replica = if is_in_memory { None } else { pin.replica(Some(name)).await? };
    loop {
        let (mut lookup, receipt) = shared.drive(|state, time| {
            state.check_open()?;
            let replica = replica.as_ref().filter(|_| state.scheduler.hosts().find(name).is_none());
            let lookup = replica.unwrap_or(&state.scheduler).look_up(address, time);
            state.scheduler.settings().spill_file.check()?;
            Ok((lookup, state.receipt()))
        })?;
        // What memory has handed to a commit is not in the store until that ends.
        receipt.await?;
        complete(&mut lookup, store).await?;
        searches += 1;
        if !lookup.is_entry_missing() || searches == SEARCHES {
            return Ok(lookup.into_explanation());
        }
    }
}

async fn explain_from_snapshot(
    shared: &Shared,
    cluster: &dyn Cluster,
    address: &Address,
) -> Result<Explanation> {
    let Snapshot { partitions, view, .. } = snapshot(shared, cluster).await?;
    let partition = Partition::of(address.host());
    let group = Group::all(partitions.into_iter().filter(|it| it.partition == partition), 1).pop();
    let group = group.ok_or_else(|| Key::inbox(partition).damaged("it has no partition"))?;
    let mut lookup = replica(shared, &*view, &group, true).await?.look_up(address, shared.clock.read());
    complete(&mut lookup, &*view).await?;
    Ok(lookup.into_explanation())
}

/// Reads what a lookup still lacks.
async fn complete(lookup: &mut Lookup, reader: &dyn Reader) -> Result<()> {
    if let Some(key) = lookup.take_robots_key()
        && let Some(file) = reader.read_one(&key).await?
    {
        lookup.judge(file);
    }
    while let Some((keys, mut skip)) = lookup.take_chunk_keys(CHUNKS_AT_ONCE) {
        for chunk in reader.read(&keys).await? {
            lookup.search(&chunk.unwrap_or_default(), std::mem::take(&mut skip));
        }
        // A store in memory answers at once, and the writer may share this thread.
        tokio::task::yield_now().await;
    }
    Ok(())
}

pub(crate) fn stats(shared: &Shared) -> Stats {
    let (mut stats, mut next) = (Stats::default(), Some(0));
    while let Some(first) = next {
        next = shared.look_fairly(|state, time| {
            state.scheduler.add_to_stats((first, BLOCKS_AT_ONCE), &mut stats, time.now)
        });
    }
    stats
}

pub(crate) async fn survey(shared: &Shared) -> Result<Survey> {
    let mut survey = Survey::default();
    let cluster = match &shared.storage {
        Storage::Cluster(cluster) => cluster,
        Storage::Alone(store) => {
            survey.stats = stats(shared);
            if let Some(store) = store.upgrade() {
                survey.held = held_cold_hosts(shared, &*store).await?;
            }
            shared.look_fairly(|state, time| list_held_hosts(&state.scheduler, time, &mut survey.held));
            return Ok(survey);
        }
    };
    let Snapshot { nodes, partitions, view } = snapshot(shared, &**cluster).await?;
    for group in Group::all(partitions, PARTITIONS_AT_ONCE) {
        let (mut replica, time) = (replica(shared, &*view, &group, false).await?, shared.clock.read());
        replica.add_to_stats((0, usize::MAX), &mut survey.stats, time.now);
        list_held_hosts(&replica, time, &mut survey.held);
    }
    survey.stats.in_flight = shared.lock().scheduler.leases().len() as u64;
    Ok(Survey { nodes, ..survey })
}

/// Some of the cold hosts that are held back, as they were when they left memory.
async fn held_cold_hosts(shared: &Shared, store: &dyn Store) -> Result<Vec<HostReport>> {
    let names: Vec<String> = shared.look_fairly(|state, time| {
        let most = if state.check_open().is_ok() { MOST_HOSTS_LISTED } else { 0 };
        state.scheduler.cold().held(time.now).take(most).map(str::to_owned).collect()
    });
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let (settings, seed) = shared.settings_and_seed();
    shared.save(|_, _| {}).await?;
    let (recovered, time) =
        (restore::named_hosts(store, (&settings, seed), &names).await?, shared.clock.read());
    let hosts = recovered.hosts.iter().map(|(_, host)| host);
    let reports =
        hosts.map(|host| host_report(host, &settings, Outlook::of(host, &settings, None, time.now), time));
    Ok(reports.filter(|report| report.hold.is_some()).collect())
}

fn list_held_hosts(scheduler: &Scheduler, time: Reading, held: &mut Vec<HostReport>) {
    held.extend(scheduler.held_hosts(time).take(MOST_HOSTS_LISTED));
    // A host may have come back into memory since it was listed as cold.
    let mut names = HashSet::new();
    held.retain(|host| names.insert(host.name.clone()));
    held.sort_by_key(|host| !host.hold.is_some_and(Hold::is_pause));
    held.truncate(MOST_HOSTS_LISTED);
}

pub(super) async fn snapshot(shared: &Shared, cluster: &dyn Cluster) -> Result<Snapshot> {
    shared.save(|_, _| {}).await?;
    cluster.snapshot().await
}

/// A scheduler that holds some partitions as their owner will once it has read its inbox.
pub(super) async fn replica(
    shared: &Shared,
    view: &dyn Cluster,
    group: &Group,
    with_seen: bool,
) -> Result<Scheduler> {
    let told_at = shared.clock.now();
    let mut scheduler = shared.lock().scheduler.blank(u64::MAX);
    let (partitions, mut rows) = (group.partitions(), Vec::<InboxRow>::new());
    loop {
        let more = view.inbox(&partitions, rows.last().map_or(0, |row| row.id)).await?;
        if more.is_empty() {
            break;
        }
        rows.extend(more);
    }
    let has_messages = |partition| rows.iter().any(|row| row.partition == partition);
    let recovered = group
        .read(view, (scheduler.settings(), scheduler.seed()), |partition| {
            with_seen || has_messages(partition)
        })
        .await?;
    let now = shared.clock.now();
    scheduler.adopt(recovered, group.terms(told_at, now), now);
    for row in rows {
        scheduler.receive(&row.open()?, now)?;
    }
    Ok(scheduler)
}
