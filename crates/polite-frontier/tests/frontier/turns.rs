//! Whose turn it is when a crawl is short of slots, and what our own trouble costs.

use std::net::IpAddr;
use std::time::Duration;

use futures::StreamExt;
use polite_frontier::{Frontier, Hold, Lease, Reply, RobotsState, UrlState};
use tokio::time::{Instant, sleep};

use crate::script::*;

/// Takes every lease that there is, and keeps it as a request that hangs would.
async fn take_all(frontier: &Frontier) -> Vec<Lease> {
    let mut leases = Vec::new();
    while let Some(lease) = within(frontier, SECOND / 10).await {
        leases.push(lease);
    }
    leases
}

/// Starts a crawl in which `shop.com` has given a page, has more, and rests for 2 seconds after each.
async fn with_a_healthy_shop(builder: polite_frontier::Builder) -> Frontier {
    let frontier = start(builder, &[]).await;
    frontier.add((0..100).map(|page| format!("http://shop.com/{page}"))).await.unwrap();
    rules(&frontier, "Crawl-delay: 2").await;
    answer(&frontier, 200, &[]).await;
    frontier
}

async fn assert_shop_keeps_its_pace(frontier: &Frontier) {
    for _ in 0..10 {
        let (url, waited) = answer(frontier, 200, &[]).await;
        assert!(url.starts_with("http://shop.com/") && waited <= 2, "{url} after {waited} s");
    }
}

#[tokio::test(start_paused = true)]
async fn hosts_that_hang_never_take_all_slots() {
    let frontier = with_a_healthy_shop(builder().max_in_flight(8)).await;
    frontier.add((0..1000).map(|host| format!("http://h{host}.com/"))).await.unwrap();
    let hanging = take_all(&frontier).await;
    assert_eq!(hanging.len(), 7);
    assert_shop_keeps_its_pace(&frontier).await;
}

#[tokio::test(start_paused = true)]
async fn a_farm_that_hangs_leaves_a_healthy_neighbour_one_request_at_their_address() {
    let frontier =
        with_a_healthy_shop(builder().resolver(|_| async { Some(IpAddr::from([192, 0, 2, 1])) })).await;
    frontier.add((0..1000).map(|host| format!("http://h{host}.farm.com/"))).await.unwrap();
    let hanging = take_all(&frontier).await;
    assert_eq!(hanging.len(), 3);
    assert_shop_keeps_its_pace(&frontier).await;
}

#[tokio::test(start_paused = true)]
async fn subdomains_buy_no_extra_turns() {
    let frontier = start(builder().max_rate(1.0), &[]).await;
    frontier.add((0..1000).map(|number| format!("http://h{}.farm.com/{number}", number / 2))).await.unwrap();
    frontier.add((0..1000).map(|page| format!("http://shop.com/{page}"))).await.unwrap();
    let mut turns_of_shop = 0;
    for _ in 0..400 {
        turns_of_shop += u32::from(answer(&frontier, 200, &[]).await.0.contains("shop"));
    }
    assert!((195..=205).contains(&turns_of_shop), "{turns_of_shop}");
}

#[tokio::test(start_paused = true)]
async fn a_domains_limits_hold_with_requests_in_flight_and_leave_the_rest_queued() {
    for (builder, pages, hold) in [
        (builder().max_pages_per_domain(5), 5, Hold::DomainPageLimit),
        (builder().max_hosts_per_domain(3), 6, Hold::DomainHostLimit),
    ] {
        let frontier = start(builder, &["http://other.com/"]).await;
        frontier
            .add((0..20).map(|number| format!("http://h{}.farm.com/{number}", number / 2)))
            .await
            .unwrap();
        for _ in 0..10 {
            for lease in take_all(&frontier).await {
                let found = reply(lease.url(), 200, &[]);
                finish(lease, found).await;
            }
            sleep(SECOND).await;
        }
        let stats = frontier.stats();
        assert_eq!((stats.urls.done, stats.urls.queued), (pages + 1, 20 - pages));
        assert!(frontier.survey().await.unwrap().held.iter().all(|host| host.hold == Some(hold)));
        assert!(stats.waiting >= 7 && drain(&frontier).await.is_empty());

        frontier.forget("h0.farm.com").await.unwrap();
        assert!(!drain(&frontier).await.is_empty(), "forgetting a host gives its share back");
    }
}

