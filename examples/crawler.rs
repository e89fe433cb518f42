//! Crawls a site politely, and prints each page. Run it again and it resumes.
//!
//!     cargo run --release --example crawler -- https://example.com/

use std::io::{Write, stdout};

use anyhow::Context;
use polite_crawler::{Crawler, Kind};
use polite_frontier::Frontier;

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let seed = std::env::args().nth(1).context("give the URL of a site")?;
    let crawler =
        Crawler::builder(Frontier::builder("examplebot")).max_pages(100).open("frontier-state").await?;
    crawler.seed([seed]).await?;
    crawler.frontier().seal();
    crawler
        .run(|record| match (record.kind, record.status) {
            (Kind::Robots, _) => Ok(()),
            (_, Some(status)) => writeln!(stdout(), "{status} {} ({} bytes)", record.url, record.body.len()),
            (_, None) => {
                writeln!(stdout(), "--- {}: {}", record.url, record.error.as_deref().unwrap_or_default())
            }
        })
        .await?;
    let stats = crawler.frontier().close().await?;
    println!("{} done, {} queued, {} hosts paused", stats.urls.done, stats.urls.queued, stats.paused);
    Ok(())
}
