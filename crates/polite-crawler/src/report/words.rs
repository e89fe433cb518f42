//! Figures, times and sites' text as the report shows them.

use super::log::{Micros, SECOND};

const LONGEST_TEXT: usize = 200;

pub(super) fn count(number: u64) -> String {
    let digits = number.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// Such as "1 host" and "2 hosts".
pub(super) fn several(number: u64, one: &str, many: &str) -> String {
    format!("{} {}", count(number), if number == 1 { one } else { many })
}

pub(super) fn size(bytes: u64) -> String {
    let units = [(1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")];
    let unit = units.into_iter().find(|&(unit, _)| bytes as f64 >= unit);
    unit.map_or(format!("{bytes} B"), |(unit, name)| format!("{:.1} {name}", bytes as f64 / unit))
}

pub(super) fn length(micros: Micros) -> String {
    let seconds = micros as f64 / SECOND as f64;
    let (figure, unit) = match seconds.abs() {
        ..1.0 => (format!("{:.1}", seconds * 1000.0), "ms"),
        ..120.0 => (format!("{seconds:.3}"), "s"),
        ..7200.0 => (format!("{:.1}", seconds / 60.0), "min"),
        ..172_800.0 => (format!("{:.1}", seconds / 3600.0), "h"),
        _ => (format!("{:.1}", seconds / 86_400.0), "days"),
    };
    format!("{} {unit}", figure.trim_end_matches('0').trim_end_matches('.'))
}

pub(super) fn length_or_dash(micros: Option<Micros>) -> String {
    micros.map_or("–".into(), length)
}

fn format_time(time: Micros, format: &str) -> String {
    jiff::Timestamp::from_microsecond(time).map_or("never".into(), |time| time.strftime(format).to_string())
}

pub(super) fn time(time: Micros) -> String {
    format_time(time, "%F %T")
}

pub(super) fn exact_time(time: Micros) -> String {
    format_time(time, "%F %T%.3f")
}

/// The start of a text from a site, with no character that could disguise it.
pub(super) fn excerpt(text: &str) -> String {
    let text = robots_policy::printable(&text[..text.floor_char_boundary(LONGEST_TEXT + 4)]);
    let shown = &text[..text.floor_char_boundary(LONGEST_TEXT)];
    if shown.len() < text.len() { format!("{shown}…") } else { text }
}
