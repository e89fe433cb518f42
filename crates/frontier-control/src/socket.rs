//! The socket through which a running crawl answers queries.
//!
//! It is `control/socket` in the state folder, and only the owner may enter `control`. Each
//! connection carries one query and its answer, as lines of JSON. That form is private to one release.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures::StreamExt;
use polite_frontier::ErrorKind;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};

use crate::failure::{describe, has_kind, is_usage};
use crate::query::{Answer, Crawl, Query};

const OWNER_ONLY: u32 = 0o700;
/// A socket's path must fit in 104 bytes on some systems.
const LONGEST_PATH: usize = 100;

/// A failure is its message, and whether it is one of usage.
pub type Wire = Result<Answer, (String, bool)>;

/// The address of the socket in a folder, which is good for as long as the file is open.
pub fn address_in(folder: &Path) -> io::Result<(PathBuf, File)> {
    let (control, path) = (File::open(folder)?, folder.join("socket"));
    let is_short = path.as_os_str().len() <= LONGEST_PATH;
    Ok((
        if is_short { path } else { format!("/proc/self/fd/{}/socket", control.as_raw_fd()).into() },
        control,
    ))
}

pub async fn connect(folder: &Path) -> io::Result<UnixStream> {
    UnixStream::connect(&address_in(&folder.join("control"))?.0).await
}

/// Answers queries until it is dropped. Only the process that holds the folder may start one.
pub struct Server {
    control: PathBuf,
    task: tokio::task::JoinHandle<()>,
    process: u32,
}

impl Server {
    pub fn start(folder: &Path, crawl: Crawl) -> io::Result<Self> {
        let control = folder.join("control");
        DirBuilder::new().recursive(true).mode(OWNER_ONLY).create(&control)?;
        fs::set_permissions(&control, Permissions::from_mode(OWNER_ONLY))?;
        let _ = fs::remove_file(control.join("socket"));
        let listener = UnixListener::bind(&address_in(&control)?.0)?;
        let task = tokio::spawn(async move {
            loop {
                match listener.accept().await {
                    Ok((stream, _)) => drop(tokio::spawn(serve(stream, crawl.clone()))),
                    Err(_) => tokio::time::sleep(Duration::from_millis(100)).await,
                }
            }
        });
        Ok(Self { control, task, process: std::process::id() })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // The copy in a forked child must leave its parent's socket alone.
        if self.process == std::process::id() {
            self.task.abort();
            let _ = fs::remove_dir_all(&self.control);
        }
    }
}

async fn serve(mut stream: UnixStream, crawl: Crawl) -> io::Result<()> {
    let mut bytes = Vec::new();
    stream.read_to_end(&mut bytes).await?;
    let Ok(query) = serde_json::from_slice::<Query>(&bytes) else {
        return send(
            &mut stream,
            &Err(("the running crawl is of another release; use that release's binary".into(), false)),
        )
        .await;
    };
    let mut answers = query.answer(&crawl);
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
