//! Sorting the links of one page or sitemap into those to follow and those to drop.

use std::collections::BTreeMap;
use std::time::SystemTime;

use polite_frontier::Request;
use url::Url;

use super::hooks::LinkHook;
use crate::read::anchors::Anchor;
use crate::read::html::Page;
use crate::read::referer::ReferrerPolicy;
use crate::read::requisites::{Loading, Requisites};
use crate::read::sitemap::{Listed, Sitemap};
use crate::record::Record;
use crate::record::link::{Link, shown_target};
use crate::scope::ScopeFilter;
use crate::scope::dropped::Dropped;
use crate::scope::omissions::Omissions;
use crate::scope::provenance::{Approach, DEEPEST_NESTING, Extras, Provenance, Role};

/// The most bytes of links that are followed from one page, and from one sitemap. Each link counts with its
/// URL and its referrer's. As many again are listed.
pub(crate) const BYTES_FROM_A_PAGE: usize = 32 << 20;
const BYTES_FROM_A_SITEMAP: usize = 64 << 20;
/// The protocol lets no index name another, but sites do.
const DEEPEST_INDEX: u32 = 4;
/// After so many refreshes with no delay in a row, as many as redirects may have, the next costs depth.
const MOST_FREE_REFRESHES: u8 = 10;
/// A page's requisites go before other pages, so that a crawl that is cut short has whole pages.
const PRIORITY_OF_A_REQUISITE: i8 = 1;

/// Room for up to so many links is made at once.
const USUAL_LINKS: usize = 128;

#[derive(Default)]
pub(crate) struct Harvest {
    links: Vec<Request>,
    bytes: usize,
    /// Every link, if they are wanted for the record.
    listed: Option<Vec<Link>>,
    listed_bytes: usize,
    dropped: BTreeMap<Dropped, u64>,
    omitted: Omissions,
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
        self.dropped.iter().map(|(&why, &links)| (why, links))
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
        if links > 0 {
            *self.dropped.entry(why).or_default() += links;
        }
    }

    /// Notes a reason for which a wider scope might take more from the page.
    pub(crate) fn omit(&mut self, reasons: Omissions) {
        self.omitted |= reasons;
    }

    pub(crate) fn omitted(&self) -> Omissions {
        self.omitted
    }

    /// Whether the page would lead further if its depth were shorter.
    pub(crate) fn depends_on_depth(&self) -> bool {
        !self.links.is_empty() || self.omitted.has_any_of(Omissions::TOO_DEEP)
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
            self.omit(url.map_or(Omissions::NONE, |url| found.filter.omission(why, url)));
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
        let (filter, found, base) = (from.filter, from.finds_link(false), page.base(from.url));
        let refresh =
            page.refresh.as_ref().map(|(refresh, place)| (*place, from.finds_link(refresh.is_at_once)));
        let mut distinct = 0;
        self.links.reserve(page.links.iter().len().min(USUAL_LINKS));
        let mut take = |place: usize, anchor| {
            let (reference, may_follow) = page.links.get(place);
            let found = refresh.as_ref().filter(|(at, _)| *at == place).map_or(&found, |(_, found)| found);
            let may_follow = may_follow && !page.directives.nofollow || !filter.obeys_nofollow();
            let url = page.resolve(&base, reference).map(|url| filter.strip(url));
            self.offer(
                Offer { anchor, is_repeat: place < distinct, ..Offer::new(reference, url) },
                found,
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

    /// Takes one link, as from a header. If it is a refresh with no delay, it is followed `at_once`.
    pub(crate) fn take_link(
        &mut self,
        from: &Referrer<'_>,
        reference: &str,
        target: Option<Url>,
        at_once: bool,
    ) {
        let (filter, found) = (from.filter, from.finds_link(at_once));
        self.offer(Offer::new(reference, target.map(|url| filter.strip(url))), &found, |url| {
            if from.record.directives.nofollow && filter.obeys_nofollow() {
                Err(Dropped::Nofollow)
            } else {
                filter.judge(url, found.depth)
            }
        });
    }

    pub(crate) fn take_requisites(
        &mut self,
        from: &Referrer<'_>,
        requisites: &Requisites,
        nesting: Nesting,
        resolve: impl Fn(&str) -> Option<Url>,
    ) {
        for (reference, loading) in requisites.iter() {
            let is_too_deep =
                DEEPEST_NESTING < if loading.is_frame { nesting.frames } else { nesting.imports };
            let (offer, found) =
                (Offer::new(reference, resolve(reference)), from.finds_requisite(loading, nesting));
            self.offer(offer, &found, |url| {
                if is_too_deep { Err(Dropped::TooDeep) } else { from.filter.judge_by_exclusions(url) }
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
    /// How many refreshes with no delay have led to it in a row.
    pub(crate) refreshes: u8,
    /// What its headers say.
    pub(crate) policy: ReferrerPolicy,
}

/// How many style sheets and how many frames lie between some requisites and their page.
#[derive(Clone, Copy, Default)]
pub(crate) struct Nesting {
    pub(crate) imports: u8,
    pub(crate) frames: u8,
}

impl Referrer<'_> {
    fn finds_link(&self, at_once: bool) -> Found<'_> {
        if !at_once || self.refreshes >= MOST_FREE_REFRESHES {
            return self.finds(Role::Link, self.depth.saturating_add(1));
        }
        self.finds_by(
            Role::Link,
            self.depth,
            Approach { refreshes: self.refreshes + 1, ..Approach::default() },
        )
    }

    fn finds_requisite(&self, loading: Loading, nesting: Nesting) -> Found<'_> {
        let role =
            if loading.is_frame { Role::Frame(nesting.frames) } else { Role::Requisite(nesting.imports) };
        let approach = Approach { policy: loading.policy.unwrap_or(self.policy), ..Approach::default() };
        Found { priority: PRIORITY_OF_A_REQUISITE, ..self.finds_by(role, self.depth, approach) }
    }

    fn finds(&self, role: Role, depth: u32) -> Found<'_> {
        self.finds_by(role, depth, Approach::default())
    }

    fn finds_by(&self, role: Role, depth: u32, approach: Approach<'static>) -> Found<'_> {
        let provenance = Provenance { approach, ..role.found_on(&self.record.url) };
        Found {
            record: self.record,
            filter: self.filter,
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
    filter: &'a ScopeFilter,
    hook: Option<&'a LinkHook>,
    provenance: Provenance<'a>,
    /// That provenance, encoded.
    data: Vec<u8>,
    depth: u32,
    priority: i8,
    most_bytes: usize,
}
