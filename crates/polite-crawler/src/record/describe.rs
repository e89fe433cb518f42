//! Filling in a record from an answer.

use http::HeaderMap;
use polite_frontier::Request;
use robots_policy::Agent;
use url::Url;

use crate::fetch::decoding::Body;
use crate::fetch::exchange::Exchange;
use crate::read::charset;
use crate::read::content::Content;
use crate::read::digest::{label, sha256};
use crate::read::html::Page;
use crate::read::relations::{HeaderLink, has_relation};
use crate::record::{Fate, Record, Text};

/// A URL that a site gave us, as it is shown.
pub(crate) fn shown(url: Url) -> Option<String> {
    Request::from(url).url().ok()
}

fn canonical_header(headers: &HeaderMap, url: &Url) -> Option<Url> {
    let mut canonical = HeaderLink::all(headers).filter(|link| has_relation(link.rel(), "canonical"));
    canonical.find_map(|link| url.join(link.target).ok())
}

/// Fills in what any answer has, whatever its status and type, and returns what its body is.
pub(crate) fn describe(record: &mut Record, exchange: &Exchange, body: Body, agent: &Agent) -> Content {
    let (headers, content_type) = (&exchange.response.headers, exchange.content_type());
    (record.status, record.fate) = (Some(exchange.response.status.as_u16()), Fate::Done);
    record.canonical = canonical_header(headers, &exchange.url).and_then(shown);
    for value in headers.get_all("x-robots-tag") {
        record.directives.read_header(agent, &String::from_utf8_lossy(value.as_bytes()));
    }
    let usage: Vec<_> =
        headers.get_all("content-usage").iter().map(|it| String::from_utf8_lossy(it.as_bytes())).collect();
    if !usage.is_empty() {
        record.content_usage = Some(usage.join(", "));
    }
    let content = Content::of(&content_type, &body.bytes);
    record.text = match charset::of_content_type(&content_type) {
        _ if content == Content::Binary => Text::None,
        Some(encoding) => Text::In(encoding),
        None => Text::Undeclared,
    };
    set_body(record, body);
    content
}

pub(crate) fn set_body(record: &mut Record, body: Body) {
    record.digest = (record.status != Some(304)).then(|| label(&sha256(&[&body.bytes])));
    (record.body, record.truncated, record.error) = (body.bytes, body.is_truncated, body.damage);
}

/// Fills in what a page's tags say.
pub(crate) fn describe_page(record: &mut Record, url: &Url, page: &mut Page) {
    record.canonical = record.canonical.take().or_else(|| page.canonical(url).and_then(shown));
    record.directives = page.directives.clone();
    record.title = page.title.take();
    record.noindex_ranges = std::mem::take(&mut page.noindex_ranges);
    record.text = page.encoding.map_or(Text::Undeclared, Text::In);
}
