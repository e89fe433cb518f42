//! Every command and flag, with its help.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use serde::{Deserialize, Serialize};

use crate::state::State;
use crate::units::{self, Resolve};

const DEFAULT_AGENT: &str = "polite-frontier";

/// A polite, crash-safe web crawler and a robots.txt checker.
#[derive(Parser)]
#[command(
    name = "frontier",
    version,
    max_term_width = 100,
    after_help = "\
Examples:
  frontier crawl https://example.com/ > pages.jsonl
  frontier explain https://example.com/private/
  frontier robots lint robots.txt

Durations read as 500ms, 5s, 12h or bare seconds."
)]
pub(crate) struct Cli {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Also log each try that fails
    #[arg(short, long, global = true, help_heading = "Logging")]
    pub(crate) verbose: bool,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Crawl sites, or resume a crawl, and print one JSON line for each page
    #[command(after_help = "\
Examples:
  frontier crawl example.com --contact https://me.example/bot --output pages.jsonl
  frontier crawl --scope prefix https://example.com/docs/ --warc archive --requisites
  cut -f1 list.tsv | frontier crawl --seeds - --max-depth 0 --body
  frontier crawl --state postgres://crawler@db/crawls --max-wait forever

The same command resumes. HTTP_PROXY, HTTPS_PROXY, ALL_PROXY, NO_PROXY and SSL_CERT_FILE apply.")]
    Crawl(Box<Crawl>),
    /// Queue URLs, one to a line, and put their hosts in the crawl's scope
    #[command(after_help = "Example:\n  frontier add --state news urls.txt")]
    Add {
        #[command(flatten)]
        state: StateArg,
        /// The list [default: standard input]
        file: Option<PathBuf>,
    },
    /// Show a crawl's figures, the hosts that wait, and a cluster's nodes
    #[command(after_help = "Example:\n  frontier status --json | jq .queued")]
    Status {
        #[command(flatten)]
        state: StateArg,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Say why a URL was, will be or will not be fetched
    #[command(after_help = "Example:\n  frontier explain https://example.com/private/")]
    Explain {
        #[command(flatten)]
        state: StateArg,
        /// The URL
        url: String,
        /// Also print the stored robots.txt
        #[arg(long)]
        robots_txt: bool,
    },
    /// Show one host, and pause, resume or slow it
    #[command(
        after_help = "Examples:\n  frontier host example.com --pause 12h\n  frontier host example.com --resume --delay 30s"
    )]
    Host {
        #[command(flatten)]
        state: StateArg,
        #[command(flatten)]
        orders: Orders,
    },
    /// Check URLs against a robots.txt, or lint one
    #[command(subcommand)]
    Robots(RobotsCommand),
    /// Copy a crawl from a state folder to PostgreSQL
    #[command(
        after_help = "Example:\n  frontier migrate frontier-state 'postgres://crawler@db/crawls?crawl=news'"
    )]
    Migrate {
        /// The state folder
        from: PathBuf,
        /// The postgres:// URL of a crawl that does not exist yet
        to: PathBuf,
    },
    /// Print a shell's completion script
    #[command(after_help = "Example:\n  source <(frontier completions bash)")]
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub(crate) struct StateArg {
    /// The folder or postgres:// URL that holds the crawl
    #[arg(long, value_name = "FOLDER|URL", default_value = "frontier-state")]
    state: PathBuf,
}

impl StateArg {
    pub(crate) fn parse(&self) -> anyhow::Result<State> {
        State::of(self.state.clone())
    }
}

#[derive(Args)]
pub(crate) struct Names {
    /// The name that robots.txt files know the crawler by
    #[arg(long, value_name = "NAME", default_value = DEFAULT_AGENT)]
    pub(crate) agent: String,
    /// A name whose rules apply if the agent has none; may repeat
    #[arg(long, value_name = "NAME")]
    pub(crate) fallback_agent: Vec<String>,
}

