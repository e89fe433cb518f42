//! A crawl that finds hosts by their links, far faster than it can fetch from them.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use futures::TryStreamExt;
use polite_frontier::{Frontier, Lease, Request, UrlState};

use crate::script::*;

/// Its working set keeps about 130 hosts busy, though it has room for about 2,500 hosts.
const MEMORY: usize = 4 << 20;

/// What has been fetched, by host.
#[derive(Default)]
struct Fetched(BTreeMap<String, BTreeSet<String>>);

impl Fetched {
    /// Makes up to so many requests. `links` gives those of a page, from the number of its host.
    async fn crawl(
        &mut self,
        frontier: &Frontier,
        requests: usize,
        mut links: impl FnMut(u64) -> Vec<String>,
    ) {
        let mut leases = frontier.leases();
        for _ in 0..requests {
            let Some(lease) = leases.try_next().await.unwrap() else { return };
            let (url, answer) = (lease.url().clone(), reply(lease.url(), 200, &[]));
            let host = url.host_str().unwrap();
            let pages = self.0.entry(host.to_owned()).or_default();
            let Lease::Page(lease) = lease else {
                finish(lease, answer).await;
                continue;
            };
            assert!(pages.insert(url.path().to_owned()), "{url} is fetched twice");
            let number = host.trim_start_matches('h').trim_end_matches(".com").parse().unwrap();
            lease.finish(answer, links(number)).await.unwrap();
        }
    }

    fn pages(&self) -> usize {
        self.0.values().map(BTreeSet::len).sum()
    }
}

#[tokio::test(start_paused = true)]
async fn in_a_web_without_end_each_host_gives_many_pages_and_new_hosts_keep_coming() {
    let frontier = start(builder().memory(MEMORY), &["http://h0.com/"]).await;
    let (mut random, mut fetched) = (Rng::with_seed(1), Fetched::default());
    let mut links = |host| {
        let hosts = [host, host, random.u64(..1_000_000)];
        hosts.map(|host| format!("http://h{host}.com/{}", random.u32(..))).into()
    };
    fetched.crawl(&frontier, 5000, &mut links).await;
    let hosts_at_half_time = fetched.0.len();
    fetched.crawl(&frontier, 5000, &mut links).await;
    let hosts = fetched.0.len();
    assert!(fetched.pages() > 15 * hosts, "{} pages of {hosts} hosts", fetched.pages());
    assert!(hosts > hosts_at_half_time + 50, "{hosts_at_half_time} hosts, and then {hosts}");
    assert!(frontier.stats().unsorted > 5000);
}

#[tokio::test(start_paused = true)]
async fn every_link_that_has_waited_is_fetched_once_in_the_end() {
    const HOSTS: u64 = 1500;
    let frontier = start(builder().memory(MEMORY), &["http://h0.com/0"]).await;
    frontier.seal();
    let mut fetched = Fetched::default();
    let links = |host| {
        (1..=8).map(|step| format!("http://h{}.com/{}", (host * 4 + step) % HOSTS, step / 5)).collect()
    };
    fetched.crawl(&frontier, 200, links).await;
    assert!(frontier.stats().unsorted > 0);
    fetched.crawl(&frontier, usize::MAX, links).await;
    let stats = frontier.stats();
    assert_eq!((fetched.pages() as u64, stats.urls.done, stats.unsorted), (2 * HOSTS, 2 * HOSTS, 0));
}

#[tokio::test(start_paused = true)]
async fn a_working_set_has_only_so_many_requests_in_flight_apart_from_those_that_hang() {
    let frontier = start(builder().memory(MEMORY), &[]).await;
    frontier.add((0..1000).map(|host| format!("http://h{host}.com/"))).await.unwrap();
    Fetched::default().crawl(&frontier, 20, |host| vec![format!("http://h{}.com/", host + 1000)]).await;
    assert!(frontier.stats().unsorted > 0);
    let mut leases = Vec::new();
    while let Some(lease) = within(&frontier, SECOND).await {
        leases.push(lease);
    }
    assert_eq!(leases.len(), 512);
    assert!(within(&frontier, 15 * SECOND).await.is_some());
}

#[tokio::test(start_paused = true)]
async fn an_inbox_that_is_full_is_sorted_before_its_turn() {
    let hosts = (0..300).map(|host| format!("http://h{host}.com/"));
    let frontier = start(builder().memory(MEMORY), &[]).await;
    frontier.add(hosts).await.unwrap();
    let (mut fetched, mut number) = (Fetched::default(), 0);
    let mut link = || {
        number += 1;
        format!("http://h777.com/{number}/a-path-as-long-as-that-of-a-real-page.html")
    };
    for _ in 0..15 {
        fetched.crawl(&frontier, 10, |_| std::iter::repeat_with(&mut link).take(400).collect()).await;
        assert!(frontier.stats().unsorted < 5000, "{:?}", frontier.stats());
    }
    assert!(number > 20_000);
}

#[tokio::test(start_paused = true)]
async fn a_long_queue_is_fetched_from_while_an_exclusion_sorts_it() {
    let frontier = start(builder(), &[]).await;
    frontier.add((0..50_000).map(|number| format!("http://a.com/{number}"))).await.unwrap();
    rules(&frontier, "").await;
    let sorted = frontier.exclude(1, |candidate| !candidate.url().ends_with('7'));
    let (url, _) = answer(&frontier, 200, &[]).await;
    assert!(url.ends_with('7') && frontier.stats().urls.set_aside < 10_000, "{url} {:?}", frontier.stats());
    sorted.await.unwrap();
    assert_eq!((frontier.stats().urls.set_aside, frontier.stats().urls.queued), (45_000, 4999));
}

#[tokio::test(start_paused = true)]
async fn a_copy_of_robots_txt_grows_old_while_it_waits_for_a_cold_host() {
    let frontier = start(builder().memory(0), &["http://a.com/page"]).await;
    answer(&frontier, 301, &[("location", "http://b.com/rules")]).await;
    let (hop, _) = next(&frontier).await;
    frontier.pause("a.com", Some(std::time::SystemTime::now() + HOUR)).await.unwrap();
    frontier
        .add([Request::new("http://b.com/other").not_before(std::time::SystemTime::now() + 100 * HOUR)])
        .await
        .unwrap();
    let rules = reply(hop.url(), 200, &[]);
    finish(hop, rules).await;
    tokio::time::sleep(30 * HOUR).await;
    assert_eq!(next(&frontier).await.0.url().as_str(), "http://a.com/robots.txt");
    assert_eq!(frontier.explain("http://a.com/page").await.unwrap().state, UrlState::Queued);
}