#[tokio::test(start_paused = true)]
async fn a_released_lease_costs_no_try_and_its_host_still_rests() {
    let frontier =
        start(builder().delay(3 * SECOND).max_tries(1), &["http://h.com/a", "http://h.com/b"]).await;
    next(&frontier).await.0.release().await.unwrap();
    assert_eq!(frontier.host("h.com").await.unwrap().unwrap().origins[0].robots, RobotsState::Unread);
    rules(&frontier, "").await;
    for _ in 0..10 {
        let (lease, waited) = next(&frontier).await;
        assert_eq!((lease.url().path(), waited), ("/a", 3));
        lease.release().await.unwrap();
    }
    assert_eq!(frontier.explain("http://h.com/a").await.unwrap().tries, 0);
}

#[tokio::test(start_paused = true)]
async fn our_own_trouble_costs_no_try_starts_no_embargo_and_is_waited_out_for_max_wait() {
    let frontier = start(builder().max_wait(100 * SECOND), &["http://h.com/a"]).await;
    frontier.seal();
    let (started, mut leases) = (Instant::now(), frontier.leases());
    while let Some(lease) = leases.next().await {
        finish(lease.unwrap(), Reply::not_sent("no open files")).await;
    }
    assert_eq!(started.elapsed().as_secs(), 1 + 2 + 4 + 8 + 16 + 32 + 32);
    let explanation = frontier.explain("http://h.com/a").await.unwrap();
    assert_eq!((explanation.state, explanation.tries), (UrlState::Queued, 0));
    assert_eq!(explanation.origin.unwrap().robots, RobotsState::Unread);
    assert_eq!(explanation.host.unwrap().hold, Some(Hold::OwnTrouble));
}

#[tokio::test(start_paused = true)]
async fn a_robots_txt_that_hangs_is_retried_only_while_there_is_other_work() {
    let frontier = start(builder().max_wait(HOUR), &["http://hangs.com/"]).await;
    finish(next(&frontier).await.0, Reply::timed_out("no answer")).await;
    frontier.add(["http://works.com/"]).await.unwrap();
    frontier.seal();
    rules(&frontier, "Crawl-delay: 20").await;
    let (retry, _) = next(&frontier).await;
    assert_eq!(retry.url().as_str(), "http://hangs.com/robots.txt");
    assert_eq!(answer(&frontier, 200, &[]).await.0, "http://works.com/");

    let (started, mut leases) = (Instant::now(), frontier.leases());
    let abandon = async {
        retry.expired().await;
        finish(retry, Reply::failed("its lease ran out")).await;
    };
    assert!(futures::join!(leases.next(), abandon).0.is_none());
    assert!(started.elapsed() < 2 * SECOND);
    let host = frontier.host("hangs.com").await.unwrap().unwrap();
    assert_eq!((host.urls.queued, host.hold), (1, Some(Hold::Embargo)));
}

#[tokio::test(start_paused = true)]
async fn a_caller_too_slow_for_any_copy_still_gets_pages_and_only_one_under_an_old_copy() {
    let frontier = start(builder(), &["http://h.com/a", "http://h.com/b"]).await;
    let mut paths = Vec::new();
    for _ in 0..6 {
        paths.push(
            answer(&frontier, 200, &[("cache-control", "max-age=3600")]).await.0.replace("http://h.com", ""),
        );
        sleep(Duration::from_hours(2)).await;
    }
    assert_eq!(paths, ["/robots.txt", "/robots.txt", "/a", "/robots.txt", "/robots.txt", "/b"]);
}
