//! Bringing a partition's cold hosts back into memory, or reading a copy of them to answer a question.
//!
//! Cold hosts do not change, and their inbox only grows. So they are read while the crawl goes on.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use super::restore;
use super::shared::{Shared, Storage};
use crate::commit::recovery::Recovered;
use crate::error::{Error, ErrorKind, Result};
use crate::format::cold::ColdRecord;
use crate::format::key::{Key, Partition};
use crate::scheduler::Scheduler;
use crate::store::interface::{Reader, Store};

/// A commit waits for at most one such read.
const CHUNKS_AT_ONCE: usize = 16;

/// For as long as this lives, none of a partition's hosts leaves memory.
pub(crate) struct Pin<'a> {
    shared: &'a Shared,
    partition: Partition,
}

impl Drop for Pin<'_> {
    fn drop(&mut self) {
        self.shared.lock().scheduler.cold_mut().unpin(self.partition);
    }
}

/// What the store has of a partition's cold hosts.
struct Stored {
    hosts: Recovered,
    inbox: Vec<Vec<u8>>,
}

impl<'a> Pin<'a> {
    pub(crate) fn new(shared: &'a Shared, partition: Partition) -> Self {
        shared.lock().scheduler.cold_mut().pin(partition);
        Self { shared, partition }
    }

    /// Pins a host's partition, with that host in memory if the crawl has met it.
    pub(crate) async fn with_host(shared: &'a Shared, name: &str) -> Result<Self> {
        let pin = Self::new(shared, Partition::of(name));
        if shared.lock().scheduler.hosts().find(name).is_none() {
            pin.bring_back().await?;
        }
        Ok(pin)
    }

    fn store(&self) -> Result<Arc<dyn Store>> {
        match &self.shared.storage {
            Storage::Alone(store) => store.upgrade(),
            Storage::Cluster(_) => None,
        }
        .ok_or_else(Error::closed)
    }

    /// The partition's record and the tail of its inbox, once the store has all that they speak of.
    async fn saved_record(&self) -> Result<Option<(ColdRecord, Vec<u8>)>> {
        let found = self.shared.drive(|state, _| {
            let (cold, saved) = (state.scheduler.cold(), state.scheduler.journal().committed());
            let (record, tail) = (cold.record(self.partition)?.clone(), cold.tail(self.partition).to_vec());
            let receipt = if record.sequence > saved { state.receipt() } else { Default::default() };
            Some((record, tail, receipt, state.check_open()))
        });
        let Some((record, tail, receipt, is_open)) = found else { return Ok(None) };
        is_open?;
        receipt.await.map(|_| Some((record, tail)))
    }

    async fn read_inbox(&self, reader: &dyn Reader, chunks: Range<u32>) -> Result<Vec<Vec<u8>>> {
        let keys: Vec<Key> = chunks.map(|number| Key::inbox_chunk(self.partition, number)).collect();
        let mut inbox = Vec::new();
        for keys in keys.chunks(CHUNKS_AT_ONCE) {
            for (key, chunk) in keys.iter().zip(reader.read(keys).await?) {
                inbox.push(chunk.ok_or_else(|| key.damaged("it is missing"))?);
            }
        }
        Ok(inbox)
    }

    /// With `only`, the marks of all other hosts are left out.
    async fn read(&self, record: &ColdRecord, only: Option<&str>) -> Result<Stored> {
        let store = self.store()?;
        let (settings, seed) = self.shared.settings_and_seed();
        let hosts = restore::cold_hosts(&*store, (&settings, seed), (self.partition, record), only).await?;
        Ok(Stored { hosts, inbox: self.read_inbox(&*store, 0..record.inbox_chunks).await? })
    }

    /// What was read counts only if the hosts are still cold. Otherwise it may have been changed or deleted meanwhile.
    fn if_still_cold<T>(&self, read: Result<T>) -> Result<Option<T>> {
        let state = self.shared.lock();
        state.check_open()?;
        state.scheduler.cold().record(self.partition).map(|_| read).transpose()
    }

    /// Brings all of the partition's hosts into memory. If they are damaged they are stopped, and that is the error.
    pub(crate) async fn bring_back(&self) -> Result<()> {
        let brought = self.read_and_take_in().await;
        if let Err(damage) = &brought
            && damage.kind() == ErrorKind::Damaged
        {
            self.shared.update(|state, _| state.scheduler.stop_cold_hosts(self.partition, damage));
        }
        brought
    }

    async fn read_and_take_in(&self) -> Result<()> {
        let Some((record, _)) = self.saved_record().await? else { return Ok(()) };
        let Some(mut stored) = self.if_still_cold(self.read(&record, None).await)? else { return Ok(()) };
        loop {
            let unfinished = self.shared.update(|state, time| {
                state.check_open()?;
                match state.scheduler.cold().record(self.partition) {
                    Some(record) if record.inbox_chunks as usize > stored.inbox.len() => Ok(Some(stored)),
                    Some(_) => state
                        .scheduler
                        .bring_back(self.partition, stored.hosts, stored.inbox, time.now)
                        .map(|()| None),
                    None => Ok(None),
                }
            })?;
            let Some(mut so_far) = unfinished else { return Ok(()) };
            let Some((record, _)) = self.saved_record().await? else { return Ok(()) };
            let more = self.read_inbox(&*self.store()?, so_far.inbox.len() as u32..record.inbox_chunks).await;
            so_far.inbox.extend(self.if_still_cold(more)?.unwrap_or_default());
            stored = so_far;
        }
    }

    /// A scheduler with the partition's cold hosts as they will be once they have acted on their inbox, or `None` if
    /// it has none. With `only`, no other host has its URLs.
    pub(super) async fn replica(&self, only: Option<&str>) -> Result<Option<Scheduler>> {
        let Some((record, tail)) = self.saved_record().await? else { return Ok(None) };
        let Some(Stored { hosts, mut inbox }) = self.if_still_cold(self.read(&record, only).await)? else {
            return Ok(None);
        };
        inbox.push(tail);
        let mut replica = self.shared.lock().scheduler.replica_of(self.partition);
        replica.take_in_cold_hosts(hosts, (self.partition, &inbox), only, self.shared.clock.now())?;
        Ok(Some(replica))
    }
}

/// Pins a partition with all its hosts in memory, unless they are damaged.
pub(crate) async fn bring_back_if_sound(shared: &Shared, partition: Partition) -> Result<Pin<'_>> {
    let pin = Pin::new(shared, partition);
    match pin.bring_back().await {
        Err(error) if error.kind() != ErrorKind::Damaged => Err(error),
        _ => Ok(pin),
    }
}

/// Brings back each partition whose turn comes. It ends only if the store fails.
pub(super) async fn run(shared: &Shared) -> Result<Infallible> {
    loop {
        let called = shared.lock().scheduler.called_partition();
        let Some(partition) = called else {
            shared.loader.notified().await;
            continue;
        };
        match serve_call(shared, partition).await {
            Err(error) if error.kind() == ErrorKind::Closed => return std::future::pending().await,
            served => served?,
        }
    }
}

async fn serve_call(shared: &Shared, partition: Partition) -> Result<()> {
    let pin = bring_back_if_sound(shared, partition).await?;
    let brought = shared.drive(|state, time| state.scheduler.count_busy_and_idle(partition, time.now));
    drop(pin);
    // That commit evicts other hosts to make room.
    shared.save(|_, _| {}).await?;
    shared.update(|state, time| state.scheduler.end_call(brought, time.now));
    Ok(())
}
