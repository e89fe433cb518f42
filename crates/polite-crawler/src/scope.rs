//! Which links are followed.

use std::collections::HashSet;
use std::hash::{BuildHasher, Hash, RandomState};

use polite_frontier::Candidate;
use regex::RegexSet;
use serde::{Deserialize, Serialize};
use url::{Host, Url};

use crate::error::{Error, Result};
use crate::provenance::{Provenance, Role};
use crate::strip::strip_parameters;
use crate::summary::Dropped;

/// Tells our notes from those of the program that embeds the crawler.
const NOTE_PREFIX: &[u8] = b"polite-crawler 1\n";

/// How far from its seeds a crawl may go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Scope {
    /// The seeds' host names and their `www.` twins, on any scheme and port.
    #[default]
    Host,
    /// The seeds' registrable domains, with every subdomain.
    Domain,
    /// As `Host`, but only under a seed's path up to its last `/`.
    Prefix,
    /// Anywhere.
    Any,
}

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

/// The saved settings. `None` leaves one as it was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bounds {
    pub(crate) scope: Option<Scope>,
    pub(crate) include: Option<Vec<String>>,
    pub(crate) exclude: Option<Vec<String>>,
    pub(crate) max_depth: Option<u32>,
    pub(crate) sitemaps: Option<bool>,
}

impl Bounds {
    pub(crate) fn over(self, older: &Self) -> Self {
        Self {
            scope: self.scope.or(older.scope),
            include: self.include.or_else(|| older.include.clone()),
            exclude: self.exclude.or_else(|| older.exclude.clone()),
            max_depth: self.max_depth.or(older.max_depth),
            sitemaps: self.sitemaps.or(older.sitemaps),
        }
    }

    pub(crate) fn patterns(&self) -> Result<[RegexSet; 2]> {
        let compile = |patterns: &Option<Vec<String>>| {
            RegexSet::new(patterns.iter().flatten()).map_err(|error| {
                let why = error.to_string();
                let why = why.lines().last().unwrap_or_default().trim_start_matches("error: ");
                Error::InvalidInput(format!(
                    "one of the patterns {:?} is no regular expression: {why}",
                    patterns.as_deref().unwrap_or_default()
                ))
            })
        };
        Ok([compile(&self.include)?, compile(&self.exclude)?])
    }
}

/// The saved settings of how links are read. `None` leaves one as it was.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct LinkOptions {
    pub(crate) requisites: Option<bool>,
    pub(crate) ignore_nofollow: Option<bool>,
    pub(crate) strip: Option<Vec<String>>,
}

impl LinkOptions {
    pub(crate) fn over(self, older: &Self) -> Self {
        Self {
            requisites: self.requisites.or(older.requisites),
            ignore_nofollow: self.ignore_nofollow.or(older.ignore_nofollow),
            strip: self.strip.or_else(|| older.strip.clone()),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        match self
            .strip
            .iter()
            .flatten()
            .find(|name| name.is_empty() || name.contains(['=', '&', ';', '?', ' ']))
        {
            Some(name) => Err(Error::InvalidInput(format!("{name:?} is not the name of one parameter"))),
            None => Ok(()),
        }
    }
}

/// Part of the stored format: variants and fields keep their order.
#[derive(Serialize, Deserialize)]
pub(crate) enum Note {
    Bounds(Bounds),
    /// Host names without `www.`, each with a path prefix or, outside [`Scope::Prefix`], an empty one.
    Roots(Vec<(String, String)>),
    /// A private address or `localhost` that a trusted seed named.
    Exempt(String),
    LinkOptions(LinkOptions),
}

impl Note {
    pub(crate) fn encode(&self) -> Vec<u8> {
        postcard::to_extend(self, NOTE_PREFIX.to_vec()).unwrap_or_default()
    }

    pub(crate) fn decode(note: &[u8]) -> Option<Self> {
        postcard::from_bytes(note.strip_prefix(NOTE_PREFIX)?).ok()
    }
}

/// A set of names that keeps only a 64-bit hash of each, since a crawl may have millions of seeds' hosts.
#[derive(Default)]
struct Fingerprints {
    hashes: HashSet<u64>,
    /// Its key is secret, so no site can choose a name that passes for a seed's.
    hasher: RandomState,
}

impl Fingerprints {
    fn insert(&mut self, name: impl Hash) {
        self.hashes.insert(self.hasher.hash_one(name));
    }

