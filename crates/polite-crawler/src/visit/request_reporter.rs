//! Telling the caller of every request, even one whose task is cancelled.

use std::io;
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::{Mutex, RwLock};
use polite_frontier::{Lease, Pauses, Reply};
use robots_policy::{Agent, Answer};

use super::hooks::RequestHook;
use crate::error::{Error, Result};
use crate::fetch::exchange::Exchange;
use crate::fetch::fault::Fault;
use crate::record::Record;
use crate::record::request::{Identity, RequestRecord};

pub(crate) struct RequestReporter {
    hook: Mutex<Box<RequestHook>>,
    identity: Arc<Identity>,
    failure: Mutex<Option<io::Error>>,
    /// Held for reading between the finish of a lease and the report of its request.
    finishing: RwLock<()>,
}

/// A request that is reported when this is dropped.
pub(crate) struct Unreported {
    reporter: Arc<RequestReporter>,
    record: Box<RequestRecord>,
    has_ended: bool,
    pauses: Option<Pauses>,
}

impl RequestReporter {
    pub(crate) fn new(hook: Mutex<Box<RequestHook>>, identity: Identity) -> Self {
        Self { hook, identity: Arc::new(identity), failure: Mutex::default(), finishing: RwLock::default() }
    }

    pub(crate) fn begin(self: &Arc<Self>, lease: &Lease, url: &url::Url) -> Unreported {
        let record = Box::new(RequestRecord::begin(lease, url, self.identity.clone()));
        Unreported { reporter: self.clone(), record, has_ended: false, pauses: None }
    }

    /// Fails if the hook has, since the last call.
    pub(crate) fn check(&self) -> Result<()> {
        self.failure.lock().take().map_or(Ok(()), |cause| Err(Error::Output(cause)))
    }

    /// Blocks until the request of every lease that has been finished is reported.
    pub(crate) fn wait_for_finished_leases(&self) {
        drop(self.finishing.write());
    }
}

impl Unreported {
    pub(crate) fn end(&mut self, fetched: &Result<Exchange, Fault>) {
        self.record.take_in(fetched);
        self.has_ended = true;
    }

    /// Adds what its body has shown. It is reported now, unless it must wait to learn which pauses it causes.
    pub(crate) fn complete(
        mut self,
        lease: &Lease,
        reply: &Reply,
        record: Option<&Record>,
        agent: &Agent,
    ) -> Option<Self> {
        if reply.is_challenge() {
            self.record.error = reply.failure();
        }
        let is_for_robots = matches!(lease, Lease::Robots(_));
        if let Some(file) =
            record.filter(|it| is_for_robots && it.status.map(Answer::of_status) == Some(Answer::Rules))
        {
            self.record.take_rules(&file.body, agent);
        }
        if !is_for_robots && !reply.may_pause_its_host() {
            return None;
        }
        self.pauses = Some(lease.pauses());
        Some(self)
    }

    /// Reports it once `finish` has ended its lease.
    pub(crate) fn report_after<T>(self, finish: impl FnOnce() -> T) -> T {
        let reporter = self.reporter.clone();
        let _finishing = reporter.finishing.read();
        let finished = finish();
        drop(self);
        finished
    }
}

impl Drop for Unreported {
    fn drop(&mut self) {
        if !self.has_ended {
            self.record.end = SystemTime::now();
        }
        self.record.pauses = self.pauses.as_ref().map(Pauses::take).unwrap_or_default();
        if let Err(cause) = self.reporter.hook.lock()(&self.record) {
            self.reporter.failure.lock().get_or_insert(cause);
        }
    }
}
