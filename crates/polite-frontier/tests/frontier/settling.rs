//! Leases that last longer, and pages that are settled after their requests have ended.

use futures::FutureExt;
use polite_frontier::{Frontier, Unsettled, UrlState};
use tokio::time::sleep;

use crate::script::{NO_LINKS, SECOND, builder, drain, page, reply, rules, start};

async fn end_request(frontier: &Frontier) -> Unsettled {
    let lease = page(frontier).await;
    let ok = reply(lease.url(), 200, &[]);
    lease.end_request(ok).unwrap().unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_host_goes_on_while_its_pages_are_settled_in_any_order() {
    let frontier = start(builder(), &["http://a.com/1", "http://a.com/2"]).await;
    rules(&frontier, "").await;
    let (first, second) = (end_request(&frontier).await, end_request(&frontier).await);
    second.settle(["http://a.com/3"]).await.unwrap();
    assert_eq!(frontier.explain("http://a.com/1").await.unwrap().state, UrlState::Queued);
    first.settle(NO_LINKS).await.unwrap();
    assert_eq!(drain(&frontier).await, ["http://a.com/3"]);
    assert_eq!(frontier.stats().urls.done, 3);
}

#[tokio::test(start_paused = true)]
async fn only_a_page_that_was_not_settled_comes_again_after_a_restart() {
    let folder = tempfile::tempdir().unwrap();
    let frontier = builder().queue_memory(0).open(&folder).await.unwrap();
    frontier.add(["http://a.com/1", "http://a.com/2"]).await.unwrap();
    rules(&frontier, "").await;
    let (_first, second) = (end_request(&frontier).await, end_request(&frontier).await);
    frontier.add(["http://a.com/3"]).await.unwrap();
    second.settle(NO_LINKS).await.unwrap();
    frontier.close().await.unwrap();
    let mut fetched = drain(&builder().open(&folder).await.unwrap()).await;
    fetched.sort();
    assert_eq!(fetched, ["http://a.com/1", "http://a.com/3"]);
}

#[tokio::test(start_paused = true)]
async fn a_page_that_is_dropped_unsettled_uses_up_its_tries() {
    let frontier = start(builder().max_tries(2), &["http://a.com/"]).await;
    rules(&frontier, "").await;
    end_request(&frontier).await.release().await.unwrap();
    drop(end_request(&frontier).await);
    drop(end_request(&frontier).await);
    assert_eq!(frontier.explain("http://a.com/").await.unwrap().state, UrlState::Failed);
}

#[tokio::test(start_paused = true)]
async fn a_renewed_lease_lasts_and_a_late_finish_says_so() {
    let frontier = start(builder().lease_time(10 * SECOND), &["http://a.com/1", "http://a.com/2"]).await;
    rules(&frontier, "").await;
    for (renewal, is_late) in [(60, false), (20, true)] {
        let lease = page(&frontier).await;
        assert!(lease.renew(renewal * SECOND));
        sleep(30 * SECOND).await;
        assert_eq!(lease.expired().now_or_never().is_some(), is_late);
        assert_eq!(lease.renew(SECOND), !is_late);
        let ok = reply(lease.url(), 200, &[]);
        assert_eq!(lease.finish(ok, NO_LINKS).is_late(), is_late);
    }
    assert_eq!(drain(&frontier).await, ["http://a.com/2"]);
}

#[tokio::test(start_paused = true)]
async fn an_unsettled_page_folds_its_twins_but_never_itself() {
    let frontier = start(builder(), &["http://a.com/a?s=1", "http://a.com/a?s=2", "http://a.com/b"]).await;
    rules(&frontier, "Clean-param: s").await;
    let (first, second) = (end_request(&frontier).await, end_request(&frontier).await);
    assert_eq!(frontier.explain("http://a.com/a?s=2").await.unwrap().state, UrlState::Folded);
    second.settle(NO_LINKS).await.unwrap();
    first.release().await.unwrap();
    assert_eq!(drain(&frontier).await, ["http://a.com/a?s=1"]);
}
