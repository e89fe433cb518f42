//! Telling kinds of failure apart, for an exit status or an exception.

use polite_frontier::ErrorKind;

/// A mistake in the arguments, which exits with 2.
#[derive(Debug)]
pub struct Usage(pub String);

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// An error and its causes on one line, less any cause that has been told already.
pub fn describe(error: &anyhow::Error) -> String {
    let mut told = Vec::new();
    for cause in error.chain() {
        told.push(cause.to_string());
        // The frontier's message has its cause in it.
        if cause.is::<polite_frontier::Error>() || cause.is::<polite_crawler::Error>() {
            break;
        }
    }
    told.join(": ")
}

/// Whether the frontier failed in this way.
pub fn has_kind(error: &anyhow::Error, kind: ErrorKind) -> bool {
    let inner = match error.downcast_ref() {
        Some(polite_crawler::Error::Frontier(error)) => Some(error),
        _ => error.downcast_ref(),
    };
    inner.is_some_and(|error| error.kind() == kind)
}

pub fn is_usage(error: &anyhow::Error) -> bool {
    error.is::<Usage>()
        || error.is::<robots_policy::InvalidAgent>()
        || matches!(error.downcast_ref(), Some(polite_crawler::Error::InvalidInput(_)))
        || has_kind(error, ErrorKind::InvalidInput)
}
