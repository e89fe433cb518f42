//! One of the crawler's pages, which is done once Python acknowledges it.

use std::time::SystemTime;

use parking_lot::Mutex;
use polite_crawler::{Kind, Record};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};
use serde_json::json;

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
    /// The keyword arguments of `polite_frontier.Page`, some of them still in a plainer form.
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
    let kind = match record.kind {
        Kind::Sitemap => "sitemap",
        Kind::Requisite => "requisite",
        _ => "page",
    };
    let headers = record.headers().into_iter().flatten();
    let headers = headers.map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())));
    let links = record.links.iter().flatten().map(|link| (&link.url, &link.text, &link.rel, link.followed));
    let since_1970 = record.time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();

    let fields = PyDict::new(py);
    fields.set_item("url", &record.url)?;
    fields.set_item("kind", kind)?;
    fields.set_item("fate", json!(record.fate).as_str())?;
    fields.set_item("status", record.status)?;
    fields.set_item("error", &record.error)?;
    fields.set_item("time", since_1970.as_secs_f64())?;
    fields.set_item("elapsed", record.elapsed)?;
    fields.set_item("depth", record.depth)?;
    fields.set_item("referrer", &record.referrer)?;
    fields.set_item("headers", headers.collect::<Vec<_>>())?;
    fields.set_item("body", PyBytes::new(py, &record.body))?;
    fields.set_item("text", py.detach(|| record.text()))?;
    fields.set_item("truncated", record.truncated)?;
    fields.set_item("title", &record.title)?;
    fields.set_item("links", links.collect::<Vec<_>>())?;
    fields.set_item("redirect", &record.redirect)?;
    fields.set_item("canonical", &record.canonical)?;
    fields.set_item("noindex", record.directives.noindex)?;
    fields.set_item("change", json!(record.change).as_str())?;
    fields.set_item("duplicate_of", &record.duplicate_of)?;
    fields.set_item("row", &record.input)?;
    Ok(fields)
}
