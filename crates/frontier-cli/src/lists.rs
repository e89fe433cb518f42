//! Lists of URLs or rows from a file or standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::Context;
use polite_crawler::{Input, InputBatch, Line, UrlList};
use tokio::sync::mpsc;

use crate::failure::Usage;

const STANDARD_INPUT: &str = "standard input";

/// A list that is read on a thread of its own, since a pipe may be silent for as long as it likes.
pub(crate) struct List<T = InputBatch> {
    name: String,
    batches: mpsc::Receiver<io::Result<T>>,
    peeked: Option<T>,
}

impl List<Vec<Line>> {
    /// The lines of standard input, whatever they look like.
    pub(crate) fn of_lines() -> anyhow::Result<Self> {
        Self::start(STANDARD_INPUT.into(), UrlList::new(io::stdin()))
    }
}

impl List {
    /// `None` and `-` are standard input.
    pub(crate) fn open(path: Option<&Path>, url_column: Option<&str>) -> anyhow::Result<Self> {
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
        Self::start(name, url_column.into_iter().fold(input, Input::url_column))
    }
}

impl<T: Send + 'static> List<T> {
    fn start(
        name: String,
        mut reader: impl Iterator<Item = io::Result<T>> + Send + 'static,
    ) -> anyhow::Result<Self> {
        let (sender, batches) = mpsc::channel(1);
        std::thread::Builder::new()
            .spawn(move || reader.try_for_each(|batch| sender.blocking_send(batch)))?;
        Ok(Self { name, batches, peeked: None })
    }

    /// Waits for its first lines, and fails if its form cannot be told from them.
    pub(crate) async fn check(&mut self) -> anyhow::Result<()> {
        self.peeked = self.next().await?;
        Ok(())
    }

    pub(crate) async fn next(&mut self) -> anyhow::Result<Option<T>> {
        if let Some(batch) = self.peeked.take() {
            return Ok(Some(batch));
        }
        self.batches.recv().await.transpose().with_context(|| format!("{} cannot be read", self.name))
    }

    /// The line itself is not shown: it may hold a password.
    pub(crate) fn complain(&self, number: u64, why: impl std::fmt::Display) {
        crate::terminal::say(format_args!("line {number} of {}: {why}", self.name));
    }
}
