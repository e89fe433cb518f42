//! Memory, disk and time as a crawl in a folder outgrows memory, through the public API and with default settings.
//!
//! Each measurement runs in a process of its own, so that its memory is its own. A second argument gives the number of
//! URLs or hosts in millions.

use std::io::{BufWriter, Write};
use std::path::Path;
use std::pin::pin;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use frontier_benches::workload::{self, AT_ONCE, batches, disk, hasty, memory, memory_of};
use frontier_benches::{arguments, median};
use futures::{StreamExt, TryStreamExt};
use polite_frontier::{Frontier, Lease, UrlState};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const MILLION: u64 = 1_000_000;
const COLUMNS: [&str; 6] =
    ["peak MiB", "µs for each URL", "disk against own bytes", "status, s", "explain, s", "first lease, s"];

/// The median of the seconds from before the folder is opened until `ask` has its answer.
async fn time_after_opening(
    folder: &Path,
    builder: polite_frontier::Builder,
    ask: impl AsyncFn(&Frontier) -> anyhow::Result<()>,
) -> anyhow::Result<f64> {
    let mut times = Vec::new();
    while times.len() < 3 && times.iter().sum::<f64>() < 10.0 {
        let start = Instant::now();
        let frontier = builder.clone().open(folder).await?;
        ask(&frontier).await?;
        times.push(start.elapsed().as_secs_f64());
        frontier.close().await?;
    }
    Ok(median(times))
}

/// Prints the [`COLUMNS`] for one crawl.
async fn measure(urls: u64, hosts: u64) -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let frontier = hasty().open(&folder).await?;
    let (adding, start) = (workload::add(&frontier, batches(urls, hosts)).await?, Instant::now());
    frontier.close().await?;
    drop(frontier);
    let each = (adding + start.elapsed()).as_secs_f64() * 1e6 / urls as f64;
    let sample = (0..urls).step_by(101).map(|number| workload::url(number, hosts).len() as f64);
    let against_own_bytes = disk(folder.path())? as f64 / (sample.sum::<f64>() * 101.0);

    let status = time_after_opening(folder.path(), Frontier::console(), async |console| {
        let stats = console.survey().await?.stats;
        ensure!((stats.urls.queued, stats.hosts) == (urls, hosts), "{stats:?}");
        Ok(())
    })
    .await?;
    let explain = time_after_opening(folder.path(), Frontier::console(), async |console| {
        ensure!(console.explain(&workload::url(urls / 2, hosts)).await?.state == UrlState::Queued);
        Ok(())
    })
    .await?;
    let first_lease = time_after_opening(folder.path(), hasty(), async |frontier| {
        Ok(frontier.leases().try_next().await?.context("no lease came")?.release().await?)
    })
    .await?;
    println!("{} {each} {against_own_bytes} {status} {explain} {first_lease}", memory("VmHWM"));
    Ok(())
}

/// Compares a crawl of a million URLs with a larger one. `hosts` gives the number of hosts for so many URLs.
fn compare(urls: u64, hosts: impl Fn(u64) -> u64) -> anyhow::Result<()> {
    let measure = |urls: u64| -> anyhow::Result<Vec<f64>> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("measure").args([urls, hosts(urls)].map(|it| it.to_string())).stderr(Stdio::inherit());
        let output = command.output()?;
        ensure!(output.status.success());
        String::from_utf8(output.stdout)?.split_whitespace().map(|figure| Ok(figure.parse()?)).collect()
    };
    let (before, large, after) = (measure(MILLION)?, measure(urls)?, measure(MILLION)?);
    println!("1M URLs on {} hosts, and {}M on {}:", hosts(MILLION), urls / MILLION, hosts(urls));
    for (column, name) in COLUMNS.iter().enumerate() {
        let (small, large) = (before[column].midpoint(after[column]), large[column]);
        println!("{name:>24} {small:9.2} {large:9.2} {:7.1} times", large / small);
    }
    Ok(())
}

