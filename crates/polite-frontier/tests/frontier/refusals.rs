//! Sites that say no: bot challenges, and page after page of 402 or 403.

use polite_frontier::{Frontier, Hold, Reply, RobotsState};

use crate::script::*;

const CHALLENGE: &[(&str, &str)] = &[("cf-mitigated", "challenge"), ("location", "/solve")];

async fn with_pages(pages: u32) -> Frontier {
    let frontier = start(builder(), &[]).await;
    frontier.add((0..pages).map(|page| format!("http://h.com/{page}"))).await.unwrap();
    rules(&frontier, "").await;
    frontier
}

async fn waits(frontier: &Frontier, statuses: &[u16], headers: &[(&'static str, &str)]) -> Vec<u64> {
    let mut waits = Vec::new();
    for &status in statuses {
        waits.push(answer(frontier, status, headers).await.1);
    }
    waits
}

#[tokio::test(start_paused = true)]
async fn a_challenge_backs_the_whole_host_off_as_a_429_does_whatever_its_status() {
    let frontier = with_pages(500).await;
    assert_eq!(waits(&frontier, &[403, 202, 302, 200, 403], CHALLENGE).await, [0, 1, 2, 4, 8]);
    let explanation = frontier.explain("http://h.com/0").await.unwrap();
    assert_eq!(explanation.failure.as_deref(), Some("a bot challenge (HTTP 403)"));
    assert_eq!((explanation.host.unwrap().hold, frontier.stats().urls.done), (Some(Hold::Challenge), 0));
    let lease = page(&frontier).await;
    assert!(lease.redirect(&reply(lease.url(), 302, CHALLENGE)).is_none());
}

#[tokio::test(start_paused = true)]
async fn a_challenge_on_robots_txt_embargoes_every_origin_of_the_host() {
    let frontier = start(builder(), &["http://h.com/", "https://h.com/"]).await;
    for _ in 0..5 {
        assert_eq!(answer(&frontier, 403, CHALLENGE).await.0, "http://h.com/robots.txt");
    }
    let origin = frontier.explain("http://h.com/").await.unwrap().origin.unwrap();
    assert!(
        matches!(origin.robots, RobotsState::Embargoed(_))
            && origin.last_answer.unwrap().1.contains("challenge")
    );
}

#[tokio::test(start_paused = true)]
async fn twenty_refusals_in_a_row_slow_the_host_until_a_page_succeeds() {
    let frontier = with_pages(500).await;
    let scattered = [&[403; 19][..], &[404], &[402; 19], &[200]].concat();
    assert_eq!(waits(&frontier, &scattered, &[]).await, [0; 40]);
    let slowed = waits(&frontier, &[403; 100], &[]).await;
    assert_eq!([19, 20, 30, 40, 99].map(|request| slowed[request]), [0, 1, 2, 4, 60]);
    assert_eq!(frontier.host("h.com").await.unwrap().unwrap().hold, Some(Hold::Refusals));
    assert_eq!(waits(&frontier, &[404, 200, 403, 403], &[]).await, [60, 60, 0, 0]);
    assert_eq!(frontier.stats().urls.done, 144);
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_request_goes_again_at_the_next_turn_and_costs_no_try() {
    let frontier = start(builder().delay(3 * SECOND).max_tries(1), &["http://h.com/"]).await;
    rules(&frontier, "").await;
    page(&frontier).await.finish(Reply::interrupted("closed"), NO_LINKS).await.unwrap();
    assert_eq!(answer(&frontier, 200, &[]).await, ("http://h.com/".into(), 3));
}

#[tokio::test(start_paused = true)]
async fn retry_after_binds_on_every_redirect_and_error_in_any_form() {
    let date = ("date", "Sun, 06 Nov 1994 08:49:00 GMT");
    for (status, value, wait) in [
        (302, "30", 30),
        (403, "30", 30),
        (404, "30", 30),
        (500, "30", 30),
        (429, "Sun, 06 Nov 1994 08:49:30 +0000", 30),
        (429, "Sun, 06 Nov 1994 09:49:30 +0100", 30),
        (503, "Mon, 6 Nov 1994 08:49:30 UTC", 30),
        (200, "30", 0),
    ] {
        let frontier = with_pages(2).await;
        assert_eq!(
            waits(&frontier, &[status; 2], &[("retry-after", value), date]).await,
            [0, wait],
            "{status} {value}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn the_target_of_a_redirect_waits_for_its_retry_after_on_another_host_too() {
    let frontier = with_pages(1).await;
    let lease = page(&frontier).await;
    let moved = reply(lease.url(), 302, &[("location", "http://other.com/"), ("retry-after", "30")]);
    let target = lease.redirect(&moved);
    lease.finish(moved, target).await.unwrap();
    assert!((29..=30).contains(&next(&frontier).await.1));
}

#[tokio::test(start_paused = true)]
async fn a_408_is_tried_again_and_for_robots_txt_permits_nothing() {
    let frontier = start(builder(), &["http://h.com/"]).await;
    answer(&frontier, 408, &[]).await;
    assert_eq!(answer(&frontier, 404, &[]).await, ("http://h.com/robots.txt".into(), 5));
    answer(&frontier, 408, &[]).await;
    assert_eq!(answer(&frontier, 200, &[]).await, ("http://h.com/".into(), 1));
}

#[tokio::test(start_paused = true)]
async fn only_the_validators_of_the_page_itself_are_sent_on_a_revisit() {
    let frontier = start(builder().revisit_after(SECOND), &["http://h.com/"]).await;
    rules(&frontier, "").await;
    let mut sent = Vec::new();
    for status in [200, 404, 301, 200, 500, 304, 200] {
        let lease = page(&frontier).await;
        sent.push(!lease.conditional_headers().is_empty());
        let reply = reply(lease.url(), status, &[("etag", "v1")]);
        lease.finish(reply, NO_LINKS).await.unwrap();
    }
    assert_eq!(sent, [false, true, false, false, true, true, true]);
}
