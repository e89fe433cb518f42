//! The blocklist, declared purposes and the settings of sites.

use std::fs;

use polite_frontier::robots_policy::Purpose;
use polite_frontier::{DelaySource, NoTurn, UrlState};
use tokio::time::sleep;

use crate::script::{SECOND, answer, builder, drain, rules, start, within};

#[tokio::test(start_paused = true)]
async fn nothing_goes_to_a_blocked_host_until_it_is_taken_off_the_list() {
    let list = tempfile::NamedTempFile::new().unwrap();
    fs::write(&list, "b.com").unwrap();
    let frontier = start(builder().blocklist(&list), &["http://a.com/", "http://www.b.com/"]).await;
    assert_eq!(
        answer(&frontier, 301, &[("location", "http://b.com/robots.txt")]).await.0,
        "http://a.com/robots.txt"
    );
    assert!(within(&frontier, 5 * SECOND).await.is_none());
    assert!(frontier.explain("http://a.com/").await.unwrap().failure.unwrap().contains("blocklist"));
    assert!(matches!(frontier.turn("http://b.com/x").next_lease().await, Err(NoTurn::Blocked)));

    frontier.add(["http://c.com/open", "http://c.com/shut/1", "http://d.com/"]).await.unwrap();
    fs::write(&list, "c.com/shut\nd.com").unwrap();
    sleep(2 * SECOND).await;
    let mut fetched = drain(&frontier).await;
    fetched.sort();
    assert_eq!(fetched, ["http://c.com/open", "http://www.b.com/"]);

    // A list that has gone missing lifts nothing.
    drop(list);
    sleep(2 * SECOND).await;
    assert!(drain(&frontier).await.is_empty());
}

#[tokio::test]
async fn the_blocklist_and_the_purposes_hold_until_they_are_dropped() {
    let (list, folder) = (tempfile::NamedTempFile::new().unwrap(), tempfile::tempdir().unwrap());
    fs::write(&list, "b.com").unwrap();
    builder()
        .blocklist(&list)
        .purposes([Purpose::AiTrain])
        .open(&folder)
        .await
        .unwrap()
        .close()
        .await
        .unwrap();

    let frontier = builder().open(&folder).await.unwrap();
    frontier.add(["http://a.com/", "http://b.com/"]).await.unwrap();
    rules(&frontier, "Content-Signal: ai-train=no").await;
    assert!(drain(&frontier).await.is_empty());
    let explained = frontier.explain("http://a.com/").await.unwrap();
    assert_eq!((explained.state, explained.verdict.unwrap().line()), (UrlState::Denied, Some(2)));
    frontier.close().await.unwrap();

    let frontier = builder().no_blocklist().purposes([]).open(&folder).await.unwrap();
    frontier.add(["http://a.com/"]).await.unwrap();
    assert_eq!(drain(&frontier).await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn the_most_specific_site_sets_the_delay_unless_robots_txt_asks_for_more() {
    let sites = builder()
        .delay(9 * SECOND)
        .site_delay("A.com", 5 * SECOND)
        .site_delay("shop.a.com", 2 * SECOND)
        .site_max_pages("a.com", 1);
    for (host, lines, expected) in [
        ("www.a.com", "", (5, DelaySource::Site, 1)),
        ("x.shop.a.com", "", (2, DelaySource::Site, 1)),
        ("shop.a.com", "Crawl-delay: 3", (3, DelaySource::Robots(2), 1)),
        ("nota.com", "", (9, DelaySource::Own, 2)),
    ] {
        let frontier =
            start(sites.clone(), &[&format!("http://{host}/1"), &format!("http://{host}/2")]).await;
        rules(&frontier, lines).await;
        let (pages, report) = (drain(&frontier).await.len(), frontier.host(host).await.unwrap().unwrap());
        assert_eq!((report.delay.as_secs(), report.delay_source, pages), expected, "{host}");
    }
}
