//! Filling in a record from an answer.

use http::HeaderMap;
use polite_frontier::Request;
use robots_policy::{Agent, PageDirectives, Usage};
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

/// What a response's `X-Robots-Tag` headers ask of an agent.
pub(crate) fn directives_of(headers: &HeaderMap, agent: &Agent) -> PageDirectives {
    let mut directives = PageDirectives::default();
    for value in headers.get_all("x-robots-tag") {
        directives.read_header(agent, &String::from_utf8_lossy(value.as_bytes()));
    }
    directives
}

/// Why an agent may not have a page with this usage, if it may not.
pub(crate) fn reservation_against(agent: &Agent, usage: Usage) -> Option<String> {
    usage
        .reservation(agent.purposes())
        .map(|(purpose, source)| format!("reserved against {purpose} by {source}"))
}

/// The uses that a response's own headers state, apart from `noai`.
pub(crate) fn usage_of(headers: &HeaderMap) -> Usage {
    let mut usage = Usage::default();
    for name in Usage::HEADERS {
        headers
            .get_all(name)
            .iter()
            .for_each(|value| usage.read_header(name, &String::from_utf8_lossy(value.as_bytes())));
    }
    usage
}

/// Fills in what any answer has, whatever its status and type, and returns what its body is.
pub(crate) fn describe(record: &mut Record, exchange: &Exchange, body: Body, agent: &Agent) -> Content {
    let (headers, content_type) = (&exchange.response.headers, exchange.content_type());
    (record.status, record.fate) = (Some(exchange.response.status.as_u16()), Fate::Done);
    record.canonical = canonical_header(headers, &exchange.url).and_then(shown);
    record.directives = directives_of(headers, agent);
    record.usage.add(usage_of(headers));
    record.usage.add(record.directives.usage);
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
    record.size = record.digest.as_ref().map(|_| body.bytes.len() as u64);
    (record.body, record.truncated, record.error) = (body.bytes, body.is_truncated, body.damage);
}

/// Fills in what a page's tags say.
pub(crate) fn describe_page(record: &mut Record, url: &Url, page: &mut Page) {
    record.canonical = record.canonical.take().or_else(|| page.canonical(url).and_then(shown));
    record.directives = page.directives.clone();
    record.title = page.title.take();
    record.usage.add(page.directives.usage);
    record.noindex_ranges = std::mem::take(&mut page.noindex_ranges);
    record.text = page.encoding.map_or(Text::Undeclared, Text::In);
}

/// Fills in a page's main text, without its `noindex` ranges. One that cannot be made into a tree gets all its visible text.
#[cfg(feature = "text")]
pub(crate) fn describe_text(record: &mut Record, url: &Url, agent: &Agent, page: &Page) {
    use crate::read::html::Source;
    use crate::read::page_text::MainText;

    let (mut indexable, mut start) = (Vec::with_capacity(record.body.len()), 0);
    for range in &record.noindex_ranges {
        indexable.extend_from_slice(record.body.get(start..range.start).unwrap_or_default());
        start = range.end;
    }
    indexable.extend_from_slice(record.body.get(start..).unwrap_or_default());
    let html = page.encoding.unwrap_or(encoding_rs::UTF_8).decode(&indexable).0;
    let mut text = MainText::of(&html, &page.base(url)).unwrap_or_else(|| {
        let content_type = "text/html; charset=utf-8";
        let page = Page::read(Source::new(url, html.as_bytes(), content_type, agent, &record.directives));
        MainText {
            markdown: String::from_utf8_lossy(page.view.text()).trim_end().replace('\n', "\n\n"),
            ..MainText::default()
        }
    });
    text.markdown.shrink_to_fit();
    record.main_text = Some(text);
}
