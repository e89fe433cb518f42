//! The frontier as a stage: nothing that goes in vanishes.

use futures::{StreamExt, stream};
use polite_frontier::{ErrorKind, Frontier, Reason, Refusal, Reply, Request};

use crate::script::*;

#[tokio::test(start_paused = true)]
async fn every_input_comes_out_as_a_lease_or_a_notice_with_its_data() {
    let frontier = start(builder(), &[]).await;
    let notices = frontier.notices();
    let long = format!("http://h.com/{}", "x".repeat(8192));
    let urls = [
        "http://h.com/no",
        "http://h.com/bad",
        "http://h.com/ok",
        "HTTP://h.com:80/%6fk#top",
        "mailto:a@h.com",
        &long,
    ];
    let requests = urls.iter().zip(0..).map(|(url, row)| Ok(Request::new(*url).data([row])));
    stream::iter(requests).forward(frontier.intake()).await.unwrap();
    rules(&frontier, "Disallow: /no").await;
    page(&frontier).await.finish(Reply::refused("private"), NO_LINKS).await.unwrap();
    let lease = page(&frontier).await;
    assert_eq!(lease.data(), [2]);
    let found = reply(lease.url(), 200, &[]);
    lease.finish(found, NO_LINKS).await.unwrap();
    assert!(frontier.leases().next().await.is_none(), "closing the sink seals");
    let fates: Vec<_> = notices.map(|notice| (notice.data[0], notice.reason)).collect().await;
    let [not_http, too_long] = [Refusal::NotHttp, Refusal::TooLong].map(Reason::Refused);
    assert_eq!(
        fates,
        [
            (3, Reason::Duplicate),
            (4, not_http),
            (5, too_long),
            (0, Reason::Denied(2)),
            (1, Reason::Failed("private".into()))
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn a_client_that_follows_redirects_by_itself_is_told_so() {
    let frontier = start(builder(), &["http://h.com/a"]).await;
    rules(&frontier, "").await;
    let elsewhere = reply(&"http://h.com/b".parse().unwrap(), 200, &[]);
    assert_eq!(
        page(&frontier).await.finish(elsewhere, NO_LINKS).await.unwrap_err().kind(),
        ErrorKind::FollowedRedirect
    );
}

#[tokio::test(start_paused = true)]
async fn redirects_cost_no_depth_and_stop_after_ten_hops() {
    let frontier = start(builder(), &["http://h.com/0"]).await;
    rules(&frontier, "").await;
    for hop in 0..=10 {
        let lease = page(&frontier).await;
        assert_eq!((lease.depth(), lease.hops()), (0, hop));
        let moved = reply(lease.url(), 302, &[("location", &(hop + 1).to_string())]);
        let target = lease.redirect(&moved);
        lease.finish(moved, target).await.unwrap();
    }
    assert!(drain(&frontier).await.is_empty());
}

#[tokio::test]
async fn bad_settings_and_a_closed_frontier_are_errors() {
    let header = Frontier::builder("Mozilla/5.0 (compatible; mybot/1.0)");
    for bad in [header, builder().max_rate(f64::NAN), builder().max_tries(0)] {
        assert_eq!(bad.in_memory().await.unwrap_err().kind(), ErrorKind::InvalidInput);
    }
    let frontier = start(builder(), &[]).await;
    frontier.close().await.unwrap();
    assert_eq!(frontier.add(["http://h.com/"]).await.unwrap_err().kind(), ErrorKind::Closed);
}
