//! Knowing a bot challenge by its page. The frontier knows those that a header marks.

use http::StatusCode;
use memchr::memmem;

use crate::markup::{Syntax, Token, Tokens};

/// Challenge pages are small.
const LARGEST: usize = 256 << 10;
/// What Cloudflare's, HUMAN's, Imperva's and DataDome's challenges load. An ordinary page may name these too, so they
/// count only with a status that refuses.
const IN_A_REFUSAL: [&str; 4] =
    ["_cf_chl_opt", "px-captcha", "_Incapsula_Resource?CWUDNSAI", "captcha-delivery.com"];
/// Anubis answers with 200, and a script of this id.
const ANUBIS: &[u8] = b"anubis_challenge";

pub(crate) fn is_challenge(status: StatusCode, body: &[u8]) -> bool {
    let has = |mark: &[u8]| body.len() <= LARGEST && memmem::find(body, mark).is_some();
    let is_anubis = |(token, _)| matches!(token, Token::Start(tag) if tag.is("script") && tag.attribute("id") == Some(ANUBIS));
    matches!(status.as_u16(), 401 | 403 | 429 | 503) && IN_A_REFUSAL.iter().any(|mark| has(mark.as_bytes()))
        || has(ANUBIS) && Tokens::new(body, Syntax::Html).any(is_anubis)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_page_about_challenges_is_none() {
        for (status, body, expected) in [
            (200, "<script id=anubis_challenge type=application/json>{}</script>", true),
            (200, "<code>&lt;script id=anubis_challenge></code>", false),
            (403, "<script>window._cf_chl_opt={}</script>", true),
            (200, "<p>Look for _cf_chl_opt.", false),
            (403, "<h1>Forbidden</h1>", false),
        ] {
            assert_eq!(
                is_challenge(StatusCode::from_u16(status).unwrap(), body.as_bytes()),
                expected,
                "{body}"
            );
        }
    }
}
