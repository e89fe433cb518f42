//! The one spelling in which rules and URLs are compared.
//!
//! Escapes of unreserved characters are decoded, other escapes get upper-case hex, and octets that
//! cannot stand in a URL are escaped. Three more escapes are decoded: `%2A` and `%24`, which are how a
//! rule writes a literal `*` and `$`, and `%27`, which URL parsers put for `'` in a query.

use std::borrow::Cow;

use crate::Dialect;

/// Stands for `*` in a spelt rule. No other byte of one is outside ASCII.
pub(crate) const WILDCARD: u8 = 0xff;

const fn is_unreserved(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_' | b'~')
}

const fn can_stand(byte: u8) -> bool {
    byte.is_ascii_graphic() && !matches!(byte, b'"' | b'<' | b'>' | b'\\' | b'^' | b'`' | b'{' | b'|' | b'}')
}

const RESPELT: u8 = 1;
const STAR: u8 = 2;
const FRAGMENT: u8 = 4;
const CLASSES: [u8; 256] = {
    let mut classes = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        classes[byte] = match byte as u8 {
            b'*' => STAR,
            b'#' => FRAGMENT,
            other if other == b'%' || !can_stand(other) => RESPELT,
            _ => 0,
        };
        byte += 1;
    }
    classes
};

/// The classes of byte that occur in `text`, found without a branch per byte.
fn classes(text: &[u8]) -> u8 {
    text.iter().fold(0, |found, &byte| found | CLASSES[usize::from(byte)])
}

fn escape(byte: u8) -> [u8; 3] {
    const HEX: &[u8; 16] = b"0123456789ABCDEF";
    [b'%', HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 15)]]
}

fn unescape(text: &[u8]) -> Option<u8> {
    let digit = |byte: u8| char::from(byte).to_digit(16);
    match *text {
        [b'%', high, low, ..] => u8::try_from(digit(high)? * 16 + digit(low)?).ok(),
        _ => None,
    }
}

/// Feeds `out` the spelling of `text`, and returns its length, with the three extra escapes undecoded.
fn spell(mut text: &[u8], dialect: Dialect, star: u8, mut out: impl FnMut(&[u8])) -> usize {
    let google = dialect == Dialect::Google;
    let mut length = 0;
    while let Some(&first) = text.first() {
        let escaped = unescape(text);
        text = &text[if escaped.is_some() { 3 } else { 1 }..];
        let (byte, bare, counts) = match escaped {
            Some(byte) if !google && is_unreserved(byte) => (byte, true, 1),
            Some(byte) => (byte, !google && matches!(byte, b'*' | b'$' | b'\''), 3),
            None if first == b'*' => (star, true, 1),
            None if can_stand(first) || google && first.is_ascii() => (first, true, 1),
            None => (first, false, 3),
        };
        if bare {
            out(&[byte]);
        } else {
            out(&escape(byte));
        }
        length += counts;
    }
    length
}

pub(crate) struct Shape {
    /// The rule's length, by which the longest match is chosen.
    pub(crate) length: usize,
    /// It ended in `$`.
    pub(crate) anchored: bool,
    pub(crate) has_wildcard: bool,
}

/// Appends a rule's spelling to `out`, less its final `$`.
#[inline]
pub(crate) fn spell_rule(rule: &[u8], dialect: Dialect, out: &mut Vec<u8>) -> Shape {
    let wildcards = dialect != Dialect::Original;
    let (rule, anchored) = match rule {
        [body @ .., b'$'] if wildcards => (body, true),
        _ => (rule, false),
    };
    let found = classes(rule);
    let star = if wildcards { WILDCARD } else { b'*' };
    let length = if found & RESPELT != 0 {
        spell(rule, dialect, star, |bytes| out.extend_from_slice(bytes))
    } else if found & STAR != 0 {
        out.extend(rule.iter().map(|&byte| if byte == b'*' { star } else { byte }));
        rule.len()
    } else {
        out.extend_from_slice(rule);
        rule.len()
    };
    Shape { length: length + usize::from(anchored), anchored, has_wildcard: wildcards && found & STAR != 0 }
}

/// The path and query of a URL, or a path as it is. Either may lack its leading `/`.
pub(crate) fn path_and_query(url: &str) -> &str {
    if url.starts_with('/') {
        return url;
    }
    let delimiter = |text: &str| text.bytes().position(|byte| matches!(byte, b'/' | b'?' | b'#'));
    let Some(at) = delimiter(url) else { return "" };
    match url[at..].strip_prefix("//") {
        Some(authority) if url[..at].ends_with(':') => delimiter(authority).map_or("", |at| &authority[at..]),
        _ => &url[at..],
    }
}

/// Calls `judge` with what rules are matched against. Only a long URL that needs respelling allocates.
#[inline]
pub(crate) fn with_subject<T>(url: &str, dialect: Dialect, judge: impl FnOnce(&[u8]) -> T) -> T {
    let path = path_and_query(url).as_bytes();
    if classes(path) & !STAR == 0 && path.starts_with(b"/") {
        return judge(path);
    }
    let path = path.split(|&byte| byte == b'#').next().unwrap_or_default();
    let path = if path.starts_with(b"/") { Cow::Borrowed(path) } else { Cow::Owned([b"/", path].concat()) };
    if dialect == Dialect::Google {
        return judge(&path);
    }
    let (mut stack, mut heap) = ([0; 1536], Vec::new());
    let buffer = if 3 * path.len() <= stack.len() {
        &mut stack[..]
    } else {
        heap.resize(3 * path.len(), 0);
        &mut heap[..]
    };
    let mut end = 0;
    spell(&path, dialect, b'*', |bytes| {
        buffer[end..end + bytes.len()].copy_from_slice(bytes);
        end += bytes.len();
    });
    judge(&buffer[..end])
}
