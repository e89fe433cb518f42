//! From the flags to a crawler's builder.

use std::time::Duration;

use polite_crawler::{Builder, Crawler};

use super::resumed::Settings;
use crate::args::{Crawl, Scope};
use crate::failure::Usage;

/// The limit of open files is raised to this, if the system allows. It is enough for any concurrency.
const OPEN_FILES: u64 = 1 << 20;

/// Applies a setting if its flag was given.
fn given<B, T>(builder: B, value: Option<T>, set: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => set(builder, value),
        None => builder,
    }
}

/// Returns the limit that is then in force, if it can be read.
fn raise_open_files() -> Option<usize> {
    let limit = rlimit::increase_nofile_limit(OPEN_FILES).or_else(|_| rlimit::Resource::NOFILE.get_soft());
    limit.ok().map(|files| files.min(OPEN_FILES) as usize)
}

pub(super) fn builder(args: &Crawl, settings: &Settings, create: bool) -> anyhow::Result<Builder> {
    let mut frontier = polite_frontier::Frontier::builder(&settings.agent).create(create);
    frontier = settings.fallback_agents.iter().fold(frontier, |frontier, name| frontier.fallback_agent(name));
    frontier = frontier.delay(settings.delay).max_wait(args.max_wait);
    frontier = frontier.max_per_address(settings.max_per_address).takeover(args.takeover).memory(args.memory);
    frontier = frontier.lease_time(Duration::from_mins(4).saturating_add(args.timeout));
    frontier = given(frontier, settings.max_rate, polite_frontier::Builder::max_rate);
    frontier = given(frontier, args.revisit, |frontier, (shortest, longest)| {
        frontier.revisit_between(shortest, longest)
    });
    frontier = given(frontier, args.max_pages_per_host, polite_frontier::Builder::max_pages_per_host);
    frontier = given(frontier, args.max_pages_per_domain, polite_frontier::Builder::max_pages_per_domain);
    frontier = given(frontier, args.max_hosts_per_domain, polite_frontier::Builder::max_hosts_per_domain);

    let scope = args.scope.map(|scope| match scope {
        Scope::Host => polite_crawler::Scope::Host,
        Scope::Domain => polite_crawler::Scope::Domain,
        Scope::Prefix => polite_crawler::Scope::Prefix,
        Scope::Any => polite_crawler::Scope::Any,
    });
    let mut crawler = args.network.apply(Crawler::builder(frontier)).body_memory(args.body_memory);
    crawler = given(crawler, args.concurrency, Builder::concurrency);
    crawler = given(crawler, raise_open_files(), Builder::open_files);
    crawler = crawler.max_body(args.max_body).timeout(args.timeout).metrics(args.metrics.is_some());
    crawler = given(crawler, scope, Builder::scope);
    crawler = given(crawler, args.max_depth, Builder::max_depth);
    crawler = given(crawler, args.no_sitemaps.then_some(false), Builder::sitemaps);
    crawler = given(crawler, args.max_pages, Builder::max_pages);
    crawler = given(crawler, args.max_time, Builder::max_time);
    crawler = given(crawler, settings.contact.as_deref(), Builder::contact);
    crawler = given(crawler, settings.user_agent.as_deref(), Builder::user_agent);
    crawler = args.include.iter().fold(crawler, |crawler, pattern| crawler.include(pattern));
    crawler = args.exclude.iter().fold(crawler, |crawler, pattern| crawler.exclude(pattern));
    crawler = args.strip_param.iter().fold(crawler, |crawler, name| crawler.strip_param(name));
    crawler = given(crawler, args.requisites.then_some(true), Builder::requisites);
    crawler = given(crawler, args.ignore_nofollow.then_some(true), Builder::ignore_nofollow);
    with_secrets(crawler.archiving(settings.warc.is_some()).links(settings.links).fresh(args.fresh), args)
}

/// The headers are read here and not by clap, whose errors would quote them.
fn with_secrets(mut crawler: Builder, args: &Crawl) -> anyhow::Result<Builder> {
    for header in &args.header {
        let (name, value) =
            header.split_once(':').ok_or(Usage("write a --header as 'Name: value'".into()))?;
        crawler = crawler.header(name, value);
    }
    crawler = args.header_for.iter().fold(crawler, |crawler, host| crawler.header_for(host));
    Ok(given(
        crawler.cookies(!args.no_cookies).without_secrets(args.without_secrets),
        args.cookies.as_ref(),
        Builder::cookie_file,
    ))
}
