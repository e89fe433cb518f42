//! The options that a crawl and a proxy both have.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Arg, ArgAction, Args, ValueEnum};
use robots_policy::Purpose;

use super::groups::{Names, Network, StateArg};
use crate::units;

/// For each of these saved options, a flag that drops it.
pub(super) fn dropping(flags: &[&str]) -> Vec<Arg> {
    let drop = |flag: &&str| {
        let name = format!("no-{flag}");
        let arg = Arg::new(name.clone())
            .long(name)
            .action(ArgAction::SetTrue)
            .conflicts_with(flag.replace('-', "_"));
        arg.help(format!("Drop the saved --{flag}")).help_heading("Dropping what was saved")
    };
    flags.iter().map(drop).collect()
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum SignatureAgent {
    /// As deployed verifiers require
    String,
    /// As the draft has it
    Dictionary,
}

#[derive(Args)]
#[command(args(dropping(&["config", "fallback-agent", "contact", "user-agent", "purpose", "blocklist", "signing-key", "max-rate", "request-log", "warc"])))]
pub struct Common {
    /// Read settings from a TOML file, whose keys are these flags' names; a resume reads it again
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub state: StateArg,
    /// How long after this node falls silent a cluster takes over its hosts
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = units::duration)]
    pub takeover: Duration,
    /// Serve Prometheus metrics, such as on 127.0.0.1:9100
    #[arg(long, value_name = "ADDRESS")]
    pub metrics: Option<SocketAddr>,
    #[command(flatten, next_help_heading = "Identity, saved with the crawl")]
    pub names: Names,
    /// Where site owners can reach you; it goes in the User-Agent
    #[arg(long, value_name = "URL|MAIL", conflicts_with = "user_agent")]
    pub contact: Option<String>,
    /// The whole User-Agent header
    #[arg(long, value_name = "TEXT")]
    pub user_agent: Option<String>,
    /// What the pages are for: search, ai-input or ai-train; those reserved against it are withheld; may repeat
    #[arg(
        long,
        value_name = "PURPOSE",
        value_delimiter = ',',
        help_heading = "Identity, saved with the crawl"
    )]
    pub purpose: Vec<Purpose>,
    /// Send nothing to the domains, addresses and URL prefixes in this file; edits bind at once
    #[arg(long, value_name = "FILE", help_heading = "Identity, saved with the crawl")]
    pub blocklist: Option<PathBuf>,
    /// Sign every request with this key, by Web Bot Auth
    #[arg(long, value_name = "FILE", help_heading = "Identity, saved with the crawl")]
    pub signing_key: Option<PathBuf>,
    /// The https origin that publishes the key
    #[arg(long, value_name = "URL", help_heading = "Identity, saved with the crawl")]
    pub key_directory: Option<String>,
    /// The form of the Signature-Agent header [default: string]
    #[arg(long, value_name = "FORM", ignore_case = true, help_heading = "Identity, saved with the crawl")]
    pub signature_agent: Option<SignatureAgent>,
    /// The least rest between requests to a host; longer for a slow one, unless 0 [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = units::duration, help_heading = "Pace, saved with the crawl")]
    pub delay: Option<Duration>,
    /// Requests per second of the whole crawl
    #[arg(long, value_name = "N", help_heading = "Pace, saved with the crawl")]
    pub max_rate: Option<f64>,
    /// Requests in flight to hosts that share an IP address [default: 4]
    #[arg(long, value_name = "N", help_heading = "Pace, saved with the crawl")]
    pub max_per_address: Option<u32>,
    /// Requests in flight over all hosts [default: as many as the open files allow, up to 8192]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub concurrency: Option<usize>,
    /// The memory for hosts, seen URLs, queues and rules; the rest are on disk
    #[arg(long, value_name = "SIZE", default_value = "480MiB", value_parser = units::size, help_heading = "Limits")]
    pub memory: usize,
    /// The time allowed for a response; it starts again while a download keeps arriving
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = units::duration, help_heading = "Limits")]
    pub timeout: Duration,
    /// The largest body that goes to a file or an archive
    #[arg(long, value_name = "SIZE", default_value = "100GiB", value_parser = units::size, help_heading = "Limits")]
    pub max_file: usize,
    /// Append a JSON line for every request to a file, for `frontier report`
    #[arg(long, value_name = "FILE", help_heading = "Output, saved with the crawl")]
    pub request_log: Option<PathBuf>,
    /// Also archive requests and responses as WARC files
    #[arg(long, value_name = "FOLDER", help_heading = "Output, saved with the crawl")]
    pub warc: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Network")]
    pub network: Network,
}
