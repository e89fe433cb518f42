//! A cookie's `Expires`, read as section 5.1.1 of RFC 6265 has it: its parts in any order, and always in UTC.

use std::ops::RangeInclusive;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];

fn is_delimiter(character: char) -> bool {
    matches!(character, '\t' | ' '..='/' | ';'..='@' | '['..='`' | '{'..='~')
}

/// The number that starts a token, if it has so many digits, and what follows it.
fn number(token: &str, digits: RangeInclusive<usize>) -> Option<(i16, &str)> {
    let (number, rest) = token.split_at(token.find(|it: char| !it.is_ascii_digit()).unwrap_or(token.len()));
    digits.contains(&number.len()).then_some((number.parse().ok()?, rest))
}

fn time(token: &str) -> Option<[i16; 3]> {
    let (hour, rest) = number(token, 1..=2)?;
    let (minute, rest) = number(rest.strip_prefix(':')?, 1..=2)?;
    let (second, _) = number(rest.strip_prefix(':')?, 1..=2)?;
    Some([hour, minute, second])
}

fn month(token: &str) -> Option<i8> {
    let start = token.get(..3)?;
    (1..).zip(MONTHS).find(|(_, name)| name.eq_ignore_ascii_case(start)).map(|(number, _)| number)
}

/// Fills a field that is still empty, and returns whether it has.
fn fill<T>(field: &mut Option<T>, value: Option<T>) -> bool {
    let fills = field.is_none() && value.is_some();
    if fills {
        *field = value;
    }
    fills
}

pub(super) fn parse(text: &str) -> Option<Timestamp> {
    let (mut its_time, mut its_day, mut its_month, mut its_year) = (None, None, None, None);
    for token in text.split(is_delimiter) {
        let _ = fill(&mut its_time, time(token))
            || fill(&mut its_day, number(token, 1..=2))
            || fill(&mut its_month, month(token))
            || fill(&mut its_year, number(token, 2..=4));
    }
    let year = match its_year?.0 {
        year @ 0..70 => year + 2000,
        year @ 70..100 => year + 1900,
        100..1601 => return None,
        year => year,
    };
    let [hour, minute, second] = its_time?.map(|part| part as i8);
    let date = DateTime::new(year, its_month?, its_day?.0 as i8, hour, minute, second, 0).ok()?;
    // The last day of 9999 is a common way to say "never", and lies just past what a timestamp holds.
    Some(Offset::UTC.to_timestamp(date).unwrap_or(Timestamp::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_date_is_read_in_any_form_that_a_browser_reads() {
        for text in [
            "Sun, 06 Nov 1994 08:49:37 GMT",
            "Sun, 06 Nov 1994 08:49:37 UTC",
            "Sun, 06 Nov 1994 08:49:37 -0000",
            "Monday, 06-NOV-94 8:49:37",
            "Sun Nov  6 08:49:37 1994",
            "Sun November 06 1994 08:49:37 GMT+0100 (CET)",
        ] {
            assert_eq!(parse(text).map(Timestamp::as_second), Some(784_111_777), "{text}");
        }
        for text in
            ["", "0", "06 Nov 1994", "31 Feb 1994 08:49:37", "06 Nov 1600 08:49:37", "06 Nov 1994 24:00:00"]
        {
            assert_eq!(parse(text), None, "{text}");
        }
        assert_eq!(parse("Fri, 31 Dec 9999 23:59:59 GMT"), Some(Timestamp::MAX));
    }
}
