//! From the options to the builders of the frontier and the crawler.

use polite_crawler::{Builder, Crawler};
use polite_frontier::{Builder as FrontierBuilder, Signer, SigningKey};

use super::common::{Common, SignatureAgent};
use super::crawl::{Crawl, Scope};
use super::site::Site;
use crate::failure::Usage;

type Sites = [(String, Site)];

/// Applies a setting if its flag was given.
pub fn given<B, T>(builder: B, value: Option<T>, set: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => set(builder, value),
        None => builder,
    }
}

/// Headers are read here and not by clap, whose errors would quote them.
fn split_header(header: &str) -> Result<(&str, &str), Usage> {
    header.split_once(':').ok_or(Usage("write a --header as 'Name: value'".into()))
}

impl Common {
    fn signer(&self) -> anyhow::Result<Option<Signer>> {
        let (key, directory) = match (&self.signing_key, &self.key_directory) {
            (Some(key), Some(directory)) => (SigningKey::open(key)?, directory),
            (None, None) => return Ok(None),
            _ => return Err(Usage("--signing-key and --key-directory go together".into()).into()),
        };
        Ok(Some(
            Signer::new(key, directory)?
                .agent_as_dictionary(self.signature_agent == Some(SignatureAgent::Dictionary)),
        ))
    }

    pub fn frontier(&self, sites: &Sites) -> anyhow::Result<FrontierBuilder> {
        let mut frontier = self.names.frontier().takeover(self.takeover).memory(self.memory);
        frontier = given(frontier, self.delay, FrontierBuilder::delay);
        frontier = given(frontier, self.max_rate, FrontierBuilder::max_rate);
        frontier = given(frontier, self.max_per_address, FrontierBuilder::max_per_address);
        frontier = given(frontier, self.blocklist.as_ref(), FrontierBuilder::blocklist);
        frontier = given(
            frontier,
            Some(self.purpose.clone()).filter(|it| !it.is_empty()),
            FrontierBuilder::purposes,
        );
        frontier = given(frontier, self.signer()?, FrontierBuilder::signer);
        for (name, site) in sites {
            frontier = given(frontier, site.delay, |frontier, delay| frontier.site_delay(name, delay));
            frontier =
                given(frontier, site.max_pages, |frontier, pages| frontier.site_max_pages(name, pages));
        }
        Ok(frontier)
    }

    pub fn crawler(&self, frontier: FrontierBuilder, sites: &Sites) -> anyhow::Result<Builder> {
        let mut crawler = self
            .network
            .apply(Crawler::builder(frontier))
            .timeout(self.timeout)
            .max_file(self.max_file as u64);
        crawler = given(crawler, self.concurrency, Builder::concurrency);
        crawler = given(crawler, self.contact.as_deref(), Builder::contact);
        crawler = given(crawler, self.user_agent.as_deref(), Builder::user_agent);
        for (name, site) in sites {
            crawler = crawler.site_scope(name, site.include.clone(), site.exclude.clone(), site.max_depth);
            for header in &site.header {
                let (header, value) = split_header(header)?;
                crawler = crawler.site_header(name, header, value);
            }
        }
        Ok(crawler)
    }
}

impl Crawl {
    pub fn frontier(&self, sites: &Sites) -> anyhow::Result<FrontierBuilder> {
        let mut frontier = self.common.frontier(sites)?.max_wait(self.max_wait);
        frontier = given(frontier, self.revisit, |frontier, (shortest, longest)| {
            frontier.revisit_between(shortest, longest)
        });
        frontier = given(frontier, self.max_pages_per_host, FrontierBuilder::max_pages_per_host);
        frontier = given(frontier, self.max_pages_per_domain, FrontierBuilder::max_pages_per_domain);
        Ok(given(frontier, self.max_hosts_per_domain, FrontierBuilder::max_hosts_per_domain))
    }

    pub fn crawler(&self, frontier: FrontierBuilder, sites: &Sites) -> anyhow::Result<Builder> {
        anyhow::ensure!(
            self.files.is_some() || self.files_type.is_empty(),
            Usage("--files-type needs --files".into())
        );
        let mut crawler =
            self.common.crawler(frontier, sites)?.body_memory(self.body_memory).max_body(self.max_body);
        crawler = given(crawler, self.max_pages, Builder::max_pages);
        crawler = given(crawler, self.max_time, Builder::max_time);
        crawler = given(crawler, self.files.as_ref(), Builder::files);
        crawler = self.files_type.iter().fold(crawler, |crawler, media_type| crawler.files_type(media_type));
        self.with_secrets(self.with_scope(crawler.links(self.links).text(self.text).fresh(self.fresh)))
    }

    fn with_scope(&self, mut crawler: Builder) -> Builder {
        let scope = self.scope.map(|scope| match scope {
            Scope::Host => polite_crawler::Scope::Host,
            Scope::Domain => polite_crawler::Scope::Domain,
            Scope::Prefix => polite_crawler::Scope::Prefix,
            Scope::Any => polite_crawler::Scope::Any,
        });
        crawler = given(crawler, scope, Builder::scope);
        crawler = given(crawler, self.max_depth, Builder::max_depth);
        crawler = given(crawler, self.no_sitemaps.then_some(false), Builder::sitemaps);
        crawler = self.include.iter().fold(crawler, |crawler, pattern| crawler.include(pattern));
        crawler = self.exclude.iter().fold(crawler, |crawler, pattern| crawler.exclude(pattern));
        crawler = self.strip_param.iter().fold(crawler, |crawler, name| crawler.strip_param(name));
        crawler = given(crawler, self.requisites.then_some(true), Builder::requisites);
        given(crawler, self.ignore_nofollow.then_some(true), Builder::ignore_nofollow)
    }

    fn with_secrets(&self, mut crawler: Builder) -> anyhow::Result<Builder> {
        for header in &self.header {
            let (name, value) = split_header(header)?;
            crawler = crawler.header(name, value);
        }
        crawler = self.header_for.iter().fold(crawler, |crawler, host| crawler.header_for(host));
        Ok(given(
            crawler.cookies(!self.no_cookies).without_secrets(self.without_secrets),
            self.cookies.as_ref(),
            Builder::cookie_file,
        ))
    }
}
