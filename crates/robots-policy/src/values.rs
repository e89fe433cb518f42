//! The values of the directives other than rules.

use std::fmt;
use std::time::Duration;

fn decimal(text: &str) -> Option<f64> {
    // `parse` alone would take `-1`, `inf` and `NaN`.
    text.starts_with(|c: char| c.is_ascii_digit() || c == '.' || c == '+')
        .then(|| text.parse().ok())?
        .filter(|number: &f64| !number.is_nan() && text.contains(|c: char| c.is_ascii_digit()))
}

fn seconds(number: f64) -> Duration {
    Duration::try_from_secs_f64(number).unwrap_or(Duration::MAX)
}

pub(crate) fn crawl_delay(value: &[u8]) -> Option<Duration> {
    decimal(std::str::from_utf8(value).ok()?).map(seconds)
}

/// `2/1m 0100-0800` is a delay of 30 seconds, all day.
pub(crate) fn request_rate(value: &[u8]) -> Option<Duration> {
    let (count, rest) = std::str::from_utf8(value).ok()?.split_once('/')?;
    let count = decimal(count.trim()).filter(|count| *count > 0.0)?;
    let rest = rest.trim_start();
    let (period, rest) =
        rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(rest.len()));
    let unit = match rest.trim_start().chars().next().map(|c| c.to_ascii_lowercase()) {
        Some('m') => 60.0,
        Some('h') => 3600.0,
        Some('d') => 86_400.0,
        Some('s' | '0'..='9') | None if !period.is_empty() || rest.starts_with(['s', 'S']) => 1.0,
        _ => return None,
    };
    let period = if period.is_empty() { 1.0 } else { decimal(period)? };
    Some(period * unit / count).filter(|delay| !delay.is_nan()).map(seconds)
}

/// A host name, perhaps with a scheme and a port.
pub(crate) fn host(value: &[u8]) -> Option<&str> {
    let text = std::str::from_utf8(value).ok()?;
    let bare =
        text.strip_prefix("https://").or(text.strip_prefix("http://")).unwrap_or(text).trim_end_matches('/');
    let (name, port) = bare.split_once(':').unwrap_or((bare, "80"));
    let is_label = |label: &str| {
        !label.is_empty() && !label.starts_with('-') && label.chars().all(|c| c.is_alphanumeric() || c == '-')
    };
    (name.split('.').all(is_label) && port.parse::<u16>().is_ok()).then_some(text)
}

/// The hours in which a site asks to be visited, in UTC. The window may run past midnight.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VisitTime {
    minutes: [u16; 2],
}

impl VisitTime {
    pub(crate) fn parse(value: &[u8]) -> Option<Self> {
        let minute = |clock: &str| {
            let digits = clock.split_whitespace().next()?.replace(':', "");
            let number = digits.parse::<u16>().ok().filter(|_| matches!(digits.len(), 3 | 4))?;
            (number <= 2400 && number % 100 < 60).then_some(number / 100 * 60 + number % 100)
        };
        let (start, end) = std::str::from_utf8(value).ok()?.split_once('-')?;
        Some(Self { minutes: [minute(start)?, minute(end)?] })
    }

    /// When the window opens, as the time since midnight.
    pub fn start(&self) -> Duration {
        Duration::from_mins(self.minutes[0].into())
    }

    /// When it closes, as the time since midnight.
    pub fn end(&self) -> Duration {
        Duration::from_mins(self.minutes[1].into())
    }
}

impl fmt::Display for VisitTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [start, end] = self.minutes;
        write!(f, "{:02}{:02}-{:02}{:02}", start / 60, start % 60, end / 60, end % 60)
    }
}
