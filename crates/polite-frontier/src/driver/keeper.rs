//! The one writer: it cuts commits, and does the reads that must fall between them.

use std::time::Duration;

use super::Shared;
use super::lookout::complete;
use crate::error::Result;
use crate::record::Key;
use crate::store::{Batch, Reader};

/// How long a commit waits for the outcomes of other requests in flight to join it.
const LINGER: Duration = Duration::from_millis(2);

/// Waits until there is something to write or read.
pub(super) async fn wait_for_chores(shared: &Shared) {
    if !shared.lock().has_chores() {
        shared.keeper.notified().await;
    }
    let hurry = async {
        while !shared.lock().is_in_a_hurry() {
            shared.keeper.notified().await;
        }
    };
    let _ = tokio::time::timeout(LINGER, hurry).await;
}

/// Saves all changes so far with `commit`, then serves the reads that were waiting.
///
/// `false` if `commit` says that the node has been evicted.
pub(super) async fn round<F>(
    shared: &Shared,
    reader: &dyn Reader,
    commit: impl FnOnce(Batch) -> F,
) -> Result<bool>
where
    F: Future<Output = Result<bool>>,
{
    let (batch, loads, lookups) = shared.drive(|state, time| {
        let scheduler = &mut state.scheduler;
        let at_rest = scheduler.settings.is_console || state.closing.is_some() && scheduler.in_flight() == 0;
        let batch = scheduler.take_batch(time, at_rest);
        let lookups =
            state.questions.drain(..).map(|(address, asker)| (scheduler.look_up(&address, time), asker));
        let lookups: Vec<_> = lookups.collect();
        (batch, scheduler.take_loads(), lookups)
    });
    if let Some(mut batch) = batch {
        // Cutting a full journal lets grants go on.
        shared.lock().wake_watchers();
        batch.seal();
        if !commit(batch).await? {
            return Ok(false);
        }
        shared.update(|state, time| state.committed(time.now));
    }
    if !loads.is_empty() {
        let keys: Vec<Key> = loads.iter().map(|load| load.key.clone()).collect();
        let mut loaded = loads.into_iter().zip(reader.read(&keys).await?);
        shared.update(|state, time| {
            loaded.try_for_each(|(load, value)| state.scheduler.deliver(load, value, time.now))
        })?;
    }
    for (lookup, asker) in lookups {
        let _ = asker.send(complete(lookup, reader).await);
    }
    Ok(true)
}
