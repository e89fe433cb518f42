//! Flags that several commands have.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Args;

use crate::state::State;
use crate::units::{self, Resolve};

pub const DEFAULT_AGENT: &str = "polite-frontier";
const DEFAULT_STATE: &str = "frontier-state";

#[derive(Args)]
pub struct StateArg {
    /// The folder or postgres:// URL that holds the crawl [default: frontier-state]
    #[arg(long, value_name = "FOLDER|URL")]
    state: Option<PathBuf>,
}

impl StateArg {
    pub fn parse(&self) -> anyhow::Result<State> {
        State::of(self.state.clone().unwrap_or(DEFAULT_STATE.into()))
    }

    pub fn is_given(&self) -> bool {
        self.state.is_some()
    }
}

#[derive(Args)]
pub struct Names {
    /// The name that robots.txt files know the crawler by [default: polite-frontier]
    #[arg(long, value_name = "NAME")]
    pub agent: Option<String>,
    /// A name whose rules apply if the agent has none; may repeat
    #[arg(long, value_name = "NAME")]
    pub fallback_agent: Vec<String>,
}

impl Names {
    pub fn agent(&self) -> &str {
        self.agent.as_deref().unwrap_or(DEFAULT_AGENT)
    }

    pub fn frontier(&self) -> polite_frontier::Builder {
        self.fallback_agent.iter().fold(polite_frontier::Frontier::builder(self.agent()), |builder, name| {
            builder.fallback_agent(name)
        })
    }
}

/// How a list of URLs or rows is read.
#[derive(Args)]
pub struct ListFormat {
    /// The column or key of its rows that has the URL [default: url]
    #[arg(long, value_name = "NAME")]
    pub url_column: Option<String>,
    /// Its charset, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "CHARSET")]
    pub encoding: Option<String>,
}

#[derive(Args, Debug)]
pub struct Network {
    /// Dial this address for a host and port, even a private one; may repeat
    #[arg(long, value_name = "HOST:PORT:ADDRESS", value_parser = units::resolve)]
    resolve: Vec<Resolve>,
    /// Ask this DNS server in place of the system's, such as 192.0.2.53 or 127.0.0.1:5353; may repeat
    #[arg(long, value_name = "ADDRESS", value_parser = units::name_server)]
    dns: Vec<SocketAddr>,
    /// Let links and redirects lead to loopback and private addresses
    #[arg(long)]
    allow_private: bool,
}

impl Network {
    pub fn apply(&self, builder: polite_crawler::Builder) -> polite_crawler::Builder {
        let builder = self.dns.iter().fold(builder, |builder, &server| builder.dns(server));
        let all = self.resolve.iter().flat_map(|it| it.addresses.iter().map(move |&address| (it, address)));
        all.fold(builder.allow_private(self.allow_private), |builder, (it, address)| {
            builder.resolve(&it.host, it.port, address)
        })
    }
}
