//! A folder with each body in a file of its own.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use http::HeaderMap;
use http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use percent_encoding::percent_decode_str;
use ring::digest::{Context, SHA256};
use url::Url;

use super::unsynced::{naming, sync_name};
use crate::fetch::decoding::decode_as_a_stream;
use crate::fetch::exchange::Exchange;
use crate::fetch::partial::{Partial, name_of};

const LONGEST_STEM: usize = 60;
const LONGEST_FOLDER: usize = 100;
/// These say what made a body, not what it is.
const SCRIPTS: [&str; 9] = ["php", "asp", "aspx", "ashx", "jsp", "cgi", "cfm", "do", "action"];
/// Windows has devices of these names in every folder, with any extension and some with a digit.
const DEVICES: [&str; 6] = ["con", "prn", "aux", "nul", "com", "lpt"];

/// A whole body, after decompression.
pub(crate) struct Whole {
    pub(crate) size: u64,
    pub(crate) sha256: [u8; 32],
}

/// Gives `out` a whole body, decompressed. The inner error says what is wrong with the body.
fn copy(mut body: impl Read, out: &mut impl Write, most_bytes: u64) -> io::Result<Result<Whole, String>> {
    let (mut hash, mut size, mut buffer) = (Context::new(&SHA256), 0, vec![0; 256 << 10]);
    loop {
        let read = match body.read(&mut buffer) {
            Ok(0) => {
                return Ok(Ok(Whole { size, sha256: hash.finish().as_ref().try_into().unwrap_or_default() }));
            }
            Ok(read) => &buffer[..read],
            Err(error) if error.raw_os_error().is_some() => return Err(error),
            Err(error) => return Ok(Err(format!("the body cannot be decompressed: {error}"))),
        };
        size += read.len() as u64;
        if size > most_bytes {
            return Ok(Err(format!("the body is over the limit of {most_bytes} bytes for a file")));
        }
        hash.update(read);
        out.write_all(read)?;
    }
}

/// For a body that is too large for memory, and goes to no file.
pub(crate) fn measure(exchange: &Exchange, most_bytes: u64) -> io::Result<Result<Whole, String>> {
    match (decode_as_a_stream(exchange)?, &exchange.spooled) {
        ((_, false), Some(spooled)) => Ok(Ok(Whole { size: spooled.length, sha256: spooled.sha256 })),
        ((body, _), _) => copy(body, &mut io::sink(), most_bytes),
    }
}

