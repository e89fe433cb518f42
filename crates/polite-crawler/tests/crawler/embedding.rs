//! The stream of pages, the hooks and the readers.

use std::time::{Duration, SystemTime};

use futures::TryStreamExt;
use polite_crawler::polite_frontier::{Lease, ReqwestClient};
use polite_crawler::{Dropped, Follow, Kind, Row, read_sitemap};

use crate::site::{Site, hasty, html, links, record, redirect, response, run, seeded};

#[tokio::test]
async fn a_page_comes_again_until_it_is_acknowledged_and_only_then_are_its_links_queued() {
    let site = Site::start(|_| links(["/next"])).await;
    let crawler = seeded(site.crawler(hasty()).links(true), &[]).await;
    crawler
        .add_rows(&[Row::new(1, &site.url("a.test", "/"), &Default::default()).data("mine")])
        .await
        .unwrap();
    let (mut pages, mut seen) = (crawler.pages(), Vec::new());
    while let Some(page) = pages.try_next().await.unwrap() {
        if page.kind == Kind::Page {
            seen.push((page.data.clone(), crawler.frontier().stats().urls.done));
            assert_eq!(page.links.as_ref().unwrap()[0].url, site.url("a.test", "/next"));
        }
        match seen.len() {
            1 => page.release(),
            2 => drop(page),
            _ => page.acknowledge().await.unwrap(),
        }
    }
    assert_eq!(site.paths(), ["/", "/", "/", "/next"]);
    assert_eq!(seen[2..], [(b"mine".to_vec(), 0), (Vec::new(), 1)]);
    assert_eq!(crawler.summary().fetched, 2);
}

#[tokio::test]
async fn the_hooks_choose_order_and_tag_links_and_add_headers() {
    let site = Site::start(|hit| match &*hit.path {
        "/" => html("<a href=dull>x</a><a href=never>no</a><a href=hop>Very <b>good</b></a><a href=//b.test/>good</a>"),
        "/hop" => redirect("/good", ""),
        _ => html(""),
    })
    .await;
    let builder = site.crawler(hasty()).on_link(|page, link| {
        assert!(!link.url.contains("b.test") && page.depth == 0);
        (link.text != "no").then(|| Follow::default().priority(link.text.len() as i8).data(&link.text))
    });
    let builder = builder.on_headers(|url, headers| {
        headers.insert("x-path", url.path().parse().unwrap());
        headers.insert("host", "elsewhere".parse().unwrap());
    });
    let crawler = seeded(builder, &[site.url("a.test", "/")]).await;
    let records = run(&crawler).await;
    assert_eq!(site.paths(), ["/", "/hop", "/good", "/dull"]);
    assert_eq!(record(&records, "/good").data, b"Very good");
    assert_eq!(crawler.summary().dropped[&Dropped::Declined], 1);
    assert!(
        site.hits().iter().all(|hit| hit.header("X-Path") == hit.path && !hit.head.contains("elsewhere"))
    );
}

#[tokio::test]
async fn a_record_has_its_title_and_every_link_with_its_text() {
    let page = "<svg><title>icon</title></svg><title>\n Fish &amp;\n chips </title>\
                <a href=a rel='nofollow ugc'>one<script>x()</script><br>two</a> not this\
                <a href='%7Ea#top'><img alt=Picture></a><a href=mailto:ann@b.test>mail<a href=//u:secret@b.test>away";
    let site = Site::start(move |hit| html(if hit.path == "/" { page } else { "" })).await;
    let records = site.crawl(|builder| builder.links(true)).await;
    assert_eq!(records[0].title.as_deref(), Some("Fish & chips"));
    let links = records[0]
        .links
        .iter()
        .flatten()
        .map(|it| (it.url.clone(), &*it.text, it.rel.as_deref(), it.followed));
    let expected = [
        (site.url("a.test", "/a"), "one two", Some("nofollow ugc"), false),
        (records[1].url.clone(), "Picture", None, true),
        ("mailto:ann@b.test".into(), "mail", None, false),
        ("http://b.test/".into(), "away", None, false),
    ];
    assert_eq!(links.collect::<Vec<_>>(), expected);
}

#[test]
fn a_sitemap_gives_each_url_with_its_time() {
    let xml = "<urlset><url><lastmod>1970-01-02</lastmod><loc>a</loc></url><url><loc>b</loc></url>\
               <url><loc>c</loc><lastmod>1970-01-01T02:00+01:00</lastmod></url><url><lastmod>1999-01-01</lastmod></url></urlset>";
    let url = "http://a.test/map.xml".parse().unwrap();
    let pages = read_sitemap(&url, xml.as_bytes()).unwrap().pages;
    let at = |hours| Some(SystemTime::UNIX_EPOCH + Duration::from_hours(hours));
    assert_eq!(
        pages.iter().map(|(url, time)| (url.path(), *time)).collect::<Vec<_>>(),
        [("/a", at(24)), ("/b", None), ("/c", at(1))]
    );
    assert!(read_sitemap(&url, b"<html>").is_none());
}

#[tokio::test]
async fn reqwest_makes_just_the_request_that_is_leased() {
    let site = Site::start(|hit| match &*hit.path {
        "/robots.txt" => response(200, "", "User-agent: *\nDisallow: /no"),
        "/" => redirect("/no", ""),
        _ => html("0123456789"),
    })
    .await;
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, and no TLS is spoken here")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let client = ReqwestClient::new(reqwest::Client::builder().no_proxy().http1_title_case_headers())
        .unwrap()
        .max_body(4);
    let frontier = hasty().in_memory().await.unwrap();
    frontier.add(["/", "/long"].map(|path| site.url("127.0.0.1", path))).await.unwrap();
    frontier.seal();
    let (mut leases, mut last_body) = (frontier.leases(), Vec::new());
    while let Some(lease) = leases.try_next().await.unwrap() {
        let fetched = client.fetch(&lease).await;
        last_body = fetched.body;
        match lease {
            Lease::Robots(lease) => lease.finish(fetched.reply).await.unwrap(),
            Lease::Page(lease) => {
                let target = lease.redirect(&fetched.reply);
                lease.finish(fetched.reply, target).await.unwrap();
            }
        }
    }
    assert_eq!(
        (site.paths(), last_body, frontier.stats().urls.denied),
        (vec!["/".into(), "/long".into()], b"0123".to_vec(), 1)
    );
}

#[tokio::test]
async fn a_seed_that_is_unreachable_gets_its_record_though_the_output_fails() {
    let site = Site::start(|_| html("")).await;
    let (folder, dead) = (tempfile::tempdir().unwrap(), "http://a.test:1");
    let seeds: Vec<String> = (0..300).map(|number| format!("{dead}/{number}")).collect();
    let mut written = std::collections::BTreeSet::new();
    for most in [100, 200, usize::MAX] {
        let crawler = site.crawler(hasty()).open(&folder).await.unwrap();
        if written.is_empty() {
            crawler.add(&seeds).await.unwrap();
        }
        crawler.frontier().seal();
        let write = |record: &polite_crawler::Record| {
            if written.len() == most {
                return Err(std::io::ErrorKind::StorageFull.into());
            }
            written.extend((record.kind == Kind::Page).then(|| record.url.clone()));
            Ok(())
        };
        assert_eq!(crawler.run(write).await.is_ok(), most == usize::MAX);
        crawler.frontier().close().await.unwrap();
    }
    assert_eq!(written, seeds.into_iter().collect());
}
