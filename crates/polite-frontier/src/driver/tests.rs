//! Nodes and their loaders, on a model of the database.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use futures::{FutureExt, StreamExt, TryStreamExt};
use http::{HeaderMap, StatusCode};
use tokio::task::yield_now;
use tokio::time::{Instant, sleep, timeout};

use super::Backend;
use crate::simulation::database::{Database, EPOCH, Link};
use crate::{Builder, Frontier, Lease, PageLease, Reply, Selection, UrlState};

const HOSTS: u64 = 3000;
/// A node keeps about 340 hosts of those.
const MEMORY: usize = 4 << 20;

fn url(number: u64) -> String {
    format!("http://h{}.com/{number}", number % HOSTS)
}

fn node() -> Builder {
    Frontier::builder("mybot").memory(MEMORY).delay(Duration::ZERO).max_wait(Duration::MAX)
}

async fn connect(builder: Builder, link: &Arc<Link>) -> (Frontier, tokio::task::JoinHandle<()>) {
    let started = Instant::now();
    let wall = Arc::new(move || UNIX_EPOCH + EPOCH + started.elapsed());
    let (frontier, driver) = builder.start_driver(Backend::Cluster(link.clone()), wall, 1).await.unwrap();
    let driver = tokio::spawn(driver);
    frontier.shared().started().await.unwrap();
    (frontier, driver)
}

fn link() -> Arc<Link> {
    Link::new(&Database::new(Arc::new(drop)), Duration::from_millis(1))
}

fn hosts_in_memory(frontier: &Frontier) -> usize {
    frontier.shared().lock().scheduler.hosts().len()
}

fn ok(url: &url::Url) -> Reply {
    Reply::new(url, StatusCode::OK, &HeaderMap::new())
}

