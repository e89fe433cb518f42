//! What comes out of the frontier: leases and notices.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures::{FutureExt, Stream};
use robots_policy::Timestamp;
use tokio::time::Sleep;

use super::lease::Lease;
use crate::driver::handle::Handle;
use crate::driver::shared::State;
use crate::error::Result;
use crate::scheduler::grant::{Grant, Served};
use crate::scheduler::notices::notice::Notice;
use crate::scheduler::notices::queues::SubscriberId;

/// The stream of [`Frontier::leases`](crate::Frontier::leases). Polling it is cancel-safe: no lease is granted
/// until it is returned.
#[derive(Debug)]
#[must_use = "streams do nothing unless polled"]
pub struct Leases {
    handle: Handle,
    timer: Option<(Timestamp, Pin<Box<Sleep>>)>,
    has_ended: bool,
}

enum Next {
    /// With a time until which it is valid at least.
    Grant(Grant, Timestamp),
    Yield,
    /// Nothing, until this time or the next event.
    Wait(Timestamp),
    End(Result<()>),
}

fn next(state: &mut State, now: Timestamp, cx: &Context<'_>) -> Next {
    if state.check_open().is_err() || state.scheduler.settings().is_console {
        return Next::End(state.failure().map_or(Ok(()), Err));
    }
    if state.is_winding_down(now) {
        return wind_down(state, now, cx);
    }
    if state.pending_links.is_full() {
        state.watch(cx);
        return Next::Wait(Timestamp::MAX);
    }
    let next = match state.scheduler.serve(now) {
        Served::Grant(grant) => Next::Grant(grant, state.scheduler.earliest_end_of_a_new_lease(now)),
        Served::Yield => Next::Yield,
        Served::Nobody if state.is_winding_down(now) => return wind_down(state, now, cx),
        Served::Nobody => {
            state.watch(cx);
            return Next::Wait(state.scheduler.next_deadline(now));
        }
    };
    // This stream may not be polled again soon, so any other must look at the timers.
    state.wake_watchers();
    next
}

/// Nothing is left that the crawl stays alive for. It ends once its leases are back and all is saved.
fn wind_down(state: &mut State, now: Timestamp, cx: &Context<'_>) -> Next {
    state.scheduler.expire_leases(now);
    state.scheduler.recall_leases();
    if state.is_at_rest() {
        state.mark_drained();
        return Next::End(Ok(()));
    }
    state.watch(cx);
    Next::Wait(state.scheduler.next_expiry())
}

impl Leases {
    pub(crate) fn new(handle: Handle) -> Self {
        handle.lock().is_drained = false;
        Self { handle, timer: None, has_ended: false }
    }

    fn wake_at(&mut self, at: Timestamp, cx: &mut Context<'_>) {
        let instant = || self.handle.clock.instant(at);
        let (set_for, sleep) =
            self.timer.get_or_insert_with(|| (at, Box::pin(tokio::time::sleep_until(instant()))));
        if std::mem::replace(set_for, at) != at || sleep.is_elapsed() {
            sleep.as_mut().reset(instant());
        }
        if sleep.poll_unpin(cx).is_ready() {
            cx.waker().wake_by_ref();
        }
    }
}

impl Stream for Leases {
    type Item = Result<Lease>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if self.has_ended {
            return Poll::Ready(None);
        }
        let item = match self.handle.drive(|state, time| next(state, time.now, cx)) {
            Next::Yield => {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            Next::Wait(at) => {
                self.wake_at(at, cx);
                return Poll::Pending;
            }
            Next::Grant(grant, safe_until) => Some(Lease::new(&self.handle, grant, safe_until)),
            Next::End(ended) => ended.err().map(Err),
        };
        self.has_ended = !matches!(item, Some(Ok(_)));
        Poll::Ready(item)
    }
}

impl Drop for Leases {
    fn drop(&mut self) {
        self.handle.lock().wake_watchers();
    }
}

/// The stream of [`Frontier::notices`](crate::Frontier::notices). Polling it is cancel-safe.
#[derive(Debug)]
#[must_use = "streams do nothing unless polled"]
pub struct Notices {
    handle: Handle,
    id: SubscriberId,
}

impl Notices {
    pub(crate) fn new(handle: Handle) -> Self {
        let id = handle.lock().scheduler.subscribe();
        Self { handle, id }
    }
}

impl Stream for Notices {
    type Item = Notice;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Notice>> {
        let mut state = self.handle.lock();
        let notice = state.scheduler.take_notice(self.id, cx.waker());
        if notice.is_some() || state.is_drained || state.is_stopped() {
            Poll::Ready(notice)
        } else {
            Poll::Pending
        }
    }
}

impl Drop for Notices {
    fn drop(&mut self) {
        self.handle.lock().scheduler.unsubscribe(self.id);
    }
}
