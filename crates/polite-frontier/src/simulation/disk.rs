//! The real log, on files that take their time, sometimes fail in the middle of a commit, and lose or tear what was not
//! synced when the process ends.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;

use super::web::some_time;
use super::world::{Sabotage, World};
use crate::error::{Error, ErrorKind};
use crate::format::codec::encode;
use crate::format::current::Header;
use crate::format::envelope::{seal, unseal};
use crate::format::key::Key;
use crate::store::batch::Batch;
use crate::store::interface::{Call, Page, Reader, Store};
use crate::store::log::Log;
use crate::store::log::simulated::SimulatedFiles;
use crate::store::memory::Memory;

pub(super) struct Disk {
    pub(super) world: Arc<World>,
    pub(super) records: Arc<Memory>,
    log: Mutex<Log<SimulatedFiles>>,
    /// Only for [`Sabotage::AcknowledgeEarly`]: what a crash puts back.
    undo: Mutex<Vec<(Key, Option<Vec<u8>>)>>,
}

impl Disk {
    pub(super) fn new(world: Arc<World>, records: Arc<Memory>) -> Self {
        let log = Log::open(world.files.clone()).unwrap().with_segment_size(100_000).into();
        Self { world, records, log, undo: Mutex::default() }
    }

    async fn take_a_while(&self) {
        let time = some_time(&mut self.world.random.lock(), Duration::from_millis(100));
        tokio::time::sleep(time).await;
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        if self.world.sabotage.is_some() {
            return self.records.apply(self.undo.lock().drain(..));
        }
        self.world.files.cut_power(&mut self.world.random.lock());
        *self.records.0.lock() = self.world.files.recover().1;
    }
}

impl Reader for Disk {
    fn get<'a>(&'a self, keys: &'a [Key]) -> Call<'a, Vec<Option<Vec<u8>>>> {
        self.take_a_while().then(|()| self.records.get(keys)).boxed()
    }

    fn scan(&self, range: Range<Key>) -> Call<'_, Page> {
        self.records.scan(range)
    }
}

impl Store for Disk {
    fn commit(&self, mut batch: Batch) -> Call<'_, ()> {
        Box::pin(async move {
            self.take_a_while().await;
            if self.world.is_stormy() && self.world.chance(2000) {
                self.world.files.fail_in(Some(self.world.random.lock().u32(..5)));
            }
            match self.world.sabotage {
                Some(Sabotage::ForgeCleanStop) => forge_clean_stop(&mut batch),
                Some(Sabotage::AcknowledgeEarly) => {
                    let records = self.records.0.lock();
                    *self.undo.lock() =
                        batch.writes.keys().map(|key| (key.clone(), records.get(key).cloned())).collect();
                }
                _ => {}
            }
            let saved = self.log.lock().commit(batch.frames());
            self.world.files.fail_in(None);
            saved.map_err(|cause| Error::new(ErrorKind::Storage, cause))?;
            self.records.apply(batch.writes);
            self.take_a_while().await;
            Ok(())
        })
    }

    fn close(&self) -> Call<'_, ()> {
        self.undo.lock().clear();
        self.records.close()
    }
}

fn forge_clean_stop(batch: &mut Batch) {
    let key = Key::journal(0, batch.sequence, 0);
    let value = unseal(&key, batch.writes[&key].clone().unwrap()).unwrap();
    let mut rest = &value[..];
    let header = Header { at_rest: true, ..key.take(&mut rest).unwrap() };
    batch.put(key, seal([&encode(&header), rest].concat()));
}
