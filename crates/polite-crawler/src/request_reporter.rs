//! Telling the caller of every request, even one whose task is cancelled.

use std::io;
use std::time::SystemTime;

use parking_lot::Mutex;
use polite_frontier::Lease;

use crate::error::{Error, Result};
use crate::hooks::RequestHook;
use crate::request_record::RequestRecord;

pub(crate) struct RequestReporter {
    hook: Mutex<Box<RequestHook>>,
    failure: Mutex<Option<io::Error>>,
}

/// A request that is reported when this is dropped.
pub(crate) struct InFlight<'a> {
    reporter: &'a RequestReporter,
    pub(crate) record: RequestRecord,
}

impl RequestReporter {
    pub(crate) fn new(hook: Mutex<Box<RequestHook>>) -> Self {
        Self { hook, failure: Mutex::default() }
    }

    pub(crate) fn begin(&self, lease: &Lease) -> InFlight<'_> {
        InFlight { reporter: self, record: RequestRecord::begin(lease) }
    }

    /// Fails if the hook has, since the last call.
    pub(crate) fn check(&self) -> Result<()> {
        self.failure.lock().take().map_or(Ok(()), |cause| Err(Error::Output(cause)))
    }
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.record.end = SystemTime::now();
        if let Err(cause) = self.reporter.hook.lock()(&self.record) {
            self.reporter.failure.lock().get_or_insert(cause);
        }
    }
}
