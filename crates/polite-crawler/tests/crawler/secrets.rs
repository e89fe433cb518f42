//! Where the user's headers and a site's cookies go, and where they do not.

use std::io::Read;

use polite_crawler::{Error, JsonLines, Scope, Warc};

use crate::site::*;

async fn three_sites() -> Site {
    Site::start(|hit| {
        let elsewhere = |host| format!("//{}/", hit.header("Host").replace("a.test", host));
        let body = anchors([elsewhere("b.test"), elsewhere("c.test"), "/next".into()]);
        response(200, &format!("Set-Cookie: session=secret-of-{}\r\n", hit.host), body)
    })
    .await
}

#[tokio::test]
async fn headers_go_only_where_they_are_sent_and_cookies_only_back_to_their_site() {
    let site = three_sites().await;
    let builder = site.crawler(hasty()).scope(Scope::Any).header("X-Key", " secret ").header("accept", "a/b");
    let crawler = seeded(builder.header_for("C.test"), &[site.url("a.test", "/")]).await;
    crawler.add([site.url("listed.test", "/")]).await.unwrap();
    run(&crawler).await;
    assert_eq!(site.hits().len(), 12);
    for hit in site.hits() {
        let is_trusted = ["a.test", "c.test"].contains(&hit.host.as_str());
        assert_eq!(
            (hit.header("X-Key") == "secret", hit.header("Accept") == "a/b"),
            (is_trusted, is_trusted),
            "{hit:?}"
        );
        let cookie =
            if hit.path == "/robots.txt" { String::new() } else { format!("session=secret-of-{}", hit.host) };
        assert_eq!(hit.header("Cookie"), cookie);
    }
}

#[tokio::test]
async fn no_secret_reaches_a_line_an_archive_or_debug_output() {
    let (site, folder) = (three_sites().await, tempfile::tempdir().unwrap());
    let file = folder.path().join("cookies");
    std::fs::write(&file, "a.test\tFALSE\t/\tFALSE\t0\tgiven\tsecret\n").unwrap();
    let builder =
        site.crawler(hasty()).archiving(true).header("X-Key", "secret").header("Cookie", "own=secret");
    let mut written = format!("{builder:?}").replace("may_lack_secrets", "").into_bytes();
    let records = run(&seeded(builder.cookie_file(&file), &[site.url("ann:secret@a.test", "/")]).await).await;
    assert_eq!(site.hits()[1].header("Cookie"), "own=secret; given=secret; session=secret-of-a.test");
    let mut warc = Warc::open(folder.path().join("warc")).unwrap();
    for record in &records {
        warc.write(record).unwrap();
        JsonLines::new(&mut written).bodies(true).write(record).unwrap();
        written.extend(format!("{record:?}").bytes());
    }
    drop(warc);
    let archive = std::fs::read_dir(folder.path().join("warc")).unwrap().next().unwrap().unwrap().path();
    flate2::read::MultiGzDecoder::new(std::fs::File::open(archive).unwrap())
        .read_to_end(&mut written)
        .unwrap();
    let written = String::from_utf8_lossy(&written);
    assert!(
        written.contains("WARC-Type: request") && !written.contains("secret") && !written.contains("Basic"),
        "{written}"
    );
}

#[tokio::test]
async fn a_bad_header_is_refused_without_being_quoted() {
    let site = three_sites().await;
    for (name, value) in [("X-Key", "secret\r\nHost: b"), ("Bearer secret", ""), ("Content-Length", "secret")]
    {
        let opened = site.crawler(hasty()).header(name, value).in_memory().await;
        assert!(matches!(opened, Err(Error::InvalidInput(why)) if !why.contains("secret")));
    }
}
