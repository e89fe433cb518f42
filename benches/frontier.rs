//! The frontier on a folder, through its public API, with every commit acknowledged.
//!
//! Each part runs in a process of its own, so that its memory is its own.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use frontier_benches::workload::{self, AT_ONCE, batches, disk, hasty, memory};
use frontier_benches::{arguments, median};
use futures::TryStreamExt;
use polite_frontier::{Frontier, Lease};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const MILLION: u64 = 1_000_000;

/// Seconds for a program that only parses, dedups in a hash set, and appends to a file. Then, the seconds that it
/// takes more to sync that file and a second one for each batch, as a commit does.
fn limit(folder: &Path) -> anyhow::Result<(f64, f64)> {
    let (mut head, mut syncing) = (File::create(folder.join("head"))?, Duration::ZERO);
    let (mut seen, mut file, mut took) =
        (HashSet::new(), BufWriter::new(File::create(folder.join("urls"))?), Duration::ZERO);
    for batch in batches(MILLION, 10_000) {
        let start = Instant::now();
        for url in &batch {
            let url = url::Url::parse(url)?;
            if seen.insert(xxhash_rust::xxh3::xxh3_64(url.as_str().as_bytes())) {
                writeln!(file, "{url}")?;
            }
        }
        file.flush()?;
        took += start.elapsed();
        let start = Instant::now();
        file.get_ref().sync_data()?;
        head.rewind()?;
        head.write_all(&seen.len().to_le_bytes())?;
        head.sync_data()?;
        syncing += start.elapsed();
    }
    Ok((took.as_secs_f64(), syncing.as_secs_f64()))
}

async fn throughput() -> anyhow::Result<()> {
    let mut rounds = [const { Vec::new() }; 5];
    for _ in 0..5 {
        let folder = tempfile::tempdir()?;
        let (working, syncing) = limit(folder.path())?;
        rounds[0].push(2e6 / working);
        rounds[4].push(2e6 / (working + syncing));
        for (name, is_batched) in [("singly", false), ("batched", true)] {
            let frontier = hasty().open(folder.path().join(name)).await?;
            rounds[1].push(2e6 / workload::add(&frontier, batches(MILLION, 10_000)).await?.as_secs_f64());
            let took = if is_batched {
                workload::drain_in_batches(&frontier, AT_ONCE).await?
            } else {
                workload::drain(&frontier, AT_ONCE).await?
            };
            rounds[2 + usize::from(is_batched)].push(1e6 / took.as_secs_f64());
            ensure!(frontier.close().await?.urls.done == MILLION);
        }
    }
    let [limit, adding, singly, batched, synced_limit] = rounds.map(median);
    println!("the limit: {limit:.0} adds/s, and {synced_limit:.0} with syncs");
    println!(
        "adding: {adding:.0} adds/s, {:.2} of the limit, {:.2} of that with syncs",
        adding / limit,
        adding / synced_limit
    );
    println!("lease, gate and finish: {singly:.0} URLs/s, {:.2} of the limit", singly / limit);
    println!("the same, in batches: {batched:.0} URLs/s, {:.2} of the limit", batched / limit);
    Ok(())
}

/// How soon a crawl of a million healthy hosts gives its first page, counted from before the state is opened.
async fn first_page() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let urls: Vec<String> = (0..MILLION).map(|number| workload::url(number, MILLION)).collect();
    for (situation, urls) in [("all are added first", &urls[..]), ("the crawl is resumed", &[])] {
        let start = Instant::now();
        let frontier = Frontier::builder("benchbot").max_in_flight(AT_ONCE as u32).open(&folder).await?;
        frontier.add(urls).await?;
        let (mut leases, mut robots) = (frontier.leases(), 0);
        while let Some(lease @ Lease::Robots(_)) = leases.try_next().await? {
            drop(workload::answer(lease, "User-agent: *\nDisallow: /cart\n"));
            robots += 1;
        }
        println!(
            "1M hosts, when {situation}: the first page after {:.2?} and {robots} robots.txt",
            start.elapsed()
        );
        frontier.close().await?;
    }
    Ok(())
}

