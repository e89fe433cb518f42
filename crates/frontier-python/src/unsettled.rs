//! A page whose request has ended, and that its caller has yet to deal with.

use parking_lot::Mutex;
use polite_frontier::{Request, Saving};
use pyo3::prelude::*;
use pyo3::types::PyList;

use crate::call::Call;
use crate::failure::{ClosedError, exception};
use crate::request::requests;
use crate::runtime::Runtime;

#[pyclass(frozen, module = "polite_frontier._native")]
pub(crate) struct Unsettled {
    runtime: Runtime,
    /// The page and the target of its redirect, until it is settled.
    held: Mutex<Option<(polite_frontier::Unsettled, Option<Request>)>>,
}

impl Unsettled {
    pub(crate) fn new(runtime: Runtime, page: polite_frontier::Unsettled, redirect: Option<Request>) -> Self {
        Self { runtime, held: Mutex::new(Some((page, redirect))) }
    }

    /// Its result says whether it was in time.
    fn end(
        &self,
        py: Python<'_>,
        how: impl FnOnce(polite_frontier::Unsettled, Option<Request>) -> Saving + Send,
    ) -> PyResult<Call> {
        py.detach(|| {
            self.runtime.enter(|_| {
                let held = self.held.lock().take();
                let (page, redirect) =
                    held.ok_or_else(|| ClosedError::new_err("the page is settled already"))?;
                let saving = how(page, redirect);
                let is_in_time = !saving.is_late();
                Ok(Call::new(
                    &self.runtime,
                    async move { saving.await.map(|()| is_in_time).map_err(exception) },
                ))
            })
        })
    }
}

#[pymethods]
impl Unsettled {
    fn settle(&self, py: Python<'_>, links: &Bound<'_, PyList>) -> PyResult<Call> {
        let links = requests(links)?;
        self.end(py, |page, redirect| page.settle(redirect.into_iter().chain(links)))
    }

    fn release(&self, py: Python<'_>) -> PyResult<Call> {
        self.end(py, |page, _| page.release())
    }
}
