//! How commands share the proxy of a state, through a socket in its folder.
//!
//! The proxy greets each with its address and its options. A command stays connected while it runs, and the last one to
//! leave is kept waiting until the proxy has saved everything.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use frontier_control::options::layers::Layers;
use frontier_control::socket::address_in;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::process::{Child, Command};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{Instant, sleep, timeout};

use crate::args::Proxy;
use crate::failure::Usage;

const LOOK_EVERY: Duration = Duration::from_millis(5);
/// A proxy that was started for a command ends if none has come after this long.
const WAIT_FOR_A_COMMAND: Duration = Duration::from_secs(10);
/// A state that is in use may be that of a proxy which is starting or ending, so it is tried for this long.
const WAIT_FOR_THE_STATE: Duration = Duration::from_secs(8);
/// The flag that stands for all that says where requests may go. A command that lacks it must not get it from another.
const NETWORK: &str = "allow-private, --resolve or --dns";
/// How a proxy that was started for a command says that its state is in use. It is `EX_TEMPFAIL`.
pub(super) const STATE_IS_IN_USE: i32 = 75;

#[derive(Serialize, Deserialize)]
struct Greeting {
    address: SocketAddr,
    options: Vec<(String, String)>,
}

/// The options that a command cannot have otherwise than the proxy that it joins, each with its value.
fn binding_options(Proxy { common: it, max_wait, .. }: &Proxy) -> Vec<(String, String)> {
    let path = |path: &Option<PathBuf>| {
        format!("{:?}", path.as_ref().and_then(|path| std::path::absolute(path).ok()))
    };
    let options = [
        ("config", path(&it.config)),
        ("blocklist", path(&it.blocklist)),
        ("signing-key", path(&it.signing_key)),
        ("request-log", path(&it.request_log)),
        ("warc", path(&it.warc)),
        ("agent", it.names.agent().to_owned()),
        ("fallback-agent", it.names.fallback_agent.join(" ")),
        ("contact", format!("{:?}", it.contact)),
        ("user-agent", format!("{:?}", it.user_agent)),
        ("purpose", format!("{:?}", it.purpose.iter().collect::<std::collections::BTreeSet<_>>())),
        ("delay", format!("{:?}", it.delay.unwrap_or(Duration::from_secs(1)))),
        ("max-rate", format!("{:?}", it.max_rate)),
        ("max-per-address", it.max_per_address.unwrap_or(4).to_string()),
        ("max-wait", format!("{max_wait:?}")),
        (NETWORK, format!("{:?}", it.network)),
    ];
    options.map(|(flag, value)| (flag.to_owned(), value)).into()
}

/// The proxy's end.
pub(super) struct Commands {
    listener: UnixListener,
    greeting: String,
    attached: JoinSet<UnixStream>,
}

impl Commands {
    pub(super) fn listen(home: &Path, address: SocketAddr, args: &Proxy) -> anyhow::Result<Self> {
        let _ = std::fs::remove_file(home.join("socket"));
        let greeting = serde_json::to_string(&Greeting { address, options: binding_options(args) })? + "\n";
        Ok(Self { listener: UnixListener::bind(address_in(home)?.0)?, greeting, attached: JoinSet::new() })
    }

    /// Greets commands until the last has left, and returns its connection. It goes on waiting until that is dropped.
    pub(super) async fn last_to_leave(&mut self) -> Option<UnixStream> {
        loop {
            tokio::select! {
                biased;
                Ok((mut stream, _)) = self.listener.accept() => {
                    let greeting = self.greeting.clone();
                    self.attached.spawn(async move {
                        let _ = stream.write_all(greeting.as_bytes()).await;
                        let _ = stream.read_u8().await;
                        stream
                    });
                }
                Some(left) = self.attached.join_next() => {
                    if self.attached.is_empty() {
                        return left.ok();
                    }
                }
                () = sleep(WAIT_FOR_A_COMMAND) => {
                    if self.attached.is_empty() {
                        return None;
                    }
                }
            }
        }
    }
}

/// A command's end.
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

    pub(super) fn address(&self) -> SocketAddr {
        self.greeting.address
    }

    /// Fails if the proxy would not treat the command's requests as its flags say.
    pub(super) fn check_options(&self, args: &Proxy, layers: &Layers) -> anyhow::Result<()> {
        let is_given = |flag: &str| {
            layers.get(flag).is_some()
                || flag == NETWORK && layers.get("config").is_none() == self.has_no_config()
        };
        let differing = binding_options(args)
            .into_iter()
            .find(|option| is_given(&option.0) && !self.greeting.options.contains(option));
        differing.map_or(Ok(()), |(flag, _)| {
Err(Usage(format!("the proxy that is running on this state has another --{flag}; give the same, or another --state")).into())
})
    }

    fn has_no_config(&self) -> bool {
        self.greeting.options.contains(&("config".into(), "None".into()))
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
