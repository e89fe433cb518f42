//! The records of WARC 1.1, each as a gzip member of its own.

use std::fs::File;
use std::io::{self, BufRead, BufWriter, Write};
use std::sync::Arc;
use std::time::SystemTime;

use flate2::Compression;
use flate2::write::GzEncoder;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, SET_COOKIE, TRANSFER_ENCODING};
use http::{HeaderMap, StatusCode, Version};
use ring::digest::{Context, SHA256};
use url::Position;

use super::date::date;
use super::gzip_member;
use crate::fetch::exchange::{Ending, Exchange};
use crate::fetch::spool::Spooled;
use crate::read::digest::{label, sha256};
use crate::record::PreparedWarc;
use crate::record::memo::Archived;

const NOT_MODIFIED: &str = "http://netpreserve.org/warc/1.1/revisit/server-not-modified";
/// Content types that have their own compression.
const COMPRESSED: [&str; 11] = [
    "image/jpeg",
    "image/png",
    "image/gif",
    "image/webp",
    "image/avif",
    "video/",
    "audio/mp",
    "audio/ogg",
    "font/woff",
    "application/zip",
    "application/gzip",
];

fn new_id() -> String {
    format!("<{}>", uuid::Uuid::new_v4().urn())
}

/// One record. No field's value can hold a line break: each is a URL or is made here.
struct WarcRecord<'a> {
    id: &'a str,
    date: &'a str,
    fields: &'a [(&'a str, &'a str)],
    block: [&'a [u8]; 2],
    may_shrink: bool,
}

impl WarcRecord<'_> {
    fn write(&self, out: &mut Vec<u8>) -> io::Result<()> {
        let [first, second] = self.block;
        let head = self.head((first.len() + second.len()) as u64, &sha256(&self.block));
        gzip_member::write(out, &[head.as_bytes(), first, second, b"\r\n\r\n"], self.may_shrink)
    }

    /// Writes it to a nameless file beside `body`, which takes the place of the second part of its block.
    fn write_large(&self, body: &Spooled) -> io::Result<File> {
        let ([first, _], mut hash, mut reader) = (self.block, Context::new(&SHA256), body.reader()?);
        hash.update(first);
        while let length @ 1.. = reader.fill_buf().inspect(|bytes| hash.update(bytes))?.len() {
            reader.consume(length);
        }
        let head = self
            .head(first.len() as u64 + body.length, &hash.finish().as_ref().try_into().unwrap_or_default());

        let file = tempfile::tempfile_in(body.place.path().parent().unwrap_or(".".as_ref()))?;
        let level = if self.may_shrink { Compression::fast() } else { Compression::none() };
        let mut member = GzEncoder::new(BufWriter::new(file), level);
        member.write_all(&[head.as_bytes(), first].concat())?;
        io::copy(&mut body.reader()?, &mut member)?;
        member.write_all(b"\r\n\r\n")?;
        Ok(member.finish()?.into_inner()?)
    }

    fn head(&self, length: u64, block_hash: &[u8; 32]) -> String {
        let (length, digest) = (length.to_string(), label(block_hash));
        let mut head = String::with_capacity(1024);
        head.push_str("WARC/1.1\r\n");
        let before = [("WARC-Record-ID", self.id), ("WARC-Date", self.date)];
        let after = [("WARC-Block-Digest", digest.as_str()), ("Content-Length", &length)];
        for &(name, value) in before.iter().chain(self.fields).chain(&after) {
            head.extend([name, ": ", value, "\r\n"]);
        }
        head + "\r\n"
    }
}

pub(super) fn write_info(out: &mut Vec<u8>, file_name: &str) -> io::Result<()> {
    let block = concat!(
        "software: polite-crawler/",
        env!("CARGO_PKG_VERSION"),
        "\r\nformat: WARC File Format 1.1\r\nrobots: obey\r\n"
    );
    let fields = [
        ("WARC-Type", "warcinfo"),
        ("WARC-Filename", file_name),
        ("Content-Type", "application/warc-fields"),
    ];
    let (id, date) = (&new_id(), &date(SystemTime::now()));
    WarcRecord { id, date, fields: &fields, block: [block.as_bytes(), b""], may_shrink: true }.write(out)
}

/// `is_untrue` picks the headers that no longer describe the stored body. They are kept under another name.
/// Cookies are left out.
fn message_head(
    first_lines: String,
    headers: &HeaderMap,
    is_untrue: impl Fn(&http::HeaderName) -> bool,
) -> Vec<u8> {
    let mut head = first_lines.into_bytes();
    head.reserve(512);
    for (name, value) in headers.iter().filter(|(name, _)| *name != SET_COOKIE && *name != "set-cookie2") {
        let prefix: &[u8] = if is_untrue(name) { b"x-crawler-" } else { b"" };
        [prefix, name.as_ref(), b": ", value.as_bytes(), b"\r\n"]
            .iter()
            .for_each(|part| head.extend_from_slice(part));
    }
    head.extend(b"\r\n");
    head
}

