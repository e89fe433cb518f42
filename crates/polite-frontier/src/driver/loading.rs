//! The one loader, which brings cold hosts back into memory, and the pins by which callers ask it to.
//!
//! Cold hosts do not change, and their inbox only grows. So they are read, and take in their inbox, while the crawl goes on.

use std::convert::Infallible;

use super::restore::Source;
use super::shared::Shared;
use crate::error::{ErrorKind, Result};
use crate::format::cold::ColdRecord;
use crate::format::key::Partition;
use crate::scheduler::Scheduler;
use crate::scheduler::partition::pins::Need;
use crate::scheduler::partition::rotation::Call;
use crate::store::interface::Reader;

/// For as long as this lives, none of a partition's hosts becomes cold.
pub(crate) struct Pin<'a> {
    shared: &'a Shared,
    partition: Partition,
    need: Need,
}

impl Drop for Pin<'_> {
    fn drop(&mut self) {
        self.shared.lock().scheduler.unpin(self.partition, self.need);
    }
}

impl<'a> Pin<'a> {
    /// Hosts that are cold already may stay so.
    pub(crate) fn new(shared: &'a Shared, partition: Partition) -> Self {
        Self::with_need(shared, partition, Need::Stay)
    }

    fn with_need(shared: &'a Shared, partition: Partition, need: Need) -> Self {
        shared.drive(|state, _| state.scheduler.pin(partition, need));
        Self { shared, partition, need }
    }

    /// Pins a partition with all its hosts in memory, unless they are damaged or are another node's.
    pub(crate) async fn if_sound(shared: &'a Shared, partition: Partition) -> Result<Self> {
        let pin = Self::with_need(shared, partition, Need::ComeBack);
        let has_come_back = shared.wait_for(|state| match state.check_open() {
            Ok(()) if state.scheduler.cold().can_come_back(partition) => None,
            is_open => Some(is_open),
        });
        has_come_back.await.map(|()| pin)
    }

    /// Pins a host's partition, with that host in memory if the crawl has met it and it is this node's.
    pub(crate) async fn with_host(shared: &'a Shared, name: &str) -> Result<Self> {
        let (pin, partition) = (Self::new(shared, Partition::of(name)), Partition::of(name));
        if shared.lock().scheduler.hosts().find(name).is_some() {
            return Ok(pin);
        }
        Self::with_all_hosts(shared, partition).await
    }

    /// As [`if_sound`](Self::if_sound), but it fails if they are damaged.
    pub(crate) async fn with_all_hosts(shared: &'a Shared, partition: Partition) -> Result<Self> {
        let pin = Self::if_sound(shared, partition).await?;
        let damage = shared.lock().scheduler.cold().damage(partition).cloned();
        damage.map_or(Ok(pin), Err)
    }

    /// A scheduler with the partition's cold hosts as they will be once they have acted on their inbox, or `None` if
    /// it has none. With `only`, no other host has its URLs.
    pub(super) async fn copy(&self, reader: &dyn Reader, only: Option<&str>) -> Result<Option<Scheduler>> {
        let Self { shared, partition, .. } = *self;
        let Some((record, tail)) = saved_record(shared, partition).await? else { return Ok(None) };
        let (source, now) = (Source::of(shared, reader), shared.clock.now());
        let mut merge = shared.lock().scheduler.begin_copy(partition, only, now);
        let read = async {
            merge.take_hosts(source.cold_hosts(partition, &record, only).await?);
            source.merge_inbox(&record, &mut merge).await?;
            merge.take_chunk(&tail)
        };
        let read = read.await;
        shared.lock().check_open()?;
        // If they have come back meanwhile, what was read may have been changed or deleted.
        if shared.lock().scheduler.cold().record(partition).is_none() {
            return Ok(None);
        }
        read.and_then(|()| merge.into_copy()).map(Some)
    }
}

/// A partition's record and the tail of its inbox, once the store has all that they speak of.
async fn saved_record(shared: &Shared, partition: Partition) -> Result<Option<(ColdRecord, Vec<u8>)>> {
    let found = shared.drive(|state, _| {
        let (cold, saved) = (state.scheduler.cold(), state.scheduler.journal().committed());
        let (record, tail) = (cold.record(partition)?.clone(), cold.tail(partition).to_vec());
        let receipt = if record.sequence > saved { state.receipt() } else { Default::default() };
        Some((record, tail, receipt, state.check_open()))
    });
    let Some((record, tail, receipt, is_open)) = found else { return Ok(None) };
    is_open?;
    receipt.await.map(|_| Some((record, tail)))
}

/// Brings back each partition that is called for. It ends only if the store fails.
pub(super) async fn run(shared: &Shared, reader: &dyn Reader) -> Result<Infallible> {
    loop {
        let Some(call) = shared.drive(|state, _| state.scheduler.begin_loading()) else {
            shared.loader.notified().await;
            continue;
        };
        match answer(shared, reader, call).await {
            Err(error) if error.kind() == ErrorKind::Closed => return std::future::pending().await,
            answered => answered?,
        }
    }
}

async fn answer(shared: &Shared, reader: &dyn Reader, call: Call) -> Result<()> {
    let pin = Pin::new(shared, call.partition);
    let brought = bring_back(shared, reader, call).await;
    let is_short_of_room = shared.update(|state, time| {
        if let Some(damage) = brought.as_ref().err().filter(|error| error.kind() == ErrorKind::Damaged) {
            state.scheduler.stop_cold_hosts(call.partition, damage);
        }
        state.scheduler.end_loading(call.partition, time.now);
        state.scheduler.is_short_of_room()
    });
    drop(pin);
    match brought {
        Err(error) if error.kind() != ErrorKind::Damaged => Err(error),
        // That commit makes room, by evicting other hosts.
        _ if is_short_of_room => shared.save(|state, _| state.scheduler.request_commit()).await,
        // A store in memory answers at once, and the writer shares this task.
        _ => {
            tokio::task::yield_now().await;
            Ok(())
        }
    }
}

async fn bring_back(shared: &Shared, reader: &dyn Reader, Call { partition, cause }: Call) -> Result<()> {
    let Some((mut record, _)) = saved_record(shared, partition).await? else { return Ok(()) };
    let source = Source::of(shared, reader);
    let hosts = source.cold_hosts(partition, &record, None).await?;
    let mut merge = shared.drive(|state, time| state.scheduler.begin_merge(partition, time.now));
    merge.take_hosts(hosts);
    loop {
        source.merge_inbox(&record, &mut merge).await?;
        let unfinished = shared.update(|state, time| {
            state.check_open()?;
            let record = state.scheduler.cold().record(partition);
            if record.is_some_and(|record| !merge.missing_chunks(record).is_empty()) {
                return Ok(Some(merge));
            }
            state.scheduler.end_merge(merge, cause, time.now).map(|()| None)
        })?;
        let Some(so_far) = unfinished else { return Ok(()) };
        let Some((longer, _)) = saved_record(shared, partition).await? else { return Ok(()) };
        (merge, record) = (so_far, longer);
        shared.lock().scheduler.update_merge(&mut merge);
    }
}
