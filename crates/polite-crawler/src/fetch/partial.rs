//! The start of a download that lies on disk, and asking for the rest of it.
//!
//! Beside it stands a note of how many of its bytes are synced, and of the validator of the body that they are from.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use http::header::{CONTENT_LENGTH, CONTENT_RANGE, ETAG, IF_RANGE, LAST_MODIFIED, RANGE};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, StatusCode};
use ring::digest::{SHA256, digest};
use url::Url;

use super::fault::Fault;

/// 128 bits of a URL's hash, so that no site can find two URLs that share it.
pub(crate) fn name_of(url: &Url) -> String {
    data_encoding::HEXLOWER.encode(&digest(&SHA256, url.as_str().as_bytes()).as_ref()[..16])
}

/// What tells this body from any other version of it. `If-Range` takes no weak `ETag`.
pub(super) fn validator(headers: &HeaderMap) -> Option<String> {
    let strong_tag = headers.get(ETAG).filter(|tag| !tag.as_bytes().starts_with(b"W/"));
    Some(strong_tag.or(headers.get(LAST_MODIFIED))?.to_str().ok()?.to_owned())
}

/// Where a URL's download goes until it is whole.
#[derive(Clone, Debug)]
pub(crate) struct Partial(PathBuf);

/// A download that can go on.
pub(super) struct Resumption {
    offset: u64,
    validator: String,
}

impl Partial {
    pub(crate) fn of(folder: &Path, url: &Url) -> Self {
        Self(folder.join(format!(".partial-{}", name_of(url))))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    fn note(&self) -> PathBuf {
        self.0.with_extension("note")
    }

    /// For after a sync. A note that a power cut tears only makes the download start again.
    pub(super) fn save_progress(&self, synced: u64, validator: &str) -> io::Result<()> {
        let draft = self.0.with_extension("draft");
        fs::write(&draft, format!("{synced} {validator}\n")).and_then(|()| fs::rename(draft, self.note()))
    }

    pub(super) fn resumption(&self) -> Option<Resumption> {
        let note = fs::read_to_string(self.note()).ok()?;
        let (synced, validator) = note.strip_suffix('\n')?.split_once(' ')?;
        let offset = synced.parse().ok()?;
        (1..=self.0.metadata().ok()?.len())
            .contains(&offset)
            .then(|| Resumption { offset, validator: validator.to_owned() })
    }

    pub(super) fn discard(&self) {
        [&self.note(), &self.0.with_extension("draft"), &self.0]
            .into_iter()
            .for_each(|path| _ = fs::remove_file(path));
    }
}

impl Resumption {
    pub(super) fn headers(&self) -> HeaderMap {
        let values = [(RANGE, format!("bytes={}-", self.offset)), (IF_RANGE, self.validator.clone())];
        values
            .into_iter()
            .filter_map(|(name, value)| Some((name, HeaderValue::try_from(value).ok()?)))
            .collect()
    }

    /// Where in the body a response starts. What is on disk is dropped unless the response goes on with it, or is a failure
    /// that may pass.
    pub(super) fn start_of(&self, response: &mut Parts, place: &Partial) -> Result<u64, Fault> {
        if let Some(offset) = self.accept(response) {
            return Ok(offset);
        }
        if !matches!(response.status.as_u16(), 408 | 429 | 500..) {
            place.discard();
        }
        if matches!(response.status, StatusCode::PARTIAL_CONTENT | StatusCode::RANGE_NOT_SATISFIABLE) {
            return Err(Fault::Interrupted(
                "the server sent another part than was asked for, so the download starts again".into(),
            ));
        }
        Ok(0)
    }

    /// If a response has the rest of this very body, makes its head that of the whole. Returns where in the body it starts.
    fn accept(&self, response: &mut Parts) -> Option<u64> {
        let range = response.headers.get(CONTENT_RANGE)?.to_str().ok()?.strip_prefix("bytes ")?;
        let (first, rest) = range.split_once('-')?;
        let (first, length): (u64, u64) =
            (first.trim().parse().ok()?, rest.split_once('/')?.1.trim().parse().ok()?);
        let is_the_same = validator(&response.headers).is_none_or(|validator| validator == self.validator);
        if response.status != StatusCode::PARTIAL_CONTENT || first > self.offset || !is_the_same {
            return None;
        }
        response.status = StatusCode::OK;
        response.headers.remove(CONTENT_RANGE);
        response.headers.insert(CONTENT_LENGTH, length.into());
        if validator(&response.headers).is_none() {
            let name = if self.validator.starts_with('"') { ETAG } else { LAST_MODIFIED };
            response.headers.insert(name, self.validator.parse().ok()?);
        }
        Some(first)
    }
}
