//! A crawl frontier: it tells a crawler which URL it may fetch, and when.
//!
//! You add URLs and take [`Lease`]s. Each lease is permission for one request, which you make with any
//! HTTP client and report back with a [`Reply`].
//!
//! ```
//! use futures::TryStreamExt;
//! use polite_frontier::{Frontier, Lease, Reply};
//! # use std::time::Duration;
//! # async fn fetch(url: &url::Url) -> Reply { Reply::new(url, http::StatusCode::OK, &http::HeaderMap::new()) }
//! # async fn fetch_page(url: &url::Url) -> (Reply, Vec<url::Url>) { (fetch(url).await, Vec::new()) }
//!
//! # #[tokio::main(flavor = "current_thread", start_paused = true)]
//! # async fn main() -> Result<(), polite_frontier::Error> {
//! let frontier = Frontier::builder("mybot").max_in_flight(64).in_memory().await?; // or .open("crawl-state")
//! frontier.add(["https://example.com/"]).await?;
//! frontier.seal();
//! frontier.leases().try_for_each_concurrent(64, |lease| async {
//!     match lease {
//!         Lease::Robots(lease) => {
//!             let reply = fetch(lease.url()).await;
//!             lease.finish(reply).await
//!         }
//!         Lease::Page(lease) => {
//!             let (reply, links) = fetch_page(lease.url()).await;
//!             lease.finish(reply, links).await
//!         }
//!     }
//! }).await?;
//! assert_eq!(frontier.close().await?.urls.done, 1);
//! # Ok(()) }
//! ```
//!
//! # Promises
//!
//! They hold by default, with nothing to turn on.
//!
//! 1. **Gate.** A page is leased only if its origin's current robots.txt allows it.
//! 2. **Pace.** A host name has one request in flight at most, and rests for its delay after each.
//! 3. **Embargo.** While robots.txt fails, its origin is paused for 12 hours; then the last good copy
//!    applies, for up to 30 days.
//! 4. **Back off.** A 429, a 503 or a bot challenge pauses the whole host, and other failures slow it.
//! 5. **Restart.** All of this holds across a restart, a crash or a power cut.
//! 6. **Nothing lost.** An acknowledged URL is leased at least once, and a page's outcome and links
//!    are saved together or not at all.
//! 7. **No waste.** A ready host is never held up by a waiting one. Domains take turns, hosts that answer keep
//!    flowing beside those that hang, and none starves.
//!
//! Everything here needs a tokio runtime with its timer enabled.

mod address;
mod builder;
mod challenge;
mod change_rate;
mod checkup;
mod clock;
mod cluster;
mod commit;
mod dispatch;
mod driver;
mod error;
mod exclusion;
mod format;
mod frontier;
#[cfg(any(test, fuzzing))]
mod fuzzing;
mod grant;
mod handle;
mod host;
mod host_table;
mod intake;
mod lease;
mod lease_report;
mod limiter;
mod listing;
mod lookup;
#[cfg(feature = "postgres")]
mod migrate;
mod notice;
mod notice_queues;
mod page_lease;
mod permit;
mod reads;
mod redirect;
mod refusal;
mod reply;
mod report;
mod request;
#[cfg(feature = "reqwest")]
mod reqwest_client;
mod rules_cache;
mod saved_notice_queue;
mod saved_notices;
mod scheduler;
mod settings;
#[cfg(test)]
mod simulation;
mod store;
mod streams;
mod url_traps;

pub use builder::Builder;
pub use checkup::{Checkup, check, repair};
pub use error::{Error, ErrorKind};
pub use exclusion::Candidate;
pub use format::current::Trap;
pub use frontier::Frontier;
#[cfg(fuzzing)]
pub use fuzzing::decode_any_record;
pub use intake::Intake;
pub use lease::{Lease, RobotsLease};
pub use listing::Selection;
#[cfg(feature = "postgres")]
pub use migrate::migrate;
pub use notice::{Notice, Reason};
pub use page_lease::PageLease;
pub use refusal::Refusal;
pub use reply::Reply;
pub use report::{
    Counts, DelaySource, Explanation, Hold, HostReport, Node, OriginReport, RobotsState, Stats, Survey,
    UrlReport, UrlState,
};
pub use request::{Added, Request};
#[cfg(feature = "reqwest")]
pub use reqwest_client::{Fetched, ReqwestClient};
pub use robots_policy;
pub use saved_notices::{SavedNotice, SavedNotices};
pub use streams::{Leases, Notices};
