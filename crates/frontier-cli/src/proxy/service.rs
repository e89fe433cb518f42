//! The process that holds the state and serves the requests.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use frontier_control::state::State;
use frontier_proxy::{Credentials, MOST_CONNECTIONS};
use polite_crawler::Crawler;
use polite_frontier::ErrorKind;
use tokio::net::{TcpListener, TcpSocket};

use super::attachment::STATE_IS_IN_USE;
use super::listener::Commands;
use crate::args::Proxy;
use crate::failure::has_kind;
use crate::invocation::{Invocation, answer_queries, drop_what_is_not_given, raise_open_files};
use crate::outputs::Outputs;
use crate::signals::Signals;
use crate::terminal::say;

/// How long the requests that are in flight at its end may take.
const FOR_THE_LAST_REQUESTS: Duration = Duration::from_secs(5);
const BACKLOG: u32 = 4096;

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Also returns how many connections of clients it has open files for.
async fn start(
    invocation: &mut Invocation,
    state: &State,
) -> anyhow::Result<(Proxy, Crawler, Outputs, usize)> {
    invocation.resume(state).await?;
    let (args, sites): (Proxy, _) = (invocation.layers.parse()?, &invocation.file.sites);
    let frontier = drop_what_is_not_given(args.common.frontier(sites)?, &args.common).max_wait(args.max_wait);
    let files = raise_open_files().unwrap_or(MOST_CONNECTIONS);
    let connections = MOST_CONNECTIONS.min(files / 4 * 3);
    // The clients keep their own cookies.
    let builder = args.common.crawler(frontier, sites)?.cookies(false).open_files(files - connections);
    let (crawler, outputs) =
        invocation.start(state, &args.common, builder, || Outputs::open(&args.common)).await?;
    Ok((args, crawler, outputs, connections))
}

pub(super) async fn run(mut invocation: Invocation, state: &State, home: &Path) -> anyhow::Result<()> {
    let mut signals = Signals::listen()?;
    let (args, crawler, outputs, connections) = match start(&mut invocation, state).await {
        Err(error)
            if has_kind(&error, ErrorKind::InUse) && invocation.layers.get("until-unused").is_some() =>
        {
            std::process::exit(STATE_IS_IN_USE)
        }
        started => started?,
    };
    let (credentials, address) =
        (Credentials::create(home)?, args.listen.unwrap_or((Ipv4Addr::LOCALHOST, 0).into()));
    let listener = listen(address).with_context(|| format!("the proxy cannot listen on {address}"))?;
    let (archive, address) = (outputs.clone(), listener.local_addr()?);
    let relay = crawler.relay(move |record| archive.write(record))?;
    let proxy = frontier_proxy::Proxy::new(relay.clone(), &credentials, args.cache)?;
    let (queries, mut commands) = (answer_queries(state, &crawler), Commands::listen(home, address, &args)?);
    if !args.until_unused {
        say(format_args!("listening on {address}; `frontier proxy --env` prints what a client needs"));
    }

    let unused = async {
        loop {
            let last = commands.last_to_leave().await;
            if args.until_unused {
                return last;
            }
        }
    };
    let ended = tokio::select! {
        never = proxy.serve(listener, connections) => match never {},
        error = relay.keep_up() => Err(error),
        () = signals.stop_is_asked(|| outputs.reopen()) => Ok(None),
        last = unused => Ok(last),
    };
    drop((commands, queries));
    crawler.stop();
    let _ = tokio::time::timeout(FOR_THE_LAST_REQUESTS, relay.drained()).await;
    crawler.frontier().close().await?;
    outputs.finish_archive();
    // The last command goes on when its connection is dropped.
    Ok(ended.map(drop)?)
}
