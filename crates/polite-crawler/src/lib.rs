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

mod anchors;
mod budget;
mod builder;
mod challenge;
mod change;
mod charset;
mod client;
mod conduct;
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
mod hooks;
mod html;
mod input;
mod limits;
mod link;
mod live_robots;
mod markup;
mod memo;
mod novelty;
mod output;
mod page_reader;
mod pages;
mod provenance;
mod readers;
mod record;
mod references;
mod request_record;
mod request_reporter;
mod requisites;
mod row;
mod run;
mod saved_scope;
mod scope;
mod seed;
mod sitemap;
mod strip;
mod summary;
mod unfetched;
mod url_list;
mod visit;
mod visitor;

pub use builder::Builder;
pub use conduct::Conduct;
pub use crawler::Crawler;
pub use error::Error;
#[cfg(fuzzing)]
pub use fuzzing::{read_any_page, read_any_sitemap};
pub use input::{Input, InputBatch};
pub use link::{Follow, Link};
pub use live_robots::LiveRobots;
pub use output::{JsonLines, RequestLog, Warc, append_json_line};
pub use pages::Page;
pub use polite_frontier;
pub use readers::{PageContents, SitemapContents, read_page, read_sitemap};
pub use record::{Change, Fate, Kind, Record};
pub use request_record::RequestRecord;
pub use row::Row;
pub use scope::{Scope, ScopeReport};
pub use seed::parse_seed;
pub use summary::{Dropped, Summary};
pub use url_list::{Line, UrlList};
