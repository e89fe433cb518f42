use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::date::date;
use super::unsynced::{Unsynced, Watched, naming, sync_name};
use super::warc_record::{prepare_warc_records, write_info};
use crate::record::Record;

/// Beside each file that is being written stands an empty, locked one whose name ends in this.
const UNFINISHED: &str = "unfinished";

/// Archives requests and responses as WARC 1.1, in `*.warc.gz` files that are gzipped record by record.
///
/// Each run starts a new file, and several crawlers may share a folder. Tell the crawler's builder that you are
/// [archiving](crate::Builder::archiving).
#[derive(Debug)]
pub struct Warc {
    folder: PathBuf,
    max_file_size: u64,
    current: Option<Current>,
    unsynced: Unsynced,
}

#[derive(Debug)]
struct Current {
    file: File,
    watched: Option<Arc<Watched>>,
    size: u64,
    marker: (PathBuf, File),
    /// A write failed, so the file may end in a torn record.
    is_torn: bool,
}

impl Drop for Current {
    fn drop(&mut self) {
        // Until it is synced, a power cut may still tear it.
        if !self.is_torn && self.file.sync_data().is_ok() {
            let _ = fs::remove_file(&self.marker.0);
        }
    }
}

impl Warc {
    /// Makes the folder if need be, and cuts off any record that a crash tore.
    pub fn open(folder: impl AsRef<Path>) -> io::Result<Self> {
        fs::create_dir_all(&folder)?;
        sync_name(folder.as_ref())?;
        for entry in fs::read_dir(&folder)? {
            let marker = entry?.path();
            let archive = marker.with_extension("");
            let is_ours = marker.extension().is_some_and(|it| it == UNFINISHED)
                && archive.to_string_lossy().ends_with(".warc.gz");
            if let Some(_lock) =
                is_ours.then(|| File::open(&marker).ok()).flatten().filter(|marker| marker.try_lock().is_ok())
            {
                mend(&archive)?;
                fs::remove_file(marker)?;
            }
        }
        Ok(Self {
            folder: folder.as_ref().to_owned(),
            max_file_size: 1_000_000_000,
            current: None,
            unsynced: Unsynced::default(),
        })
    }

    /// Starts a new file once one has this many bytes. The default is the standard's advice, 1 GB.
    pub fn max_file_size(mut self, bytes: u64) -> Self {
        self.max_file_size = bytes;
        self
    }

    /// What to give [`Frontier::sync_before_commits`](polite_frontier::Frontier::sync_before_commits), so that no power
    /// cut loses what is written from now on for a page that counts as done.
    pub fn syncer(&self) -> impl Fn() -> io::Result<()> + Send + Sync + use<> {
        self.unsynced.syncer()
    }

    /// Syncs and closes the file that is being written, as dropping this does. The next record starts another.
    pub fn finish_file(&mut self) {
        self.current = None;
    }

    /// Writes a record's request and response, if it has them.
    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        self.append(record).map_err(|cause| naming(&self.folder, cause))
    }

    fn append(&mut self, record: &Record) -> io::Result<()> {
        let Some(exchange) = record.exchange.as_ref().filter(|_| !record.withheld) else { return Ok(()) };
        let prepared = match &record.warc {
            Some(prepared) => prepared.clone(),
            None => prepare_warc_records(exchange, None)?.0,
        };
        let mut bytes = Vec::new();
        let current =
            match self.current.take().filter(|current| current.size < self.max_file_size && !current.is_torn)
            {
                Some(current) => current,
                None => self.start_file(&mut bytes)?,
            };
        let current = self.current.insert(current);
        current.is_torn = true;
        current.file.write_all(&bytes)?;
        if let Some(mut large) = prepared.large.as_deref() {
            large.rewind()?;
            current.size += io::copy(&mut large, &mut current.file)?;
        }
        current.file.write_all(&prepared.bytes)?;
        (current.size, current.is_torn) = (current.size + (bytes.len() + prepared.bytes.len()) as u64, false);
        self.unsynced.note(current.watched.as_ref());
        Ok(())
    }

    fn start_file(&self, bytes: &mut Vec<u8>) -> io::Result<Current> {
        let time: String = date(SystemTime::now()).matches(|c: char| c.is_ascii_digit()).collect();
        let name = format!("frontier-{time}-{:08x}.warc.gz", uuid::Uuid::new_v4().as_fields().0);
        let marker = self.folder.join(format!("{name}.{UNFINISHED}"));
        let lock = File::create_new(&marker)?;
        lock.lock()?;
        write_info(bytes, &name)?;
        let path = self.folder.join(name);
        let file = File::create_new(&path)?;
        sync_name(&path)?;
        Ok(Current {
            watched: Watched::of(&file, &path)?,
            file,
            size: 0,
            marker: (marker, lock),
            is_torn: false,
        })
    }
}

