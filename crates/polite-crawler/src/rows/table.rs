//! The rows of CSV or TSV, from its header on.

use std::io::{self, BufRead, BufReader, Read};

use csv_core::ReadRecordResult;

use super::form::{ambiguous, clean, is_named};
use super::priority;
use super::url_list::NOT_UTF_8;
use crate::scope::row::{LARGEST_ROW, Row, without_credentials};

/// As many as a spreadsheet can have.
const MOST_COLUMNS: usize = 16_384;
const READ_AT_ONCE: usize = 1 << 20;
/// The most memory of one batch of rows. Each repeats the header's names, so it may be far larger than its line.
const LARGEST_BATCH: usize = 8 << 20;
/// What a row takes besides its text, with the request that is made of it.
const BYTES_PER_ROW: usize = 400;

/// Splits bytes into records as they come.
struct Records {
    parser: csv_core::Reader,
    /// The cells of the record that is being read, one after another, and where each ends.
    bytes: Vec<u8>,
    ends: Vec<usize>,
    filled: (usize, usize),
    /// The line that the last record ended on.
    last_line: u64,
}

/// One record, and the line that it starts on.
struct Cells<'a> {
    line: u64,
    bytes: &'a [u8],
    ends: &'a [usize],
    spans_lines: bool,
}

impl Cells<'_> {
    fn raw(&self) -> impl Iterator<Item = &[u8]> {
        [0].iter().chain(self.ends).zip(self.ends).map(|(&start, &end)| &self.bytes[start..end])
    }
}

impl Records {
    /// Takes bytes off `input` until they complete a record.
    fn next(&mut self, input: &mut &[u8]) -> io::Result<Option<Cells<'_>>> {
        if input.is_empty() {
            return Ok(None);
        }
        let (bytes, ends) = self.filled;
        let (result, read, bytes_written, ends_written) =
            self.parser.read_record(input, &mut self.bytes[bytes..], &mut self.ends[ends..]);
        let has_passed_newline = input[..read].ends_with(b"\n");
        (*input, self.filled) = (&input[read..], (bytes + bytes_written, ends + ends_written));
        match result {
            ReadRecordResult::InputEmpty | ReadRecordResult::End => Ok(None),
            ReadRecordResult::OutputFull => {
                Err(self.broken("is over 1 MB, or has a quote that is never closed"))
            }
            ReadRecordResult::OutputEndsFull => Err(self.broken("has over 16,384 columns")),
            ReadRecordResult::Record => {
                let (bytes, ends) = std::mem::take(&mut self.filled);
                let breaks = memchr::memchr_iter(b'\n', &self.bytes[..bytes]).count() as u64;
                // The parser does not count lines that end in a lone CR.
                self.last_line =
                    (self.parser.line() - u64::from(has_passed_newline)).max(self.last_line + 1 + breaks);
                let (bytes, ends) = (&self.bytes[..bytes], &self.ends[..ends]);
                Ok(Some(Cells { line: self.last_line - breaks, bytes, ends, spans_lines: breaks > 0 }))
            }
        }
    }

    fn broken(&self, what: &str) -> io::Error {
        ambiguous(format!("the row after line {} {what}", self.last_line))
    }
}

struct Header {
    names: Vec<String>,
    /// Each column's key as JSON, with its colon.
    keys: Vec<String>,
    url: usize,
    priority: Option<usize>,
}

fn key(name: &str) -> String {
    serde_json::to_string(name).unwrap_or_default() + ":"
}

impl Header {
    fn of(cells: &Cells<'_>, column: &str) -> io::Result<Self> {
        let names = cells.raw().map(|cell| str::from_utf8(cell).map(|name| clean(name).to_owned()));
        let names = names.collect::<Result<Vec<_>, _>>().map_err(|_| ambiguous(NOT_UTF_8.into()))?;
        let places =
            |name: &str| (0..names.len()).filter(|&place| is_named(&names[place], name)).collect::<Vec<_>>();
        let [url] = places(column)[..] else {
            return Err(ambiguous(format!(
                "its header, on line {}, must have just one column named {column}",
                cells.line
            )));
        };
        let mut used = std::collections::HashSet::new();
        let key_at = |(place, name): (usize, &String)| match name.as_str() {
            "" => key(&format!("column {}", place + 1)),
            _ if used.insert(name.clone()) => key(name),
            _ => key(&format!("{name} (column {})", place + 1)),
        };
        let keys: Vec<String> = names.iter().enumerate().map(key_at).collect();
        if keys.iter().map(|key| key.len() + r#""","#.len()).sum::<usize>() > LARGEST_ROW {
            return Err(ambiguous(format!("the names in its header, on line {}, are over 1 MB", cells.line)));
        }
        Ok(Self { keys, url, priority: places(priority::COLUMN).first().copied(), names })
    }

