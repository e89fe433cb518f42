//! The caller's own outputs, which must be safe from a power cut before any commit is.

use std::io;
use std::sync::Arc;

use parking_lot::RwLock;

use crate::error::{Error, ErrorKind, Result};

type SyncCall = Arc<dyn Fn() -> io::Result<()> + Send + Sync>;

#[derive(Default)]
pub(crate) struct Outputs(RwLock<Vec<SyncCall>>);

impl Outputs {
    pub(crate) fn add(&self, sync: SyncCall) {
        self.0.write().push(sync);
    }

    /// Starts all the syncs at the call, each on a thread of its own.
    pub(super) fn sync(&self) -> impl Future<Output = Result<()>> + use<> {
        let start = |sync: SyncCall| tokio::task::spawn_blocking(move || sync());
        let started: Vec<_> = self.0.read().iter().cloned().map(start).collect();
        async move {
            for sync in started {
                sync.await.map_err(io::Error::other).flatten().map_err(|cause| {
                    let why = format!(
                        "the output cannot be synced: {cause}; mend that and resume, and nothing is lost"
                    );
                    Error::new(ErrorKind::Storage, why).caused_by(cause)
                })?;
            }
            Ok(())
        }
    }
}
