//! Standard error, which logs, messages and the progress line share.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::LazyLock;

use indicatif::ProgressBar;
use robots_policy::printable;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// It draws nothing until a crawl gives it a terminal.
pub(crate) static PROGRESS: LazyLock<ProgressBar> = LazyLock::new(ProgressBar::hidden);

struct AboveProgress;

impl Write for AboveProgress {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // With nowhere left to complain to, a failure is not worth stopping a crawl for.
        let _ = PROGRESS.suspend(|| io::stderr().write_all(bytes));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Prints one line, with nothing in it that a terminal would act on.
pub(crate) fn say(message: impl Display) {
    let _ = AboveProgress.write_all((printable(&message.to_string()) + "\n").as_bytes());
}

pub(crate) fn start_logs(is_verbose: bool) {
    let level = if is_verbose { Level::DEBUG } else { Level::WARN };
    let ours = Targets::new()
        .with_targets(["frontier", "polite_crawler", "polite_frontier"].map(|target| (target, level)));
    let logs =
        tracing_subscriber::fmt().with_max_level(level).with_target(false).with_writer(|| AboveProgress);
    let _ = logs.finish().with(ours).try_init();
}
