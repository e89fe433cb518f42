//! Passing the crates' warnings on to Python's `logging`.

use std::fmt::{Debug, Write};
use std::task::Waker;

use futures::task::AtomicWaker;
use parking_lot::Mutex;
use pyo3::prelude::*;
use tracing::field::Field;
use tracing::level_filters::LevelFilter;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Level, Metadata, Subscriber};

/// Lines wait for Python's next call. Past this many, further ones are only counted.
const MOST_WAITING: usize = 10_000;
const OUR_CRATES: [&str; 3] = ["polite_frontier", "polite_crawler", "frontier_python"];

/// The levels of `logging`.
const INFO: u8 = 20;
const WARNING: u8 = 30;
const ERROR: u8 = 40;

#[derive(Default)]
struct Waiting {
    lines: Vec<(u8, String)>,
    left_out: u64,
}

static WAITING: Mutex<Waiting> = Mutex::new(Waiting { lines: Vec::new(), left_out: 0 });
static READER: AtomicWaker = AtomicWaker::new();

fn push(level: u8, line: String) {
    let mut waiting = WAITING.lock();
    if waiting.lines.len() < MOST_WAITING {
        waiting.lines.push((level, line));
    } else {
        waiting.left_out += 1;
    }
    drop(waiting);
    READER.wake();
}

/// Both hooks belong to this library alone, and reach no other extension in the process.
pub(crate) fn start() {
    let _ = tracing::subscriber::set_global_default(Collector);
    std::panic::set_hook(Box::new(|panic| push(ERROR, panic.to_string())));
}

/// Has the next line wake an event loop, so that it is logged even while every call waits.
pub(crate) fn wake_at_next(waker: &Waker) {
    READER.register(waker);
}

/// Logs the lines that wait.
pub(crate) fn hand_over(py: Python<'_>) -> PyResult<()> {
    let Waiting { mut lines, left_out } = std::mem::take(&mut *WAITING.lock());
    if lines.is_empty() {
        return Ok(());
    }
    if left_out > 0 {
        lines.push((WARNING, format!("{left_out} more lines were left out of the log")));
    }
    let logger = py.import("logging")?.call_method1("getLogger", ("polite_frontier",))?;
    lines.into_iter().try_for_each(|(level, line)| logger.call_method1("log", (level, "%s", line)).map(drop))
}

/// It takes events and no spans.
struct Collector;

impl Subscriber for Collector {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && OUR_CRATES.iter().any(|name| metadata.target().starts_with(name))
    }

    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::INFO)
    }

    fn event(&self, event: &Event<'_>) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(line, "{value:?}"),
                name => write!(line, " {name}={value:?}"),
            };
        });
        let level = match *event.metadata().level() {
            Level::ERROR => ERROR,
            Level::WARN => WARNING,
            _ => INFO,
        };
        push(level, line);
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
