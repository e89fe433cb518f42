//! From Rust's errors and panics to the package's exceptions.

use std::panic::{AssertUnwindSafe, catch_unwind};

use frontier_control::failure::{describe, is_usage};
use polite_frontier::ErrorKind;
use pyo3::prelude::*;

pyo3::import_exception!(polite_frontier._errors, FrontierError);
pyo3::import_exception!(polite_frontier._errors, InvalidInputError);
pyo3::import_exception!(polite_frontier._errors, StateError);
pyo3::import_exception!(polite_frontier._errors, StateInUseError);
pyo3::import_exception!(polite_frontier._errors, NotACrawlError);
pyo3::import_exception!(polite_frontier._errors, ClosedError);
pyo3::import_exception!(polite_frontier._errors, NoTurnError);

/// The exception for an error of the frontier or the crawler. Making it needs no GIL.
pub(crate) fn exception(error: impl Into<anyhow::Error>) -> PyErr {
    let error = error.into();
    let of_the_frontier = match error.downcast_ref() {
        Some(polite_crawler::Error::Frontier(error)) => Some(error),
        _ => error.downcast_ref::<polite_frontier::Error>(),
    };
    let message = describe(&error);
    match of_the_frontier.map(polite_frontier::Error::kind) {
        _ if is_usage(&error) => InvalidInputError::new_err(message),
        Some(ErrorKind::InUse) => StateInUseError::new_err(message),
        Some(ErrorKind::Foreign | ErrorKind::NotFound) => NotACrawlError::new_err(message),
        Some(ErrorKind::Closed) => ClosedError::new_err(message),
        Some(_) => StateError::new_err(message),
        None => FrontierError::new_err(message),
    }
}

pub(crate) fn invalid(why: impl ToString) -> PyErr {
    InvalidInputError::new_err(why.to_string())
}

/// Turns a panic into an ordinary exception. PyO3's own is one that `except Exception` does not catch.
pub(crate) fn guarded<T>(work: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("it gave no reason");
        Err(FrontierError::new_err(format!("a bug in polite_frontier: {text}")))
    })
}
