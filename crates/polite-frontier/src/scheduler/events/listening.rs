//! Handing notices to those who listen for them.

use std::task::Waker;

use robots_policy::Timestamp;

use crate::scheduler::Scheduler;
use crate::scheduler::host::notices;
use crate::scheduler::notices::notice::Notice;
use crate::scheduler::notices::queues::{NoticeFilter, SubscriberId};
use crate::scheduler::notices::saved::Sent;

impl Scheduler {
    pub(crate) fn subscribe(&mut self) -> SubscriberId {
        self.notices.subscribe()
    }

    pub(crate) fn unsubscribe(&mut self, id: SubscriberId) {
        self.notices.unsubscribe(id);
    }

    /// The oldest notice that this subscriber has not read. If there is none, `waker` is woken by the next.
    pub(crate) fn take_notice(&mut self, id: SubscriberId, waker: &Waker) -> Option<Notice> {
        self.notices.take(id, waker)
    }

    /// Gives a notice to the subscribers, and returns whether it is also one to be saved.
    pub(crate) fn post_notice(&mut self, notice: impl FnOnce() -> Notice) -> bool {
        self.notices.post_notice(notice)
    }

    pub(crate) fn save_notices_if(&mut self, filter: NoticeFilter) {
        self.notices.save_if(filter);
    }

    /// For when the streams of notices have come to their end.
    pub(crate) fn wake_listeners(&mut self) {
        self.notices.wake_all();
    }

    /// Hosts send their saved notices for as long as someone listens.
    pub(crate) fn listen_for_saved_notices(&mut self, now: Timestamp) {
        if self.notices.saved().subscribe() {
            self.set_sends_saved_notices(true);
            for id in self.hosts.ids(|host| host.queue().tally().notices > 0) {
                self.edit(id, now, notices::take_back);
            }
        }
    }

    pub(crate) fn stop_listening_for_saved_notices(&mut self) {
        if self.notices.saved().unsubscribe() {
            self.set_sends_saved_notices(false);
        }
    }

    fn set_sends_saved_notices(&mut self, sends: bool) {
        self.hosts.set_sends_saved_notices(sends);
        self.cold.reconsider(self.hosts.settings());
    }

    /// The oldest saved notice that has been sent and not read. If there is none, `waker` is woken by the next.
    pub(crate) fn take_saved_notice(&mut self, waker: &Waker) -> Option<Sent> {
        self.notices.saved().take(waker)
    }

    /// Drops a saved notice for good.
    pub(crate) fn acknowledge(&mut self, sent: &Sent, now: Timestamp) {
        if self.notices.saved().answer(sent)
            && let Some(id) = self.hosts.find(&sent.host)
        {
            let is_being_handed_over = !self.ownership.may_serve(self.hosts.get(id).partition());
            self.edit(id, now, |edit| notices::acknowledge(edit, is_being_handed_over));
        }
    }

    /// Stops waiting for a saved notice to be acknowledged. It comes again in a later stream or run.
    pub(crate) fn leave_unacknowledged(&mut self, sent: &Sent) {
        self.notices.saved().answer(sent);
    }
}
