//! Lines of JSON that are safe to show, in a file that a crash may have torn and that may be rotated.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use super::unsynced::{Unsynced, Watched, naming, sync_name};

/// How every line starts.
const OPENING: &[u8] = br#"{"url":"#;

/// Escapes the controls that JSON permits raw, but that a terminal acts on or a reader splits lines at.
struct Inert;

impl serde_json::ser::Formatter for Inert {
    fn write_string_fragment<W: ?Sized + Write>(&mut self, writer: &mut W, mut text: &str) -> io::Result<()> {
        let is_active = |(_, c): &(usize, char)| matches!(c, '\x7f'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if text.bytes().fold(false, |any, byte| any | (byte >= 0x7f)) {
            while let Some((at, character)) = text.char_indices().find(is_active) {
                write!(writer, "{}\\u{:04x}", &text[..at], u32::from(character))?;
                text = &text[at + character.len_utf8()..];
            }
        }
        writer.write_all(text.as_bytes())
    }

    /// In JSON that is valid, those controls can stand only within strings, and line breaks only between them.
    fn write_raw_fragment<W: ?Sized + Write>(&mut self, writer: &mut W, json: &str) -> io::Result<()> {
        json.split(['\n', '\r']).try_for_each(|part| self.write_string_fragment(writer, part))
    }
}

/// Appends a value as one line of JSON, with nothing in it that a terminal would act on.
pub fn append_json_line(bytes: &mut Vec<u8>, value: &impl Serialize) -> io::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut *bytes, Inert))?;
    bytes.push(b'\n');
    Ok(())
}

#[derive(Debug)]
pub(super) struct LineWriter<W> {
    writer: W,
    /// What errors call it.
    name: Option<PathBuf>,
    /// Set if it is a regular file.
    watched: Option<Arc<Watched>>,
    /// Set if that was opened by its name, and so can be again.
    open: Option<Open<W>>,
    unsynced: Unsynced,
    line: Vec<u8>,
}

type Open<W> = fn(&Path) -> io::Result<(W, Option<Arc<Watched>>)>;

impl<W: Write> LineWriter<W> {
    pub(super) fn new(writer: W) -> Self {
        Self {
            writer,
            name: None,
            watched: None,
            open: None,
            unsynced: Unsynced::default(),
            line: Vec::new(),
        }
    }

    /// Writes a line whole, and flushes it.
    pub(super) fn write(&mut self, value: &impl Serialize) -> io::Result<()> {
        self.line.clear();
        append_json_line(&mut self.line, value)?;
        self.follow_its_path()?;
        self.write_line()?;
        // A file that was deleted just before the write has taken the line with it.
        if self.open.is_some() && self.watched.as_ref().is_some_and(|file| file.is_deleted()) {
            self.follow_its_path()?;
            self.write_line()?;
        }
        Ok(())
    }

    fn write_line(&mut self) -> io::Result<()> {
        let at_its_end = match &self.watched {
            // A shell's `>` does not append, so after a truncation the line would follow a hole.
            Some(file) if self.open.is_none() => file.go_to_the_end(),
            _ => Ok(()),
        };
        let written =
            at_its_end.and_then(|()| self.writer.write_all(&self.line)).and_then(|()| self.writer.flush());
        self.unsynced.note(self.watched.as_ref());
        written.map_err(|cause| self.name.iter().fold(cause, |cause, name| naming(name, cause)))
    }

    /// Goes on in whatever file has its path now, or in a new one.
    pub(super) fn follow_its_path(&mut self) -> io::Result<()> {
        if let (Some(open), Some(path), Some(file)) = (self.open, &self.name, &self.watched)
            && !file.is_at(path)
        {
            (self.writer, self.watched) = open(path).map_err(|cause| naming(path, cause))?;
        }
        Ok(())
    }
}

/// Opens a file to append to, after cutting off a last line that is torn.
fn open_to_append(path: &Path) -> io::Result<(File, Option<Arc<Watched>>)> {
    let mut file = File::options().append(true).create(true).open(path)?;
    // While another crawl has the file open, its last line may be one that it is still writing.
    if file.metadata()?.is_file() && file.try_lock().is_ok() {
        mend(&mut File::open(path)?, &mut file)?;
    }
    let _ = file.lock_shared();
    let watched = Watched::of(&file, path)?;
    if watched.is_some() {
        sync_name(path)?;
    }
    Ok((file, watched))
}

impl LineWriter<File> {
    pub(super) fn append(path: &Path) -> io::Result<Self> {
        // The program may change its working folder.
        let path = std::path::absolute(path)?;
        let (file, watched) = open_to_append(&path)?;
        Ok(Self { name: Some(path), watched, open: Some(open_to_append), ..Self::new(file) })
    }

    pub(super) fn on_file(file: File, name: &Path) -> io::Result<Self> {
        Ok(Self { name: Some(name.to_owned()), watched: Watched::of(&file, name)?, ..Self::new(file) })
    }

    pub(super) fn syncer(&self) -> impl Fn() -> io::Result<()> + Send + Sync + use<> {
        self.unsynced.syncer()
    }
}

fn mend(reader: &mut File, file: &mut File) -> io::Result<()> {
    let (length, mut block) = (reader.seek(SeekFrom::End(0))?, Vec::new());
    let mut read = |start: u64, size: u64, block: &mut Vec<u8>| {
        block.clear();
        reader.seek(SeekFrom::Start(start)).and_then(|_| (&mut *reader).take(size).read_to_end(block))
    };
    let mut last_line = length;
    while last_line > 0 {
        let start = last_line.saturating_sub(64 << 10);
        read(start, last_line - start, &mut block)?;
        let newline = memchr::memrchr(b'\n', &block);
        last_line = start + newline.map_or(0, |at| at as u64 + 1);
        if newline.is_some() {
            break;
        }
    }
    read(last_line, length - last_line, &mut block)?;
    // A power cut can leave zeros in place of what was being written.
    let start = block.split(|&byte| byte == 0).next().unwrap_or_default();
    let is_ours = start.starts_with(OPENING) || OPENING.starts_with(start);
    // A whole line that lacks only its end, or one that someone else wrote, is not ours to remove.
    if is_ours && serde_json::from_slice::<serde::de::IgnoredAny>(&block).is_err() {
        file.set_len(last_line)
    } else {
        file.write_all(b"\n")
    }
}
