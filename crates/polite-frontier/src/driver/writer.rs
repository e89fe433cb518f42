//! The one writer: it cuts commits, and does the reads that must fall between them.

use std::time::Duration;

use super::reading;
use super::shared::Shared;
use crate::error::Result;
use crate::scheduler::reads::{Read, Wanted};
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

/// Takes the next commit, once it has all the links of its pages, and the reads that are to follow it.
async fn cut(shared: &Shared) -> (Option<Batch>, Vec<Read>) {
    loop {
        let taken = shared.drive(|state, time| {
            if state.pending_links.take_part(&mut state.scheduler, time) {
                state.wake_watchers();
                return None;
            }
            let scheduler = &mut state.scheduler;
            let at_rest =
                scheduler.settings().is_console || state.closing.is_some() && scheduler.leases().len() == 0;
            Some((scheduler.take_batch(time, at_rest), scheduler.take_reads()))
        });
        match taken {
            Some(taken) => return taken,
            None => tokio::task::yield_now().await,
        }
    }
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
    let (batch, reads) = cut(shared).await;
    if let Some(mut batch) = batch {
        // Cutting a full journal lets grants go on.
        shared.lock().wake_watchers();
        shared.lock().scheduler.budget().spill_file.check()?;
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
        let values = reading::values_of(reader, &reads).await?;
        for (read, value) in reads.iter().zip(&values) {
            if let (Wanted::Rules(_, digest), Ok(file)) = (read.wanted, value) {
                shared.compile_ahead(file, Some(digest));
            }
        }
        shared.update(|state, time| {
            reads.iter().zip(values).for_each(|(read, value)| state.scheduler.deliver(read, value, time.now))
        });
    }
    Ok(true)
}
