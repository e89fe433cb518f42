//! Why a link is not followed.

use std::fmt;

/// Why a link was not followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Dropped {
    /// It lies outside the [`Scope`](crate::Scope).
    OutOfScope,
    /// It matches an exclude pattern, or no include pattern.
    Pattern,
    /// It is past the depth limit.
    TooDeep,
    /// The link or its page says `nofollow`.
    Nofollow,
    /// A run of its path's segments is repeated more than 3 times in a row. It is set aside, and counts once.
    RepeatingPath,
    /// Its path has over 32 segments. It is set aside, and counts once.
    LongPath,
    /// Its path has had 100,000 different queries.
    TooManyQueries,
    /// Its page has over 100,000 links or 32 MiB of them, or its sitemap over 50,000 or 64 MiB.
    TooManyLinks,
    /// It is no http or https URL, or is over 8 KiB.
    Invalid,
    /// The caller's [hook](crate::Builder::on_link) said no.
    Declined,
    /// It is on the blocklist. It is set aside, and counts once.
    Blocked,
}

impl fmt::Display for Dropped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::OutOfScope => "out of scope",
            Self::Pattern => "excluded by a pattern",
            Self::TooDeep => "too deep",
            Self::Nofollow => "nofollow",
            Self::RepeatingPath => "repeating path",
            Self::LongPath => "over 32 segments",
            Self::TooManyQueries => "too many queries on one path",
            Self::TooManyLinks => "too many links on one page",
            Self::Invalid => "not a usable http(s) URL",
            Self::Declined => "declined by the hook",
            Self::Blocked => "on the blocklist",
        })
    }
}
