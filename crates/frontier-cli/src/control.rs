//! Reaching a crawl: through its socket while it runs, and otherwise by opening its state.
//!
//! The socket is `control/socket` in the state folder, and only the owner may enter `control`. Each
//! connection carries one query and its answer, as lines of JSON. That form is private to one release.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, anyhow};
use futures::StreamExt;
use polite_crawler::Crawler;
use polite_frontier::{ErrorKind, Frontier};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use crate::failure::{Usage, describe, has_kind, is_usage};
use crate::query::{Answer, Query};
use crate::state::State;

const OWNER_ONLY: u32 = 0o700;
/// A socket's path must fit in 104 bytes on some systems.
const LONGEST_PATH: usize = 100;
/// Tries to reach a crawl that is just starting or ending. Each waits a second for the folder's lock.
const TRIES: usize = 3;

/// A failure is its message, and whether it is one of usage.
type Wire = Result<Answer, (String, bool)>;

/// The socket's address, which is good for as long as the file is open.
fn address(folder: &Path) -> io::Result<(PathBuf, File)> {
    let (control, path) = (File::open(folder.join("control"))?, folder.join("control/socket"));
    let is_short = path.as_os_str().len() <= LONGEST_PATH;
    Ok((
        if is_short { path } else { format!("/proc/self/fd/{}/socket", control.as_raw_fd()).into() },
        control,
    ))
}

async fn connect(folder: &Path) -> io::Result<UnixStream> {
    UnixStream::connect(&address(folder)?.0).await
}

/// Answers queries until it is dropped. Only the process that holds the folder may start one.
pub(crate) struct Server {
    control: PathBuf,
    task: tokio::task::JoinHandle<()>,
}

impl Server {
    pub(crate) fn start(folder: &Path, crawler: Crawler) -> io::Result<Self> {
        let control = folder.join("control");
        DirBuilder::new().recursive(true).mode(OWNER_ONLY).create(&control)?;
        fs::set_permissions(&control, Permissions::from_mode(OWNER_ONLY))?;
        let _ = fs::remove_file(control.join("socket"));
        let listener = UnixListener::bind(&address(folder)?.0)?;
        let task = tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => drop(tokio::spawn(serve(stream, crawler.clone()))),
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        });
        Ok(Self { control, task })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.task.abort();
        let _ = fs::remove_dir_all(&self.control);
    }
}

async fn serve(mut stream: UnixStream, crawler: Crawler) -> io::Result<()> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).await?;
    let Ok(query) = serde_json::from_slice::<Query>(&bytes) else {
        return send(
            &mut stream,
            &Err(("the running crawl is of another release; use that release's binary".into(), false)),
        )
        .await;
    };
    let mut answers = query.answer(&crawler);
    while let Some(answer) = answers.next().await {
        match answer {
            Ok(answer) => send(&mut stream, &Ok(answer)).await?,
            // Hanging up makes the asker open the folder itself.
            Err(error) if has_kind(&error, ErrorKind::Closed) => break,
            Err(error) => return send(&mut stream, &Err((describe(&error), is_usage(&error)))).await,
        }
    }
    Ok(())
}

async fn send(stream: &mut UnixStream, answer: &Wire) -> io::Result<()> {
    stream.write_all(&[&serde_json::to_vec(answer)?[..], b"\n"].concat()).await
}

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
async fn ask_here(crawler: &Crawler, query: &Query) -> anyhow::Result<Answer> {
    let mut answers = query.answer(crawler);
    loop {
        match answers.next().await.context("the query has no answer")?? {
            Answer::Part(text) => io::stdout().write_all(text.as_bytes())?,
            rest => return Ok(rest),
        }
    }
}

/// Puts queries to a crawl that this process has opened, or that another is running.
pub(crate) enum ControlClient {
    Here(Crawler),
    Running(PathBuf),
}

impl ControlClient {
    pub(crate) async fn open(state: State, create: bool) -> anyhow::Result<Self> {
        let mut tries = 1;
        loop {
            if let State::Folder(folder) = &state
                && connect(folder).await.is_ok()
            {
                return Ok(Self::Running(folder.clone()));
            }
            match state
                .open(Crawler::builder(Frontier::console().create(create)))
                .await
                .map_err(anyhow::Error::from)
            {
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
                Self::Here(crawler) => return ask_here(crawler, query).await,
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
            *self = Self::open(State::Folder(folder), false).await?;
        }
    }

    pub(crate) async fn close(self) -> anyhow::Result<()> {
        if let Self::Here(crawler) = self {
            crawler.frontier().close().await?;
        }
        Ok(())
    }
}

pub(crate) async fn ask_once(state: State, query: Query) -> anyhow::Result<ExitCode> {
    let mut client = ControlClient::open(state, false).await?;
    let answer = client.ask(&query).await;
    client.close().await?;
    if let Answer::Text(text) = answer? {
        io::stdout().write_all(text.as_bytes())?;
    }
    Ok(ExitCode::SUCCESS)
}
