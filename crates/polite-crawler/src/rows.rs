//! A file or pipe of URLs or of rows. Its first lines say which.

mod array;
mod form;
mod objects;
mod priority;
mod table;
pub(crate) mod url_list;

use std::io::{self, Chain, Cursor, Read};

use array::Array;
use encoding_rs::Encoding;
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use form::Form;
use hashbrown::HashMap;
use table::Table;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::error::{Error, Result};
use crate::rows::url_list::{Line, LineLimit, UrlList};
use crate::scope::row::{LARGEST_ROW, Row};

/// The form is told from this many bytes at most.
const LOOKED_AT: usize = 1 << 20;
const STRAY_TAB: &str = "it has a tab in it, and the list has no header with a column named url";

/// What one read of an [`Input`] has completed, or as much of that as takes a few megabytes of memory.
#[derive(Debug)]
pub enum InputBatch {
    /// Lines of a plain list, for [`Crawler::add`](crate::Crawler::add).
    Urls(Vec<Line>),
    /// Rows, for [`Crawler::add_rows`](crate::Crawler::add_rows).
    Rows(Vec<Row>),
}

/// What has been looked at, and then the rest.
type Rewound<R> = Chain<Cursor<Vec<u8>>, Decoded<R>>;
type Decoded<R> = Box<DecodeReaderBytes<R, Vec<u8>>>;

enum Reader<R> {
    Unread(R),
    Urls(UrlList<Rewound<R>>),
    Objects(UrlList<Rewound<R>>),
    Array(Array<Rewound<R>>),
    Table(Box<Table<Rewound<R>>>),
    Failed,
}

/// Reads a list of URLs, CSV, TSV, JSON Lines or a JSON array as it arrives. `docs/rows.md` says what each may look like.
///
/// A row is known by its content and by how many equal ones came before it, so the same file gives the same ids.
/// That takes about 20 bytes of memory for each row.
pub struct Input<R> {
    reader: Reader<R>,
    url_column: Option<String>,
    expects_table: bool,
    is_a_plain_list: bool,
    encoding: Option<&'static Encoding>,
    /// How often each row has come, by its hash.
    repeats: HashMap<u64, u32>,
}

impl<R> std::fmt::Debug for Input<R> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Input").field("url_column", &self.url_column).finish_non_exhaustive()
    }
}

impl<R: Read> Input<R> {
    /// Nothing is read until an item is asked for.
    pub fn new(reader: R) -> Self {
        Self {
            reader: Reader::Unread(reader),
            is_a_plain_list: false,
            url_column: None,
            expects_table: false,
            encoding: None,
            repeats: HashMap::new(),
        }
    }

    /// Reads it as a plain list, whatever its lines look like.
    pub fn of_lines(reader: R) -> Self {
        Self { is_a_plain_list: true, ..Self::new(reader) }
    }

    /// The column or key that has the URL, in any letter case. The default is `url`.
    pub fn url_column(mut self, name: &str) -> Self {
        self.url_column = Some(name.trim().to_owned());
        self
    }

    /// Says that it is meant as a table, as a file's name may. If it has no header, a comma is then not taken for
    /// part of a URL.
    pub fn expect_table(mut self, expect: bool) -> Self {
        self.expects_table = expect;
        self
    }

