//! Where each partition's hosts are: in memory here, *cold* in the store, or another node's.
//!
//! When hosts outgrow their memory, some of a partition leave it. That partition then has a record of their figures
//! and of when they are next due, and an *inbox* for what arrives for them. They come back together, and only then is
//! the inbox acted on. So a host is read and written once for many URLs, and `finish` never waits for a read.

pub(crate) mod eviction;
mod figures;
pub(crate) mod ownership;
mod recent_links;
pub(crate) mod rotation;
mod schedule;
pub(crate) mod sieve;
pub(crate) mod table;
pub(crate) mod working_set;
