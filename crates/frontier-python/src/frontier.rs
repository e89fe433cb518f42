//! The frontier's calls. Reports cross as the JSON that the command prints.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use frontier_control::query::{self, Crawl};
use frontier_control::socket::Server;
use frontier_control::state::State;
use frontier_control::{json, text};
use futures::future::try_join_all;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use polite_frontier::{UrlReport, UrlState};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList};
use serde_json::Value;

use crate::call::Call;
use crate::failure::{exception, invalid};
use crate::lease::Lease;
use crate::notices::Notices;
use crate::options::{self, Argument};
use crate::request::{requests, tally};
use crate::runtime::Runtime;
use crate::turn::Turn;

/// A part of a listing has up to this many reports.
const LISTED_AT_ONCE: usize = 1024;

#[pyclass(frozen, module = "polite_frontier._native")]
pub(crate) struct Frontier {
    runtime: Runtime,
    inner: polite_frontier::Frontier,
    server: Mutex<Option<Server>>,
    may_look_up: Arc<AtomicBool>,
    #[pyo3(get)]
    is_cluster: bool,
}

#[pyfunction]
pub(crate) fn open_frontier(
    agent: Option<&str>,
    state: Option<PathBuf>,
    options: &Bound<'_, PyDict>,
) -> PyResult<Call> {
    let may_look_up = Arc::new(AtomicBool::new(true));
    let (builder, state) = (options::frontier(agent, options, &may_look_up)?, options::state(state)?);
    let runtime = Runtime::of_this_process()?;
    Ok(Call::new(&runtime.clone(), async move {
        let opened = match &state {
            None => builder.in_memory().await,
            Some(State::Folder(folder)) => builder.open(folder).await,
            Some(State::Database(url)) => builder.connect(url).await,
        };
        let crawl = Crawl::Frontier(opened.map_err(exception)?);
        Ok(Frontier { may_look_up, ..Frontier::new(runtime, crawl, state.as_ref()) })
    }))
}

impl Frontier {
    /// A crawl in a folder answers the `frontier` command from now on.
    pub(crate) fn new(runtime: Runtime, crawl: Crawl, state: Option<&State>) -> Self {
        let inner = crawl.frontier().clone();
        let server = match state {
            // The program may change its directory before the socket is removed.
            Some(State::Folder(folder)) => std::path::absolute(folder)
                .and_then(|folder| Server::start(&folder, crawl))
                .inspect_err(|error| {
                    tracing::warn!("commands such as `frontier status` cannot reach this run: {error}")
                })
                .ok(),
            _ => None,
        };
        Self {
            runtime,
            inner,
            server: Mutex::new(server),
            may_look_up: Arc::default(),
            is_cluster: matches!(state, Some(State::Database(_))),
        }
    }

    fn call<T, F>(&self, work: impl FnOnce(polite_frontier::Frontier) -> F) -> Call
    where
        F: Future<Output = Result<T, polite_frontier::Error>> + Send + 'static,
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let future = work(self.inner.clone());
        Call::new(&self.runtime, async { future.await.map_err(exception) })
    }

    fn listing(&self, reports: BoxStream<'static, Result<Value, polite_frontier::Error>>) -> Listing {
        let part = |reports: Vec<_>| reports.into_iter().collect::<Result<Value, _>>().map_err(exception);
        let parts = reports.ready_chunks(LISTED_AT_ONCE).map(part).map_ok(|part| part.to_string());
        Listing { runtime: self.runtime.clone(), parts: Arc::new(parts.boxed().into()) }
    }
}

#[pymethods]
impl Frontier {
    fn add(&self, urls: &Bound<'_, PyList>) -> PyResult<Call> {
        let requests = requests(urls)?;
        Ok(self.call(|frontier| async move { frontier.add(requests).await.map(tally) }))
    }

    /// As `add`, with a tally for each.
    fn add_each(&self, urls: &Bound<'_, PyList>) -> PyResult<Call> {
        let requests = requests(urls)?;
        Ok(self.call(|frontier| async move {
            let added = try_join_all(requests.into_iter().map(|request| frontier.add([request]))).await?;
            Ok(added.into_iter().map(tally).collect::<Vec<_>>())
        }))
    }

    fn seal(&self) -> PyResult<()> {
        self.runtime.enter(|_| {
            self.inner.seal();
            Ok(())
        })
    }

    /// Its result is `None` at the end of the leases.
    fn next_lease(&self) -> Call {
        let runtime = self.runtime.clone();
        self.call(|frontier| async move {
            let lease = frontier.leases().try_next().await?;
            Ok(lease.map(|lease| Lease::new(runtime, frontier.agent().clone(), lease)))
        })
    }