/// Runs a command to its end. Returns its seconds and its peak memory in MiB, as last seen.
fn watch(command: &mut Command) -> anyhow::Result<(f64, f64)> {
    let (start, mut peak) = (Instant::now(), 0.0_f64);
    let mut child = command.spawn().with_context(|| format!("{command:?} cannot run"))?;
    loop {
        peak = peak.max(memory_of(&child.id().to_string(), "VmHWM"));
        if let Some(status) = child.try_wait()? {
            ensure!(status.success());
            return Ok((start.elapsed().as_secs_f64(), peak));
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// `frontier add` of URLs on a million hosts, and then `frontier status`. It needs `cargo build --release` first.
fn command(urls: u64) -> anyhow::Result<()> {
    let (folder, binary) = (tempfile::tempdir()?, std::env::current_exe()?.with_file_name("../frontier"));
    let (list, state) = (folder.path().join("urls"), folder.path().join("state"));
    let mut file = BufWriter::new(std::fs::File::create(&list)?);
    (0..urls).try_for_each(|number| writeln!(file, "{}", workload::url(number, MILLION)))?;
    file.flush()?;
    for (name, input) in [("add", Some(&list)), ("status", None)] {
        let (seconds, peak) = watch(Command::new(&binary).args([name, "--state"]).arg(&state).args(input))?;
        println!("frontier {name}: {seconds:.2} s, peak {peak:.0} MiB");
    }
    Ok(())
}

/// How long a host's requests stall while a new exclusion is applied to its queue.
async fn exclusion(urls: u64) -> anyhow::Result<()> {
    let folder = tempfile::tempdir()?;
    let frontier = hasty().open(&folder).await?;
    frontier.add((0..urls).map(|number| workload::url(number, 1))).await?;
    let (mut leases, start) = (frontier.leases(), Instant::now());
    let mut sorting = pin!(frontier.exclude(1, |queued| queued.url().contains("/news/")));
    let (mut last_lease, mut longest_stall, mut requests) = (start, Duration::ZERO, 0);
    loop {
        let lease = tokio::select! {
            sorted = &mut sorting => break sorted?,
            lease = leases.try_next() => lease?.context("no lease came")?,
        };
        longest_stall = longest_stall.max(std::mem::replace(&mut last_lease, Instant::now()).elapsed());
        drop(workload::answer(lease, ""));
        requests += 1;
    }
    let (longest_stall, set_aside) =
        (longest_stall.max(last_lease.elapsed()), frontier.stats().urls.set_aside);
    println!(
        "{set_aside} of {urls} URLs were set aside in {:.1?}, beside {requests} requests; the longest stall was {longest_stall:.2?}",
        start.elapsed()
    );
    Ok(frontier.close().await.map(drop)?)
}

/// Ticks of 10 ms that this process has run for.
fn cpu_ticks() -> anyhow::Result<u64> {
    let stat = std::fs::read_to_string("/proc/self/stat")?;
    let fields = stat.rsplit(") ").next().unwrap_or_default().split(' ');
    Ok(fields.skip(11).take(2).flat_map(str::parse::<u64>).sum())
}

/// Hosts with one URL each, which all give a robots.txt of their own that makes them wait for ten hours.
async fn waiting(hosts: u64) -> anyhow::Result<()> {
    let (folder, start) = (tempfile::tempdir()?, Instant::now());
    let frontier = hasty().open(&folder).await?;
    frontier.add((0..hosts).map(|number| workload::url(number, hosts))).await?;
    println!("{hosts} hosts added after {:.0?}: peak {:.0} MiB", start.elapsed(), memory("VmHWM"));
    let answer = async |(number, lease): (usize, Result<Lease, _>)| {
        let rules = format!("User-agent: *\nCrawl-delay: 36000\nDisallow: /section-{number}/\n");
        workload::answer(lease?, &rules).await
    };
    let leases = frontier.leases().take(hosts as usize).enumerate();
    leases.map(answer).buffer_unordered(AT_ONCE).try_collect::<()>().await?;
    println!("all have given their robots.txt after {:.0?}", start.elapsed());
    let mut leases = frontier.leases();
    // The last hosts' first pages are still to be judged.
    ensure!(tokio::time::timeout(Duration::from_secs(20), leases.next()).await.is_err());
    let ticks = cpu_ticks()?;
    ensure!(tokio::time::timeout(Duration::from_secs(10), leases.next()).await.is_err());
    let (idle, start) = (cpu_ticks()? - ticks, Instant::now());
    ensure!(frontier.stats().waiting == hosts);
    println!(
        "all are waiting: peak {:.0} MiB; {idle} ticks of CPU in 10 idle seconds; stats() takes {:.0?}; {} MiB of disk",
        memory("VmHWM"),
        start.elapsed(),
        disk(folder.path())? >> 20
    );
    Ok(frontier.close().await.map(drop)?)
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    const PARTS: [&str; 5] = ["many-hosts", "one-host", "exclusion", "command", "waiting"];
    let arguments = arguments();
    let numbers: Vec<u64> = arguments.iter().skip(1).map(|it| it.parse()).collect::<Result<_, _>>()?;
    let millions = |usual| numbers.first().unwrap_or(&usual) * MILLION;
    match (arguments.first().map(String::as_str), &numbers[..]) {
        (Some("measure"), &[urls, hosts]) => measure(urls, hosts).await,
        (Some("many-hosts"), _) => compare(millions(100), |urls| urls / 100),
        (Some("one-host"), _) => compare(millions(100), |_| 1),
        (Some("exclusion"), _) => exclusion(millions(8)).await,
        (Some("command"), _) => command(millions(20)),
        (Some("waiting"), _) => waiting(millions(10)).await,
        (Some(_), _) => bail!("the parts are {PARTS:?}"),
        (None, _) => PARTS.iter().try_for_each(|part| {
            Command::new(std::env::current_exe()?).arg(part).status()?.success().then_some(()).context(*part)
        }),
    }
}
