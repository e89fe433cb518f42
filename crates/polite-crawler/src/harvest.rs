//! Sorting the links of one page or sitemap into those to follow and those to drop.

use std::time::SystemTime;

use polite_frontier::Request;
use url::Url;

use crate::anchors::Anchor;
use crate::hooks::LinkHook;
use crate::html::Page;
use crate::link::{Link, shown_target};
use crate::provenance::{DEEPEST_IMPORT, Extras, Provenance, Role};
use crate::record::Record;
use crate::references::References;
use crate::scope::ScopeFilter;
use crate::sitemap::{Listed, Sitemap};
use crate::summary::{Dropped, Summary};

/// The most bytes of links that are followed from one page, and from one sitemap. Each link counts with its
/// URL and its referrer's. As many again are listed.
pub(crate) const BYTES_FROM_A_PAGE: usize = 32 << 20;
const BYTES_FROM_A_SITEMAP: usize = 64 << 20;
/// The protocol lets no index name another, but sites do.
const DEEPEST_INDEX: u32 = 4;
/// A page's requisites go before other pages, so that a crawl that is cut short has whole pages.
const PRIORITY_OF_A_REQUISITE: i8 = 1;

#[derive(Default)]
pub(crate) struct Harvest {
    links: Vec<Request>,
    bytes: usize,
    /// Every link, if they are wanted for the record.
    listed: Option<Vec<Link>>,
    listed_bytes: usize,
    /// Only its dropped links are filled in.
    tally: Summary,
}

/// One link to sort.
#[derive(Default)]
struct Offer<'a> {
    url: Option<Url>,
    /// As it was written.
    reference: &'a str,
    anchor: Option<&'a Anchor>,
    /// Its page has had it before, so it is not counted again.
    is_repeat: bool,
    modified: Option<SystemTime>,
}

impl<'a> Offer<'a> {
    fn new(reference: &'a str, url: Option<Url>) -> Self {
        Self { url, reference, ..Self::default() }
    }

    fn link(&self) -> Link {
        Link {
            url: shown_target(self.url.as_ref(), self.reference),
            text: self.anchor.map(|anchor| anchor.text.clone()).unwrap_or_default(),
            rel: self.anchor.and_then(|anchor| anchor.rel.clone()),
            followed: true,
        }
    }
}

impl Harvest {
    pub(crate) fn new(lists_links: bool) -> Self {
        Self { listed: lists_links.then(Vec::new), ..Self::default() }
    }

    pub(crate) fn lists_links(&self) -> bool {
        self.listed.is_some()
    }

    /// Roughly, in bytes.
    pub(crate) fn memory(&self) -> usize {
        self.bytes + self.listed_bytes + self.links.capacity() * size_of::<Request>()
    }

    pub(crate) fn dropped(&self) -> impl Iterator<Item = (Dropped, u64)> {
        self.tally.dropped.iter().map(|(&why, &links)| (why, links))
    }

