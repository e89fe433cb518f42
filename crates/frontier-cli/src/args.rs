//! Every command and flag, with its help.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::{Args, Parser, Subcommand, ValueEnum};
pub(crate) use frontier_control::options::crawl::Crawl;
pub(crate) use frontier_control::options::groups::{ListFormat, Names, Network, StateArg};
pub(crate) use frontier_control::options::proxy::Proxy;
use frontier_control::units;
use robots_policy::Purpose;

use crate::periods;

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
  frontier crawl --seeds rows.csv --max-depth 0 --body --output pages.jsonl
  frontier crawl example.com --revisit 1h..30d --max-time 50m --request-log requests.jsonl
  frontier crawl --state postgres://crawler@db/crawls --max-wait forever

The same command resumes, and so does `frontier crawl` alone: it keeps the agent, pace, scope and outputs. http_proxy, https_proxy, all_proxy, no_proxy and SSL_CERT_FILE apply, as for curl.")]
    Crawl(Box<Crawl>),
    /// Make any program polite: run it behind a proxy that gates and paces its requests
    #[command(after_help = "\
Examples:
  frontier proxy --agent mybot -- wget -r https://example.com/
  frontier proxy --agent mybot --listen 8080 --request-log requests.jsonl
  eval \"$(frontier proxy --env)\"

Commands that name one --state at once share one pace.")]
    Proxy(Box<Proxy>),
    /// Make a key for signing requests, or print what to publish of it
    #[command(subcommand)]
    Key(KeyCommand),
    /// Queue a list of URLs, or the rows of CSV, TSV or JSON, and put their hosts in the crawl's scope
    #[command(
        after_help = "Examples:\n  frontier add --state news urls.txt\n  frontier add products.csv --url-column link --keep-scope"
    )]
    Add(Add),
    /// Show a crawl's figures, the hosts that wait, and a cluster's nodes
    #[command(after_help = "Example:\n  frontier status --json | jq .queued")]
    Status {
        #[command(flatten)]
        state: StateArg,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Print the crawl's URLs, one to a line
    #[command(after_help = "Example:\n  frontier list --fate failed --host example.com --json")]
    List {
        #[command(flatten)]
        state: StateArg,
        #[command(flatten)]
        listing: Listing,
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
        /// Print one JSON object
        #[arg(long)]
        json: bool,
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
    /// Show the saved scope, and change its patterns, even while the crawl runs
    #[command(after_help = "\
Examples:
  frontier scope --exclude '/calendar/' --exclude '[?&]sort='
  frontier scope --no-exclude

The patterns that you give replace the saved ones. Queued links that no longer pass are set aside, and come back once \
they do. Seeds and rows are exempt.")]
    Scope {
        #[command(flatten)]
        state: StateArg,
        #[command(flatten)]
        patterns: Patterns,
    },
    /// Make one HTML page of what request logs show, with each gap against its host's delay
    #[command(after_help = "Example:\n  frontier report requests.jsonl --host example.com -o report.html")]
    Report(Report),
    /// List the broken links in the lines of a crawl that had --links
    #[command(after_help = "\
Examples:
  frontier broken pages.jsonl > broken.tsv
  frontier broken pages.jsonl --unchecked | frontier add --keep-scope

Each line has, between tabs, a broken URL, a page that links to it, the link's text and what is wrong.")]
    Broken {
        /// The crawl's output
        file: PathBuf,
        /// Print the targets that the crawl has not fetched instead, such as those on other sites
        #[arg(long)]
        unchecked: bool,
    },
    /// Check URLs against a robots.txt, or lint one
    #[command(subcommand)]
    Robots(RobotsCommand),
    /// Verify a state folder that is not in use; exits with 1 if it is damaged
    #[command(after_help = "Example:\n  frontier check --state news --repair")]
    Check {
        #[command(flatten)]
        state: StateArg,
        /// Make it sound, and keep the damaged files as they were
        #[arg(long)]
        repair: bool,
    },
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
    /// Print one JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct Add {
    #[command(flatten)]
    pub(crate) state: StateArg,
    /// The list or the rows [default: standard input]
    pub(crate) file: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) format: ListFormat,
    /// Fetch these URLs, but do not put their hosts in the scope
    #[arg(long)]
    pub(crate) keep_scope: bool,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Fate {
    /// Waiting or in flight
    Queued,
    /// Answered
    Done,
    /// Disallowed by robots.txt
    Denied,
    /// Out of tries, or unreachable
    Failed,
    /// The same page as another, by Clean-param
    Folded,
    /// Taken for a trap, or excluded
    #[value(alias = "set_aside", alias = "set aside")]
    SetAside,
}

#[derive(Args)]
pub(crate) struct Listing {
    /// Only the URLs with this fate; may repeat
    #[arg(long, ignore_case = true, value_delimiter = ',')]
    pub(crate) fate: Vec<Fate>,
    /// Only the URLs of this host name
    #[arg(long, value_name = "NAME")]
    pub(crate) host: Option<String>,
    /// Print a JSON object for each
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct Patterns {
    /// Follow no link that matches; may repeat
    #[arg(long, value_name = "REGEX")]
    pub(crate) exclude: Vec<String>,
    /// Follow only links that match; may repeat
    #[arg(long, value_name = "REGEX")]
    pub(crate) include: Vec<String>,
    /// Lift every --exclude
    #[arg(long, conflicts_with = "exclude")]
    pub(crate) no_exclude: bool,
    /// Lift every --include
    #[arg(long, conflicts_with = "include")]
    pub(crate) no_include: bool,
    /// Print one JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Args)]
pub(crate) struct Report {
    /// Files that --request-log wrote, such as one from each node
    #[arg(value_name = "LOG", required = true)]
    pub(crate) logs: Vec<PathBuf>,
    /// Only the requests to this host name and its www. twin, as a page for the site's owner
    #[arg(long, value_name = "NAME")]
    pub(crate) host: Option<String>,
    /// Only those from this time on: 2026-05-01, 2026-05-01T12:00 in UTC, or 7d for so long ago
    #[arg(long, value_name = "TIME", value_parser = periods::start_of_period)]
    pub(crate) since: Option<SystemTime>,
    /// Only those before this time, or up to the end of this day
    #[arg(long, value_name = "TIME", value_parser = periods::end_of_period)]
    pub(crate) until: Option<SystemTime>,
    /// Exit with 3 if a request came too soon
    #[arg(long)]
    pub(crate) fail_on_breach: bool,
    /// Write the page to a file [default: standard output]
    #[arg(short, long, value_name = "FILE")]
    pub(crate) output: Option<PathBuf>,
}

#[derive(Subcommand)]
pub(crate) enum KeyCommand {
    /// Make an Ed25519 key, in a new file that only you can read
    #[command(after_help = "Example:\n  frontier key new key.pem")]
    New {
        /// Where to put it
        file: PathBuf,
    },
    /// Print the JSON to publish at /.well-known/http-message-signatures-directory
    #[command(after_help = "Example:\n  frontier key directory key.pem next-key.pem")]
    Directory {
        /// The keys; give several during a rotation
        #[arg(value_name = "FILE", required = true)]
        files: Vec<PathBuf>,
    },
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
    /// Also deny what the file reserves against search, ai-input or ai-train; may repeat
    #[arg(long, value_name = "PURPOSE", value_delimiter = ',')]
    pub(crate) purpose: Vec<Purpose>,
    /// Add a field with the uses that the file states
    #[arg(long)]
    pub(crate) usage: bool,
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
