use std::collections::BTreeMap;
use std::ops::Range;

use futures::FutureExt;
use futures::future::ready;
use parking_lot::Mutex;

use super::batch::Batch;
use super::interface::{Call, Page, Reader, Store};
use crate::format::key::Key;

#[derive(Default)]
pub(crate) struct Memory(pub(crate) Mutex<BTreeMap<Key, Vec<u8>>>);

impl Memory {
    pub(crate) fn apply(&self, writes: impl IntoIterator<Item = (Key, Option<Vec<u8>>)>) {
        let mut records = self.0.lock();
        for (key, value) in writes {
            match value {
                Some(value) => records.insert(key, value),
                None => records.remove(&key),
            };
        }
    }
}

impl Reader for Memory {
    fn get<'a>(&'a self, keys: &'a [Key]) -> Call<'a, Vec<Option<Vec<u8>>>> {
        let records = self.0.lock();
        ready(Ok(keys.iter().map(|key| records.get(key).cloned()).collect())).boxed()
    }

    fn scan(&self, range: Range<Key>) -> Call<'_, Page> {
        ready(Page::fill(self.0.lock().range(range).map(|(key, value)| Ok((key.clone(), value.clone())))))
            .boxed()
    }
}

impl Store for Memory {
    fn commit(&self, batch: Batch) -> Call<'_, ()> {
        self.apply(batch.writes);
        ready(Ok(())).boxed()
    }

    fn close(&self) -> Call<'_, ()> {
        ready(Ok(())).boxed()
    }
}
