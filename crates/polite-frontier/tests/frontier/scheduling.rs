//! Priorities, times, revisits, limits and an operator's orders.

use std::net::IpAddr;
use std::time::SystemTime;

use polite_frontier::{DelaySource, Refusal, Request, UrlState};
use tokio::time::Instant;

use crate::script::*;

#[tokio::test(start_paused = true)]
async fn priority_orders_a_hosts_pages_and_ready_hosts() {
    let frontier = start(builder(), &[]).await;
    let urls = [
        ("http://a.com/low", -1),
        ("http://a.com/usual", 0),
        ("http://a.com/high", 1),
        ("http://b.com/urgent", 9),
    ];
    frontier.add(urls.map(|(url, priority)| Request::new(url).priority(priority))).await.unwrap();
    assert_eq!(drain(&frontier).await, [3, 2, 1, 0].map(|at| urls[at].0));
}

#[tokio::test(start_paused = true)]
async fn a_url_waits_for_its_time_and_holds_up_no_other() {
    let frontier = start(builder(), &[]).await;
    let later = |path, hours| {
        Request::new(format!("http://h.com/{path}")).not_before(SystemTime::now() + hours * HOUR + SECOND / 2)
    };
    frontier.add([later("c", 3), later("b", 1), "http://h.com/a".into()]).await.unwrap();
    rules(&frontier, "").await;
    for (path, waited) in [("a", 0), ("b", 1), ("c", 2)] {
        let (url, seconds) = answer(&frontier, 200, &[]).await;
        assert_eq!((url, (seconds + 1) / 3600), (format!("http://h.com/{path}"), waited));
    }
}

#[tokio::test(start_paused = true)]
async fn a_revisit_carries_the_last_validators_and_again_requeues_at_once() {
    let frontier = start(builder().revisit_after(HOUR), &["http://h.com/a"]).await;
    rules(&frontier, "").await;
    answer(&frontier, 200, &[("etag", "\"v1\"")]).await;
    assert_eq!(answer(&frontier, 304, &[]).await.1, 3600);
    let lease = page(&frontier).await;
    assert_eq!(lease.conditional_headers()["if-none-match"], "\"v1\"");
    let unchanged = reply(lease.url(), 304, &[]);
    lease.finish(unchanged, NO_LINKS).await.unwrap();
    let added =
        frontier.add([Request::new("http://h.com/a"), Request::new("http://h.com/a").again()]).await.unwrap();
    assert_eq!((added.duplicate, added.new, next(&frontier).await.1), (1, 1, 0));
}

#[tokio::test(start_paused = true)]
async fn no_second_holds_more_than_the_rate_cap() {
    let frontier = start(builder().max_rate(5.0), &[]).await;
    frontier.add((0..20).map(|host| format!("http://h{host}.com/"))).await.unwrap();
    let mut times = Vec::new();
    for _ in 0..40 {
        answer(&frontier, 200, &[]).await;
        times.push(Instant::now());
    }
    assert!(times.windows(6).all(|six| six[5] - six[0] >= SECOND) && times[39] - times[0] < 8 * SECOND);
}

#[tokio::test(start_paused = true)]
async fn hosts_on_one_address_or_in_one_domain_share_four_requests() {
    let one_address = builder().resolver(|_| async { Some(IpAddr::from([192, 0, 2, 1])) });
    for (builder, suffix) in [(builder(), ".example.co.uk"), (one_address, ".com")] {
        let frontier = start(builder, &[]).await;
        frontier.add((0..100).map(|host| format!("http://h{host}{suffix}/"))).await.unwrap();
        let mut leases = Vec::new();
        while let Some(lease) = within(&frontier, SECOND).await {
            leases.push(lease);
        }
        assert_eq!(leases.len(), 4);
        drop(leases);
        assert_eq!(drain(&frontier).await.len(), 100);
    }
}

#[tokio::test(start_paused = true)]
async fn an_operator_pauses_slows_and_forgets_a_host() {
    let frontier = start(builder(), &["http://h.com/a", "http://h.com/b"]).await;
    frontier.pause("H.com", None).await.unwrap();
    assert!(within(&frontier, 100 * HOUR).await.is_none());
    frontier.set_delay("h.com", 9 * SECOND).await.unwrap();
    frontier.resume("h.com").await.unwrap();
    rules(&frontier, "Crawl-delay: 2").await;
    assert_eq!(frontier.stats().time_left.as_secs_f64().round(), 18.0);
    assert_eq!(answer(&frontier, 200, &[]).await.1, 9);
    assert_eq!(frontier.host("h.com").await.unwrap().unwrap().delay_source, DelaySource::Operator);
    frontier.forget("h.com").await.unwrap();
    assert_eq!(frontier.explain("http://h.com/b").await.unwrap().state, UrlState::Unknown);
    assert_eq!(frontier.add(["http://h.com/a"]).await.unwrap().new, 1);
    assert_eq!(next(&frontier).await.1, 9, "forgetting shortens no rest");
}

#[tokio::test(start_paused = true)]
async fn clean_param_folds_urls_that_were_queued_before_it_was_known() {
    let frontier = start(
        builder(),
        &["http://h.com/i?id=1&sid=a", "http://h.com/i?sid=b&id=1", "http://h.com/i?id=2&sid=a"],
    )
    .await;
    rules(&frontier, "Clean-param: sid").await;
    assert_eq!(drain(&frontier).await, ["http://h.com/i?id=1&sid=a", "http://h.com/i?id=2&sid=a"]);
    assert_eq!(frontier.stats().urls.folded, 1);
}

#[tokio::test(start_paused = true)]
async fn limits_on_queries_and_pages_bind_one_path_and_one_host() {
    let frontier = start(builder().max_queries_per_path(2).max_pages_per_host(3), &["http://h.com/"]).await;
    let mut notices = frontier.notices();
    rules(&frontier, "").await;
    let lease = page(&frontier).await;
    let found = reply(lease.url(), 200, &[]);
    lease
        .finish(
            found,
            ["http://h.com/?1", "http://h.com/?2", "http://h.com/?3", "http://h.com/b?1", "http://i.com/"],
        )
        .await
        .unwrap();
    let refused = futures::StreamExt::next(&mut notices).await.unwrap();
    assert_eq!(
        (refused.url.as_str(), refused.reason),
        ("http://h.com/?3", polite_frontier::Reason::Refused(Refusal::TooManyQueries))
    );
    assert_eq!((drain(&frontier).await.len(), frontier.stats().urls.queued), (3, 1));
}
