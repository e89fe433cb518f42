//! A sitemap is known by its content.

use polite_crawler::Kind;

use crate::site::*;

async fn site() -> Site {
    Site::start(|hit| match hit.path.as_str() {
        "/robots.txt" if hit.host == "named.test" => html("Sitemap: /dead\nSitemap: /index\nSitemap: /skip-me"),
        "/" => links(["/hub"]),
        "/hub" => links(["/moved"]),
        "/moved" => redirect("/feed", ""),
        "/feed" => html("<rss><channel><item><link>item</link></item></channel></rss>"),
        "/dead" => redirect("/blog", ""),
        "/blog" => links(["/post"]),
        "/index" => html("<sitemapindex><sitemap><loc>map.gz</loc></sitemap><sitemap><loc>/skip-too</loc></sitemap></sitemapindex>"),
        "/map.gz" => response(200, "", gzip("<urlset><url><loc>/listed</loc></url></urlset>")),
        "/large" => html(format!("<urlset>{}<url><loc>/last</loc></url></urlset>", " ".repeat(5000))),
        "/zipped" => response(200, "Content-Encoding: gzip\r\n", gzip(format!("<urlset>{}<loc>/zipped-last</loc></urlset>", " ".repeat(5000)))),
        _ => html(""),
    })
    .await
}

#[tokio::test]
async fn one_that_a_page_links_to_has_its_entries_one_deeper_unless_sitemaps_are_off() {
    let records = site().await.crawl(|it| it).await;
    assert_eq!((record(&records, "/feed").kind, record(&records, "/item").depth), (Kind::Sitemap, 3));
    for set_up in
        [|it: polite_crawler::Builder| it.sitemaps(false), |it: polite_crawler::Builder| it.max_depth(2)]
    {
        let site = site().await;
        site.crawl(set_up).await;
        assert_eq!(site.paths(), ["/", "/hub", "/moved", "/feed"]);
    }
}

#[tokio::test]
async fn a_seed_may_be_one_and_may_then_be_larger_than_a_page() {
    let site = site().await;
    let seeds = ["/index", "/large", "/zipped"].map(|path| site.url("a.test", path));
    let records = run(&seeded(site.crawler(hasty()).max_body(1000), &seeds).await).await;
    assert_eq!(["/listed", "/last", "/zipped-last"].map(|path| record(&records, path).depth), [1; 3]);
    assert!(records.iter().all(|record| record.error.is_none()));
}

#[tokio::test]
async fn a_page_that_a_dead_one_redirects_to_is_a_page_and_exclusions_bind_sitemaps() {
    let site = site().await;
    let records =
        run(&seeded(site.crawler(hasty()).exclude("skip"), &[site.url("named.test", "/empty")]).await).await;
    assert_eq!((record(&records, "/blog").kind, record(&records, "/post").status), (Kind::Page, Some(200)));
    assert_eq!(record(&records, "/listed").depth, 1);
    assert!(!site.paths().iter().any(|path| path.contains("skip")));
}
