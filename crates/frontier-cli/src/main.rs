//! The `frontier` command: arguments and printing, over `polite-crawler`.

mod add;
mod args;
mod broken;
mod check;
mod control;
mod crawl;
mod failure;
mod invocation;
mod key;
mod lists;
mod migrate;
mod outputs;
mod periods;
mod proxy;
mod query;
mod report;
mod robots;
mod signals;
mod terminal;

use std::io::{self, Write};
use std::process::ExitCode;

use args::{Cli, Command, RobotsCommand};
use clap::{ArgMatches, CommandFactory, FromArgMatches};
use failure::{describe, is_closed_pipe, is_usage};
use query::Query;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
/// Memory that has been free for four times so many milliseconds goes back to the system. With the allocator's own
/// default of 1,000, a broad crawl piles up some 200 MiB of it.
const PURGE_DELAY: std::ffi::c_long = 50;

/// `typed` has the flags of the command, and says which of them were typed.
async fn run(command: Command, typed: &ArgMatches) -> anyhow::Result<ExitCode> {
    match command {
        Command::Crawl(_) => crawl::run(typed).await,
        Command::Proxy(args) => proxy::run(*args, typed).await,
        Command::Key(command) => key::run(command),
        Command::Add(args) => add::run(args).await,
        Command::Status { state, json } => control::ask_once(state.parse()?, Query::Status { json }).await,
        Command::Explain { state, url, robots_txt, json } => {
            control::ask_once(state.parse()?, Query::Explain { url, robots_txt, json }).await
        }
        Command::Host { state, orders } => {
            control::ask_once(state.parse()?, Query::Host(orders.into())).await
        }
        Command::List { state, listing } => {
            control::ask_once(state.parse()?, Query::List(listing.into())).await
        }
        Command::Scope { state, patterns } => {
            control::ask_once(state.parse()?, Query::Scope(patterns.into())).await
        }
        Command::Report(args) => report::run(&args),
        Command::Broken { file, unchecked } => broken::run(&file, unchecked),
        Command::Robots(RobotsCommand::Check(args)) => robots::check(args).await,
        Command::Robots(RobotsCommand::Lint(args)) => robots::lint(args).await,
        Command::Check { state, repair } => check::run(state.parse()?, repair).await,
        Command::Migrate { from, to } => migrate::run(from, to).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "frontier", &mut script);
            io::stdout().write_all(&script)?;
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn main() -> ExitCode {
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, PURGE_DELAY);
    let matches = Cli::command().get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let typed = matches.subcommand().map_or(&matches, |(_, typed)| typed);
    terminal::start_logs(cli.verbose);
    failure::hush_sleds_panics();
    let outcome = tokio::runtime::Runtime::new().map_err(anyhow::Error::from).and_then(|runtime| {
        let outcome = runtime.block_on(run(cli.command, typed));
        // A read of standard input that hangs must not hold up the exit.
        runtime.shutdown_background();
        outcome
    });
    match outcome {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            terminal::say(format_args!("error: {}", describe(&error)));
            ExitCode::from(if is_usage(&error) { 2 } else { 1 })
        }
    }
}
