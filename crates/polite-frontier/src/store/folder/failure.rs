//! A state folder's errors, each of which names it.

use std::fmt::Display;
use std::io;
use std::path::Path;

use crate::error::{Error, ErrorKind};

pub(crate) fn error(kind: ErrorKind, path: &Path, what: impl Display) -> Error {
    Error::new(kind, format_args!("state folder {path:?} {what}"))
}

pub(super) fn unusable(path: &Path, cause: io::Error) -> Error {
    error(ErrorKind::Storage, path, format!("cannot be opened for writing: {cause}")).caused_by(cause)
}

pub(crate) fn damaged(path: &Path, how: impl Display) -> Error {
    error(
        ErrorKind::Damaged,
        path,
        format_args!("is damaged: {how}; `frontier check --repair` keeps all that can be read"),
    )
}

pub(crate) fn failed(path: &Path, cause: io::Error) -> Error {
    if cause.kind() == io::ErrorKind::InvalidData {
        return damaged(path, &cause).caused_by(cause);
    }
    // sled hands a failed write to other threads as the `Debug` text of its error.
    let code = cause
        .to_string()
        .split_once("Os { code: ")
        .and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
    let cause = code.map_or(cause, io::Error::from_raw_os_error);
    let what =
        format!("cannot be read or written: {cause}; mend that and resume, and nothing acknowledged is lost");
    error(ErrorKind::Storage, path, what).caused_by(cause)
}
