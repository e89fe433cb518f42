//! What the fuzzers call: every reader of a site's bytes, none of which may panic.
#![cfg_attr(not(fuzzing), allow(unreachable_pub, reason = "only a fuzzing build exports these"))]

use robots_policy::{Agent, PageDirectives};
use url::Url;

use crate::content::Content;
use crate::html::{Page, Source};
use crate::sitemap::Sitemap;
use crate::{challenge, css, novelty};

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
    let page = Page::read(Source {
        url,
        body,
        content_type,
        agent,
        directives,
        wants_requisites: true,
        wants_anchors: true,
    });
    assert!(page.noindex_ranges.iter().all(|range| body.get(range.clone()).is_some()));
    let base = page.base(url);
    page.links
        .iter()
        .chain(page.requisites.iter())
        .for_each(|(reference, _)| drop(page.resolve(&base, reference)));
    novelty::digest(url, body, &page.links);
    Content::of(content_type, body);
    challenge::is_challenge(http::StatusCode::FORBIDDEN, body);
    css::for_each_url(&String::from_utf8_lossy(body), &mut |_| {});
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
                       <a href=|</a>|<title>|</title>|<lastmod>|<base href=|<img srcset=|<style>|</style>|url(|<template>|</template>|<noindex>|&#x|1.|,|http://|%";
        let (pieces, mut random): (Vec<_>, _) =
            (pieces.split(|&byte| byte == b'|').collect(), fastrand::Rng::with_seed(1));
        for _ in 0..10_000 {
            let soup = (0..random.usize(..20))
                .map(|_| pieces[random.usize(..pieces.len())])
                .collect::<Vec<_>>()
                .concat();
            read_any_page(&[&[random.u8(..)], &soup[..]].concat());
            read_any_sitemap(&soup);
        }
    }
}