    fn turn(
        &self,
        url: &str,
        longest_wait: Option<Bound<'_, PyAny>>,
        lease_time: Option<Bound<'_, PyAny>>,
    ) -> PyResult<Turn> {
        let mut turn = self.runtime.enter(|_| Ok(self.inner.turn(url)))?;
        if let Some(wait) = longest_wait {
            turn = turn.longest_wait(Argument::new("longest_wait", wait).duration()?);
        }
        if let Some(time) = lease_time {
            turn = turn.lease_time(Argument::new("lease_time", time).duration()?);
        }
        Ok(Turn::new(self.runtime.clone(), self.inner.agent().clone(), turn))
    }

    #[getter]
    fn agent(&self) -> &str {
        self.inner.agent().name()
    }

    /// From now on, `resolve_hosts` looks no name up.
    fn stop_lookups(&self) {
        self.may_look_up.store(false, Ordering::Relaxed);
    }

    fn notices(&self) -> PyResult<Notices> {
        self.runtime.enter(|_| Ok(Notices::new(self.runtime.clone(), &self.inner)))
    }

    fn stats(&self) -> Call {
        self.call(|frontier| async move { Ok(json::status(&frontier.survey().await?).to_string()) })
    }

    /// As JSON, and as text.
    fn explain(&self, url: String) -> Call {
        self.call(|frontier| async move {
            let explanation = frontier.explain(&url).await?;
            Ok((json::explain(&explanation, true).to_string(), text::explain(&explanation, false)))
        })
    }

    fn host(&self, name: String) -> Call {
        self.call(|frontier| async move {
            Ok(frontier.host(&name).await?.map(|host| json::host(&host).to_string()))
        })
    }

    fn hosts(&self) -> PyResult<Listing> {
        self.runtime.enter(|_| Ok(self.listing(self.inner.hosts().map_ok(|host| json::host(&host)).boxed())))
    }

    fn urls(&self, fate: Option<&str>, host: Option<String>) -> PyResult<Listing> {
        let state_of = |fate: &str| match serde_json::from_value(fate.into()) {
            Ok(UrlState::Unknown | UrlState::Leased) | Err(_) => {
                Err(invalid("fate must be 'queued', 'done', 'denied', 'failed', 'folded' or 'set_aside'"))
            }
            Ok(state) => Ok(state),
        };
        let states = fate.into_iter().map(state_of).collect::<PyResult<_>>()?;
        let selection = query::Listing { states, host, json: true }.selection();
        self.runtime
            .enter(|_| Ok(self.listing(self.inner.urls(selection).map_ok(|url| json::url(&url)).boxed())))
    }

    /// The URL and the data, as text, of each queued URL of one host.
    fn queued_data(&self, host: String) -> PyResult<Listing> {
        let selection =
            query::Listing { states: vec![UrlState::Queued], host: Some(host), json: true }.selection();
        let pair = |url: UrlReport| serde_json::json!([url.url, String::from_utf8_lossy(&url.data)]);
        self.runtime.enter(|_| Ok(self.listing(self.inner.urls(selection).map_ok(pair).boxed())))
    }

    fn pause(&self, host: String, duration: Bound<'_, PyAny>) -> PyResult<Call> {
        let until = std::time::SystemTime::now().checked_add(Argument::new("duration", duration).duration()?);
        Ok(self.call(|frontier| async move { frontier.pause(&host, until).await }))
    }

    fn resume(&self, host: String) -> Call {
        self.call(|frontier| async move { frontier.resume(&host).await })
    }

    fn set_delay(&self, host: String, delay: Bound<'_, PyAny>) -> PyResult<Call> {
        let delay = Argument::new("delay", delay).duration()?;
        Ok(self.call(|frontier| async move { frontier.set_delay(&host, delay).await }))
    }

    fn forget(&self, host: String) -> Call {
        self.call(|frontier| async move { frontier.forget(&host).await })
    }

    fn release_traps(&self, host: String) -> Call {
        self.call(|frontier| async move { frontier.release_traps(&host).await })
    }

    fn retry_failed(&self) -> Call {
        self.call(|frontier| async move { frontier.retry_failed().await })
    }

    fn close(&self) -> PyResult<Call> {
        self.runtime.enter(|_| {
            self.server.lock().take();
            Ok(self.call(|frontier| async move { frontier.close().await.map(drop) }))
        })
    }
}

/// Reports in parts, each a JSON array.
#[pyclass(frozen, module = "polite_frontier._native")]
pub(crate) struct Listing {
    runtime: Runtime,
    parts: Arc<futures::lock::Mutex<BoxStream<'static, PyResult<String>>>>,
}

#[pymethods]
impl Listing {
    fn next(&self) -> Call {
        let parts = self.parts.clone();
        Call::new(&self.runtime, async move { parts.lock().await.try_next().await })
    }
}
