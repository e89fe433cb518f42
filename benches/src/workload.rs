//! URLs to add, and a crawler that fetches nothing.

use std::path::Path;
use std::time::{Duration, Instant};

use futures::future::OptionFuture;
use futures::{FutureExt, TryStreamExt};
use http::{HeaderMap, StatusCode};
use polite_frontier::{Builder, Error, Frontier, Lease, Reply};

/// How many URLs one call adds, and so how many one acknowledgement covers.
pub const BATCH: usize = 10_000;
/// How many leases are out at once.
pub const AT_ONCE: usize = 4096;
/// How many leases a caller that works in batches takes at once.
const LEASED_AT_ONCE: usize = 256;

const WORDS: [&str; 16] = [
    "news", "catalog", "blog", "docs", "item", "forum", "wiki", "shop", "sport", "video", "tag", "user",
    "help", "archive", "world", "media",
];

/// The URL of this number, about 69 bytes long. Hosts take turns, which is the worst order for a cache.
pub fn url(number: u64, hosts: u64) -> String {
    let mut random = fastrand::Rng::with_seed(number);
    let [section, topic] = [(); 2].map(|()| WORDS[random.usize(..WORDS.len())]);
    format!("https://www.site{}.com/{section}/{topic}/{:016x}-{number}.html", number % hosts, random.u64(..))
}

/// Twice `urls` adds in batches. Every other add repeats a random earlier URL.
pub fn batches(urls: u64, hosts: u64) -> impl Iterator<Item = Vec<String>> {
    let mut random = fastrand::Rng::with_seed(1);
    (0..urls).step_by(BATCH / 2).map(move |first| {
        (first..urls.min(first + BATCH as u64 / 2))
            .flat_map(|new| [url(new, hosts), url(random.u64(..=new), hosts)])
            .collect()
    })
}

/// The time that `add` takes over all batches. Each is saved before the next starts, and making them is not counted.
pub async fn add(frontier: &Frontier, batches: impl Iterator<Item = Vec<String>>) -> Result<Duration, Error> {
    let mut took = Duration::ZERO;
    for batch in batches {
        let start = Instant::now();
        frontier.add(&batch).await?;
        took += start.elapsed();
    }
    Ok(took)
}

/// A frontier with no delay of its own.
pub fn hasty() -> Builder {
    Frontier::builder("benchbot").delay(Duration::ZERO)
}

/// Finishes a lease at once, with this robots.txt or with an empty page.
pub fn answer(lease: Lease, robots_txt: &str) -> impl Future<Output = Result<(), Error>> + use<> {
    let reply = Reply::new(lease.url(), StatusCode::OK, &HeaderMap::new());
    match lease {
        Lease::Robots(lease) => lease.finish(reply.body(robots_txt)).left_future(),
        Lease::Page(lease) => lease.finish(reply, [""; 0]).right_future(),
    }
}

const RULES: &str =
    "User-agent: *\nDisallow: /admin/\nDisallow: /*?sort=\nAllow: /admin/help\nDisallow: /cart\n";

/// As [`drain`], for a caller that takes leases a batch at a time and waits for one acknowledgement of each batch.
///
/// A `finish` takes effect at the call, and commits are saved in order, so the last covers the others.
pub async fn drain_in_batches(frontier: &Frontier, at_once: usize) -> Result<Duration, Error> {
    let start = Instant::now();
    frontier.seal();
    let batches = frontier.leases().map_ok(|lease| answer(lease, RULES)).try_ready_chunks(LEASED_AT_ONCE);
    let last_of = async |mut batch: Vec<_>| OptionFuture::from(batch.pop()).await.unwrap_or(Ok(()));
    batches.map_err(|failed| failed.1).try_for_each_concurrent(at_once / LEASED_AT_ONCE, last_of).await?;
    Ok(start.elapsed())
}

/// The time that it takes to lease, gate and finish all that is queued.
pub async fn drain(frontier: &Frontier, at_once: usize) -> Result<Duration, Error> {
    let start = Instant::now();
    frontier.seal();
    frontier.leases().try_for_each_concurrent(at_once, |lease| answer(lease, RULES)).await?;
    Ok(start.elapsed())
}

/// A figure of this process from Linux's `/proc/self/status`, such as `VmHWM`, in MiB.
pub fn memory(field: &str) -> f64 {
    memory_of("self", field)
}

/// As [`memory`], for the process with this id.
pub fn memory_of(process: &str, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap_or_default();
    let value = status.lines().find_map(|line| {
        line.strip_prefix(field)?.trim_matches([':', ' ', '\t', 'k', 'B']).parse::<f64>().ok()
    });
    value.unwrap_or(f64::NAN) / 1024.0
}

/// The bytes of a file, or of all that is in a folder.
pub fn disk(path: &Path) -> std::io::Result<u64> {
    if path.is_dir() {
        std::fs::read_dir(path)?.map(|entry| disk(&entry?.path())).sum()
    } else {
        Ok(path.metadata()?.len())
    }
}
