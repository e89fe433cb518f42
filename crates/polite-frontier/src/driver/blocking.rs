//! Following the edits of the blocklist.

use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::shared::Shared;
use crate::error::{Error, ErrorKind, Result};
use crate::url::blocklist::Blocklist;

const LOOK_EVERY: Duration = Duration::from_millis(400);

/// Tells one version of a file from the next. A file that is missing has none.
pub(crate) type Stamp = Option<(SystemTime, u64)>;

pub(crate) fn stamp(path: &Path) -> Stamp {
    let metadata = path.metadata().ok()?;
    Some((metadata.modified().ok()?, metadata.len()))
}

/// What is wrong with the file comes beside all that could be read.
pub(crate) async fn read(path: PathBuf) -> (Blocklist, Result<()>) {
    let read = tokio::task::spawn_blocking(move || Blocklist::read(&path)).await;
    read.unwrap_or_else(|cause| (Blocklist::default(), Err(Error::new(ErrorKind::Closed, cause))))
}

/// `last_seen` is the stamp that the file had before it was last read.
pub(super) async fn follow_edits(shared: &Shared, mut last_seen: Stamp) -> Infallible {
    let path = shared.lock().scheduler.settings().terms.blocklist.clone();
    let (Some(path), mut is_due) = (path, false) else { return std::future::pending().await };
    loop {
        tokio::time::sleep(LOOK_EVERY).await;
        let earlier = std::mem::replace(&mut last_seen, stamp(&path));
        if !is_due && last_seen == earlier {
            continue;
        }
        let (mut list, outcome) = read(path.clone()).await;
        // A file that is being written may lack lines, so nothing is lifted until it has come to rest.
        let is_at_rest = earlier == last_seen && stamp(&path) == last_seen;
        if !is_at_rest || outcome.is_err() {
            let old = shared.lock().scheduler.settings().exclusions.blocklist.clone().unwrap_or_default();
            let joined = tokio::task::spawn_blocking(move || {
                list.add(&old);
                list
            });
            let Ok(joined) = joined.await else { continue };
            list = joined;
        }
        if let (true, Err(error)) = (is_at_rest, outcome) {
            tracing::warn!("{error}; all that was blocked stays blocked");
        }
        is_due = !is_at_rest;
        shared.update(|state, time| {
            state.scheduler.block(Arc::new(list), time.now);
            state.wake_watchers();
        });
    }
}
