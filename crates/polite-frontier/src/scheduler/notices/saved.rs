//! The saved notices that have been sent out, at most one for each host.

use std::collections::VecDeque;
use std::task::Waker;

use hashbrown::HashMap;

use super::notice::Notice;

/// A saved notice on its way to the caller.
#[derive(Debug)]
pub(crate) struct Sent {
    pub(crate) notice: Notice,
    pub(crate) duplicate_of: Option<String>,
    pub(crate) host: Box<str>,
    pub(crate) number: u64,
}

#[derive(Default)]
pub(crate) struct SavedNoticeQueue {
    listeners: usize,
    unread: VecDeque<Sent>,
    /// By host, the number of the notice that is out. Only that one can be acknowledged.
    unanswered: HashMap<Box<str>, u64>,
    last_number: u64,
    wakers: Vec<Waker>,
}

impl SavedNoticeQueue {
    /// Returns whether it is the only listener. What was out before can then no longer be acknowledged.
    pub(crate) fn subscribe(&mut self) -> bool {
        self.listeners += 1;
        if self.listeners == 1 {
            self.unanswered.clear();
        }
        self.listeners == 1
    }

    /// Returns whether it was the last listener.
    pub(crate) fn unsubscribe(&mut self) -> bool {
        self.listeners -= 1;
        if self.listeners == 0 {
            self.unread.clear();
        }
        self.listeners == 0
    }

    pub(crate) fn send(&mut self, host: &str, notice: Notice, duplicate_of: Option<String>) {
        self.last_number += 1;
        self.unanswered.insert(host.into(), self.last_number);
        self.unread.push_back(Sent { notice, duplicate_of, host: host.into(), number: self.last_number });
        self.wake_all();
    }

    /// The oldest unread notice. If there is none, `waker` is woken by the next.
    pub(crate) fn take(&mut self, waker: &Waker) -> Option<Sent> {
        if self.unread.is_empty() && !self.wakers.iter().any(|other| other.will_wake(waker)) {
            self.wakers.push(waker.clone());
        }
        self.unread.pop_front()
    }

    /// Ends the wait for a notice, and returns whether it was still the one that its host had out.
    pub(crate) fn answer(&mut self, sent: &Sent) -> bool {
        let is_current = self.unanswered.get(&sent.host) == Some(&sent.number);
        if is_current {
            self.unanswered.remove(&sent.host);
        }
        is_current
    }

    /// Whether a listener has yet to deal with a notice, after which its host may send another.
    pub(crate) fn is_busy(&self) -> bool {
        self.listeners > 0 && !self.unanswered.is_empty()
    }

    /// The hosts whose notices a listener is dealing with.
    pub(crate) fn hosts_with_a_notice_out(&self) -> impl Iterator<Item = &str> {
        self.unanswered.keys().map(|host| &**host).filter(|_| self.listeners > 0)
    }

    pub(crate) fn wake_all(&mut self) {
        self.wakers.drain(..).for_each(Waker::wake);
    }
}
