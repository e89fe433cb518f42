//! A link, as a page has it.

use polite_frontier::Request;
use serde::Serialize;
use url::Url;

/// A link that is longer is not followed, and only this much of it is shown.
const LONGEST_SHOWN: usize = 8 << 10;

/// A link of a page, a requisite that it loads, or an entry of a sitemap.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Link {
    /// As the [`Record`](crate::Record) of its target has it. One that cannot be resolved is as it was written.
    pub url: String,
    /// Its text, or else that of an image in it: up to 500 bytes, with single spaces.
    pub text: String,
    /// Its `rel` attribute.
    pub rel: Option<String>,
    /// Whether it is given to the frontier, which may know it already or find it disallowed.
    pub followed: bool,
}

/// How the URL that `reference` resolves to is shown.
pub(crate) fn shown_target(url: Option<&Url>, reference: &str) -> String {
    let mut text = match url {
        // A mail address has an `@` that ends no credentials.
        Some(url) if url.cannot_be_a_base() => url.to_string(),
        Some(url) => Request::from(url).text(),
        None => Request::from(reference).text(),
    };
    text.truncate(text.floor_char_boundary(LONGEST_SHOWN));
    text
}

/// What a [hook](crate::Builder::on_link) says of a link that is to be followed.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Follow {
    pub(crate) priority: i8,
    pub(crate) data: Vec<u8>,
}

impl Follow {
    /// Its [priority](polite_frontier::Request::priority). The default is 0.
    pub fn priority(mut self, priority: i8) -> Self {
        self.priority = priority;
        self
    }

    /// Up to 48 KiB of your own, which come back as its record's [`data`](crate::Record::data).
    pub fn data(mut self, data: impl AsRef<[u8]>) -> Self {
        self.data = data.as_ref().to_vec();
        self
    }
}
