//! What the `frontier` command and the Python package share, so that the command can reach a crawl that either runs.
//!
//! It has no public interface: any release may change all of it, and its two users ask for its exact version.
#![doc(hidden)]

pub mod failure;
pub mod json;
pub mod options;
pub mod prose;
pub mod query;
pub mod socket;
pub mod state;
pub mod text;
pub mod units;
