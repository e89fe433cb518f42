//! Reading the answer to a page's request by what it turns out to be: a redirect, a page, a sitemap or a style sheet.

use polite_frontier::{PageLease, Refusal, Request};
use robots_policy::Agent;
use url::Url;

use super::harvest::{Harvest, Nesting, Referrer};
use super::hooks::LinkHook;
use crate::error::Result;
use crate::fetch::budget::Claim;
use crate::fetch::decoding::{Body, cut_off};
use crate::fetch::domain::domain;
use crate::fetch::exchange::Exchange;
use crate::read::content::Content;
use crate::read::html::{Page, Source};
use crate::read::novelty;
use crate::read::referer::ReferrerPolicy;
use crate::read::refresh::Refresh;
use crate::read::relations::HeaderLink;
use crate::read::requisites::{Loading, Requisites};
use crate::read::sitemap::Sitemap;
use crate::record::describe::{describe_page, set_body};
use crate::record::{Kind, Record};
use crate::scope::ScopeFilter;
use crate::scope::dropped::Dropped;
use crate::scope::omissions::Omissions;
use crate::scope::provenance::{Provenance, Role};
use crate::scope::saved::SavedScope;

/// A redirect is followed before anything else, as in a browser, since a site may expect us back at once.
const PRIORITY_OF_A_HOP: i8 = 2;

/// Whether a sitemap that came in this way is read. One that the user or robots.txt named always is.
pub(crate) fn may_be_a_sitemap(role: Role, filter: &ScopeFilter) -> bool {
    match role {
        Role::Seed | Role::Sitemap => true,
        Role::Link => filter.reads_sitemaps(),
        Role::Requisite(_) | Role::Frame(_) => false,
    }
}

pub(crate) struct PageReader<'a> {
    pub(crate) scope: &'a SavedScope,
    pub(crate) agent: &'a Agent,
    pub(crate) max_body: usize,
    #[cfg(feature = "text")]
    pub(crate) wants_text: bool,
    pub(crate) hook: Option<&'a LinkHook>,
    pub(crate) lease: &'a PageLease,
    pub(crate) role: Role,
    pub(crate) exchange: &'a Exchange,
    pub(crate) record: &'a mut Record,
    pub(crate) harvest: &'a mut Harvest,
}

