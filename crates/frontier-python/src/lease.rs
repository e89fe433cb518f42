//! Permission for one request.

use futures::future::Either;
use futures::{FutureExt, TryFutureExt};
use http::header::CONTENT_TYPE;
use parking_lot::Mutex;
use polite_frontier::{ErrorKind, Lease as Held};
use pyo3::prelude::*;
use pyo3::types::PyList;
use robots_policy::Agent;
use url::Url;

use crate::call::Call;
use crate::failure::{ClosedError, exception, guarded, invalid};
use crate::reply::{Headers, Reply, header_map};
use crate::request::requests;
use crate::runtime::Runtime;

#[pyclass(frozen, module = "polite_frontier._native")]
pub(crate) struct Lease {
    runtime: Runtime,
    agent: Agent,
    /// `None` once it has ended.
    held: Mutex<Option<Held>>,
    target: Url,
    #[pyo3(get)]
    is_robots: bool,
    #[pyo3(get)]
    depth: u32,
    #[pyo3(get)]
    priority: i8,
    #[pyo3(get)]
    data: Vec<u8>,
    /// Those that make a revisit conditional.
    #[pyo3(get)]
    headers: Vec<(String, String)>,
}

impl Lease {
    pub(crate) fn new(runtime: Runtime, agent: Agent, held: Held) -> Self {
        let mut lease = Self {
            runtime,
            agent,
            held: Mutex::default(),
            target: held.url().clone(),
            is_robots: true,
            depth: 0,
            priority: 0,
            data: Vec::new(),
            headers: Vec::new(),
        };
        if let Held::Page(page) = &held {
            (lease.is_robots, lease.depth, lease.priority) = (false, page.depth(), page.priority());
            lease.data = page.data().to_vec();
            for (name, value) in &page.conditional_headers() {
                lease.headers.push((name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
            }
        }
        Self { held: Mutex::new(Some(held)), ..lease }
    }

    /// Ends the lease at the call. The result waits until that is saved.
    fn end<F>(&self, py: Python<'_>, how: impl FnOnce(Held) -> F + Send) -> PyResult<Call>
    where
        F: Future<Output = Result<(), polite_frontier::Error>> + Send + 'static,
    {
        let url = self.target.clone();
        let explain = move |error: polite_frontier::Error| match error.kind() {
            ErrorKind::FollowedRedirect => invalid(format_args!(
                "the response for {url} came from another URL, which was neither checked nor paced; \
                 turn your client's redirects off, and the frontier will follow them"
            )),
            _ => exception(error),
        };
        py.detach(|| {
            self.runtime.enter(|_| {
                let held = self.held.lock().take();
                let held = held.ok_or_else(|| ClosedError::new_err("the lease has already ended"))?;
                Ok(Call::new(&self.runtime, how(held).map_err(explain)))
            })
        })
    }
}

#[pymethods]
impl Lease {
    #[getter]
    fn url(&self) -> &str {
        self.target.as_str()
    }

    #[getter]
    fn host(&self) -> &str {
        self.target.host_str().unwrap_or_default()
    }

    #[getter]
    fn has_ended(&self) -> bool {
        self.held.lock().is_none()
    }

    fn will_retry(&self, reply: &Reply) -> bool {
        matches!(&*self.held.lock(), Some(Held::Page(page)) if page.will_retry(&reply.0))
    }

    /// The links of an HTML page that a crawler may follow.
    fn find_links(&self, py: Python<'_>, headers: Headers, body: &[u8]) -> PyResult<Vec<String>> {
        let headers = header_map(&headers);
        let content_type = headers.get(CONTENT_TYPE).map(|value| String::from_utf8_lossy(value.as_bytes()));
        if self.is_robots || content_type.is_some_and(|it| !it.to_ascii_lowercase().contains("html")) {
            return Ok(Vec::new());
        }
        let read = || Ok(polite_crawler::read_page(&self.target, &headers, body, &self.agent));
        let links = py.detach(|| guarded(read))?.links;
        Ok(links.into_iter().filter(|link| link.followed).map(|link| link.url).collect())
    }

    fn finish(
        &self,
        py: Python<'_>,
        reply: &Reply,
        links: &Bound<'_, PyList>,
        follows_redirect: bool,
    ) -> PyResult<Call> {
        let (reply, mut links) = (reply.0.clone(), requests(links)?);
        self.end(py, |held| match held {
            Held::Robots(lease) => Either::Left(lease.finish(reply)),
            Held::Page(lease) => {
                if follows_redirect {
                    // First, so that a plain link to the same URL cannot take its place and its count of hops.
                    links.splice(..0, lease.redirect(&reply));
                }
                Either::Right(lease.finish(reply, links))
            }
        })
    }

    fn release(&self, py: Python<'_>) -> PyResult<Call> {
        self.end(py, |held| held.release().boxed())
    }
}
