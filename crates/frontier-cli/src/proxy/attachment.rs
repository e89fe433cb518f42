//! A command's connection to the proxy of its state, which it starts if none is running.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use frontier_control::socket::address_in;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::task::JoinHandle;
use tokio::time::{Instant, timeout};

use super::greeting::Greeting;
use crate::failure::Usage;

const LOOK_EVERY: Duration = Duration::from_millis(5);
/// A state that is in use may be that of a proxy which is starting or ending, so it is tried for this long.
const WAIT_FOR_THE_STATE: Duration = Duration::from_secs(8);
/// How a proxy that was started for a command says that its state is in use. It is `EX_TEMPFAIL`.
pub(super) const STATE_IS_IN_USE: i32 = 75;

pub(super) struct Attachment {
    stream: BufReader<UnixStream>,
    greeting: Greeting,
    /// Passes on what the proxy says, if this command has started it.
    messages: Option<JoinHandle<()>>,
}

/// Starts this very command line as a proxy, in a process group of its own so that Ctrl-C does not end it for others.
fn start_a_proxy() -> io::Result<Child> {
    let flags = std::env::args_os().skip(1).take_while(|argument| argument != "--");
    let mut proxy = Command::new(std::env::current_exe()?);
    proxy
        .args(flags)
        .arg("--until-unused")
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
}

fn pass_on_messages(proxy: &mut Child) -> Option<JoinHandle<()>> {
    let mut lines = BufReader::new(proxy.stderr.take()?).lines();
    Some(tokio::spawn(async move {
        while let Ok(Some(line)) = lines.next_line().await {
            crate::terminal::say(line);
        }
    }))
}

impl Attachment {
    pub(super) async fn to_running(home: &Path) -> Option<Self> {
        let (path, _folder) = address_in(home).ok()?;
        let (mut stream, mut line) = (BufReader::new(UnixStream::connect(path).await.ok()?), String::new());
        stream.read_line(&mut line).await.ok()?;
        Some(Self { greeting: serde_json::from_str(&line).ok()?, stream, messages: None })
    }

    pub(super) async fn starting_a_proxy_if_need_be(home: &Path) -> anyhow::Result<Self> {
        let (began, mut started) = (Instant::now(), None::<(Child, Option<JoinHandle<()>>)>);
        loop {
            if let Some(attachment) = Self::to_running(home).await {
                return Ok(Self { messages: started.and_then(|(_, messages)| messages), ..attachment });
            }
            let Some((proxy, messages)) = &mut started else {
                let mut proxy = start_a_proxy()?;
                let messages = pass_on_messages(&mut proxy);
                started = Some((proxy, messages));
                continue;
            };
            let Ok(status) = timeout(LOOK_EVERY, proxy.wait()).await else { continue };
            if let Some(messages) = messages {
                messages.await?;
            }
            match status?.code() {
                Some(0 | STATE_IS_IN_USE) if began.elapsed() < WAIT_FOR_THE_STATE => started = None,
                Some(0 | STATE_IS_IN_USE) => anyhow::bail!(
                    "the state is in use by a crawl; give the proxy a --state of its own, or put both on PostgreSQL"
                ),
                Some(2) => {
                    return Err(Usage("the proxy did not start, so the command was not run".into()).into());
                }
                _ => anyhow::bail!("the proxy did not start, so the command was not run"),
            }
        }
    }

    pub(super) fn greeting(&self) -> &Greeting {
        &self.greeting
    }

    /// If this is the last command, it resolves once the proxy has ended.
    pub(super) async fn leave(mut self) {
        let _ = self.stream.shutdown().await;
        let _ = self.stream.read_u8().await;
        if let Some(messages) = self.messages {
            let _ = timeout(10 * LOOK_EVERY, messages).await;
        }
    }
}