impl PageReader<'_> {
    /// Finds the links of an answer that is no redirect. Returns its digest for telling traps, if it should have one.
    ///
    /// Memory is claimed beforehand by a guess, and the claim is then corrected to what the links take.
    pub(crate) async fn read(&mut self, content: Content, claim: &mut Claim) -> Option<u64> {
        let (held, is_success) = (claim.bytes(), self.exchange.response.status.is_success());
        let digest = if is_success && self.is_a_sitemap(content) {
            claim.grow(Sitemap::memory_to_read(&self.record.body)).await;
            self.read_sitemap();
            None
        } else {
            self.cut_to_the_size_of_a_page();
            if matches!(content, Content::Html | Content::Css) {
                claim.grow(self.record.body.len()).await;
            }
            self.read_other(content, is_success)
        };
        if is_success {
            self.note_what_is_not_looked_for(content);
        }
        self.read_links_in_headers();
        claim.settle(held + self.harvest.memory());
        digest
    }

    fn note_what_is_not_looked_for(&mut self, content: Content) {
        let filter = self.scope.read();
        if matches!(content, Content::Html | Content::Css) && !filter.wants_requisites() {
            self.harvest.omit(Omissions::REQUISITES);
        }
        if self.role == Role::Link && !filter.reads_sitemaps() && Sitemap::is_one(&self.record.body) {
            self.harvest.omit(Omissions::SITEMAPS);
        }
    }

    fn is_a_sitemap(&self, content: Content) -> bool {
        // What robots.txt names is read as leniently as can be, unless it is plainly a page.
        let is_named = self.role == Role::Sitemap && content != Content::Html;
        is_named || may_be_a_sitemap(self.role, &self.scope.read()) && Sitemap::is_one(&self.record.body)
    }

    fn read_sitemap(&mut self) {
        let sitemap = Sitemap::read(&self.record.body);
        self.record.kind = Kind::Sitemap;
        self.record.error = self.record.error.take().or(sitemap.damage.clone());
        let (depth, is_linked) = (self.lease.depth(), self.role == Role::Link);
        self.sort(depth, |harvest, from| harvest.take_sitemap(from, &sitemap, is_linked));
    }

    /// What was expected to be a sitemap has been read with a sitemap's limit.
    fn cut_to_the_size_of_a_page(&mut self) {
        if self.record.body.len() > self.max_body {
            let bytes = self.record.body.slice(..self.max_body);
            set_body(self.record, Body { bytes, is_truncated: true, damage: Some(cut_off(self.max_body)) });
        }
    }

    fn read_other(&mut self, content: Content, is_success: bool) -> Option<u64> {
        let wants_digest =
            is_success && self.lease.wants_digest() && !matches!(self.role, Role::Requisite(_));
        match content {
            Content::Html if is_success => {
                let page = self.read_page()?;
                let now = self.exchange.date();
                self.record.view = Some(page.view.digest(now));
                self.record.is_script_shell = page.view.is_a_shell();
                #[cfg(feature = "text")]
                if self.wants_text {
                    crate::record::describe::describe_text(self.record, self.lease.url(), self.agent, &page);
                }
                return wants_digest.then(|| novelty::digest(self.lease.url(), &page.view, &page.links, now));
            }
            Content::Html => self.read_error_page(),
            Content::Css if is_success && self.scope.read().wants_requisites() => self.read_style_sheet(),
            Content::Css | Content::OtherText | Content::Binary => {}
        }
        // Each month of an endless calendar may have an export of its own.
        let is_a_yield = wants_digest && !self.exchange.content_type().starts_with("text/calendar");
        self.record.digest.as_ref().filter(|_| is_a_yield).map(|it| xxhash_rust::xxh3::xxh3_64(it.as_bytes()))
    }

    /// The depth at which it counts as a page, unless it is to be no more than a requisite.
    fn depth_as_a_page(&mut self) -> Option<u32> {
        let (depth, deeper) = (self.lease.depth(), self.lease.depth().saturating_add(1));
        match self.role {
            Role::Seed | Role::Link => Some(depth),
            Role::Sitemap => Some(1),
            // A later link to it will be a duplicate, so it counts as if a link had led to it.
            Role::Requisite(_) | Role::Frame(_) => {
                let (filter, url) = (self.scope.read(), self.lease.url());
                let Err(why) = filter.judge(url, deeper) else { return Some(deeper) };
                self.harvest.omit(filter.omission(why, url));
                None
            }
        }
    }

    fn parse_page(&self, wants_requisites: bool) -> Page {
        Page::read(Source {
            url: self.lease.url(),
            body: &self.record.body,
            content_type: &self.exchange.content_type(),
            agent: self.agent,
            directives: &self.record.directives,
            wants_requisites,
            wants_anchors: self.hook.is_some() || self.harvest.lists_links(),
        })
    }

    /// Returns it if it counts as a page.
    fn read_page(&mut self) -> Option<Page> {
        let Some(depth) = self.depth_as_a_page() else {
            self.read_frame();
            return None;
        };
        let wants_requisites = self.scope.read().wants_requisites();
        let mut page = self.parse_page(wants_requisites);
        (self.record.kind, self.record.depth) = (Kind::Page, depth);
        describe_page(self.record, self.lease.url(), &mut page);
        // Links go first, so that a URL that is both counts as a link.
        self.sort(depth, |harvest, from| harvest.take_links(from, &page));
        self.take_requisites(&page, depth, Nesting::default());
        Some(page)
    }

    /// Of a frame that lies outside the scope or past the depth limit, only what it loads is taken.
    fn read_frame(&mut self) {
        let Role::Frame(frames) = self.role else { return };
        let mut page = self.parse_page(true);
        describe_page(self.record, self.lease.url(), &mut page);
        let refreshes = page.refresh.take().map(|(refresh, _)| refresh).into_iter();
        for refresh in refreshes.chain(Refresh::of_headers(&self.exchange.response.headers)) {
            if refresh.is_at_once {
                page.requisites.add(&refresh.target, Loading { is_frame: true, policy: None });
            }
        }
        self.take_requisites(&page, self.lease.depth(), Nesting { frames: frames + 1, imports: 0 });
    }

    fn take_requisites(&mut self, page: &Page, depth: u32, nesting: Nesting) {
        self.sort(depth, |harvest, from| {
            let base = page.base(from.url);
            harvest
                .take_requisites(from, &page.requisites, nesting, |reference| page.resolve(&base, reference));
        });
    }

    /// Of an error page, a browser follows only a refresh by itself.
    fn read_error_page(&mut self) {
        let Some(depth) = self.depth_as_a_page() else { return };
        let (mut page, url) = (self.parse_page(false), self.lease.url());
        describe_page(self.record, url, &mut page);
        if let Some((Refresh { target, is_at_once }, _)) = &page.refresh {
            let resolved = page.resolve(&page.base(url), target);
            self.sort(depth, |harvest, from| harvest.take_link(from, target, resolved, *is_at_once));
        }
    }

    fn read_style_sheet(&mut self) {
        let mut loaded = Requisites::default();
        loaded.add_style_sheet(&self.record.text().unwrap_or_default(), None);
        let imports = if let Role::Requisite(imports) = self.role { imports + 1 } else { 0 };
        let nesting = Nesting { imports, frames: 0 };
        self.sort(self.lease.depth(), |harvest, from| {
            harvest.take_requisites(from, &loaded, nesting, |reference| from.url.join(reference).ok());
        });
    }

    pub(crate) fn read_links_in_headers(&mut self) {
        let response = &self.exchange.response;
        let refresh = Refresh::of_headers(&response.headers);
        let related = HeaderLink::all(&response.headers)
            .filter(|link| response.status.is_success() && link.leads_to_a_page())
            .map(|link| (link.target, false));
        for (target, at_once) in refresh.iter().map(|it| (it.target.as_str(), it.is_at_once)).chain(related) {
            let Some(depth) = self.depth_as_a_page() else { return };
            self.sort(depth, |harvest, from| {
                harvest.take_link(from, target, from.url.join(target).ok(), at_once)
            });
        }
    }

    fn sort(&mut self, depth: u32, take: impl FnOnce(&mut Harvest, &Referrer<'_>)) {
        take(
            self.harvest,
            &Referrer {
                url: self.lease.url(),
                record: self.record,
                depth,
                filter: &self.scope.read(),
                hook: self.hook,
                refreshes: Provenance::of(self.lease.data()).approach.refreshes,
                policy: ReferrerPolicy::of_headers(&self.exchange.response.headers).unwrap_or_default(),
            },
        );
    }

    pub(crate) async fn follow_redirect(&mut self, target: Request) -> Result<()> {
        let target =
            target.priority(PRIORITY_OF_A_HOP.max(self.lease.priority())).data(self.data_of_target());
        self.record.redirect = target.url().ok();
        if target.closes_a_loop() {
            self.record.error = Some(Refusal::RedirectLoop.to_string());
            return Ok(());
        }
        // The frontier will refuse a target that has no URL, and its notice says why.
        if let Some(to) = self.record.redirect.as_ref().and_then(|url| url.parse::<Url>().ok()) {
            if let Err(why) = self.judge_redirect(&to) {
                self.harvest.drop_links(why, 1);
                self.harvest.omit(self.scope.read().omission(why, &to));
                if self.record.input.is_some() {
                    self.record.error = Some(format!("its redirect is not followed: {why}"));
                }
                return Ok(());
            }
            if self.role == Role::Seed {
                self.widen_scope(&target, &to).await?;
            }
        }
        // Its row comes back at the end of the redirects.
        self.record.input = None;
        self.harvest.follow(target);
        Ok(())
    }

    /// What rides on the target of its redirect.
    fn data_of_target(&self) -> Vec<u8> {
        let mut provenance = Provenance::of(self.lease.data());
        let referer = provenance.referer_for(self.lease.url());
        // A browser goes on from the `Referer` that it has just sent, so the target is never told more than this was.
        if let Some(referer) = &referer {
            let policy = ReferrerPolicy::of_headers(&self.exchange.response.headers);
            provenance.approach.policy = policy.unwrap_or(provenance.approach.policy);
            provenance.approach.source = referer;
        } else if self.role.is_loaded() {
            provenance.approach.policy = ReferrerPolicy::NoReferrer;
        }
        Provenance { referrer: Some(&self.record.url), ..provenance }.encode()
    }

    fn judge_redirect(&self, to: &Url) -> Result<(), Dropped> {
        match self.role {
            Role::Link => self.scope.read().judge(to, self.lease.depth()),
            Role::Seed | Role::Sitemap | Role::Requisite(_) | Role::Frame(_) => {
                self.scope.read().judge_by_exclusions(to)
            }
        }
    }

    /// A seed's redirect widens the scope within the seed's domain.
    async fn widen_scope(&self, target: &Request, to: &Url) -> Result<()> {
        let from = self.lease.url();
        let (here, there) = (from.host_str().unwrap_or_default(), to.host_str().unwrap_or_default());
        if domain(here) == domain(there) && self.scope.read().reaches(here) {
            self.scope.widen(std::slice::from_ref(target)).await?;
        } else if !self.scope.read().reaches(there) && self.scope.read().bounds().max_depth != Some(0) {
            tracing::warn!(
                "the seed {from} redirects to {to}, outside the scope, so only that page is fetched; add it as a seed to crawl it"
            );
        }
        Ok(())
    }
}
