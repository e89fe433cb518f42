//! Finding the clocks in a page's text: the times and dates that agree with when it was served, in some time zone.

use std::ops::Range;

use jiff::civil::{Date, DateTime};
use jiff::{SignedDuration, ToSpan};

pub(super) const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
/// These stand between the parts of a date.
const FILLERS: [&str; 9] = ["st", "nd", "rd", "th", "of", "at", "t", "am", "pm"];
/// By how many seconds the making of a page may differ from its `Date`.
const TOLERANCE: i64 = 10;
/// Every zone is so many seconds from the next, or a multiple.
const BETWEEN_ZONES: i64 = 15 * 60;
const HALF_A_DAY: i64 = 12 * 3600;
const ZONES: std::ops::RangeInclusive<i64> = -HALF_A_DAY..=14 * 3600;
/// A date has no more words than this on either side of its time or year.
const MOST_WORDS: usize = 8;

/// The coarser a clock is, the likelier it is something else that happens to agree, such as an opening time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Precision {
    Second,
    Minute,
    Day,
}

pub(crate) struct Clock {
    /// The parts of the text that it takes, in order.
    pub(crate) parts: Vec<Range<usize>>,
    pub(crate) precision: Precision,
    /// How far it is ahead of UTC. That stays the same for a real clock, and changes when a time is edited.
    pub(crate) zone: i64,
}

fn is_named(word: &[u8], name: &str) -> bool {
    word.len() >= 3 && name.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
}

pub(crate) fn is_month(word: &[u8]) -> bool {
    MONTHS.iter().any(|month| is_named(word, month))
}