/// Makes the records of a response and its request. `earlier` is the record that a 304 stands for. Also returns the one
/// that now has the page's body.
pub(crate) fn prepare_warc_records(
    exchange: &Exchange,
    earlier: Option<Archived>,
) -> io::Result<(PreparedWarc, Option<Archived>)> {
    let mut bytes = Vec::new();
    let out = &mut bytes;
    let (id, date) = (&new_id(), &date(exchange.sent_at));
    let (archived, large) = if exchange.response.status == StatusCode::NOT_MODIFIED {
        write_revisit(out, exchange, (id, date), earlier)?;
        (earlier, None)
    } else {
        write_response(out, exchange, (id, date)).map(|(archived, large)| (Some(archived), large))?
    };
    let url = &exchange.url;
    let first_lines = format!(
        "GET {} HTTP/1.1\r\nhost: {}\r\n",
        &url[Position::BeforePath..],
        &url[Position::BeforeHost..Position::AfterPort]
    );
    let head = message_head(first_lines, &exchange.request_headers, |_| false);
    let fields = [
        ("WARC-Type", "request"),
        ("WARC-Target-URI", url.as_str()),
        ("WARC-Concurrent-To", id),
        ("Content-Type", "application/http;msgtype=request"),
    ];
    WarcRecord { id: &new_id(), date, fields: &fields, block: [&head, b""], may_shrink: true }.write(out)?;
    Ok((PreparedWarc { large: large.map(Arc::new), bytes: bytes.into() }, archived))
}

/// HTTP/2 is written in HTTP/1.1's form, which is all that readers know.
fn response_head(Exchange { response, ending, .. }: &Exchange) -> Vec<u8> {
    let version = if response.version == Version::HTTP_10 { "1.0" } else { "1.1" };
    let reason = response.status.canonical_reason().unwrap_or_default();
    message_head(
        format!("HTTP/{version} {} {reason}\r\n", response.status.as_str()),
        &response.headers,
        |name| name == TRANSFER_ENCODING || name == CONTENT_LENGTH && *ending != Ending::Whole,
    )
}

/// The fields of any answer.
fn answer_fields<'a>(
    kind: &'a str,
    exchange: &'a Exchange,
    address: &'a Option<String>,
) -> Vec<(&'a str, &'a str)> {
    let mut fields = vec![
        ("WARC-Type", kind),
        ("WARC-Target-URI", exchange.url.as_str()),
        ("Content-Type", "application/http;msgtype=response"),
    ];
    fields.extend(address.as_deref().map(|address| ("WARC-IP-Address", address)));
    fields.extend((exchange.response.version == Version::HTTP_2).then_some(("WARC-Protocol", "h2")));
    fields
}

/// The record of a body that is on disk goes to a file, and not to `out`.
fn write_response(
    out: &mut Vec<u8>,
    exchange: &Exchange,
    (id, date): (&str, &str),
) -> io::Result<(Archived, Option<File>)> {
    let payload_digest =
        exchange.spooled.as_ref().map_or_else(|| sha256(&[&exchange.raw_body]), |body| body.sha256);
    let archived = Archived { time: exchange.sent_at, payload_digest };
    let (address, payload_digest) =
        (exchange.address.map(|it| it.to_string()), label(&archived.payload_digest));
    let mut fields = answer_fields("response", exchange, &address);
    fields.push(("WARC-Payload-Digest", &payload_digest));
    fields.extend(match exchange.ending {
        Ending::Whole => None,
        Ending::OverLimit => Some(("WARC-Truncated", "length")),
        Ending::Stopped(_) => Some(("WARC-Truncated", "unspecified")),
        Ending::BrokeOff(_) => Some(("WARC-Truncated", "disconnect")),
        Ending::TimedOut(_) => Some(("WARC-Truncated", "time")),
    });
    let (coding, content_type) = (exchange.response.headers.get(CONTENT_ENCODING), exchange.content_type());
    let is_compressed = coding.is_some_and(|coding| coding != "identity")
        || COMPRESSED.iter().any(|start| content_type.starts_with(start));
    let block = [&response_head(exchange)[..], &exchange.raw_body];
    let record = WarcRecord { id, date, fields: &fields, block, may_shrink: !is_compressed };
    match &exchange.spooled {
        Some(body) => Ok((archived, Some(record.write_large(body)?))),
        None => record.write(out).map(|()| (archived, None)),
    }
}

/// A replay shows any headers that a revisit has, and so would show a 304 as an empty page. With none, it shows
/// the record that the revisit refers to.
fn write_revisit(
    out: &mut Vec<u8>,
    exchange: &Exchange,
    (id, own_date): (&str, &str),
    earlier: Option<Archived>,
) -> io::Result<()> {
    let address = exchange.address.map(|address| address.to_string());
    let mut fields = answer_fields("revisit", exchange, &address);
    fields.push(("WARC-Profile", NOT_MODIFIED));
    let earlier = earlier.map(|earlier| (date(earlier.time), label(&earlier.payload_digest)));
    if let Some((earlier_date, payload_digest)) = &earlier {
        fields.push(("WARC-Refers-To-Target-URI", exchange.url.as_str()));
        fields.extend([
            ("WARC-Refers-To-Date", earlier_date.as_str()),
            ("WARC-Payload-Digest", payload_digest),
        ]);
    }
    let head = if earlier.is_some() { Vec::new() } else { response_head(exchange) };
    WarcRecord { id, date: own_date, fields: &fields, block: [&head, b""], may_shrink: true }.write(out)
}
