//! The flags of `frontier proxy`.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::time::Duration;

use clap::Args;

use super::common::Common;
use crate::units;

#[derive(Args)]
pub struct Proxy {
    /// Run this behind the proxy, and exit with its status
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
    /// Stand as a service on this address, or with a bare port on loopback
    #[arg(long, value_name = "ADDRESS", value_parser = units::listening_address)]
    pub listen: Option<SocketAddr>,
    /// Print the variables that a client of the running proxy needs, as a shell reads them
    #[arg(long, conflicts_with = "command")]
    pub env: bool,
    /// Answer 429 to a request that cannot be made this soon
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = units::duration_or_forever)]
    pub max_wait: Duration,
    /// The memory for responses that may be shared; 0 caches nothing
    #[arg(long, value_name = "SIZE", default_value = "128MiB", value_parser = units::size)]
    pub cache: usize,
    /// End once no command uses it; this is how a command starts its proxy
    #[arg(long, hide = true)]
    pub until_unused: bool,
    #[command(flatten)]
    pub common: Common,
}
