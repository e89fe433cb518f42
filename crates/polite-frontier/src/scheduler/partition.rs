//! Where each partition's hosts are: in memory here, *cold* in the store, or another node's.
//!
//! When hosts outgrow their memory, some of a partition leave it. That partition then has a record of their figures
//! and of when they are next due, and an *inbox* for what arrives for them. They come back together, and only then is
//! the inbox acted on. So a host is read and written once for many URLs, and `finish` never waits for a read.
//!
//! That is the way of Mercator's sieve and of IRLbot's DRUM. A partition's record says when its first cold host is due, and the
//! partitions that are due take turns in memory.
//!
//! A page yields far more links than a crawl can follow, and most are for hosts that it has not met. So once enough hosts are
//! busy, a link to a new host waits in its partition's inbox too, behind a small cache that drops most
//! repeats. Each host of the working set then stays for about 32 requests, which share the cost of its robots.txt and of its
//! records. An inbox of 16 MiB is acted on before its partition's turn, and no lease is granted while one has twice that.
//!
//! A crawl on one machine is a node that owns all partitions. A node of a cluster has the same scheduler and the same
//! loader. It hands a partition over by making its hosts cold, and the next owner brings them back when they are due. Messages
//! between nodes go through a table of the database, from which their owner moves those for cold hosts to the inbox.

pub(crate) mod eviction;
mod figures;
pub(crate) mod ownership;
pub(crate) mod pins;
mod recent_links;
pub(crate) mod rotation;
mod schedule;
pub(crate) mod sieve;
pub(crate) mod table;
pub(crate) mod working_set;
