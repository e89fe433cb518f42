//! The frontier as a stage of a pipeline: URLs in, leases and notices out.

use std::collections::VecDeque;
use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures::future::BoxFuture;
use futures::{FutureExt, Sink, Stream};
use robots_policy::Timestamp;
use tokio::time::Sleep;

use crate::error::{Error, Result};
use crate::frontier::{ADDED_AT_ONCE, Adding};
use crate::scheduler::Next;
use crate::{Added, Frontier, Lease, Notice, Request};

/// The stream of [`Frontier::leases`]. Polling it is cancel-safe: no lease is granted until it is returned.
#[derive(Debug)]
#[must_use = "streams do nothing unless polled"]
pub struct Leases {
    frontier: Frontier,
    timer: Option<(Timestamp, Pin<Box<Sleep>>)>,
    has_ended: bool,
}

impl Leases {
    pub(crate) fn new(frontier: Frontier) -> Self {
        frontier.shared().lock().is_drained = false;
        Self { frontier, timer: None, has_ended: false }
    }

    fn wake_at(&mut self, at: Timestamp, cx: &mut Context<'_>) {
        let instant = || self.frontier.shared().clock.instant(at);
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
        let next = self.frontier.shared().drive(|state, time| {
            if state.check_open().is_err() || state.scheduler.settings.is_console {
                return state.failure().map(Err);
            }
            let next = state.scheduler.next(time.now);
            if !matches!(next, Next::Wait(_)) {
                // This stream may not be polled again soon, so any other must look at the timers.
                state.wake_watchers();
            } else if state.is_finished(time.now) {
                state.is_drained = true;
                state.wake_watchers();
                return None;
            } else {
                state.watch(cx);
            }
            Some(Ok(next))
        });
        let item = match next {
            Some(Ok(Next::Yield)) => {
                cx.waker().wake_by_ref();
                return Poll::Pending;
            }
            Some(Ok(Next::Wait(at))) => {
                self.wake_at(at, cx);
                return Poll::Pending;
            }
            Some(Ok(Next::Grant(grant))) => Some(Lease::new(&self.frontier, grant)),
            Some(Err(error)) => Some(Err(error)),
            None => None,
        };
        self.has_ended = !matches!(item, Some(Ok(_)));
        Poll::Ready(item)
    }
}

impl Drop for Leases {
    fn drop(&mut self) {
        self.frontier.shared().lock().wake_watchers();
    }
}

/// The stream of [`Frontier::notices`]. Polling it is cancel-safe.
#[derive(Debug)]
#[must_use = "streams do nothing unless polled"]
pub struct Notices(Frontier);

impl Notices {
    pub(crate) fn new(frontier: Frontier) -> Self {
        frontier.shared().lock().scheduler.notices.get_or_insert_with(VecDeque::new);
        Self(frontier)
    }
}

impl Stream for Notices {
    type Item = Notice;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Notice>> {
        let mut state = self.0.shared().lock();
        let notice = state.scheduler.notices.as_mut().and_then(VecDeque::pop_front);
        if notice.is_some() || state.is_drained || state.stopped.is_some() {
            return Poll::Ready(notice);
        }
        state.notice_reader = Some(cx.waker().clone());
        Poll::Pending
    }
}

impl Drop for Notices {
    fn drop(&mut self) {
        self.0.shared().lock().scheduler.notices = None;
    }
}

/// The sink of [`Frontier::intake`].
///
/// URLs are saved once it is flushed, as `forward` and `send` do whenever their input pauses. Those that
/// are duplicates or refused come out of [`Frontier::notices`].
#[must_use = "sinks do nothing unless polled"]
pub struct Intake {
    frontier: Frontier,
    buffer: Option<(Vec<Request>, Adding)>,
    saving: Option<BoxFuture<'static, Result<Added>>>,
}

impl fmt::Debug for Intake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Intake").finish_non_exhaustive()
    }
}

impl Intake {
    pub(crate) fn new(frontier: Frontier) -> Self {
        Self { frontier, buffer: None, saving: None }
    }

    fn poll_saved(&mut self, cx: &mut Context<'_>) -> Poll<Result<()>> {
        loop {
            if let Some(saving) = &mut self.saving {
                let saved = ready!(saving.poll_unpin(cx));
                self.saving = None;
                saved?;
            }
            let Some((requests, adding)) = self.buffer.take() else { return Poll::Ready(Ok(())) };
            let frontier = self.frontier.clone();
            self.saving = Some(async move { frontier.add(requests).await.inspect(|_| drop(adding)) }.boxed());
        }
    }
}

impl Sink<Request> for Intake {
    type Error = Error;

    fn poll_ready(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let has_room = self.buffer.as_ref().is_none_or(|(requests, _)| requests.len() < 8 * ADDED_AT_ONCE);
        if has_room { Poll::Ready(Ok(())) } else { self.poll_saved(cx) }
    }

    fn start_send(mut self: Pin<&mut Self>, request: Request) -> Result<()> {
        let Self { frontier, buffer, .. } = &mut *self;
        buffer.get_or_insert_with(|| (Vec::new(), Adding::new(frontier))).0.push(request);
        Ok(())
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.poll_saved(cx)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        self.poll_saved(cx).map_ok(|()| self.frontier.seal())
    }
}
