//! Keeping a body for those who have asked for it: the caller, the folder of files and the archive.

use std::io;
use std::path::PathBuf;

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, ETAG, LAST_MODIFIED};
use http::response::Parts;
use robots_policy::Purpose;
use tokio::task::spawn_blocking;
use url::Url;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::error::{Error, Result};
use crate::fetch::download::{Destination, DiskPlan};
use crate::fetch::exchange::{Ending, Exchange};
use crate::fetch::partial::Partial;
use crate::output::{Files, Whole, measure, prepare_warc_records};
use crate::read::digest::label;
use crate::read::view::ViewDigest;
use crate::record::describe::usage_of;
use crate::record::memo::Archived;
use crate::record::{Fate, Kind, Record, Text};

/// What the builder has been told about bodies.
#[derive(Clone, Debug)]
pub(crate) struct Wishes {
    /// `None` if the caller has not said whether it reads them.
    pub(crate) bodies: Option<bool>,
    #[cfg(feature = "text")]
    pub(crate) text: bool,
    pub(crate) is_archiving: bool,
    pub(crate) files: Option<PathBuf>,
    pub(crate) file_types: Vec<String>,
    pub(crate) download_folder: Option<PathBuf>,
    pub(crate) max_file: u64,
}

impl Default for Wishes {
    fn default() -> Self {
        Self {
            bodies: None,

            #[cfg(feature = "text")]
            text: false,
            is_archiving: false,
            files: None,
            file_types: Vec::new(),
            download_folder: None,
            max_file: 100 << 30,
        }
    }
}

pub(crate) struct Keeper {
    pub(crate) wishes: Wishes,
    purposes: Vec<Purpose>,
    files: Option<Files>,
    /// Where downloads lie until they are whole. There is none if no body goes to disk.
    folder: Option<PathBuf>,
    _temporary_folder: Option<tempfile::TempDir>,
}

impl Keeper {
    pub(crate) fn new(wishes: Wishes, purposes: &[Purpose]) -> Result<Self> {
        let files = wishes
            .files
            .as_ref()
            .map(|folder| Files::open(folder, &wishes.file_types))
            .transpose()
            .map_err(Error::Output)?;
        // A download becomes a file by a rename, so it must be on the same disk.
        let given = files.as_ref().map(|files| files.folder.clone()).or(wishes.download_folder.clone());
        let temporary = (given.is_none() && wishes.is_archiving)
            .then(tempfile::tempdir)
            .transpose()
            .map_err(Error::Output)?;
        let folder = given.or(temporary.as_ref().map(|folder| folder.path().to_owned()));
        Ok(Self { wishes, purposes: purposes.to_vec(), files, folder, _temporary_folder: temporary })
    }

    pub(crate) fn disk_plan(&self, url: &Url) -> Option<DiskPlan> {
        self.folder
            .as_ref()
            .map(|folder| DiskPlan { place: Partial::of(folder, url), most_bytes: self.wishes.max_file })
    }

    fn files_for(&self, response: &Parts) -> Option<&Files> {
        self.files.as_ref().filter(|files| response.status.is_success() && files.takes(&response.headers))
    }

    pub(crate) fn destination(&self, response: &Parts) -> Destination {
        let is_reserved =
            !self.purposes.is_empty() && usage_of(&response.headers).reservation(&self.purposes).is_some();
        let label = response
            .headers
            .get(CONTENT_TYPE)
            .map(|value| String::from_utf8_lossy(value.as_bytes()).to_ascii_lowercase());
        let may_have_links =
            label.is_none_or(|label| ["html", "xml", "css"].iter().any(|kind| label.contains(kind)));
        if !is_reserved && self.files_for(response).is_some() {
            Destination::File
        } else if !is_reserved && self.wishes.is_archiving && response.status.is_success() {
            Destination::Archive
        } else if may_have_links || !is_reserved && self.wishes.bodies != Some(false) {
            Destination::Memory
        } else {
            Destination::Nobody
        }
    }

