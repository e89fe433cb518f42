//! One host name: its pace, origins, queue and seen URLs, and the rules by which they change.
//!
//! [`state::Host`] holds the parts, and changes only by `apply`, both live and when the journal is replayed.
//! Live changes go through an [`edit::Edit`], which journals them. The other modules each answer one event.

pub(crate) mod barren;
pub(crate) mod duplicates;
pub(crate) mod edit;
pub(crate) mod fetch;
pub(crate) mod gate;
pub(crate) mod hops;
pub(crate) mod id;
pub(crate) mod intake;
pub(crate) mod lane;
pub(crate) mod notices;
pub(crate) mod orders;
pub(crate) mod origin;
pub(crate) mod outcome;
pub(crate) mod pace;
pub(crate) mod plan;
pub(crate) mod queue;
pub(crate) mod report;
mod revisit;
pub(crate) mod robots;
pub(crate) mod sorting;
pub(crate) mod state;
pub(crate) mod sweep;
pub(crate) mod turn;
pub(crate) mod unsettled;
