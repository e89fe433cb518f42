//! A Rust future that Python drives, from a plain thread or from an event loop.

use std::task::{Context, Poll, Waker};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::{FutureExt, TryFutureExt};
use parking_lot::Mutex;
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::bell::Bell;
use crate::failure::FrontierError;
use crate::logs;
use crate::runtime::Runtime;

/// How often a thread that waits looks for Ctrl-C.
const SIGNALS_EVERY: Duration = Duration::from_millis(50);

/// A result that has yet to become a Python object, since that needs the GIL.
type Value = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;

/// It makes progress only inside `wait` and `poll`, which return its result at once. So when its caller is
/// cancelled, no lease can be stranded on the way.
#[pyclass(frozen, generic, module = "polite_frontier._native")]
pub(crate) struct Call {
    runtime: Runtime,
    future: Mutex<Option<BoxFuture<'static, PyResult<Value>>>>,
    /// The frontier keeps one of each waker, so the same must be given at every poll.
    waker: Mutex<Option<Waker>>,
}

impl Call {
    pub(crate) fn new<T>(
        runtime: &Runtime,
        future: impl Future<Output = PyResult<T>> + Send + 'static,
    ) -> Self
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let future = future.map_ok(|value| Box::new(|py: Python<'_>| value.into_py_any(py)) as Value);
        Self { runtime: runtime.clone(), future: Mutex::new(Some(future.boxed())), waker: Mutex::default() }
    }

    fn advance(&self, cx: &mut Context<'_>) -> Poll<PyResult<Value>> {
        let mut slot = self.future.lock();
        // It is put back only if it has neither ended nor panicked.
        let Some(mut future) = slot.take() else {
            return Poll::Ready(Err(FrontierError::new_err("the call has ended")));
        };
        let polled = future.poll_unpin(cx);
        if polled.is_pending() {
            *slot = Some(future);
        }
        polled
    }
}

#[pymethods]
impl Call {
    /// Blocks until it ends, without the GIL.
    fn wait(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        loop {
            // Before and not after each spell, so that no exception can come between a result and its caller.
            logs::hand_over(py)?;
            py.check_signals()?;
            let spell = || tokio::time::timeout(SIGNALS_EVERY, std::future::poll_fn(|cx| self.advance(cx)));
            if let Ok(ended) = py.detach(|| self.runtime.enter(|handle| Ok(handle.block_on(spell()))))? {
                return ended?(py);
            }
        }
    }

    /// Its result in a tuple of one. If there is none yet, `bell` rings with `number` when to ask again.
    fn poll(&self, py: Python<'_>, bell: &Bell, number: u64) -> PyResult<Option<(Py<PyAny>,)>> {
        let waker = self.waker.lock().get_or_insert_with(|| bell.waker(number)).clone();
        logs::wake_at_next(&waker);
        match py.detach(|| self.runtime.enter(|_| Ok(self.advance(&mut Context::from_waker(&waker)))))? {
            Poll::Ready(ended) => Ok(Some((ended?(py)?,))),
            Poll::Pending => Ok(None),
        }
    }

    /// Drops the future now. A traceback may keep the call itself alive for long.
    fn cancel(&self, py: Python<'_>) {
        py.detach(|| drop(self.future.lock().take()));
    }
}
