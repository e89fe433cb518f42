//! Reading a URL as a person types it.

use std::borrow::Cow;

use polite_frontier::Request;
use url::Url;

use crate::error::{Error, Result};

/// Puts `https://` before a bare `example.com/path`, and leaves any other text to stand or fall as it is.
pub(crate) fn with_scheme(text: &str) -> Cow<'_, str> {
    let text = text.trim();
    if text.starts_with("https://") || text.starts_with("http://") {
        return text.into();
    }
    let authority = text.split(['/', '?', '#']).next().unwrap_or_default();
    let has_port =
        |(_, port): &(&str, &str)| !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    let host = authority.rsplit_once(':').filter(has_port).map_or(authority, |(host, _)| host);
    let is_name = host.trim_matches('.').contains('.')
        && !host.starts_with('.')
        && !host.contains([':', '@', ' ', '\t']);
    if is_name || host.eq_ignore_ascii_case("localhost") || host.starts_with('[') {
        format!("https://{text}").into()
    } else {
        text.into()
    }
}

/// Reads a seed as [`Crawler::seed`](crate::Crawler::seed) will, so that it can be checked beforehand.
///
/// ```
/// assert_eq!(polite_crawler::parse_seed(" Example.com ")?.as_str(), "https://example.com/");
/// assert!(polite_crawler::parse_seed("ftp://example.com/").is_err());
/// # Ok::<(), polite_crawler::Error>(())
/// ```
pub fn parse_seed(text: &str) -> Result<Url> {
    let text = with_scheme(text);
    let why = match (Request::new(&*text).url(), Url::parse(&text)) {
        (Ok(_), Ok(url)) => return Ok(url),
        (Err(refusal), _) => refusal.to_string(),
        (_, Err(error)) => error.to_string(),
    };
    // What comes before an `@` may be a password.
    let shown: String = text
        .rsplit_once('@')
        .map_or(text.to_string(), |(_, rest)| format!("…@{rest}"))
        .chars()
        .take(200)
        .collect();
    Err(Error::InvalidInput(format!("{shown:?} is not an http or https URL: {why}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_host_is_https_and_a_stray_word_is_no_host() {
        for (text, url) in [
            ("example.com", Some("https://example.com/")),
            ("example.com:8443/a?to=http://b", Some("https://example.com:8443/a?to=http://b")),
            ("localhost:81", Some("https://localhost:81/")),
            ("[::1]:81", Some("https://[::1]:81/")),
            ("HTTP://Example.com", Some("http://example.com/")),
            ("word", None),
            ("./seeds.txt", None),
            ("two words.com", None),
            ("mailto:ann@example.com", None),
            ("ann@example.com", None),
            ("", None),
        ] {
            assert_eq!(parse_seed(text).ok().as_ref().map(Url::as_str), url, "{text}");
        }
        assert!(!parse_seed("ftp://ann:secret@example.com").unwrap_err().to_string().contains("secret"));
    }
}
