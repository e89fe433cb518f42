//! Writing records down.

mod json_lines;
mod warc;
mod warc_record;

use std::time::SystemTime;

pub use json_lines::JsonLines;
pub use warc::Warc;

/// RFC 3339 in UTC, to the millisecond.
fn date(time: SystemTime) -> String {
    format!("{:.3}", jiff::Timestamp::try_from(time).unwrap_or_default())
}
