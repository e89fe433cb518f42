//! The one writer: it cuts commits, and does the reads that must fall between them.

use std::time::Duration;

use super::shared::Shared;
use crate::error::Result;
use crate::format::envelope::unseal;
use crate::format::key::Key;
use crate::store::batch::Batch;
use crate::store::interface::Reader;

const LINGER_FOR_EACH_LEASE: Duration = Duration::from_micros(500);
const SHORTEST_LINGER: Duration = Duration::from_millis(2);
const LONGEST_LINGER: Duration = Duration::from_millis(16);

/// How long a commit waits for the outcomes of requests in flight to join it, and so to share its syncs.
fn linger(leases_out: usize) -> Duration {
    let for_all = LINGER_FOR_EACH_LEASE.saturating_mul(leases_out.try_into().unwrap_or(u32::MAX));
    for_all.clamp(SHORTEST_LINGER, LONGEST_LINGER)
}

/// Waits until there is something to write or read.
pub(super) async fn wait_for_work(shared: &Shared) {
    if !shared.lock().has_work_for_writer() {
        shared.writer.notified().await;
    }
    let hurry = async {
        while !shared.lock().is_in_a_hurry() {
            shared.writer.notified().await;
        }
    };
    let leases_out = shared.lock().scheduler.leases().len();
    let _ = tokio::time::timeout(linger(leases_out), hurry).await;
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
    let (batch, reads) = shared.drive(|state, time| {
        let scheduler = &mut state.scheduler;
        let at_rest =
            scheduler.settings().is_console || state.closing.is_some() && scheduler.leases().len() == 0;
        (scheduler.take_batch(time, at_rest), scheduler.take_reads())
    });
    if let Some(mut batch) = batch {
        // Cutting a full journal lets grants go on.
        shared.lock().wake_watchers();
        shared.lock().scheduler.settings().spill_file.check()?;
        // All that was written for this batch was written before it was cut.
        let synced = shared.outputs.sync();
        batch.seal();
        synced.await?;
        if !commit(batch).await? {
            return Ok(false);
        }
        shared.update(|state, time| state.committed(time.now));
    }
    if !reads.is_empty() {
        let keys: Vec<Key> = reads.iter().map(|read| read.key.clone()).collect();
        let opened = keys
            .iter()
            .zip(reader.get(&keys).await?)
            .map(|(key, sealed)| unseal(key, sealed.ok_or_else(|| key.damaged("it is missing"))?));
        let values: Vec<_> = opened.collect();
        shared.update(|state, time| {
            reads.iter().zip(values).for_each(|(read, value)| state.scheduler.deliver(read, value, time.now))
        });
    }
    Ok(true)
}
