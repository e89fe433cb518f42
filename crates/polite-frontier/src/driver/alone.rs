//! A crawl on one machine: it owns every partition, and goes on with its own journal.

use std::sync::Arc;

use futures::TryFutureExt;

use super::notes::Notes;
use super::restore::{Extent, Source};
use super::shared::{Shared, Storage};
use super::{loading, restore, writer};
use crate::clock::{Clock, Wall, timestamp};
use crate::error::Result;
use crate::format::codec::encode;
use crate::format::current::{Header, Politeness};
use crate::format::key::{Key, Partition};
use crate::scheduler::Scheduler;
use crate::scheduler::host::state::handover::Handover;
use crate::scheduler::journal::HEADER_LASTS;
use crate::scheduler::settings::Settings;
use crate::store::interface::{Reader, Store};

const WRITER: u64 = 0;

pub(super) async fn open(
    mut settings: Settings,
    has_new_purposes: bool,
    store: &Arc<dyn Store>,
    wall: Wall,
    new_seed: u64,
) -> Result<Shared> {
    let reader: &dyn Reader = &**store;
    let saved_seed: Option<u64> = reader.read_value(&Key::seed()).await?;
    let saved: Option<Politeness> = reader.read_value(&Key::politeness()).await?;
    if let Some(saved) = saved.as_ref().filter(|_| settings.hosts.is_console) {
        settings.hosts.politeness = saved.clone();
    }
    let seed = saved_seed.unwrap_or(new_seed);
    let partitions: Vec<_> = Partition::all().map(|partition| (partition, 0)).collect();
    let source = Source::new(reader, settings.budget.clone(), seed);
    let recovery = source.partitions(WRITER, &partitions, Extent::WithSeenUrls).await?;
    let notes = Notes::read(reader, 0).await?;

    let wall_now = timestamp(wall());
    let first = Header { now: wall_now, wall: wall_now, at_rest: true, ..Header::default() };
    let last = recovery.last_header().unwrap_or(first);
    let now = restore::resume_clock(&last, wall_now);
    let clock = Clock::starting_at(now, wall);
    let is_renamed = has_new_purposes
        || saved.as_ref().is_some_and(|saved| saved.names != settings.hosts.politeness.names);
    let recovered_at = if last.at_rest { last.recovered_at } else { now };
    let terms = Handover {
        their_now: now,
        recovered_at,
        leased_until: recovered_at + HEADER_LASTS,
        distrust_before: if is_renamed || wall_now < last.wall { now } else { last.distrust_before },
    };

    let mut scheduler = Scheduler::new(settings.clone(), settings.hosts.agent()?, seed, WRITER);
    scheduler.adopt(recovery.finish(), terms, now);
    if saved_seed.is_none() {
        scheduler.put(Key::seed(), encode(&seed));
    }
    if !settings.hosts.is_console {
        // This header is not at rest. If no later one is, the next start knows that this run crashed.
        scheduler.request_commit();
        if saved.as_ref() != Some(&settings.hosts.politeness) {
            for (name, was, now) in
                saved.iter().flat_map(|saved| saved.differences(&settings.hosts.politeness))
            {
                tracing::warn!("the {name} is now {now}; in the last run it was {was}");
            }
            scheduler.put(Key::politeness(), encode(&settings.hosts.politeness));
        }
    }
    Ok(Shared::new(scheduler, clock, notes, Storage::Alone(Arc::downgrade(store))))
}

pub(super) async fn run(shared: &Shared, store: &dyn Store) -> Result<()> {
    shared.update(|state, _| state.is_started = true);
    let written = tokio::select! {
        biased;
        written = write_until_closed(shared, store) => written,
        Err(failure) = loading::run(shared, store) => Err(failure),
    };
    written.and(store.close().await)
}

async fn write_until_closed(shared: &Shared, store: &dyn Store) -> Result<()> {
    loop {
        writer::wait_for_work(shared).await;
        let is_last =
            shared.drive(|state, _| state.closing.is_some() && !prepare_to_stop(&mut state.scheduler));
        writer::round(shared, store, |batch| store.commit(batch).map_ok(|()| true)).await?;
        if is_last {
            return Ok(());
        }
    }
}

/// Returns whether more commits should come before the last.
fn prepare_to_stop(scheduler: &mut Scheduler) -> bool {
    let has_only_looked = scheduler.settings().is_console && !scheduler.journal().has_committed_in_this_run();
    !has_only_looked && scheduler.prepare_to_stop()
}
