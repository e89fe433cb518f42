//! Splitting a JSON array into its elements as it arrives, so that it may be of any length.

use std::io::{self, BufRead, BufReader, Read};

use super::form::ambiguous;
use super::url_list::{BATCH, Line, MOST_LINES, NOT_UTF_8};
use crate::scope::row::LARGEST_ROW;

pub(super) struct Array<R> {
    source: BufReader<R>,
    scanner: Scanner,
    /// What has ended it, once the elements before that have been given.
    error: Option<io::Error>,
}

/// It only finds where elements end. Whether each is JSON is for its reader to say.
struct Scanner {
    line: u64,
    /// How many brackets and braces are open, the array's own included.
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
    /// The element so far, without the spaces between its parts, and the line that it starts on.
    element: Vec<u8>,
    first_line: u64,
}

impl Scanner {
    /// Returns the element that this byte ends.
    fn take(&mut self, byte: u8) -> io::Result<Option<Line>> {
        self.line += u64::from(byte == b'\n');
        if self.is_in_string {
            self.is_in_string = self.is_escaped || byte != b'"';
            self.is_escaped = !self.is_escaped && byte == b'\\';
            self.keep(byte);
            return Ok(None);
        }
        match (self.depth, byte) {
            (_, b' ' | b'\t' | b'\r' | b'\n') => self.keep_space(),
            // Files that were joined together have one array after another, each perhaps with a BOM.
            (0, b'[') => self.depth = 1,
            (0, 0xef | 0xbb | 0xbf) => {}
            (0, _) => {
                return Err(ambiguous(format!(
                    "line {} has text after the end of its JSON array",
                    self.line
                )));
            }
            (1, b',' | b']') => {
                self.depth -= usize::from(byte == b']');
                return Ok(self.end_element());
            }
            _ => self.keep_token(byte),
        }
        Ok(None)
    }

    fn keep_token(&mut self, byte: u8) {
        match byte {
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth = (self.depth - 1).max(1),
            _ => self.is_in_string = byte == b'"',
        }
        if b"]},:".contains(&byte) {
            self.element.pop_if(|last| *last == b' ');
        }
        self.keep(byte);
    }

    /// A space is kept only where dropping it could join two values into one.
    fn keep_space(&mut self) {
        if self.element.last().is_some_and(|last| !b"[{,: ".contains(last)) {
            self.keep(b' ');
        }
    }

    fn keep(&mut self, byte: u8) {
        if self.element.is_empty() {
            self.first_line = self.line;
        }
        if self.element.len() <= LARGEST_ROW {
            self.element.push(byte);
        }
    }

    fn end_element(&mut self) -> Option<Line> {
        let element = std::mem::take(&mut self.element);
        let text = match element.len() {
            0 => return None,
            1..=LARGEST_ROW => String::from_utf8(element).or(Err(NOT_UTF_8)),
            _ => Err("it is over 1 MB"),
        };
        Some(Line { number: self.first_line, text })
    }
}

impl<R: Read> Array<R> {
    /// `source` starts with the line of this number, which has the array's bracket.
    pub(super) fn new(source: R, line: u64) -> Self {
        let scanner = Scanner {
            line,
            depth: 0,
            is_in_string: false,
            is_escaped: false,
            element: Vec::new(),
            first_line: line,
        };
        Self { source: BufReader::with_capacity(BATCH, source), scanner, error: None }
    }

    /// The elements that one read completes, as far as they fit in a batch.
    pub(super) fn read(&mut self) -> io::Result<Option<Vec<Line>>> {
        if let Some(error) = self.error.take() {
            return Err(error);
        }
        let bytes = self.source.fill_buf()?;
        match (bytes.is_empty(), self.scanner.depth) {
            (false, _) => {}
            (true, 0) => return Ok(None),
            (true, _) => {
                let line = self.scanner.first_line;
                return Err(ambiguous(format!("its JSON array is never closed; see the row on line {line}")));
            }
        }
        let (mut elements, mut taken) = (Vec::new(), 0);
        while taken < bytes.len() && elements.len() < MOST_LINES && self.error.is_none() {
            match self.scanner.take(bytes[taken]) {
                Ok(element) => elements.extend(element),
                Err(error) => self.error = Some(error),
            }
            taken += 1;
        }
        self.source.consume(taken);
        Ok(Some(elements))
    }
}
