//! What the fuzzers call: every reader of a site's bytes, none of which may panic.
#![cfg_attr(not(feature = "fuzzing"), allow(unreachable_pub, reason = "only a fuzzing build exports these"))]

use std::sync::LazyLock;
use std::time::Duration;

use futures::FutureExt;
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use polite_frontier::Reply;
use robots_policy::{Agent, PageDirectives};
use url::Url;

use crate::fetch::budget::Budget;
use crate::fetch::cookies::Cookies;
use crate::fetch::decoding::{Body, decode};
use crate::fetch::limit::Limit;
use crate::read::content::Content;
use crate::read::html::{Page, Source};
use crate::read::referer::ReferrerPolicy;
use crate::read::refresh::Refresh;
use crate::read::relations::HeaderLink;
use crate::read::sitemap::Sitemap;
use crate::read::{challenge, charset, css, novelty};
use crate::scope::patterns::Patterns;
use crate::scope::strip::strip_parameters;

const CONTENT_TYPES: [&str; 4] = ["text/html", "application/xhtml+xml", "text/html; charset=utf-16", ""];

/// The first byte chooses the content type.
pub fn read_any_page(bytes: &[u8]) {
    let (Some((&choice, body)), Ok(url), Ok(agent)) =
        (bytes.split_first(), &Url::parse("http://example.jp/a/0123456789abcdef?b"), &Agent::new("mybot"))
    else {
        return;
    };
    let (content_type, directives) =
        (CONTENT_TYPES[usize::from(choice) % CONTENT_TYPES.len()], &PageDirectives::default());
    let source = Source::new(url, body, content_type, agent, directives);
    let page = Page::read(Source { wants_requisites: true, wants_anchors: true, ..source });
    assert!(page.noindex_ranges.iter().all(|range| body.get(range.clone()).is_some()));
    let base = page.base(url);
    let requisites = page.requisites.iter().map(|(reference, _)| reference);
    for reference in page.links.iter().map(|(reference, _)| reference).chain(requisites) {
        page.resolve(&base, reference).into_iter().for_each(judge_any_link);
    }
    let now = jiff::Timestamp::UNIX_EPOCH;
    novelty::digest(url, &page.view, &page.links, now);
    page.view.digest(now);
    Content::of(content_type, body);
    challenge::is_challenge(StatusCode::FORBIDDEN, body);
    css::for_each_url(&String::from_utf8_lossy(body), &mut |_| {});
}

fn judge_any_link(mut link: Url) {
    static PATTERNS: LazyLock<Patterns> = LazyLock::new(|| Patterns::new(&["ü$".into()]).unwrap_or_default());
    strip_parameters(&mut link, &["a*".into()]);
    PATTERNS.find_a_match_in(link.as_str());
}

/// The first two bytes choose up to four codings.
pub fn decode_any_body(bytes: &[u8]) {
    const CODINGS: [&str; 4] = ["gzip", "deflate", "br", "zstd"];
    const LIMIT: usize = 1 << 16;
    let [choice, count, raw @ ..] = bytes else { return };
    let codings: Vec<_> =
        (0..count % 5).map(|place| CODINGS[usize::from(choice >> (2 * place)) % 4]).collect();
    let body = Body { bytes: raw.to_vec().into(), is_truncated: false, damage: None };
    let decoded = decode(body, &codings, Limit::of(LIMIT), &mut Budget::new(0).claim()).now_or_never();
    assert!(decoded.is_some_and(|body| body.bytes.len() <= LIMIT.max(raw.len())));
}

/// Reads any bytes as the value of every header that means something to the crawler or the frontier.
pub fn read_any_headers(bytes: &[u8]) {
    const NAMES: &str = "cache-control content-type date etag link location referrer-policy refresh retry-after \
                         set-cookie x-dd-b";
    let (Ok(value), Ok(url)) = (HeaderValue::from_bytes(bytes), &Url::parse("http://example.jp/a")) else {
        return;
    };
    let headers: HeaderMap =
        NAMES.split(' ').map(|name| (HeaderName::from_static(name), value.clone())).collect();
    let pause = Reply::new(url, StatusCode::FOUND, &headers).asked_pause();
    assert!(pause.is_none_or(|pause| pause <= Duration::from_hours(7 * 24)));
    let cookies = Cookies::new(Default::default());
    cookies.store(url, &headers);
    cookies.header(url);
    HeaderLink::all(&headers).for_each(|link| _ = link.leads_to_a_page());
    Refresh::of_headers(&headers);
    ReferrerPolicy::of_headers(&headers);
    charset::of_content_type(&String::from_utf8_lossy(bytes));
}

/// Reads any bytes as a sitemap.
pub fn read_any_sitemap(body: &[u8]) {
    Sitemap::is_one(body);
    let sitemap = Sitemap::read(body);
    assert!(sitemap.pages.iter().chain(&sitemap.sitemaps).all(|url| !url.is_empty()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_soup_makes_a_reader_panic() {
        let pieces = b"<|>|/|'|=| |\xff|\xfe|\x1f\x8b|<?xml encoding='utf-16'|<!--|-->|<![CDATA[|]]>|<url>|<loc>|</loc>|<rss>|<item>|<link href|\
                       <a href=|</a>|<title>|</title>|<lastmod>|<base href=|<img srcset=|<style>|</style>|url(|<template>|</template>|<noindex>|&#x|1.|,|http://|%|\
                       <iframe srcdoc=|&lt;|<link rel=next href=|px-captcha|<script>|</script>|xn--|%C3|?a=|;|a=b; expires=|1 Jan 70 |0:0:0|0;url=";
        let (pieces, mut random): (Vec<_>, _) =
            (pieces.split(|&byte| byte == b'|').collect(), fastrand::Rng::with_seed(1));
        for _ in 0..10_000 {
            let soup = (0..random.usize(..20))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect::<Vec<_>>()
                .concat();
            read_any_page(&[&[random.u8(..)], &soup[..]].concat());
            read_any_sitemap(&soup);
            read_any_headers(&soup);
            decode_any_body(&[&[random.u8(..), random.u8(..)], &soup[..]].concat());
        }
    }
}
