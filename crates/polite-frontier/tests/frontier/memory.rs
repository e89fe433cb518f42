//! Crawls that outgrow their budget of memory, which must not show in anything that they say or do.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::Duration;

use fastrand::Rng;
use futures::{StreamExt, TryStreamExt};
use polite_frontier::{Builder, Frontier, Hold, Lease, Reply, Request, Selection, UrlState};
use tempfile::TempDir;
use tokio::time::sleep;

use crate::folders::{copy, files};
use crate::script::*;

/// Room for about 40 hosts.
pub(crate) const LITTLE: usize = 50_000;

fn url(host: u64, page: u64) -> String {
    format!("http://{}.site{}.com/{page}", ["www", "shop"][host as usize % 2], host / 2)
}

fn spread(hosts: u64, urls: u64) -> impl Iterator<Item = String> {
    (0..urls).map(move |number| url(number % hosts, number))
}

/// Crawls to the end. Some pages are denied and some fail, and those that were added link to other hosts.
async fn crawl(frontier: &Frontier) -> BTreeSet<String> {
    frontier.seal();
    let (mut leases, mut pages) = (frontier.leases(), BTreeSet::new());
    while let Some(lease) = leases.try_next().await.unwrap() {
        match lease {
            Lease::Robots(lease) => {
                let reply = reply(lease.url(), 200, &[]).body("User-agent: *\nDisallow: /7$");
                lease.finish(reply).await.unwrap();
            }
            Lease::Page(lease) => {
                assert!(pages.insert(lease.url().to_string()), "{lease:?} is fetched twice");
                let page: u64 = lease.url().path()[1..].parse().unwrap();
                let reply = if page == 3 { Reply::failed("no answer") } else { reply(lease.url(), 200, &[]) };
                let links =
                    (page < 10).then(|| url(lease.url().as_str().len() as u64 * (page + 1), 100 + page));
                lease.finish(reply, links).await.unwrap();
            }
        }
    }
    pages
}

/// All that can be asked of a crawl, and does not depend on the time.
async fn account(frontier: &Frontier) -> String {
    let urls =
        frontier.urls(Selection::default()).map_ok(|it| format!("{} {} {}", it.url, it.state, it.priority));
    let hosts = frontier.hosts().map_ok(|it| format!("{} {:?}", it.name, it.urls));
    let mut lines: Vec<String> = urls.chain(hosts).try_collect().await.unwrap();
    lines.sort();
    for host in 0..10 {
        lines.push(frontier.explain(&url(host * 13, host)).await.unwrap().state.to_string());
    }
    let stats = frontier.stats();
    format!("{lines:#?} {:?} {} {}", stats.urls, stats.hosts, stats.unsorted)
}

/// Does the same for the same seed, and writes down all that the frontier says.
async fn story(builder: Builder, seed: u64) -> Vec<String> {
    let (mut random, mut folder, mut said) = (Rng::with_seed(seed), TempDir::new().unwrap(), Vec::new());
    let mut frontier = builder.clone().open(&folder).await.unwrap();
    for _ in 0..16 {
        match random.u8(..10) {
            0..4 => {
                let request = |_| {
                    let request =
                        Request::new(url(random.u64(..150), random.u64(..12))).priority(random.i8(0..2));
                    if random.u8(..20) == 0 { request.again() } else { request }
                };
                said.push(format!("{:?}", frontier.add((0..600).map(request)).await.unwrap()));
            }
            4 | 5 => said.push(format!("{:#?}", crawl(&frontier).await)),
            6 => frontier.forget(Request::new(url(random.u64(..150), 0)).host().unwrap()).await.unwrap(),
            7 => frontier.retry_failed().await.unwrap(),
            8 => {
                frontier.close().await.unwrap();
                frontier = builder.clone().open(&folder).await.unwrap();
            }
            _ => {
                let crashed = TempDir::new().unwrap();
                copy(folder.path(), crashed.path());
                frontier.close().await.unwrap();
                folder = crashed;
                frontier = builder.clone().open(&folder).await.unwrap();
            }
        }
        said.push(account(&frontier).await);
    }
    frontier.close().await.unwrap();
    said
}

#[tokio::test(start_paused = true)]
async fn a_crawl_with_little_memory_says_and_does_what_one_with_plenty_does() {
    for seed in 0..std::env::var("ROUNDS").map_or(2, |rounds| rounds.parse().unwrap()) {
        let plenty = story(builder().max_tries(1), seed).await;
        let little = story(builder().max_tries(1).memory(LITTLE), seed).await;
        for (step, (plenty, little)) in plenty.iter().zip(&little).enumerate() {
            let difference = plenty.lines().zip(little.lines()).find(|(plenty, little)| plenty != little);
            assert!(plenty == little, "seed {seed}, step {step}: {difference:?}");
        }
    }
}

