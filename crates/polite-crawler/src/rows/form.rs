//! Telling a list of URLs, a table, JSON Lines and a JSON array apart by their first lines.

use std::io;

use csv_core::ReadFieldResult;

use super::url_list::NOT_UTF_8;
use crate::scope::row::without_credentials;
use crate::scope::seed::parse_seed;

/// A header is looked for in this many lines that are not blank.
const LINES_LOOKED_AT: usize = 100;
/// A table of one column is read with the first, so that its URLs may have commas.
const DELIMITERS: [u8; 3] = *b"\t,;";

pub(super) enum Form {
    Urls,
    Objects,
    /// With where its bracket's line starts.
    Array {
        offset: usize,
        line: u64,
    },
    /// With where its header starts.
    Table {
        delimiter: u8,
        offset: usize,
        line: u64,
    },
}

#[derive(Clone, Copy)]
pub(super) struct Wishes<'a> {
    pub(super) column: &'a str,
    /// The caller has named that column.
    pub(super) needs_column: bool,
    pub(super) is_a_table: bool,
}

struct Line {
    number: u64,
    offset: usize,
    /// As it is, since a tab at its start is an empty cell.
    raw: String,
    is_utf_8: bool,
}

pub(super) fn ambiguous(why: String) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

/// A cell without the spaces and BOMs around it, and without quotes that such spaces hid from the parser.
pub(super) fn clean(cell: &str) -> &str {
    let trimmed = cell.trim_matches(|character: char| character.is_whitespace() || character == '\u{feff}');
    let unquoted = trimmed.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    unquoted.filter(|_| !cell.starts_with('"')).unwrap_or(trimmed)
}

pub(super) fn is_named(cell: &str, name: &str) -> bool {
    cell.to_lowercase() == name.to_lowercase()
}

fn has_a_scheme(text: &str) -> bool {
    ["http://", "https://"]
        .iter()
        .any(|scheme| text.get(..scheme.len()).is_some_and(|it| it.eq_ignore_ascii_case(scheme)))
}

impl Line {
    fn text(&self) -> &str {
        clean(&self.raw)
    }

    /// `#` alone is the name of many a first column.
    fn is_a_comment(&self) -> bool {
        self.raw
            .trim_start_matches(['\u{feff}', ' '])
            .strip_prefix('#')
            .is_some_and(|rest| !rest.starts_with(['\t', ',', ';']))
    }

    fn is_a_url(&self) -> bool {
        !self.text().contains(char::is_whitespace) && parse_seed(self.text()).is_ok()
    }

    fn cells(&self, delimiter: u8) -> Vec<String> {
        let (mut parser, mut cells) =
            (csv_core::ReaderBuilder::new().delimiter(delimiter).build(), Vec::new());
        let (mut rest, mut cell, mut length) = (self.raw.as_bytes(), vec![0; self.raw.len() + 1], 0);
        loop {
            let (result, read, written) = parser.read_field(rest, &mut cell[length..]);
            (rest, length) = (&rest[read..], length + written);
            match result {
                ReadFieldResult::InputEmpty => {}
                ReadFieldResult::Field { .. } => cells
                    .push(clean(&String::from_utf8_lossy(&cell[..std::mem::take(&mut length)])).to_owned()),
                ReadFieldResult::OutputFull | ReadFieldResult::End => return cells,
            }
        }
    }

    /// The delimiter with which it is a header that has this column, and how many columns it then has.
    fn as_header(&self, column: &str) -> Option<(u8, usize)> {
        let tables = DELIMITERS.map(|delimiter| (delimiter, self.cells(delimiter)));
        let is_header = |cells: &[String]| {
            cells.iter().any(|it| is_named(it, column)) && !cells.iter().any(|it| has_a_scheme(it))
        };
        let headers = tables.into_iter().filter(|(_, cells)| is_header(cells));
        headers.map(|(delimiter, cells)| (delimiter, cells.len())).rev().max_by_key(|&(_, columns)| columns)
    }
}

/// The first lines that are whole and are neither blank nor comments.
fn first_lines(start: &[u8], is_all: bool) -> Vec<Line> {
    let (mut lines, mut offset, mut number) = (Vec::new(), 0, 1);
    while offset < start.len() && lines.len() < LINES_LOOKED_AT {
        let rest = &start[offset..];
        let Some(length) = memchr::memchr2(b'\n', b'\r', rest).or(is_all.then_some(rest.len())) else {
            break;
        };
        let line = Line {
            number,
            offset,
            raw: String::from_utf8_lossy(&rest[..length]).into(),
            is_utf_8: str::from_utf8(&rest[..length]).is_ok(),
        };
        lines.extend((!line.text().is_empty() && !line.is_a_comment()).then_some(line));
        offset += length + if rest[length..].starts_with(b"\r\n") { 2 } else { 1 };
        number += 1;
    }
    lines
}

