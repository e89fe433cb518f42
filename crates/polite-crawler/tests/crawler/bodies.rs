//! Bodies that break off, or are not what they claim.

use std::time::Duration;

use crate::site::*;

fn cut_short(status: u16, body: &str) -> Answer {
    Answer::Closing(
        format!("HTTP/1.1 {status} X\r\nContent-Type: text/html\r\nContent-Length: 999\r\n\r\n{body}").into(),
    )
}

#[tokio::test]
async fn a_page_that_always_breaks_off_is_kept_marked_and_followed() {
    let site = Site::start(|hit| match hit.path.as_str() {
        "/robots.txt" => cut_short(404, "no"),
        "/" => cut_short(200, "<a href=/gone>"),
        _ => cut_short(410, "gone"),
    })
    .await;
    let records = run(&seeded(site.crawler(hasty().max_tries(2)), &[site.url("a.test", "/")]).await).await;
    assert_eq!(site.paths(), ["/", "/", "/gone"]);
    for (record, status) in records.iter().zip([200, 410]) {
        assert!(
            record.status == Some(status) && record.truncated && error(record).contains("broke off"),
            "{record:?}"
        );
    }
}

#[tokio::test]
async fn a_robots_txt_that_is_cut_short_permits_nothing() {
    let half_a_stream =
        |_: &Hit| response(200, "Content-Encoding: gzip\r\n", &gzip("User-agent: *\nDisallow: /x\n")[..25]);
    for site in [Site::start(|_| cut_short(200, "User-agent: *\n")).await, Site::start(half_a_stream).await] {
        run(&seeded(site.crawler(hasty().max_wait(Duration::ZERO)), &[site.url("a.test", "/")]).await).await;
        assert_eq!((site.hits().len(), site.paths().len()), (1, 0));
    }
}

#[tokio::test]
async fn text_is_decoded_as_a_browser_would_and_binary_is_not() {
    let site = Site::start(|hit| match hit.path.as_str() {
        "/" => html(b"<p>Un caf\xe9 cr\xe8me, s'il vous pla\xeet<a href=/text><a href=/xml><a href=/image>"),
        "/text" => response(200, "Content-Type: text/plain\r\n", "café"),
        "/xml" => {
            response(200, "Content-Type: text/xml\r\n", b"<?xml version='1.0' encoding='koi8-r'?><a>\xd1")
        }
        _ => response(200, "Content-Type: image/gif; charset=utf-8\r\n", b"GIF89a\xff"),
    })
    .await;
    let records = site.crawl(|it| it).await;
    assert!(records[0].text().unwrap().contains("café crème") && records[2].text().unwrap().ends_with('я'));
    assert_eq!((records[1].text().unwrap().as_ref(), records[3].text()), ("café", None));
    assert!(site.hits()[1].header("Accept").starts_with("text/html,"));
}

#[tokio::test]
async fn content_usage_is_that_of_the_longest_path_unless_the_page_states_its_own() {
    let site = Site::start(|hit| match hit.path.as_str() {
        "/robots.txt" => html("User-agent: *\nContent-Usage: train-ai=n\nContent-Usage: /open/ train-ai=y"),
        "/open/own" => response(200, "Content-Usage: search=n\r\n", ""),
        _ => links(["/open/page", "/open/own"]),
    })
    .await;
    let usage: Vec<_> =
        site.crawl(|it| it).await.into_iter().flat_map(|record| record.content_usage).collect();
    assert_eq!(usage, ["train-ai=n", "train-ai=y", "search=n"]);
}

#[tokio::test]
async fn a_page_with_false_codings_has_an_error_and_its_links_are_followed() {
    let site = Site::start(|hit| match hit.path.as_str() {
        "/" => response(200, "Content-Encoding: gzip, gzip\r\n", "<a href=/next>"),
        _ => html(""),
    })
    .await;
    assert!(error(&site.crawl(|it| it).await[0]).contains("not valid gzip"));
    assert_eq!(site.paths(), ["/", "/next"]);
}

#[tokio::test]
async fn slow_work_on_one_body_holds_up_no_other_host_even_on_one_thread() {
    let site = Site::start(|hit| links((hit.path == "/slow").then_some("/next"))).await;
    let (release, released) = std::sync::mpsc::channel::<()>();
    let released = std::sync::Mutex::new(released);
    let stall = move |_: &_, _: &_| {
        released.lock().unwrap().recv_timeout(Duration::from_secs(30)).ok().map(|()| Default::default())
    };
    let crawler = seeded(site.crawler(hasty()).on_link(stall), &[site.url("a.test", "/slow")]).await;
    let meanwhile = async {
        while site.paths().is_empty() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        crawler.seed([site.url("b.test", "/other")]).await.unwrap();
        while crawler.frontier().stats().urls.done == 0 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        release.send(()).unwrap();
    };
    tokio::join!(run(&crawler), meanwhile);
    assert_eq!(site.paths(), ["/slow", "/other", "/next"]);
}
