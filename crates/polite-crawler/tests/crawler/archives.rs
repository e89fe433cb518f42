//! Archives that replay: requisites, and revisits that refer to their pages.

use std::io::Read;
use std::time::Duration;

use polite_crawler::{Kind, Warc};

use crate::site::*;

/// The text of the one file in a folder.
fn archive(folder: &std::path::Path) -> String {
    let (file, mut text) = (std::fs::read_dir(folder).unwrap().next().unwrap().unwrap(), String::new());
    flate2::read::MultiGzDecoder::new(std::fs::File::open(file.path()).unwrap())
        .read_to_string(&mut text)
        .unwrap();
    text
}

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
    let text = archive(&folder.path().join("warc"));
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

#[tokio::test]
async fn frames_are_requisites_and_count_as_pages_only_where_a_link_would() {
    let site = Site::start(|hit| match hit.path.as_str() {
        "/" => html("<iframe src=/frame></iframe><iframe srcdoc='<img src=/inline><a href=/told>'></iframe>"),
        "/frame" => html("<img src=/image><frame src=/inner><a href=/beyond>"),
        "/inner" => html("<meta http-equiv=refresh content='0;/moved'>"),
        _ => html(""),
    })
    .await;
    let loaded = ["/", "/frame", "/image", "/inline", "/inner", "/moved"];
    for (depth, linked) in [(0, &[][..]), (1, &["/told"]), (2, &["/beyond", "/told"])] {
        let records = site.crawl(|it| it.requisites(true).max_depth(depth)).await;
        let mut paths: Vec<_> =
            records.iter().map(|record| &record.url[record.url.rfind('/').unwrap()..]).collect();
        let mut expected = [&loaded[..], linked].concat();
        paths.sort();
        expected.sort();
        assert_eq!(paths, expected, "at depth {depth}");
    }
}

#[tokio::test]
async fn a_frame_that_holds_new_frames_for_ever_ends() {
    let site = Site::start(|hit| html(format!("<iframe src={}x>", hit.path))).await;
    assert_eq!(site.crawl(|it| it.requisites(true).max_depth(0)).await.len(), 11);
}

#[tokio::test]
async fn a_requisite_has_the_referer_that_a_browser_would_send() {
    let site = Site::start(|hit| {
        let cdn = format!("//{}", hit.header("Host").replace("a.test", "cdn.test"));
        match hit.path.as_str() {
            "/" => links(["/page?q", "/shy"]),
            "/page?q" => html(format!(
                "<img src=/own><img src={cdn}/other><img src=/hop><link rel=stylesheet href=/css>\
                 <img src=/unnamed referrerpolicy=no-referrer><meta name=referrer content=origin><img src=/late>"
            )),
            "/shy" => response(200, "Content-Type: text/html\r\nReferrer-Policy: same-origin\r\n", format!("<img src={cdn}/none>")),
            "/hop" => redirect("/hopped", ""),
            "/css" => response(200, "Content-Type: text/css\r\n", "p { background: url(/font) }"),
            _ => response(200, "", ""),
        }
    })
    .await;
    site.crawl(|it| it.requisites(true)).await;
    for (path, referer) in [
        ("/own", Some("/page?q")),
        ("/other", Some("/")),
        ("/hopped", Some("/page?q")),
        ("/font", Some("/css")),
        ("/late", Some("/")),
        ("/unnamed", None),
        ("/none", None),
        ("/shy", None),
    ] {
        let hit = site.hits().into_iter().find(|hit| hit.path == path).unwrap();
        assert_eq!(
            hit.header("Referer"),
            referer.map(|it| site.url("a.test", it)).unwrap_or_default(),
            "{path}"
        );
    }
}

#[tokio::test]
async fn a_body_that_runs_out_of_time_is_archived_as_that() {
    let site = Site::start(|hit| match hit.path.as_str() {
        "/" => Answer::Bytes("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nstart".into()),
        _ => html(""),
    })
    .await;
    let builder = site.crawler(hasty().max_tries(1)).timeout(Duration::from_secs(1));
    let folder = tempfile::tempdir().unwrap();
    Warc::open(&folder)
        .unwrap()
        .write(&run(&seeded(builder, &[site.url("a.test", "/")]).await).await[0])
        .unwrap();
    assert!(archive(folder.path()).contains("WARC-Truncated: time\r\n"));
}
