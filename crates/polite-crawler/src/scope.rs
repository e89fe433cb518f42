//! Which links are followed.

pub(crate) mod bounds;
pub(crate) mod dropped;
pub(crate) mod note;
pub(crate) mod omissions;
pub(crate) mod patterns;
pub(crate) mod provenance;
pub(crate) mod roots;
pub(crate) mod row;
pub(crate) mod saved;
pub(crate) mod seed;
pub(crate) mod seed_hosts;
pub(crate) mod sites;
pub(crate) mod strip;

use std::sync::Arc;

use parking_lot::RwLock;
use polite_frontier::{Candidate, Request};
use serde::Serialize;
use url::Url;

use crate::error::Result;
use crate::fetch::secret::Secret;
use crate::scope::bounds::{Bounds, LinkOptions, Scope};
use crate::scope::dropped::Dropped;
use crate::scope::note::Note;
use crate::scope::omissions::{Coverage, Omissions, Widening};
use crate::scope::provenance::{Provenance, Role};
use crate::scope::roots::{Root, Roots};
use crate::scope::sites::{HostRules, RulesBySite, SiteBounds, bounds_of};
use crate::scope::strip::strip_parameters;

/// The scope that is saved with a crawl. See the [`Builder`](crate::Builder)'s methods of the same names.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ScopeReport {
    /// How far from its seeds it may go.
    pub scope: Scope,
    /// How many host names its seeds have, with `www.` twins as one.
    pub seed_hosts: u64,
    /// The patterns of which a link must match one, if there are any.
    pub include: Vec<String>,
    /// The patterns of which a link must match none.
    pub exclude: Vec<String>,
    /// The limit of depth.
    pub max_depth: Option<u32>,
    /// Whether it reads sitemaps.
    pub sitemaps: bool,
    /// Whether it fetches what pages load.
    pub requisites: bool,
    /// The parameters that it takes out of links.
    pub strip_params: Vec<String>,
    /// Whether it follows links in spite of `nofollow`.
    pub ignore_nofollow: bool,
}

/// What the notes add up to. A copy keeps its settings, and goes on sharing the seeds' hosts with the original.
#[derive(Clone, Default)]
pub(crate) struct ScopeFilter {
    bounds: Bounds,
    link_options: LinkOptions,
    sites: SiteBounds,
    rules: RulesBySite,
    roots: Arc<RwLock<Roots>>,
    /// How often the scope has been widened, and up to which of those the pages have caught up.
    revision: u32,
    caught_up: u32,
    widenings: Vec<Widening>,
    has_leaves: bool,
    secrets: Vec<Secret>,
    is_starting_over: bool,
}

/// A page that has been read, as far as a wider scope asks about it.
pub(crate) struct ReadPage<'a> {
    pub(crate) url: &'a Url,
    pub(crate) role: Role,
    pub(crate) depth: u32,
    pub(crate) coverage: Coverage,
}

impl ScopeFilter {
    pub(crate) fn scope(&self) -> Scope {
        self.bounds.scope.unwrap_or_default()
    }

    pub(crate) fn bounds(&self) -> &Bounds {
        &self.bounds
    }

    pub(crate) fn report(&self) -> ScopeReport {
        ScopeReport {
            scope: self.scope(),
            seed_hosts: self.roots.read().hosts(),
            include: self.rules.elsewhere.include.texts().to_vec(),
            exclude: self.rules.elsewhere.exclude.texts().to_vec(),
            max_depth: self.bounds.max_depth,
            sitemaps: self.bounds.sitemaps != Some(false),
            requisites: self.wants_requisites(),
            strip_params: self.link_options.strip.clone().unwrap_or_default(),
            ignore_nofollow: !self.obeys_nofollow(),
        }
    }

