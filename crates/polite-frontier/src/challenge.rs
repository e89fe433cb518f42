//! Knowing a bot challenge by its headers.

use http::{HeaderMap, HeaderName};

/// The headers by which Cloudflare, AWS WAF, Vercel, SiteGround and DataDome mark one, with their values.
static MARKS: [(HeaderName, &[&str]); 5] = [
    (HeaderName::from_static("cf-mitigated"), &["challenge"]),
    (HeaderName::from_static("x-amzn-waf-action"), &["challenge", "captcha"]),
    (HeaderName::from_static("x-vercel-mitigated"), &["challenge"]),
    (HeaderName::from_static("sg-captcha"), &["challenge"]),
    (HeaderName::from_static("x-dd-b"), &["1", "2"]),
];

pub(crate) fn is_challenge(headers: &HeaderMap) -> bool {
    let has_mark = |(name, values): &(HeaderName, &[&str])| {
        let given = headers.get(name).map(|value| value.as_bytes().trim_ascii());
        given.is_some_and(|given| values.iter().any(|value| given.eq_ignore_ascii_case(value.as_bytes())))
    };
    !headers.is_empty() && MARKS.iter().any(has_mark)
}
