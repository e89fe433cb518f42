//! Answering questions: from memory on one machine, and from a snapshot in a cluster. They run in the caller's
//! task, and hold the lock only for moments, so that no question holds up the crawl.

use hashbrown::HashSet;

use super::loading::Pin;
use super::reading;
use super::replica::{self, Purpose, snapshot};
use super::restore::{CHUNKS_AT_ONCE, Group, Source};
use super::shared::{Shared, Storage};
use crate::clock::Reading;
use crate::error::{Error, Result};
use crate::format::key::{Key, PARTITIONS, Partition};
use crate::scheduler::Scheduler;
use crate::scheduler::host::report::{Outlook, host_report};
use crate::scheduler::host::state::Host;
use crate::scheduler::report::{Explanation, Hold, HostReport, Stats, Survey};
use crate::scheduler::views::lookup::Lookup;
use crate::store::cluster::{Cluster, Snapshot};
use crate::store::interface::{Reader, Store};
use crate::url::address::Address;

/// A URL that moves between lanes while it is looked for is looked for this often.
const SEARCHES: usize = 3;
/// A survey holds this many partitions in memory at a time, unless it would have to read a journal for each such group.
const PARTITIONS_AT_ONCE: usize = 128;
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
    let mut replica = if is_in_memory { None } else { pin.copy(store, Some(name)).await? };
    let unread = |host: &Host, seed| Lookup::unread_slice(host, seed, address);
    if let Some(replica) = &mut replica {
        reading::read_marks_of_a_copy(replica, store, name, unread, shared.clock.now()).await?;
    }
    loop {
        reading::read_marks(shared, name, unread).await?;
        let (lookup, receipt) = shared.drive(|state, time| {
            state.check_open()?;
            let replica = replica.as_ref().filter(|_| state.scheduler.hosts().find(name).is_none());
            let scheduler = replica.unwrap_or(&state.scheduler);
            // The host may have come into memory just now.
            let lookup =
                scheduler.read_of_marks(name, unread).is_none().then(|| scheduler.look_up(address, time));
            state.scheduler.budget().spill_file.check()?;
            Ok((lookup, state.receipt()))
        })?;
        let Some(mut lookup) = lookup else { continue };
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
    let group = Group::all(partitions.into_iter().filter(|it| it.partition == partition), 1, 1).pop();
    let group = group.ok_or_else(|| Key::inbox(partition).damaged("it has no partition"))?;
    let mut replica = replica::read(shared, &*view, &group, Purpose::Urls(Some(address.host()))).await?;
    let unread = |host: &Host, seed| Lookup::unread_slice(host, seed, address);
    reading::read_marks_of_a_copy(&mut replica, &*view, address.host(), unread, shared.clock.now()).await?;
    let mut lookup = replica.look_up(address, shared.clock.read());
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
            state.scheduler.add_some_to_stats(first, BLOCKS_AT_ONCE, &mut stats, time.now)
        });
    }
    stats
}

pub(crate) async fn survey(shared: &Shared) -> Result<Survey> {
    match &shared.storage {
        Storage::Alone(store) => survey_from_memory(shared, store.upgrade().as_deref()).await,
        Storage::Cluster(cluster) => survey_from_snapshot(shared, &**cluster).await,
    }
}

/// A frontier that has been closed has no store.
async fn survey_from_memory(shared: &Shared, store: Option<&dyn Store>) -> Result<Survey> {
    let mut survey = Survey { stats: stats(shared), ..Survey::default() };
    let names = shared.look_fairly(|state, time| match state.check_open() {
        Ok(()) => held_cold_hosts(&state.scheduler, time),
        Err(_) => Vec::new(),
    });
    if let Some(store) = store.filter(|_| !names.is_empty()) {
        shared.save(|_, _| {}).await?;
        survey.held = report_cold_hosts(shared, store, &names).await?;
    }
    shared.look_fairly(|state, time| list_held_hosts(&state.scheduler, time, &mut survey.held));
    Ok(survey)
}

async fn survey_from_snapshot(shared: &Shared, cluster: &dyn Cluster) -> Result<Survey> {
    let Snapshot { nodes, partitions, view } = snapshot(shared, cluster).await?;
    let mut survey = Survey { nodes, ..Survey::default() };
    for group in Group::all(partitions, PARTITIONS_AT_ONCE, PARTITIONS) {
        let mut replica = replica::read(shared, &*view, &group, Purpose::Figures).await?;
        let time = shared.clock.read();
        replica.add_to_stats(&mut survey.stats, time.now);
        survey.held.extend(report_cold_hosts(shared, &*view, &held_cold_hosts(&replica, time)).await?);
        list_held_hosts(&replica, time, &mut survey.held);
    }
    survey.stats.in_flight = shared.lock().scheduler.leases().len() as u64;
    Ok(survey)
}

/// The names of some cold hosts that are held back.
fn held_cold_hosts(scheduler: &Scheduler, time: Reading) -> Vec<String> {
    scheduler.cold().held(time.now).take(MOST_HOSTS_LISTED).map(str::to_owned).collect()
}

/// Those of these cold hosts that are held back, as they were when they left memory.
async fn report_cold_hosts(
    shared: &Shared,
    reader: &dyn Reader,
    names: &[String],
) -> Result<Vec<HostReport>> {
    let recovered = Source::of(shared, reader).named_hosts(names).await?;
    let (settings, time) = (shared.lock().scheduler.settings().clone(), shared.clock.read());
    let report = |(_, host)| host_report(host, &settings, Outlook::of(host, &settings, None, time.now), time);
    Ok(recovered.hosts.iter().map(report).filter(|report| report.hold.is_some()).collect())
}

fn list_held_hosts(scheduler: &Scheduler, time: Reading, held: &mut Vec<HostReport>) {
    held.extend(scheduler.held_hosts(time).take(MOST_HOSTS_LISTED));
    // A host may have come back into memory since it was listed as cold.
    let mut names = HashSet::new();
    held.retain(|host| names.insert(host.name.clone()));
    held.sort_by_key(|host| !host.hold.is_some_and(Hold::is_pause));
    held.truncate(MOST_HOSTS_LISTED);
}