    /// The patterns and the limit of depth as a rule for what is queued, and its version. They bind just what they bind
    /// as it is found.
    pub(crate) fn exclusion(&self) -> (u32, impl Fn(&Candidate<'_>) -> bool + use<>) {
        let (by_site, HostRules { include, exclude, max_depth }) =
            (self.rules.clone(), &self.rules.elsewhere);
        let mut encoded = postcard::to_stdvec(&[include.texts(), exclude.texts()]).unwrap_or_default();
        encoded.extend(max_depth.iter().flat_map(|depth| depth.to_le_bytes()));
        encoded.extend(self.sites.iter().flat_map(|site| postcard::to_stdvec(&site).unwrap_or_default()));
        let matches_nothing =
            !self.rules.elsewhere.has_patterns() && max_depth.is_none() && self.sites.is_empty();
        let version = if matches_nothing { 0 } else { (xxhash_rust::xxh3::xxh3_64(&encoded) as u32).max(1) };
        let matches = move |queued: &Candidate<'_>| {
            let rules = by_site.of(queued.host());
            let is_too_deep = rules.is_too_deep(queued.depth());
            if !rules.has_patterns() && !is_too_deep {
                return false;
            }
            let Provenance { role, approach, .. } = Provenance::of(queued.data());
            // A link of depth 0 was given as a seed while it was queued, unless a refresh led to it.
            if role == Role::Seed || role == Role::Link && queued.depth() == 0 && approach.refreshes == 0 {
                return false;
            }
            // A sitemap's depth counts indexes, not links.
            if is_too_deep && role != Role::Sitemap {
                return true;
            }
            let url = queued.url();
            rules.exclude.find_a_match_in(&url) || role == Role::Link && !rules.includes(&url)
        };
        (version, matches)
    }

    pub(crate) fn sites(&self) -> &SiteBounds {
        &self.sites
    }

    /// Whether any host has a limit of depth.
    pub(crate) fn limits_depth(&self) -> bool {
        self.rules.limit_depth()
    }

    fn rules_for(&self, url: &Url) -> &HostRules {
        self.rules.of(url.host_str().unwrap_or_default())
    }

    pub(crate) fn link_options(&self) -> &LinkOptions {
        &self.link_options
    }

    pub(crate) fn wants_requisites(&self) -> bool {
        self.link_options.requisites == Some(true)
    }

    pub(crate) fn obeys_nofollow(&self) -> bool {
        self.link_options.ignore_nofollow != Some(true)
    }

    pub(crate) fn strip(&self, mut link: Url) -> Url {
        strip_parameters(&mut link, self.link_options.strip.as_deref().unwrap_or_default());
        link
    }

    /// Whether the host may be a private address.
    pub(crate) fn is_exempt(&self, host: &str) -> bool {
        self.roots.read().is_exempt(host)
    }

    pub(crate) fn reads_sitemaps(&self) -> bool {
        self.bounds.reads_sitemaps()
    }

    pub(crate) fn revision(&self) -> u32 {
        self.revision
    }

    /// The last revision for which all pages that it concerns have been queued again.
    pub(crate) fn caught_up(&self) -> u32 {
        self.caught_up
    }

    /// Whether the limit of depth has ever cost a page its links.
    pub(crate) fn has_leaves(&self) -> bool {
        self.has_leaves
    }

    pub(crate) fn secrets(&self) -> &[Secret] {
        &self.secrets
    }

    pub(crate) fn is_starting_over(&self) -> bool {
        self.is_starting_over
    }

    /// Whether a host is a seed's, or is in scope by a seed's domain.
    pub(crate) fn is_of_a_seed(&self, host: &str) -> bool {
        let roots = self.roots.read();
        roots.has_host(host) || self.scope() == Scope::Domain && roots.has_domain_of(host)
    }