impl Names {
    pub(crate) fn frontier(&self) -> polite_frontier::Builder {
        self.fallback_agent.iter().fold(polite_frontier::Frontier::builder(&self.agent), |builder, name| {
            builder.fallback_agent(name)
        })
    }
}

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
pub(crate) struct Crawl {
    /// Where to start; a bare example.com is https
    #[arg(value_name = "SEED_URL")]
    pub(crate) seed_urls: Vec<String>,
    /// Read more seeds from a file as they arrive; - is standard input
    #[arg(long, value_name = "FILE")]
    pub(crate) seeds: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) state: StateArg,
    /// End once nothing can be fetched this soon; `forever` never ends
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = units::duration_or_forever)]
    pub(crate) max_wait: Duration,
    /// Queue the URLs that failed again
    #[arg(long)]
    pub(crate) retry_failed: bool,
    /// Fetch each page again, conditionally, once it is this old
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    pub(crate) revisit: Option<Duration>,
    /// How long after this node falls silent a cluster takes over its hosts
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = units::duration)]
    pub(crate) takeover: Duration,

    #[command(flatten, next_help_heading = "Identity")]
    pub(crate) names: Names,
    /// Where site owners can reach you; it goes in the User-Agent
    #[arg(long, value_name = "URL|MAIL", conflicts_with = "user_agent")]
    pub(crate) contact: Option<String>,
    /// The whole User-Agent header
    #[arg(long, value_name = "TEXT")]
    pub(crate) user_agent: Option<String>,
    /// Send this header to the origins of the seeds on the command line; may repeat
    #[arg(long, value_name = "'NAME: VALUE'")]
    pub(crate) header: Vec<String>,
    /// Send the headers to this host name too, or with * to all; may repeat
    #[arg(long, value_name = "HOST", requires = "header")]
    pub(crate) header_for: Vec<String>,
    /// Start with the cookies in this file, in the format of curl and Wget
    #[arg(long, value_name = "FILE", conflicts_with = "no_cookies")]
    pub(crate) cookies: Option<PathBuf>,
    /// Keep and send no cookies
    #[arg(long)]
    pub(crate) no_cookies: bool,

    /// The least rest between requests to a host; longer for a slow one, unless 0
    #[arg(long, value_name = "DURATION", default_value = "1s", value_parser = units::duration, help_heading = "Pace")]
    pub(crate) delay: Duration,
    /// Requests per second of the whole crawl
    #[arg(long, value_name = "N", help_heading = "Pace")]
    pub(crate) max_rate: Option<f64>,
    /// Requests in flight to hosts that share an IP address
    #[arg(long, value_name = "N", default_value_t = 4, help_heading = "Pace")]
    pub(crate) max_per_address: u32,
    /// Requests in flight over all hosts [default: as many as the open files allow, up to 8192]
    #[arg(long, value_name = "N", help_heading = "Pace")]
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
    /// Leave the rest of a host's pages queued once it has this many, over all runs
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub(crate) max_pages_per_host: Option<u32>,
    /// The same for all hosts of a registrable domain together
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub(crate) max_pages_per_domain: Option<u32>,
    /// Contact only this many hosts of a registrable domain, and leave the others' pages queued
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub(crate) max_hosts_per_domain: Option<u32>,
    /// The memory for all bodies, sitemaps and links; when it is spent, reading waits
    #[arg(long, value_name = "SIZE", default_value = "512MiB", value_parser = units::size, help_heading = "Limits")]
    pub(crate) body_memory: usize,
    /// Cut a body off at this size, after decompression
    #[arg(long, value_name = "SIZE", default_value = "10MiB", value_parser = units::size, help_heading = "Limits")]
    pub(crate) max_body: usize,
    /// The time allowed for a whole response
    #[arg(long, value_name = "DURATION", default_value = "60s", value_parser = units::duration, help_heading = "Limits")]
    pub(crate) timeout: Duration,

    /// Append the JSON lines to a file [default: standard output]
    #[arg(short, long, value_name = "FILE", help_heading = "Output")]
    pub(crate) output: Option<PathBuf>,
    /// Put each page's decoded body in its line
    #[arg(long, help_heading = "Output")]
    pub(crate) body: bool,
    /// Also archive requests and responses as WARC files
    #[arg(long, value_name = "FOLDER", help_heading = "Output")]
    pub(crate) warc: Option<PathBuf>,
    /// Serve Prometheus metrics, such as on 127.0.0.1:9100
    #[arg(long, value_name = "ADDRESS", help_heading = "Output")]
    pub(crate) metrics: Option<SocketAddr>,

    #[command(flatten, next_help_heading = "Network")]
    pub(crate) network: Network,
}

