//! The seven promises, one story each.

use std::time::Duration;

use polite_frontier::{Frontier, Hold, Lease, Reply, UrlState};
use tokio::time::{Instant, sleep};

use crate::script::*;

#[tokio::test(start_paused = true)]
async fn the_gate_judges_at_the_grant_and_reopens_what_later_rules_allow() {
    let frontier = start(builder(), &["http://h.com/a", "http://h.com/b", "http://h.com/c"]).await;
    rules(&frontier, "Disallow: /a\nCrawl-delay: 10").await;
    assert_eq!(answer(&frontier, 200, &[]).await, ("http://h.com/b".into(), 10), "a denial costs no delay");
    sleep(25 * HOUR).await;
    rules(&frontier, "Disallow: /c").await;
    assert_eq!(drain(&frontier).await, ["http://h.com/a"]);
    let denied = frontier.explain("http://h.com/c").await.unwrap();
    assert_eq!((denied.state, denied.verdict.unwrap().line()), (UrlState::Denied, Some(2)));
}

#[tokio::test(start_paused = true)]
async fn the_delay_runs_from_the_end_of_a_fetch_over_all_origins_of_a_host() {
    let frontier = start(builder(), &["http://h.com/a", "https://h.com:8443/b"]).await;
    rules(&frontier, "Request-rate: 1/7s").await;
    let (lease, waited) = next(&frontier).await;
    assert_eq!(waited, 7);
    assert!(within(&frontier, 100 * SECOND).await.is_none(), "one request in flight");
    let reply = reply(lease.url(), 200, &[]);
    finish(lease, reply).await;
    assert_eq!(next(&frontier).await.1, 7);
}