    /// Takes in a note. One of roots or exemptions changes all copies of this filter, and any other makes a new one.
    pub(crate) fn apply(self: &mut Arc<Self>, note: Note) {
        match note {
            Note::Bounds(bounds) => Arc::make_mut(self).set(bounds, LinkOptions::default()),
            Note::LinkOptions(options) => Arc::make_mut(self).set(Bounds::default(), options),
            Note::Change(bounds, options) => Arc::make_mut(self).change(bounds, options),
            Note::Roots(roots) => {
                roots.iter().for_each(|(host, prefix)| self.roots.write().add(host, prefix))
            }
            Note::MorePrefixes(roots) => {
                Arc::make_mut(self).revision += 1;
                let mut known = self.roots.write();
                roots.iter().for_each(|(host, prefix)| known.add_prefix(host, prefix, self.revision));
            }
            Note::Exempt(host) => self.roots.write().exempt(host),
            Note::CaughtUp(revision) => Arc::make_mut(self).caught_up = revision.max(self.caught_up),
            Note::Sites(sites) => Arc::make_mut(self).change_sites(sites),
            Note::HasLeaves => Arc::make_mut(self).has_leaves = true,
            Note::Secrets(secrets) => Arc::make_mut(self).secrets = secrets,
            Note::StartingOver => *self = Arc::new(Self { is_starting_over: true, ..Self::default() }),
            Note::StartedOver => Arc::make_mut(self).is_starting_over = false,
        }
    }

    fn set(&mut self, bounds: Bounds, options: LinkOptions) {
        self.bounds = bounds.over(&self.bounds);
        self.link_options = options.over(&self.link_options);
        self.rules = RulesBySite::new(&self.sites, &self.bounds).unwrap_or_default();
    }

    fn change(&mut self, bounds: Bounds, options: LinkOptions) {
        let (old_bounds, old_options) = (self.bounds.clone(), self.link_options.clone());
        self.set(bounds, options);
        let lifted = Omissions::lifted((&old_bounds, &old_options), (&self.bounds, &self.link_options));
        if lifted != Omissions::NONE {
            self.revision += 1;
            let old_max_depth = old_bounds.max_depth.unwrap_or(u32::MAX);
            self.widenings.push(Widening { revision: self.revision, lifted, old_max_depth });
        }
    }

    fn change_sites(&mut self, sites: SiteBounds) {
        let old_sites = std::mem::replace(&mut self.sites, sites);
        self.set(Bounds::default(), LinkOptions::default());
        for site in old_sites.keys().chain(self.sites.keys()) {
            let [old, new] = [&old_sites, &self.sites].map(|sites| bounds_of(site, sites, &self.bounds));
            let lifted = Omissions::lifted((&old, &self.link_options), (&new, &self.link_options));
            if lifted != Omissions::NONE {
                self.revision += 1;
                self.widenings.push(Widening {
                    revision: self.revision,
                    lifted,
                    old_max_depth: old.max_depth.unwrap_or(u32::MAX),
                });
            }
        }
    }

    /// Whether the scope has since been widened in a way that may take some of a page's links.
    pub(crate) fn takes_more_from(&self, page: &ReadPage<'_>) -> bool {
        let Coverage { omitted, revision } = page.coverage;
        let has_room_below =
            page.role == Role::Sitemap || !self.rules_for(page.url).is_too_deep(page.depth.saturating_add(1));
        let concerns_it = |widening: &Widening| {
            let reaches_below = has_room_below && page.depth >= widening.old_max_depth;
            let lifted =
                if reaches_below { widening.lifted } else { widening.lifted.without(Omissions::TOO_DEEP) };
            widening.revision > revision && omitted.has_any_of(lifted)
        };
        let has_more_prefixes =
            || self.roots.read().last_prefix_of(page.url.host_str().unwrap_or_default()) > revision;
        self.widenings.iter().any(concerns_it)
            || omitted.has_any_of(Omissions::OFF_PREFIX) && has_more_prefixes()
    }

    /// Whether a page would be fetched if it were found now.
    pub(crate) fn still_has(&self, page: &ReadPage<'_>) -> bool {
        match page.role {
            Role::Seed => true,
            Role::Link => page.depth == 0 || self.judge(page.url, page.depth).is_ok(),
            Role::Sitemap => !self.is_excluded(page.url),
            Role::Requisite(_) | Role::Frame(_) => {
                !self.is_excluded(page.url) && !self.rules_for(page.url).is_too_deep(page.depth)
            }
        }
    }

