//! The binary, judged from the side of servers on loopback.
#![cfg(test)]

mod broad;
mod cluster;
mod content;
mod crawling;
mod downloads;
mod identity;
mod network;
mod operating;
mod pipeline;
mod proxying;
mod reports;
mod rig;
mod robots;
mod rotation;
mod rows;
mod second_run;
mod settings;
mod tls;
mod wider_scope;
