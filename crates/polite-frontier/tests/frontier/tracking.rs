//! Tracked requests, and the notices that are saved for them.

use std::error::Error as _;

use futures::StreamExt;
use polite_frontier::{Frontier, Lease, Reason, Refusal, Request, Survey};

use crate::script::{builder, reply};

/// Crawls to the end, with `/no` disallowed and `/hop` leading to `/a`. Returns each request's data and its end.
async fn account(frontier: &Frontier, acknowledges: bool) -> Vec<(String, String)> {
    frontier.seal();
    let (mut leases, mut notices, mut ends) = (frontier.leases(), frontier.saved_notices(), Vec::new());
    loop {
        tokio::select! {
            biased;
            Some(saved) = notices.next() => {
                let twin = saved.duplicate_of().map(|url| format!(" as {url}")).unwrap_or_default();
                ends.push((String::from_utf8(saved.notice().data.clone()).unwrap(), format!("{}{twin}", saved.notice().reason)));
                if acknowledges {
                    saved.acknowledge().await.unwrap();
                }
            }
            lease = leases.next() => match lease.map(Result::unwrap) {
                None => break,
                Some(Lease::Robots(lease)) => {
                    let rules = reply(lease.url(), 200, &[]).body("User-agent: *\nDisallow: /no\nClean-param: s");
                    lease.finish(rules).await.unwrap();
                }
                Some(Lease::Page(lease)) => {
                    let reply = reply(lease.url(), if lease.url().path() == "/hop" { 302 } else { 200 }, &[("location", "/a")]);
                    let target = lease.redirect(&reply);
                    ends.extend(target.is_none().then(|| (String::from_utf8(lease.data().to_vec()).unwrap(), "done".into())));
                    lease.finish(reply, target).await.unwrap();
                }
            },
        }
    }
    ends.sort();
    ends
}

fn requests() -> impl Iterator<Item = Request> {
    let urls = [
        "http://a.com/a",
        "http://a.com/a",
        "http://a.com/no",
        "http://a.com/hop",
        "http://a.com/a?s=1",
        "ftp://b.com/",
    ];
    (0..).zip(urls).map(|(id, url)| Request::new(url).data(id.to_string()).track(id))
}

#[tokio::test(start_paused = true)]
async fn each_tracked_request_has_one_end_however_often_it_is_given() {
    for queue_memory in [0, 1 << 20] {
        let folder = tempfile::tempdir().unwrap();
        let console = Frontier::console().queue_memory(queue_memory).open(&folder).await.unwrap();
        assert_eq!(console.add(requests()).await.unwrap().refused, [(5, Refusal::NotHttp)]);
        let stats = console.close().await.unwrap();
        assert_eq!((stats.saved_notices, stats.hosts), (2, 1));

        let mut runs = Vec::new();
        for _ in 0..2 {
            let frontier = builder().queue_memory(queue_memory).open(&folder).await.unwrap();
            frontier.add(requests()).await.unwrap();
            runs.push(
                account(&frontier, true)
                    .await
                    .into_iter()
                    .map(|(id, end)| format!("{id} {end}"))
                    .collect::<Vec<_>>(),
            );
            assert_eq!(frontier.close().await.unwrap().saved_notices, 0);
        }
        let ends = [
            "0 done",
            "1 already known as http://a.com/a",
            "2 disallowed by line 2 of robots.txt",
            "3 already known as http://a.com/a",
            "4 the same page as another URL, by Clean-param as http://a.com/a",
            "5 the scheme is not http or https",
        ];
        assert_eq!(runs, [&ends[..], &[]]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_notice_comes_again_until_it_is_acknowledged() {
    let frontier = builder().queue_memory(0).in_memory().await.unwrap();
    frontier.add((0..3000).map(|id| Request::new("no url").data(id.to_string()).track(id))).await.unwrap();
    let malformed = Reason::Refused(Refusal::Malformed(url::ParseError::RelativeUrlWithoutBase)).to_string();
    assert_eq!(account(&frontier, false).await, [("0".to_owned(), malformed)]);
    let mut ends = account(&frontier, true).await;
    assert_eq!(ends.len(), 3000);
    ends.dedup();
    assert_eq!((ends.len(), account(&frontier, true).await.len()), (3000, 0));
}

#[tokio::test(start_paused = true)]
async fn reports_go_through_serde_and_errors_have_their_source() {
    let frontier = builder().in_memory().await.unwrap();
    frontier.add(["http://a.com/"]).await.unwrap();
    frontier.pause("a.com", None).await.unwrap();
    let json = serde_json::to_value(frontier.survey().await.unwrap()).unwrap();
    assert_eq!(json["held"][0]["hold"], "operator");
    assert_eq!(serde_json::from_value::<Survey>(json).unwrap().stats, frontier.stats());

    let file = tempfile::NamedTempFile::new().unwrap();
    let error = builder().open(file.path()).await.unwrap_err();
    assert_eq!(
        error.source().unwrap().downcast_ref::<std::io::Error>().unwrap().kind(),
        std::io::ErrorKind::NotADirectory
    );
}
