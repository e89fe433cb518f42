//! What a `link` element or a `Link` header says of another URL.

use http::HeaderMap;
use http::header::LINK;

pub(crate) fn has_relation(rel: &str, name: &str) -> bool {
    rel.split_ascii_whitespace().any(|word| word.eq_ignore_ascii_case(name))
}

/// Whether it leads to a page for readers: the next or previous one of a series, or a translation.
pub(crate) fn leads_to_a_page(rel: &str, has_a_language: bool) -> bool {
    ["next", "prev", "previous"].iter().any(|name| has_relation(rel, name))
        || has_a_language && has_relation(rel, "alternate")
}

/// One link of a `Link` header.
pub(crate) struct HeaderLink<'a> {
    /// As it is written.
    pub(crate) target: &'a str,
    parameters: &'a str,
}

impl<'a> HeaderLink<'a> {
    pub(crate) fn all(headers: &'a HeaderMap) -> impl Iterator<Item = Self> {
        let lists = headers.get_all(LINK).iter().filter_map(|value| str::from_utf8(value.as_bytes()).ok());
        let links = lists.flat_map(|list| list.split('<')).filter_map(|link| link.split_once('>'));
        links.map(|(target, parameters)| Self { target, parameters })
    }

    fn parameter(&self, name: &str) -> Option<&'a str> {
        let mut pairs = self.parameters.split(';').filter_map(|pair| pair.split_once('='));
        let (_, value) = pairs.find(|(given, _)| given.trim().eq_ignore_ascii_case(name))?;
        Some(value.trim_matches(['"', ',', ' ', '\t']))
    }

    pub(crate) fn rel(&self) -> &'a str {
        self.parameter("rel").unwrap_or_default()
    }

    pub(crate) fn leads_to_a_page(&self) -> bool {
        leads_to_a_page(self.rel(), self.parameter("hreflang").is_some())
    }
}
