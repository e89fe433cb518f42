//! The stored format, which `docs/storage.md` describes. No type outside this module is serialised.
//!
//! Each value says in its envelope which format wrote it. One of an earlier format is upgraded as it is
//! read, so the rest of the crate sees only the current types.

pub(crate) mod codec;
pub(crate) mod cold;
pub(crate) mod current;
pub(crate) mod envelope;
pub(crate) mod key;
mod upgrade;
mod v1;

/// The format that this release writes.
pub(crate) const FORMAT: u32 = 3;
