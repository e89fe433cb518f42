//! Waiting until one request, which is in no queue, may be made.

use std::sync::Arc;
use std::time::Duration;

use polite_frontier::NoTurn;
use pyo3::prelude::*;
use robots_policy::Agent;

use crate::call::Call;
use crate::failure::{NoTurnError, exception};
use crate::lease::Lease;
use crate::runtime::Runtime;

#[pyclass(frozen, module = "polite_frontier._native")]
pub(crate) struct Turn {
    runtime: Runtime,
    agent: Agent,
    inner: Arc<futures::lock::Mutex<polite_frontier::Turn>>,
}

impl Turn {
    pub(crate) fn new(runtime: Runtime, agent: Agent, inner: polite_frontier::Turn) -> Self {
        Self { runtime, agent, inner: Arc::new(inner.into()) }
    }
}

#[pymethods]
impl Turn {
    /// If its result is the lease of a robots.txt, finish that and ask again.
    fn next_lease(&self) -> Call {
        let (runtime, agent, inner) = (self.runtime.clone(), self.agent.clone(), self.inner.clone());
        Call::new(&self.runtime, async move {
            let lease = inner.lock().await.next_lease().await.map_err(refusal)?;
            Ok(Lease::new(runtime, agent, lease))
        })
    }
}

fn refusal(why: NoTurn) -> PyErr {
    let (kind, come_back_in) = match &why {
        NoTurn::Failed(error) => return exception(error.clone()),
        NoTurn::Denied(_) => ("denied", None),
        NoTurn::Blocked => ("blocked", None),
        NoTurn::Unreachable(_) => ("unreachable", None),
        NoTurn::Later { come_back_in: Duration::MAX, .. } => ("later", None),
        NoTurn::Later { come_back_in, .. } => ("later", Some(come_back_in.as_secs_f64())),
        _ => ("refused", None),
    };
    NoTurnError::new_err((why.to_string(), kind, come_back_in))
}
