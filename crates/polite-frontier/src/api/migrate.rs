use std::path::Path;
use std::time::SystemTime;

use crate::clock::timestamp;
use crate::driver::restore::{self, resume_clock};
use crate::error::Result;
use crate::store::folder::Folder;
use crate::store::interface::{Reader, Store};
use crate::store::postgres::Postgres;

/// Copies the crawl in a state folder, whole, to the PostgreSQL database at `to`.
///
/// The copy is one transaction, and is refused if that crawl exists already. The folder's crawl is left
/// as it was. Do not run both afterwards: each would pace the hosts without regard to the other.
pub async fn migrate(from: impl AsRef<Path>, to: &str) -> Result<()> {
    let folder = Folder::open(from.as_ref().to_owned(), false).await?;
    let copied = copy(&folder, to).await;
    copied.and(folder.close().await)
}

async fn copy(folder: &dyn Reader, to: &str) -> Result<()> {
    let last = restore::last_header(folder).await?;
    let clock = || {
        let wall = timestamp(SystemTime::now());
        last.map_or(wall, |last| resume_clock(&last, wall))
    };
    Postgres::open(to, true).await?.import(folder, clock).await
}
