//! One host name: its pace, origins, queue and seen URLs, and the rules by which they change.
//!
//! [`state::Host`] holds the parts, and changes only by `apply`, both live and when the journal is replayed.
//! Live changes go through an [`edit::Edit`], which journals them. The other modules each answer one event.
//!
//! A host has a lane for each origin and priority, some for not-before times, one for each final fate, and one for
//! robots hops. A URL stays at the front of its lane while it is leased, so a grant writes nothing and a crash needs
//! no undoing. A hop is queued on its *target* host, and waits for no other, so two sites that redirect to each other cannot deadlock.
//!
//! An entry can be reached only at the front of its lane. So news about a URL that is filed already, such as a better rank,
//! is noted beside its fingerprint, and a sweep then moves it. An exclusion is applied by the same sweep.
//!
//! governor enforces the delay. It cannot be asked without taking a cell, so the cell is taken as of the moment
//! that a fetch ends, and the time in its next refusal goes into the timer queue and the store.

pub(crate) mod barren;
pub(crate) mod duplicates;
pub(crate) mod edit;
pub(crate) mod fetch;
pub(crate) mod gate;
pub(crate) mod hops;
pub(crate) mod id;
pub(crate) mod intake;
pub(crate) mod lane;
pub(crate) mod needed_marks;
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
pub(crate) mod settings;
pub(crate) mod sorting;
mod stale;
pub(crate) mod state;
pub(crate) mod sweep;
pub(crate) mod turn;
pub(crate) mod unsettled;
