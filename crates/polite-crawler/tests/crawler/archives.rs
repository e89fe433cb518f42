//! Archives that replay: requisites, and revisits that refer to their pages.

use std::io::Read;
use std::time::Duration;

use polite_crawler::{Kind, Warc};

use crate::site::*;

#[tokio::test]
async fn requisites_cost_no_depth_may_lie_anywhere_and_widen_no_scope() {
    let site = Site::start(|hit| {
        let cdn = format!("//{}", hit.header("Host").replace("a.test", "cdn.test"));
        match (hit.host.as_str(), hit.path.as_str()) {
            ("cdn.test", "/robots.txt") => html("User-agent: *\nDisallow: /closed\nSitemap: /map"),
            (_, "/") => html(format!(
                "<meta name=robots content=nofollow><link rel=stylesheet href={cdn}/css/a><img src={cdn}/page srcset='/moved 2x'>\
                 <img src={cdn}/closed><img src=/excluded><img src=http://10.0.0.1/private><a href=/deeper>"
            )),
            (_, "/css/a") => response(200, "Content-Type: text/css\r\n", "@import 'b';"),
            (_, "/css/b") => response(200, "Content-Type: text/css\r\n", "@font-face { src: url(../font) }"),
            (_, "/moved") => redirect(&format!("{cdn}/image"), ""),
            (_, "/page") => html("<a href=/no><img src=/no>"),
            _ => response(200, "", ""),
        }
    })
    .await;
    let records = site.crawl(|it| it.requisites(true).max_depth(0).exclude("excluded")).await;
    let mut paths = site.paths();
    paths.sort();
    assert_eq!(paths, ["/", "/css/a", "/css/b", "/font", "/image", "/moved", "/page"]);
    assert!(records[1..].iter().all(|record| record.kind == Kind::Requisite && record.depth == 0));
    assert!(error(record(&records, "/private")).contains("not a public address"));
}

#[tokio::test]
async fn a_304_is_asked_for_only_once_the_page_is_archived_and_refers_to_that_record() {
    let site = Site::start(|hit| match hit.header("If-None-Match") {
        "" => response(200, "ETag: v1\r\n", "page"),
        _ => response(304, "", ""),
    })
    .await;
    let (folder, mut statuses) = (tempfile::tempdir().unwrap(), Vec::new());
    let mut warc = Warc::open(folder.path().join("warc")).unwrap();
    for (is_archiving, pages) in [(false, 1), (true, 3)] {
        let builder = site.crawler(hasty().revisit_after(Duration::from_millis(5))).max_pages(pages);
        let crawler = builder.archiving(is_archiving).open(folder.path().join("state")).await.unwrap();
        crawler.seed([site.url("a.test", "/")]).await.unwrap();
        let records = run(&crawler).await;
        records.iter().filter(|_| is_archiving).for_each(|record| warc.write(record).unwrap());
        statuses.extend(records.iter().flat_map(|record| record.status));
        crawler.frontier().close().await.unwrap();
    }
    assert_eq!(statuses, [200, 200, 304, 304]);
    assert_eq!(site.hits().last().unwrap().header("Accept-Encoding"), "gzip, br");
    drop(warc);
    let (file, mut text) =
        (std::fs::read_dir(folder.path().join("warc")).unwrap().next().unwrap(), String::new());
    flate2::read::MultiGzDecoder::new(std::fs::File::open(file.unwrap().path()).unwrap())
        .read_to_string(&mut text)
        .unwrap();
    let of_type = |kind: &str| {
        text.split("WARC/1.1\r\n").filter(|it| it.contains(&format!("WARC-Type: {kind}"))).collect::<Vec<_>>()
    };
    let field = |record: &str, name: &str| {
        record.lines().find_map(|line| line.strip_prefix(name)).unwrap().to_owned()
    };
    let (page, revisits) = (of_type("response")[0], of_type("revisit"));
    assert_eq!(revisits.len(), 2);
    for revisit in revisits {
        assert_eq!(field(revisit, "WARC-Payload-Digest"), field(page, "WARC-Payload-Digest"));
        assert_eq!(field(revisit, "WARC-Refers-To-Date"), field(page, "WARC-Date"));
        assert_eq!(field(revisit, "Content-Length"), ": 0");
    }
}
