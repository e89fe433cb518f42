//! The settings of the HTTP client.

use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use super::private_headers::GivenHeader;

/// An address to dial for a host and port, in place of asking DNS.
#[derive(Clone, Debug)]
pub(crate) struct Override {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) address: IpAddr,
}

#[derive(Debug)]
pub(crate) struct Network {
    pub(crate) connect_timeout: Duration,
    pub(crate) timeout: Duration,
    pub(crate) contact: Option<String>,
    pub(crate) user_agent: Option<String>,
    pub(crate) overrides: Vec<Override>,
    /// If there are none, the system's are asked.
    pub(crate) name_servers: Vec<SocketAddr>,
    pub(crate) allow_private: bool,
    pub(crate) uses_proxy: bool,
    pub(crate) keeps_cookies: bool,
    pub(crate) cookie_file: Option<PathBuf>,
    pub(crate) headers: Vec<GivenHeader>,
    pub(crate) header_hosts: Vec<String>,
    pub(crate) site_headers: Vec<(String, GivenHeader)>,
}

impl Default for Network {
    fn default() -> Self {
        Self {
            connect_timeout: Duration::from_secs(10),
            timeout: Duration::from_secs(60),
            contact: None,
            user_agent: None,
            overrides: Vec::new(),
            name_servers: Vec::new(),
            allow_private: false,
            uses_proxy: true,
            keeps_cookies: true,
            cookie_file: None,
            headers: Vec::new(),
            header_hosts: Vec::new(),
            site_headers: Vec::new(),
        }
    }
}
