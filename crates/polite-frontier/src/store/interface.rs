//! What every store can do.

use std::ops::Range;

use futures::future::BoxFuture;
use serde::de::DeserializeOwned;

use super::batch::Batch;
use crate::error::Result;
use crate::format::envelope::unseal;
use crate::format::key::Key;

/// What every call to a store returns.
///
/// Once polled, it must be polled to its end or dropped. Calls share a connection, whose answers come in
/// order, so one that is set aside holds up all later ones.
pub(crate) type Call<'a, T> = BoxFuture<'a, Result<T>>;

/// The first records of a range, in order.
#[derive(Default)]
pub(crate) struct Page {
    pub(crate) records: Vec<(Key, Vec<u8>)>,
    pub(crate) is_last: bool,
}

impl Page {
    const SIZE: usize = 4 << 20;

    /// Where the next page starts, if there is one.
    pub(crate) fn next_start(&self) -> Option<Key> {
        self.records.last().filter(|_| !self.is_last).map(|(key, _)| key.successor())
    }

    pub(super) fn fill<E>(records: impl Iterator<Item = Result<(Key, Vec<u8>), E>>) -> Result<Self, E> {
        let (mut page, mut size) = (Self::default(), 0);
        for record in records {
            let (key, value) = record?;
            size += key.0.len() + value.len();
            page.records.push((key, value));
            if size >= Self::SIZE {
                return Ok(page);
            }
        }
        Ok(Self { is_last: true, ..page })
    }
}

pub(crate) trait Reader: Send + Sync {
    fn get<'a>(&'a self, keys: &'a [Key]) -> Call<'a, Vec<Option<Vec<u8>>>>;

    fn scan(&self, range: Range<Key>) -> Call<'_, Page>;
}

/// The store of a crawl on one machine.
pub(crate) trait Store: Reader {
    /// Saves all of the batch or none of it.
    fn commit(&self, batch: Batch) -> Call<'_, ()>;

    /// Lets go of the state, so that it can be opened again.
    fn close(&self) -> Call<'_, ()>;
}

impl dyn Reader + '_ {
    pub(crate) async fn read(&self, keys: &[Key]) -> Result<Vec<Option<Vec<u8>>>> {
        let values = keys.iter().zip(self.get(keys).await?);
        values.map(|(key, value)| value.map(|value| unseal(key, value)).transpose()).collect()
    }

    pub(crate) async fn read_one(&self, key: &Key) -> Result<Option<Vec<u8>>> {
        Ok(self.read(std::slice::from_ref(key)).await?.pop().flatten())
    }

    pub(crate) async fn read_value<T: DeserializeOwned>(&self, key: &Key) -> Result<Option<T>> {
        self.read_one(key).await?.map(|bytes| key.decode(&bytes)).transpose()
    }

    /// Gives `each` every record of a range, in order.
    pub(crate) async fn read_all(
        &self,
        range: Range<Key>,
        mut each: impl FnMut(&Key, Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        self.try_all(range, |key, value| each(key, value?)).await
    }

    /// As [`read_all`](Self::read_all), but leaves it to `each` what comes of a value that is damaged.
    pub(crate) async fn try_all(
        &self,
        range: Range<Key>,
        mut each: impl FnMut(&Key, Result<Vec<u8>>) -> Result<()>,
    ) -> Result<()> {
        let (end, mut page) = (range.end.clone(), self.scan(range).await?);
        loop {
            let next = page.next_start();
            let next = futures::future::OptionFuture::from(next.map(|start| self.scan(start..end.clone())));
            // The store reads the next page while this one is decoded.
            let decode = async {
                page.records.into_iter().try_for_each(|(key, value)| each(&key, unseal(&key, value)))
            };
            let (next, decoded) = futures::join!(next, decode);
            decoded?;
            let Some(next) = next else { return Ok(()) };
            page = next?;
        }
    }
}
