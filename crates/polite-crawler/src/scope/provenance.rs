//! How a URL was found, which rides on it as the frontier's data: any extras, any approach, one character, and then
//! the referring URL.

use serde::{Deserialize, Serialize};
use url::Url;

use crate::read::referer::ReferrerPolicy;

/// Starts data that has extras. No text starts so.
const HAS_EXTRAS: [u8; 2] = [0xf8, 1];
const HAS_APPROACH: [u8; 2] = [0xf8, 2];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// A seed or a row, or the target of its redirects.
    Seed,
    Link,
    /// Named by a robots.txt, or by an index that was.
    Sitemap,
    /// Loaded by a page, by way of this many style sheets.
    Requisite(u8),
    /// Shown within a page, inside this many other frames.
    Frame(u8),
}

/// Of style sheets and of frames. It is written as one character.
pub(crate) const DEEPEST_NESTING: u8 = 9;

/// How a browser would have come to a URL. Part of the stored format: fields keep their order.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Approach<'a> {
    /// How many refreshes with no delay have led to it in a row.
    pub(crate) refreshes: u8,
    /// For a requisite.
    pub(crate) policy: ReferrerPolicy,
    /// What a requisite's `Referer` is made from after a redirect. Before one that is the referrer, and this is empty.
    pub(crate) source: &'a str,
}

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
    pub(crate) approach: Approach<'a>,
}

/// Reads a part that starts with `mark`, if the data has one, and returns what follows.
fn take<'a, Part: Deserialize<'a> + Default>(data: &'a [u8], mark: [u8; 2]) -> (Part, &'a [u8]) {
    let taken = data.strip_prefix(&mark).and_then(|rest| postcard::take_from_bytes(rest).ok());
    taken.unwrap_or((Part::default(), data))
}

/// Writes a part after its mark, unless it says nothing.
fn append<Part: Serialize + Default + PartialEq>(data: &mut Vec<u8>, mark: [u8; 2], part: &Part) {
    if *part != Part::default() {
        data.extend(mark);
        // Writing to a `Vec` cannot fail.
        let _ = postcard::to_io(part, data);
    }
}

impl<'a> Provenance<'a> {
    pub(crate) fn seed(extras: Extras<'a>) -> Self {
        Self { role: Role::Seed, referrer: None, extras, approach: Approach::default() }
    }

    /// A URL with no data, or with another program's, is a seed.
    pub(crate) fn of(data: &'a [u8]) -> Self {
        let (extras, rest) = take(data, HAS_EXTRAS);
        let (approach, rest) = take(rest, HAS_APPROACH);
        let read = || {
            let (&mark, referrer) = rest.split_first()?;
            let role = match mark {
                b'l' => Role::Link,
                b'm' => Role::Sitemap,
                b's' => Role::Seed,
                b'0'..=b'9' => Role::Requisite(mark - b'0'),
                b'A'..=b'J' => Role::Frame(mark - b'A'),
                _ => return None,
            };
            let referrer = str::from_utf8(referrer).ok().filter(|referrer| referrer.starts_with("http"))?;
            Some(Self { role, referrer: Some(referrer), extras, approach })
        };
        read().unwrap_or(Self::seed(extras))
    }

    pub(crate) fn encode(self) -> Vec<u8> {
        let Self { role, referrer, extras, approach } = self;
        let mut data =
            Vec::with_capacity(extras.input.len() + extras.data.len() + referrer.map_or(0, str::len) + 10);
        append(&mut data, HAS_EXTRAS, &extras);
        append(&mut data, HAS_APPROACH, &approach);
        if let Some(referrer) = referrer {
            data.push(match role {
                Role::Link => b'l',
                Role::Sitemap => b'm',
                Role::Seed => b's',
                Role::Requisite(imports) => b'0' + imports.min(DEEPEST_NESTING),
                Role::Frame(frames) => b'A' + frames.min(DEEPEST_NESTING),
            });
            data.extend_from_slice(referrer.as_bytes());
        }
        data
    }

    /// The `Referer` of the request for `url`. Only what a page loads has one.
    pub(crate) fn referer_for(&self, url: &Url) -> Option<String> {
        let Approach { policy, source, .. } = self.approach;
        let referrer = self.referrer.filter(|_| self.role.is_loaded())?;
        policy.referer(&Url::parse(if source.is_empty() { referrer } else { source }).ok()?, url)
    }
}

impl Role {
    /// Whether a page loads it, as a frame or any other requisite.
    pub(crate) fn is_loaded(self) -> bool {
        matches!(self, Self::Requisite(_) | Self::Frame(_))
    }

    pub(crate) fn found_on(self, referrer: &str) -> Provenance<'_> {
        Provenance {
            role: self,
            referrer: Some(referrer),
            extras: Extras::default(),
            approach: Approach::default(),
        }
    }
}
