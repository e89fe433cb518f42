//! Where a state's proxy keeps its root, its password and its socket.

use std::env;
use std::path::PathBuf;

use anyhow::Context;
use frontier_control::state::State;
use url::Url;

/// A database has no folder, so each machine keeps one for it among the user's files.
pub(super) fn folder_of(state: &State) -> anyhow::Result<PathBuf> {
    let database = match state {
        State::Folder(folder) => return Ok(std::path::absolute(folder)?.join("proxy")),
        State::Database(url) => Url::parse(url).map_or_else(
            |_| url.clone(),
            |mut url| {
                let _ = url.set_password(None);
                url.into()
            },
        ),
    };
    let usual = || Some(env::home_dir()?.join(".local/state"));
    let states = env::var_os("XDG_STATE_HOME").filter(|it| !it.is_empty()).map(PathBuf::from).or_else(usual);
    let name = format!("frontier/proxy-{:016x}", xxhash_rust::xxh3::xxh3_64(database.as_bytes()));
    Ok(states
        .context("a proxy on a database needs HOME or XDG_STATE_HOME, for its root and its password")?
        .join(name))
}
