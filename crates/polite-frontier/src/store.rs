//! Where commits go. A store keeps sealed bytes under keys, and knows nothing of what they mean.

pub(crate) mod batch;
#[cfg_attr(not(any(test, feature = "postgres")), allow(dead_code, reason = "only PostgreSQL implements it"))]
pub(crate) mod cluster;
pub(crate) mod folder;
pub(crate) mod inbox;
pub(crate) mod interface;
pub(crate) mod log;
pub(crate) mod memory;
pub(crate) mod outbox;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
#[cfg(test)]
mod tests;
