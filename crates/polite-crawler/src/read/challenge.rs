//! Knowing a bot challenge by its page. The frontier knows those that a header marks.
//!
//! These services also put scripts into the ordinary pages behind them, and any page may write about them. So a mark
//! must be one that only a challenge has and, unless the status refuses, it must stand in the element that loads it.

use std::sync::LazyLock;

use http::StatusCode;
use memchr::memmem;
use regex::bytes::Regex;

use super::markup::{Syntax, Tag, Token, Tokens};

/// Challenge pages are small.
const LARGEST: usize = 256 << 10;
/// They have no more than this many bytes of text, even in a script that takes several for each letter.
const MOST_TEXT: usize = 2000;
/// With a status that refuses, these count wherever they stand, as in an answer in JSON.
const IN_A_REFUSAL: [&str; 5] = [
    "_cf_chl_opt",
    "px-captcha",
    "_Incapsula_Resource?CWUDNSAI",
    "_Incapsula_Resource?SWUDNSAI",
    "captcha-delivery.com",
];
/// Every mark has one of these in it, so most pages are cleared in one pass.
static HINTS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(
        "_cf_chl_opt|px-captcha|_Incapsula_Resource|captcha-delivery|anubis_challenge|gokuProps|reeseSkipExp",
    )
    .ok()
});

fn has(text: &[u8], mark: &str) -> bool {
    memmem::find(text, mark.as_bytes()).is_some()
}

/// Whether a decoded body is a bot challenge. A [`Reply`](polite_frontier::Reply) knows those that a header marks.
pub fn is_challenge(status: StatusCode, body: &[u8]) -> bool {
    if body.len() > LARGEST || HINTS.as_ref().is_some_and(|hints| !hints.is_match(body)) {
        return false;
    }
    let refuses = matches!(status.as_u16(), 401 | 403 | 405 | 429 | 503);
    refuses && IN_A_REFUSAL.iter().any(|mark| has(body, mark)) || is_a_challenge_page(body)
}

fn is_a_challenge_page(body: &[u8]) -> bool {
    let (mut has_a_mark, mut text, mut after_last_token) = (false, 0, 0);
    for (token, place) in Tokens::new(body, Syntax::Html) {
        let before = &body[after_last_token..place.start];
        after_last_token = place.end;
        match token {
            Token::End(tag) if tag.is("script") => has_a_mark |= starts_a_challenge(before),
            Token::End(tag) if tag.is("style") => {}
            // Anubis explains itself at length.
            Token::Start(tag) if tag.is("script") && tag.attribute("id") == Some(b"anubis_challenge") => {
                return true;
            }
            Token::Start(tag) => {
                has_a_mark |= loads_a_challenge(tag);
                text += before.trim_ascii().len();
            }
            _ => text += before.trim_ascii().len(),
        }
    }
    has_a_mark && text + body[after_last_token..].trim_ascii().len() <= MOST_TEXT
}

/// Whether a script sets up the challenge of Cloudflare, AWS WAF or Imperva.
fn starts_a_challenge(script: &[u8]) -> bool {
    ["window._cf_chl_opt", "window.gokuProps", "window.reeseSkipExpirationCheck"]
        .iter()
        .any(|mark| has(script, mark))
}

/// Whether an element is the challenge of HUMAN, DataDome or Imperva.
fn loads_a_challenge(tag: Tag<'_>) -> bool {
    if !tag.is("script") && !tag.is("iframe") {
        return tag.attribute("id") == Some(b"px-captcha");
    }
    let source = tag.attribute("src").unwrap_or_default();
    // On an ordinary page, Imperva's script has one hash and further parameters. A challenge's has a list of hashes.
    let has_a_list_of_hashes = has(source, "/_Incapsula_Resource?SWJIYLWA=") && source.contains(&b',');
    has_a_list_of_hashes
        || ["/_Incapsula_Resource?SWUDNSAI", "/_Incapsula_Resource?CWUDNSAI", ".captcha-delivery.com/"]
            .iter()
            .any(|mark| has(source, mark))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judge(status: u16, body: &str) -> bool {
        is_challenge(StatusCode::from_u16(status).unwrap(), body.as_bytes())
    }

    #[test]
    fn each_vendors_challenge_is_known_whatever_its_status() {
        for body in [
            "<script id=anubis_challenge type=application/json>{}</script>",
            "<title>Wait</title><script>window._cf_chl_opt={}</script>",
            "<script>window.gokuProps = {}</script><div id=challenge-container>",
            "<h1>Are you a person?</h1><div id=px-captcha></div>",
            "<p>Turn on scripts<script src='https://ct.captcha-delivery.com/c.js'></script>",
            "<iframe id=main-iframe src='/_Incapsula_Resource?SWUDNSAI=31&xinfo=1'>Incident 1-2</iframe>",
            "<iframe src='/_Incapsula_Resource?CWUDNSAI=23&xinfo=1'></iframe>",
            "<script src='/_Incapsula_Resource?SWJIYLWA=50aa,71bb'></script><body></body>",
            "<script>window.reeseSkipExpirationCheck = true;</script><h1>One moment",
        ] {
            assert!(judge(200, body) && judge(403, body), "{body}");
        }
        assert!(judge(403, r#"{"url":"https://geo.captcha-delivery.com/captcha/?cid=1"}"#));
    }

    #[test]
    fn an_ordinary_page_behind_such_a_service_or_about_one_is_none() {
        let article = format!("<p>{}<div id=px-captcha hidden></div>", "Many words. ".repeat(200));
        for (status, body) in [
            (200, "<code>&lt;script id=anubis_challenge></code>"),
            (200, "<p>Look for window._cf_chl_opt, or /_Incapsula_Resource?SWUDNSAI=31."),
            (200, "User-agent: *\nDisallow: /_Incapsula_Resource?SWUDNSAI"),
            (200, "<div id=app></div><script src='/_Incapsula_Resource?SWJIYLWA=71bb&ns=1&cb=7'></script>"),
            (403, "<h1>Forbidden</h1><script src='/_Incapsula_Resource?SWJIYLWA=71bb&ns=2&cb=7'></script>"),
            (
                200,
                "<script src=https://js.datadome.co/tags.js></script><link href=//ct.captcha-delivery.com/>",
            ),
            (403, "<h1>Forbidden</h1><script src=/cdn-cgi/challenge-platform/scripts/jsd/main.js></script>"),
            (200, &article),
        ] {
            assert!(!judge(status, body), "{body:.200}");
        }
    }
}
