//! The records of WARC 1.1, each as a gzip member of its own.

use std::io::{self, Write};
use std::time::SystemTime;

use flate2::Compression;
use flate2::write::GzEncoder;
use http::header::{CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, Version};
use url::{Position, Url};

use super::date::date;
use crate::client::exchange::{Ending, Exchange};
use crate::record::digest;

const NOT_MODIFIED: &str = "http://netpreserve.org/warc/1.1/revisit/server-not-modified";
/// Within a few percent of the default's size, in half the time.
const LEVEL: Compression = Compression::new(3);

fn new_id() -> String {
    format!("<{}>", uuid::Uuid::new_v4().urn())
}

/// No field's value can hold a line break: each is a normalised URL or is made here.
fn write(
    out: &mut Vec<u8>,
    (id, time): (&str, SystemTime),
    fields: &[(&str, &str)],
    block: &[&[u8]],
) -> io::Result<()> {
    let mut head = format!("WARC/1.1\r\nWARC-Record-ID: {id}\r\nWARC-Date: {}\r\n", date(time));
    fields.iter().for_each(|&(name, value)| head.extend([name, ": ", value, "\r\n"]));
    let length: usize = block.iter().map(|part| part.len()).sum();
    head += &format!("WARC-Block-Digest: {}\r\nContent-Length: {length}\r\n\r\n", digest(block));
    let mut member = GzEncoder::new(out, LEVEL);
    [head.as_bytes()]
        .iter()
        .chain(block)
        .chain(&[&b"\r\n\r\n"[..]])
        .try_for_each(|part| member.write_all(part))?;
    member.try_finish()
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
    write(out, (&new_id(), SystemTime::now()), &fields, &[block.as_bytes()])
}

/// `is_untrue` picks the headers that no longer describe the stored body. They are kept under another name.
fn message_head(
    first_lines: String,
    headers: &HeaderMap,
    is_untrue: impl Fn(&http::HeaderName) -> bool,
) -> Vec<u8> {
    let mut head = first_lines.into_bytes();
    for (name, value) in headers {
        let prefix: &[u8] = if is_untrue(name) { b"x-crawler-" } else { b"" };
        [prefix, name.as_ref(), b": ", value.as_bytes(), b"\r\n"]
            .iter()
            .for_each(|part| head.extend_from_slice(part));
    }
    head.extend(b"\r\n");
    head
}

/// Writes the response, then its request. HTTP/2 is written in HTTP/1.1's form, which is all that readers know.
pub(super) fn write_exchange(out: &mut Vec<u8>, url: &str, exchange: &Exchange) -> io::Result<()> {
    let Exchange { response, raw_body, ending, sent_at, .. } = exchange;
    let (id, payload_digest, address) =
        (new_id(), digest(&[raw_body]), exchange.address.map(|address| address.to_string()));
    let mut fields = match response.status.as_u16() {
        304 => vec![("WARC-Type", "revisit"), ("WARC-Profile", NOT_MODIFIED)],
        _ => vec![("WARC-Type", "response"), ("WARC-Payload-Digest", &payload_digest)],
    };
    fields.extend([("WARC-Target-URI", url), ("Content-Type", "application/http;msgtype=response")]);
    fields.extend(address.as_deref().map(|address| ("WARC-IP-Address", address)));
    fields.extend((response.version == Version::HTTP_2).then_some(("WARC-Protocol", "h2")));
    fields.extend(match ending {
        Ending::Whole => None,
        Ending::OverLimit => Some(("WARC-Truncated", "length")),
        Ending::BrokeOff(_) => Some(("WARC-Truncated", "disconnect")),
    });
    let version = if response.version == Version::HTTP_10 { "1.0" } else { "1.1" };
    let status_line = format!(
        "HTTP/{version} {} {}\r\n",
        response.status.as_str(),
        response.status.canonical_reason().unwrap_or_default()
    );
    let head = message_head(status_line, &response.headers, |name| {
        name == TRANSFER_ENCODING || name == CONTENT_LENGTH && *ending != Ending::Whole
    });
    write(out, (&id, *sent_at), &fields, &[&head, raw_body])?;

    let parsed = Url::parse(url).map_err(io::Error::other)?;
    let first_lines = format!(
        "GET {} HTTP/1.1\r\nhost: {}\r\n",
        &parsed[Position::BeforePath..],
        &parsed[Position::BeforeHost..Position::AfterPort]
    );
    let fields = [
        ("WARC-Type", "request"),
        ("WARC-Target-URI", url),
        ("WARC-Concurrent-To", &id),
        ("Content-Type", "application/http;msgtype=request"),
    ];
    write(
        out,
        (&new_id(), *sent_at),
        &fields,
        &[&message_head(first_lines, &exchange.request_headers, |_| false)],
    )
}
