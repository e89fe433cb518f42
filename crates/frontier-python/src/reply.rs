//! What came of a request, as Python reports it.

use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use url::Url;

use crate::failure::{guarded, invalid};

pub(crate) type Headers = Vec<(PyBackedBytes, PyBackedBytes)>;

/// A header that HTTP does not allow is left out: the site chose it, so it is no error of the caller's.
pub(crate) fn header_map(headers: &Headers) -> HeaderMap {
    let mut map = HeaderMap::new();
    for (name, value) in headers {
        if let (Ok(name), Ok(value)) = (HeaderName::from_bytes(name), HeaderValue::from_bytes(value)) {
            let _ = map.try_append(name, value);
        }
    }
    map
}

#[pyclass(frozen, module = "polite_frontier._native")]
pub(crate) struct Reply(pub(crate) polite_frontier::Reply);

#[pymethods]
impl Reply {
    /// An HTTP answer. A status that HTTP does not have is the site's failure.
    #[new]
    fn new(url: &str, status: i64, headers: Headers) -> PyResult<Self> {
        guarded(|| {
            let url =
                Url::parse(url).map_err(|why| invalid(format_args!("the response's URL is bad: {why}")))?;
            Ok(Self(match u16::try_from(status).ok().and_then(|status| StatusCode::from_u16(status).ok()) {
                Some(status) => polite_frontier::Reply::new(&url, status, &header_map(&headers)),
                None => polite_frontier::Reply::failed(format_args!("HTTP {status}")),
            }))
        })
    }

    /// No answer. `kind` names one of the constructors of the Rust type.
    #[staticmethod]
    fn fault(kind: &str, reason: &str) -> PyResult<Self> {
        Ok(Self(match kind {
            "failed" => polite_frontier::Reply::failed(reason),
            "timed_out" => polite_frontier::Reply::timed_out(reason),
            "not_sent" => polite_frontier::Reply::not_sent(reason),
            "interrupted" => polite_frontier::Reply::interrupted(reason),
            "refused" => polite_frontier::Reply::refused(reason),
            _ => return Err(invalid(format_args!("no fault is named {kind:?}"))),
        }))
    }

    fn with_body(&self, body: &[u8]) -> Self {
        Self(self.0.clone().body(body))
    }

    /// Marks it as a bot challenge if this decoded body is one.
    fn with_page(&self, body: &[u8]) -> Self {
        let status = self.0.status().and_then(|status| StatusCode::from_u16(status).ok());
        let is_challenge = status.is_some_and(|status| polite_crawler::is_challenge(status, body));
        Self(if is_challenge { self.0.clone().challenged() } else { self.0.clone() })
    }

    fn drop_data(&self) -> Self {
        Self(self.0.clone().drop_data())
    }

    fn broke_off(&self, reason: &str) -> Self {
        Self(self.0.clone().broke_off(reason))
    }

    fn last_try(&self) -> Self {
        Self(self.0.clone().last_try())
    }

    fn without_request(&self) -> Self {
        Self(self.0.clone().without_request())
    }

    #[getter]
    fn failure(&self) -> Option<String> {
        self.0.failure()
    }

    #[getter]
    fn is_challenge(&self) -> bool {
        self.0.is_challenge()
    }
}
