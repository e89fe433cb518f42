//! Hosts of so many URLs that their marks are read back a slice at a time, which must not show in what they say or do.

use futures::{StreamExt, TryStreamExt};
use polite_frontier::{Frontier, Request, Selection, UrlState};
use tempfile::TempDir;

use crate::script::*;

const URLS: u64 = 70_000;

fn url(number: u64) -> String {
    format!("http://a.com/{number}")
}

/// A folder with one large host, of which nothing has been read when it is opened.
async fn large_host() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let frontier = builder().memory(1 << 20).open(&folder).await.unwrap();
    frontier.add((0..URLS).map(url)).await.unwrap();
    frontier.close().await.unwrap();
    folder
}

async fn state_of(frontier: &Frontier, number: u64) -> UrlState {
    frontier.explain(&url(number)).await.unwrap().state
}

#[tokio::test]
async fn add_explain_and_list_are_exact() {
    let folder = large_host().await;
    let console = Frontier::console().open(&folder).await.unwrap();
    assert_eq!(
        [state_of(&console, URLS - 1).await, state_of(&console, URLS).await],
        [UrlState::Queued, UrlState::Unknown]
    );
    assert_eq!(console.urls(Selection::default()).count().await as u64, URLS);
    let added = console.add((URLS - 300..URLS + 200).map(url)).await.unwrap();
    assert_eq!((added.new, added.duplicate, added.forwarded), (200, 300, 0));
    assert_eq!(console.close().await.unwrap().urls.queued, URLS + 200);
}

#[tokio::test]
async fn links_that_come_before_their_marks_are_shown_outlive_a_stop_and_are_queued_once() {
    let folder = large_host().await;
    let frontier = builder().open(&folder).await.unwrap();
    rules(&frontier, "").await;
    let lease = page(&frontier).await;
    let (answer, links) = (reply(lease.url(), 200, &[]), (URLS - 50..URLS + 50).map(url));
    lease.finish(answer, links).await.unwrap();
    assert!(frontier.close().await.unwrap().unsorted > 50);

    let console = Frontier::console().open(&folder).await.unwrap();
    for number in URLS - 50..URLS + 50 {
        assert_eq!(state_of(&console, number).await, UrlState::Queued);
    }
    assert_eq!(console.urls(Selection::default()).count().await as u64, URLS + 50);
    console.close().await.unwrap();

    let frontier = builder().open(&folder).await.unwrap();
    assert_eq!(page(&frontier).await.url().as_str(), url(1));
    let stats = frontier.stats();
    assert_eq!((stats.urls.queued, stats.urls.done, stats.unsorted), (URLS + 49, 1, 0));
}

#[tokio::test]
async fn explain_finds_an_entry_far_down_a_lane() {
    let folder = tempfile::tempdir().unwrap();
    let frontier = builder().memory(1 << 20).open(&folder).await.unwrap();
    let later = std::time::SystemTime::now() + 1000 * HOUR;
    frontier.add((0..2 * URLS).map(|number| Request::new(url(number)).not_before(later))).await.unwrap();
    frontier.close().await.unwrap();
    let console = Frontier::console().open(&folder).await.unwrap();
    for number in [0, URLS / 2, 2 * URLS - 1] {
        assert!(console.explain(&url(number)).await.unwrap().time.is_some(), "{number}");
    }
}

#[tokio::test]
async fn one_that_is_forgotten_has_no_url_and_takes_each_as_new() {
    let folder = large_host().await;
    let console = Frontier::console().open(&folder).await.unwrap();
    console.forget("a.com").await.unwrap();
    assert_eq!(console.add((0..500).map(url)).await.unwrap().new, 500);
    console.close().await.unwrap();
    let console = Frontier::console().open(&folder).await.unwrap();
    assert_eq!(console.urls(Selection::default()).try_collect::<Vec<_>>().await.unwrap().len(), 500);
}
