//! Revisits, on a paused clock.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use polite_frontier::{Frontier, Lease, Reply, Request};
use tokio::time::Instant;

use crate::script::{HOUR, builder, finish, reply, start, within};

/// Answers leases for so long, and counts the requests for each path.
async fn watch(
    frontier: &Frontier,
    time: Duration,
    answer: impl Fn(&Lease) -> Reply,
) -> BTreeMap<String, u32> {
    let (end, mut requests) = (Instant::now() + time, BTreeMap::new());
    while let Some(lease) = within(frontier, end - Instant::now()).await {
        *requests.entry(lease.url().path().to_owned()).or_default() += 1;
        let reply = answer(&lease);
        finish(lease, reply).await;
    }
    requests
}

fn same(lease: &Lease) -> Reply {
    reply(lease.url(), 200, &[]).changed(false)
}

#[tokio::test(start_paused = true)]
async fn a_page_is_visited_as_often_as_it_changes_and_not_within_its_max_age() {
    let frontier = start(
        builder().revisit_between(HOUR, 720 * HOUR),
        &["http://a.com/busy", "http://a.com/still", "http://a.com/cached"],
    )
    .await;
    let answer = |lease: &Lease| match lease.url().path() {
        "/busy" => reply(lease.url(), 200, &[]),
        "/cached" => reply(lease.url(), 200, &[("cache-control", "max-age=86400")]),
        _ => reply(lease.url(), 200, &[("etag", "\"1\"")]),
    };
    let requests = watch(&frontier, 720 * HOUR, answer).await;
    assert!((600..=720).contains(&requests["/busy"]) && requests["/still"] < 20, "{requests:?}");
    assert!((20..=30).contains(&requests["/cached"]), "{requests:?}");
}

#[tokio::test(start_paused = true)]
async fn a_claim_of_change_brings_a_visit_forward_until_it_has_twice_been_false() {
    let frontier = start(builder().revisit_between(HOUR, 720 * HOUR), &[]).await;
    let long_ago = SystemTime::now() - 50_000 * HOUR;
    let mut visits = Vec::new();
    for claim in [0, 0, 1, 2, 3] {
        frontier.add([Request::new("http://a.com/").modified(long_ago + claim * HOUR)]).await.unwrap();
        visits.push(watch(&frontier, 24 * HOUR, same).await.get("/").copied().unwrap_or(0));
    }
    assert_eq!(visits, [1, 0, 1, 1, 0]);
}

#[tokio::test(start_paused = true)]
async fn no_outage_takes_a_page_off_the_watch() {
    let outages: [fn(&Lease) -> Reply; 3] = [
        |lease| reply(lease.url(), if matches!(lease, Lease::Page(_)) { 500 } else { 404 }, &[]),
        |_| Reply::failed("no route"),
        |lease| reply(lease.url(), 200, &[]).body("User-agent: *\nDisallow: /"),
    ];
    for outage in outages {
        let frontier = start(builder().revisit_after(6 * HOUR), &["http://a.com/"]).await;
        watch(&frontier, 3 * HOUR, outage).await;
        let urls = frontier.stats().urls;
        assert_eq!(urls.failed + urls.denied, 1);
        assert!(watch(&frontier, 48 * HOUR, same).await["/"] >= 4);
    }
}
