//! Real processes on a folder, killed at random moments or stopped by a full disk. `ROUNDS=200` kills more.
#![cfg(unix)]

use std::collections::HashSet;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use futures::TryStreamExt;
use polite_frontier::{Error, Frontier, Lease, UrlState};

use crate::script::*;

const BATCH: u64 = 100;

fn url(number: u64) -> String {
    format!("http://h{}.com/{number}/{:x}", number % 300, fastrand::Rng::with_seed(number).u128(..))
}

/// A budget this small keeps its queues, marks and hosts leaving memory and coming back.
async fn open(folder: &Path) -> Result<Frontier, Error> {
    builder().memory(300_000).open(folder).await
}

async fn fetch(lease: Lease, tell: impl Fn(String)) -> Result<(), Error> {
    let (url, reply) = (lease.url().to_string(), reply(lease.url(), 200, &[]));
    match lease {
        Lease::Robots(lease) => lease.finish(reply).await,
        Lease::Page(lease) => {
            tell(format!("leased {url}"));
            let link = (lease.depth() == 0).then(|| format!("{url}/link"));
            lease.finish(reply, link).await.map(|()| tell(format!("finished {url}")))
        }
    }
}

/// Adds and fetches without end, and prints what is acknowledged.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "the other tests here run it as their child process"]
async fn child() {
    let frontier = open(std::env::var("FOLDER").unwrap().as_ref()).await.unwrap();
    println!("\nopen");
    let add = async {
        for first in (std::env::var("FIRST").unwrap().parse::<u64>().unwrap()..).step_by(BATCH as usize) {
            frontier.add((first..first + BATCH).map(url)).await?;
            println!("added {first}");
        }
        Ok::<_, Error>(())
    };
    let (added, fetched) = futures::join!(
        add,
        frontier.leases().try_for_each_concurrent(64, |lease| fetch(lease, |line| println!("{line}")))
    );
    println!(
        "failed {:?}",
        [added, fetched, frontier.close().await.map(drop)].map(|result| result.map_err(|error| error.kind()))
    );
}

#[derive(Default)]
struct Ledger {
    added: Vec<u64>,
    finished: HashSet<String>,
    failure: Option<String>,
}

impl Ledger {
    fn take(&mut self, line: &str) {
        match line.split_once(' ') {
            Some(("added", first)) => self.added.push(first.parse().unwrap()),
            Some(("leased", url)) => assert!(!self.finished.contains(url), "{url} repeats"),
            Some(("finished", url)) => drop(self.finished.insert(url.to_owned())),
            Some(("failed", kinds)) => self.failure = Some(kinds.to_owned()),
            _ => {}
        }
    }

