//! Redirects that lead back, loop, or are spelt oddly.

use crate::site::*;

const SET: &str = "Set-Cookie: seen=1\r\n";

#[tokio::test]
async fn a_redirect_that_sets_a_cookie_and_leads_back_is_followed_only_if_cookies_are_kept() {
    let script = |hit: &Hit| match (hit.path.as_str(), hit.header("Cookie")) {
        ("/robots.txt", _) | (_, "seen=1") => html(""),
        _ => redirect("/", SET),
    };
    let site = Site::start(script).await;
    assert_eq!(record(&site.crawl(|it| it).await, "/").status, Some(200));
    let site = Site::start(script).await;
    assert_eq!(error(record(&site.crawl(|it| it.cookies(false)).await, "/")), "a redirect loop");
    assert_eq!(site.paths(), ["/"]);
}

#[tokio::test]
async fn a_gate_is_passed_again_after_a_restart_has_cost_us_its_cookie() {
    let site = Site::start(|hit| match (hit.path.as_str(), hit.header("Cookie")) {
        ("/robots.txt", _) => html(""),
        ("/gate", cookie) => redirect(cookie.trim_start_matches("back="), SET),
        (_, cookie) if cookie.contains("seen=1") => links(["/a", "/b"]),
        (path, _) => redirect("/gate", &format!("Set-Cookie: back={path}\r\n")),
    })
    .await;
    let folder = tempfile::tempdir().unwrap();
    for pages in [3, 100] {
        let crawler = site.crawler(hasty()).max_pages(pages).open(&folder).await.unwrap();
        crawler.seed([site.url("a.test", "/")]).await.unwrap();
        crawler.frontier().seal();
        run(&crawler).await;
        crawler.frontier().close().await.unwrap();
    }
    assert_eq!(site.paths(), ["/", "/gate", "/", "/a", "/gate", "/a", "/b"]);
}

#[tokio::test]
async fn every_kind_of_loop_gets_an_error_and_few_requests() {
    let site = Site::start(|hit| match hit.path.as_str() {
        "/" => links([
            "/self",
            "/one",
            "/x",
            "/y",
            "/z",
            "/hosts",
            "/t%C3%A9",
            "/same-cookie",
            "/fine",
            "/also-fine",
        ]),
        "/self" => redirect("/self#top", ""),
        "/one" => redirect("/two", ""),
        "/two" => redirect("/one", ""),
        "/x" => redirect("/z", ""),
        "/z" => redirect("/y", ""),
        "/y" => redirect("/x", ""),
        "/hosts" if hit.host == "a.test" => redirect(&format!("//www.{}/hosts", hit.header("Host")), ""),
        "/hosts" => redirect(&format!("//{}/hosts", &hit.header("Host")[4..]), ""),
        "/t%C3%A9" => redirect("/t%c3%a9", ""),
        "/t%c3%a9" => redirect("/t%C3%A9", ""),
        "/same-cookie" => redirect("/same-cookie", SET),
        "/also-fine" => redirect("/fine", ""),
        "/fine" => redirect("/", ""),
        _ => html(""),
    })
    .await;
    let records = site.crawl(|it| it).await;
    let loops = records.iter().filter(|record| error(record) == "a redirect loop");
    let mut paths: Vec<_> = loops.map(|record| record.url.rsplit('/').next().unwrap()).collect();
    paths.sort_unstable();
    assert_eq!(paths, ["hosts", "same-cookie", "self", "t%C3%A9", "two", "y"]);
    assert_eq!(site.paths().len(), 15);
}

#[tokio::test]
async fn a_location_is_sent_as_it_is_spelt_and_is_still_gated() {
    let site = Site::start(|hit| match hit.path.as_str() {
        "/robots.txt" => html("User-agent: *\nDisallow: /~closed"),
        "/" => links(["/signed", "/closed", "/latin", "/t%C3%A9", "/nowhere"]),
        "/signed" => redirect("/file%2Dname?sig=a%2fb%7e", ""),
        "/closed" => redirect("/%7eclosed", ""),
        "/latin" => Answer::Closing(
            b"HTTP/1.1 302 X\r\nLocation: /m\xfc?\xfc\r\nContent-Length: 99\r\n\r\nshort".into(),
        ),
        "/t%C3%A9" => redirect("/t%c3%a9", ""),
        "/nowhere" => response(302, "", ""),
        _ => html(""),
    })
    .await;
    let records = site.crawl(|it| it).await;
    let asked = [
        "/",
        "/signed",
        "/file%2Dname?sig=a%2fb%7e",
        "/closed",
        "/latin",
        "/m%FC?%FC",
        "/t%C3%A9",
        "/t%c3%a9",
        "/nowhere",
    ];
    assert_eq!(site.paths(), asked);
    assert_eq!(record(&records, "/file-name?sig=a%2Fb~").status, Some(200));
    assert!(error(record(&records, "/nowhere")).contains("no usable Location"));
}

#[tokio::test]
async fn a_refresh_counts_on_any_answer() {
    let site = Site::start(|hit| match hit.path.as_str() {
        "/" => response(200, "Content-Type: text/plain\r\nRefresh: 0; url=/missing\r\n", "wait"),
        "/missing" => response(404, "Refresh: 0; url=/gone\r\n", ""),
        "/gone" => response(410, "", "<meta http-equiv=refresh content='0;/busy'><a href=/no>"),
        "/busy" => response(503, "Retry-After: 0\r\nRefresh: 0; url=/end\r\n", ""),
        _ => html(""),
    })
    .await;
    site.crawl(|it| it).await;
    assert_eq!(site.paths(), ["/", "/missing", "/gone", "/busy", "/busy", "/busy", "/busy", "/end"]);
}

#[tokio::test]
async fn a_refresh_with_no_delay_costs_no_depth_ten_times_in_a_row() {
    let site = Site::start(|hit| match hit.path.as_str() {
        "/" => response(200, "Refresh: 0; url=/0\r\n", "<meta http-equiv=refresh content='5;/later'>"),
        path => html(format!("<meta http-equiv=refresh content='0.5;{path}x'>")),
    })
    .await;
    let records = site.crawl(|it| it.max_depth(0)).await;
    assert!(records.len() == 11 && records.iter().all(|record| record.depth == 0), "{:?}", site.paths());
}

#[tokio::test]
async fn the_next_page_and_a_translation_are_links_in_a_header_too() {
    let link = "Link: </2>; rel=\"next\", </de>; rel=alternate; hreflang=de, </feed>; rel=alternate\r\n";
    let site = Site::start(move |_| response(200, link, "")).await;
    site.crawl(|it| it).await;
    assert_eq!(site.paths(), ["/", "/2", "/de"]);
}
