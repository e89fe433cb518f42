//! What signals do to a run.

use std::io::{self, IsTerminal};
use std::time::Duration;

use polite_crawler::Crawler;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::terminal::{PROGRESS, say};

/// A second signal within this time is taken for an echo of the first.
const ECHO: Duration = Duration::from_millis(50);

pub(crate) struct Signals {
    interrupt: Signal,
    terminate: Signal,
    hang_up: Signal,
    /// How many of the standard streams were terminals at the start.
    terminals: usize,
}

/// A terminal that has been closed no longer answers as one.
fn count_terminals() -> usize {
    let streams = [io::stdin().is_terminal(), io::stdout().is_terminal(), io::stderr().is_terminal()];
    streams.into_iter().filter(|&is_terminal| is_terminal).count()
}

impl Signals {
    pub(crate) fn listen() -> io::Result<Self> {
        Ok(Self {
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hang_up: signal(SignalKind::hangup())?,
            terminals: count_terminals(),
        })
    }

    /// Resolves when the run is to stop. A SIGHUP that is not from a closed terminal calls `reopen`.
    pub(crate) async fn stop_is_asked(&mut self, reopen: impl Fn()) {
        loop {
            tokio::select! {
                _ = self.interrupt.recv() => return,
                _ = self.terminate.recv() => return,
                _ = self.hang_up.recv() => {}
            }
            // The shell and the system may each send one, and only the first is news.
            if std::mem::replace(&mut self.terminals, count_terminals()) > self.terminals {
                return;
            }
            reopen();
        }
    }

    /// Stops the crawler at the first signal, and the process at the second.
    pub(crate) async fn stop(mut self, crawler: Crawler, reopen: impl Fn()) {
        self.stop_is_asked(&reopen).await;
        say("stopping: finishing the requests in flight; a second signal stops at once");
        crawler.stop();
        // `timeout` and `cargo run` may deliver one signal twice.
        let _ = tokio::time::timeout(ECHO, async {
            loop {
                self.stop_is_asked(&reopen).await
            }
        })
        .await;
        self.stop_is_asked(&reopen).await;
        PROGRESS.finish_and_clear();
        say("stopped at once; run the same command to resume");
        std::process::exit(1);
    }
}
