//! State folders: those that are refused, and one of each released format.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use polite_frontier::{ErrorKind, Frontier, Hold, Request, UrlState};

use crate::script::*;

pub(crate) fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let entries = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    entries
        .flat_map(
            |path| {
                if path.is_dir() { files(&path) } else { [(path.clone(), fs::read(path).unwrap())].into() }
            },
        )
        .collect()
}

pub(crate) fn copy(from: &Path, to: &Path) {
    for (path, bytes) in files(from) {
        let target = to.join(path.strip_prefix(from).unwrap());
        fs::create_dir_all(target.parent().unwrap()).and_then(|()| fs::write(target, bytes)).unwrap();
    }
}

#[tokio::test]
async fn a_folder_that_is_locked_foreign_or_newer_is_refused_and_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let refuses = async |kind| {
        let before = files(folder.path());
        assert_eq!(builder().open(&folder).await.unwrap_err().kind(), kind);
        assert!(files(folder.path()) == before);
    };
    assert_eq!(builder().create(false).open(&folder).await.unwrap_err().kind(), ErrorKind::NotFound);
    let holder = builder().open(&folder).await.unwrap();
    refuses(ErrorKind::InUse).await;
    holder.close().await.unwrap();
    let marker = folder.path().join("FORMAT");
    for (text, kind) in [
        ("polite-frontier 99\n", ErrorKind::NewerFormat),
        ("A4\n", ErrorKind::Foreign),
        ("", ErrorKind::Foreign),
    ] {
        fs::write(&marker, text).unwrap();
        refuses(kind).await;
    }
    assert_eq!(builder().open(marker.join("under-a-file")).await.unwrap_err().kind(), ErrorKind::Storage);
    fs::remove_file(&marker).unwrap();
    refuses(ErrorKind::Foreign).await;
}

/// A crawl with every kind of record, some checkpointed and some only in the journal.
async fn write_sample(folder: &Path) {
    let frontier = builder().max_tries(1).queue_memory(0).open(folder).await.unwrap();
    frontier.add_note(b"a note").await.unwrap();
    frontier.add(["http://a.com/done", "http://a.com/denied", "http://a.com/failed"]).await.unwrap();
    rules(&frontier, "Disallow: /denied\nCrawl-delay: 0.001").await;
    answer(&frontier, 200, &[("etag", "v1")]).await;
    answer(&frontier, 500, &[]).await;
    frontier
        .add((0..50).map(|page| Request::new(format!("https://b.com/{page}")).data([page]).depth(3)))
        .await
        .unwrap();
    frontier.close().await.unwrap();
    let frontier = builder().open(folder).await.unwrap();
    frontier.pause("a.com", None).await.unwrap();
    let later =
        Request::new("http://c.com:81/later").not_before(UNIX_EPOCH + Duration::from_secs(7_000_000_000));
    frontier.add([later, Request::new("https://b.com/50").priority(1).data([50]).depth(3)]).await.unwrap();
    frontier.close().await.unwrap();
}

async fn check_sample(folder: &Path) {
    let console = Frontier::console().create(false).open(folder).await.unwrap();
    assert_eq!((console.agent().name(), &console.notes(0)[0][..]), ("mybot", &b"a note"[..]));
    let urls = console.close().await.unwrap().urls;
    assert_eq!([urls.queued, urls.done, urls.denied, urls.failed], [52, 1, 1, 1]);

    let frontier = builder().max_wait(HOUR).revisit_after(Duration::ZERO).open(folder).await.unwrap();
    let explain = async |url| frontier.explain(url).await.unwrap();
    let (done, denied, failed) = (
        explain("http://a.com/done").await,
        explain("http://a.com/denied").await,
        explain("http://a.com/failed").await,
    );
    assert_eq!(
        (done.state, done.status, done.host.unwrap().hold),
        (UrlState::Done, Some(200), Some(Hold::Operator))
    );
    assert_eq!((denied.state, denied.verdict.unwrap().line()), (UrlState::Denied, Some(2)));
    assert_eq!((failed.state, failed.failure.as_deref()), (UrlState::Failed, Some("HTTP 500")));
    assert_eq!(explain("http://c.com:81/later").await.host.unwrap().hold, Some(Hold::NotBefore));
    assert_eq!(
        frontier
            .add(
                ["http://a.com/done", "https://b.com/7", "https://b.com/50"]
                    .map(|url| Request::new(url).depth(3))
            )
            .await
            .unwrap()
            .duplicate,
        3
    );
    rules(&frontier, "").await;
    for number in [50].into_iter().chain(0..50) {
        let lease = page(&frontier).await;
        assert_eq!(
            (lease.url().path(), lease.data(), lease.depth()),
            (format!("/{number}").as_str(), &[number][..], 3)
        );
        lease.finish(polite_frontier::Reply::refused("only looking"), NO_LINKS).await.unwrap();
    }
}

/// `KEEP=FOLDER` saves the sample, as the fixture of a new format.
#[tokio::test]
async fn a_new_folder_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    write_sample(folder.path()).await;
    std::env::var_os("KEEP").inspect(|target| copy(folder.path(), target.as_ref()));
    check_sample(folder.path()).await;
}

#[tokio::test]
async fn a_folder_of_format_1_or_3_opens_whole() {
    for name in ["format-1", "format-3"] {
        let folder = tempfile::tempdir().unwrap();
        copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name), folder.path());
        check_sample(folder.path()).await;
    }
}

#[tokio::test(start_paused = true)]
async fn urls_that_were_about_to_fail_with_their_host_are_fetched_when_they_are_retried_or_added_again() {
    let urls = || (0..5000).map(|page| format!("http://h.com/{page}"));
    for is_added_again in [false, true] {
        let folder = tempfile::tempdir().unwrap();
        let frontier = builder().open(&folder).await.unwrap();
        frontier.add(urls()).await.unwrap();
        for _ in 0..3 {
            finish(next(&frontier).await.0, polite_frontier::Reply::failed("refused")).await;
        }
        // One poll fails only some of them.
        futures::FutureExt::now_or_never(futures::StreamExt::next(&mut frontier.leases()));
        assert!((1..5000).contains(&frontier.close().await.unwrap().urls.failed));

        let frontier = builder().open(&folder).await.unwrap();
        if is_added_again {
            frontier.add(urls()).await.unwrap();
        } else {
            frontier.retry_failed().await.unwrap();
        }
        rules(&frontier, "Disallow: /").await;
        drain(&frontier).await;
        let urls = frontier.close().await.unwrap().urls;
        assert_eq!((urls.failed, urls.denied), (0, 5000));
    }
}

#[cfg(unix)]
#[tokio::test]
async fn only_its_owner_can_enter_a_new_state() {
    use std::os::unix::fs::PermissionsExt;

    let parent = tempfile::tempdir().unwrap();
    std::fs::create_dir(parent.path().join("empty")).unwrap();
    for folder in ["empty", "new/state"].map(|name| parent.path().join(name)) {
        builder().open(&folder).await.unwrap().close().await.unwrap();
        assert_eq!(folder.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    }
}
