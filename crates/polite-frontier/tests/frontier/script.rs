//! Playing the crawler's part, one lease at a time.

use std::time::Duration;

use futures::StreamExt;
use http::{HeaderMap, StatusCode};
use polite_frontier::{Builder, Frontier, Lease, PageLease, Reply};
use tokio::time::{Instant, timeout};
use url::Url;

pub(crate) const SECOND: Duration = Duration::from_secs(1);
pub(crate) const HOUR: Duration = Duration::from_hours(1);
pub(crate) const NO_LINKS: [&str; 0] = [];

/// With no delay of its own, and no end to its waiting.
pub(crate) fn builder() -> Builder {
    Frontier::builder("mybot").delay(Duration::ZERO).max_wait(Duration::MAX)
}

pub(crate) async fn start(builder: Builder, urls: &[&str]) -> Frontier {
    let frontier = builder.in_memory().await.unwrap();
    frontier.add(urls.iter().copied()).await.unwrap();
    frontier
}

pub(crate) fn reply(url: &Url, status: u16, headers: &[(&'static str, &str)]) -> Reply {
    let headers: HeaderMap =
        headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
    Reply::new(url, StatusCode::from_u16(status).unwrap(), &headers)
}

pub(crate) async fn within(frontier: &Frontier, time: Duration) -> Option<Lease> {
    timeout(time, frontier.leases().next()).await.ok().flatten().map(Result::unwrap)
}

/// The next lease, and how many whole seconds it took to come.
pub(crate) async fn next(frontier: &Frontier) -> (Lease, u64) {
    let start = Instant::now();
    (within(frontier, 2000 * HOUR).await.unwrap(), start.elapsed().as_secs())
}

pub(crate) async fn page(frontier: &Frontier) -> PageLease {
    match next(frontier).await.0 {
        Lease::Page(lease) => lease,
        other => panic!("{other:?} is no page"),
    }
}

pub(crate) async fn finish(lease: Lease, reply: Reply) {
    match lease {
        Lease::Robots(lease) => lease.finish(reply).await.unwrap(),
        Lease::Page(lease) => lease.finish(reply, NO_LINKS).await.unwrap(),
    }
}

/// Answers the next lease, and returns its URL and how many seconds it took to come.
pub(crate) async fn answer(
    frontier: &Frontier,
    status: u16,
    headers: &[(&'static str, &str)],
) -> (String, u64) {
    let (lease, waited) = next(frontier).await;
    let (url, reply) = (lease.url().to_string(), reply(lease.url(), status, headers));
    finish(lease, reply).await;
    (url, waited)
}

/// The next lease must be for a robots.txt, which gets these lines for every agent.
pub(crate) async fn rules(frontier: &Frontier, lines: &str) {
    let (Lease::Robots(lease), _) = next(frontier).await else { panic!("a page came first") };
    let reply = reply(lease.url(), 200, &[]).body(format!("User-agent: *\n{lines}"));
    lease.finish(reply).await.unwrap();
}

/// Crawls to the end with no rules, and returns the pages in order.
pub(crate) async fn drain(frontier: &Frontier) -> Vec<String> {
    frontier.seal();
    let (mut leases, mut pages) = (frontier.leases(), Vec::new());
    while let Some(lease) = leases.next().await.map(Result::unwrap) {
        pages.extend(matches!(lease, Lease::Page(_)).then(|| lease.url().to_string()));
        let reply = reply(lease.url(), 200, &[]);
        finish(lease, reply).await;
    }
    pages
}
