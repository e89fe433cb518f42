//! How changes reach the store, and come back from it.
//!
//! A commit appends changes to the [`journal`]. A [`checkpoint`] later moves a host's changes into records of
//! its own, and [`recovery`] rebuilds hosts from both.

mod backlog;
pub(crate) mod checkpoint;
pub(crate) mod journal;
pub(crate) mod recovery;
