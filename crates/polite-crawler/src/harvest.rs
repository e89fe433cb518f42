//! Sorting the links of one page or sitemap into those to follow and those to drop.

use polite_frontier::Request;
use url::Url;

use crate::html::Page;
use crate::provenance::{DEEPEST_IMPORT, Role};
use crate::references::References;
use crate::scope::ScopeFilter;
use crate::sitemap::Sitemap;
use crate::summary::{Dropped, Summary};

/// The most bytes of links that are followed from one page, and from one sitemap. Each link counts with its
/// URL and its referrer's.
const BYTES_FROM_A_PAGE: usize = 32 << 20;
const BYTES_FROM_A_SITEMAP: usize = 64 << 20;
/// The protocol lets no index name another, but sites do.
const DEEPEST_INDEX: u32 = 4;
/// A page's requisites go before other pages, so that a crawl that is cut short has whole pages.
const PRIORITY_OF_A_REQUISITE: i8 = 1;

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
                self.follow(
                    Request::from(url).depth(found.depth).priority(found.priority).data(&found.provenance),
                );
            }
        }
    }

    pub(crate) fn take_links(&mut self, from: &Referrer<'_>, page: &Page) {
        let (filter, found, base) =
            (from.filter, from.finds(Role::Link, from.depth.saturating_add(1)), page.base(from.url));
        for (reference, may_follow) in page.links.iter() {
            let may_follow = may_follow && !page.directives.nofollow || !filter.obeys_nofollow();
            self.offer(page.resolve(&base, reference).map(|url| filter.strip(url)), &found, |url| {
                if may_follow { filter.judge(url, found.depth) } else { Err(Dropped::Nofollow) }
            });
        }
        self.drop_links(Dropped::TooManyLinks, page.links.over_limit());
    }

    /// Takes the target of a `Refresh` as a link.
    pub(crate) fn take_refresh(&mut self, from: &Referrer<'_>, target: Option<Url>, is_nofollow: bool) {
        let (filter, found) = (from.filter, from.finds(Role::Link, from.depth.saturating_add(1)));
        self.offer(target.map(|url| filter.strip(url)), &found, |url| {
            if is_nofollow && filter.obeys_nofollow() {
                Err(Dropped::Nofollow)
            } else {
                filter.judge(url, found.depth)
            }
        });
    }

    /// `imports` is how many style sheets lie between them and their page.
    pub(crate) fn take_requisites(
        &mut self,
        from: &Referrer<'_>,
        (requisites, imports): (&References, u8),
        resolve: impl Fn(&str) -> Option<Url>,
    ) {
        let found =
            Found { priority: PRIORITY_OF_A_REQUISITE, ..from.finds(Role::Requisite(imports), from.depth) };
        for (reference, _) in requisites.iter() {
            self.offer(resolve(reference), &found, |url| {
                if imports > DEEPEST_IMPORT {
                    Err(Dropped::TooDeep)
                } else {
                    from.filter.judge_by_exclusions(url)
                }
            });
        }
        self.drop_links(Dropped::TooManyLinks, requisites.over_limit());
    }

    /// If a page linked to it, all its entries are links. Otherwise its depth is how many indexes led to it, its
    /// pages have depth 1, and the sitemaps that it names may lie anywhere.
    pub(crate) fn take_sitemap(&mut self, from: &Referrer<'_>, sitemap: &Sitemap, is_linked: bool) {
        let (filter, deeper) = (from.filter, from.depth.saturating_add(1));
        let finds = |role, depth| Found { most_bytes: BYTES_FROM_A_SITEMAP, ..from.finds(role, depth) };
        let (as_link, as_sitemap) =
            (finds(Role::Link, if is_linked { deeper } else { 1 }), finds(Role::Sitemap, deeper));
        for page in &sitemap.pages {
            self.offer(from.url.join(page).ok().map(|url| filter.strip(url)), &as_link, |url| {
                filter.judge(url, as_link.depth)
            });
        }
        for url in sitemap.sitemaps.iter().map(|sitemap| from.url.join(sitemap).ok()) {
            if is_linked {
                self.offer(url, &as_link, |url| filter.judge(url, deeper));
            } else if from.depth >= DEEPEST_INDEX || filter.bounds().max_depth == Some(0) {
                self.drop_links(Dropped::TooDeep, 1);
            } else {
                self.offer(url, &as_sitemap, |url| filter.judge_by_exclusions(url));
            }
        }
        self.drop_links(Dropped::TooManyLinks, sitemap.over_limit);
    }
}

/// The page, sitemap or style sheet whose links are being sorted.
pub(crate) struct Referrer<'a> {
    pub(crate) url: &'a Url,
    /// Its URL as its record has it.
    pub(crate) name: &'a str,
    pub(crate) depth: u32,
    pub(crate) filter: &'a ScopeFilter,
}

impl Referrer<'_> {
    fn finds(&self, role: Role, depth: u32) -> Found {
        Found { provenance: role.found_on(self.name), depth, priority: 0, most_bytes: BYTES_FROM_A_PAGE }
    }
}

/// What all links of one kind from one referrer have in common.
struct Found {
    provenance: Vec<u8>,
    depth: u32,
    priority: i8,
    most_bytes: usize,
}
