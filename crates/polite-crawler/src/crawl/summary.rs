use std::collections::BTreeMap;

use crate::scope::dropped::Dropped;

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
    /// Queued URLs that a pattern, a lower limit of depth or the blocklist has set aside.
    pub excluded: u64,
    /// Those that were answered but whose record has an error, such as a redirect loop or a body that broke off.
    pub with_errors: u64,
    /// Bodies that were asked for and not kept whole. Their URLs have failed.
    pub incomplete: u64,
    /// Pages that were withheld, since they are reserved against a purpose of the crawl.
    pub withheld: u64,
    /// Pages that show nothing until their scripts have run.
    pub script_shells: u64,
    /// Pages that were queued again, since a wider scope takes links of theirs that were dropped.
    pub outdated: u64,
    /// If the crawl [started over](crate::Builder::fresh), how many URLs it forgot.
    pub forgotten: Option<u64>,
    /// Bytes of bodies, after decompression.
    pub bytes: u64,
    /// Links that were not followed. One that stands on several pages counts each time.
    pub dropped: BTreeMap<Dropped, u64>,
    /// URLs that were set aside as a trap, by host, for up to 10,000 hosts.
    pub set_aside: BTreeMap<String, u64>,
}

impl Summary {
    pub(crate) fn count_dropped(&mut self, why: Dropped, links: u64) {
        if links > 0 {
            *self.dropped.entry(why).or_default() += links;
        }
    }
}
