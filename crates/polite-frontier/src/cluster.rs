//! What the scheduler knows of a cluster: which partitions it owns, and the messages for and from the others.
//!
//! A crawl on one machine takes on all partitions when it opens, and never sends a message.

pub(crate) mod handover;
pub(crate) mod inbox;
pub(crate) mod outbox;
pub(crate) mod ownership;
