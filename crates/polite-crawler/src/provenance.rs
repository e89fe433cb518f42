//! How a URL was found, which rides on it as the frontier's data: any extras, one character, then the referring URL.

use serde::{Deserialize, Serialize};

/// Starts data that has extras. No text starts so.
const HAS_EXTRAS: [u8; 2] = [0xf8, 1];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// A seed or a row, or the target of its redirects.
    Seed,
    Link,
    /// Named by a robots.txt, or by an index that was.
    Sitemap,
    /// Loaded by a page, by way of this many style sheets.
    Requisite(u8),
}

/// It is written as one figure.
pub(crate) const DEEPEST_IMPORT: u8 = 9;

/// What the caller has put on a URL, and its redirects pass on. Part of the stored format: fields keep their order.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Extras<'a> {
    /// Its row as a JSON object, or nothing.
    pub(crate) input: &'a str,
    #[serde(with = "serde_bytes")]
    pub(crate) data: &'a [u8],
    /// For a row that is not to be fetched: its URL, and what is wrong with it.
    #[serde(borrow)]
    pub(crate) problem: Option<(&'a str, &'a str)>,
}

#[derive(Clone, Copy)]
pub(crate) struct Provenance<'a> {
    pub(crate) role: Role,
    pub(crate) referrer: Option<&'a str>,
    pub(crate) extras: Extras<'a>,
}

impl<'a> Provenance<'a> {
    pub(crate) fn seed(extras: Extras<'a>) -> Self {
        Self { role: Role::Seed, referrer: None, extras }
    }

    /// A URL with no data, or with another program's, is a seed.
    pub(crate) fn of(data: &'a [u8]) -> Self {
        let with_extras =
            data.strip_prefix(&HAS_EXTRAS).and_then(|rest| postcard::take_from_bytes(rest).ok());
        let (extras, rest) = with_extras.unwrap_or((Extras::default(), data));
        let read = || {
            let (&mark, referrer) = rest.split_first()?;
            let role = match mark {
                b'l' => Role::Link,
                b'm' => Role::Sitemap,
                b's' => Role::Seed,
                b'0'..=b'9' => Role::Requisite(mark - b'0'),
                _ => return None,
            };
            let referrer = str::from_utf8(referrer).ok().filter(|referrer| referrer.starts_with("http"))?;
            Some(Self { role, referrer: Some(referrer), extras })
        };
        read().unwrap_or(Self::seed(extras))
    }

    pub(crate) fn encode(self) -> Vec<u8> {
        let Self { role, referrer, extras } = self;
        let mut data =
            Vec::with_capacity(extras.input.len() + extras.data.len() + referrer.map_or(0, str::len) + 10);
        if extras != Extras::default() {
            data.extend(HAS_EXTRAS);
            // Writing to a `Vec` cannot fail.
            let _ = postcard::to_io(&extras, &mut data);
        }
        if let Some(referrer) = referrer {
            data.push(match role {
                Role::Link => b'l',
                Role::Sitemap => b'm',
                Role::Seed => b's',
                Role::Requisite(imports) => b'0' + imports.min(DEEPEST_IMPORT),
            });
            data.extend_from_slice(referrer.as_bytes());
        }
        data
    }
}

impl Role {
    pub(crate) fn found_on(self, referrer: &str) -> Provenance<'_> {
        Provenance { role: self, referrer: Some(referrer), extras: Extras::default() }
    }
}
