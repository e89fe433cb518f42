use std::collections::BTreeMap;
use std::fmt;

/// What a crawler has done since it was opened. The frontier has the figures of the whole crawl.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// Pages, sitemaps and requisites that were answered.
    pub fetched: u64,
    /// URLs that got a record with no status, apart from the next two.
    pub failed: u64,
    /// Rows that came back as duplicates.
    pub duplicates: u64,
    /// Queued URLs that a pattern has set aside.
    pub excluded: u64,
    /// Those that were answered but whose record has an error, such as a redirect loop or a body that broke off.
    pub with_errors: u64,
    /// Bytes of bodies, after decompression.
    pub bytes: u64,
    /// Links that were not followed. One that stands on several pages counts each time.
    pub dropped: BTreeMap<Dropped, u64>,
    /// URLs that were set aside as a trap, by host, for up to 10,000 hosts.
    pub set_aside: BTreeMap<String, u64>,
}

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
        })
    }
}

impl Summary {
    pub(crate) fn count_dropped(&mut self, why: Dropped, links: u64) {
        if links > 0 {
            *self.dropped.entry(why).or_default() += links;
        }
    }
}
