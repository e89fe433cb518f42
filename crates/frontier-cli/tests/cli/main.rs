//! The binary, judged from the side of servers on loopback.
#![cfg(test)]

mod broad;
mod cluster;
mod crawling;
mod network;
mod operating;
mod pipeline;
mod reports;
mod rig;
mod robots;
mod rotation;
mod rows;
mod second_run;
mod tls;
mod wider_scope;
