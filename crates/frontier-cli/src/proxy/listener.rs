//! The proxy's end of the socket in its folder, through which commands share it.
//!
//! A command stays connected while it runs, and the last one to leave is kept waiting until the proxy has saved everything.

use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use frontier_control::socket::address_in;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::greeting::Greeting;
use crate::args::Proxy;

/// A proxy that was started for a command ends if none has come after this long.
const WAIT_FOR_A_COMMAND: Duration = Duration::from_secs(10);

pub(super) struct Commands {
    listener: UnixListener,
    greeting: String,
    attached: JoinSet<UnixStream>,
}

impl Commands {
    pub(super) fn listen(home: &Path, address: SocketAddr, args: &Proxy) -> anyhow::Result<Self> {
        let _ = std::fs::remove_file(home.join("socket"));
        let greeting = serde_json::to_string(&Greeting::new(address, args))? + "\n";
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
