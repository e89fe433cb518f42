//! `frontier add`, and the `--seeds` of a crawl.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use crate::control::ControlClient;
use crate::lists::List;
use crate::query::{Answer, Query, Tally};
use crate::state::State;

/// Adds a whole list, and returns what came of it and how many of its lines were bad.
pub(crate) async fn feed(mut list: List, client: &mut ControlClient) -> anyhow::Result<(Tally, usize)> {
    let (mut total, mut bad_lines) = (Tally::default(), 0);
    while let Some(lines) = list.next().await? {
        let (mut numbers, mut urls, mut bad) = (Vec::new(), Vec::new(), Vec::new());
        for line in lines {
            match line.text {
                Ok(url) => {
                    numbers.push(line.number);
                    urls.push(url);
                }
                Err(why) => bad.push((line.number, why.to_owned())),
            }
        }
        if let Answer::Added(tally) = client.ask(&Query::Add(urls)).await? {
            (total.new, total.duplicate) = (total.new + tally.new, total.duplicate + tally.duplicate);
            total.forwarded += tally.forwarded;
            bad.extend(
                tally
                    .refused
                    .into_iter()
                    .filter_map(|(at, why)| Some((*numbers.get(at)?, format!("not a URL to crawl: {why}")))),
            );
        }
        bad.sort();
        bad.iter().for_each(|(number, why)| list.complain(*number, why));
        bad_lines += bad.len();
    }
    Ok((total, bad_lines))
}

pub(crate) async fn run(state: State, file: Option<PathBuf>) -> anyhow::Result<ExitCode> {
    let list = List::open(file.as_deref())?;
    let mut client = ControlClient::open(state, true).await?;
    let fed = feed(list, &mut client).await;
    client.close().await?;
    let (Tally { new, duplicate, forwarded, .. }, refused) = fed?;
    let sent = if forwarded > 0 {
        format!(", {forwarded} saved for the cluster's nodes to sort")
    } else {
        String::new()
    };
    writeln!(io::stdout(), "{new} new, {duplicate} duplicate, {refused} refused{sent}")?;
    Ok(if refused == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
