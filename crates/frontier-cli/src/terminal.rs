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

/// Shorter values are no secrets, and would be found in any text.
const SHORTEST_SECRET: usize = 4;
/// The values that are never printed, each with what stands for it.
static SECRETS: parking_lot::Mutex<Vec<(String, String)>> = parking_lot::Mutex::new(Vec::new());

pub(crate) fn never_print(secrets: &[(String, String)]) {
    SECRETS.lock().extend(secrets.iter().filter(|(value, _)| value.len() >= SHORTEST_SECRET).cloned());
}

struct AboveProgress;

impl Write for AboveProgress {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let text = SECRETS
            .lock()
            .iter()
            .fold(String::from_utf8_lossy(bytes), |text, (value, name)| text.replace(value, name).into());
        // With nowhere left to complain to, a failure is not worth stopping a crawl for.
        let _ = PROGRESS.suspend(|| io::stderr().write_all(text.as_bytes()));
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
    let ours = Targets::new().with_targets(
        ["frontier", "frontier_proxy", "polite_crawler", "polite_frontier"].map(|target| (target, level)),
    );
    let logs =
        tracing_subscriber::fmt().with_max_level(level).with_target(false).with_writer(|| AboveProgress);
    let _ = logs.finish().with(ours).try_init();
}