fn media_type(headers: &HeaderMap) -> String {
    let value =
        headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or("application/octet-stream");
    value.split([';', ',']).next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// Keeps what any system takes in a name.
fn tamed(text: &str, also_allowed: char, longest: usize) -> String {
    let tame = |it: char| {
        if it.is_ascii_alphanumeric() || it == '-' || it == also_allowed {
            it.to_ascii_lowercase()
        } else {
            '_'
        }
    };
    text.chars().map(tame).take(longest).collect::<String>().trim_matches(['_', '-', '.']).to_owned()
}

/// Splits off the extension of a name, if it has one that says what the file is.
fn split_name(name: &str) -> (&str, Option<String>) {
    let Some((stem, extension)) = name.rsplit_once('.') else { return (name, None) };
    let extension = extension.to_ascii_lowercase();
    let is_plain = extension.len() <= 8 && extension.bytes().all(|byte| byte.is_ascii_alphanumeric());
    match stem.strip_suffix(".tar") {
        _ if !is_plain || !extension.contains(char::is_alphabetic) => (name, None),
        _ if SCRIPTS.contains(&extension.as_str()) => (stem, None),
        Some(stem) => (stem, Some(format!("tar.{extension}"))),
        None => (stem, Some(extension)),
    }
}

/// The host, and a name that has the URL's last segment for people and its hash to be unique.
fn path_of(url: &Url, headers: &HeaderMap) -> String {
    let segment = url.path().rsplit('/').find(|segment| !segment.is_empty()).unwrap_or("index");
    let (segment, media_type) = (percent_decode_str(segment).decode_utf8_lossy(), media_type(headers));
    let (stem, of_the_url) = split_name(&segment);
    let offered =
        headers.get(CONTENT_DISPOSITION).and_then(|value| value.to_str().ok()?.split_once("filename"));
    let offered =
        offered.and_then(|(_, name)| split_name(name.split(';').next()?.trim_end_matches(['"', ' '])).1);
    let of_the_type = mime2ext::mime2ext(&media_type).map(str::to_owned);
    let extension =
        if media_type == "text/html" { of_the_type } else { of_the_url.or(offered).or(of_the_type) };

    let mut folder = tamed(url.host_str().unwrap_or_default(), '.', LONGEST_FOLDER);
    if DEVICES.contains(&folder.split('.').next().unwrap_or_default().trim_end_matches(char::is_numeric))
        || folder.is_empty()
    {
        folder.insert(0, '_');
    }
    let stem = Some(tamed(stem, '_', LONGEST_STEM)).filter(|stem| !stem.is_empty());
    format!(
        "{folder}/{}-{}.{}",
        stem.as_deref().unwrap_or("file"),
        name_of(url),
        extension.as_deref().unwrap_or("bin")
    )
}

#[derive(Clone, Debug)]
pub(crate) struct Files {
    pub(crate) folder: PathBuf,
    /// Each is a media type, or the start of one. With none, all are taken.
    types: Vec<String>,
}

impl Files {
    pub(crate) fn open(folder: &Path, types: &[String]) -> io::Result<Self> {
        fs::create_dir_all(folder).and_then(|()| sync_name(folder)).map_err(|cause| naming(folder, cause))?;
        Ok(Self {
            folder: std::path::absolute(folder)?,
            types: types.iter().map(|it| it.trim().to_ascii_lowercase()).collect(),
        })
    }

    pub(crate) fn takes(&self, headers: &HeaderMap) -> bool {
        let media_type = media_type(headers);
        let matches = |wanted: &String| {
            wanted.split_once('*').map_or(*wanted == media_type, |(start, _)| media_type.starts_with(start))
        };
        self.types.is_empty() || self.types.iter().any(matches)
    }

    /// Puts a whole body in its file and syncs that. `decoded` is the body, if it fits in memory. Returns the file's path within
    /// the folder, and the inner error says what is wrong with the body.
    pub(crate) fn store(
        &self,
        exchange: &Exchange,
        decoded: Option<&[u8]>,
        most_bytes: u64,
    ) -> io::Result<Result<(String, Whole), String>> {
        let (name, draft) = (
            path_of(&exchange.url, &exchange.response.headers),
            Partial::of(&self.folder, &exchange.url).path().with_extension("whole"),
        );
        let (body, is_a_copy): (Box<dyn Read>, _) = match decoded {
            Some(bytes) => (Box::new(bytes), true),
            None => decode_as_a_stream(exchange).map(|(body, was_compressed)| (body as _, was_compressed))?,
        };
        if let Some(spooled) = exchange.spooled.as_ref().filter(|_| !is_a_copy) {
            self.give_name(&spooled.file, spooled.place.path(), &name)?;
            return Ok(Ok((name, Whole { size: spooled.length, sha256: spooled.sha256 })));
        }
        let write = || {
            let mut file = File::create(&draft)?;
            let whole = copy(body, &mut file, most_bytes)?;
            if whole.is_ok() {
                self.give_name(&file, &draft, &name)?;
            }
            Ok(whole.map(|whole| (name.clone(), whole)))
        };
        let stored = write();
        let _ = fs::remove_file(&draft);
        stored
    }

    fn give_name(&self, file: &File, now_at: &Path, name: &str) -> io::Result<()> {
        let path = self.folder.join(name);
        let of_the_host = path.parent().unwrap_or(&self.folder);
        if !of_the_host.is_dir() {
            fs::create_dir_all(of_the_host)?;
            File::open(&self.folder)?.sync_all()?;
        }
        file.sync_data()?;
        fs::rename(now_at, &path)?;
        File::open(of_the_host)?.sync_all()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_safe_and_keep_a_useful_extension() {
        for (url, media_type, offered, expected) in [
            ("http://a.test/", "text/html; charset=utf-8", "", "a.test/index-#.html"),
            ("http://a.test/x/Data%20Set.tar.GZ?v=1", "application/gzip", "", "a.test/data_set-#.tar.gz"),
            ("http://a.test/..%2F..%2F.bashrc%00", "text/plain", "", "a.test/bashrc-#.txt"),
            (
                "http://a.test/get.php?id=1",
                "application/octet-stream",
                "attachment; filename=\"../../x.PDF\"",
                "a.test/get-#.pdf",
            ),
            ("http://con.test/%E6%97%A5", "x/y", "attachment; filename=a./../b", "_con.test/file-#.bin"),
            ("http://[::1]/v1.2", "image/png", "", "1/v1_2-#.png"),
        ] {
            let headers = [(CONTENT_TYPE, media_type), (CONTENT_DISPOSITION, offered)]
                .map(|(name, value)| (name, value.parse().unwrap()));
            let url = url.parse().unwrap();
            assert_eq!(path_of(&url, &headers.into_iter().collect()).replace(&name_of(&url), "#"), expected);
        }
    }
}
