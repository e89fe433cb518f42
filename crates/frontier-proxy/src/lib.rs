//! The HTTP proxy of `frontier proxy`. It lets clients in, opens their tunnels and caches, and a
//! [`Relay`](polite_crawler::Relay) takes the turns and makes the requests.
//!
//! It has no public interface: any release may change all of it, and the command asks for its exact version.
#![doc(hidden)]

mod answers;
mod cache;
mod credentials;
mod forwarding;
mod root;
mod server;

pub use credentials::Credentials;
pub use server::{MOST_CONNECTIONS, Proxy};
