//! Turns: requests that are in no queue.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use polite_frontier::{Frontier, Hold, Lease, NoTurn, PageLease, Reply, Turn};
use tokio::time::{Instant, sleep, timeout};

use crate::script::{HOUR, NO_LINKS, SECOND, answer, builder, finish, reply, rules, start, within};

/// Waits for a turn, and gives any robots.txt these lines for every agent.
async fn under(turn: Turn, lines: &str) -> Result<PageLease, NoTurn> {
    turn.wait(async |lease| reply(lease.url(), 200, &[]).body(format!("User-agent: *\n{lines}"))).await
}

async fn get(frontier: &Frontier, url: &str, lines: &str) {
    let lease = under(frontier.turn(url), lines).await.unwrap();
    let ok = reply(lease.url(), 200, &[]);
    lease.finish(ok, NO_LINKS).await.unwrap();
}

fn later(result: Result<PageLease, NoTurn>) -> (Option<Hold>, u64) {
    match result {
        Err(NoTurn::Later { hold, come_back_in }) => (hold, come_back_in.as_secs()),
        other => panic!("{other:?}"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_turn_is_gated_and_paced_and_queues_nothing() {
    let (frontier, began) = (start(builder(), &[]).await, Instant::now());
    for _ in 0..3 {
        get(&frontier, "http://a.com/same", "Crawl-delay: 5\nDisallow: /shut").await;
    }
    assert_eq!(began.elapsed().as_secs(), 15);
    assert!(matches!(under(frontier.turn("http://a.com/shut"), "").await, Err(NoTurn::Denied(3))));
    assert!(matches!(under(frontier.turn("ftp://a.com/"), "").await, Err(NoTurn::Refused(_))));
    assert_eq!((began.elapsed().as_secs(), frontier.stats().urls), (15, Default::default()));
}

#[tokio::test(start_paused = true)]
async fn a_turn_at_a_paused_host_says_at_once_when_to_come_back() {
    let frontier = start(builder(), &[]).await;
    let lease = under(frontier.turn("http://a.com/"), "").await.unwrap();
    assert_eq!(later(under(frontier.turn("http://a.com/").longest_wait(SECOND), "").await).0, None);
    let busy = reply(lease.url(), 429, &[("retry-after", "600")]);
    lease.finish(busy, NO_LINKS).await.unwrap();
    let began = Instant::now();
    let (hold, seconds) = later(under(frontier.turn("http://a.com/").longest_wait(30 * SECOND), "").await);
    assert_eq!((hold, began.elapsed()), (Some(Hold::RetryAfter), Duration::ZERO));
    assert!((599..=600).contains(&seconds));
}

#[tokio::test(start_paused = true)]
async fn a_turn_waits_for_three_retries_of_a_failing_robots_txt() {
    let (frontier, mut requests) = (start(builder(), &[]).await, 0);
    let turn = frontier.turn("http://a.com/").longest_wait(HOUR).wait(async |lease| {
        requests += 1;
        reply(lease.url(), 503, &[])
    });
    assert_eq!((later(turn.await).0, requests), (Some(Hold::Embargo), 4));
    let silent = frontier.turn("http://b.com/").wait(async |_| Reply::failed("no route")).await;
    assert!(matches!(silent, Err(NoTurn::Unreachable(why)) if why == "no route"));
}

#[tokio::test(start_paused = true)]
async fn a_turn_follows_the_redirects_of_its_robots_txt() {
    let (frontier, mut asked) = (start(builder(), &[]).await, Vec::new());
    let turn = frontier.turn("http://a.com/shut").wait(async |lease| {
        asked.push(lease.url().to_string());
        match asked.len() {
            1 => reply(lease.url(), 301, &[("location", "https://a.com/robots.txt")]),
            2 => reply(lease.url(), 301, &[("location", "https://b.com/rules")]),
            _ => reply(lease.url(), 200, &[]).body("User-agent: *\nDisallow: /shut"),
        }
    });
    assert!(matches!(turn.await, Err(NoTurn::Denied(2))));
    assert_eq!(asked, ["http://a.com/robots.txt", "https://a.com/robots.txt", "https://b.com/rules"]);
}

#[tokio::test(start_paused = true)]
async fn a_redirect_that_one_caller_has_left_does_not_hold_up_the_next() {
    let frontier = start(builder(), &[]).await;
    let answer = async |lease: &Lease| match lease.url().host_str() {
        Some("a.com") => reply(lease.url(), 301, &[("location", "http://b.com/rules")]),
        _ => reply(lease.url(), 404, &[]),
    };
    let first = frontier.turn("http://a.com/").next_lease().await.unwrap();
    let moved = answer(&first).await;
    finish(first, moved).await;
    assert!(frontier.turn("http://a.com/").longest_wait(20 * SECOND).wait(answer).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_redirect_that_is_asked_for_again_costs_its_target_one_request() {
    let frontier = start(builder(), &[]).await;
    for _ in 0..3 {
        let lease = frontier.turn("http://a.com/").next_lease().await.unwrap();
        let moved = reply(lease.url(), 301, &[("location", "http://b.com/rules")]);
        finish(lease, moved).await;
    }
    assert_eq!(answer(&frontier, 404, &[]).await.0, "http://b.com/rules");
    assert!(within(&frontier, HOUR).await.is_none());
}

#[tokio::test(start_paused = true)]
async fn turns_and_queued_urls_alternate() {
    let frontier = start(builder(), &["http://a.com/q1", "http://a.com/q2", "http://a.com/q3"]).await;
    rules(&frontier, "Crawl-delay: 1").await;
    frontier.seal();
    let order = std::sync::Mutex::new(String::new());
    let turns = async {
        for _ in 0..3 {
            get(&frontier, "http://a.com/turn", "").await;
            order.lock().unwrap().push('t');
        }
    };
    let queue = frontier.leases().for_each(|lease| async {
        let lease = lease.unwrap();
        order.lock().unwrap().push('q');
        let ok = reply(lease.url(), 200, &[]);
        finish(lease, ok).await;
    });
    tokio::join!(turns, queue);
    assert_eq!(*order.lock().unwrap(), "tqtqtq");
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_turn_gives_up_its_place_and_a_lease_that_it_never_saw() {
    let frontier = start(builder(), &[]).await;
    get(&frontier, "http://a.com/", "Crawl-delay: 10").await;
    let mut cancelled = under(frontier.turn("http://a.com/1"), "").boxed_local();
    assert!((&mut cancelled).now_or_never().is_none());
    sleep(11 * SECOND).await;
    drop(cancelled);
    timeout(SECOND, get(&frontier, "http://a.com/2", "")).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn turns_keep_to_the_limit_of_an_address() {
    let frontier = start(builder().max_per_address(2), &[]).await;
    let first = under(frontier.turn("http://1.a.com/"), "").await.unwrap();
    let _second = under(frontier.turn("http://2.a.com/"), "").await.unwrap();
    let mut third = under(frontier.turn("http://3.a.com/"), "").boxed_local();
    assert!(timeout(5 * SECOND, &mut third).await.is_err());
    first.release().await.unwrap();
    assert!(timeout(SECOND / 2, third).await.unwrap().is_ok());
}

#[tokio::test(start_paused = true)]
async fn closing_ends_the_turns_that_wait() {
    let frontier = start(builder(), &[]).await;
    get(&frontier, "http://a.com/", "Crawl-delay: 100").await;
    let (waited, _) = tokio::join!(under(frontier.turn("http://a.com/"), ""), frontier.close());
    assert!(matches!(waited, Err(NoTurn::Failed(_))));
}