#[tokio::test]
async fn one_host_whose_seen_urls_outgrow_memory_still_knows_each() {
    let folder = TempDir::new().unwrap();
    for (urls, new) in [(80_000, 80_000), (90_000, 10_000)] {
        let frontier = builder().memory(1 << 20).open(&folder).await.unwrap();
        let added = frontier.add(spread(1, urls).chain(spread(1, 5000))).await.unwrap();
        assert_eq!((added.new, added.duplicate), (new, urls + 5000 - new));
        assert_eq!(frontier.close().await.unwrap().urls.queued, urls);
    }
}

#[tokio::test(start_paused = true)]
async fn a_link_for_a_cold_host_is_saved_with_its_page_and_counted_until_it_is_sorted() {
    let (folder, crashed) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let frontier = builder().memory(0).open(&folder).await.unwrap();
    frontier.add(["http://cold.com/known"]).await.unwrap();
    drain(&frontier).await;
    frontier.close().await.unwrap();

    let frontier = builder().open(&folder).await.unwrap();
    frontier.add(["http://warm.com/"]).await.unwrap();
    rules(&frontier, "").await;
    let lease = page(&frontier).await;
    let reply = reply(lease.url(), 200, &[]);
    lease.finish(reply, ["http://cold.com/known", "http://cold.com/new"]).await.unwrap();
    copy(folder.path(), crashed.path());

    let frontier = builder().open(&crashed).await.unwrap();
    assert_eq!((frontier.stats().unsorted, frontier.stats().urls.queued), (2, 0));
    assert_eq!(frontier.explain("http://cold.com/new").await.unwrap().state, UrlState::Queued);
    assert_eq!(drain(&frontier).await, ["http://cold.com/new"]);
    assert_eq!((frontier.stats().unsorted, frontier.stats().urls.done), (0, 3));
}