/// `frontier add` beside awk. It needs `cargo build --release` first.
fn command() -> anyhow::Result<()> {
    let (folder, binary) = (tempfile::tempdir()?, std::env::current_exe()?.with_file_name("../frontier"));
    let (list, table) = (folder.path().join("urls"), folder.path().join("rows.csv"));
    let urls = || batches(MILLION, 10_000).flatten();
    std::fs::write(&list, urls().map(|url| url + "\n").collect::<String>())?;
    let rows = urls().enumerate().map(|(id, url)| format!("{id},{url},Product {id}\n"));
    std::fs::write(&table, "id,url,name\n".to_owned() + &rows.collect::<String>())?;
    let time = |command: &mut Command, input: &Path| -> anyhow::Result<f64> {
        let (output, start) = (File::create(folder.path().join("output"))?, Instant::now());
        let status = command.arg(input).stdout(output.try_clone()?).stderr(output).status();
        ensure!(status.with_context(|| format!("{command:?} cannot run"))?.success());
        Ok(start.elapsed().as_secs_f64())
    };
    let add =
        |input| time(Command::new(&binary).args(["add", "--state"]).arg(tempfile::tempdir()?.path()), input);
    let (mut awk, mut lines, mut rows) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..5 {
        awk.push(time(Command::new("awk").arg("!seen[$0]++"), &list)?);
        lines.push(add(&list)?);
        rows.push(add(&table)?);
    }
    let [awk, lines, rows] = [awk, lines, rows].map(median);
    println!("frontier add: {lines:.2} s, awk: {awk:.2} s, {:.2} times as long", lines / awk);
    println!("the same URLs as CSV rows: {rows:.2} s, {:.2} times as long as lines", rows / lines);
    Ok(())
}

/// Disk and memory over a long crawl: rounds of URLs that are added, finished and at last forgotten.
async fn churn() -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let frontier = hasty().queue_memory(16 << 20).open(&folder).await?;
    for round in 0..30 {
        frontier
            .add((round * MILLION..(round + 1) * MILLION).map(|number| workload::url(number, 100)))
            .await?;
        workload::drain(&frontier, AT_ONCE).await?;
        if round >= 3 {
            let hosts: Vec<_> = (0..100).map(|host| format!("www.site{host}.com")).collect();
            futures::future::try_join_all(hosts.iter().map(|host| frontier.forget(host))).await?;
        }
        let (known, on_disk) = (frontier.stats().urls.done, disk(folder.path())? >> 20);
        println!(
            "{}M finished, {known} still known: {on_disk} MiB of disk, {:.0} MiB of memory",
            round + 1,
            memory("VmRSS")
        );
    }
    Ok(frontier.close().await.map(drop)?)
}

async fn real_time() -> anyhow::Result<()> {
    let (folder, hosts, pages) = (tempfile::tempdir()?, 10_000, 30);
    let frontier = hasty().open(&folder).await?;
    frontier.add((0..hosts * pages).map(|number| workload::url(number, hosts))).await?;
    frontier.seal();
    let (mut last, mut gaps) = (HashMap::new(), Vec::new());
    let note = |lease: Lease| {
        let now = Instant::now();
        gaps.extend(last.insert(lease.url().host_str().map(str::to_owned), now).map(|before| now - before));
        workload::answer(lease, "User-agent: *\nCrawl-delay: 1\n")
    };
    frontier.leases().try_for_each_concurrent(AT_ONCE, note).await?;
    ensure!(gaps.len() as u64 == hosts * pages);
    let used = 100.0 * gaps.len() as f64 / gaps.iter().sum::<Duration>().as_secs_f64();
    println!(
        "10,000 hosts at Crawl-delay 1: {used:.2}% of the permitted rate; the shortest gap was {:?}",
        gaps.iter().min().context("no gap")?
    );
    Ok(Frontier::close(&frontier).await.map(drop)?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    const PARTS: [&str; 5] = ["throughput", "first-page", "command", "churn", "real-time"];
    match arguments().first().map(String::as_str) {
        Some("throughput") => throughput().await,
        Some("first-page") => first_page().await,
        Some("command") => command(),
        Some("churn") => churn().await,
        Some("real-time") => real_time().await,
        Some(_) => bail!("the parts are {PARTS:?}"),
        None => PARTS.iter().try_for_each(|part| {
            Command::new(std::env::current_exe()?).arg(part).status()?.success().then_some(()).context(*part)
        }),
    }
}
