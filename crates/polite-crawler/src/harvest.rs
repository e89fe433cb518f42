//! Sorting the links of one page or sitemap into those to follow and those to drop.

use polite_frontier::{PageLease, Request};
use url::Url;

use crate::html::Page;
use crate::provenance::Role;
use crate::scope::ScopeFilter;
use crate::sitemap::Sitemap;
use crate::summary::{Dropped, Summary};

/// The most bytes of links that are followed from one page, and from one sitemap. Each link counts with its
/// URL and its referrer's.
const BYTES_FROM_A_PAGE: usize = 32 << 20;
const BYTES_FROM_A_SITEMAP: usize = 64 << 20;
/// The protocol lets no index name another, but sites do.
const DEEPEST_INDEX: u32 = 4;

#[derive(Default)]
pub(crate) struct Harvest {
    links: Vec<Request>,
    bytes: usize,
    /// Only its dropped links are filled in.
    tally: Summary,
}

impl Harvest {
    /// Roughly, in bytes.
    pub(crate) fn memory(&self) -> usize {
        self.bytes + self.links.capacity() * size_of::<Request>()
    }

    pub(crate) fn dropped(&self) -> impl Iterator<Item = (Dropped, u64)> {
        self.tally.dropped.iter().map(|(&why, &links)| (why, links))
    }

    pub(crate) fn into_links(self) -> Vec<Request> {
        self.links
    }

    pub(crate) fn follow(&mut self, link: Request) {
        self.links.push(link);
    }

    pub(crate) fn drop_links(&mut self, why: Dropped, links: u64) {
        self.tally.count_dropped(why, links);
    }

    /// Follows a link, unless `judge` or the limit in bytes objects.
    fn offer(&mut self, url: Option<Url>, found: &Found, judge: impl FnOnce(&Url) -> Result<(), Dropped>) {
        let Some(url) = url.filter(|url| matches!(url.scheme(), "http" | "https")) else {
            return self.drop_links(Dropped::Invalid, 1);
        };
        let bytes = self.bytes + url.as_str().len() + found.provenance.len();
        match judge(&url) {
            Err(why) => self.drop_links(why, 1),
            Ok(()) if bytes > found.most_bytes => self.drop_links(Dropped::TooManyLinks, 1),
            Ok(()) => {
                self.bytes = bytes;
                self.follow(Request::from(url).depth(found.depth).data(&found.provenance));
            }
        }
    }

    pub(crate) fn take_page(&mut self, lease: &PageLease, page: &Page, filter: &ScopeFilter) {
        let depth = lease.depth().saturating_add(1);
        let found = Found {
            provenance: Role::Link.found_on(lease.url().as_str()),
            depth,
            most_bytes: BYTES_FROM_A_PAGE,
        };
        for (url, may_follow) in page.links(lease.url()) {
            let may_follow = may_follow && !page.directives.nofollow;
            self.offer(url, &found, |url| {
                if may_follow { filter.judge(url, depth) } else { Err(Dropped::Nofollow) }
            });
        }
        self.drop_links(Dropped::TooManyLinks, page.links_over_limit);
    }

    /// A sitemap's depth is how many indexes led to it.
    pub(crate) fn take_sitemap(&mut self, lease: &PageLease, sitemap: Sitemap, filter: &ScopeFilter) {
        let found = |role: Role, depth| Found {
            provenance: role.found_on(lease.url().as_str()),
            depth,
            most_bytes: BYTES_FROM_A_SITEMAP,
        };
        let (as_page, as_sitemap) =
            (found(Role::Link, 1), found(Role::Sitemap, lease.depth().saturating_add(1)));
        for url in sitemap.pages {
            self.offer(url.parse().ok(), &as_page, |url| filter.judge(url, 1));
        }
        for url in sitemap.sitemaps {
            let judge = |_: &Url| if lease.depth() < DEEPEST_INDEX { Ok(()) } else { Err(Dropped::TooDeep) };
            self.offer(lease.url().join(&url).ok(), &as_sitemap, judge);
        }
        self.drop_links(Dropped::TooManyLinks, sitemap.over_limit);
    }
}

/// What all links of one kind from one source have in common.
struct Found {
    provenance: String,
    depth: u32,
    most_bytes: usize,
}
