//! `frontier robots`.

mod check;
mod lint;
mod subject;

pub(crate) use check::check;
pub(crate) use lint::lint;
