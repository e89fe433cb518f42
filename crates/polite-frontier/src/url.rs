//! URLs by themselves: their normal form and domain, why one is refused, and the shapes of redirects and traps.

pub(crate) mod address;
pub(crate) mod blocklist;
pub(crate) mod redirect;
pub(crate) mod refusal;
pub(crate) mod site;
pub(crate) mod traps;