#[derive(Args)]
pub(crate) struct Network {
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
    pub(crate) fn apply(&self, builder: polite_crawler::Builder) -> polite_crawler::Builder {
        let builder = self.dns.iter().fold(builder, |builder, &server| builder.dns(server));
        let all = self.resolve.iter().flat_map(|it| it.addresses.iter().map(move |&address| (it, address)));
        all.fold(builder.allow_private(self.allow_private), |builder, (it, address)| {
            builder.resolve(&it.host, it.port, address)
        })
    }
}

#[derive(Args, Serialize, Deserialize)]
pub(crate) struct Orders {
    /// The host name
    pub(crate) name: String,
    /// Send it nothing for this long, or until --resume
    #[arg(long, value_name = "DURATION", num_args = 0..=1, default_missing_value = "forever", value_parser = units::duration_or_forever)]
    pub(crate) pause: Option<Duration>,
    /// End a --pause
    #[arg(long, conflicts_with = "pause")]
    pub(crate) resume: bool,
    /// Rest at least this long between its requests; 0 takes that back
    #[arg(long, value_name = "DURATION", value_parser = units::duration)]
    pub(crate) delay: Option<Duration>,
    /// Drop all its URLs, queued and finished
    #[arg(long)]
    pub(crate) forget: bool,
    /// Queue its URLs that were set aside as a trap
    #[arg(long, conflicts_with = "forget")]
    pub(crate) release: bool,
}

#[derive(Subcommand)]
pub(crate) enum RobotsCommand {
    /// Print each URL's verdict and the line that decides it
    #[command(after_help = "\
Examples:
  frontier robots check https://example.com --agent mybot /private/ /shop
  frontier robots check robots.txt --agent Googlebot --dialect all < urls.txt
  frontier robots check draft.txt --agent mybot --against robots.txt < urls.txt")]
    Check(Check),
    /// Find mistakes in a robots.txt; exits with 1 if one is an error
    #[command(
        after_help = "Examples:\n  frontier robots lint robots.txt\n  frontier robots lint https://example.com --json"
    )]
    Lint(Lint),
}

#[derive(Args)]
pub(crate) struct Check {
    /// A file, or the URL of a live site
    #[arg(value_name = "FILE|URL")]
    pub(crate) source: PathBuf,
    /// What to judge [default: the lines of standard input]
    #[arg(value_name = "URL|PATH")]
    pub(crate) urls: Vec<String>,
    #[command(flatten)]
    pub(crate) names: Names,
    /// Whose reading of the file; `all` shows where they disagree
    #[arg(long, default_value = "standard", ignore_case = true, value_parser = ["standard", "google", "yandex", "1994", "all"])]
    pub(crate) dialect: String,
    /// List only the URLs whose verdict differs from that of this older file or site
    #[arg(long, value_name = "OLD_FILE")]
    pub(crate) against: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Network")]
    pub(crate) network: Network,
}

#[derive(Args)]
pub(crate) struct Lint {
    /// A file, or the URL of a live site, whose sitemaps are then checked against its rules
    #[arg(value_name = "FILE|URL")]
    pub(crate) source: PathBuf,
    /// Print the findings as a JSON array
    #[arg(long)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) names: Names,
    #[command(flatten, next_help_heading = "Network")]
    pub(crate) network: Network,
}
