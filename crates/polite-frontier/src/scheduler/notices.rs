//! Word that a URL will not be fetched, on its way to the caller.

pub(crate) mod notice;
pub(crate) mod queues;
pub(crate) mod saved;
