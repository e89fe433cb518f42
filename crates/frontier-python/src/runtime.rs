//! The tokio runtime on which commits, timers and the crawler's requests run.

use parking_lot::Mutex;
use pyo3::PyResult;
use tokio::runtime::{self, Handle};

use crate::failure::{ClosedError, FrontierError, guarded};

/// The runtime of one process. `fork` copies none of its threads, so a child needs another.
#[derive(Clone)]
pub(crate) struct Runtime {
    handle: Handle,
    process: u32,
}

static NEWEST: Mutex<Option<Runtime>> = Mutex::new(None);

impl Runtime {
    pub(crate) fn of_this_process() -> PyResult<Self> {
        let (mut newest, process) = (NEWEST.lock(), std::process::id());
        if let Some(runtime) = newest.as_ref().filter(|runtime| runtime.process == process) {
            return Ok(runtime.clone());
        }
        let built = runtime::Builder::new_multi_thread().thread_name("polite-frontier").enable_all().build();
        let built =
            built.map_err(|cause| FrontierError::new_err(format!("no thread can be started: {cause}")))?;
        // It serves until the process ends.
        let handle = Box::leak(Box::new(built)).handle().clone();
        Ok(newest.insert(Self { handle, process }).clone())
    }

    /// Runs `work` on this thread, where it may start tasks and timers.
    pub(crate) fn enter<T>(&self, work: impl FnOnce(&Handle) -> PyResult<T>) -> PyResult<T> {
        if self.process != std::process::id() {
            return Err(ClosedError::new_err(
                "the crawl was opened before a fork; open it in the child instead",
            ));
        }
        guarded(|| {
            let _context = self.handle.enter();
            work(&self.handle)
        })
    }
}
