//! How times are written.

use std::time::SystemTime;

/// RFC 3339 in UTC, to the millisecond.
pub(super) fn date(time: SystemTime) -> String {
    format!("{:.3}", jiff::Timestamp::try_from(time).unwrap_or_default())
}
