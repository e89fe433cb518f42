//! The pauses of one host, as they were logged.

use std::collections::VecDeque;

use polite_frontier::Hold;

use super::log::{LoggedPause, Micros, SECOND};

const LISTED: usize = 20;
const SHORTEST_EMBARGO: Micros = 3600 * SECOND;

#[derive(Clone, Copy)]
pub(super) struct Pause {
    pub(super) cause: Hold,
    pub(super) start: Micros,
    /// `None` if it lasts until robots.txt answers.
    pub(super) end: Option<Micros>,
}

/// An embargo is logged again with each retry, and its end may move, so it stays open until something ends it.
#[derive(Default)]
pub(super) struct Pauses {
    embargo: Option<Pause>,
    /// The newest of those that are closed, the oldest first, and how many there were.
    pub(super) newest: VecDeque<Pause>,
    pub(super) count: u64,
}

impl Pauses {
    /// Takes a pause that a request which ended at `time` has logged. Returns the pause that this closes.
    pub(super) fn take(&mut self, logged: &LoggedPause, time: Micros) -> Option<Pause> {
        let pause = Pause { cause: logged.cause, start: time, end: logged.until };
        if pause.cause != Hold::Embargo {
            return Some(pause);
        }
        if let Some(open) =
            self.embargo.as_mut().filter(|open| open.end.is_none_or(|end| end >= time) || pause.end.is_none())
        {
            open.end = pause.end;
            return None;
        }
        // One that ends as it begins only says that there is none.
        let begins = pause.end.is_none_or(|end| end > time + SHORTEST_EMBARGO);
        std::mem::replace(&mut self.embargo, begins.then_some(pause))
    }

    /// For when a page has been requested. The end of an embargo is not logged if another host's copy has brought it.
    pub(super) fn end_embargo(&mut self, time: Micros) -> Option<Pause> {
        let open = self.embargo.take()?;
        Some(Pause { end: Some(open.end.map_or(time, |end| end.min(time))), ..open })
    }

    /// For when the logs have ended.
    pub(super) fn take_running_embargo(&mut self) -> Option<Pause> {
        self.embargo.take()
    }

    pub(super) fn list(&mut self, pause: Pause) {
        if self.newest.len() == LISTED {
            self.newest.pop_front();
        }
        self.newest.push_back(pause);
        self.count += 1;
    }
}
