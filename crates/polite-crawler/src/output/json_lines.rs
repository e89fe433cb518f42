use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use http::HeaderMap;
use http::header::{CONTENT_TYPE, LOCATION};
use robots_policy::Purpose;
use serde::Serialize;
use serde_json::value::RawValue;

use super::date::date;
use super::line_writer::LineWriter;
use crate::record::link::Link;
use crate::record::{Change, Fate, Kind, Record};
use crate::scope::row::without_credentials;

/// Writes each page, sitemap and requisite as one line of JSON, and flushes it. `docs/commands.md` lists the fields.
#[derive(Debug)]
pub struct JsonLines<W> {
    lines: LineWriter<W>,
    has_bodies: bool,
}

#[derive(Serialize)]
struct Line<'a> {
    url: &'a str,
    status: Option<u16>,
    error: Option<&'a str>,
    kind: &'static str,
    time: String,
    content_type: Option<Cow<'a, str>>,
    size: Option<u64>,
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
    usage: StatedUses,
    withheld: bool,
    file: Option<&'a str>,
    fate: Fate,
    change: Option<Change>,
    title: Option<&'a str>,
    elapsed: Option<f64>,
    last_status: Option<u16>,
    duplicate_of: Option<&'a str>,
    input: Option<&'a RawValue>,
    headers: Option<Headers<'a>>,
    #[serde(flatten)]
    text: Option<TextFields<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    links: Option<&'a [Link]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body: Option<Cow<'a, str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    body_base64: Option<String>,
}

#[derive(Serialize)]
struct TextFields<'a> {
    text: &'a str,
    language: Option<&'a str>,
    author: Option<&'a str>,
    published: Option<&'a str>,
}

#[derive(Serialize)]
struct ByPurpose<T> {
    search: T,
    ai_input: T,
    ai_train: T,
}

impl<T> ByPurpose<T> {
    fn new(value: impl Fn(Purpose) -> T) -> Self {
        Self {
            search: value(Purpose::Search),
            ai_input: value(Purpose::AiInput),
            ai_train: value(Purpose::AiTrain),
        }
    }
}

#[derive(Serialize)]
struct StatedUses {
    #[serde(flatten)]
    allowed: ByPurpose<Option<bool>>,
    sources: ByPurpose<Option<String>>,
}

/// A response's headers less its cookies, with the values of each name joined.
struct Headers<'a>(&'a HeaderMap);

impl Serialize for Headers<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let names = self.0.keys().filter(|name| !name.as_str().starts_with("set-cookie"));
        serializer.collect_map(names.map(|name| {
            let values = self.0.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()));
            let joined = values.reduce(|joined, next| joined + ", " + next).unwrap_or_default();
            let has_credentials = name == LOCATION && joined.contains("//") && joined.contains('@');
            (
                name.as_str(),
                if has_credentials { without_credentials(&joined).into_owned().into() } else { joined },
            )
        }))
    }
}

impl<'a> Line<'a> {
    fn of(record: &'a Record, has_bodies: bool) -> Option<Self> {
        let kind = match record.kind {
            Kind::Page => "page",
            Kind::Sitemap => "sitemap",
            Kind::Requisite => "requisite",
            Kind::Robots => return None,
        };
        let (directives, has_body) = (&record.directives, record.size.is_some() && !record.withheld);
        let body = (has_bodies && has_body).then(|| record.text());
        Some(Self {
            url: &record.url,
            status: record.status,
            error: record.error.as_deref(),
            kind,
            time: date(record.time),
            content_type: record
                .headers()
                .and_then(|it| it.get(CONTENT_TYPE))
                .map(|value| String::from_utf8_lossy(value.as_bytes())),
            size: record.size,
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
            usage: StatedUses {
                allowed: ByPurpose::new(|purpose| record.usage.allows(purpose)),
                sources: ByPurpose::new(|purpose| {
                    record.usage.source(purpose).map(|source| source.to_string())
                }),
            },
            withheld: record.withheld,
            file: record.file.as_deref(),
            text: record.main_text.as_ref().map(|it| TextFields {
                text: &it.markdown,
                language: it.language.as_deref(),
                author: it.author.as_deref(),
                published: it.published.as_deref(),
            }),
            fate: record.fate,
            change: record.change,
            title: record.title.as_deref(),
            elapsed: record.elapsed.map(|time| time.as_micros() as f64 / 1e6),
            last_status: record.last_status,
            duplicate_of: record.duplicate_of.as_deref(),
            input: record.input.as_deref().and_then(|input| serde_json::from_str(input).ok()),
            headers: record.headers().map(Headers),
            links: record.links.as_deref(),
            body_base64: matches!(body, Some(None)).then(|| data_encoding::BASE64.encode(&record.body)),
            body: body.flatten(),
        })
    }
}

/// A record's line as a JSON value, without its body. That of a robots.txt is `null`.
pub fn line_of(record: &Record) -> serde_json::Value {
    serde_json::to_value(Line::of(record, false)).unwrap_or_default()
}

impl<W: Write> JsonLines<W> {
    /// Writes to anything, such as standard output.
    pub fn new(writer: W) -> Self {
        Self { lines: LineWriter::new(writer), has_bodies: false }
    }

    /// Whether a line also has the body: as `body` if it is text, and otherwise as `body_base64`.
    pub fn bodies(mut self, include: bool) -> Self {
        self.has_bodies = include;
        self
    }

    /// Writes a record, unless it is of a robots.txt.
    pub fn write(&mut self, record: &Record) -> io::Result<()> {
        Line::of(record, self.has_bodies).map_or(Ok(()), |line| self.lines.write(&line))
    }
}

impl JsonLines<File> {
    /// Appends to a file. A last line that a crash tore is cut off first: its page will be fetched again.
    /// If the file is renamed or deleted, the next line starts another at this path.
    pub fn append(path: impl AsRef<Path>) -> io::Result<Self> {
        Ok(Self { lines: LineWriter::append(path.as_ref())?, has_bodies: false })
    }

    /// Writes to a file that is open already, such as a redirected standard output. Errors call it by `name`.
    pub fn on_file(file: File, name: &str) -> io::Result<Self> {
        Ok(Self { lines: LineWriter::on_file(file, name.as_ref())?, has_bodies: false })
    }

    /// Starts a file at its path now, if its own has been renamed or deleted.
    pub fn reopen(&mut self) -> io::Result<()> {
        self.lines.follow_its_path()
    }

    /// What to give [`Frontier::sync_before_commits`](polite_frontier::Frontier::sync_before_commits), so that no power
    /// cut loses what is written from now on for a page that counts as done.
    pub fn syncer(&self) -> impl Fn() -> io::Result<()> + Send + Sync + use<> {
        self.lines.syncer()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scope::provenance::Provenance;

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
        let mut bytes = Vec::new();
        JsonLines::new(&mut bytes)
            .write(&Record {
                content_signal: Some(text.into()),
                ..Record::new("http://h/", 0, Provenance::of(&[]))
            })
            .unwrap();
        let line = String::from_utf8(bytes).unwrap();
        assert!(
            line.starts_with("{\"url\":")
                && line.trim_end().chars().all(|c| c == 'é' || c.is_ascii_graphic())
        );
        assert_eq!(serde_json::from_str::<serde_json::Value>(&line).unwrap()["content_signal"], text);
    }
}
