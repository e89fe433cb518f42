//! `frontier migrate`.

use std::path::PathBuf;
use std::process::ExitCode;

use frontier_control::state::State;

use crate::failure::Usage;
use crate::terminal::say;

pub(crate) async fn run(from: PathBuf, to: PathBuf) -> anyhow::Result<ExitCode> {
    let (State::Folder(folder), State::Database(url)) = (State::of(from)?, State::of(to)?) else {
        return Err(Usage("migrate takes a state folder, and then a postgres:// URL".into()).into());
    };
    polite_frontier::migrate(&folder, &url).await?;
    say(format_args!("copied {folder:?}; resume the crawl from the database, and no longer from the folder"));
    Ok(ExitCode::SUCCESS)
}
