//! Looking up names, and reaching a host that has several addresses.

use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use polite_crawler::polite_frontier::{self, Hold, RobotsState};
use polite_crawler::{Builder, Crawler};

use crate::name_server::{NameServer, Zone};
use crate::site::*;

fn asking(server: &NameServer, frontier: polite_frontier::Builder) -> Builder {
    Crawler::builder(frontier).no_proxy().allow_private(true).dns(server.address)
}

fn loopback(ttl: u32) -> Zone {
    Zone::Addresses(vec![Ipv4Addr::LOCALHOST], ttl)
}

#[tokio::test]
async fn an_answer_is_kept_for_its_ttl_and_so_is_no_such_name() {
    let server = NameServer::start(|name| match name {
        "lasting.test" => loopback(3600),
        "brief.test" => loopback(1),
        _ => Zone::NoSuchName,
    })
    .await;
    // Each request needs a new connection, and so an address.
    let site = Site::start(|_| response(200, "Connection: close\r\n", "User-agent: *\nCrawl-delay: 2")).await;
    let seeds = ["lasting.test", "brief.test", "missing.test"].map(|host| site.url(host, "/"));
    let records = run(&seeded(asking(&server, hasty()), &seeds).await).await;
    assert_eq!(records.iter().filter(|record| record.status == Some(200)).count(), 2);
    assert!(records[2].error.as_ref().unwrap().contains("the name has no address"));
    assert_eq!(["lasting.test", "missing.test"].map(|name| server.times_answered(name)), [1, 1]);
    assert!(server.times_answered("brief.test") >= 2);
}

#[tokio::test]
async fn the_hosts_file_needs_no_server() {
    let (server, site) = (NameServer::start(|_| Zone::Lame).await, Site::start(|_| html("")).await);
    let records = run(&seeded(asking(&server, hasty()), &[site.url("localhost", "/")]).await).await;
    assert_eq!(records[0].status, Some(200));
}

#[tokio::test]
async fn a_resolver_that_stops_answering_costs_no_try_and_starts_no_embargo() {
    let (server, site) = (NameServer::start(|_| loopback(60)).await, Site::start(|_| html("")).await);
    server.set_down(true);
    let crawler =
        seeded(asking(&server, hasty().max_wait(Duration::ZERO).max_tries(1)), &[site.url("a.test", "/")])
            .await;
    assert!(run(&crawler).await.is_empty());
    let host = crawler.frontier().host("a.test").await.unwrap().unwrap();
    assert_eq!(
        (host.hold, host.urls.queued, host.origins[0].robots),
        (Some(Hold::OwnTrouble), 1, RobotsState::Unread)
    );

    server.set_down(false);
    let crawler = seeded(asking(&server, hasty().max_tries(1)), &[site.url("a.test", "/")]).await;
    assert_eq!(run(&crawler).await[0].status, Some(200));
}

#[tokio::test]
async fn a_crawl_goes_on_when_its_resolver_comes_back() {
    let (server, site) = (NameServer::start(|_| loopback(60)).await, Site::start(|_| html("")).await);
    server.set_down(true);
    let crawler = seeded(asking(&server, hasty().max_tries(1)), &[site.url("a.test", "/")]).await;
    let mend = async {
        while crawler.frontier().host("a.test").await.unwrap().unwrap().hold != Some(Hold::OwnTrouble) {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        server.set_down(false);
    };
    assert_eq!(tokio::join!(run(&crawler), mend).0[0].status, Some(200));
}

#[tokio::test]
async fn a_name_that_gets_no_answer_from_a_working_resolver_is_the_sites_fault() {
    let server = NameServer::start(|name| if name == "lame.test" { Zone::Lame } else { loopback(60) }).await;
    let site = Site::start(|_| html("")).await;
    let seeds = ["lame.test", "fine.test"].map(|host| site.url(host, "/"));
    let crawler = seeded(asking(&server, hasty().max_wait(Duration::ZERO)), &seeds).await;
    assert_eq!(run(&crawler).await[0].url, seeds[1]);
    let origin = crawler.frontier().host("lame.test").await.unwrap().unwrap().origins.remove(0);
    assert!(
        matches!(origin.robots, RobotsState::Embargoed(_))
            && origin.last_answer.unwrap().1.contains("DNS failed")
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_host_whose_first_address_says_nothing_is_reached_at_its_second() {
    let addresses = [Ipv4Addr::new(127, 0, 0, 2), Ipv4Addr::new(127, 0, 0, 3)];
    let silent = Site::start_at(SocketAddr::from((addresses[0], 0)), |_| Answer::Silence).await;
    let site = Site::start_at(SocketAddr::from((addresses[1], silent.port)), |_| html("")).await;
    let server = NameServer::start(move |_| Zone::Addresses(addresses.into(), 60)).await;
    let builder = asking(&server, hasty()).timeout(Duration::from_secs(2));
    assert_eq!(run(&seeded(builder, &[site.url("a.test", "/")]).await).await[0].status, Some(200));
    assert_eq!((silent.hits().len(), site.hits().len()), (1, 2));
}

#[tokio::test]
async fn a_second_name_server_is_asked_only_when_the_first_has_failed() {
    let (intranet, public) =
        (NameServer::start(|_| loopback(60)).await, NameServer::start(|_| Zone::NoSuchName).await);
    let site = Site::start(|_| html("")).await;
    let seeds: Vec<_> = (0..40).map(|host| site.url(&format!("h{host}.test"), "/")).collect();
    let records = run(&seeded(asking(&intranet, hasty()).dns(public.address), &seeds).await).await;
    assert_eq!(records.iter().filter(|record| record.status == Some(200)).count(), 40);
    assert!((0..40).all(|host| public.times_answered(&format!("h{host}.test")) == 0));

    public.set_down(true);
    let records = run(&seeded(asking(&public, hasty()).dns(intranet.address), &seeds[..1]).await).await;
    assert_eq!(records[0].status, Some(200));
}
