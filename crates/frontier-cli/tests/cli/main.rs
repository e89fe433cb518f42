//! The binary, judged from the side of servers on loopback.
#![cfg(test)]

mod broad;
mod cluster;
mod crawling;
mod network;
mod operating;
mod pipeline;
mod rig;
mod robots;
mod tls;
