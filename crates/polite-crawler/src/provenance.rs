//! How a URL was found, which rides on it as the frontier's data: one letter, then the referring URL.

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// A seed, or the target of its redirects.
    Seed,
    Link,
    Sitemap,
}

#[derive(Clone, Copy)]
pub(crate) struct Provenance<'a> {
    pub(crate) role: Role,
    pub(crate) referrer: Option<&'a str>,
}

impl<'a> Provenance<'a> {
    /// A URL with no data, or with another program's, is a seed.
    pub(crate) fn of(data: &'a [u8]) -> Self {
        let (role, referrer) = match str::from_utf8(data).unwrap_or_default().split_at_checked(1) {
            Some(("l", referrer)) => (Role::Link, referrer),
            Some(("m", referrer)) => (Role::Sitemap, referrer),
            Some(("s", referrer)) => (Role::Seed, referrer),
            _ => (Role::Seed, ""),
        };
        if referrer.starts_with("http") {
            Self { role, referrer: Some(referrer) }
        } else {
            Self { role: Role::Seed, referrer: None }
        }
    }
}

impl Role {
    pub(crate) fn found_on(self, referrer: &str) -> String {
        let letter = match self {
            Self::Link => "l",
            Self::Sitemap => "m",
            Self::Seed => "s",
        };
        [letter, referrer].concat()
    }
}
