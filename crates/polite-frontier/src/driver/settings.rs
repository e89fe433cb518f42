//! What the builder sets for the driver.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;

use super::blocking::Stamp;

/// Gives the address of a host name.
pub(crate) type Resolver = Arc<dyn Fn(String) -> BoxFuture<'static, Option<IpAddr>> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct DriverSettings {
    pub(crate) resolver: Option<Resolver>,
    pub(crate) takeover: Duration,
    /// The purposes are not those of the last run, so every robots.txt is read again.
    pub(crate) has_new_purposes: bool,
    /// That of the blocklist, before it was read.
    pub(crate) blocklist_stamp: Stamp,
}

impl Default for DriverSettings {
    fn default() -> Self {
        Self {
            resolver: None,
            takeover: Duration::from_secs(30),
            has_new_purposes: false,
            blocklist_stamp: None,
        }
    }
}
