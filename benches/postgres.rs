//! The frontier on PostgreSQL, beside a folder and beside a plain table of URLs.
//!
//! It takes its server from the variables that `pg_virtualenv` sets, and that server must be on loopback.

use std::collections::HashMap;
use std::process::Command;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use frontier_benches::workload::{self, AT_ONCE, batches, hasty, memory};
use frontier_benches::{arguments, median};
use futures::{StreamExt, TryStreamExt};
use polite_frontier::{Frontier, Lease};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const URLS: u64 = 500_000;
const HOSTS: u64 = 10_000;

fn server() -> anyhow::Result<String> {
    let variable = |name| std::env::var(name).context("run this under pg_virtualenv");
    Ok(format!(
        "postgres://{}:{}@127.0.0.1:{}/postgres?sslmode=disable",
        variable("PGUSER")?,
        variable("PGPASSWORD")?,
        variable("PGPORT")?
    ))
}

fn new_crawl() -> anyhow::Result<String> {
    Ok(format!("{}&crawl=bench{}", server()?, fastrand::u32(..)))
}

/// Adds a second, and URLs finished a second.
async fn rates(frontier: Frontier) -> anyhow::Result<[f64; 2]> {
    let adding = workload::add(&frontier, batches(URLS, HOSTS)).await?;
    let draining = workload::drain(&frontier, AT_ONCE).await?;
    ensure!(frontier.close().await?.urls.done == URLS);
    Ok([2.0 * URLS as f64 / adding.as_secs_f64(), URLS as f64 / draining.as_secs_f64()])
}

/// One row for each URL, taken with `SKIP LOCKED` in batches of the same sizes. It knows nothing of hosts.
async fn plain_rates() -> anyhow::Result<[f64; 2]> {
    let (client, connection) = tokio_postgres::connect(&server()?, tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    let table = "DROP TABLE IF EXISTS queue;
                 CREATE TABLE queue (id bigserial PRIMARY KEY, url text NOT NULL UNIQUE, state smallint NOT NULL DEFAULT 0);
                 CREATE INDEX ON queue (id) WHERE state = 0";
    client.batch_execute(table).await?;
    let mut adding = Duration::ZERO;
    for batch in batches(URLS, HOSTS) {
        let start = Instant::now();
        client
            .execute("INSERT INTO queue (url) SELECT unnest($1::text[]) ON CONFLICT DO NOTHING", &[&batch])
            .await?;
        adding += start.elapsed();
    }
    client.batch_execute("ANALYZE queue").await?;
    let take = "UPDATE queue SET state = 1 WHERE id = ANY (ARRAY(
                    SELECT id FROM queue WHERE state = 0 ORDER BY id LIMIT $1 FOR UPDATE SKIP LOCKED)) RETURNING id, url";
    let (start, mut done) = (Instant::now(), 0);
    while done < URLS {
        let ids: Vec<i64> =
            client.query(take, &[&(AT_ONCE as i64)]).await?.iter().map(|row| row.get(0)).collect();
        ensure!(!ids.is_empty());
        done += client.execute("UPDATE queue SET state = 2 WHERE id = ANY ($1)", &[&ids]).await?;
    }
    let draining = start.elapsed();
    client.batch_execute("DROP TABLE queue").await?;
    Ok([2.0 * URLS as f64 / adding.as_secs_f64(), URLS as f64 / draining.as_secs_f64()])
}

async fn throughput() -> anyhow::Result<()> {
    let mut rounds = Vec::new();
    for _ in 0..3 {
        let folder = tempfile::tempdir()?;
        rounds.push([
            rates(hasty().connect(&new_crawl()?).await?).await?,
            rates(hasty().open(&folder).await?).await?,
            plain_rates().await?,
        ]);
    }
    for (row, name) in ["adds", "URLs finished"].into_iter().enumerate() {
        let [ours, folder, plain] =
            [0, 1, 2].map(|store| median(rounds.iter().map(|round| round[store][row]).collect()));
        println!(
            "{name} a second: {ours:.0}, {:.2} of a folder's {folder:.0}, {:.1} times the plain queue's {plain:.0}",
            ours / folder,
            ours / plain
        );
    }
    Ok(())
}

