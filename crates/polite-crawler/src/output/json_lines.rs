use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

use http::header::CONTENT_TYPE;
use serde::Serialize;

use super::date::date;
use crate::record::{Kind, Record};

/// How every line starts.
const OPENING: &[u8] = br#"{"url":"#;

/// Writes each page, sitemap and requisite as one line of JSON, and flushes it. `docs/commands.md` lists the fields.
#[derive(Debug)]
pub struct JsonLines<W> {
    writer: W,
    has_bodies: bool,
    line: Vec<u8>,
}

#[derive(Serialize)]
struct Line<'a> {
    url: &'a str,
    status: Option<u16>,
    error: Option<&'a str>,
    kind: &'static str,
    time: String,
    content_type: Option<Cow<'a, str>>,
    size: Option<usize>,
    digest: Option<&'a str>,
    depth: u32,
    referrer: Option<&'a str>,
    redirect: Option<&'a str>,
    canonical: Option<&'a str>,
    truncated: bool,
    unchanged: bool,
    noindex: bool,
    nofollow: bool,
    noarchive: bool,
    nosnippet: bool,
    noimageindex: bool,
    max_snippet: Option<u32>,
    unavailable_after: Option<String>,
    noindex_ranges: Vec<[usize; 2]>,
    content_signal: Option<&'a str>,
    content_usage: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
}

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
}

impl<W: Write> JsonLines<W> {
    /// Writes to anything, such as standard output.
    pub fn new(writer: W) -> Self {
        Self { writer, has_bodies: false, line: Vec::new() }
    }

    /// Whether a line also has the body: as `body` if it is text, and otherwise as `body_base64`.
    pub fn bodies(mut self, include: bool) -> Self {
        self.has_bodies = include;
        self
    }

    /// Writes a record, unless it is of a robots.txt.
    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        let kind = match record.kind {
            Kind::Page => "page",
            Kind::Sitemap => "sitemap",
            Kind::Requisite => "requisite",
            Kind::Robots => return Ok(()),
        };
        let (directives, has_body) = (&record.directives, record.digest.is_some());
        let body = (self.has_bodies && has_body).then(|| record.text());
        let line = Line {
            url: &record.url,
            status: record.status,
            error: record.error.as_deref(),
            kind,
            time: date(record.time),
            content_type: record
                .headers()
                .and_then(|it| it.get(CONTENT_TYPE))
                .map(|value| String::from_utf8_lossy(value.as_bytes())),
            size: has_body.then_some(record.body.len()),
            digest: record.digest.as_deref(),
            depth: record.depth,
            referrer: record.referrer.as_deref(),
            redirect: record.redirect.as_deref(),
            canonical: record.canonical.as_deref(),
            truncated: record.truncated,
            unchanged: record.status == Some(304),
            noindex: directives.noindex,
            nofollow: directives.nofollow,
            noarchive: directives.noarchive,
            nosnippet: directives.nosnippet,
            noimageindex: directives.noimageindex,
            max_snippet: directives.max_snippet,
            unavailable_after: directives.unavailable_after.map(date),
            noindex_ranges: record.noindex_ranges.iter().map(|range| [range.start, range.end]).collect(),
            content_signal: record.content_signal.as_deref(),
            content_usage: record.content_usage.as_deref(),
            body_base64: matches!(body, Some(None)).then(|| data_encoding::BASE64.encode(&record.body)),
            body: body.flatten(),
        };
        self.line.clear();
        line.serialize(&mut serde_json::Serializer::with_formatter(&mut self.line, Inert))?;
        self.line.push(b'\n');
        self.writer.write_all(&self.line)?;
        self.writer.flush()
    }
}

impl JsonLines<File> {
    /// Appends to a file. A last line that a crash tore is cut off first: its page will be fetched again.
    pub fn append(path: impl AsRef<Path>) -> io::Result<Self> {
        let mut file = File::options().append(true).create(true).open(&path)?;
        // While another crawl has the file open, its last line may be one that it is still writing.
        if file.metadata()?.is_file() && file.try_lock().is_ok() {
            mend(&mut File::open(path)?, &mut file)?;
        }
        let _ = file.lock_shared();
        Ok(Self::new(file))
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
    let is_ours = block.starts_with(OPENING) || OPENING.starts_with(&block);
    // A whole line that lacks only its end, or one that someone else wrote, is not ours to remove.
    if is_ours && serde_json::from_slice::<serde::de::IgnoredAny>(&block).is_err() {
        file.set_len(last_line)
    } else {
        file.write_all(b"\n")
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::provenance::Provenance;

    #[test]
    fn only_a_torn_line_of_ours_is_cut_off() {
        let long = format!("a\n{{\"url\":\"{}", "x".repeat(200_000));
        for (before, after) in [
            ("", ""),
            ("a\n", "a\n"),
            ("a\n{\"ur", "a\n"),
            (&long, "a\n"),
            ("{\"url\":1}", "{\"url\":1}\n"),
            ("notes", "notes\n"),
        ] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, before).unwrap();
            JsonLines::append(&file).unwrap();
            assert_eq!(std::fs::read_to_string(&file).unwrap(), after);
        }
    }

    #[test]
    fn a_sites_text_stays_text() {
        let text = "\"\n\x1b[2J\u{9b}\u{2028}é";
        let mut lines = JsonLines::new(Vec::new());
        lines
            .write(&Record {
                content_signal: Some(text.into()),
                ..Record::new("http://h/", 0, Provenance::of(&[]))
            })
            .unwrap();
        let line = String::from_utf8(lines.writer).unwrap();
        assert!(
            line.starts_with("{\"url\":")
                && line.trim_end().chars().all(|c| c == 'é' || c.is_ascii_graphic())
        );
        assert_eq!(serde_json::from_str::<serde_json::Value>(&line).unwrap()["content_signal"], text);
    }
}
