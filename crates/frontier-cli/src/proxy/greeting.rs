//! What a proxy tells each command that joins it: its address and its options.

use std::net::SocketAddr;
use std::path::PathBuf;

use frontier_control::options::layers::Layers;
use frontier_control::options::saved::{DEFAULT_DELAY, DEFAULT_PER_ADDRESS};
use serde::{Deserialize, Serialize};

use crate::args::Proxy;
use crate::failure::Usage;

/// The flag that stands for all that says where requests may go. A command that lacks it must not get it from another.
const NETWORK: &str = "allow-private, --resolve or --dns";

#[derive(Serialize, Deserialize)]
pub(super) struct Greeting {
    pub(super) address: SocketAddr,
    options: Vec<(String, String)>,
}

/// The options that a command cannot have otherwise than the proxy that it joins, each with its value.
fn binding_options(Proxy { common: it, max_wait, .. }: &Proxy) -> Vec<(String, String)> {
    let path = |path: &Option<PathBuf>| {
        format!("{:?}", path.as_ref().and_then(|path| std::path::absolute(path).ok()))
    };
    let options = [
        ("config", path(&it.config)),
        ("blocklist", path(&it.blocklist)),
        ("signing-key", path(&it.signing_key)),
        ("request-log", path(&it.request_log)),
        ("warc", path(&it.warc)),
        ("agent", it.names.agent().to_owned()),
        ("fallback-agent", it.names.fallback_agent.join(" ")),
        ("contact", format!("{:?}", it.contact)),
        ("user-agent", format!("{:?}", it.user_agent)),
        ("purpose", format!("{:?}", it.purpose.iter().collect::<std::collections::BTreeSet<_>>())),
        ("delay", format!("{:?}", it.delay.unwrap_or(DEFAULT_DELAY))),
        ("max-rate", format!("{:?}", it.max_rate)),
        ("max-per-address", it.max_per_address.unwrap_or(DEFAULT_PER_ADDRESS).to_string()),
        ("max-wait", format!("{max_wait:?}")),
        (NETWORK, format!("{:?}", it.network)),
    ];
    options.map(|(flag, value)| (flag.to_owned(), value)).into()
}

impl Greeting {
    pub(super) fn new(address: SocketAddr, args: &Proxy) -> Self {
        Self { address, options: binding_options(args) }
    }

    /// Fails if the proxy would not treat a command's requests as its flags say.
    pub(super) fn check_options(&self, args: &Proxy, layers: &Layers) -> anyhow::Result<()> {
        let has_no_config = self.options.contains(&("config".into(), "None".into()));
        let is_given = |flag: &str| {
            layers.get(flag).is_some() || flag == NETWORK && layers.get("config").is_none() == has_no_config
        };
        let mut options = binding_options(args).into_iter();
        let Some((flag, _)) = options.find(|option| is_given(&option.0) && !self.options.contains(option))
        else {
            return Ok(());
        };
        let why = format!(
            "the proxy that is running on this state has another --{flag}; give the same, or another --state"
        );
        Err(Usage(why).into())
    }
}