async fn three_nodes() -> anyhow::Result<()> {
    let (url, hosts, pages) = (new_crawl()?, 3000, 30);
    let nodes = futures::future::try_join_all([(); 3].map(|()| hasty().connect(&url))).await?;
    nodes[0].add((0..hosts * pages).map(|number| workload::url(number, hosts))).await?;
    let (last, gaps) = (Mutex::new(HashMap::new()), Mutex::new(Vec::new()));
    let note = |lease: Lease| {
        if let (Ok(mut last), Ok(mut gaps), now) = (last.lock(), gaps.lock(), Instant::now()) {
            gaps.extend(
                last.insert(lease.url().host_str().map(str::to_owned), now).map(|before| now - before),
            );
        }
        workload::answer(lease, "User-agent: *\nCrawl-delay: 1\n")
    };
    nodes.iter().for_each(Frontier::seal);
    futures::future::try_join_all(
        nodes.iter().map(|node| node.leases().try_for_each_concurrent(AT_ONCE, note)),
    )
    .await?;
    let done: Vec<_> = nodes.iter().map(|node| node.stats().urls.done).collect();
    futures::future::try_join_all(nodes.iter().map(Frontier::close)).await?;
    let gaps = gaps.into_inner()?;
    ensure!(gaps.len() as u64 == hosts * pages);
    let used = 100.0 * gaps.len() as f64 / gaps.iter().sum::<Duration>().as_secs_f64();
    println!(
        "three nodes, with {done:?} pages: {used:.2}% of the permitted rate; the shortest gap was {:?}",
        gaps.iter().min().context("no gap")?
    );
    Ok(())
}

/// Fetches from a crawl for a minute, and reports the memory of this process.
async fn node(url: &str) -> anyhow::Result<()> {
    let node = hasty().connect(url).await?;
    let leases = node.leases().take_until(tokio::time::sleep(Duration::from_mins(1)));
    leases.try_for_each_concurrent(AT_ONCE, |lease| workload::answer(lease, "")).await?;
    let (start, stats) = (Instant::now(), Frontier::console().connect(url).await?.survey().await?.stats);
    println!(
        "a node of {} hosts has done {} pages in a peak of {:.0} MiB; a survey beside it takes {:.1?}",
        stats.hosts,
        stats.urls.done,
        memory("VmHWM"),
        start.elapsed()
    );
    Ok(node.close().await.map(drop)?)
}

/// A million hosts, which a console adds and a node in a process of its own then takes in.
async fn many_hosts() -> anyhow::Result<()> {
    let (url, urls) = (new_crawl()?, 4_000_000);
    let console = Frontier::console().connect(&url).await?;
    console.add((0..urls).map(|number| workload::url(number, 1_000_000))).await?;
    console.close().await?;
    let mut node = Command::new(std::env::current_exe()?);
    node.args(["node", &url]);
    ensure!(tokio::task::spawn_blocking(move || node.status()).await??.success());
    let (client, connection) = tokio_postgres::connect(&server()?, tokio_postgres::NoTls).await?;
    tokio::spawn(connection);
    let table = format!("frontier_{}.records", url.rsplit('=').next().unwrap_or_default());
    let size: i64 =
        client.query_one("SELECT pg_total_relation_size($1::text::regclass)", &[&table]).await?.get(0);
    println!("its {urls} URLs take {} bytes each in the database", size as u64 / urls);
    Ok(())
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match arguments().iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["node", url] => node(url).await,
        ["many-hosts"] => many_hosts().await,
        [] => {
            throughput().await?;
            three_nodes().await?;
            many_hosts().await
        }
        _ => bail!("the only part that runs alone is many-hosts"),
    }
}
