//! The notices that wait for each stream of them.

use std::collections::{BTreeMap, VecDeque};
use std::task::Waker;

use crate::notice::Notice;
use crate::saved_notice_queue::SavedNoticeQueue;

pub(crate) type SubscriberId = u64;

#[derive(Default)]
struct Subscriber {
    unread: VecDeque<Notice>,
    waker: Option<Waker>,
}

/// Every subscriber gets every notice that is posted while it is subscribed.
#[derive(Default)]
pub(crate) struct NoticeQueues {
    subscribers: BTreeMap<SubscriberId, Subscriber>,
    last_id: SubscriberId,
    saved: SavedNoticeQueue,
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

    /// The notice is made only if someone listens.
    pub(crate) fn post(&mut self, notice: impl Fn() -> Notice) {
        for subscriber in self.subscribers.values_mut() {
            subscriber.unread.push_back(notice());
            subscriber.waker.take().into_iter().for_each(Waker::wake);
        }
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
