//! The number by which the parts that do not hold a host speak of it.

/// Names a host while it is in memory.
pub(crate) type HostId = u32;
