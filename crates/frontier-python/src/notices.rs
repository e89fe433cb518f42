//! Word of URLs that will not be fetched, for the Scrapy add-on.

use std::sync::Arc;
use std::task::Poll;

use futures::{StreamExt, TryFutureExt};
use parking_lot::Mutex;
use polite_frontier::{Frontier, Reason, SavedNotice, SavedNotices};
use pyo3::prelude::*;

use crate::call::Call;
use crate::failure::exception;
use crate::runtime::Runtime;

/// The saved notices and the passing ones, as one stream.
#[pyclass(frozen, module = "polite_frontier._native")]
pub(crate) struct Notices {
    runtime: Runtime,
    streams: Arc<Mutex<(SavedNotices, polite_frontier::Notices)>>,
}

impl Notices {
    pub(crate) fn new(runtime: Runtime, frontier: &Frontier) -> Self {
        Self { runtime, streams: Arc::new(Mutex::new((frontier.saved_notices(), frontier.notices()))) }
    }
}

#[pymethods]
impl Notices {
    /// It outwaits the end of the leases, since a spider may add more then.
    fn next(&self) -> Call {
        let (runtime, streams) = (self.runtime.clone(), self.streams.clone());
        let next = std::future::poll_fn(move |cx| {
            let (saved, passing) = &mut *streams.lock();
            if let Poll::Ready(Some(notice)) = passing.poll_next_unpin(cx) {
                return Poll::Ready(Ok(Notice::new(&runtime, notice, None)));
            }
            match saved.poll_next_unpin(cx) {
                Poll::Ready(Some(saved)) => {
                    Poll::Ready(Ok(Notice::new(&runtime, saved.notice().clone(), Some(saved))))
                }
                _ => Poll::Pending,
            }
        });
        Call::new(&self.runtime, next)
    }
}

#[pyclass(frozen, module = "polite_frontier._native")]
pub(crate) struct Notice {
    runtime: Runtime,
    saved: Mutex<Option<SavedNotice>>,
    #[pyo3(get)]
    url: String,
    #[pyo3(get)]
    kind: &'static str,
    #[pyo3(get)]
    reason: String,
    #[pyo3(get)]
    data: Vec<u8>,
}

impl Notice {
    fn new(runtime: &Runtime, notice: polite_frontier::Notice, saved: Option<SavedNotice>) -> Self {
        let kind = match notice.reason {
            Reason::Denied(_) => "denied",
            Reason::Failed(_) => "failed",
            Reason::Duplicate => "duplicate",
            Reason::SamePage => "folded",
            Reason::SetAside(_) | Reason::Excluded => "set_aside",
            Reason::Blocked => "blocked",
            Reason::Refused(_) => "refused",
            _ => "unreachable",
        };
        let (runtime, saved, reason) = (runtime.clone(), Mutex::new(saved), notice.reason.to_string());
        Self { runtime, saved, url: notice.url, kind, reason, data: notice.data }
    }
}

#[pymethods]
impl Notice {
    /// It takes effect at the call. `None` if the notice is not a saved one.
    fn acknowledge(&self) -> PyResult<Option<Call>> {
        let saving = |saved: SavedNotice| Call::new(&self.runtime, saved.acknowledge().map_err(exception));
        self.runtime.enter(|_| Ok(self.saved.lock().take().map(saving)))
    }
}
