//! Lists of URLs or rows from a file or standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::Context;
use polite_crawler::{Input, InputBatch};
use tokio::sync::mpsc;

use crate::args::ListFormat;
use crate::failure::Usage;
use crate::terminal::say;

const STANDARD_INPUT: &str = "standard input";
/// Any more are only counted.
const BAD_LINES_NAMED: u64 = 10;

/// A list that is read on a thread of its own, since a pipe may be silent for as long as it likes.
pub(crate) struct List {
    name: String,
    batches: mpsc::Receiver<io::Result<InputBatch>>,
    peeked: Option<InputBatch>,
    bad_lines: u64,
}

impl Drop for List {
    fn drop(&mut self) {
        if self.bad_lines > BAD_LINES_NAMED {
            say(format_args!("{} has {} bad lines in all", self.name, self.bad_lines));
        }
    }
}

impl List {
    /// The lines of standard input, whatever they look like.
    pub(crate) fn of_lines() -> anyhow::Result<Self> {
        Self::start(STANDARD_INPUT.into(), Input::of_lines(io::stdin()))
    }

    /// `None` and `-` are standard input.
    pub(crate) fn open(path: Option<&Path>, format: &ListFormat) -> anyhow::Result<Self> {
        let is_url = |path: &Path| path.to_string_lossy().contains("://");
        anyhow::ensure!(
            !path.is_some_and(is_url),
            Usage("a list is a file or standard input; pipe a single URL in".into())
        );
        let (name, reader): (_, Box<dyn Read + Send>) = match path.filter(|path| path.as_os_str() != "-") {
            Some(path) => (
                format!("{path:?}"),
                Box::new(File::open(path).with_context(|| format!("{path:?} cannot be read"))?),
            ),
            None => (STANDARD_INPUT.into(), Box::new(io::stdin())),
        };
        let extension = path.and_then(Path::extension).unwrap_or_default().to_ascii_lowercase();
        let input = Input::new(reader).expect_table(extension == "csv" || extension == "tsv");
        let input = format.url_column.as_deref().into_iter().fold(input, Input::url_column);
        Self::start(name, format.encoding.as_deref().into_iter().try_fold(input, Input::encoding)?)
    }

    fn start(name: String, mut reader: Input<impl Read + Send + 'static>) -> anyhow::Result<Self> {
        let (sender, batches) = mpsc::channel(1);
        std::thread::Builder::new()
            .spawn(move || reader.try_for_each(|batch| sender.blocking_send(batch)))?;
        Ok(Self { name, batches, peeked: None, bad_lines: 0 })
    }

    /// Waits for its first lines, and fails if its form cannot be told from them.
    pub(crate) async fn peek(&mut self) -> anyhow::Result<Option<&InputBatch>> {
        let is_empty = |batch: &InputBatch| match batch {
            InputBatch::Urls(lines) => lines.is_empty(),
            InputBatch::Rows(rows) => rows.is_empty(),
        };
        self.peeked = self.next().await?;
        while self.peeked.as_ref().is_some_and(is_empty) {
            self.peeked = None;
            self.peeked = self.next().await?;
        }
        Ok(self.peeked.as_ref())
    }

    pub(crate) async fn next(&mut self) -> anyhow::Result<Option<InputBatch>> {
        if let Some(batch) = self.peeked.take() {
            return Ok(Some(batch));
        }
        self.batches.recv().await.transpose().with_context(|| format!("{} cannot be read", self.name))
    }

    /// The line itself is not shown: it may hold a password.
    pub(crate) fn complain(&mut self, number: u64, why: impl std::fmt::Display) {
        self.bad_lines += 1;
        if self.bad_lines <= BAD_LINES_NAMED {
            say(format_args!("line {number} of {}: {why}", self.name));
        }
    }
}
