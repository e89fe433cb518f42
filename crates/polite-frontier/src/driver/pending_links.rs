//! The links of pages that have too many to take in under one hold of the lock.
//!
//! The writer takes them in, a part at a time, and cuts no commit while any are left. So they are still saved with their
//! page or not at all.

use std::collections::VecDeque;

use crate::clock::Reading;
use crate::scheduler::Scheduler;

/// About a millisecond's work. Few pages have more.
const LINKS_AT_ONCE: usize = 2048;

/// No lease is granted while so many pages wait, so that the writer catches up.
const MOST_PAGES: usize = 4;

/// Takes in the next part of one page's links, and returns whether any are left.
pub(crate) type TakePart = Box<dyn FnMut(&mut Scheduler, Reading) -> bool + Send>;

pub(crate) struct PendingLinks {
    pages: VecDeque<TakePart>,
    links_of_a_part: usize,
}

impl Default for PendingLinks {
    fn default() -> Self {
        Self::in_parts_of(LINKS_AT_ONCE)
    }
}

impl PendingLinks {
    pub(crate) fn in_parts_of(links: usize) -> Self {
        Self { pages: VecDeque::new(), links_of_a_part: links }
    }

    pub(crate) fn links_of_a_part(&self) -> usize {
        self.links_of_a_part
    }

    pub(crate) fn push(&mut self, links: TakePart) {
        self.pages.push_back(links);
    }

    pub(crate) fn is_full(&self) -> bool {
        self.pages.len() >= MOST_PAGES
    }

    pub(super) fn is_empty(&self) -> bool {
        self.pages.is_empty()
    }

    /// For when their pages will not be saved.
    pub(super) fn clear(&mut self) {
        self.pages.clear();
    }

    /// Returns whether there was a part to take.
    pub(super) fn take_part(&mut self, scheduler: &mut Scheduler, time: Reading) -> bool {
        let had_any = !self.is_empty();
        self.pages.pop_front_if(|take_part| !take_part(scheduler, time));
        had_any
    }
}