    /// For a record that has been read. It withholds the body or writes its file, and makes the record a failure if a body
    /// that was asked for is not whole.
    pub(crate) async fn keep(&self, record: &mut Record, exchange: &Exchange) -> io::Result<()> {
        if record.truncated && record.view.is_none() && exchange.ending != Ending::Whole {
            record.view = Some(view_of_a_part(record, exchange));
        }
        if record.usage.reservation(&self.purposes).is_some() {
            (record.withheld, record.body, record.main_text, record.text) =
                (true, Default::default(), None, Text::None);
            return Ok(());
        }
        if record.size.is_none() || !exchange.response.status.is_success() {
            return Ok(());
        }
        let files = self.files_for(&exchange.response);
        let is_wanted_in_memory = self.wishes.bodies == Some(true) || record.main_text.is_some();
        let is_wanted_on_disk = files.is_some() || self.wishes.is_archiving;
        let is_cut_in_memory = record.truncated;
        if exchange.ending == Ending::Whole && (files.is_some() || is_wanted_on_disk && is_cut_in_memory) {
            // Boxed, since most pages need none of its large state.
            Box::pin(self.store(record, exchange, files)).await?;
        }
        if is_wanted_in_memory && is_cut_in_memory || is_wanted_on_disk && record.truncated {
            (record.fate, record.truncated) = (Fate::Failed, true);
        } else if is_cut_in_memory
            && !record.truncated
            && record.kind != Kind::Sitemap
            && record.view.is_none()
        {
            // No links were looked for in it, so none are lost.
            record.error = None;
        }
        Ok(())
    }

    async fn store(&self, record: &mut Record, exchange: &Exchange, files: Option<&Files>) -> io::Result<()> {
        let (exchange, files, most_bytes) = (exchange.clone(), files.cloned(), self.wishes.max_file);
        let decoded = (!record.truncated).then(|| record.body.clone());
        let store = move || match files {
            Some(files) => Ok(files
                .store(&exchange, decoded.as_deref(), most_bytes)?
                .map(|(name, whole)| (Some(name), whole))),
            None => measure(&exchange, most_bytes).map(|whole| whole.map(|whole| (None, whole))),
        };
        match spawn_blocking(store).await?? {
            Ok((file, Whole { size, sha256 })) => {
                // Its start alone cannot tell whether it has changed.
                let of_all_bytes = || ViewDigest::of_hash(xxh3_64(&sha256));
                record.view =
                    record.view.take().map(|view| if record.truncated { of_all_bytes() } else { view });
                (record.file, record.size, record.digest, record.truncated) =
                    (file, Some(size), Some(label(&sha256)), false);
            }
            Err(why) => (record.error, record.truncated) = (Some(why), true),
        }
        Ok(())
    }

    /// Makes a record's archive records ahead of their writing. `earlier` is the record that a 304 stands for. Returns
    /// the one that now has the page's body.
    pub(crate) async fn prepare_archive(
        &self,
        record: &mut Record,
        earlier: Option<Archived>,
    ) -> io::Result<Option<Archived>> {
        let Some(exchange) = record.exchange.as_ref().filter(|_| !record.withheld) else { return Ok(None) };
        let (prepared, archived) = if exchange.spooled.is_some() {
            let exchange = exchange.clone();
            spawn_blocking(move || prepare_warc_records(&exchange, earlier)).await??
        } else {
            prepare_warc_records(exchange, earlier)?
        };
        record.warc = Some(prepared);
        Ok(archived)
    }
}

/// Of a body that is not whole, its start and what its headers say of the rest tell whether it has changed.
fn view_of_a_part(record: &Record, exchange: &Exchange) -> ViewDigest {
    let stated = [CONTENT_LENGTH, ETAG, LAST_MODIFIED]
        .into_iter()
        .filter_map(|name| exchange.response.headers.get(name));
    ViewDigest::of_hash(
        stated.fold(xxh3_64(&record.body), |hash, value| xxh3_64_with_seed(value.as_bytes(), hash)),
    )
}
