//! A focused crawler: it follows first the links that speak of a topic, and gives up on a trail that has gone cold.
//!
//!     cargo run --release --example focused -- https://example.com/ rust

use std::io::{Write, stdout};

use anyhow::Context;
use futures::TryStreamExt;
use polite_crawler::{Crawler, Follow, Kind, Link, Record};
use polite_frontier::Frontier;

/// A trail is given up after this many links in a row that say nothing of the topic.
const MOST_MISSES: u8 = 2;

/// Each link carries one byte: how many links in a row have missed the topic, up to and with it.
fn judge(topic: &str, page: &Record, link: &Link) -> Option<Follow> {
    let is_on_topic = [&link.text, &link.url].iter().any(|text| text.to_lowercase().contains(topic));
    if is_on_topic {
        return Some(Follow::default().priority(10).data([0]));
    }
    let misses = page.data.first().unwrap_or(&0) + 1;
    (misses <= MOST_MISSES).then(|| Follow::default().data([misses]))
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let mut args = std::env::args().skip(1);
    let (seed, topic) = args.next().zip(args.next()).context("give the URL of a site, and a word")?;
    let topic = topic.to_lowercase();
    let crawler = Crawler::builder(Frontier::builder("examplebot"))
        .on_link(move |page, link| judge(&topic, page, link))
        .max_pages(100)
        .in_memory()
        .await?;
    crawler.seed([seed]).await?;
    crawler.frontier().seal();

    let mut pages = crawler.pages();
    while let Some(page) = pages.try_next().await? {
        if page.kind == Kind::Page && page.data == [0] {
            writeln!(stdout(), "{} {:?}", page.url, page.title.as_deref().unwrap_or_default())?;
        }
        page.acknowledge().await?;
    }
    crawler.frontier().close().await?;
    Ok(())
}
