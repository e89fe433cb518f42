//! Filling in a record from an answer.

use http::HeaderMap;
use http::header::{LINK, REFRESH};
use polite_frontier::Request;
use robots_policy::Agent;
use url::Url;

use crate::client::decoding::Body;
use crate::client::exchange::Exchange;
use crate::html::{Page, charset};
use crate::record::{Record, digest};

/// A URL that a site gave us, as it is shown.
fn shown(url: Url) -> Option<String> {
    Request::from(url).url().ok()
}

fn canonical_header(headers: &HeaderMap, url: &Url) -> Option<Url> {
    let mut links =
        headers.get_all(LINK).iter().filter_map(|value| value.to_str().ok()).flat_map(|list| list.split('<'));
    links.find_map(|link| {
        let (target, parameters) = link.split_once('>')?;
        url.join(target)
            .ok()
            .filter(|_| parameters.to_ascii_lowercase().replace(['"', ' '], "").contains("rel=canonical"))
    })
}

/// Fills in what any answer has, whatever its status and type. Its body was cut off at `limit`, if at all.
pub(crate) fn describe(
    record: &mut Record,
    url: &Url,
    exchange: &Exchange,
    (body, limit): (Body, usize),
    agent: &Agent,
) {
    let headers = &exchange.response.headers;
    let cut_off = || format!("the body is over the limit of {limit} bytes, and was cut off");
    record.status = Some(exchange.response.status.as_u16());
    record.error = body.damage.or_else(|| body.is_truncated.then(cut_off));
    record.digest = (record.status != Some(304)).then(|| digest(&[&body.bytes]));
    record.body = body.bytes;
    record.truncated = body.is_truncated;
    record.canonical = canonical_header(headers, url).and_then(shown);
    for value in headers.get_all("x-robots-tag") {
        record.directives.read_header(agent, &String::from_utf8_lossy(value.as_bytes()));
    }
    let content_type = exchange.content_type();
    let is_text = content_type.starts_with("text/")
        || ["/json", "+json", "/xml", "+xml", "script"].iter().any(|it| content_type.contains(it));
    record.encoding = charset(&content_type).or(is_text.then_some(encoding_rs::UTF_8));
}

pub(crate) fn is_html(exchange: &Exchange, body: &[u8]) -> bool {
    let content_type = exchange.content_type();
    match content_type.split([';', ',']).next().unwrap_or_default().trim() {
        "" => body.trim_ascii_start().starts_with(b"<"),
        essence => matches!(essence, "text/html" | "application/xhtml+xml"),
    }
}

/// Reads the record's body as HTML, and fills in what that says.
pub(crate) fn read_html(record: &mut Record, url: &Url, exchange: &Exchange, agent: &Agent) -> Page {
    let mut page = Page::read(&record.body, &exchange.content_type(), agent, &record.directives);
    if let Some(refresh) = exchange.response.headers.get(REFRESH).and_then(|value| value.to_str().ok()) {
        page.refresh(refresh);
    }
    record.canonical = record.canonical.take().or_else(|| page.canonical(url).and_then(shown));
    record.directives = page.directives.clone();
    record.noindex_ranges = std::mem::take(&mut page.noindex_ranges);
    record.encoding = page.encoding;
    page
}
