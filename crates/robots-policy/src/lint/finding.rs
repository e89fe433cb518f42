//! What the lint reports.

use std::fmt;

/// How much a [`Finding`] matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Worth knowing; the file may well be as intended.
    Note,
    /// Probably a mistake.
    Warning,
    /// The file fails at its job.
    Error,
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

/// One cause of trouble in a file. Its texts are safe to print.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// A stable name for the kind of finding, such as `site-closed`.
    pub code: &'static str,
    /// How much it matters.
    pub severity: Severity,
    /// The first line that shows it, counted from 1.
    pub line: u32,
    /// Further lines with the same cause.
    pub more_lines: Vec<u32>,
    /// What crawlers will really do.
    pub message: String,
    /// How to mend it.
    pub help: &'static str,
}
