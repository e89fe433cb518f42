//! Writing a body to disk as it arrives. One batch is hashed and written while the next is being received.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::time::{Duration, Instant};

use bytes::Bytes;
use ring::digest::{Context, SHA256};
use tokio::task::{JoinHandle, spawn_blocking};

use super::partial::Partial;

pub(super) const BATCH: usize = 1 << 20;
/// A kill costs a download no more than this much of its time.
const BETWEEN_SYNCS: Duration = Duration::from_secs(2);

/// A whole body on disk, still compressed. Its file is deleted with it, unless that has been renamed.
#[derive(Debug)]
pub(crate) struct Spooled {
    pub(crate) place: Partial,
    pub(crate) file: File,
    pub(crate) length: u64,
    pub(crate) sha256: [u8; 32],
}

impl Spooled {
    /// Reads it from its start. Only one reader may be in use at a time.
    pub(crate) fn reader(&self) -> io::Result<BufReader<&File>> {
        (&self.file).rewind()?;
        Ok(BufReader::with_capacity(BATCH / 4, &self.file))
    }
}

impl Drop for Spooled {
    fn drop(&mut self) {
        self.place.discard();
    }
}

struct Writer {
    place: Partial,
    file: File,
    hash: Context,
    length: u64,
    /// Without one the download cannot go on later, and its file is deleted with this.
    validator: Option<String>,
    is_whole: bool,
    synced_at: Instant,
}

impl Drop for Writer {
    fn drop(&mut self) {
        if self.validator.is_none() && !self.is_whole {
            self.place.discard();
        }
    }
}

impl Writer {
    /// Keeps the first `offset` bytes that are there.
    fn open(place: Partial, offset: u64, validator: Option<String>) -> io::Result<Self> {
        if offset == 0 {
            place.discard();
        }
        let mut file =
            File::options().read(true).write(true).create(true).truncate(false).open(place.path())?;
        file.set_len(offset)?;
        let (mut hash, mut buffer) = (Context::new(&SHA256), vec![0; if offset > 0 { BATCH } else { 0 }]);
        while let read @ 1.. = file.read(&mut buffer)? {
            hash.update(&buffer[..read]);
        }
        Ok(Self { place, file, hash, length: offset, validator, is_whole: false, synced_at: Instant::now() })
    }

    fn write(mut self, batch: &[Bytes], must_sync: bool) -> io::Result<Self> {
        for data in batch {
            self.hash.update(data);
            self.file.write_all(data)?;
            self.length += data.len() as u64;
        }
        if let Some(validator) =
            self.validator.as_ref().filter(|_| must_sync || self.synced_at.elapsed() >= BETWEEN_SYNCS)
        {
            self.file.sync_data()?;
            self.place.save_progress(self.length, validator)?;
            self.synced_at = Instant::now();
        }
        Ok(self)
    }
}

pub(super) struct Spool {
    writing: JoinHandle<io::Result<Writer>>,
    batch: Vec<Bytes>,
    batched: usize,
}

impl Spool {
    pub(super) fn open(place: Partial, offset: u64, validator: Option<String>) -> Self {
        Self {
            writing: spawn_blocking(move || Writer::open(place, offset, validator)),
            batch: Vec::new(),
            batched: 0,
        }
    }

    pub(super) async fn push(&mut self, data: Bytes) -> io::Result<()> {
        self.batched += data.len();
        self.batch.push(data);
        if self.batched >= BATCH { self.hand_over(false).await } else { Ok(()) }
    }

    /// Starts writing what has been pushed, once the batch before it is written.
    pub(super) async fn hand_over(&mut self, must_sync: bool) -> io::Result<()> {
        let (writer, batch) = ((&mut self.writing).await??, std::mem::take(&mut self.batch));
        (self.writing, self.batched) = (spawn_blocking(move || writer.write(&batch, must_sync)), 0);
        Ok(())
    }

    /// Ends it, and returns its file. A download that may go on later stays on disk, and gives no [`Spooled`].
    pub(super) async fn finish(mut self, may_go_on: bool) -> io::Result<(File, Option<Spooled>)> {
        self.hand_over(may_go_on).await?;
        let mut writer = self.writing.await??;
        if may_go_on {
            return Ok((writer.file.try_clone()?, None));
        }
        let sha256 = writer.hash.clone().finish().as_ref().try_into().unwrap_or_default();
        let spooled = Spooled {
            place: writer.place.clone(),
            file: writer.file.try_clone()?,
            length: writer.length,
            sha256,
        };
        writer.is_whole = true;
        Ok((writer.file.try_clone()?, Some(spooled)))
    }
}
