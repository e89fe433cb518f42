//! A `Refresh` header or meta tag, such as `5; url='next.html'`.

use http::HeaderMap;
use http::header::REFRESH;
use percent_encoding::{AsciiSet, percent_encode};

#[derive(Clone)]
pub(crate) struct Refresh {
    /// As it is written.
    pub(crate) target: String,
    /// It has no delay, so a reader never sees the page that it is on.
    pub(crate) is_at_once: bool,
}

impl Refresh {
    /// `None` unless it has a URL.
    pub(crate) fn parse(content: &str) -> Option<Self> {
        let content = content.trim_start();
        let rest =
            content.trim_start_matches(|character: char| character.is_ascii_digit() || character == '.');
        let time = Some(&content[..content.len() - rest.len()]).filter(|time| !time.is_empty())?;
        let rest = rest.trim_start();
        let rest = rest.strip_prefix([';', ',']).unwrap_or(rest).trim_start();
        let named = rest.split_at_checked(3).filter(|(word, _)| word.eq_ignore_ascii_case("url"));
        let target =
            named.and_then(|(_, rest)| rest.trim_start().strip_prefix('=')).unwrap_or(rest).trim_start();
        let target = match target.chars().next()? {
            quote @ ('"' | '\'') => target[1..].split(quote).next()?,
            _ => target,
        };
        // A browser ignores any fraction of a second.
        let is_at_once = time.bytes().take_while(|&byte| byte != b'.').all(|digit| digit == b'0');
        Some(Self { target: target.to_owned(), is_at_once })
    }

    pub(crate) fn of_headers(headers: &HeaderMap) -> Option<Self> {
        Self::parse(&percent_encode(headers.get(REFRESH)?.as_bytes(), &AsciiSet::EMPTY).to_string())
    }
}
