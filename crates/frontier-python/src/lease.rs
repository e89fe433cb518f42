//! Permission for one request.

use futures::FutureExt;
use http::header::CONTENT_TYPE;
use parking_lot::Mutex;
use polite_frontier::{ErrorKind, Lease as Held, Saving};
use pyo3::prelude::*;
use pyo3::types::PyList;
use robots_policy::Agent;
use url::Url;

use crate::call::Call;
use crate::failure::{ClosedError, exception, guarded, invalid};
use crate::options::Argument;
use crate::reply::{Headers, Reply, header_map};
use crate::request::requests;
use crate::runtime::Runtime;
use crate::unsettled::Unsettled;

#[pyclass(frozen, module = "polite_frontier._native")]
pub(crate) struct Lease {
    runtime: Runtime,
    agent: Agent,
    /// `None` once it has ended.
    held: Mutex<Option<Held>>,
    target: Url,
    #[pyo3(get)]
    is_robots: bool,
    /// The robots.txt that it is a request for, if it is one.
    #[pyo3(get)]
    robots_url: String,
    #[pyo3(get)]
    tries: u8,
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
            robots_url: String::new(),
            tries: 0,
            depth: 0,
            priority: 0,
            data: Vec::new(),
            headers: Vec::new(),
        };
        if let Held::Robots(robots) = &held {
            lease.robots_url = robots.robots_url().to_string();
        }
        if let Held::Page(page) = &held {
            (lease.is_robots, lease.depth, lease.priority) = (false, page.depth(), page.priority());
            (lease.data, lease.tries) = (page.data().to_vec(), page.tries());
            for (name, value) in &page.conditional_headers() {
                lease.headers.push((name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
            }
        }
        Self { held: Mutex::new(Some(held)), ..lease }
    }

    fn take(&self) -> PyResult<Held> {
        self.held.lock().take().ok_or_else(|| ClosedError::new_err("the lease has already ended"))
    }

    /// Ends the lease at the call. The result waits until that is saved, and says whether it was in time.
    fn end(&self, py: Python<'_>, how: impl FnOnce(Held) -> Saving + Send) -> PyResult<Call> {
        let url = self.target.clone();
        py.detach(|| {
            self.runtime.enter(|_| {
                let saving = how(self.take()?);
                let is_in_time = !saving.is_late();
                let saved =
                    async move { saving.await.map(|()| is_in_time).map_err(|error| explain(error, &url)) };
                Ok(Call::new(&self.runtime, saved))
            })
        })
    }
}

fn explain(error: polite_frontier::Error, url: &Url) -> PyErr {
    match error.kind() {
        ErrorKind::FollowedRedirect => invalid(format_args!(
            "the response for {url} came from another URL, which was neither checked nor paced; \
             turn your client's redirects off, and the frontier will follow them"
        )),
        _ => exception(error),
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

    /// They are made at the call.
    fn signature_headers(&self) -> Vec<(String, String)> {
        let headers = self.held.lock().as_ref().map(Held::signature_headers).unwrap_or_default();
        headers
            .iter()
            .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
            .collect()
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
            Held::Robots(lease) => lease.finish(reply),
            Held::Page(lease) => {
                if follows_redirect {
                    // First, so that a plain link to the same URL cannot take its place and its count of hops.
                    links.splice(..0, lease.redirect(&reply));
                }
                lease.finish(reply, links)
            }
        })
    }

    fn release(&self, py: Python<'_>) -> PyResult<Call> {
        self.end(py, Held::release)
    }

    /// `None` if nothing is left to settle.
    fn end_request(
        &self,
        py: Python<'_>,
        reply: &Reply,
        follows_redirect: bool,
    ) -> PyResult<Option<Unsettled>> {
        let reply = reply.0.clone();
        let end = || match self.take()? {
            Held::Robots(lease) => Ok(lease.finish(reply).now_or_never().transpose().map(|_| None)),
            Held::Page(lease) => {
                let redirect = lease.redirect(&reply).filter(|_| follows_redirect);
                let hold = |page| Unsettled::new(self.runtime.clone(), page, redirect);
                Ok(lease.end_request(reply).map(|page| page.map(hold)))
            }
        };
        py.detach(|| self.runtime.enter(|_| end()))?.map_err(|error| explain(error, &self.target))
    }

    fn renew(&self, time: Bound<'_, PyAny>) -> PyResult<bool> {
        let time = Argument::new("time", time).duration()?;
        self.runtime.enter(|_| Ok(self.held.lock().as_ref().is_some_and(|held| held.renew(time))))
    }
}