impl Form {
    /// `None` if it needs more than `start`, which it does not if that `is_all` that there is to look at.
    pub(super) fn of(start: &[u8], is_all: bool, wishes: Wishes<'_>) -> io::Result<Option<Self>> {
        if start.starts_with(b"PK\x03\x04") || start.starts_with(b"\x1f\x8b") {
            return Err(ambiguous("it is a workbook or is compressed; save it as CSV, or unpack it".into()));
        }
        let lines = first_lines(start, is_all);
        let first = lines.first().map_or("", Line::text);
        if first.starts_with('{') {
            return Ok(Some(Self::Objects));
        }
        let starts_an_array = |rest: &str| rest.is_empty() || rest.trim_start().starts_with(['{', '"', ']']);
        if let Some(line) = lines.first().filter(|_| first.strip_prefix('[').is_some_and(starts_an_array)) {
            return Ok(Some(Self::Array { offset: line.offset, line: line.number }));
        }
        if let Some(table) = find_header(&lines, wishes.column)? {
            return Ok(Some(table));
        }
        let has_urls = lines.iter().any(|line| line.is_a_url() || has_a_scheme(line.text()));
        if !has_urls && !is_all && lines.len() < LINES_LOOKED_AT {
            return Ok(None);
        }
        check_for_a_table(&lines, wishes).map(|()| Some(Self::Urls))
    }
}

/// Of the lines before the first row, the widest that has the column. Those above it are a title.
fn find_header(lines: &[Line], column: &str) -> io::Result<Option<Form>> {
    let Some(first) = lines.iter().position(|line| line.as_header(column).is_some()) else { return Ok(None) };
    let before_rows = lines[first..].iter().take_while(|line| !line.raw.contains("://"));
    let headers = before_rows.chain([&lines[first]]).filter_map(|line| Some((line, line.as_header(column)?)));
    let Some((header, (delimiter, _))) = headers.min_by_key(|(_, (_, columns))| std::cmp::Reverse(*columns))
    else {
        return Ok(None);
    };
    // One bare name may be a title, such as `links.csv`.
    let urls_above: Vec<_> = lines[..first].iter().filter(|line| line.is_a_url()).collect();
    if let Some(url) = urls_above.iter().find(|line| urls_above.len() > 1 || has_a_scheme(line.text())) {
        let why = format!(
            "line {} is a header, but line {} above it is a URL; remove one",
            header.number, url.number
        );
        return Err(ambiguous(why));
    }
    Ok(Some(Form::Table { delimiter, offset: header.offset, line: header.number }))
}

/// The names above the first row that has a URL, if the lines look like a table with this delimiter.
///
/// That need not be the table's first row, whose URL may be blank.
fn names_above_a_url(lines: &[Line], delimiter: u8) -> Option<(&Line, Vec<String>)> {
    let has_url = |cells: &[String]| cells.iter().any(|cell| has_a_scheme(cell));
    let rows: Vec<_> = lines.iter().map(|line| (line, line.cells(delimiter))).collect();
    let first = rows.iter().position(|(_, cells)| has_url(cells))?;
    let width = rows[first].1.len();
    let above = rows
        .into_iter()
        .take(first)
        .filter(|(line, names)| width > 1 && names.len() >= width && !line.is_a_url());
    // A title may have as many cells as the header, but most of them are blank.
    above.min_by_key(|(_, names)| std::cmp::Reverse(names.iter().filter(|name| !name.is_empty()).count()))
}

/// Fails if lines that have no header with the column seem to be a table all the same.
fn check_for_a_table(
    lines: &[Line],
    Wishes { column, needs_column, is_a_table }: Wishes<'_>,
) -> io::Result<()> {
    if let Some((header, names)) = DELIMITERS.into_iter().find_map(|it| names_above_a_url(lines, it)) {
        if !header.is_utf_8 {
            return Err(ambiguous(NOT_UTF_8.into()));
        }
        let names: String = without_credentials(&names.join(", ")).chars().take(300).collect();
        return Err(ambiguous(format!(
            "it has no column named {column}, only {names}; name one with --url-column"
        )));
    }
    let all_have = |delimiter| lines.iter().all(|line| line.cells(delimiter).len() > 1);
    match lines.first() {
        Some(_) if needs_column => Err(ambiguous(format!("it has no header with a column named {column}"))),
        Some(_) if is_a_table && DELIMITERS.into_iter().any(all_have) => Err(ambiguous(format!(
            "it has several columns and no header; add a first line that names one {column}"
        ))),
        _ => Ok(()),
    }
}
