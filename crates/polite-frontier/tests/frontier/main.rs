//! The frontier through its public API. Tests of time run on tokio's paused clock.
#![cfg(test)]

mod blocking;
mod corners;
mod crashes;
mod damage;
mod folders;
mod hops;
mod large_hosts;
mod memory;
mod pipeline;
mod promises;
mod refusals;
mod scheduling;
mod script;
mod settling;
mod single_requests;
mod steering;
mod tracking;
mod turns;
mod upgrades;
mod watching;
mod working_set;