    /// `None` for a row that is empty, a comment or the header again.
    fn row(&self, cells: &Cells<'_>) -> Option<Row> {
        let texts: Vec<_> = cells.raw().map(String::from_utf8_lossy).collect();
        let text = |place: usize| texts.get(place).map_or("", |text| clean(text));
        let width = (0..texts.len()).rfind(|&place| !text(place).is_empty())? + 1;
        let is_header =
            self.names.iter().enumerate().rev().all(|(place, name)| name.eq_ignore_ascii_case(text(place)));
        if is_header || texts.len() == 1 && text(0).starts_with('#') {
            return None;
        }
        let mut input = Vec::with_capacity(2 * cells.bytes.len() + 16 * self.keys.len());
        for place in 0..width.max(self.keys.len()) {
            if text(place).is_empty() && self.names.get(place).is_none_or(String::is_empty) {
                continue;
            }
            input.push(if input.is_empty() { b'{' } else { b',' });
            match self.keys.get(place) {
                Some(key) => input.extend(key.bytes()),
                None => input.extend(key(&format!("column {}", place + 1)).bytes()),
            }
            // In a row with a cell too many, any cell may be the URL.
            let may_be_the_url = place == self.url || width > self.keys.len() && text(place).contains("://");
            let value = if may_be_the_url { without_credentials(text(place)) } else { text(place).into() };
            let _ = serde_json::to_writer(&mut input, &value);
        }
        input.push(b'}');
        let mut row = Row::at_line(cells.line, text(self.url), String::from_utf8(input).unwrap_or_default());
        self.priority.into_iter().for_each(|place| priority::set(&mut row, text(place)));
        // The wrong charset comes first, since it may be the cause of the rest.
        if texts.iter().any(|text| matches!(text, std::borrow::Cow::Owned(_))) {
            row.problem = Some(NOT_UTF_8.into());
        } else if width > self.keys.len() {
            let columns = self.keys.len();
            row.problem = Some(format!(
                "it has {width} cells and the header {columns}; quote a cell that has a delimiter in it"
            ));
        }
        Some(row)
    }
}

pub(super) struct Table<R> {
    source: BufReader<R>,
    records: Records,
    delimiter: u8,
    column: String,
    header: Option<Header>,
    /// How it has ended, once the rows before that have been given.
    end: Option<io::Result<()>>,
}

impl<R: Read> Table<R> {
    /// `source` starts with the header, which is on this line.
    pub(super) fn new(source: R, delimiter: u8, line: u64, column: &str) -> Self {
        let mut parser = csv_core::ReaderBuilder::new().delimiter(delimiter).build();
        parser.set_line(line);
        let records = Records {
            parser,
            bytes: vec![0; LARGEST_ROW],
            ends: vec![0; MOST_COLUMNS + 1],
            filled: (0, 0),
            last_line: line - 1,
        };
        Self {
            source: BufReader::with_capacity(READ_AT_ONCE, source),
            records,
            delimiter,
            column: column.to_owned(),
            header: None,
            end: None,
        }
    }

    /// The rows that one read completes, as far as they fit in a batch.
    pub(super) fn read(&mut self) -> io::Result<Option<Vec<Row>>> {
        if let Some(end) = self.end.take() {
            self.end = Some(Ok(()));
            return end.map(|()| None);
        }
        let mut rows = Vec::new();
        self.end = match self.read_into(&mut rows) {
            Ok(has_ended) => has_ended.then_some(Ok(())),
            Err(error) => Some(Err(error)),
        };
        Ok(Some(rows))
    }

    /// Returns whether the input has ended.
    fn read_into(&mut self, rows: &mut Vec<Row>) -> io::Result<bool> {
        let read = self.source.fill_buf()?;
        let (length, mut input) = (read.len(), if read.is_empty() { &b"\n"[..] } else { read });
        let mut memory = 0;
        while memory < LARGEST_BATCH
            && let Some(cells) = self.records.next(&mut input)?
        {
            match &self.header {
                None => self.header = Some(Header::of(&cells, &self.column)?),
                Some(header) if has_swallowed_rows(&cells, header, self.delimiter) => {
                    return Err(ambiguous(format!(
                        "the row on line {} has a stray quote, and runs on into later rows",
                        cells.line
                    )));
                }
                Some(header) => {
                    let row = header.row(&cells);
                    memory +=
                        row.as_ref().map_or(0, |row| BYTES_PER_ROW + row.input.capacity() + row.url.len());
                    rows.extend(row);
                }
            }
        }
        let taken = length.saturating_sub(input.len());
        self.source.consume(taken);
        if length == 0 && self.records.filled != (0, 0) {
            return Err(self.records.broken("has a quote that is never closed"));
        }
        Ok(length == 0)
    }
}

/// Whether a line break in a record is there only because a quote was left open, and the next one has closed it.
fn has_swallowed_rows(cells: &Cells<'_>, header: &Header, delimiter: u8) -> bool {
    let is_a_row = |line: &[u8]| {
        let url = line.split(|&byte| byte == delimiter).nth(header.url);
        url.is_some_and(|url| url.starts_with(b"http")) && line.contains(&delimiter)
    };
    // The cell then ends as the last of those rows does, with what followed the quote.
    let ends_in_a_row = |cell: &[u8]| cell.split(|&byte| byte == b'\n').skip(1).last().is_some_and(is_a_row);
    cells.spans_lines && (cells.ends.len() > header.names.len() || cells.raw().any(ends_in_a_row))
}
