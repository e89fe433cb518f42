//! Headers that are for one site: a host name and its subdomains.

use hashbrown::HashMap;
use http::HeaderMap;
use polite_frontier::{site_name, sites_of};
use url::Url;

use super::private_headers::GivenHeader;
use crate::error::{Error, Result};

pub(super) struct SiteHeaders(HashMap<String, HeaderMap>);

impl SiteHeaders {
    pub(super) fn new(given: &[(String, GivenHeader)]) -> Result<Self> {
        let mut sites = HashMap::<_, HeaderMap>::new();
        for (site, header) in given {
            let (name, value) = header.parse().map_err(Error::InvalidInput)?;
            sites.entry(site_name(site)?).or_default().append(name, value);
        }
        Ok(Self(sites))
    }

    /// Puts those for a URL in place of any with their names. For each name, the most specific site wins.
    pub(super) fn apply(&self, url: &Url, headers: &mut HeaderMap) {
        let sites: Vec<_> =
            sites_of(url.host_str().unwrap_or_default()).filter_map(|site| self.0.get(site)).collect();
        sites.into_iter().rev().for_each(|of_site| headers.extend(of_site.clone()));
    }
}
