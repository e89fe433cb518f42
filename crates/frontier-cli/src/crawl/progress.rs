//! The live line on a terminal, or else a line each minute.

use std::collections::VecDeque;
use std::io::{self, IsTerminal};
use std::time::Duration;

use frontier_control::prose::length;
use indicatif::{HumanBytes, ProgressDrawTarget, ProgressStyle};
use polite_crawler::Crawler;
use tokio::time::{Instant, sleep};

use crate::terminal::{PROGRESS, say};

const REFRESH: Duration = Duration::from_millis(250);
/// On a terminal, the rate is over this many refreshes.
const WINDOW: usize = 40;
const BETWEEN_LINES: Duration = Duration::from_mins(1);

/// A time, and how many pages had been fetched by then.
type Count = (Instant, u64);

fn count(crawler: &Crawler) -> Count {
    (Instant::now(), crawler.summary().fetched)
}

fn describe(crawler: &Crawler, (then, before): Count) -> String {
    let ((now, fetched), stats) = (count(crawler), crawler.frontier().stats());
    let rate = (fetched - before) as f64 / (now - then).max(REFRESH).as_secs_f64();
    let left = length(Duration::from_secs(stats.time_left.as_secs()));
    format!(
        "{} done, {} queued, {rate:.1}/s, {} | hosts: {} waiting, {} paused | {left} left at least",
        stats.urls.done,
        stats.urls.queued,
        HumanBytes(crawler.bytes_received()),
        stats.waiting,
        stats.paused
    )
}

pub(super) async fn show(crawler: Crawler) {
    match ProgressStyle::with_template("{spinner} {wide_msg}") {
        Ok(style) if io::stderr().is_terminal() => draw(&crawler, style).await,
        _ => print_each_minute(&crawler).await,
    }
}

async fn print_each_minute(crawler: &Crawler) {
    loop {
        let earlier = count(crawler);
        sleep(BETWEEN_LINES).await;
        say(format_args!("progress: {}", describe(crawler, earlier)));
    }
}

async fn draw(crawler: &Crawler, style: ProgressStyle) {
    PROGRESS.set_style(style);
    PROGRESS.set_draw_target(ProgressDrawTarget::stderr());
    let mut history = VecDeque::new();
    loop {
        let latest = count(crawler);
        history.push_back(latest);
        history.drain(..history.len().saturating_sub(WINDOW));
        PROGRESS.set_message(describe(crawler, history.front().copied().unwrap_or(latest)));
        PROGRESS.tick();
        // Counting a million hosts that have all changed takes a while, so it gets no more than a fiftieth of the time.
        sleep(REFRESH.max(latest.0.elapsed() * 50)).await;
    }
}
