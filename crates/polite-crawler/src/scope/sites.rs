//! The patterns and the limit of depth that bind a host: those of its most specific site, or else the crawl's.

use std::collections::BTreeMap;

use polite_frontier::sites_of;

use super::bounds::Bounds;
use super::patterns::Patterns;
use crate::error::Result;

/// Of each site's bounds, only the patterns and the depth are set.
pub(crate) type SiteBounds = BTreeMap<String, Bounds>;

#[derive(Clone, Default)]
pub(crate) struct HostRules {
    pub(crate) include: Patterns,
    pub(crate) exclude: Patterns,
    pub(crate) max_depth: Option<u32>,
}

impl HostRules {
    fn of(bounds: &Bounds) -> Result<Self> {
        let [include, exclude] = bounds.patterns()?;
        Ok(Self { include, exclude, max_depth: bounds.max_depth })
    }

    pub(crate) fn has_patterns(&self) -> bool {
        !self.include.is_empty() || !self.exclude.is_empty()
    }

    pub(crate) fn includes(&self, url: &str) -> bool {
        self.include.is_empty() || self.include.find_a_match_in(url)
    }

    pub(crate) fn is_too_deep(&self, depth: u32) -> bool {
        self.max_depth.is_some_and(|most| depth > most)
    }
}

/// What binds a host, given the crawl's own bounds.
pub(crate) fn bounds_of(host: &str, sites: &SiteBounds, crawl: &Bounds) -> Bounds {
    let from_specific_to_general = sites_of(host).filter_map(|site| sites.get(site)).chain([crawl]);
    from_specific_to_general.fold(Bounds::default(), |specific, general| specific.over(general))
}

#[derive(Clone, Default)]
pub(crate) struct RulesBySite {
    pub(crate) elsewhere: HostRules,
    sites: BTreeMap<String, HostRules>,
}

impl RulesBySite {
    pub(crate) fn new(sites: &SiteBounds, crawl: &Bounds) -> Result<Self> {
        let compiled =
            sites.keys().map(|site| Ok((site.clone(), HostRules::of(&bounds_of(site, sites, crawl))?)));
        Ok(Self { elsewhere: HostRules::of(crawl)?, sites: compiled.collect::<Result<_>>()? })
    }

    pub(crate) fn of(&self, host: &str) -> &HostRules {
        if self.sites.is_empty() {
            return &self.elsewhere;
        }
        sites_of(host).find_map(|site| self.sites.get(site)).unwrap_or(&self.elsewhere)
    }

    pub(crate) fn limit_depth(&self) -> bool {
        self.sites.values().chain([&self.elsewhere]).any(|rules| rules.max_depth.is_some())
    }
}
