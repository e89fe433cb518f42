//! The flags of `frontier crawl`.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

use super::groups::{ListFormat, Names, Network, StateArg};
use crate::units;

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Scope {
    /// The seeds' host names and their www. twins
    Host,
    /// The seeds' registrable domains, with all subdomains
    Domain,
    /// Under each seed's path, up to its last slash
    Prefix,
    /// Anywhere
    Any,
}

#[derive(Args)]
#[command(
    mut_arg("url_column", |arg| arg.requires("seeds")),
    mut_arg("encoding", |arg| arg.requires("seeds"))
)]
pub(crate) struct Crawl {
    /// Where to start; a bare example.com is https
    #[arg(value_name = "SEED_URL")]
    pub(crate) seed_urls: Vec<String>,
    /// Read more seeds as they arrive, from a list, CSV, TSV or JSON; - is standard input
    #[arg(long, value_name = "FILE")]
    pub(crate) seeds: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) format: ListFormat,
    #[command(flatten)]
    pub(crate) state: StateArg,
    /// End once nothing can be fetched this soon; `forever` never ends
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = units::duration_or_forever)]
    pub(crate) max_wait: Duration,
    /// Start over: forget the URLs, rows and scope, and keep the sites' rules, delays and pauses
    #[arg(long)]
    pub(crate) fresh: bool,
    /// Queue the URLs that failed again
    #[arg(long)]
    pub(crate) retry_failed: bool,
    /// Fetch each page again, conditionally, once it is this old; with a range such as 1h..30d, as often as it changes
    #[arg(long, value_name = "DURATION|RANGE", value_parser = units::range)]
    pub(crate) revisit: Option<(Duration, Duration)>,
    /// How long after this node falls silent a cluster takes over its hosts
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = units::duration)]
    pub(crate) takeover: Duration,
    /// Serve Prometheus metrics, such as on 127.0.0.1:9100
    #[arg(long, value_name = "ADDRESS")]
    pub(crate) metrics: Option<SocketAddr>,

    #[command(flatten, next_help_heading = "Identity, saved with the crawl")]
    pub(crate) names: Names,
    /// Where site owners can reach you; it goes in the User-Agent
    #[arg(long, value_name = "URL|MAIL", conflicts_with = "user_agent")]
    pub(crate) contact: Option<String>,
    /// The whole User-Agent header
    #[arg(long, value_name = "TEXT")]
    pub(crate) user_agent: Option<String>,
    /// Drop the saved --fallback-agent
    #[arg(long, conflicts_with = "fallback_agent")]
    pub(crate) no_fallback_agent: bool,
    /// Drop the saved --contact
    #[arg(long, conflicts_with = "contact")]
    pub(crate) no_contact: bool,
    /// Drop the saved --user-agent
    #[arg(long, conflicts_with = "user_agent")]
    pub(crate) no_user_agent: bool,

    /// Send this header to the origins of the seeds on the command line; may repeat
    #[arg(long, value_name = "'NAME: VALUE'", help_heading = "Secrets, never saved")]
    pub(crate) header: Vec<String>,
    /// Send the headers to this host name, or with * to all; may repeat
    #[arg(long, value_name = "HOST", requires = "header", help_heading = "Secrets, never saved")]
    pub(crate) header_for: Vec<String>,
    /// Start with the cookies in this file, in the format of curl and Wget
    #[arg(long, value_name = "FILE", conflicts_with = "no_cookies", help_heading = "Secrets, never saved")]
    pub(crate) cookies: Option<PathBuf>,
    /// Keep and send no cookies
    #[arg(long, help_heading = "Secrets, never saved")]
    pub(crate) no_cookies: bool,
    /// Go on without the headers, cookies or credentials that the last run had
    #[arg(long, help_heading = "Secrets, never saved")]
    pub(crate) without_secrets: bool,

    /// The least rest between requests to a host; longer for a slow one, unless 0 [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = units::duration, help_heading = "Pace, saved with the crawl")]
    pub(crate) delay: Option<Duration>,
    /// Requests per second of the whole crawl
    #[arg(long, value_name = "N", help_heading = "Pace, saved with the crawl")]
    pub(crate) max_rate: Option<f64>,
    /// Drop the saved --max-rate
    #[arg(long, conflicts_with = "max_rate", help_heading = "Pace, saved with the crawl")]
    pub(crate) no_max_rate: bool,
    /// Requests in flight to hosts that share an IP address [default: 4]
    #[arg(long, value_name = "N", help_heading = "Pace, saved with the crawl")]
    pub(crate) max_per_address: Option<u32>,
    /// Requests in flight over all hosts [default: as many as the open files allow, up to 8192]
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub(crate) concurrency: Option<usize>,

    /// Which links to follow [default: host]
    #[arg(long, ignore_case = true, help_heading = "Scope, saved with the crawl")]
    pub(crate) scope: Option<Scope>,
    /// Follow only links that match; may repeat
    #[arg(long, value_name = "REGEX", help_heading = "Scope, saved with the crawl")]
    pub(crate) include: Vec<String>,
    /// Follow no link that matches; may repeat
    #[arg(long, value_name = "REGEX", help_heading = "Scope, saved with the crawl")]
    pub(crate) exclude: Vec<String>,
    /// Links from a seed; 0 fetches only the seeds
    #[arg(long, value_name = "N", help_heading = "Scope, saved with the crawl")]
    pub(crate) max_depth: Option<u32>,
    /// Do not read the sitemaps and feeds that robots.txt names or pages link to
    #[arg(long, help_heading = "Scope, saved with the crawl")]
    pub(crate) no_sitemaps: bool,
    /// Also fetch what pages load: styles, scripts, images, fonts and media
    #[arg(long, help_heading = "Scope, saved with the crawl")]
    pub(crate) requisites: bool,
    /// Take this parameter out of every link, such as sid or utm_*; may repeat
    #[arg(long, value_name = "NAME", help_heading = "Scope, saved with the crawl")]
    pub(crate) strip_param: Vec<String>,
    /// Follow links in spite of nofollow; robots.txt still binds
    #[arg(long, help_heading = "Scope, saved with the crawl")]
    pub(crate) ignore_nofollow: bool,

    /// End this run after so many pages
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub(crate) max_pages: Option<u64>,
    /// End this run after so long, once the requests in flight have ended
    #[arg(long, value_name = "DURATION", value_parser = units::duration_or_forever, help_heading = "Limits")]
    pub(crate) max_time: Option<Duration>,
    /// Exit with 3 if work is left
    #[arg(long, help_heading = "Limits")]
    pub(crate) fail_if_incomplete: bool,
    /// Leave the rest of a host's pages queued once it has this many, over all runs
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub(crate) max_pages_per_host: Option<u32>,
    /// The same for all hosts of a registrable domain together
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub(crate) max_pages_per_domain: Option<u32>,
    /// Contact only this many hosts of a registrable domain, and leave the others' pages queued
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub(crate) max_hosts_per_domain: Option<u32>,
    /// The memory for hosts, seen URLs, queues and rules; the rest are on disk
    #[arg(long, value_name = "SIZE", default_value = "480MiB", value_parser = units::size, help_heading = "Limits")]
    pub(crate) memory: usize,
    /// The memory for all bodies, sitemaps and links; when it is spent, reading waits
    #[arg(long, value_name = "SIZE", default_value = "512MiB", value_parser = units::size, help_heading = "Limits")]
    pub(crate) body_memory: usize,
    /// Cut a body off at this size, after decompression
    #[arg(long, value_name = "SIZE", default_value = "10MiB", value_parser = units::size, help_heading = "Limits")]
    pub(crate) max_body: usize,
    /// The time allowed for a whole response
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = units::duration, help_heading = "Limits")]
    pub(crate) timeout: Duration,

    /// Append the JSON lines to a file; - is standard output [default: -]
    #[arg(short, long, value_name = "FILE", help_heading = "Output, saved with the crawl")]
    pub(crate) output: Option<PathBuf>,
    /// Put each page's decoded body in its line
    #[arg(long, help_heading = "Output, saved with the crawl")]
    pub(crate) body: bool,
    /// Put each page's links in its line, with their text and rel, followed or not
    #[arg(long, help_heading = "Output, saved with the crawl")]
    pub(crate) links: bool,
    /// Append a JSON line for every request to a file, for `frontier report`
    #[arg(long, value_name = "FILE", help_heading = "Output, saved with the crawl")]
    pub(crate) request_log: Option<PathBuf>,
    /// Also archive requests and responses as WARC files
    #[arg(long, value_name = "FOLDER", help_heading = "Output, saved with the crawl")]
    pub(crate) warc: Option<PathBuf>,
    /// Drop the saved --body
    #[arg(long, conflicts_with = "body", help_heading = "Output, saved with the crawl")]
    pub(crate) no_body: bool,
    /// Drop the saved --links
    #[arg(long, conflicts_with = "links", help_heading = "Output, saved with the crawl")]
    pub(crate) no_links: bool,
    /// Drop the saved --request-log
    #[arg(long, conflicts_with = "request_log", help_heading = "Output, saved with the crawl")]
    pub(crate) no_request_log: bool,
    /// Drop the saved --warc
    #[arg(long, conflicts_with = "warc", help_heading = "Output, saved with the crawl")]
    pub(crate) no_warc: bool,

    #[command(flatten, next_help_heading = "Network")]
    pub(crate) network: Network,
}
