//! Which hosts are in memory. [`table::HostTable`] is the only way to change one.

mod census;
pub(crate) mod cold;
mod domain_limits;
pub(crate) mod index;
pub(crate) mod mark_budget;
pub(crate) mod table;
