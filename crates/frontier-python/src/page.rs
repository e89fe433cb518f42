//! One of the crawler's pages, which is done once Python acknowledges it.

use parking_lot::Mutex;
use polite_crawler::Record;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::failure::{ClosedError, guarded};
use crate::runtime::Runtime;

#[pyclass(frozen, module = "polite_frontier._native")]
pub(crate) struct Page {
    runtime: Runtime,
    /// `None` once it is acknowledged or released.
    inner: Mutex<Option<polite_crawler::Page>>,
}

impl Page {
    pub(crate) fn new(runtime: Runtime, page: polite_crawler::Page) -> Self {
        Self { runtime, inner: Mutex::new(Some(page)) }
    }

    fn end(&self, py: Python<'_>, how: fn(polite_crawler::Page)) -> PyResult<()> {
        let page = self.inner.lock().take();
        py.detach(|| self.runtime.enter(|_| Ok(page.map(how)))).map(drop)
    }
}

#[pymethods]
impl Page {
    /// Its JSON line, and what `polite_frontier.Page` has besides.
    fn fields<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let record = self.inner.lock().as_deref().cloned();
        guarded(|| fields(py, &record.ok_or_else(|| ClosedError::new_err("the page has been handed back"))?))
    }

    /// If that cannot be saved, the next page or the close says so.
    fn acknowledge(&self, py: Python<'_>) -> PyResult<()> {
        self.end(py, |page| drop(page.acknowledge()))
    }

    fn release(&self, py: Python<'_>) -> PyResult<()> {
        self.end(py, polite_crawler::Page::release)
    }
}

fn fields<'py>(py: Python<'py>, record: &Record) -> PyResult<Bound<'py, PyDict>> {
    let headers = record.headers().into_iter().flatten();
    let headers = headers.map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())));
    let fields = PyDict::new(py);
    fields.set_item("line", polite_crawler::line_of(record).to_string())?;
    fields.set_item("headers", headers.collect::<Vec<_>>())?;
    fields.set_item("body", PyBytes::new(py, &record.body))?;
    fields.set_item("text", py.detach(|| record.text()))?;
    fields.set_item("row", &record.input)?;
    Ok(fields)
}
