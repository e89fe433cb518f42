//! Reading the ends of a period of time.

use std::time::{Duration, SystemTime};

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;

/// A time with a zone or in UTC, the start of a day, or a duration for so long ago.
pub(crate) fn start_of_period(text: &str) -> Result<SystemTime, String> {
    let text = text.trim();
    let in_utc = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    // It must have a unit, since a bare number might be meant as a year.
    let ago = || SystemTime::now().checked_sub(humantime::parse_duration(text).ok()?);
    let time = text
        .parse::<jiff::Timestamp>()
        .ok()
        .or_else(in_utc)
        .and_then(|time| time.try_into().ok())
        .or_else(ago);
    time.ok_or_else(|| "write a time as 2026-05-01, 2026-05-01T12:00 or 7d".into())
}

/// As [`start_of_period`], except that a day is included whole.
pub(crate) fn end_of_period(text: &str) -> Result<SystemTime, String> {
    let is_a_day = text.trim().parse::<Date>().is_ok() && !text.trim().contains([' ', 'T', 't']);
    start_of_period(text).map(|time| if is_a_day { time + Duration::from_hours(24) } else { time })
}