    pub(crate) fn take_listed(&mut self) -> Option<Vec<Link>> {
        self.listed.take()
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

    /// Follows a link, unless `judge`, the caller's hook or the limit in bytes objects.
    fn offer(
        &mut self,
        offer: Offer<'_>,
        found: &Found<'_>,
        judge: impl FnOnce(&Url) -> Result<(), Dropped>,
    ) {
        let url = offer.url.as_ref().filter(|url| matches!(url.scheme(), "http" | "https"));
        let taken = url
            .ok_or(Dropped::Invalid)
            .and_then(|url| judge(url).and_then(|()| self.take(url, &offer, found)));
        if let Err(why) = taken {
            self.drop_links(why, (!offer.is_repeat).into());
        }
        if let Some(listed) = self.listed.as_mut().filter(|_| self.listed_bytes < found.most_bytes) {
            let link = Link { followed: taken.is_ok(), ..offer.link() };
            self.listed_bytes += size_of::<Link>() + link.url.len() + link.text.len();
            listed.push(link);
        }
    }

    fn take(&mut self, url: &Url, offer: &Offer<'_>, found: &Found<'_>) -> Result<(), Dropped> {
        let mut request = Request::from(url).depth(found.depth);
        request = match found.hook {
            None => request.priority(found.priority).data(&found.data),
            Some(hook) => {
                let follow = hook(found.record, &offer.link()).ok_or(Dropped::Declined)?;
                let extras = Extras { data: &follow.data, ..Extras::default() };
                request.priority(follow.priority).data(Provenance { extras, ..found.provenance }.encode())
            }
        };
        let bytes = self.bytes + url.as_str().len() + request.get_data().len();
        if bytes > found.most_bytes {
            return Err(Dropped::TooManyLinks);
        }
        self.bytes = bytes;
        self.follow(offer.modified.into_iter().fold(request, Request::modified));
        Ok(())
    }

    pub(crate) fn take_links(&mut self, from: &Referrer<'_>, page: &Page) {
        let (filter, found, base) =
            (from.filter, from.finds(Role::Link, from.depth.saturating_add(1)), page.base(from.url));
        let mut distinct = 0;
        let mut take = |place: usize, anchor| {
            let (reference, may_follow) = page.links.get(place);
            let may_follow = may_follow && !page.directives.nofollow || !filter.obeys_nofollow();
            let url = page.resolve(&base, reference).map(|url| filter.strip(url));
            self.offer(
                Offer { anchor, is_repeat: place < distinct, ..Offer::new(reference, url) },
                &found,
                |url| {
                    if may_follow { filter.judge(url, found.depth) } else { Err(Dropped::Nofollow) }
                },
            );
            distinct = distinct.max(place + 1);
        };
        match &page.anchors {
            Some(anchors) => anchors.iter().for_each(|anchor| take(anchor.link, Some(anchor))),
            None => (0..page.links.iter().len()).for_each(|place| take(place, None)),
        }
        self.drop_links(Dropped::TooManyLinks, page.links.over_limit());
    }

    /// Takes the target of a `Refresh` as a link.
    pub(crate) fn take_refresh(&mut self, from: &Referrer<'_>, reference: &str, target: Option<Url>) {
        let (filter, found) = (from.filter, from.finds(Role::Link, from.depth.saturating_add(1)));
        self.offer(Offer::new(reference, target.map(|url| filter.strip(url))), &found, |url| {
            if from.record.directives.nofollow && filter.obeys_nofollow() {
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
            self.offer(Offer::new(reference, resolve(reference)), &found, |url| {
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
        for (page, modified) in sitemap.entries(Listed::Page) {
            let url = from.url.join(page).ok().map(|url| filter.strip(url));
            self.offer(Offer { modified, ..Offer::new(page, url) }, &as_link, |url| {
                filter.judge(url, as_link.depth)
            });
        }
        let is_too_deep = from.depth >= DEEPEST_INDEX || filter.bounds().max_depth == Some(0);
        for (named, modified) in sitemap.entries(Listed::Sitemap) {
            let offer = Offer { modified, ..Offer::new(named, from.url.join(named).ok()) };
            match (is_linked, is_too_deep) {
                (true, _) => self.offer(offer, &as_link, |url| filter.judge(url, deeper)),
                (false, true) => self.offer(offer, &as_sitemap, |_| Err(Dropped::TooDeep)),
                (false, false) => self.offer(offer, &as_sitemap, |url| filter.judge_by_exclusions(url)),
            }
        }
        self.drop_links(Dropped::TooManyLinks, sitemap.over_limit);
    }
}

/// The page, sitemap or style sheet whose links are being sorted.
pub(crate) struct Referrer<'a> {
    pub(crate) url: &'a Url,
    pub(crate) record: &'a Record,
    pub(crate) depth: u32,
    pub(crate) filter: &'a ScopeFilter,
    pub(crate) hook: Option<&'a LinkHook>,
}

impl Referrer<'_> {
    fn finds(&self, role: Role, depth: u32) -> Found<'_> {
        let provenance = role.found_on(&self.record.url);
        Found {
            record: self.record,
            hook: self.hook.filter(|_| role == Role::Link),
            provenance,
            data: provenance.encode(),
            depth,
            priority: 0,
            most_bytes: BYTES_FROM_A_PAGE,
        }
    }
}

/// What all links of one kind from one referrer have in common.
struct Found<'a> {
    record: &'a Record,
    hook: Option<&'a LinkHook>,
    provenance: Provenance<'a>,
    /// That provenance, encoded.
    data: Vec<u8>,
    depth: u32,
    priority: i8,
    most_bytes: usize,
}
