//! One row of input.

use polite_frontier::{Refusal, Request};
use serde::{Deserialize, Serialize};

use super::provenance::{Extras, Provenance};
use super::seed::with_scheme;

/// The most bytes of a row as JSON, with its data. What is left of a request's 1 MiB is for URLs.
pub(crate) const LARGEST_ROW: usize = 1_000_000;
const LONGEST_SHOWN_URL: usize = 8 << 10;

/// A URL to fetch, with an object that comes back as the [`input`](crate::Record::input) of exactly one record.
///
/// [`Input`](crate::Input) reads rows from a file.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[must_use]
pub struct Row {
    pub(crate) id: u64,
    pub(crate) line: u64,
    pub(crate) url: String,
    pub(crate) priority: i8,
    pub(crate) input: String,
    data: Vec<u8>,
    pub(crate) problem: Option<String>,
}

/// A URL as it was written, less any credentials.
pub(crate) fn without_credentials(url: &str) -> std::borrow::Cow<'_, str> {
    if !url.contains('@') {
        return url.into();
    }
    let request = Request::new(&*with_scheme(url));
    if request.host().is_none() {
        return request.text().into();
    }
    let after_scheme =
        if with_scheme(url) == url.trim() { url.split_once(':').map_or(url, |(_, rest)| rest) } else { url };
    let rest = after_scheme.trim_start_matches(['/', '\\']);
    match rest.split(['/', '\\', '?', '#']).next().and_then(|authority| authority.rfind('@')) {
        Some(at) => [&url[..url.len() - rest.len()], &rest[at + 1..]].concat().into(),
        None => url.into(),
    }
}

impl Row {
    /// `id` tells it from all other rows of the crawl, and must be the same if it is given again.
    pub fn new(id: u64, url: &str, input: &serde_json::Map<String, serde_json::Value>) -> Self {
        Self { id, ..Self::at_line(0, url, serde_json::to_string(input).unwrap_or_default()) }
    }

    pub(crate) fn at_line(line: u64, url: &str, input: String) -> Self {
        let mut row = Self {
            id: 0,
            line,
            url: without_credentials(url).into(),
            priority: 0,
            input,
            data: Vec::new(),
            problem: None,
        };
        // A URL's parser would drop these, and so fetch another URL than was meant.
        if url.contains(['\t', '\n', '\r']) {
            row.problem = Some("its URL has a tab or a line break in it".into());
        } else if url.is_empty() {
            row.problem = Some("it has no URL".into());
        } else if url.contains('@') && Request::new(&*with_scheme(url)).url() == Err(Refusal::NotHttp) {
            // Less what looks like credentials, a mail address would be fetched as its host.
            row.problem = Some(Refusal::NotHttp.to_string());
        }
        row.within_limit()
    }

    /// A row of which nothing can be given back but the number of its line.
    pub(crate) fn unreadable(line: u64, problem: String) -> Self {
        Self { problem: Some(problem), ..Self::at_line(line, "", format!(r#"{{"line":{line}}}"#)) }
    }

    fn within_limit(self) -> Self {
        if self.input.len() + self.data.len() <= LARGEST_ROW {
            return self;
        }
        Self { id: self.id, url: self.url, ..Self::unreadable(self.line, "it is over 1 MB".into()) }
    }

    /// Its [priority](polite_frontier::Request::priority). The default is 0.
    pub fn priority(self, priority: i8) -> Self {
        Self { priority, ..self }
    }

    /// Bytes of your own, which come back as its records' [`data`](crate::Record::data). With them it may have 1 MB.
    pub fn data(self, data: impl AsRef<[u8]>) -> Self {
        Self { data: data.as_ref().to_vec(), ..self }.within_limit()
    }

    /// The number of the line that it starts on, from 1, or 0 if it was not read from a file.
    pub fn line(&self) -> u64 {
        self.line
    }

    /// Its URL as it was written, less any credentials.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// Why it will be refused whatever its URL is, if it will.
    pub fn problem(&self) -> Option<&str> {
        self.problem.as_deref()
    }

    pub(crate) fn request(&self) -> Request {
        let shown_url = &self.url[..self.url.floor_char_boundary(LONGEST_SHOWN_URL)];
        let extras = Extras {
            input: &self.input,
            data: &self.data,
            problem: self.problem().map(|why| (shown_url, why)),
        };
        // The frontier refuses a request with no URL, and saves its notice.
        let url = if self.problem.is_none() { with_scheme(&self.url) } else { "".into() };
        Request::new(&*url).priority(self.priority).data(Provenance::seed(extras).encode()).track(self.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mail_address_is_not_fetched_as_its_host() {
        let row = Row::new(1, "mailto:ann@example.com", &serde_json::Map::new());
        assert_eq!(row.problem(), Some("the scheme is not http or https"));
        assert_eq!(row.request().host(), None);
    }

    #[test]
    fn credentials_go_and_all_else_stays_as_it_was_written() {
        for (given, shown) in [
            ("HTTP://ann:secret@Example.com/%7e?a=b@c#d", "HTTP://Example.com/%7e?a=b@c#d"),
            ("http://a@b:secret@example.com", "http://example.com"),
            ("http:ann:secret@example.com", "http:example.com"),
            ("http://ann:se/cret@example.com/", "http://example.com/"),
            ("ftp://ann:secret@example.com/", "ftp://example.com/"),
            ("ann:secret@example.com", "example.com"),
            ("https://example.com:8080/@ann", "https://example.com:8080/@ann"),
            ("example.com/a:b@c", "example.com/a:b@c"),
        ] {
            assert_eq!(without_credentials(given), shown);
        }
    }
}