#[tokio::test(start_paused = true)]
async fn a_delay_longer_than_the_rules_last_is_kept_and_pages_still_get_turns() {
    let frontier = start(builder(), &["http://h.com/a", "http://h.com/b"]).await;
    for path in ["a", "b"] {
        rules(&frontier, "Crawl-delay: 200000").await;
        assert_eq!(answer(&frontier, 200, &[]).await, (format!("http://h.com/{path}"), 200_000));
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_host_rests_longer() {
    let frontier = start(Frontier::builder("mybot"), &["http://h.com/a"]).await;
    let (lease, _) = next(&frontier).await;
    sleep(4 * SECOND).await;
    let reply = reply(lease.url(), 404, &[]);
    finish(lease, reply).await;
    assert_eq!(next(&frontier).await.1, 8);
}

/// Answers robots.txt with 503 until `end`, and returns whether a page was leased meanwhile.
async fn fail_until(frontier: &Frontier, end: Instant) -> bool {
    let mut saw_page = false;
    while let Some(lease) = within(frontier, end - Instant::now()).await {
        saw_page |= matches!(lease, Lease::Page(_));
        let reply = reply(lease.url(), if matches!(lease, Lease::Page(_)) { 200 } else { 503 }, &[]);
        finish(lease, reply).await;
    }
    saw_page
}

#[tokio::test(start_paused = true)]
async fn the_embargo_lasts_twelve_hours_and_the_last_good_copy_thirty_days() {
    let frontier = start(builder(), &["http://h.com/first"]).await;
    rules(&frontier, "Disallow: /secret").await;
    answer(&frontier, 200, &[]).await;
    sleep(25 * HOUR).await;
    frontier.add(["http://h.com/secret", "http://h.com/a"]).await.unwrap();
    assert_eq!(answer(&frontier, 503, &[]).await, ("http://h.com/robots.txt".into(), 0));
    let (since, minute) = (Instant::now(), 60 * SECOND);
    assert_eq!(frontier.host("h.com").await.unwrap().unwrap().hold, Some(Hold::Embargo), "at 0 h");
    assert!(!fail_until(&frontier, since + 12 * HOUR - minute).await, "at 11 h 59 min");
    assert!(fail_until(&frontier, since + 12 * HOUR + SECOND).await, "at 12 h");
    assert_eq!(frontier.explain("http://h.com/secret").await.unwrap().state, UrlState::Denied);

    for (at, is_open) in [(720 * HOUR - minute, true), (720 * HOUR + minute, false)] {
        fail_until(&frontier, since + at).await;
        frontier.add([format!("http://h.com/{is_open}")]).await.unwrap();
        assert_eq!(fail_until(&frontier, Instant::now() + SECOND).await, is_open, "around 30 days");
    }
    assert_eq!(drain(&frontier).await.len(), 0, "late retries do not keep a crawl alive");
    sleep(HOUR).await;
    rules(&frontier, "Disallow: /secret").await;
    assert_eq!(drain(&frontier).await, ["http://h.com/false"]);
}

#[tokio::test(start_paused = true)]
async fn without_a_good_copy_the_embargo_ends_only_by_an_option() {
    for allow in [false, true] {
        let frontier = start(builder().allow_when_unreachable(allow), &["http://h.com/a"]).await;
        let since = Instant::now();
        assert!(!fail_until(&frontier, since + 12 * HOUR - SECOND).await);
        assert_eq!(fail_until(&frontier, since + 100 * HOUR).await, allow);
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_origin_is_given_up_spares_its_twin_and_can_be_revived() {
    let frontier = start(builder(), &["http://h.com/a"]).await;
    for wait in [0, 5, 10] {
        let (lease, waited) = next(&frontier).await;
        assert_eq!(waited, wait);
        finish(lease, Reply::failed("connection refused")).await;
    }
    frontier.add(["https://h.com/b"]).await.unwrap();
    assert_eq!(drain(&frontier).await, ["https://h.com/b"]);
    assert_eq!(
        frontier.explain("http://h.com/a").await.unwrap().failure.as_deref(),
        Some("connection refused")
    );
    assert_eq!(frontier.add(["http://h.com/a"]).await.unwrap().new, 1);
    assert_eq!(drain(&frontier).await, ["http://h.com/a"]);
}

#[tokio::test(start_paused = true)]
async fn two_sites_whose_robots_txt_redirect_to_each_other_do_not_deadlock() {
    let frontier = start(builder(), &["http://a.com/", "http://b.com/"]).await;
    let mut hops = 0;
    while let (Lease::Robots(lease), _) = next(&frontier).await {
        let other = if lease.url().host_str() == Some("a.com") {
            "http://b.com/robots.txt"
        } else {
            "http://a.com/robots.txt"
        };
        let reply = reply(lease.url(), 301, &[("location", other)]);
        lease.finish(reply).await.unwrap();
        hops += 1;
    }
    assert!((6..=12).contains(&hops), "{hops}");
}

#[tokio::test(start_paused = true)]
async fn overload_pauses_the_whole_host_and_a_url_gets_four_tries() {
    let frontier = start(builder(), &["http://h.com/a"]).await;
    rules(&frontier, "").await;
    let mut waits = Vec::new();
    for _ in 0..4 {
        waits.push(answer(&frontier, 503, &[]).await.1);
    }
    assert_eq!(waits, [0, 1, 2, 4]);
    assert_eq!(frontier.explain("http://h.com/a").await.unwrap().state, UrlState::Failed);
    frontier.add(["http://h.com/b", "http://h.com/c"]).await.unwrap();
    let date = [("retry-after", "Wed, 21 Oct 2015 07:30:00 GMT"), ("date", "Wed, 21 Oct 2015 07:28:00 GMT")];
    assert_eq!(answer(&frontier, 429, &date).await.1, 8);
    assert_eq!(answer(&frontier, 200, &[]).await.1, 120);
    assert_eq!(answer(&frontier, 429, &[]).await.1, 0);
    assert_eq!(
        answer(&frontier, 429, &[("retry-after", "99999999999999999999")]).await.1,
        1,
        "a success resets it"
    );
    assert_eq!(next(&frontier).await.1, 7 * 24 * 3600);
}

#[tokio::test(start_paused = true)]
async fn a_restart_keeps_the_rest_and_after_a_crash_the_host_waits_a_full_delay() {
    let folder = tempfile::tempdir().unwrap();
    let frontier = builder().open(&folder).await.unwrap();
    frontier.add(["http://h.com/a"]).await.unwrap();
    rules(&frontier, "Crawl-delay: 1000").await;
    sleep(400 * SECOND).await;
    frontier.close().await.unwrap();

    let frontier = builder().open(&folder).await.unwrap();
    let (in_flight, waited) = next(&frontier).await;
    assert!((590..=600).contains(&waited), "{waited}");
    frontier.close().await.unwrap();

    let frontier = builder().open(&folder).await.unwrap();
    let (again, waited) = next(&frontier).await;
    assert!(again.url() == in_flight.url() && waited >= 999, "{waited}");
}

#[tokio::test(start_paused = true)]
async fn a_dropped_or_expired_lease_returns_and_a_late_finish_is_harmless() {
    let frontier = start(builder().delay(3 * SECOND), &["http://h.com/a"]).await;
    rules(&frontier, "").await;
    drop(page(&frontier).await);
    let (Lease::Page(stale), 3) = next(&frontier).await else { panic!() };
    let (current, waited) = next(&frontier).await;
    assert_eq!((current.url().path(), waited), ("/a", 303));
    let late = reply(stale.url(), 200, &[]);
    stale.finish(late, ["http://h.com/link"]).await.unwrap();
    let urls = frontier.stats().urls;
    assert_eq!((urls.queued, urls.done), (1, 0));
}

#[tokio::test(start_paused = true)]
async fn a_waiting_host_holds_up_no_other_and_the_stream_ends_without_it() {
    let frontier = start(builder().max_wait(Duration::from_mins(1)), &["http://slow.com/a"]).await;
    rules(&frontier, "Crawl-delay: 61").await;
    frontier.add(["http://fast.com/a", "http://fast.com/b"]).await.unwrap();
    let start = Instant::now();
    assert_eq!(drain(&frontier).await, ["http://fast.com/a", "http://fast.com/b"]);
    assert!(start.elapsed() < SECOND);
    assert_eq!(frontier.close().await.unwrap().urls.queued, 1);
}
