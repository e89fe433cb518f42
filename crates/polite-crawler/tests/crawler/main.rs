//! The crawler through its public API, against servers of the tests' own on loopback.
#![cfg(test)]

mod name_server;
mod names;
mod site;
mod strain;
