use std::io;

/// Why a crawl could not start or go on. A page that fails is no error: its [`Record`](crate::Record) says why.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A seed or a setting is not valid.
    #[error("{0}")]
    InvalidInput(String),
    /// The frontier failed.
    #[error(transparent)]
    Frontier(#[from] polite_frontier::Error),
    /// A record could not be written. Its page is still queued.
    #[error("the output cannot be written: {0}")]
    Output(io::Error),
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
