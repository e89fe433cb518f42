//! Runs that are short of memory or of an output, or that meet hosts that hang.

use std::io;
use std::time::Duration;

use futures::StreamExt;
use polite_crawler::polite_frontier::{DelaySource, Frontier, Hold, UrlState};
use polite_crawler::{Dropped, Error, Kind};

use crate::site::*;

#[tokio::test]
async fn a_failed_output_uses_up_no_try_of_its_page_or_of_those_in_flight() {
    let site = Site::start(|hit| if hit.path == "/hangs" { Answer::Silence } else { html("") }).await;
    let seeds = [site.url("a.test", "/hangs"), site.url("b.test", "/")];
    let crawler = seeded(site.crawler(hasty().max_tries(1)), &seeds).await;
    for _ in 0..3 {
        let full_disk = |record: &polite_crawler::Record| match record.kind {
            Kind::Page => Err(io::Error::other("the disk is full")),
            _ => Ok(()),
        };
        assert!(matches!(crawler.run(full_disk).await, Err(Error::Output(_))));
    }
    for seed in &seeds {
        let explanation = crawler.frontier().explain(seed).await.unwrap();
        assert_eq!((explanation.state, explanation.tries), (UrlState::Queued, 0));
    }
}

#[tokio::test]
async fn a_slow_output_slows_no_host() {
    let site = Site::start(|_| html("")).await;
    let seeds = ["a.test", "b.test", "c.test"].map(|host| site.url(host, "/"));
    let crawler = seeded(site.crawler(Frontier::builder("mybot")), &seeds).await;
    let slow_output = |_: &_| {
        std::thread::sleep(Duration::from_secs(1));
        Ok(())
    };
    crawler.run(slow_output).await.unwrap();
    for host in ["a.test", "b.test", "c.test"] {
        assert_eq!(crawler.frontier().host(host).await.unwrap().unwrap().delay_source, DelaySource::Own);
    }
}

#[tokio::test]
async fn another_stream_of_notices_takes_no_record_from_a_run() {
    let site = Site::start(|_| response(200, "", "User-agent: *\nDisallow: /")).await;
    let crawler = seeded(site.crawler(hasty()), &[site.url("a.test", "/")]).await;
    let notices = crawler.frontier().notices().collect::<Vec<_>>();
    let (notices, records) = tokio::join!(biased; notices, run(&crawler));
    assert_eq!((notices.len(), records.len()), (1, 1));
}

#[tokio::test]
async fn a_stop_gives_back_a_request_that_brings_nothing() {
    let site = Site::start(|hit| if hit.path == "/" { Answer::Silence } else { html("") }).await;
    let builder = site.crawler(hasty().max_tries(1)).timeout(Duration::from_hours(1));
    let crawler = seeded(builder, &[site.url("a.test", "/")]).await;
    let stop = async {
        while site.hits().len() < 2 {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        crawler.stop();
    };
    assert!(tokio::join!(run(&crawler), stop).0.is_empty());
    let explanation = crawler.frontier().explain(&site.url("a.test", "/")).await.unwrap();
    assert_eq!((explanation.state, explanation.tries), (UrlState::Queued, 0));
}

#[tokio::test]
async fn a_robots_txt_that_hangs_keeps_no_run_alive() {
    let site = Site::start(|hit| if hit.host == "hangs.test" { Answer::Silence } else { html("") }).await;
    let builder = site.crawler(hasty()).timeout(Duration::from_secs(2));
    let crawler = seeded(builder, &["hangs.test", "works.test"].map(|host| site.url(host, "/"))).await;
    assert_eq!(run(&crawler).await.len(), 1);
    assert_eq!(site.hits().iter().filter(|hit| hit.host == "hangs.test").count(), 1);
    assert_eq!(crawler.frontier().host("hangs.test").await.unwrap().unwrap().hold, Some(Hold::Embargo));
}

#[tokio::test]
async fn bodies_that_are_each_over_the_whole_budget_all_arrive() {
    let site =
        Site::start(|hit| response(200, "", vec![b'#'; if hit.path == "/" { 3 << 20 } else { 0 }])).await;
    let seeds: Vec<_> = (0..20).map(|host| site.url(&format!("h{host}.test"), "/")).collect();
    let records =
        run(&seeded(site.crawler(hasty().max_per_address(20)).body_memory(1 << 20), &seeds).await).await;
    assert_eq!(records.iter().filter(|record| record.body.len() == 3 << 20).count(), 20);
}

#[tokio::test]
async fn a_pages_links_stop_at_32_mib_and_the_rest_are_counted() {
    let links: String = (10_000..15_000).map(|number| format!("<a href={number}>")).collect();
    let site = Site::start(move |_| html(format!("<base href=/{}/>{links}", "a".repeat(8000)))).await;
    let (seed, link) = (site.url("a.test", "/"), site.url("a.test", &"a".repeat(8007)));
    let crawler = seeded(site.crawler(hasty()).max_pages(1), std::slice::from_ref(&seed)).await;
    run(&crawler).await;
    let followed = (32 << 20) / (link.len() + 1 + seed.len()) as u64;
    assert_eq!(crawler.frontier().stats().urls.queued, followed);
    assert_eq!(crawler.summary().dropped[&Dropped::TooManyLinks], 5000 - followed);
}
