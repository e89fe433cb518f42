//! Which hosts are in memory. [`table::HostTable`] is the only way to change one.

pub(super) mod census;
pub(crate) mod domain_limits;
pub(crate) mod index;
pub(crate) mod mark_budget;
pub(crate) mod table;
