//! A file or pipe of URLs, one to a line.

use std::io::{self, BufRead, BufReader, Read};

pub(super) const BATCH: usize = 4 << 20;
/// However short it is, a line takes hundreds of bytes of memory until it is saved.
pub(super) const MOST_LINES: usize = 1 << 15;
/// Only this much of a line is kept. It is past any URL that would be taken, even with spaces around it.
const LONGEST_LINE: LineLimit = LineLimit(64 << 10, "the URL is over 8 KiB");

pub(super) const NOT_UTF_8: &str =
    "it is not UTF-8; name the file's charset, as with --encoding windows-1252 for one from Excel";

/// A line of a plain list that is neither blank nor a comment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Line {
    /// Counted from 1.
    pub number: u64,
    /// Its text, trimmed, or why it has none.
    pub text: Result<String, &'static str>,
}

/// Reads a list of URLs as it arrives: each item is the lines that one read has completed, up to 32,768.
///
/// The list is UTF-8, with or without a BOM, and its lines end in LF, CRLF or CR. Blank lines and those
/// that start with `#` are skipped.
#[derive(Debug)]
pub(crate) struct UrlList<R> {
    reader: BufReader<R>,
    /// The start of a line whose end has yet to come.
    partial: Vec<u8>,
    lines: u64,
    after_cr: bool,
    limit: LineLimit,
}

/// How much of a line is kept, and what is said of one that is longer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LineLimit(pub(crate) usize, pub(crate) &'static str);

impl<R: Read> UrlList<R> {
    /// Nothing is read until an item is asked for.
    pub(crate) fn new(reader: R) -> Self {
        Self::with_limit(reader, LONGEST_LINE)
    }

    pub(crate) fn with_limit(reader: R, limit: LineLimit) -> Self {
        Self {
            reader: BufReader::with_capacity(BATCH, reader),
            partial: Vec::new(),
            lines: 0,
            after_cr: false,
            limit,
        }
    }

    fn read(&mut self) -> io::Result<Option<Vec<Line>>> {
        let bytes = self.reader.fill_buf()?;
        if bytes.is_empty() {
            return Ok(
                line(self.lines + 1, &std::mem::take(&mut self.partial), self.limit).map(|line| vec![line])
            );
        }
        let (mut lines, mut start) = (Vec::new(), 0);
        let keep = |partial: &mut Vec<u8>, more: &[u8]| {
            partial.extend(&more[..more.len().min(self.limit.0 - partial.len())])
        };
        let mut read = bytes.len();
        for end in memchr::memchr2_iter(b'\n', b'\r', bytes) {
            if !(self.after_cr && end == start && bytes[end] == b'\n') {
                keep(&mut self.partial, &bytes[start..end]);
                self.lines += 1;
                lines.extend(line(self.lines, &self.partial, self.limit));
                self.partial.clear();
            }
            (start, self.after_cr) = (end + 1, bytes[end] == b'\r');
            if lines.len() == MOST_LINES {
                read = start;
                break;
            }
        }
        keep(&mut self.partial, &bytes[start..read]);
        self.after_cr &= start == read;
        self.reader.consume(read);
        Ok(Some(lines))
    }
}

fn line(number: u64, bytes: &[u8], LineLimit(longest, too_long): LineLimit) -> Option<Line> {
    // Files that were joined together have a BOM in the middle too.
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes).trim_ascii();
    let text = match str::from_utf8(text).map(str::trim) {
        _ if text.starts_with(b"#") => return None,
        _ if bytes.len() >= longest => Err(too_long),
        Ok("") => return None,
        Ok(text) => Ok(text.to_owned()),
        Err(_) => Err(NOT_UTF_8),
    };
    Some(Line { number, text })
}

impl<R: Read> Iterator for UrlList<R> {
    type Item = io::Result<Vec<Line>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read().transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(list: impl Read) -> Vec<(u64, Result<String, &'static str>)> {
        UrlList::new(list).flat_map(Result::unwrap).map(|line| (line.number, line.text)).collect()
    }

    #[test]
    fn every_way_of_saving_a_list_reads_alike_wherever_the_reads_fall() {
        for ending in ["\n", "\r\n", "\r"] {
            let file = ["\u{feff} a ", "", "# note", "\tb\u{a0}"].join(ending).into_bytes();
            for cut in 1..file.len() {
                assert_eq!(read(file[..cut].chain(&file[cut..])), [(1, Ok("a".into())), (4, Ok("b".into()))]);
            }
        }
    }

    #[test]
    fn a_bad_line_costs_only_itself() {
        let list = io::repeat(b'x').take(20 << 20).chain(&b"\n\xff\n#\xff\nc"[..]);
        assert_eq!(read(list), [(1, Err("the URL is over 8 KiB")), (2, Err(NOT_UTF_8)), (4, Ok("c".into()))]);
    }
}
