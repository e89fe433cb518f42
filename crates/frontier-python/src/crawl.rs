//! The Rust crawler, and the rows that it is given.

use std::io::{self, Cursor, Read};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use frontier_control::query::Crawl;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use polite_crawler::{Input, InputBatch, Kind, parse_seed};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyIterator};

use crate::call::Call;
use crate::failure::{exception, guarded};
use crate::frontier::Frontier;
use crate::options;
use crate::page::Page;
use crate::runtime::Runtime;

/// Requests that are called off give their leases back on other threads, which is looked for this often and so many
/// times. A lease that is still out after that only makes the next start wait one delay.
const LOOK_EVERY: Duration = Duration::from_millis(5);
const LOOKS: usize = 200;

type Pages = BoxStream<'static, Result<polite_crawler::Page, polite_crawler::Error>>;

#[pyclass(frozen, module = "polite_frontier._native")]
pub(crate) struct Crawler {
    runtime: Runtime,
    inner: polite_crawler::Crawler,
    /// It is made when the first page is asked for, since the time limit runs from then.
    pages: Arc<futures::lock::Mutex<Option<Pages>>>,
}

/// Its result is the crawler and its frontier.
#[pyfunction]
pub(crate) fn open_crawler(
    agent: Option<&str>,
    state: Option<PathBuf>,
    options: &Bound<'_, PyDict>,
) -> PyResult<Call> {
    let (builder, state) = (options::crawler(agent, options)?, options::state(state)?);
    let runtime = Runtime::of_this_process()?;
    Ok(Call::new(&runtime.clone(), async move {
        let opened = match &state {
            None => builder.in_memory().await,
            Some(state) => state.open(builder).await,
        };
        let inner = opened.map_err(exception)?;
        let frontier = Frontier::new(runtime.clone(), Crawl::Crawler(inner.clone()), state.as_ref());
        Ok((Crawler { runtime, inner, pages: Arc::default() }, frontier))
    }))
}

#[pymethods]
impl Crawler {
    /// For URLs that the programmer or the settings file has named, and so trusts.
    fn seed(&self, urls: Vec<String>) -> Call {
        let crawler = self.inner.clone();
        Call::new(&self.runtime, async move { crawler.seed(urls).await.map(drop).map_err(exception) })
    }

    /// For URLs from a list. It adds none if one is bad.
    fn add(&self, urls: Vec<String>) -> Call {
        let crawler = self.inner.clone();
        Call::new(&self.runtime, async move {
            urls.iter().try_for_each(|url| parse_seed(url).map(drop)).map_err(exception)?;
            crawler.add(urls).await.map(drop).map_err(exception)
        })
    }

    /// Adds the next batch of rows, or gives `None` at their end.
    fn add_rows(&self, rows: &mut Rows) -> PyResult<Option<Call>> {
        let rows = match guarded(|| Ok(rows.0.next().transpose()?))? {
            Some(InputBatch::Rows(rows)) => rows,
            Some(InputBatch::Urls(_)) => Vec::new(),
            None => return Ok(None),
        };
        let crawler = self.inner.clone();
        Ok(Some(Call::new(&self.runtime, async move {
            crawler.add_rows(&rows).await.map(drop).map_err(exception)
        })))
    }

    /// Its result is `None` at the end of the crawl.
    fn next_page(&self) -> Call {
        let (runtime, crawler, pages) = (self.runtime.clone(), self.inner.clone(), self.pages.clone());
        Call::new(&self.runtime, async move {
            let mut pages = pages.lock().await;
            let pages = pages.get_or_insert_with(|| crawler.pages().boxed());
            while let Some(page) = pages.try_next().await.map_err(exception)? {
                if page.kind != Kind::Robots {
                    return Ok(Some(Page::new(runtime, page)));
                }
                drop(page.acknowledge());
            }
            Ok(None)
        })
    }

    /// Calls off the requests in flight. Their URLs stay queued, and lose no try.
    fn stop(&self) -> Call {
        let (crawler, pages) = (self.inner.clone(), self.pages.clone());
        Call::new(&self.runtime, async move {
            crawler.stop();
            *pages.lock().await = Some(futures::stream::empty().boxed());
            for _ in 0..LOOKS {
                if crawler.frontier().stats().in_flight == 0 {
                    break;
                }
                tokio::time::sleep(LOOK_EVERY).await;
            }
            Ok(())
        })
    }
}

/// JSON Lines from an iterator of `bytes`. They are read as the command reads a file, so rows get the same ids.
#[pyclass(module = "polite_frontier._native")]
pub(crate) struct Rows(Input<Chunks>);

#[pymethods]
impl Rows {
    #[new]
    fn new(chunks: Py<PyIterator>) -> Self {
        Self(Input::new(Chunks { rest: chunks, current: Cursor::default() }))
    }
}

struct Chunks {
    rest: Py<PyIterator>,
    current: Cursor<Vec<u8>>,
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let length = self.current.read(buffer)?;
            if length > 0 || buffer.is_empty() {
                return Ok(length);
            }
            let next = Python::attach(|py| self.rest.bind(py).clone().next().map(|chunk| chunk?.extract()));
            // PyO3 takes the exception out of the error again.
            let Some(chunk) = next.transpose().map_err(io::Error::other::<PyErr>)? else { return Ok(0) };
            self.current = Cursor::new(chunk);
        }
    }
}
