//! From the bytes that were served to the lines that count.

use std::borrow::Cow;

use memchr::{memchr2, memrchr2};

use crate::Dialect;

/// Only this much of a file counts.
pub(crate) const SIZE_LIMIT: usize = 500 * 1024;
const GOOGLE_LINE_LIMIT: usize = 16_663;

/// A robots.txt as numbered lines, for showing the one that a [`Verdict`](crate::Verdict) or a
/// [`Finding`](crate::Finding) names.
///
/// ```
/// let source = robots_policy::Source::new(b"User-agent: *\r\nDisallow: /\x1b[2J\r\n");
/// assert_eq!(source.line(2).as_deref(), Some(r"Disallow: /\u{1b}[2J"));
/// ```
#[derive(Clone, Debug)]
pub struct Source {
    lines: Vec<Box<[u8]>>,
}

impl Source {
    /// Splits a file as [`Rules::parse`](crate::Rules::parse) does.
    pub fn new(file: &[u8]) -> Self {
        let text = Text::decode(file, Dialect::Standard);
        Self { lines: text.lines().map(Box::from).collect() }
    }

    /// The text of a line, counted from 1, trimmed and made [`printable`].
    pub fn line(&self, number: u32) -> Option<String> {
        let line = self.lines.get((number as usize).checked_sub(1)?)?;
        Some(printable(&String::from_utf8_lossy(line.trim_ascii()).replace('\t', " ")))
    }
}

/// Escapes the characters of a site's text that a terminal would act on: controls, line breaks and
/// changes of writing direction.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            shown.extend(c.escape_unicode());
        } else {
            shown.push(c);
        }
    }
    shown
}

/// A file, decoded and without its byte order mark.
pub(crate) struct Text<'a> {
    bytes: Cow<'a, [u8]>,
    /// How many of the bytes count.
    counted: usize,
    line_limit: usize,
    pub(crate) was_utf16: bool,
}

impl<'a> Text<'a> {
    pub(crate) fn decode(file: &'a [u8], dialect: Dialect) -> Self {
        let google = dialect == Dialect::Google;
        let utf16 = match file {
            [0xff, 0xfe, rest @ ..] if !google => Some(from_utf16(rest, u16::from_le_bytes)),
            [0xfe, 0xff, rest @ ..] if !google => Some(from_utf16(rest, u16::from_be_bytes)),
            _ => None,
        };
        let was_utf16 = utf16.is_some();
        let mark = file.iter().zip(b"\xef\xbb\xbf").take_while(|(a, b)| a == b).count();
        let bytes = utf16.map_or(Cow::Borrowed(&file[mark..]), Cow::Owned);
        let limit = SIZE_LIMIT - mark;
        let counted = match bytes.get(..=limit) {
            Some(head) => memrchr2(b'\n', b'\r', head).unwrap_or(0),
            None => bytes.len(),
        };
        Self { bytes, counted, line_limit: if google { GOOGLE_LINE_LIMIT } else { usize::MAX }, was_utf16 }
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn was_cut(&self) -> bool {
        self.counted < self.bytes.len()
    }

    pub(crate) fn lines(&self) -> impl Iterator<Item = &[u8]> {
        let mut rest = &self.bytes[..self.counted];
        std::iter::from_fn(move || {
            if rest.is_empty() {
                return None;
            }
            let (line, ending) = rest.split_at(memchr2(b'\n', b'\r', rest).unwrap_or(rest.len()));
            rest = match ending {
                [b'\r', b'\n', after @ ..] | [_, after @ ..] => after,
                [] => ending,
            };
            Some(&line[..line.len().min(self.line_limit)])
        })
    }
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Vec<u8> {
    // Each unit gives at least a byte, so one more than the limit is enough to see the cut.
    let units: Vec<u16> = bytes.as_chunks().0.iter().take(SIZE_LIMIT + 1).copied().map(unit).collect();
    String::from_utf16_lossy(&units).into_bytes()
}
