use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

/// Why a call failed. Its message names the thing, the cause and the way out.
///
/// Its [`source`](std::error::Error::source) is the error of the system, of sled or of the database, if there was one.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: Arc<str>,
    source: Option<Source>,
}

/// Nothing can change an error once it is shared, so a panic cannot leave one half changed.
type Source = Arc<AssertUnwindSafe<Box<dyn std::error::Error + Send + Sync>>>;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&*self.source.as_ref()?.0)
    }
}

/// The kinds of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An agent name, host name, URL or setting is not valid.
    InvalidInput,
    /// Another process holds the state.
    InUse,
    /// There is no crawl there, and the caller asked for an existing one.
    NotFound,
    /// The folder holds something other than a crawl.
    Foreign,
    /// A newer release wrote the state.
    NewerFormat,
    /// The node's agent or pace differs from the cluster's.
    SettingsDiffer,
    /// The store could not be read or written. What was acknowledged is safe.
    Storage,
    /// The database cannot be reached. A node that has joined its cluster waits for it instead.
    Unavailable,
    /// A stored record is not what was written.
    Damaged,
    /// A reply came from another URL than the leased one: the client followed a redirect by itself.
    FollowedRedirect,
    /// The frontier was closed.
    Closed,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, message: message.to_string().into(), source: None }
    }

    pub(crate) fn caused_by(self, source: impl std::error::Error + Send + Sync + 'static) -> Self {
        Self { source: Some(Arc::new(AssertUnwindSafe(Box::new(source)))), ..self }
    }

    pub(crate) fn closed() -> Self {
        Self::new(ErrorKind::Closed, "the frontier is closed")
    }

    /// What kind of failure this is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
