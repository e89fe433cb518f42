//! The flags of `frontier crawl`.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, ValueEnum};

use super::common::{Common, dropping};
use super::groups::ListFormat;
use crate::units;

#[derive(Clone, Copy, ValueEnum)]
pub enum Scope {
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
    args(dropping(&["body", "links", "text", "files", "files-type"])),
    mut_arg("url_column", |arg| arg.requires("seeds")),
    mut_arg("encoding", |arg| arg.requires("seeds"))
)]
pub struct Crawl {
    /// Where to start; a bare example.com is https
    #[arg(value_name = "SEED_URL")]
    pub seed_urls: Vec<String>,
    /// Read more seeds as they arrive, from a list, CSV, TSV or JSON; - is standard input
    #[arg(long, value_name = "FILE")]
    pub seeds: Option<PathBuf>,
    #[command(flatten)]
    pub format: ListFormat,
    /// End once nothing can be fetched this soon; `forever` never ends
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = units::duration_or_forever)]
    pub max_wait: Duration,
    /// Start over: forget the URLs, rows and scope, and keep the sites' rules, delays and pauses
    #[arg(long)]
    pub fresh: bool,
    /// Queue the URLs that failed again
    #[arg(long)]
    pub retry_failed: bool,
    /// Fetch each page again, conditionally, once it is this old; with a range such as 1h..30d, as often as it changes
    #[arg(long, value_name = "DURATION|RANGE", value_parser = units::range)]
    pub revisit: Option<(Duration, Duration)>,
    /// Send this header to the origins of the seeds on the command line; may repeat
    #[arg(long, value_name = "'NAME: VALUE'", help_heading = "Secrets, never saved")]
    pub header: Vec<String>,
    /// Send the headers to this host name, or with * to all; may repeat
    #[arg(long, value_name = "HOST", requires = "header", help_heading = "Secrets, never saved")]
    pub header_for: Vec<String>,
    /// Start with the cookies in this file, in the format of curl and Wget
    #[arg(long, value_name = "FILE", conflicts_with = "no_cookies", help_heading = "Secrets, never saved")]
    pub cookies: Option<PathBuf>,
    /// Keep and send no cookies
    #[arg(long, help_heading = "Secrets, never saved")]
    pub no_cookies: bool,
    /// Go on without the headers, cookies or credentials that the last run had
    #[arg(long, help_heading = "Secrets, never saved")]
    pub without_secrets: bool,
    /// Which links to follow [default: host]
    #[arg(long, ignore_case = true, help_heading = "Scope, saved with the crawl")]
    pub scope: Option<Scope>,
    /// Follow only links that match; may repeat
    #[arg(long, value_name = "REGEX", help_heading = "Scope, saved with the crawl")]
    pub include: Vec<String>,
    /// Follow no link that matches; may repeat
    #[arg(long, value_name = "REGEX", help_heading = "Scope, saved with the crawl")]
    pub exclude: Vec<String>,
    /// Links from a seed; 0 fetches only the seeds
    #[arg(long, value_name = "N", help_heading = "Scope, saved with the crawl")]
    pub max_depth: Option<u32>,
    /// Do not read the sitemaps and feeds that robots.txt names or pages link to
    #[arg(long, help_heading = "Scope, saved with the crawl")]
    pub no_sitemaps: bool,
    /// Also fetch what pages load: styles, scripts, images, fonts and media
    #[arg(long, help_heading = "Scope, saved with the crawl")]
    pub requisites: bool,
    /// Take this parameter out of every link, such as sid or utm_*; may repeat
    #[arg(long, value_name = "NAME", help_heading = "Scope, saved with the crawl")]
    pub strip_param: Vec<String>,
    /// Follow links in spite of nofollow; robots.txt still binds
    #[arg(long, help_heading = "Scope, saved with the crawl")]
    pub ignore_nofollow: bool,
    /// End this run after so many pages
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub max_pages: Option<u64>,
    /// End this run after so long, once the requests in flight have ended
    #[arg(long, value_name = "DURATION", value_parser = units::duration_or_forever, help_heading = "Limits")]
    pub max_time: Option<Duration>,
    /// Exit with 3 if work is left, or a body that was asked for is not whole
    #[arg(long, help_heading = "Limits")]
    pub fail_if_incomplete: bool,
    /// Leave the rest of a host's pages queued once it has this many, over all runs
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub max_pages_per_host: Option<u32>,
    /// The same for all hosts of a registrable domain together
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub max_pages_per_domain: Option<u32>,
    /// Contact only this many hosts of a registrable domain, and leave the others' pages queued
    #[arg(long, value_name = "N", help_heading = "Limits")]
    pub max_hosts_per_domain: Option<u32>,
    /// The memory for all bodies, sitemaps and links; when it is spent, reading waits
    #[arg(long, value_name = "SIZE", default_value = "512MiB", value_parser = units::size, help_heading = "Limits")]
    pub body_memory: usize,
    /// Keep no more than this of a body in memory, after decompression
    #[arg(long, value_name = "SIZE", default_value = "10MiB", value_parser = units::size, help_heading = "Limits")]
    pub max_body: usize,
    /// Append the JSON lines to a file; - is standard output [default: -]
    #[arg(short, long, value_name = "FILE", help_heading = "Output, saved with the crawl")]
    pub output: Option<PathBuf>,
    /// Put each page's decoded body in its line
    #[arg(long, help_heading = "Output, saved with the crawl")]
    pub body: bool,
    /// Put each page's links in its line, with their text and rel, followed or not
    #[arg(long, help_heading = "Output, saved with the crawl")]
    pub links: bool,
    /// Put each page's main content in its line, as Markdown
    #[arg(long, help_heading = "Output, saved with the crawl")]
    pub text: bool,
    /// Stream each body to a file in this folder
    #[arg(long, value_name = "FOLDER", help_heading = "Output, saved with the crawl")]
    pub files: Option<PathBuf>,
    /// Make files only of this media type, such as application/pdf or image/*; may repeat
    #[arg(long, value_name = "TYPE", value_delimiter = ',', help_heading = "Output, saved with the crawl")]
    pub files_type: Vec<String>,
    #[command(flatten, next_help_heading = None)]
    pub common: Common,
}
