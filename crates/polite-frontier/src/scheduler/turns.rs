//! Turns: single requests that callers wait for, and that are in no queue.

pub(crate) mod letters;
pub(crate) mod question;
pub(crate) mod waiting;
