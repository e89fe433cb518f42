//! A crawl in a folder. `docs/storage.md` says what is in it.
//!
//! A commit has two syncs: of its segment, and then of `HEAD`. So a log that ends before its head says was cut, which is an
//! error. One that ends in part of a commit past its head was torn by a crash, and that part is dropped.
//!
//! The index has a checkpoint after every 16,384 changes or 8 segments, with its place in the log and a digest of all its entries.
//! After a clean stop it is used if its files have the checksum that `HEAD` got then. After a crash it is used if its entries have
//! that digest, and only the log after the checkpoint is read. Otherwise it is built again from the whole log, and so it is after
//! any crash of a log under 16 MiB. With under 32 MiB of disk free it is built in memory.
//!
//! Once the log is one and a half times its live records, its oldest segment is copied to the end and deleted. So the space
//! that `forget` frees goes back to the system.

pub(crate) mod contents;
pub(crate) mod failure;
pub(crate) mod format_1;
pub(crate) mod index;
pub(crate) mod layout;
pub(crate) mod marker;
mod packs;
mod records;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use contents::Contents;
use failure::{damaged, unusable};
use futures::FutureExt;
use tokio::sync::oneshot;

use super::batch::Batch;
use super::interface::{Call, Page, Reader, Store};
use crate::error::Result;
use crate::format::key::Key;

/// What the folder's thread is asked to do.
enum Order {
    Run(Box<dyn FnOnce(&mut Contents) + Send>),
    Close(oneshot::Sender<Result<()>>),
}

/// One thread makes every call to the files. Spread over a pool, sled's garbage would lie in as many heaps.
pub(crate) struct Folder {
    path: Arc<Path>,
    orders: mpsc::Sender<Order>,
}

/// Between two orders it compacts one segment at most, and more while none is waiting.
fn serve(mut contents: Contents, orders: mpsc::Receiver<Order>) {
    let mut has_tidied = false;
    loop {
        match if has_tidied { orders.try_recv() } else { orders.recv().map_err(Into::into) } {
            Ok(Order::Run(job)) => job(&mut contents),
            Ok(Order::Close(closed)) => return drop(closed.send(contents.close())),
            Err(mpsc::TryRecvError::Empty) => {}
            Err(mpsc::TryRecvError::Disconnected) => return,
        }
        has_tidied = contents.tidy();
    }
}

/// Waits for the folder's thread. A paused clock, as in a caller's tests, stands still meanwhile.
fn answer<T: Send + 'static>(path: &Arc<Path>, answer: oneshot::Receiver<Result<T>>) -> Call<'static, T> {
    let path = path.clone();
    tokio::task::spawn_blocking(|| answer.blocking_recv())
        .map(move |joined| {
            joined.ok().and_then(Result::ok).ok_or_else(|| damaged(&path, "sled gave up on it"))?
        })
        .boxed()
}

impl Folder {
    pub(crate) async fn open(path: PathBuf, create: bool) -> Result<Self> {
        let (path, (orders, to_serve), (sender, opened)) =
            (Arc::<Path>::from(path), mpsc::channel(), oneshot::channel());
        let folder = Self { path: path.clone(), orders };
        let work = move || match Contents::open(path, create) {
            Ok(contents) => {
                let _ = sender.send(Ok(()));
                serve(contents, to_serve);
            }
            Err(error) => drop(sender.send(Err(error))),
        };
        std::thread::Builder::new()
            .name("frontier-store".into())
            .spawn(work)
            .map_err(|cause| unusable(&folder.path, cause))?;
        answer(&folder.path, opened).await.map(|()| folder)
    }

    /// Starts a job, which is given where to send its answer.
    fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Contents, oneshot::Sender<Result<T>>) + Send + 'static,
    ) -> Call<'_, T> {
        let (sender, done) = oneshot::channel();
        let _ = self.orders.send(Order::Run(Box::new(move |contents| job(contents, sender))));
        answer(&self.path, done)
    }
}

impl Reader for Folder {
    fn get<'a>(&'a self, keys: &'a [Key]) -> Call<'a, Vec<Option<Vec<u8>>>> {
        let keys = keys.to_vec();
        self.run(move |contents, answer| {
            drop(answer.send(keys.iter().map(|key| contents.get(key)).collect()))
        })
    }

    fn scan(&self, range: Range<Key>) -> Call<'_, Page> {
        self.run(move |contents, answer| drop(answer.send(contents.scan(range))))
    }
}

impl Store for Folder {
    fn commit(&self, batch: Batch) -> Call<'_, ()> {
        self.run(move |contents, answer| contents.commit(&batch, |saved| drop(answer.send(saved))))
    }

    fn close(&self) -> Call<'_, ()> {
        let (sender, closed) = oneshot::channel();
        let _ = self.orders.send(Order::Close(sender));
        answer(&self.path, closed)
    }
}