    /// Its charset, by a name that browsers know, such as `windows-1252`. The default is UTF-8. A BOM overrules both.
    pub fn encoding(mut self, name: &str) -> Result<Self> {
        let encoding = Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
            Error::InvalidInput(format!(
                "{name:?} is not a charset; write one such as windows-1252 or shift_jis"
            ))
        })?;
        self.encoding = (encoding != encoding_rs::UTF_8).then_some(encoding);
        Ok(self)
    }

    fn column(&self) -> &str {
        self.url_column.as_deref().unwrap_or("url")
    }

    /// Reads no further than it must, since a pipe may be silent for long.
    fn open(&self, source: R) -> io::Result<Reader<R>> {
        let mut source = decoded(source, self.encoding)?;
        if self.is_a_plain_list {
            return Ok(Reader::Urls(UrlList::new(Cursor::default().chain(source))));
        }
        let wishes = form::Wishes {
            column: self.column(),
            needs_column: self.url_column.is_some(),
            is_a_table: self.expects_table,
        };
        let (mut start, mut length) = (vec![0; LOOKED_AT], 0);
        let form = loop {
            let read = source.read(&mut start[length..])?;
            length += read;
            if let Some(form) = Form::of(&start[..length], read == 0 || length == LOOKED_AT, wishes)? {
                break form;
            }
        };
        start.truncate(length);
        let mut start = Cursor::new(start);
        Ok(match form {
            Form::Urls => Reader::Urls(UrlList::new(start.chain(source))),
            Form::Objects => Reader::Objects(UrlList::with_limit(
                start.chain(source),
                LineLimit(LARGEST_ROW, "it is over 1 MB"),
            )),
            Form::Array { offset, line } => {
                start.set_position(offset as u64);
                Reader::Array(Array::new(start.chain(source), line))
            }
            Form::Table { delimiter, offset, line } => {
                start.set_position(offset as u64);
                Reader::Table(Box::new(Table::new(start.chain(source), delimiter, line, self.column())))
            }
        })
    }

    fn read(&mut self) -> io::Result<Option<InputBatch>> {
        self.reader = match std::mem::replace(&mut self.reader, Reader::Failed) {
            Reader::Unread(source) => self.open(source)?,
            reader => reader,
        };
        let column = self.url_column.as_deref().unwrap_or("url");
        let rows = match &mut self.reader {
            Reader::Urls(list) => return Ok(list.next().transpose()?.map(without_tabs)),
            Reader::Objects(list) => list
                .next()
                .transpose()?
                .map(|lines| lines.iter().map(|line| objects::read(line, column)).collect()),
            Reader::Array(array) => array
                .read()?
                .map(|elements| elements.iter().map(|it| objects::read_element(it, column)).collect()),
            Reader::Table(table) => table.read()?,
            Reader::Unread(_) | Reader::Failed => None,
        };
        Ok(rows.map(|rows| self.with_ids(rows)))
    }

    fn with_ids(&mut self, mut rows: Vec<Row>) -> InputBatch {
        for row in &mut rows {
            let hash = xxh3_64(row.input.as_bytes());
            let repeats =
                self.repeats.entry(hash).and_modify(|count| *count = count.wrapping_add(1)).or_default();
            row.id = xxh3_64_with_seed(&hash.to_le_bytes(), (*repeats).into());
        }
        InputBatch::Rows(rows)
    }
}

fn decoded<R: Read>(source: R, encoding: Option<&'static Encoding>) -> io::Result<Decoded<R>> {
    let mut builder = DecodeReaderBytesBuilder::new();
    // UTF-8 passes unchanged, so that a row with a stray byte is named and not mended.
    builder.encoding(encoding).bom_override(true).utf8_passthru(encoding.is_none());
    builder.build_with_buffer(source, vec![0; LOOKED_AT]).map(Box::new)
}

/// A URL's parser drops a tab, and would join a URL to the column after it.
fn without_tabs(mut lines: Vec<Line>) -> InputBatch {
    let with_tabs = lines.iter_mut().filter(|line| line.text.as_ref().is_ok_and(|text| text.contains('\t')));
    with_tabs.for_each(|line| line.text = Err(STRAY_TAB));
    InputBatch::Urls(lines)
}

impl<R: Read> Iterator for Input<R> {
    type Item = io::Result<InputBatch>;

    /// An error is the last item. All that came before it is good.
    fn next(&mut self) -> Option<Self::Item> {
        self.read().inspect_err(|_| self.reader = Reader::Failed).transpose()
    }
}
