//! What is known of URLs, begun in memory and completed from the store without the scheduler.

pub(crate) mod listing;
pub(crate) mod lookup;