    fn contains(&self, name: impl Hash) -> bool {
        self.hashes.contains(&self.hasher.hash_one(name))
    }
}

/// What the notes add up to.
#[derive(Default)]
pub(crate) struct ScopeFilter {
    bounds: Bounds,
    link_options: LinkOptions,
    include: RegexSet,
    exclude: RegexSet,
    /// The seeds' hosts, and those of their domains that are not among them.
    hosts: Fingerprints,
    domains: Fingerprints,
    /// Hosts with their prefixes. A host that has some is here with an empty one too, and any other is in scope whole.
    prefixes: Fingerprints,
    exempt: HashSet<String>,
}

fn without_www(host: &str) -> &str {
    let host = host.trim_end_matches('.');
    host.strip_prefix("www.").filter(|rest| rest.contains('.')).unwrap_or(host)
}

/// The registrable domain, or the whole of an address or of a name that has none.
pub(crate) fn domain(host: &str) -> &str {
    let host = host.trim_end_matches('.');
    let is_address = host.ends_with(|last: char| last.is_ascii_digit() || last == ']')
        && !matches!(Host::parse(host), Ok(Host::Domain(_)));
    psl::domain_str(host).filter(|_| !is_address).unwrap_or(host)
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
            seed_hosts: self.hosts.hashes.len() as u64,
            include: self.include.patterns().to_vec(),
            exclude: self.exclude.patterns().to_vec(),
            max_depth: self.bounds.max_depth,
            sitemaps: self.bounds.sitemaps != Some(false),
            requisites: self.wants_requisites(),
            strip_params: self.link_options.strip.clone().unwrap_or_default(),
            ignore_nofollow: !self.obeys_nofollow(),
        }
    }

    /// The patterns as a rule for what is queued, and its version. They bind just what they bind as it is found.
    pub(crate) fn exclusion(&self) -> (u32, impl Fn(&Candidate<'_>) -> bool + use<>) {
        let (include, exclude) = (self.include.clone(), self.exclude.clone());
        let has_patterns = !include.is_empty() || !exclude.is_empty();
        let encoded = postcard::to_stdvec(&[include.patterns(), exclude.patterns()]).unwrap_or_default();
        let version = if has_patterns { (xxhash_rust::xxh3::xxh3_64(&encoded) as u32).max(1) } else { 0 };
        let matches = move |queued: &Candidate<'_>| {
            let is_bound_by_includes = match has_patterns.then(|| Provenance::of(queued.data()).role) {
                None | Some(Role::Seed) => return false,
                // It was given as a seed while it was queued as a link.
                Some(Role::Link) if queued.depth() == 0 => return false,
                Some(role) => role == Role::Link && !include.is_empty(),
            };
            let url = queued.url();
            exclude.is_match(&url) || is_bound_by_includes && !include.is_match(&url)
        };
        (version, matches)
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
        self.exempt.contains(host)
    }

    pub(crate) fn reads_sitemaps(&self) -> bool {
        self.bounds.sitemaps != Some(false) && self.bounds.max_depth != Some(0)
    }

    pub(crate) fn apply(&mut self, note: Note) {
        match note {
            Note::Bounds(bounds) => {
                [self.include, self.exclude] = bounds.patterns().unwrap_or_default();
                self.bounds = bounds;
            }
            Note::Roots(roots) => roots.into_iter().for_each(|(host, prefix)| self.add_root(&host, &prefix)),
            Note::LinkOptions(options) => self.link_options = options,
            Note::Exempt(host) => drop(self.exempt.insert(host)),
        }
    }

    fn add_root(&mut self, host: &str, prefix: &str) {
        self.hosts.insert(host);
        if domain(host) != host {
            self.domains.insert(domain(host));
        }
        if !prefix.is_empty() {
            self.prefixes.insert((host, ""));
            self.prefixes.insert((host, prefix));
        }
    }

    /// Takes a seed in, and returns its root if that is new and so must be saved.
    pub(crate) fn widen(
        &mut self,
        host: &str,
        url: impl FnOnce() -> Option<Url>,
    ) -> Option<(String, String)> {
        let host = without_www(host);
        let url = (self.scope() == Scope::Prefix).then(url).flatten();
        let prefix =
            url.as_ref().and_then(|url| url.path().get(..=url.path().rfind('/')?)).unwrap_or_default();
        if self.hosts.contains(host) && (prefix.is_empty() || self.prefixes.contains((host, prefix))) {
            return None;
        }
        self.add_root(host, prefix);
        Some((host.to_owned(), prefix.to_owned()))
    }

    /// Whether any page of the host may be in scope.
    pub(crate) fn reaches(&self, host: &str) -> bool {
        match self.scope() {
            Scope::Any => true,
            Scope::Domain => {
                let domain = domain(host);
                self.domains.contains(domain)
                    || self.hosts.contains(domain)
                    || self.hosts.contains(without_www(host))
            }
            Scope::Host | Scope::Prefix => self.hosts.contains(without_www(host)),
        }
    }

    fn is_excluded(&self, url: &Url) -> bool {
        !self.exclude.is_empty() && self.exclude.is_match(url.as_str())
    }

    /// Judges a sitemap or a requisite, which may lie anywhere.
    pub(crate) fn judge_by_exclusions(&self, url: &Url) -> Result<(), Dropped> {
        if self.is_excluded(url) { Err(Dropped::Pattern) } else { Ok(()) }
    }

    /// Judges an http(s) link that would have this depth.
    pub(crate) fn judge(&self, url: &Url, depth: u32) -> Result<(), Dropped> {
        let (host, path) = (url.host_str().unwrap_or_default(), url.path());
        let has_prefix = |prefix: &str| self.prefixes.contains((without_www(host), prefix));
        let is_under_a_prefix = || path.match_indices('/').any(|(slash, _)| has_prefix(&path[..=slash]));
        if !self.reaches(host) || self.scope() == Scope::Prefix && has_prefix("") && !is_under_a_prefix() {
            return Err(Dropped::OutOfScope);
        }
        if self.is_excluded(url) || !self.include.is_empty() && !self.include.is_match(url.as_str()) {
            return Err(Dropped::Pattern);
        }
        if self.bounds.max_depth.is_some_and(|most| depth > most) {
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
            let mut filter = ScopeFilter::default();
            filter.apply(Note::Bounds(Bounds { scope: Some(scope), ..Bounds::default() }));
            filter.widen("www.example.co.uk", || "https://www.example.co.uk/docs/index.html".parse().ok());
            for (index, link) in links.iter().enumerate() {
                assert_eq!(
                    filter.judge(&link.parse().unwrap(), 1).is_ok(),
                    index < reached,
                    "{scope:?} {link}"
                );
            }
        }
        assert_ne!(domain("10.0.1.1"), domain("192.168.1.1"));
    }

    #[test]
    fn notes_of_format_1_still_read() {
        let mut filter = ScopeFilter::default();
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
        assert!(filter.exempt.contains("localhost") && filter.prefixes.contains(("a.com", "/d/")));
    }
}
