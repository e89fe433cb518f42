//! A crawl on one machine: it owns every partition, and goes on with its own journal.

use futures::TryFutureExt;
use robots_policy::Timestamp;

use super::{Shared, keeper, restore};
use crate::clock::{Clock, Reading, Wall, timestamp};
use crate::error::Result;
use crate::record::{self, Header, Key, Partition};
use crate::scheduler::{Handover, Scheduler};
use crate::settings::{Conduct, Settings};
use crate::store::{Reader, Store};

const WRITER: u64 = 0;

pub(super) async fn open(
    mut settings: Settings,
    reader: &dyn Reader,
    wall: Wall,
    new_seed: u64,
) -> Result<Shared> {
    let saved_seed =
        reader.read_one(&Key::seed()).await?.map(|it| record::decode(&Key::seed(), &it)).transpose()?;
    let saved: Option<Conduct> =
        reader.read_one(&Key::conduct()).await?.map(|it| record::decode(&Key::conduct(), &it)).transpose()?;
    if let Some(saved) = saved.as_ref().filter(|_| settings.is_console) {
        settings.conduct = saved.clone();
    }
    let seed = saved_seed.unwrap_or(new_seed);
    let partitions: Vec<_> = Partition::all().map(|partition| (partition, 0)).collect();
    let recovery = restore::hosts(reader, (seed, WRITER), &partitions, |_| true).await?;
    let notes = restore::notes(reader, 0).await?;

    let wall_now = timestamp(wall());
    let first =
        Header { written: Reading { now: wall_now, wall: wall_now }, at_rest: true, ..Header::default() };
    let last = recovery.last_header.unwrap_or(first);
    let now = restore::resume_clock(&last, wall_now);
    let clock = Clock::starting_at(now, wall);
    let is_renamed = saved.as_ref().is_some_and(|saved| saved.names != settings.conduct.names);
    let terms = Handover {
        their_now: now,
        recovered_at: if last.at_rest { last.recovered_at } else { now },
        distrust_before: if is_renamed || wall_now < last.written.wall { now } else { last.distrust_before },
    };

    let mut scheduler = Scheduler::new(settings.clone(), settings.conduct.agent()?, seed, WRITER);
    scheduler.adopt(recovery, terms, now);
    let journal = &mut scheduler.journal;
    (journal.recovered_at, journal.distrust_before) = (terms.recovered_at, terms.distrust_before);
    // From this header on, an end without a farewell is a crash.
    journal.wants_header = !settings.is_console;
    if saved_seed.is_none() {
        journal.batch.put(Key::seed(), record::encode(&seed));
    }
    if !settings.is_console && saved.as_ref() != Some(&settings.conduct) {
        for (name, was, now) in saved.iter().flat_map(|saved| saved.differences(&settings.conduct)) {
            tracing::warn!("the {name} is now {now}; in the last run it was {was}");
        }
        journal.batch.put(Key::conduct(), record::encode(&settings.conduct));
    }
    Ok(Shared::new(scheduler, clock, notes, None))
}

pub(super) async fn run(shared: &Shared, store: &dyn Store) -> Result<()> {
    shared.update(|state, _| state.is_started = true);
    let kept = keep(shared, store).await;
    kept.and(store.close().await)
}

async fn keep(shared: &Shared, store: &dyn Store) -> Result<()> {
    loop {
        keeper::wait_for_chores(shared).await;
        let is_last = shared.drive(|state, _| {
            let scheduler = &mut state.scheduler;
            // A console that has only looked writes nothing.
            let has_written = !scheduler.settings.is_console || scheduler.journal.saved_at > Timestamp::ZERO;
            scheduler.journal.wants_header |= state.closing.is_some() && has_written;
            state.closing.is_some() && !(has_written && scheduler.shorten_journal())
        });
        keeper::round(shared, store, |batch| store.commit(batch).map_ok(|()| true)).await?;
        if is_last {
            return Ok(());
        }
    }
}
