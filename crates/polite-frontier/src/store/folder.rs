//! A crawl in a folder: a `FORMAT` file, which is also the lock, and a sled database in `db`.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};

use futures::FutureExt;
use tokio::sync::oneshot;

use super::batch::Batch;
use super::interface::{Call, Page, Reader, Store};
use super::marker::{Marker, error, unusable, when_unlocked};
use crate::error::{Error, ErrorKind, Result};
use crate::format::key::Key;

/// The scheduler keeps what it needs, so sled's cache has only to hold the tree's upper levels.
const CACHE: u64 = 4 << 20;

type Job = Box<dyn FnOnce(&sled::Db, &mut Marker) + Send>;

/// What the folder's thread is asked to do.
enum Order {
    Run(Job),
    Close(oneshot::Sender<()>),
}

/// One thread makes every call to sled. Spread over a pool, sled's garbage would lie in as many heaps.
pub(crate) struct Folder {
    path: Arc<Path>,
    orders: mpsc::Sender<Order>,
}

/// sled hands a failed write to other threads as the `Debug` text of its error, and this reads that back.
fn system_error(cause: io::Error) -> io::Error {
    let text = cause.to_string();
    let code = text.split_once("Os { code: ").and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
    code.map_or(cause, io::Error::from_raw_os_error)
}

fn from_sled(path: &Path, cause: sled::Error) -> Error {
    match cause {
        sled::Error::Io(cause) => {
            let cause = system_error(cause);
            let what = format!(
                "cannot be read or written: {cause}; mend that and resume, and nothing acknowledged is lost"
            );
            error(ErrorKind::Storage, path, what).caused_by(cause)
        }
        other => error(ErrorKind::Damaged, path, format!("is damaged: {other}; restore it from a backup"))
            .caused_by(other),
    }
}

fn open_db(path: &Path) -> Result<sled::Db> {
    // Each commit flushes, so no thread need wake up to.
    let config = || sled::Config::new().path(path.join("db")).cache_capacity(CACHE).flush_every_ms(None);
    when_unlocked(path, || match config().open() {
        // sled tells a taken lock apart only by its text.
        Err(sled::Error::Io(cause)) if cause.to_string().contains("could not acquire lock") => Ok(None),
        Err(sled::Error::Io(cause)) => Err(unusable(path, system_error(cause))),
        other => other.map(Some).map_err(|cause| from_sled(path, cause)),
    })
}

fn serve(db: sled::Db, mut marker: Marker, orders: mpsc::Receiver<Order>) {
    let closer = orders.iter().find_map(|order| match order {
        Order::Run(job) => {
            job(&db, &mut marker);
            None
        }
        Order::Close(closer) => Some(closer),
    });
    drop(db);
    drop(marker);
    let _ = closer.map(|closer| closer.send(()));
}

/// sled frees old pages and disk segments through crossbeam's epochs, a few hundred for every 128 calls.
/// A batch is one call, and a page may be large, so without this they would pile up.
fn collect_garbage(rounds: usize) {
    (0..rounds).for_each(|_| crossbeam_epoch::pin().flush());
}

/// Waits for the folder's thread. A paused clock, as in a caller's tests, stands still meanwhile.
fn answer<T: Send + 'static>(path: &Arc<Path>, answer: oneshot::Receiver<T>) -> Call<'static, T> {
    let path = path.clone();
    let stopped = move || error(ErrorKind::Damaged, &path, "made sled give up; restore it from a backup");
    tokio::task::spawn_blocking(|| answer.blocking_recv())
        .map(|joined| joined.ok().and_then(Result::ok).ok_or_else(stopped))
        .boxed()
}

impl Folder {
    pub(crate) async fn open(path: PathBuf, create: bool) -> Result<Self> {
        let (path, (orders, to_serve), (sender, opened)) =
            (Arc::<Path>::from(path), mpsc::channel(), oneshot::channel());
        let folder = Self { path: path.clone(), orders };
        let work = move || match Marker::lock(&path, create).and_then(|marker| Ok((open_db(&path)?, marker)))
        {
            Ok((db, marker)) => {
                let _ = sender.send(Ok(()));
                serve(db, marker, to_serve);
            }
            Err(error) => drop(sender.send(Err(error))),
        };
        std::thread::Builder::new()
            .name("frontier-store".into())
            .spawn(work)
            .map_err(|cause| unusable(&folder.path, cause))?;
        answer(&folder.path, opened).await?.map(|()| folder)
    }

    /// Starts a job that touches this many keys.
    fn with_db<T: Send + 'static>(
        &self,
        keys: usize,
        job: impl FnOnce(&sled::Db, &mut Marker) -> sled::Result<T> + Send + 'static,
    ) -> Call<'_, T> {
        let (sender, done) = oneshot::channel();
        let _ = self.orders.send(Order::Run(Box::new(move |db, marker| {
            let _ = sender.send(job(db, marker));
            collect_garbage(3 + keys / 64);
        })));
        answer(&self.path, done).map(|done| done?.map_err(|cause| from_sled(&self.path, cause))).boxed()
    }
}

impl Reader for Folder {
    fn get<'a>(&'a self, keys: &'a [Key]) -> Call<'a, Vec<Option<Vec<u8>>>> {
        let keys = keys.to_vec();
        self.with_db(keys.len(), move |db, _| {
            keys.iter().map(|key| Ok(db.get(&key.0)?.map(|value| value.to_vec()))).collect()
        })
    }

    fn scan(&self, range: Range<Key>) -> Call<'_, Page> {
        self.with_db(0, move |db, _| {
            let records = db.range(range.start.0..range.end.0);
            Page::fill(records.map(|record| record.map(|(key, value)| (Key(key.to_vec()), value.to_vec()))))
        })
    }
}

impl Store for Folder {
    fn commit(&self, batch: Batch) -> Call<'_, ()> {
        self.with_db(batch.writes.len(), move |db, marker| {
            marker.upgrade()?;
            let (mut writes, mut spent_chunks) = (sled::Batch::default(), Vec::new());
            for (key, value) in batch.writes {
                match value {
                    Some(value) => writes.insert(key.0, value),
                    None if key.is_chunk() => spent_chunks.push(key),
                    None => writes.remove(key.0),
                }
            }
            db.apply_batch(writes)?;
            // A batch holds every leaf that it touches in memory, and forgetting a host deletes all its chunks.
            // No record leads to them any more, so one that a crash leaves behind costs only its space.
            for key in spent_chunks {
                db.remove(key.0)?;
                collect_garbage(1);
            }
            db.flush().map(drop)
        })
    }

    fn close(&self) -> Call<'_, ()> {
        let (sender, closed) = oneshot::channel();
        let _ = self.orders.send(Order::Close(sender));
        answer(&self.path, closed)
    }
}
