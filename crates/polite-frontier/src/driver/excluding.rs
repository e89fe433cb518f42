//! Applying a new exclusion to all that is queued.

use std::task::{Context, Poll};

use super::loading::Pin;
use super::shared::{Shared, State};
use crate::clock::Reading;
use crate::error::Result;
use crate::format::key::Partition;
use crate::scheduler::grant::Served;
use crate::scheduler::host::id::HostId;

/// Sorts until the exclusion has reached these hosts and all that are cold, whether or not anyone asks for leases, and
/// saves that.
pub(crate) async fn sort(shared: &Shared, hosts: Vec<HostId>) -> Result<()> {
    let has_cold_hosts = || !shared.lock().scheduler.cold().is_empty();
    let had_cold_hosts = has_cold_hosts();
    sort_in_memory(shared, hosts).await?;
    if had_cold_hosts || has_cold_hosts() {
        for partition in Partition::all() {
            sort_partition(shared, partition).await?;
        }
    }
    Ok(())
}

async fn sort_partition(shared: &Shared, partition: Partition) -> Result<()> {
    let _stays = Pin::new(shared, partition);
    if shared.look_fairly(|state, _| {
        state.scheduler.cold().is_behind_exclusion(partition, state.scheduler.settings())
    }) {
        Pin::if_sound(shared, partition).await?;
    }
    let hosts = shared.lock().scheduler.hosts().of_partition(partition).to_vec();
    sort_in_memory(shared, hosts).await
}

async fn sort_in_memory(shared: &Shared, mut hosts: Vec<HostId>) -> Result<()> {
    std::future::poll_fn(|cx| shared.drive(|state, time| sort_some(state, &mut hosts, time, cx))).await?;
    shared.save(|_, _| {}).await
}

fn sort_some(
    state: &mut State,
    hosts: &mut Vec<HostId>,
    time: Reading,
    cx: &Context<'_>,
) -> Poll<Result<()>> {
    state.check_open()?;
    let has_more_at_hand = matches!(state.scheduler.sort(time.now), Served::Yield);
    while hosts.pop_if(|&mut id| !state.scheduler.is_excluding(id)).is_some() {}
    if hosts.is_empty() || has_more_at_hand {
        // Hosts may have become ready.
        state.wake_watchers();
    }
    if hosts.is_empty() {
        return Poll::Ready(Ok(()));
    }
    if has_more_at_hand {
        cx.waker().wake_by_ref();
    } else {
        state.watch(cx);
    }
    Poll::Pending
}