/// Returns how many pages it has fetched.
async fn crawl(frontier: &Frontier) -> usize {
    frontier.seal();
    let fetch = async |lease: Lease| {
        let reply = ok(lease.url());
        match lease {
            Lease::Robots(lease) => lease.finish(reply).await.map(|()| 0),
            Lease::Page(lease) => lease.finish(reply, [""; 0]).await.map(|()| 1),
        }
    };
    let pages = frontier.leases().map_ok(fetch).try_buffer_unordered(64);
    pages.try_fold(0, async |sum, pages| Ok(sum + pages)).await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn a_node_keeps_few_of_its_hosts_in_memory_and_its_successor_reads_none_to_start() {
    let link = link();
    let (first, _) = connect(node(), &link).await;
    assert_eq!(first.add((0..2 * HOSTS).map(url)).await.unwrap().new, 2 * HOSTS);
    // Each commit evicts some.
    for _ in 0..3 {
        sleep(Duration::from_secs(1)).await;
        first.add_note(b"a note").await.unwrap();
    }
    assert!(hosts_in_memory(&first) < 1000, "{}", hosts_in_memory(&first));
    first.close().await.unwrap();

    let (console, _) = connect(Frontier::console(), &link).await;
    let stats = console.survey().await.unwrap().stats;
    assert_eq!((stats.urls.queued, stats.hosts), (2 * HOSTS, HOSTS));
    assert_eq!(console.explain(&url(4000)).await.unwrap().state, UrlState::Queued);
    assert_eq!(console.urls(Selection::default()).count().await as u64, 2 * HOSTS);

    let (second, _) = connect(node(), &link).await;
    assert_eq!((hosts_in_memory(&second), second.stats().urls.queued), (0, 2 * HOSTS));
    assert_eq!(second.add([url(7), url(2 * HOSTS)]).await.unwrap().duplicate, 1);
    assert_eq!(crawl(&second).await as u64, 2 * HOSTS + 1);
}

#[tokio::test(start_paused = true)]
async fn the_cold_hosts_and_inboxes_of_a_node_that_dies_go_whole_to_the_next() {
    let link = link();
    let (first, driver) = connect(node(), &link).await;
    for round in 0..2 {
        first.add((round * HOSTS..(round + 1) * HOSTS).map(url)).await.unwrap();
    }
    driver.abort();
    let (second, _) = connect(node(), &link).await;
    assert_eq!(crawl(&second).await as u64, 2 * HOSTS);
}

#[tokio::test(start_paused = true)]
async fn urls_that_no_node_has_read_are_counted_exactly_however_many_hosts_they_have() {
    let (console, _) = connect(Frontier::console(), &link()).await;
    let urls = (0..120_000).map(|number| format!("http://h{}.com/", number % 60_000));
    assert_eq!(console.add(urls).await.unwrap().forwarded, 120_000);
    let stats = console.survey().await.unwrap().stats;
    assert_eq!((stats.urls.queued, stats.hosts, stats.unsorted), (60_000, 60_000, 0));
}

#[tokio::test(start_paused = true)]
async fn a_cold_host_keeps_its_pause_on_a_node_whose_clock_differs() {
    let link = link();
    let (first, _) = connect(node().memory(0), &link).await;
    first.add(["http://a.com/"]).await.unwrap();
    first.pause("a.com", Some(UNIX_EPOCH + EPOCH + Duration::from_mins(10))).await.unwrap();
    link.database.step_clock(Duration::from_hours(5));
    // Its next heartbeat tells the database how the two clocks stand.
    sleep(Duration::from_secs(1)).await;
    first.close().await.unwrap();

    let (second, _) = connect(node().memory(0), &link).await;
    assert_eq!(hosts_in_memory(&second), 0);
    second.add(["http://a.com/more"]).await.unwrap();
    let mut leases = second.leases();
    assert!(timeout(Duration::from_mins(9), leases.next()).await.is_err());
    assert!(timeout(Duration::from_mins(2), leases.next()).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_node_grants_nothing_while_another_falls_behind_with_what_it_is_sent() {
    let link = link();
    let slow_link = Link::new(&link.database, Duration::from_millis(1));
    let (first, _) = connect(node(), &link).await;
    let (_second, _) = connect(node(), &slow_link).await;
    sleep(Duration::from_secs(5)).await;
    *slow_link.cut_until.lock() = Instant::now() + Duration::from_secs(10);
    // These do not compress.
    let long_url = |number| url(number) + &String::from_iter((0..1000).map(|_| fastrand::alphanumeric()));
    first.add((0..HOSTS).map(long_url)).await.unwrap();
    sleep(Duration::from_secs(2)).await;

    let mut leases = first.leases();
    assert!(timeout(Duration::from_secs(7), leases.next()).await.is_err());
    assert!(timeout(Duration::from_secs(7), leases.next()).await.is_ok());
}

#[tokio::test(start_paused = true)]
async fn a_large_host_goes_to_the_next_node_with_none_of_its_marks_read() {
    let (link, page) = (link(), |number| format!("http://a.com/{number}"));
    let (first, _) = connect(node().memory(0), &link).await;
    first.add((0..70_000).map(page)).await.unwrap();
    first.close().await.unwrap();

    let (console, _) = connect(Frontier::console(), &link).await;
    assert_eq!(console.explain(&page(69_999)).await.unwrap().state, UrlState::Queued);
    let (second, _) = connect(node(), &link).await;
    assert_eq!(second.add([page(7)]).await.unwrap().duplicate, 1);
    let state = second.shared().lock();
    let hosts = state.scheduler.hosts();
    assert!(hosts.get(hosts.find("a.com").unwrap()).seen().table().len() < 1000);
}

#[tokio::test(start_paused = true)]
async fn notes_take_their_room_from_the_hosts() {
    let mut in_memory = Vec::new();
    for note in [0, MEMORY] {
        let frontier = node().in_memory().await.unwrap();
        frontier.add_note(&vec![0; note]).await.unwrap();
        frontier.add((0..HOSTS).map(url)).await.unwrap();
        // The next commit evicts hosts.
        sleep(Duration::from_secs(1)).await;
        frontier.add_note(b"a note").await.unwrap();
        in_memory.push(hosts_in_memory(&frontier) as u64);
    }
    assert!(in_memory[0] == HOSTS && in_memory[1] < HOSTS * 4 / 5, "{in_memory:?}");
}

/// The lease for the one page of a new crawl.
async fn only_page(frontier: &Frontier) -> PageLease {
    frontier.add(["http://a.com/"]).await.unwrap();
    next_page(frontier).await
}

async fn next_page(frontier: &Frontier) -> PageLease {
    let mut leases = frontier.leases();
    loop {
        match leases.next().await.unwrap().unwrap() {
            Lease::Page(lease) => return lease,
            Lease::Robots(lease) => {
                let reply = ok(lease.url());
                lease.finish(reply).await.unwrap();
            }
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_pages_many_links_are_taken_in_parts_and_saved_with_it_or_not_at_all() {
    const LINKS: u64 = 20_000;
    for parts_before_the_crash in [Some(3), None] {
        let link = link();
        let (first, driver) = connect(Frontier::builder("mybot"), &link).await;
        let lease = only_page(&first).await;
        let reply = ok(lease.url());
        let saving = lease.finish(reply, (0..LINKS).map(|number| format!("http://a.com/{number}")));
        assert_eq!(first.stats().urls.queued, 2048);
        match parts_before_the_crash {
            Some(parts) => {
                while first.stats().urls.queued < parts * 2048 {
                    yield_now().await;
                }
                assert!(first.stats().urls.queued < LINKS);
            }
            None => saving.await.unwrap(),
        }
        driver.abort();

        let (console, _) = connect(Frontier::console(), &link).await;
        let urls = console.survey().await.unwrap().stats.urls;
        assert_eq!(
            (urls.done, urls.queued),
            if parts_before_the_crash.is_some() { (0, 1) } else { (1, LINKS) }
        );
    }
}

#[tokio::test(start_paused = true)]
async fn neither_forgetting_a_host_nor_closing_overtakes_a_pages_many_links() {
    for (forgets, queued) in [(true, 0), (false, 9000)] {
        let frontier = Frontier::builder("mybot").in_memory().await.unwrap();
        let lease = only_page(&frontier).await;
        let reply = ok(lease.url());
        drop(lease.finish(reply, (0..9000).map(|number| format!("http://a.com/{number}"))));
        if forgets {
            frontier.forget("a.com").await.unwrap();
        }
        assert_eq!(frontier.close().await.unwrap().urls.queued, queued);
    }
}

#[tokio::test(start_paused = true)]
async fn no_lease_is_granted_while_the_links_of_four_pages_wait() {
    for (pages, is_granted) in [(3, true), (4, false)] {
        let frontier = Frontier::builder("mybot").in_memory().await.unwrap();
        frontier.add((0..pages).map(url)).await.unwrap();
        let mut leased = Vec::new();
        for _ in 0..pages {
            leased.push(next_page(&frontier).await);
        }
        frontier.add(["http://ready.com/"]).await.unwrap();
        for lease in leased {
            let (reply, page) = (ok(lease.url()), lease.url().clone());
            drop(lease.finish(reply, (0..3000).map(|number| format!("{page}/{number}"))));
        }
        let mut leases = frontier.leases();
        assert_eq!(leases.next().now_or_never().is_some(), is_granted);
        assert!(leases.next().await.is_some());
    }
}
