//! The error for a `postgres://` URL that cannot be used.

use std::fmt;

use crate::error::{Error, ErrorKind};

/// The message never quotes the URL, which may hold a password anywhere if it is malformed.
pub(super) fn bad_url(why: impl fmt::Display) -> Error {
    Error::new(ErrorKind::InvalidInput, format_args!("the database URL cannot be used: {why}"))
}
