//! `frontier add`, and the `--seeds` of a crawl.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use serde::{Deserialize, Serialize};

use crate::control::Desk;
use crate::lists::List;
use crate::query::{Answer, Query};
use crate::state::State;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Tally {
    new: u64,
    duplicate: u64,
    forwarded: u64,
    refused: Vec<(usize, String)>,
}

impl From<polite_frontier::Added> for Tally {
    fn from(added: polite_frontier::Added) -> Self {
        let refused = added.refused.iter().map(|(at, why)| (*at, why.to_string())).collect();
        Self { new: added.new, duplicate: added.duplicate, forwarded: added.forwarded, refused }
    }
}

/// Adds a whole list, and returns what came of it and how many of its lines were bad.
pub(crate) async fn feed(mut list: List, desk: &mut Desk) -> anyhow::Result<(Tally, usize)> {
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
        if let Answer::Added(tally) = desk.ask(&Query::Add(urls)).await? {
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
    let mut desk = Desk::open(state, true).await?;
    let fed = feed(list, &mut desk).await;
    desk.close().await?;
    let (Tally { new, duplicate, forwarded, .. }, refused) = fed?;
    let sent = if forwarded > 0 {
        format!(", {forwarded} saved for the cluster's nodes to sort")
    } else {
        String::new()
    };
    writeln!(io::stdout(), "{new} new, {duplicate} duplicate, {refused} refused{sent}")?;
    Ok(if refused == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
