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

mod budget;
mod builder;
mod challenge;
mod charset;
mod client;
mod content;
mod crawler;
mod css;
mod describe;
mod digest;
mod error;
mod fetcher;
mod figures;
#[cfg(any(test, fuzzing))]
mod fuzzing;
mod gunzip;
mod harvest;
mod html;
mod limits;
mod live_robots;
mod markup;
mod memo;
mod novelty;
mod output;
mod page_reader;
mod provenance;
mod record;
mod references;
mod requisites;
mod run;
mod saved_scope;
mod scope;
mod seed;
mod sitemap;
mod strip;
mod summary;
mod url_list;
mod visit;
mod visitor;

pub use builder::Builder;
pub use crawler::Crawler;
pub use error::Error;
#[cfg(fuzzing)]
pub use fuzzing::{read_any_page, read_any_sitemap};
pub use live_robots::LiveRobots;
pub use output::{JsonLines, Warc};
pub use polite_frontier;
pub use record::{Kind, Record};
pub use scope::Scope;
pub use seed::parse_seed;
pub use summary::{Dropped, Summary};
pub use url_list::{Line, UrlList};
