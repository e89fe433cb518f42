//! The notices that wait for each stream of them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;

use super::notice::{Notice, Reason};
use super::saved::SavedNoticeQueue;

pub(crate) type SubscriberId = u64;
/// The caller's rule for which notices of untracked URLs are saved.
pub(crate) type NoticeFilter = Box<dyn Fn(&Notice) -> bool + Send>;

#[derive(Default)]
struct Subscriber {
    unread: VecDeque<Notice>,
    waker: Option<Waker>,
}

impl Subscriber {
    fn give(&mut self, notices: impl IntoIterator<Item = Notice>) {
        self.unread.extend(notices);
        self.waker.take().into_iter().for_each(Waker::wake);
    }
}

/// Every subscriber gets every notice that is posted while it is subscribed.
#[derive(Default)]
pub(crate) struct NoticeQueues {
    subscribers: BTreeMap<SubscriberId, Subscriber>,
    last_id: SubscriberId,
    saved: SavedNoticeQueue,
    /// Its forks share it.
    filter: Arc<Mutex<Option<NoticeFilter>>>,
}

impl NoticeQueues {
    pub(crate) fn saved(&mut self) -> &mut SavedNoticeQueue {
        &mut self.saved
    }

    pub(crate) fn awaits_acknowledgement(&self) -> bool {
        self.saved.is_busy()
    }

    pub(crate) fn subscribe(&mut self) -> SubscriberId {
        self.last_id += 1;
        self.subscribers.insert(self.last_id, Subscriber::default());
        self.last_id
    }

    pub(crate) fn unsubscribe(&mut self, id: SubscriberId) {
        self.subscribers.remove(&id);
    }

    pub(crate) fn save_if(&mut self, filter: NoticeFilter) {
        *self.filter.lock() = Some(filter);
    }

    /// Gives `fork` the same filter and subscribers. They hear nothing of its notices until it is [joined](Self::join).
    pub(crate) fn share_listeners_with(&self, fork: &mut Self) {
        fork.filter = self.filter.clone();
        self.subscribers.keys().for_each(|&id| _ = fork.subscribers.entry(id).or_default());
    }

    pub(crate) fn join(&mut self, fork: Self) {
        for (id, theirs) in fork.subscribers {
            if let Some(subscriber) = self.subscribers.get_mut(&id) {
                subscriber.give(theirs.unread);
            }
        }
    }

    /// Gives a notice to every subscriber, and returns whether it is also one to be saved. It is made only if
    /// someone has asked for notices.
    pub(crate) fn post_notice(&mut self, notice: impl FnOnce() -> Notice) -> bool {
        let filter = self.filter.lock();
        if self.subscribers.is_empty() && filter.is_none() {
            return false;
        }
        let notice = notice();
        self.subscribers.values_mut().for_each(|subscriber| subscriber.give([notice.clone()]));
        notice.reason != Reason::Duplicate && filter.as_ref().is_some_and(|filter| filter(&notice))
    }

    /// The oldest unread notice. If there is none, `waker` is woken by the next.
    pub(crate) fn take(&mut self, id: SubscriberId, waker: &Waker) -> Option<Notice> {
        let subscriber = self.subscribers.get_mut(&id)?;
        if subscriber.unread.is_empty() {
            subscriber.waker = Some(waker.clone());
        }
        subscriber.unread.pop_front()
    }

    /// For when the streams have come to their end.
    pub(crate) fn wake_all(&mut self) {
        self.saved.wake_all();
        self.subscribers.values_mut().filter_map(|subscriber| subscriber.waker.take()).for_each(Waker::wake);
    }
}
