//! The live line on a terminal.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use indicatif::{ProgressDrawTarget, ProgressStyle};
use polite_crawler::Crawler;

use crate::prose::length;
use crate::terminal::PROGRESS;

const REFRESH: Duration = Duration::from_millis(250);
/// The rate is over this many refreshes.
const WINDOW: usize = 40;

pub(super) async fn show(crawler: Crawler) {
    let Some(style) =
        ProgressStyle::with_template("{spinner} {wide_msg}").ok().filter(|_| io::stderr().is_terminal())
    else {
        return;
    };
    PROGRESS.set_style(style);
    PROGRESS.set_draw_target(ProgressDrawTarget::stderr());
    let mut history = VecDeque::new();
    loop {
        let (now, stats, fetched) = (Instant::now(), crawler.frontier().stats(), crawler.summary().fetched);
        history.push_back((now, fetched));
        let (then, before) =
            if history.len() > WINDOW { history.pop_front() } else { history.front().copied() }
                .unwrap_or((now, 0));
        let rate = (fetched - before) as f64 / (now - then).max(REFRESH).as_secs_f64();
        let left = length(Duration::from_secs(stats.time_left.as_secs()));
        PROGRESS.set_message(format!(
            "{} done, {} queued, {rate:.1}/s | hosts: {} waiting, {} paused | {left} left at least",
            stats.urls.done, stats.urls.queued, stats.waiting, stats.paused
        ));
        PROGRESS.tick();
        // Counting a million hosts that have all changed takes a while, so it gets no more than a fiftieth of the time.
        tokio::time::sleep(REFRESH.max(now.elapsed() * 50)).await;
    }
}
