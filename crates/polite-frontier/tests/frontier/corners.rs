//! Corners in which a host was stranded, a limit leaked or a failure passed for a success.

use std::pin::pin;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use polite_frontier::{ErrorKind, Frontier, Hold, Lease, Reply, Request, UrlState};
use tokio::time::sleep;

use crate::script::*;

#[tokio::test(start_paused = true)]
async fn a_host_that_is_paused_on_its_way_from_the_line_at_its_address_passes_its_turn_on() {
    let frontier = start(builder().max_per_address(1).max_wait(HOUR / 2), &["http://a.example.com/"]).await;
    rules(&frontier, "").await;
    let last_page = page(&frontier).await;
    frontier.add(["http://b.example.com/", "http://c.example.com/"]).await.unwrap();
    assert!(within(&frontier, SECOND).await.is_none());
    let found = reply(last_page.url(), 200, &[]);
    last_page.finish(found, NO_LINKS).await.unwrap();
    frontier.pause("b.example.com", None).await.unwrap();
    assert_eq!(tokio::time::timeout(HOUR, drain(&frontier)).await.unwrap(), ["http://c.example.com/"]);
}

#[tokio::test(start_paused = true)]
async fn revisits_go_on_at_the_page_limit_and_let_no_new_page_through() {
    let urls = ["http://h.com/a", "http://h.com/b", "http://h.com/c", "http://h.com/d"];
    let frontier = start(builder().max_pages_per_host(2).revisit_after(HOUR), &urls).await;
    rules(&frontier, "").await;
    for round in 0..4 {
        if round == 3 {
            frontier.add([Request::new(urls[0]).again()]).await.unwrap();
        }
        for url in &urls[..2] {
            assert_eq!(answer(&frontier, 200, &[]).await.0, *url);
        }
    }
}

#[tokio::test]
async fn explaining_a_url_of_a_large_host_holds_up_no_commit() {
    let frontier = start(builder().queue_memory(0), &[]).await;
    let url = |number| format!("http://h.com/{number:0>1000}");
    frontier.add((0..10_000).map(url)).await.unwrap();
    let last = url(9_999);
    // A URL whose rank has been raised has no hint of its chunk, so its whole lane is searched.
    frontier.add([polite_frontier::Request::new(&last).priority(1)]).await.unwrap();
    let mut explanation = pin!(frontier.explain(&last));
    assert!((&mut explanation).now_or_never().is_none());
    tokio::task::yield_now().await;
    tokio::select! {
        biased;
        _ = &mut explanation => panic!("the commit waited for the whole search"),
        added = frontier.add(["http://other.com/"]) => assert_eq!(added.unwrap().new, 1),
    }
    assert_eq!(explanation.await.unwrap().state, UrlState::Queued);
}

#[tokio::test(start_paused = true)]
async fn a_host_whose_clean_params_are_costly_sits_out() {
    let url = |number| format!("http://h.com/{}/a?p={number}", "a".repeat(4000));
    let frontier = start(builder(), &[&url(1), &url(2)]).await;
    let nearly_matching = |length: usize| {
        format!("Clean-param: p /*{}*{}/aa*a\n", "a".repeat(length / 30), "*a".repeat(length % 30))
    };
    rules(&frontier, &(0..3000).map(nearly_matching).collect::<String>()).await;
    answer(&frontier, 200, &[]).await;
    assert_eq!(frontier.host("h.com").await.unwrap().unwrap().hold, Some(Hold::BackOff));
}

#[tokio::test(start_paused = true)]
async fn a_robots_txt_whose_body_was_left_out_permits_nothing() {
    for header in [("content-length", "26"), ("transfer-encoding", "chunked"), ("content-encoding", "gzip")] {
        let frontier = start(builder(), &["http://h.com/a"]).await;
        let (Lease::Robots(lease), _) = next(&frontier).await else { panic!() };
        let without_body = reply(lease.url(), 200, &[header]);
        assert_eq!(lease.finish(without_body).await.unwrap_err().kind(), ErrorKind::InvalidInput);
        assert_eq!(answer(&frontier, 200, &[("content-length", "0")]).await.0, "http://h.com/robots.txt");
        assert_eq!(answer(&frontier, 200, &[]).await.0, "http://h.com/a");
    }
}

#[tokio::test(start_paused = true)]
async fn an_empty_reply_is_a_failed_try() {
    let frontier = start(builder(), &["http://h.com/a"]).await;
    rules(&frontier, "").await;
    let lease = page(&frontier).await;
    assert!(lease.will_retry(&Reply::default()));
    lease.finish(Reply::default(), NO_LINKS).await.unwrap();
    let explanation = frontier.explain("http://h.com/a").await.unwrap();
    assert_eq!((explanation.state, explanation.tries), (UrlState::Queued, 1));
}

#[tokio::test(start_paused = true)]
async fn closing_fails_if_the_frontier_had_panicked() {
    let frontier = start(builder().resolver(|_| async { panic!("on purpose") }), &["http://h.com/"]).await;
    assert!(frontier.leases().next().await.unwrap().is_err());
    assert!(frontier.close().await.is_err());
}

#[tokio::test(start_paused = true)]
async fn every_stream_of_notices_gets_every_notice() {
    let frontier = start(builder(), &[]).await;
    let (mut first, mut second) = (frontier.notices(), frontier.notices());
    let url_from = |notices: &mut polite_frontier::Notices| Some(notices.next().now_or_never()??.url);
    frontier.add(["one"]).await.unwrap();
    assert_eq!([url_from(&mut second), url_from(&mut first)], [Some("one".into()), Some("one".into())]);
    drop(second);
    frontier.add(["two"]).await.unwrap();
    assert_eq!(url_from(&mut first).as_deref(), Some("two"));
}

#[tokio::test(start_paused = true)]
async fn a_refused_retry_of_an_embargo_waits_like_any_other() {
    let frontier = start(builder(), &["http://h.com/a", "https://h.com/b"]).await;
    answer(&frontier, 503, &[]).await;
    for wait in [5, 10, 20] {
        let (lease, waited) = next(&frontier).await;
        assert_eq!((lease.url().as_str(), waited), ("http://h.com/robots.txt", wait));
        finish(lease, Reply::refused("it has moved to a private address")).await;
    }
}

#[tokio::test(start_paused = true)]
async fn what_the_caller_does_after_the_answer_does_not_slow_the_host() {
    let frontier = start(Frontier::builder("mybot"), &["http://h.com/a", "http://h.com/b"]).await;
    rules(&frontier, "").await;
    let lease = page(&frontier).await;
    sleep(2 * SECOND).await;
    let found = reply(lease.url(), 200, &[]);
    sleep(12 * SECOND).await;
    lease.finish(found, NO_LINKS).await.unwrap();
    assert_eq!(frontier.host("h.com").await.unwrap().unwrap().delay, Duration::from_secs(4));
}

#[tokio::test(start_paused = true)]
async fn every_copy_is_used_before_it_is_fetched_again_however_long_a_round_takes() {
    for rate in [0.02, 0.0001] {
        let frontier = start(builder().max_rate(rate), &[]).await;
        frontier.add((0..200).map(|number| format!("http://h{}.com/{number}", number % 100))).await.unwrap();
        for _ in 0..200 {
            let (first, _) = answer(&frontier, 200, &[("cache-control", "max-age=3600")]).await;
            if let Some(origin) = first.strip_suffix("robots.txt") {
                let (next, _) = answer(&frontier, 200, &[]).await;
                assert!(next.starts_with(origin) && next != first, "{first} {next}");
            }
        }
        assert_eq!(frontier.stats().urls.done, 200);
    }
}
