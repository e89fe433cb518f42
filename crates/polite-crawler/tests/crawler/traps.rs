//! Traps end, and sites that only look like them are crawled whole.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use polite_crawler::Crawler;
use polite_crawler::polite_frontier::UrlState;

use crate::site::*;

async fn crawl(script: impl Fn(&str) -> Answer + Send + Sync + 'static) -> (Site, Crawler) {
    let site =
        Site::start(move |hit| if hit.path == "/robots.txt" { html("") } else { script(&hit.path) }).await;
    let crawler = seeded(site.crawler(hasty()).max_pages(6000), &[site.url("a.test", "/")]).await;
    run(&crawler).await;
    (site, crawler)
}

async fn assert_ends_within(requests: usize, script: impl Fn(&str) -> Answer + Send + Sync + 'static) {
    let (site, crawler) = crawl(script).await;
    let urls = crawler.frontier().stats().urls;
    assert!(site.paths().len() <= requests && urls.queued == 0 && urls.set_aside > 0, "{urls:?}");
    assert_eq!(crawler.summary().set_aside["a.test"], urls.set_aside);
}

async fn assert_is_whole(pages: u64, script: impl Fn(&str) -> Answer + Send + Sync + 'static) {
    let urls = crawl(script).await.1.frontier().stats().urls;
    assert_eq!((urls.done, urls.set_aside), (pages, 0));
}

/// The last number in a path, or 0.
fn number(path: &str) -> u64 {
    path.rsplit(['/', '=']).next().unwrap().parse().unwrap_or(0)
}

#[tokio::test]
async fn session_ids_end_in_queries_and_in_paths_even_with_a_clock_on_the_page() {
    for dress in [|page, id| format!("/{page}?sid={id:032x}"), |page, id| format!("/(S({id:032x}))/{page}")] {
        let visitors = AtomicU64::new(1);
        let forum = move |path: &str| {
            let (id, pages) = (visitors.fetch_add(1, Relaxed), ["tea", "milk", "rye", "oats", "figs"]);
            let topic = pages.iter().position(|page| path.contains(page));
            html(format!(
                "<h1>{}</h1>Made in 0.{id} s{}",
                "z".repeat(topic.unwrap_or(9)),
                anchors(pages.map(|page| dress(page, id)))
            ))
        };
        assert_ends_within(1500, forum).await;
    }
}

#[tokio::test]
async fn a_calendar_ends_with_or_without_a_page_for_each_day() {
    for (days, requests) in [(0, 800), (30, 1900)] {
        let calendar = move |path: &str| match (path.starts_with("/day"), number(path)) {
            (true, _) => html("No events"),
            (_, month) => {
                let days = anchors((0..days).map(|day| format!("/day/{month}/{day}")));
                html(format!(
                    "{} {days}<a href=/month/{}>next</a>",
                    ["May", "June"][month as usize % 2],
                    month + 1
                ))
            }
        };
        assert_ends_within(requests, calendar).await;
    }
}

#[tokio::test]
async fn a_soft_404_with_a_relative_menu_ends_however_wide_the_menu_is() {
    for (width, requests) in [(3, 600), (12, 2000)] {
        assert_ends_within(requests, move |path| {
            html(format!("No {path} here{}", anchors((0..width).map(|it| format!("m{it}/")))))
        })
        .await;
    }
}

#[tokio::test]
async fn a_url_that_quotes_itself_ends_at_once() {
    assert_ends_within(10, |path| {
        links([format!("/login?next={}", path.replace('%', "%25").replace('?', "%3F"))])
    })
    .await;
}

#[tokio::test]
async fn tables_galleries_plain_chains_and_identical_leaves_are_whole() {
    let next = |path: &str, last: u64| anchors([format!("/p/{}", last.min(number(path) + 1))]);
    assert_is_whole(1001, move |path| html(format!("<td>{}.5{}", number(path) * 7, next(path, 1000)))).await;
    assert_is_whole(1001, move |path| html(format!("<img src=/{}.jpg>{}", number(path), next(path, 1000))))
        .await;
    assert_is_whole(501, move |path| html(next(path, 500))).await;
    let tree =
        |path: &str| links((0..50).filter(|_| path.matches('/').count() < 3).map(|it| format!("{it}/")));
    assert_is_whole(1 + 50 + 2500, tree).await;
}

#[tokio::test]
async fn a_catalogue_is_whole_though_its_indexes_say_nothing_and_a_trap_lies_beside_it() {
    let (site, crawler) = crawl(|path| match (path.split('/').nth(1).unwrap(), number(path)) {
        ("", _) => links(["/index/1", "/month/1"]),
        ("month", month) => html(format!("No events{}", anchors([format!("/month/{}", month + 1)]))),
        ("index", page) => links([format!("/item/{page}"), format!("/index/{}", 1000.min(page + 1))]),
        (_, item) => html(format!("It costs {item}.99")),
    })
    .await;
    assert_eq!(site.paths().iter().filter(|path| path.starts_with("/item/")).count(), 1000);
    assert_eq!(crawler.frontier().stats().urls.set_aside, 1);
}

#[tokio::test]
async fn items_behind_hundreds_of_plain_indexes_bring_their_branch_back() {
    // The first four steps only make the site deep enough to be watched.
    let catalogue = |path: &str| match (path.split('/').nth(1).unwrap(), number(path)) {
        ("" | "step", step @ ..4) => links([format!("/step/{}", step + 1)]),
        ("step", _) => links((0..20).map(|it| format!("/aisle/{it}"))),
        ("aisle", aisle) => links((0..20).map(|it| format!("/shelf/{}", aisle * 20 + it))),
        ("shelf", shelf) => links((0..4).map(|it| format!("/item/{}", shelf * 4 + it))),
        (_, item) => html(format!("It costs {item}.99")),
    };
    assert_is_whole(5 + 20 + 400 + 1600, catalogue).await;
}

#[tokio::test]
async fn what_is_set_aside_is_explained_and_can_be_released() {
    let (site, crawler) = crawl(|path| links([format!("/p/{}", 1000.min(number(path) + 1))])).await;
    let next = site.url("a.test", &format!("/p/{}", site.paths().len()));
    let explanation = crawler.frontier().explain(&next).await.unwrap();
    assert!(explanation.state == UrlState::SetAside && explanation.failure.unwrap().contains("nothing new"));
    crawler.frontier().release_traps("a.test").await.unwrap();
    run(&crawler).await;
    let urls = crawler.frontier().stats().urls;
    assert_eq!((urls.done, urls.set_aside), (1001, 0));
}

#[tokio::test]
async fn parameters_can_be_stripped_and_nofollow_ignored_but_never_robots_txt() {
    let site = Site::start(|hit| match hit.path.as_str() {
        "/robots.txt" => html("User-agent: *\nDisallow: /closed"),
        _ => html("<meta name=robots content=nofollow><a href=/a?sid=1><a rel=nofollow href=/a?sid=2&b><a href=/closed>"),
    })
    .await;
    site.crawl(|it| it.strip_param("sid").ignore_nofollow(true)).await;
    assert_eq!(site.paths(), ["/", "/a", "/a?b"]);
}