    /// Runs a child after `prelude`. It is killed this long after it has opened or, every fifth time, started.
    fn run(&mut self, folder: &Path, round: u64, prelude: &str, lifetime: Option<Duration>) {
        let script = format!("{prelude} exec \"$0\" --exact crashes::child --ignored --nocapture");
        let mut command = Command::new("sh");
        command
            .args(["-c", &script])
            .arg(std::env::current_exe().unwrap())
            .env("FOLDER", folder)
            .env("FIRST", (round << 32).to_string());
        let mut child = command.stdout(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert!(round % 5 == 4 || lines.any(|line| line == "open"), "the folder does not open");
        std::thread::scope(|scope| {
            scope.spawn(|| lines.for_each(|line| self.take(&line)));
            if let Some(lifetime) = lifetime {
                std::thread::sleep(lifetime);
                child.kill().unwrap();
            }
        });
        child.wait().unwrap();
    }

    async fn settle(mut self, folder: &Path) {
        let (frontier, added) = (open(folder).await.unwrap(), std::mem::take(&mut self.added));
        frontier.seal();
        let ledger = std::sync::Mutex::new(self);
        let tell = |line: String| ledger.lock().unwrap().take(&line);
        frontier.leases().try_for_each_concurrent(256, |lease| fetch(lease, tell)).await.unwrap();
        let urls: Vec<_> = added
            .iter()
            .flat_map(|&first| first..first + BATCH)
            .map(url)
            .flat_map(|url| [format!("{url}/link"), url])
            .collect();
        assert_eq!(
            frontier.add(&urls).await.unwrap().duplicate,
            urls.len() as u64,
            "an acknowledged URL or its link is lost"
        );
        assert_eq!(frontier.explain(&urls[0]).await.unwrap().state, UrlState::Done);
        let counts = frontier.close().await.unwrap().urls;
        assert!(counts.queued + counts.failed == 0 && counts.done >= urls.len() as u64, "{counts:?}");
        println!("{} acknowledged URLs and links, all done", urls.len());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn kill_9_loses_nothing_and_repeats_nothing_saved() {
    let (folder, mut ledger) = (tempfile::tempdir().unwrap(), Ledger::default());
    let (rounds, mut round) = (std::env::var("ROUNDS").map_or(6, |rounds| rounds.parse().unwrap()), 0);
    while round < rounds || ledger.finished.is_empty() {
        ledger.run(
            folder.path(),
            round,
            "",
            Some(Duration::from_millis(fastrand::u64(..200 + 1000 * round.saturating_sub(rounds)))),
        );
        assert_eq!(ledger.failure, None);
        round += 1;
    }
    ledger.settle(folder.path()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_failed_write_reaches_every_waiter_and_the_crawl_resumes_whole() {
    let (folder, mut ledger) = (tempfile::tempdir().unwrap(), Ledger::default());
    ledger.run(folder.path(), 0, "trap '' XFSZ; ulimit -f 2000;", None);
    assert_eq!(ledger.failure.as_deref(), Some("[Err(Storage), Err(Storage), Err(Storage)]"));
    ledger.settle(folder.path()).await;
}

/// Adds a URL, which upgrades its folder.
#[tokio::test]
#[ignore = "the test after it runs it as its child process"]
async fn upgrading_child() {
    let console = Frontier::console().open(std::env::var("FOLDER").unwrap()).await.unwrap();
    println!("\nopen");
    console.add(["http://new.com/"]).await.unwrap();
    console.close().await.unwrap();
}

#[tokio::test]
async fn a_kill_at_any_moment_of_an_upgrade_loses_nothing() {
    let urls_in = async |folder: &Path| {
        let console = Frontier::console().create(false).open(folder).await.unwrap();
        let urls = console.urls(Default::default()).map_ok(|it| format!("{} {}", it.url, it.state));
        let urls: HashSet<String> = urls.try_collect().await.unwrap();
        console.close().await.map(|_| urls).unwrap()
    };
    for name in ["format-1", "format-1-crashed", "format-2-crashed", "format-2-cold"] {
        let folder = tempfile::tempdir().unwrap();
        crate::folders::copy(
            &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name),
            folder.path(),
        );
        let mut expected = urls_in(folder.path()).await;
        // Each child lives twice as long as the last, until one ends by itself.
        for lifetime in (0..).map(|round| Duration::from_micros(100 << round)) {
            let mut command = Command::new(std::env::current_exe().unwrap());
            command.args(["--exact", "crashes::upgrading_child", "--ignored", "--nocapture"]);
            let mut child = command.env("FOLDER", folder.path()).stdout(Stdio::piped()).spawn().unwrap();
            let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
            assert!(lines.any(|line| line.unwrap() == "open"), "{name} does not open");
            std::thread::sleep(lifetime);
            child.kill().unwrap();
            if child.wait().unwrap().success() {
                break;
            }
            assert!(urls_in(folder.path()).await.is_superset(&expected), "{name} after {lifetime:?}");
        }
        expected.insert("http://new.com/ queued".into());
        assert_eq!(urls_in(folder.path()).await, expected);
        assert_eq!(std::fs::read_to_string(folder.path().join("FORMAT")).unwrap(), "polite-frontier 3\n");
    }
}
