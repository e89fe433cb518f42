//! `frontier add`, and the `--seeds` of a crawl.

use std::io::{self, Write};
use std::process::ExitCode;

use polite_crawler::InputBatch;
use polite_frontier::ErrorKind;

use crate::args::Add;
use crate::control::{ControlClient, Purpose};
use crate::failure::has_kind;
use crate::lists::List;
use crate::query::{Addition, Answer, Query, Tally};
use crate::terminal::say;

/// What can be added of a batch, the number of the line of each that seems good, and the lines that are bad already.
fn prepare(batch: InputBatch) -> (Addition, Vec<Option<u64>>, Vec<(u64, String)>) {
    match batch {
        InputBatch::Rows(rows) => {
            let bad = rows.iter().filter_map(|row| Some((row.line(), row.problem()?.to_owned()))).collect();
            // A bad row is refused too, and its own problem says more.
            let numbers = rows.iter().map(|row| row.problem().is_none().then(|| row.line())).collect();
            (Addition::Rows(rows), numbers, bad)
        }
        InputBatch::Urls(lines) => {
            let (mut numbers, mut urls, mut bad) = (Vec::new(), Vec::new(), Vec::new());
            for line in lines {
                match line.text {
                    Ok(url) => {
                        numbers.push(Some(line.number));
                        urls.push(url);
                    }
                    Err(why) => bad.push((line.number, why.to_owned())),
                }
            }
            (Addition::Urls(urls), numbers, bad)
        }
    }
}

/// Adds a whole list, and returns what came of it and how many of its lines were bad.
pub(crate) async fn feed(
    mut list: List,
    client: &mut ControlClient,
    keeps_scope: bool,
) -> anyhow::Result<(Tally, usize)> {
    let (mut total, mut bad_lines) = (Tally::default(), 0);
    while let Some(batch) = list.next().await? {
        let (addition, numbers, mut bad) = prepare(batch);
        if let Answer::Added(tally) = client.ask(&Query::Add { addition, keeps_scope }).await? {
            (total.new, total.duplicate) = (total.new + tally.new, total.duplicate + tally.duplicate);
            total.forwarded += tally.forwarded;
            let complaint = |(at, why): (usize, String)| {
                Some(((*numbers.get(at)?)?, format!("not a URL to crawl: {why}")))
            };
            bad.extend(tally.refused.into_iter().filter_map(complaint));
        }
        bad.sort_by_key(|&(number, _)| number);
        bad.iter().for_each(|(number, why)| list.complain(*number, why));
        bad_lines += bad.len();
    }
    Ok((total, bad_lines))
}

/// Returns whether the crawl is new, too.
async fn open_or_start(args: &Add) -> anyhow::Result<(ControlClient, bool)> {
    match ControlClient::open(args.state.parse()?, Purpose::Changing).await {
        Err(error) if has_kind(&error, ErrorKind::NotFound) => {
            Ok((ControlClient::open(args.state.parse()?, Purpose::Starting).await?, true))
        }
        opened => Ok((opened?, false)),
    }
}

pub(crate) async fn run(args: Add) -> anyhow::Result<ExitCode> {
    args.state.parse()?;
    let mut list = List::open(args.file.as_deref(), &args.format)?;
    list.peek().await?;
    let (mut client, is_new) = open_or_start(&args).await?;
    let fed = feed(list, &mut client, args.keep_scope).await;
    client.close().await?;
    if is_new {
        say(format_args!(
            "started a new crawl in {}; `frontier crawl` fetches it",
            args.state.parse()?.place()
        ));
    }
    let (Tally { new, duplicate, forwarded, .. }, refused) = fed?;
    let sent = if forwarded > 0 {
        format!(", {forwarded} saved for the cluster's nodes to sort")
    } else {
        String::new()
    };
    writeln!(io::stdout(), "{new} new, {duplicate} duplicate, {refused} refused{sent}")?;
    Ok(if refused == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
