//! A folder of format 1, which is one sled database. It is read as it is until the first commit migrates it.

use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io};

use super::index::files_in;
use super::layout::{Draft, LOG};
use super::packs::open_sled;
use crate::format::FORMAT;
use crate::format::key::Key;
use crate::store::interface::Page;
use crate::store::log::files::or_empty;

const BETWEEN_REPORTS: Duration = Duration::from_secs(5);

pub(crate) struct Format1(sled::Db);

impl Format1 {
    /// `None` if another process has it.
    pub(crate) fn open(database: &Path) -> io::Result<Option<Self>> {
        match open_sled(database) {
            // sled tells a taken lock apart only by its text.
            Err(sled::Error::Io(cause)) if cause.to_string().contains("could not acquire lock") => Ok(None),
            opened => Ok(Some(Self(opened.map_err(unreadable)?))),
        }
    }

    pub(super) fn get(&self, key: &Key) -> io::Result<Option<Vec<u8>>> {
        Ok(self.0.get(&key.0).map_err(unreadable)?.map(|value| value.to_vec()))
    }

    pub(crate) fn scan(&self, range: Range<Key>) -> io::Result<Page> {
        let records = self.0.range(range.start.0..range.end.0);
        Page::fill(
            records.map(|record| {
                record.map(|(key, value)| (Key(key.to_vec()), value.to_vec())).map_err(unreadable)
            }),
        )
    }

    /// Copies every record to a log beside the database, which it leaves as it is.
    pub(super) fn copy_to_log(&self, folder: &Path, database: &Path) -> io::Result<()> {
        let sizes = files_in(database)?.into_iter().map(|file| Ok(file.metadata()?.len()));
        let needed = sizes.sum::<io::Result<u64>>()?.div_ceil(1 << 20);
        tracing::warn!(
            "upgrading the state to format {FORMAT}, which earlier releases cannot open; that is safe to stop, and needs up to \
             {needed} MiB more disk until it is done"
        );
        let (mut draft, mut start, mut reported) =
            (Draft::begin(folder)?, Some(Key::all().start), Instant::now());
        while let Some(from) = start {
            if reported.elapsed() >= BETWEEN_REPORTS {
                tracing::warn!("upgrading the state: {}% done", from.percent_of_all());
                reported = Instant::now();
            }
            let page = self.scan(from..Key::all().end)?;
            draft.put(page.records.iter().map(|(key, value)| (key, value)))?;
            start = page.next_start();
        }
        // A log that is there is from a try that was stopped, and the database may have changed since.
        draft.install(|| or_empty(fs::remove_dir_all(folder.join(LOG))))
    }
}

fn unreadable(cause: sled::Error) -> io::Error {
    match cause {
        sled::Error::Io(cause) => cause,
        other => io::Error::new(io::ErrorKind::InvalidData, other),
    }
}
