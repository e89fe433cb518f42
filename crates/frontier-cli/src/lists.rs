//! Lists of URLs from a file or standard input.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::Context;
use polite_crawler::{Line, UrlList};
use tokio::sync::mpsc;

/// A list that is read on a thread of its own, since a pipe may be silent for as long as it likes.
pub(crate) struct List {
    name: String,
    batches: mpsc::Receiver<io::Result<Vec<Line>>>,
}

impl List {
    /// `None` and `-` are standard input.
    pub(crate) fn open(path: Option<&Path>) -> anyhow::Result<Self> {
        let is_url = |path: &Path| path.to_string_lossy().contains("://");
        anyhow::ensure!(
            !path.is_some_and(is_url),
            crate::failure::Usage("a list is a file or standard input; pipe a single URL in".into())
        );
        let (name, reader): (_, Box<dyn Read + Send>) = match path.filter(|path| path.as_os_str() != "-") {
            Some(path) => (
                format!("{path:?}"),
                Box::new(File::open(path).with_context(|| format!("{path:?} cannot be read"))?),
            ),
            None => ("standard input".to_owned(), Box::new(io::stdin())),
        };
        let (sender, batches) = mpsc::channel(1);
        std::thread::Builder::new()
            .spawn(move || UrlList::new(reader).try_for_each(|lines| sender.blocking_send(lines)))?;
        Ok(Self { name, batches })
    }

    pub(crate) async fn next(&mut self) -> anyhow::Result<Option<Vec<Line>>> {
        self.batches.recv().await.transpose().with_context(|| format!("{} cannot be read", self.name))
    }

    /// The line itself is not shown: it may hold a password.
    pub(crate) fn complain(&self, number: u64, why: impl std::fmt::Display) {
        crate::terminal::say(format_args!("line {number} of {}: {why}", self.name));
    }
}
