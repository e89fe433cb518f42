//! A polite web crawler on hyper and [`polite_frontier`].
//!
//! The frontier decides what may be fetched and when. This crate fetches it, finds links and sitemaps,
//! keeps to a scope, and gives you a [`Record`] of each page.
//!
//! ```no_run
//! use polite_crawler::Crawler;
//! use polite_crawler::polite_frontier::Frontier;
//!
//! # async fn crawl() -> Result<(), polite_crawler::Error> {
//! let crawler = Crawler::builder(Frontier::builder("mybot")).max_depth(2).open("crawl-state").await?;
//! crawler.seed(["https://example.com/"]).await?;
//! crawler.frontier().seal();
//! crawler.run(|record| Ok(println!("{:?} {}", record.status, record.url))).await?;
//! crawler.frontier().close().await?;
//! # Ok(()) }
//! ```

mod crawl;
mod error;
mod fetch;
#[cfg(any(test, feature = "fuzzing"))]
mod fuzzing;
mod output;
mod read;
mod record;
mod report;
mod rows;
mod scope;
mod visit;

pub use crawl::builder::Builder;
pub use crawl::crawler::Crawler;
pub use crawl::live_robots::LiveRobots;
pub use crawl::pages::Page;
pub use crawl::relay::Relay;
pub use crawl::relayed::{NotRelayed, RelayedBody};
pub use crawl::summary::Summary;
pub use error::Error;
pub use fetch::addresses::{is_public, names_a_private_address};
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use fuzzing::{decode_any_body, read_any_headers, read_any_page, read_any_sitemap};
pub use output::{JsonLines, RequestLog, Warc, append_json_line, line_of};
pub use polite_frontier;
pub use read::challenge::is_challenge;
pub use read::page_text::MainText;
pub use record::link::{Follow, Link};
pub use record::request::{Identity, RequestRecord};
pub use record::{Change, Fate, Kind, Record};
pub use report::{Conduct, ConductFilter};
pub use rows::url_list::Line;
pub use rows::{Input, InputBatch};
pub use scope::ScopeReport;
pub use scope::bounds::Scope;
pub use scope::dropped::Dropped;
pub use scope::patterns::check_pattern;
pub use scope::row::Row;
pub use scope::seed::parse_seed;
pub use scope::seed_hosts::SeedHosts;
pub use visit::readers::{PageContents, SitemapContents, read_page, read_sitemap};
