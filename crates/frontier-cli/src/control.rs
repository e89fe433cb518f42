//! Reaching a crawl: through its socket while it runs, and otherwise by opening its state.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow};
use frontier_control::query::{Answer, Crawl, Query};
use frontier_control::socket::{Wire, connect};
use frontier_control::state::State;
use futures::StreamExt;
use polite_crawler::Crawler;
use polite_frontier::{ErrorKind, Frontier};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;

use crate::failure::{Usage, has_kind};

/// A command that fetches nothing needs fewer hosts in memory than a crawl does.
const MEMORY: usize = 360 << 20;

/// Tries to reach a crawl that is just starting or ending. Each waits a second for the folder's lock.
const TRIES: usize = 3;

/// The answer to a query, as it comes from a running crawl.
struct Call(BufReader<UnixStream>);

impl Call {
    /// Returns the answer's first part too.
    async fn begin(folder: &Path, query: &Query) -> io::Result<(Self, Wire)> {
        let mut stream = connect(folder).await?;
        stream.write_all(&serde_json::to_vec(query)?).await?;
        stream.shutdown().await?;
        let mut call = Self(BufReader::new(stream));
        let first = call.next().await?;
        Ok((call, first))
    }

    async fn next(&mut self) -> io::Result<Wire> {
        let mut line = Vec::new();
        self.0.read_until(b'\n', &mut line).await?;
        Ok(serde_json::from_slice(&line)?)
    }

    /// Prints the parts from `answer` on, and returns the rest.
    async fn finish(mut self, mut answer: Wire) -> anyhow::Result<Answer> {
        loop {
            match answer {
                Ok(Answer::Part(text)) => io::stdout().write_all(text.as_bytes())?,
                Ok(rest) => return Ok(rest),
                Err((message, true)) => return Err(Usage(message).into()),
                Err((message, false)) => return Err(anyhow!(message)),
            }
            answer =
                self.next().await.map_err(|_| anyhow!("the crawl ended before all was listed; ask again"))?;
        }
    }
}

/// Prints any parts of the answer, and returns the rest.
async fn ask_here(crawl: &Crawl, query: &Query) -> anyhow::Result<Answer> {
    let mut answers = query.answer(crawl);
    loop {
        match answers.next().await.context("the query has no answer")?? {
            Answer::Part(text) => io::stdout().write_all(text.as_bytes())?,
            rest => return Ok(rest),
        }
    }
}

/// Puts queries to a crawl that this process has opened, or that another is running.
pub(crate) enum ControlClient {
    Here(Crawl),
    Running(PathBuf),
}

/// What a state is opened for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Purpose {
    /// The scope is not read then, which takes a second for each million hosts of seeds.
    Looking,
    Changing,
    /// As `Changing`, and a crawl is made if there is none.
    Starting,
}

impl Purpose {
    fn of(query: &Query) -> Self {
        match query {
            Query::Status { .. } | Query::List(_) | Query::Explain { .. } => Self::Looking,
            Query::Add { .. } | Query::Host(_) | Query::Scope(_) => Self::Changing,
        }
    }

    async fn open(self, state: &State) -> anyhow::Result<Crawl> {
        let console = Frontier::console().memory(MEMORY).create(self == Self::Starting);
        Ok(match (self, state) {
            (Self::Looking, State::Folder(folder)) => Crawl::Frontier(console.open(folder).await?),
            (Self::Looking, State::Database(url)) => Crawl::Frontier(console.connect(url).await?),
            _ => Crawl::Crawler(state.open(Crawler::builder(console)).await?),
        })
    }
}

impl ControlClient {
    pub(crate) fn of(crawler: Crawler) -> Self {
        Self::Here(Crawl::Crawler(crawler))
    }

    pub(crate) async fn open(state: State, purpose: Purpose) -> anyhow::Result<Self> {
        let mut tries = 1;
        loop {
            if let State::Folder(folder) = &state
                && connect(folder).await.is_ok()
            {
                return Ok(Self::Running(folder.clone()));
            }
            match purpose.open(&state).await {
                Err(error) if has_kind(&error, ErrorKind::InUse) && tries < TRIES => tries += 1,
                opened => return opened.map(Self::Here),
            }
        }
    }

    /// Prints any parts of the answer, and returns the rest.
    pub(crate) async fn ask(&mut self, query: &Query) -> anyhow::Result<Answer> {
        let mut tries = 1;
        loop {
            let folder = match self {
                Self::Here(crawl) => return ask_here(crawl, query).await,
                Self::Running(folder) => folder.clone(),
            };
            match Call::begin(&folder, query).await {
                Ok((call, first)) => return call.finish(first).await,
                Err(error) if tries == TRIES => {
                    return Err(anyhow!("{error}")).context("the running crawl does not answer");
                }
                Err(_) => tries += 1,
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
            *self = Self::open(State::Folder(folder), Purpose::of(query)).await?;
        }
    }

    pub(crate) async fn close(self) -> anyhow::Result<()> {
        if let Self::Here(crawl) = self {
            crawl.frontier().close().await?;
        }
        Ok(())
    }
}

pub(crate) async fn ask_once(state: State, query: Query) -> anyhow::Result<ExitCode> {
    let mut client = ControlClient::open(state, Purpose::of(&query)).await?;
    let answer = client.ask(&query).await;
    client.close().await?;
    if let Answer::Text(text) = answer? {
        io::stdout().write_all(text.as_bytes())?;
    }
    Ok(ExitCode::SUCCESS)
}
