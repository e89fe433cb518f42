//! What a framework with requests, retries and a cache of its own needs of the frontier.
#![cfg(test)]

#[allow(dead_code, reason = "the other tests use the rest of it")]
#[path = "frontier/script.rs"]
mod script;

use futures::StreamExt;
use polite_frontier::{Lease, Reason, Reply, Request, UrlState};
use script::{NO_LINKS, SECOND, answer, builder, drain, next, page, reply, rules, start};

#[tokio::test(start_paused = true)]
async fn variants_of_one_url_are_leased_apart_and_gated_alike() {
    let frontier = start(builder(), &["http://a.com/form"]).await;
    let variants = [("/form", 1), ("/form", 2), ("/form", 1), ("/shut", 1)];
    let requests = variants.map(|(path, number)| Request::new(format!("http://a.com{path}")).variant(number));
    let added = frontier.add(requests).await.unwrap();
    assert_eq!((added.new, added.duplicate), (3, 1));
    rules(&frontier, "Disallow: /shut$").await;
    assert_eq!(drain(&frontier).await, ["http://a.com/form"; 3]);
    assert_eq!(frontier.stats().urls.denied, 1);
}

#[tokio::test(start_paused = true)]
async fn clean_param_neither_folds_a_variant_nor_folds_into_one() {
    let frontier = start(builder(), &[]).await;
    let item = |session| Request::new(format!("http://a.com/item?s={session}"));
    frontier.add([item(1).variant(7), item(2), item(3).variant(7), item(4)]).await.unwrap();
    rules(&frontier, "Clean-param: s").await;
    assert_eq!(drain(&frontier).await, [1, 2, 3].map(|session| format!("http://a.com/item?s={session}")));
}

#[tokio::test(start_paused = true)]
async fn a_tracked_url_folds_into_an_unnamed_twin_only_if_it_is_foldable() {
    let frontier = start(builder(), &["http://a.com/item?s=1"]).await;
    let tracked = |session| Request::new(format!("http://a.com/item?s={session}")).track(session);
    frontier.add([tracked(2).foldable(), tracked(3)]).await.unwrap();
    rules(&frontier, "Clean-param: s").await;
    assert_eq!(drain(&frontier).await, ["http://a.com/item?s=1", "http://a.com/item?s=3"]);

    let (mut leases, mut notices) = (frontier.leases(), frontier.saved_notices());
    let saved = tokio::select! {
        Some(saved) = notices.next() => saved,
        lease = leases.next() => panic!("{lease:?} came before the notice"),
    };
    assert_eq!((&*saved.notice().url, &saved.notice().reason), ("http://a.com/item?s=2", &Reason::SamePage));
}

#[tokio::test(start_paused = true)]
async fn a_last_try_fails_the_page_and_still_pauses_its_host() {
    let frontier = start(builder(), &["http://a.com/pay", "http://a.com/next"]).await;
    rules(&frontier, "").await;
    let lease = page(&frontier).await;
    let busy = reply(lease.url(), 503, &[("retry-after", "40")]);
    assert!(lease.will_retry(&busy) && !lease.will_retry(&busy.clone().last_try()));
    lease.finish(busy.last_try(), NO_LINKS).await.unwrap();
    assert_eq!(answer(&frontier, 200, &[]).await, ("http://a.com/next".into(), 40));
    assert_eq!(frontier.explain("http://a.com/pay").await.unwrap().state, UrlState::Failed);
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_made_no_request_costs_its_host_no_turn() {
    let urls = ["http://a.com/cached", "http://a.com/stale", "http://a.com/real", "http://a.com/last"];
    let frontier = start(builder().delay(10 * SECOND), &urls).await;
    rules(&frontier, "").await;
    let mut waits = Vec::new();
    for make in [
        |url| reply(&url, 200, &[]).without_request(),
        |url| reply(&url, 503, &[("retry-after", "40")]).last_try().without_request(),
        |_| Reply::interrupted("there is no room").without_request(),
        |url| reply(&url, 200, &[]),
        |url| reply(&url, 200, &[]),
    ] {
        let (Lease::Page(lease), waited) = next(&frontier).await else { panic!("the rules were read again") };
        waits.push(waited);
        let reply = make(lease.url().clone());
        lease.finish(reply, NO_LINKS).await.unwrap();
    }
    assert_eq!(waits, [10, 0, 0, 0, 10]);
    assert_eq!((frontier.stats().urls.done, frontier.stats().urls.failed), (3, 1));
}
