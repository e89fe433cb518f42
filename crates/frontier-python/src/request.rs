//! URLs to queue, as Python gives them.

use std::time::{Duration, SystemTime};

use polite_crawler::{is_public, names_a_private_address};
use polite_frontier::{Added, Request};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyList, PyString};

use crate::call::Call;
use crate::failure::{guarded, invalid};
use crate::runtime::Runtime;

/// `_request.Entry`, whose values Python has checked.
#[derive(FromPyObject)]
struct Entry<'py> {
    url: Bound<'py, PyString>,
    priority: i8,
    depth: Option<u32>,
    not_before: Option<f64>,
    data: PyBackedBytes,
    again: bool,
    track: Option<u64>,
    variant: Option<u64>,
}

impl Entry<'_> {
    fn request(self) -> PyResult<Request> {
        let mut request = Request::new(&*self.url.to_string_lossy()).priority(self.priority).data(&self.data);
        if let Some(depth) = self.depth {
            request = request.depth(depth);
        }
        if let Some(timestamp) = self.not_before {
            request = request.not_before(time_of(timestamp)?);
        }
        if let Some(id) = self.track {
            request = request.track(id).foldable();
        }
        if let Some(number) = self.variant {
            request = request.variant(number);
        }
        Ok(if self.again { request.again() } else { request })
    }
}

/// `timestamp` is in seconds since 1970. An earlier one is as good as that year.
fn time_of(timestamp: f64) -> PyResult<SystemTime> {
    let since = Duration::try_from_secs_f64(timestamp.max(0.0)).ok();
    since
        .and_then(|since| SystemTime::UNIX_EPOCH.checked_add(since))
        .ok_or_else(|| invalid("the time is too far off"))
}

/// Each item is a string or an entry.
pub(crate) fn requests(items: &Bound<'_, PyList>) -> PyResult<Vec<Request>> {
    let request = |item: Bound<'_, PyAny>| match item.cast::<PyString>() {
        Ok(url) => Ok(url.to_str().map_or_else(|_| Request::new(&*url.to_string_lossy()), Request::new)),
        Err(_) => item.extract::<Entry<'_>>()?.request(),
    };
    guarded(|| items.iter().map(request).collect())
}

/// How many were new, duplicate and forwarded, and the position and reason of each that was refused.
pub(crate) type Tally = (u64, u64, u64, Vec<(usize, String)>);

pub(crate) fn tally(added: Added) -> Tally {
    let refused = added.refused.iter().map(|(position, why)| (*position, why.to_string())).collect();
    (added.new, added.duplicate, added.forwarded, refused)
}

/// Its result says whether a redirect leads from a public host to a private one. Unless it may `look_up` names, it
/// goes by them alone.
#[pyfunction]
pub(crate) fn leads_inward(source: String, target: String, look_up: bool) -> PyResult<Call> {
    let is_private = async move |url: String| {
        let Some(host) = Request::new(url).host().map(str::to_owned) else { return false };
        let addresses = if look_up { tokio::net::lookup_host((&*host, 0)).await.ok() } else { None };
        names_a_private_address(&host) || addresses.into_iter().flatten().any(|it| !is_public(it.ip()))
    };
    Ok(Call::new(&Runtime::of_this_process()?, async move {
        Ok(is_private(target).await && !is_private(source).await)
    }))
}

/// The URL as the frontier would lease it. It raises if the URL would be refused.
#[pyfunction]
pub(crate) fn normal_url(url: &str) -> PyResult<String> {
    guarded(|| Request::new(url).url().map_err(invalid))
}
