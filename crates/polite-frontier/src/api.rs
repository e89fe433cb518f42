//! What a caller holds: the builder, the frontier, its streams and its leases.

pub(crate) mod builder;
pub(crate) mod frontier;
pub(crate) mod intake;
pub(crate) mod lease;
mod links;
#[cfg(feature = "postgres")]
pub(crate) mod migrate;
pub(crate) mod no_turn;
pub(crate) mod page_lease;
pub(crate) mod pauses;
pub(crate) mod permit;
pub(crate) mod request;
#[cfg(feature = "reqwest")]
pub(crate) mod reqwest_client;
pub(crate) mod saved_crawl;
pub(crate) mod saved_notices;
pub(crate) mod saving;
pub(crate) mod streams;
mod terms;
pub(crate) mod turn;
pub(crate) mod unsettled;