fn number(digits: &[u8]) -> Option<i64> {
    let is_a_number = (1..=4).contains(&digits.len()) && digits.iter().all(u8::is_ascii_digit);
    is_a_number.then(|| digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')))
}

fn is_day_of(word: &[u8], date: Date) -> bool {
    number(word) == Some(date.day().into())
}

fn is_month_of(word: &[u8], date: Date) -> bool {
    number(word) == Some(date.month().into()) || is_named(word, MONTHS[date.month() as usize - 1])
}

fn is_part_of(word: &[u8], date: Date) -> bool {
    is_day_of(word, date)
        || is_month_of(word, date)
        || number(word).is_some_and(|year| [date.year(), date.year() % 100].map(i64::from).contains(&year))
        || is_named(word, WEEKDAYS[date.weekday().to_monday_zero_offset() as usize])
        || FILLERS.iter().any(|filler| word.eq_ignore_ascii_case(filler.as_bytes()))
}

/// How many of these bytes are the punctuation before a word, and how many are that word.
fn next_word(bytes: impl Iterator<Item = u8> + Clone) -> Option<(usize, usize)> {
    let gap = bytes.clone().take(4).take_while(|byte| b" ,.-/()".contains(byte)).count();
    let word = bytes.skip(gap).take(16);
    let length = match word.clone().next()? {
        b'0'..=b'9' => word.take_while(u8::is_ascii_digit).count(),
        _ => word.take_while(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii()).count(),
    };
    (length > 0).then_some((gap, length))
}

/// `anchor`, and the words around it that are parts of `date`. One other word, such as a month in another language,
/// may stand between two of them.
fn with_date(text: &[u8], anchor: &Range<usize>, date: Date) -> Vec<Range<usize>> {
    let before = |word: &Range<usize>| {
        let (gap, length) = next_word(text[..word.start].iter().rev().copied())?;
        Some(word.start - gap - length..word.start - gap)
    };
    let after = |word: &Range<usize>| {
        let (gap, length) = next_word(text[word.end..].iter().copied())?;
        Some(word.end + gap..word.end + gap + length)
    };
    let mut parts = vec![anchor.clone()];
    for step in [&before as &dyn Fn(&Range<usize>) -> _, &after] {
        let mut may_skip = true;
        for word in std::iter::successors(step(anchor), step).take(MOST_WORDS) {
            if is_part_of(&text[word.clone()], date) {
                parts.push(word);
            } else if text[word.start].is_ascii_digit() || !std::mem::take(&mut may_skip) {
                break;
            }
        }
    }
    parts.sort_by_key(|part| part.start);
    parts
}

/// The clock whose first colon is at `colon`, if the time there is now.
fn time_at(text: &[u8], colon: usize, now: DateTime) -> Option<Clock> {
    let start = colon - text[..colon].iter().rev().take(2).take_while(|byte| byte.is_ascii_digit()).count();
    let pair =
        |at: usize| number(text.get(at + 1..at + 3).filter(|_| text[at] == b':')?).filter(|&it| it < 60);
    let hour = number(&text[start..colon]).filter(|&hour| hour < 24)?;
    let (minute, second) = (pair(colon)?, pair(colon + 3));
    let mut end = colon + if second.is_some() { 6 } else { 3 };
    if text.get(end).is_some_and(u8::is_ascii_digit)
        || start > 0 && text[start - 1] == b':' && text[..start - 1].last().is_some_and(u8::is_ascii_digit)
    {
        return None;
    }
    if second.is_some() && text.get(end) == Some(&b'.') {
        end += 1 + text[end + 1..].iter().take(9).take_while(|byte| byte.is_ascii_digit()).count();
    }

    // A clock with no seconds is taken to be in the middle of its minute.
    let (shown, slack) =
        (hour * 3600 + minute * 60 + second.unwrap_or(30), TOLERANCE + second.map_or(30, |_| 0));
    let ahead = shown - now.time().duration_since(jiff::civil::Time::midnight()).as_secs();
    let zone = (ahead + slack).div_euclid(BETWEEN_ZONES) * BETWEEN_ZONES;
    if (ahead - zone).abs() > slack {
        return None;
    }

    // It may count to twelve, so the date beside it tells which half of the day it is.
    let zones = (-3..=3).map(|halves| zone + halves * HALF_A_DAY).filter(|zone| ZONES.contains(zone));
    let dates = zones
        .filter_map(|zone| now.checked_add(SignedDuration::from_secs(zone)).ok())
        .map(|local| local.date());
    let parts = dates.map(|date| with_date(text, &(start..end), date)).max_by_key(Vec::len)?;
    let counts_to_twelve =
        parts.iter().any(|part| [b"am", b"pm"].iter().any(|it| text[part.clone()].eq_ignore_ascii_case(*it)));
    let precision = if second.is_some() { Precision::Second } else { Precision::Minute };
    Some(Clock {
        parts,
        precision,
        zone: zone.rem_euclid(if counts_to_twelve { HALF_A_DAY } else { 2 * HALF_A_DAY }),
    })
}

/// Each place where `date` is written with its day, its month and its year.
fn find_date(text: &[u8], date: Date, zone: i64, clocks: &mut Vec<Clock>) {
    let year = date.year().to_string();
    for start in memchr::memmem::find_iter(text, &year) {
        let parts = with_date(text, &(start..start + year.len()), date);
        let has_a_month_besides = |day: &Range<usize>| {
            parts.iter().any(|part| part != day && is_month_of(&text[part.clone()], date))
        };
        if parts.iter().any(|part| is_day_of(&text[part.clone()], date) && has_a_month_besides(part)) {
            clocks.push(Clock { parts, precision: Precision::Day, zone });
        }
    }
}

/// The clocks in a text whose blocks end in line feeds. `now` is in UTC.
pub(crate) fn find_clocks(text: &[u8], now: DateTime) -> Vec<Clock> {
    let mut clocks: Vec<_> =
        memchr::memchr_iter(b':', text).filter_map(|colon| time_at(text, colon, now)).collect();
    let mut dates = Vec::new();
    // Every year that this will run in starts so, and most pages name none.
    if memchr::memmem::find(text, b"20").is_some() {
        for days in -1..=1_i64 {
            now.date()
                .checked_add(days.days())
                .into_iter()
                .for_each(|date| find_date(text, date, days, &mut dates));
        }
    }
    let mut starts_of_times: Vec<_> =
        clocks.iter().flat_map(|clock| &clock.parts).map(|part| part.start).collect();
    starts_of_times.sort_unstable();
    dates.retain(|date| date.parts.iter().all(|part| starts_of_times.binary_search(&part.start).is_err()));
    clocks.append(&mut dates);
    clocks.sort_by_key(|clock| clock.parts.first().map(|part| part.start));
    clocks
}