/// Keeps the whole gzip members at the start of a file.
fn mend(path: &Path) -> io::Result<()> {
    let file = match File::options().read(true).write(true).open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
        other => other?,
    };
    let (mut reader, mut whole) = (BufReader::new(&file), 0);
    while !reader.fill_buf()?.is_empty() {
        match io::copy(&mut flate2::bufread::GzDecoder::new(&mut reader), &mut io::sink()) {
            Ok(_) => whole = reader.stream_position()?,
            // The disk failed to read, which says nothing about the record.
            Err(error) if error.raw_os_error().is_some() => return Err(error),
            Err(_) => break,
        }
    }
    if whole == 0 { fs::remove_file(path) } else { file.set_len(whole).and_then(|()| file.sync_data()) }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;
    use crate::fetch::exchange::{Ending, Exchange};
    use crate::scope::provenance::Provenance;

    fn record() -> Record {
        let response =
            http::Response::builder().header("transfer-encoding", "chunked").body(()).unwrap().into_parts().0;
        let (sent_at, request_headers) = (SystemTime::now(), http::HeaderMap::new());
        let exchange = Exchange {
            url: "http://h/".parse().unwrap(),
            changed_cookies: false,
            sent_at,
            took: std::time::Duration::ZERO,
            request_headers,
            address: None,
            response,
            spooled: None,
            received: 0,
            is_resumed: false,
            raw_body: "page".into(),
            ending: Ending::Whole,
        };
        Record { exchange: Some(Box::new(exchange)), ..Record::new("http://h/", 0, Provenance::of(&[])) }
    }

    fn files(folder: &Path) -> Vec<PathBuf> {
        fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    fn text(file: &Path) -> String {
        let mut text = String::new();
        flate2::read::MultiGzDecoder::new(File::open(file).unwrap()).read_to_string(&mut text).unwrap();
        text
    }

    #[test]
    fn files_roll_over_and_each_starts_with_its_info() {
        let folder = tempfile::tempdir().unwrap();
        let mut warc = Warc::open(&folder).unwrap().max_file_size(1);
        (0..3).for_each(|_| warc.write(&record()).unwrap());
        drop(warc);
        assert_eq!(files(folder.path()).len(), 3);
        for text in files(folder.path()).iter().map(|file| text(file)) {
            let types: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("WARC-Type: ")).collect();
            assert_eq!(types, ["warcinfo", "response", "request"]);
            assert!(
                text.contains("HTTP/1.1 200 OK\r\nx-crawler-transfer-encoding: chunked\r\n\r\npage\r\n\r\n")
            );
        }
    }

    #[test]
    fn a_torn_record_is_cut_off_but_a_live_writer_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let mut warc = Warc::open(&folder).unwrap();
        warc.write(&record()).unwrap();
        let current = warc.current.as_mut().unwrap();
        let (path, whole) = (current.marker.0.with_extension(""), current.size);
        current.file.write_all(&fs::read(&path).unwrap()[..40]).unwrap();
        current.is_torn = true;
        Warc::open(&folder).unwrap();
        assert_eq!(fs::metadata(&path).unwrap().len(), whole + 40);
        drop(warc);
        Warc::open(&folder).unwrap();
        assert_eq!((fs::metadata(&path).unwrap().len(), files(folder.path())), (whole, vec![path]));
    }
}
