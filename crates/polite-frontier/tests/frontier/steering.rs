//! Changing and listing what is queued.

use std::time::{Duration, SystemTime};

use futures::{StreamExt, TryStreamExt};
use polite_frontier::{Frontier, Request, Selection, UrlState};
use tokio::time::Instant;

use crate::script::{HOUR, NO_LINKS, SECOND, answer, builder, drain, page, reply, rules, start};

fn url(number: usize) -> String {
    format!("http://a.com/{number}")
}

async fn listed(frontier: &Frontier, selection: Selection) -> Vec<String> {
    let mut urls: Vec<_> = frontier.urls(selection).map_ok(|report| report.url).try_collect().await.unwrap();
    urls.sort();
    urls
}

#[tokio::test(start_paused = true)]
async fn a_queued_url_takes_a_better_priority_and_depth_and_keeps_its_data_even_over_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let frontier = builder().queue_memory(0).open(&folder).await.unwrap();
    frontier.add((0..5000).map(|number| Request::new(url(number)).depth(5).data("first"))).await.unwrap();
    let again = [(4000, 3, 9), (3000, 7, 2), (1, -1, 1), (4000, 1, 9)];
    let again = again.map(|(number, priority, depth)| {
        Request::new(url(number)).priority(priority).depth(depth).data("second")
    });
    assert_eq!(frontier.add(again).await.unwrap().duplicate, 4);
    frontier.close().await.unwrap();

    let frontier = builder().queue_memory(0).open(&folder).await.unwrap();
    rules(&frontier, "").await;
    for (number, priority, depth) in [(3000, 7, 2), (4000, 3, 5), (0, 0, 5), (1, 0, 1), (2, 0, 5)] {
        let lease = page(&frontier).await;
        assert_eq!(
            (lease.url().to_string(), lease.priority(), lease.depth(), lease.data()),
            (url(number), priority, depth, &b"first"[..])
        );
        let reply = reply(lease.url(), 200, &[]);
        lease.finish(reply, NO_LINKS).await.unwrap();
    }
    assert_eq!(drain(&frontier).await.len(), 4995);
}

#[tokio::test(start_paused = true)]
async fn an_exclusion_costs_no_turn_and_lifting_it_brings_each_url_back_as_it_was() {
    let frontier = builder().delay(SECOND).queue_memory(0).in_memory().await.unwrap();
    frontier.add((0..3000).map(url)).await.unwrap();
    frontier
        .add([Request::new("http://a.com/later").not_before(SystemTime::now() + 10 * HOUR)])
        .await
        .unwrap();
    frontier.exclude(1, |queued| !queued.url().ends_with("000")).await.unwrap();
    let urls = frontier.stats().urls;
    assert_eq!((urls.queued, urls.set_aside, urls.failed), (2, 2999, 0));
    assert!(frontier.explain(&url(1)).await.unwrap().is_excluded);

    frontier.add(["http://a.com/added-since"]).await.unwrap();
    let started = Instant::now();
    assert_eq!(drain(&frontier).await, [url(1000), url(2000)]);
    assert_eq!(started.elapsed().as_secs(), 2);

    frontier.exclude(0, |_| false).await.unwrap();
    assert_eq!(frontier.stats().urls.set_aside, 0);
    let pages = drain(&frontier).await;
    assert_eq!((pages.len(), &*pages[0], &*pages[2999]), (3000, &*url(0), "http://a.com/later"));
    assert!(started.elapsed() > 9 * HOUR);
}

#[tokio::test(start_paused = true)]
async fn a_console_applies_an_exclusion_and_does_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let frontier = builder().queue_memory(0).open(&folder).await.unwrap();
    frontier.add((0..2000).map(url)).await.unwrap();
    rules(&frontier, "Disallow: /").await;
    frontier.close().await.unwrap();
    let console = Frontier::console().open(&folder).await.unwrap();
    console.exclude(1, |queued| queued.url().ends_with('7')).await.unwrap();
    console.close().await.unwrap();
    let stats = Frontier::console().open(&folder).await.unwrap().stats();
    assert_eq!((stats.urls.queued, stats.urls.set_aside, stats.saved_notices), (1800, 200, 200));
}

#[tokio::test(start_paused = true)]
async fn every_url_is_listed_once_while_the_crawl_moves_them() {
    let frontier = builder().queue_memory(0).in_memory().await.unwrap();
    let mut all: Vec<_> =
        (0..6000).map(url).chain((0..600).map(|host| format!("https://h{host}.com/"))).collect();
    frontier.add(&all).await.unwrap();
    all.sort();
    let mut urls = frontier.urls(Selection::default()).map(|report| report.unwrap().url);
    let mut seen: Vec<_> = urls.by_ref().take(10).collect().await;
    drain(&frontier).await;
    seen.extend(urls.collect::<Vec<_>>().await);
    seen.sort();
    assert_eq!(seen, all);

    frontier.add([Request::new(url(5)).again()]).await.unwrap();
    assert_eq!(listed(&frontier, Selection::default()).await, all);
    assert_eq!(listed(&frontier, Selection::default().state(UrlState::Queued)).await, [url(5)]);
    assert_eq!(listed(&frontier, Selection::default().host("A.com").state(UrlState::Done)).await.len(), 5999);
    assert_eq!(frontier.hosts().try_collect::<Vec<_>>().await.unwrap().len(), 601);
}

#[tokio::test(start_paused = true)]
async fn the_time_left_counts_the_cap_on_the_rate_and_leaves_out_an_embargoed_host() {
    let frontier = start(builder().max_rate(0.5), &["http://down.com/1", "http://down.com/2"]).await;
    answer(&frontier, 500, &[]).await;
    frontier.add((0..101).map(|host| format!("http://h{host}.com/"))).await.unwrap();
    assert_eq!(frontier.stats().time_left, Duration::from_secs(200));
}

#[tokio::test(start_paused = true)]
async fn a_crawl_stays_for_a_paused_host_as_long_as_it_would_wait() {
    let frontier = start(builder().max_wait(HOUR), &["http://a.test/"]).await;
    frontier.pause("a.test", None).await.unwrap();
    let began = tokio::time::Instant::now();
    assert!(drain(&frontier).await.is_empty());
    assert_eq!(began.elapsed().as_secs(), HOUR.as_secs());

    frontier.pause("a.test", None).await.unwrap();
    let resume = async {
        tokio::time::sleep(HOUR / 2).await;
        frontier.resume("a.test").await.unwrap();
    };
    assert_eq!(tokio::join!(drain(&frontier), resume).0, ["http://a.test/"]);
    assert_eq!(began.elapsed().as_secs(), HOUR.as_secs() * 3 / 2);
}
