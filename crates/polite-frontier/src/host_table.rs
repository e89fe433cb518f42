//! Which hosts are in memory. [`table::HostTable`] is the only way to change one.

mod census;
mod domain_limits;
pub(crate) mod index;
pub(crate) mod table;