    /// What a wider scope could make good of a link that is dropped.
    pub(crate) fn omission(&self, why: Dropped, link: &Url) -> Omissions {
        let host = link.host_str().unwrap_or_default();
        match why {
            Dropped::OutOfScope if self.roots.read().has_host(host) => Omissions::OFF_PREFIX,
            Dropped::OutOfScope if self.roots.read().has_domain_of(host) => Omissions::OFF_HOST,
            Dropped::OutOfScope => Omissions::OFF_DOMAIN,
            Dropped::Pattern => Omissions::PATTERN,
            Dropped::TooDeep if self.limits_depth() => Omissions::TOO_DEEP,
            Dropped::Nofollow => Omissions::NOFOLLOW,
            _ => Omissions::NONE,
        }
    }

    /// Takes a seed in, and returns its root if that is new and so must be saved.
    pub(crate) fn widen(&self, seed: &Request) -> Option<Root> {
        let url: Option<Url> =
            if self.scope() == Scope::Prefix { seed.url().ok()?.parse().ok() } else { None };
        let prefix = url.as_ref().and_then(|url| url.path().get(..=url.path().rfind('/')?));
        self.roots.write().widen(seed.host()?, prefix.unwrap_or_default())
    }

    /// Whether any page of the host may be in scope.
    pub(crate) fn reaches(&self, host: &str) -> bool {
        match self.scope() {
            Scope::Any => true,
            Scope::Domain => self.roots.read().has_domain_of(host),
            Scope::Host | Scope::Prefix => self.roots.read().has_host(host),
        }
    }

    fn is_excluded(&self, url: &Url) -> bool {
        self.rules_for(url).exclude.find_a_match_in(url.as_str())
    }

    /// Judges a sitemap or a requisite, which may lie anywhere.
    pub(crate) fn judge_by_exclusions(&self, url: &Url) -> Result<(), Dropped> {
        if self.is_excluded(url) { Err(Dropped::Pattern) } else { Ok(()) }
    }

    /// Judges an http(s) link that would have this depth.
    pub(crate) fn judge(&self, url: &Url, depth: u32) -> Result<(), Dropped> {
        let (host, path) = (url.host_str().unwrap_or_default(), url.path());
        if !self.reaches(host) || self.scope() == Scope::Prefix && !self.roots.read().has_path(host, path) {
            return Err(Dropped::OutOfScope);
        }
        if self.is_excluded(url) || !self.rules_for(url).includes(url.as_str()) {
            return Err(Dropped::Pattern);
        }
        if self.rules_for(url).is_too_deep(depth) {
            return Err(Dropped::TooDeep);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_scope_reaches_as_far_as_it_says() {
        let links = [
            "http://example.co.uk:81/docs/a/b",
            "https://www.example.co.uk/docs2",
            "https://shop.example.co.uk/docs/",
            "https://other.co.uk/docs/",
        ];
        for (scope, reached) in [(Scope::Prefix, 1), (Scope::Host, 2), (Scope::Domain, 3), (Scope::Any, 4)] {
            let mut filter = Arc::new(ScopeFilter::default());
            filter.apply(Note::Bounds(Bounds { scope: Some(scope), ..Bounds::default() }));
            filter.widen(&Request::new("https://www.example.co.uk/docs/index.html"));
            for (index, link) in links.iter().enumerate() {
                assert_eq!(
                    filter.judge(&link.parse().unwrap(), 1).is_ok(),
                    index < reached,
                    "{scope:?} {link}"
                );
            }
        }
    }

    #[test]
    fn notes_of_format_1_still_read() {
        let mut filter = Arc::new(ScopeFilter::default());
        for note in [
            &b"\0\x01\x02\0\x01\x01\x01x\x01\x07\x01\0"[..],
            b"\x01\x01\x05a.com\x03/d/",
            b"\x02\x09localhost",
        ] {
            filter.apply(Note::decode(&[b"polite-crawler 1\n", note].concat()).unwrap());
        }
        let (scope, exclude) = (Some(Scope::Prefix), Some(vec!["x".into()]));
        assert_eq!(
            filter.bounds,
            Bounds { scope, include: None, exclude, max_depth: Some(7), sitemaps: Some(false) }
        );
        let roots = filter.roots.read();
        assert!(
            roots.is_exempt("localhost") && roots.has_path("a.com", "/d/") && !roots.has_path("a.com", "/e/")
        );
    }
}
