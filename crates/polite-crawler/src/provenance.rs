//! How a URL was found, which rides on it as the frontier's data: one character, then the referring URL.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// A seed, or the target of its redirects.
    Seed,
    Link,
    /// Named by a robots.txt, or by an index that was.
    Sitemap,
    /// Loaded by a page, by way of this many style sheets.
    Requisite(u8),
}

/// It is written as one figure.
pub(crate) const DEEPEST_IMPORT: u8 = 9;

#[derive(Clone, Copy)]
pub(crate) struct Provenance<'a> {
    pub(crate) role: Role,
    pub(crate) referrer: Option<&'a str>,
}

impl<'a> Provenance<'a> {
    /// A URL with no data, or with another program's, is a seed.
    pub(crate) fn of(data: &'a [u8]) -> Self {
        let read = || {
            let (&mark, referrer) = data.split_first()?;
            let role = match mark {
                b'l' => Role::Link,
                b'm' => Role::Sitemap,
                b's' => Role::Seed,
                b'0'..=b'9' => Role::Requisite(mark - b'0'),
                _ => return None,
            };
            let referrer = str::from_utf8(referrer).ok().filter(|referrer| referrer.starts_with("http"))?;
            Some(Self { role, referrer: Some(referrer) })
        };
        read().unwrap_or(Self { role: Role::Seed, referrer: None })
    }
}

impl Role {
    pub(crate) fn found_on(self, referrer: &str) -> Vec<u8> {
        let mark = match self {
            Self::Link => b'l',
            Self::Sitemap => b'm',
            Self::Seed => b's',
            Self::Requisite(imports) => b'0' + imports.min(DEEPEST_IMPORT),
        };
        [&[mark], referrer.as_bytes()].concat()
    }
}
