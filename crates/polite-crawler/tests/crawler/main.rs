//! The crawler through its public API, against servers of the tests' own on loopback.
#![cfg(test)]

mod archives;
mod bodies;
mod conduct;
mod connections;
mod embedding;
mod inputs;
mod name_server;
mod names;
mod redirects;
mod refusals;
mod secrets;
mod site;
mod sitemaps;
mod strain;
mod traps;
