//! Redirects of robots.txt from host to host.

use std::time::Duration;

use polite_frontier::{Frontier, Lease, Reply, RobotsState, UrlState};
use tokio::time::Instant;

use crate::script::*;

const RULES: &str = "User-agent: *\nCrawl-delay: 3\nDisallow: /shut";

async fn with_aliases(aliases: usize) -> Frontier {
    let frontier = start(builder(), &[]).await;
    frontier.add((0..aliases).map(|number| format!("http://alias{number}.com/shut"))).await.unwrap();
    frontier
}

fn moved(lease: &Lease, to: &str) -> Reply {
    reply(lease.url(), 301, &[("location", to)])
}

/// Answers every lease for this long, and returns the second and the path of each request to `www.com`.
async fn requests_to_www(
    frontier: &Frontier,
    time: Duration,
    web: impl Fn(&Lease) -> Reply,
) -> Vec<(u64, String)> {
    let (started, mut requests) = (Instant::now(), Vec::new());
    while let Some(lease) = within(frontier, time.saturating_sub(started.elapsed())).await {
        if lease.url().host_str() == Some("www.com") {
            requests.push((started.elapsed().as_secs(), lease.url().path().to_owned()));
        }
        let reply = web(&lease);
        finish(lease, reply).await;
    }
    requests
}

fn seconds(requests: &[(u64, String)]) -> Vec<u64> {
    requests.iter().map(|(second, _)| *second).collect()
}

fn all_lead_to_www(lease: &Lease) -> Reply {
    match lease.url().host_str() {
        Some("www.com") => reply(lease.url(), 200, &[]).body(RULES),
        _ => moved(lease, "http://www.com/robots.txt"),
    }
}

#[tokio::test(start_paused = true)]
async fn one_request_serves_ten_aliases_and_is_the_hosts_own_copy() {
    let frontier = with_aliases(10).await;
    assert_eq!(requests_to_www(&frontier, SECOND, all_lead_to_www).await, [(0, "/robots.txt".into())]);
    assert_eq!(frontier.stats().urls.denied, 10);
    assert_eq!(
        frontier.explain("http://alias9.com/shut").await.unwrap().robots_txt.unwrap(),
        RULES.as_bytes()
    );
    frontier.add(["http://www.com/page"]).await.unwrap();
    assert_eq!(answer(&frontier, 200, &[]).await, ("http://www.com/page".into(), 2));
}

#[tokio::test(start_paused = true)]
async fn a_copy_that_serves_a_hop_is_fresh_no_longer_for_that() {
    let frontier = with_aliases(1).await;
    requests_to_www(&frontier, 20 * HOUR, all_lead_to_www).await;
    frontier.add(["http://late.com/shut"]).await.unwrap();
    assert_eq!(requests_to_www(&frontier, 5 * HOUR, all_lead_to_www).await, []);
    let explanation = frontier.explain("http://late.com/shut").await.unwrap();
    assert_eq!(
        (explanation.state, explanation.origin.unwrap().robots),
        (UrlState::Denied, RobotsState::Stale)
    );
    frontier.add(["http://later.com/shut"]).await.unwrap();
    assert_eq!(requests_to_www(&frontier, HOUR, all_lead_to_www).await.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_host_whose_own_file_redirects_again_gets_its_delay_from_the_first_answer() {
    let frontier = with_aliases(3).await;
    let web = |lease: &Lease| match lease.url().as_str() {
        "http://www.com/robots.txt" => moved(lease, "/rules.txt"),
        _ => all_lead_to_www(lease),
    };
    let mut requests = requests_to_www(&frontier, HOUR, web).await;
    requests.drain(..requests.iter().position(|(_, path)| path == "/rules.txt").unwrap());
    assert!(seconds(&requests).windows(2).all(|pair| pair[1] >= pair[0] + 3), "{requests:?}");
    assert_eq!(frontier.host("www.com").await.unwrap().unwrap().delay, 3 * SECOND);
    assert_eq!(frontier.stats().urls.denied, 3);
}

#[tokio::test(start_paused = true)]
async fn two_sites_that_redirect_to_each_other_both_end() {
    let frontier = start(builder(), &["http://www.com/", "http://other.com/"]).await;
    let web = |lease: &Lease| match lease.url().as_str() {
        "http://www.com/robots.txt" => moved(lease, "http://other.com/robots.txt"),
        "http://other.com/robots.txt" => moved(lease, "http://www.com/robots.txt"),
        _ => reply(lease.url(), 200, &[]),
    };
    requests_to_www(&frontier, HOUR, web).await;
    assert_eq!(frontier.stats().urls.done, 2);
}

#[tokio::test(start_paused = true)]
async fn an_overload_on_a_hop_pauses_the_host_that_gave_it() {
    for (status, headers) in [(429, &[][..]), (503, &[]), (403, &[("cf-mitigated", "challenge")])] {
        let frontier = with_aliases(10).await;
        let web = |lease: &Lease| match lease.url().host_str().unwrap() {
            "www.com" => reply(lease.url(), status, headers),
            alias => moved(lease, &format!("http://www.com/{alias}.txt")),
        };
        assert_eq!(seconds(&requests_to_www(&frontier, 20 * SECOND, web).await), [0, 1, 3, 7, 15]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_failing_file_is_retried_no_more_often_for_its_aliases() {
    let frontier = with_aliases(10).await;
    let web = |lease: &Lease| match lease.url().host_str() {
        Some("www.com") => reply(lease.url(), 500, &[]),
        _ => all_lead_to_www(lease),
    };
    assert_eq!(seconds(&requests_to_www(&frontier, 40 * SECOND, web).await), [0, 5, 15, 35]);
    requests_to_www(&frontier, HOUR, all_lead_to_www).await;
    assert_eq!(frontier.stats().urls.denied, 10);
}

#[tokio::test(start_paused = true)]
async fn a_hop_waits_for_the_retry_after_of_its_redirect_and_holds_up_no_other() {
    let frontier = with_aliases(2).await;
    let web = |lease: &Lease| match lease.url().host_str().unwrap() {
        "alias0.com" => {
            reply(lease.url(), 302, &[("location", "http://www.com/slow"), ("retry-after", "60")])
        }
        "alias1.com" => moved(lease, "http://www.com/quick"),
        _ => all_lead_to_www(lease),
    };
    assert_eq!(requests_to_www(&frontier, HOUR, web).await, [(0, "/quick".into()), (60, "/slow".into())]);
    assert_eq!(frontier.stats().urls.denied, 2);
}