/// A stopped crawl whose hosts are all cold, with many of their URLs in inboxes.
pub(crate) async fn cold_crawl(folder: &Path, hosts: u64, urls: u64) {
    let frontier = builder().memory(10 * LITTLE).open(folder).await.unwrap();
    assert_eq!(frontier.add(spread(hosts, urls)).await.unwrap().new, urls);
    frontier.close().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn cold_hosts_are_counted_and_listed_with_no_change_to_the_log() {
    let folder = TempDir::new().unwrap();
    cold_crawl(folder.path(), 2000, 4000).await;
    let console = Frontier::console().open(&folder).await.unwrap();
    console.pause("www.site7.com", None).await.unwrap();
    console.close().await.unwrap();

    let segments =
        || files(folder.path()).into_iter().filter(|(path, _)| path.extension() == Some("data".as_ref()));
    let (before, console) =
        (segments().collect::<Vec<_>>(), Frontier::console().open(&folder).await.unwrap());
    let survey = console.survey().await.unwrap();
    assert_eq!((survey.stats.urls.queued, survey.stats.hosts, survey.stats.paused), (4000, 2000, 1));
    let held: Vec<_> = survey.held.iter().map(|host| (host.name.as_str(), host.hold)).collect();
    assert_eq!(held, [("www.site7.com", Some(Hold::Operator))]);
    assert_eq!(console.urls(Selection::default()).count().await, 4000);
    console.close().await.unwrap();
    assert!(segments().eq(before));
}

#[tokio::test(start_paused = true)]
async fn an_exclusion_reaches_cold_hosts_and_their_inboxes() {
    let folder = TempDir::new().unwrap();
    cold_crawl(folder.path(), 2000, 4000).await;
    let console = Frontier::console().memory(LITTLE).open(&folder).await.unwrap();
    console.exclude(1, |candidate| candidate.url().ends_with('0')).await.unwrap();
    assert_eq!((console.stats().urls.set_aside, console.stats().urls.queued), (400, 3600));
    console.exclude(0, |_| false).await.unwrap();
    assert_eq!(console.close().await.unwrap().urls.queued, 4000);
}

#[tokio::test(start_paused = true)]
async fn a_cold_host_comes_back_when_its_rest_ends_and_no_sooner() {
    let frontier = start(builder().memory(0), &["http://a.com/1", "http://a.com/2"]).await;
    rules(&frontier, "Crawl-delay: 3600").await;
    for _ in 0..2 {
        assert_eq!((frontier.stats().waiting, answer(&frontier, 200, &[]).await.1), (1, 3600));
    }
}

#[tokio::test(start_paused = true)]
async fn a_host_whose_request_outlives_its_lease_still_rests_after_it() {
    let builder = builder().memory(0).delay(HOUR).lease_time(10 * SECOND);
    let frontier = start(builder, &["http://a.com/"]).await;
    let (late, _) = next(&frontier).await;
    assert!(within(&frontier, HOUR / 2).await.is_none());
    let reply = reply(late.url(), 200, &[]);
    finish(late, reply).await;
    assert_eq!(next(&frontier).await.1, 3600);
}

#[tokio::test(start_paused = true)]
async fn a_change_of_the_settings_wakes_cold_hosts() {
    let folder = TempDir::new().unwrap();
    let frontier = builder().memory(0).max_pages_per_host(1).open(&folder).await.unwrap();
    frontier.add(["http://a.com/1", "http://a.com/2"]).await.unwrap();
    assert_eq!(drain(&frontier).await, ["http://a.com/1"]);
    frontier.close().await.unwrap();
    assert_eq!(drain(&builder().open(&folder).await.unwrap()).await, ["http://a.com/2"]);
}

#[tokio::test(start_paused = true)]
async fn a_domains_limit_holds_over_hosts_that_come_and_go() {
    let frontier = start(builder().memory(0).max_pages_per_domain(3), &[]).await;
    frontier.add(spread(40, 200)).await.unwrap();
    assert_eq!(drain(&frontier).await.len(), 20 * 3);
}

#[tokio::test(start_paused = true)]
async fn busy_hosts_that_do_not_fit_in_memory_all_get_turns() {
    let frontier = start(builder().memory(LITTLE), &[]).await;
    frontier.add(spread(200, 200 * 50)).await.unwrap();
    let mut served = BTreeSet::new();
    for _ in 0..200 * 8 {
        let (url, _) = answer(&frontier, 200, &[]).await;
        served.extend((!url.ends_with("robots.txt")).then(|| Request::new(url).host().unwrap().to_owned()));
        sleep(Duration::from_millis(1)).await;
    }
    assert_eq!(served.len(), 200);
}

#[tokio::test]
async fn a_long_list_over_many_hosts_takes_less_of_the_log_than_its_own_bytes() {
    let (folder, hosts, urls) = (TempDir::new().unwrap(), 30_000, 300_000);
    let frontier = builder().queue_memory(8 << 20).open(&folder).await.unwrap();
    let long = |url| format!("{url}/a-name-as-long-as-that-of-a-real-page.html");
    let list: Vec<String> = spread(hosts, urls).map(long).collect();
    for part in list.chunks(5000) {
        frontier.add(part).await.unwrap();
    }
    assert_eq!(frontier.close().await.unwrap().urls.queued, urls);
    let disk: usize = files(&folder.path().join("log")).values().map(Vec::len).sum();
    assert!(disk < list.iter().map(String::len).sum(), "{disk} bytes");
}

#[tokio::test(start_paused = true)]
async fn forgetting_all_reaches_cold_hosts_and_keeps_their_orders() {
    let folder = TempDir::new().unwrap();
    let frontier = builder().max_wait(SECOND).memory(LITTLE).open(&folder).await.unwrap();
    frontier.add(spread(400, 800)).await.unwrap();
    frontier.pause("www.site0.com", None).await.unwrap();
    frontier.forget_all(b"begun").await.unwrap();
    frontier.close().await.unwrap();

    let frontier = builder().max_wait(SECOND).memory(LITTLE).open(&folder).await.unwrap();
    assert_eq!(frontier.urls(Selection::default()).count().await, 0);
    assert_eq!((frontier.stats().urls.queued, &*frontier.notes(0)[0]), (0, &b"begun"[..]));
    frontier.erase_notes(|note| note == b"begun").await.unwrap();
    frontier.add(spread(400, 400)).await.unwrap();
    assert_eq!(drain(&frontier).await.len(), 399);
    frontier.close().await.unwrap();
    assert!(builder().open(&folder).await.unwrap().notes(0)[0].is_empty());
}

#[tokio::test(start_paused = true)]
async fn held_duplicates_come_after_their_twins_through_restarts_and_evictions() {
    let folder = TempDir::new().unwrap();
    let open = || builder().hold_duplicates(true).memory(LITTLE).open(&folder);
    let frontier = open().await.unwrap();
    let urls = spread(100, 300).chain(spread(1, 200).map(|url| url + "?many"));
    let rows: Vec<_> = urls
        .flat_map(|url| [url.clone(), url])
        .zip(0..)
        .map(|(url, id)| Request::new(url).track(id))
        .collect();
    frontier.add(rows).await.unwrap();
    frontier.close().await.unwrap();

    let frontier = open().await.unwrap();
    let check = frontier.saved_notices().then(async |notice| {
        assert_eq!(frontier.explain(notice.duplicate_of().unwrap()).await.unwrap().state, UrlState::Done);
        notice.acknowledge().await.unwrap();
    });
    let (pages, duplicates) = tokio::join!(drain(&frontier), check.count());
    assert_eq!((pages.len(), duplicates, frontier.stats().saved_notices), (500, 500, 0));
}
