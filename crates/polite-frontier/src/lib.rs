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

mod api;
mod checkup;
mod clock;
mod driver;
mod error;
mod format;
#[cfg(any(test, feature = "fuzzing"))]
mod fuzzing;
mod scheduler;
mod seen;
#[cfg(feature = "signing")]
mod signing;
#[cfg(test)]
mod simulation;
mod store;
mod url;

pub use api::builder::Builder;
pub use api::frontier::Frontier;
pub use api::intake::Intake;
pub use api::lease::{Lease, RobotsLease};
#[cfg(feature = "postgres")]
pub use api::migrate::migrate;
pub use api::no_turn::NoTurn;
pub use api::page_lease::PageLease;
pub use api::pauses::{Pause, Pauses};
pub use api::request::{Added, Request};
#[cfg(feature = "reqwest")]
pub use api::reqwest_client::{Fetched, ReqwestClient};
pub use api::saved_crawl::{SavedCrawl, SavedSettings};
pub use api::saved_notices::{SavedNotice, SavedNotices};
pub use api::saving::Saving;
pub use api::streams::{Leases, Notices};
pub use api::turn::Turn;
pub use api::unsettled::Unsettled;
pub use checkup::{Checkup, check, repair};
pub use error::{Error, ErrorKind};
pub use format::current::Trap;
#[cfg(feature = "fuzzing")]
#[doc(hidden)]
pub use fuzzing::decode_any_record;
pub use robots_policy;
pub use scheduler::exclusion::Candidate;
pub use scheduler::notices::notice::{Notice, Reason};
pub use scheduler::reply::Reply;
pub use scheduler::report::{
    Counts, DelaySource, Explanation, Hold, HostReport, OriginReport, RobotsState, Stats, Survey, UrlReport,
    UrlState,
};
pub use scheduler::views::listing::Selection;
#[cfg(feature = "signing")]
pub use signing::{Signer, SigningKey};
pub use store::cluster::Node;
pub use url::blocklist::Blocklist;
pub use url::refusal::Refusal;
pub use url::site::{site_name, sites_of};
