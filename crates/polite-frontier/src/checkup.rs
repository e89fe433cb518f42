//! Checking a state folder, and repairing it.

mod inboxes;
mod inspection;
mod remains;
mod salvage;

use std::path::{Path, PathBuf};
use std::{fs, io};

use inspection::Inspection;
use salvage::Salvage;

use crate::clock::timestamp;
use crate::error::Result;
use crate::format::key::Key;
use crate::store::folder::contents::is_in_format_1;
use crate::store::folder::failure::{damaged, failed};
use crate::store::folder::format_1::Format1;
use crate::store::folder::index::files_in;
use crate::store::folder::layout::{DRAFT, Draft, FORMAT_1, LOG};
use crate::store::folder::marker::Marker;
use crate::store::log::files::{or_empty, sync_folder};

/// What [`check`] or [`repair`] has found.
#[derive(Clone, Debug, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Checkup {
    /// Each thing that is damaged, in words. A sound folder has none.
    pub damage: Vec<String>,
    /// Whether some of that is beyond mending, so that a repair rebuilds the crawl from what can be read.
    ///
    /// Every host then waits for an hour, and reads its robots.txt again. URLs of which no trace is left cannot be counted.
    pub has_losses: bool,
    /// The hosts that are known to have lost URLs, and how many. Those URLs can be added again.
    ///
    /// URLs that are known to be lost, but not whose they were, are counted under the name `<unknown hosts>`.
    pub lost_urls: Vec<(String, u64)>,
    /// If there are losses, how many URLs can be read.
    pub kept_urls: u64,
    /// Where a repair has put the damaged files, as they were.
    pub originals: Option<PathBuf>,
}

/// Reads every byte of a state folder's records, and changes none. No process may have the folder open.
pub async fn check(folder: impl AsRef<Path>) -> Result<Checkup> {
    on_a_thread(folder.as_ref(), false).await
}

/// As [`check`], and then makes the folder sound. It keeps all that can be read, and destroys nothing that cannot.
///
/// It is safe to kill, and to call again. If there are losses, it takes about as much memory as the folder has bytes.
pub async fn repair(folder: impl AsRef<Path>) -> Result<Checkup> {
    on_a_thread(folder.as_ref(), true).await
}

async fn on_a_thread(folder: &Path, repairs: bool) -> Result<Checkup> {
    let path = folder.to_owned();
    tokio::task::spawn_blocking(move || examine(&path, repairs))
        .await
        .map_err(|cause| damaged(folder, cause))?
}

fn examine(folder: &Path, repairs: bool) -> Result<Checkup> {
    let mut marker = if repairs { Marker::lock_to_repair(folder)? } else { Marker::lock(folder, false)? };
    let mut examination = Examination { folder, repairs, checkup: Checkup::default() };
    if marker.format() == 0 {
        examination.checkup.damage.push("FORMAT is missing or unreadable".into());
    }
    let ended =
        if is_in_format_1(folder, &marker) { examination.of_format_1() } else { examination.of_log() };
    let is_repaired = repairs && !examination.checkup.damage.is_empty();
    ended
        .and_then(|()| if is_repaired { marker.upgrade() } else { Ok(()) })
        .map_err(|cause| failed(folder, cause))?;
    Ok(examination.checkup)
}

struct Examination<'a> {
    folder: &'a Path,
    repairs: bool,
    checkup: Checkup,
}

impl Examination<'_> {
    fn of_log(&mut self) -> io::Result<()> {
        finish_a_stopped_repair(self.folder)?;
        let mut inspection = Inspection::of(self.folder)?;
        self.checkup.damage.extend(inspection.damage());
        if inspection.has_losses() {
            return self.rebuild(Salvage::of(inspection.readable_records()?), LOG);
        }
        if self.repairs && inspection.damage().next().is_some() {
            inspection.mend(&self.folder_for_originals()?)?;
        }
        Ok(())
    }

    /// sled changes what it opens, so it is given a copy. It has no checksum over all, so losses are found by counting.
    fn of_format_1(&mut self) -> io::Result<()> {
        let (database, copy) = (self.folder.join(FORMAT_1), self.folder.join("db.copy"));
        or_empty(fs::remove_dir_all(&copy))?;
        for file in files_in(&database)? {
            let target = copy.join(file.strip_prefix(&database).unwrap_or(&file));
            target.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::copy(&file, &target))?;
        }
        let mut records = Vec::new();
        let read =
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| read_format_1(&copy, &mut records)));
        or_empty(fs::remove_dir_all(&copy))?;
        let salvage = Salvage::of(records.into_iter().collect());
        if matches!(read, Ok(Ok(()))) && salvage.is_whole() {
            return Ok(());
        }
        self.checkup.damage.push(format!("{FORMAT_1} has records that are missing or cannot be read"));
        self.rebuild(salvage, FORMAT_1)
    }

    /// Puts a new log in the place of the folder's `old` part, if this is a repair.
    fn rebuild(&mut self, salvage: Salvage, old: &str) -> io::Result<()> {
        let (folder, now) = (self.folder, timestamp(std::time::SystemTime::now()));
        let mut draft = self.repairs.then(|| Draft::begin(folder)).transpose()?;
        let outcome =
            salvage.rebuild(now, |batch| draft.as_mut().map_or(Ok(()), |draft| draft.put(batch.puts())))?;
        let Checkup { damage, has_losses, lost_urls, kept_urls, .. } = &mut self.checkup;
        damage.extend(
            outcome.has_lost_notes.then(|| "some notes are lost, which may be part of the scope".to_owned()),
        );
        (*has_losses, *lost_urls, *kept_urls) = (true, outcome.lost_urls, outcome.kept_urls);
        let Some(draft) = draft else { return Ok(()) };
        let originals = self.folder_for_originals()?;
        draft.install(|| {
            or_empty(fs::rename(folder.join(old), originals.join(old)))?;
            or_empty(fs::remove_dir_all(folder.join(LOG)))?;
            sync_folder(&originals)
        })
    }

    fn folder_for_originals(&mut self) -> io::Result<PathBuf> {
        let path = (1..)
            .map(|number| self.folder.join(format!("damaged-{number}")))
            .find(|path| !path.exists())
            .unwrap_or_default();
        fs::create_dir(&path).and_then(|()| sync_folder(self.folder))?;
        Ok(self.checkup.originals.insert(path).clone())
    }
}

/// The old log is moved away only once the new one is whole.
fn finish_a_stopped_repair(folder: &Path) -> io::Result<()> {
    if folder.join(LOG).exists() || !folder.join("damaged-1").exists() {
        return Ok(());
    }
    or_empty(fs::rename(folder.join(DRAFT), folder.join(LOG))).and_then(|()| sync_folder(folder))
}

fn read_format_1(database: &Path, records: &mut Vec<(Key, Vec<u8>)>) -> io::Result<()> {
    let (database, mut start) =
        (Format1::open(database)?.ok_or(io::ErrorKind::ResourceBusy)?, Some(Key::all().start));
    while let Some(from) = start {
        let page = database.scan(from..Key::all().end)?;
        start = page.next_start();
        records.extend(page.records);
    }
    Ok(())
}
