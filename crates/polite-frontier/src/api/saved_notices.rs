//! Notices that are kept with the crawl until the caller has dealt with them.

use std::pin::Pin;
use std::task::{Context, Poll};

use futures::Stream;

use super::saving::Saving;
use crate::driver::handle::Handle;
use crate::error::Result;
use crate::scheduler::notices::notice::Notice;
use crate::scheduler::notices::saved::Sent;

/// The stream of [`Frontier::saved_notices`](crate::Frontier::saved_notices). Polling it is cancel-safe.
#[derive(Debug)]
#[must_use = "streams do nothing unless polled"]
pub struct SavedNotices(Handle);

/// A [`Notice`] that comes again, in a later stream or run, unless it is acknowledged.
#[derive(Debug)]
#[must_use = "its host sends no other until it is acknowledged"]
pub struct SavedNotice {
    handle: Handle,
    sent: Sent,
    is_acknowledged: bool,
}

impl SavedNotices {
    pub(crate) fn new(handle: Handle) -> Self {
        handle.update(|state, time| state.scheduler.listen_for_saved_notices(time.now));
        Self(handle)
    }
}

impl Stream for SavedNotices {
    type Item = SavedNotice;

    fn poll_next(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<SavedNotice>> {
        let mut state = self.0.lock();
        match state.scheduler.take_saved_notice(cx.waker()) {
            Some(sent) => {
                Poll::Ready(Some(SavedNotice { handle: self.0.clone(), sent, is_acknowledged: false }))
            }
            None if state.is_drained || state.is_stopped() => Poll::Ready(None),
            None => Poll::Pending,
        }
    }
}

impl Drop for SavedNotices {
    fn drop(&mut self) {
        self.0.update(|state, _| state.scheduler.stop_listening_for_saved_notices());
    }
}

impl SavedNotice {
    /// Which URL will not be fetched, and why.
    pub fn notice(&self) -> &Notice {
        &self.sent.notice
    }

    /// For a duplicate, or the same page by `Clean-param`, the URL that stands for it.
    pub fn duplicate_of(&self) -> Option<&str> {
        self.sent.duplicate_of.as_deref()
    }

    /// Says that you have stored it. That takes effect at the call, and the future resolves once it is saved.
    pub fn acknowledge(mut self) -> impl Future<Output = Result<()>> + Send {
        self.is_acknowledged = true;
        let receipt = self.handle.update(|state, time| {
            state.check_open()?;
            state.scheduler.acknowledge(&self.sent, time.now);
            Ok(state.receipt())
        });
        Saving::new(receipt, &self.handle)
    }
}

impl Drop for SavedNotice {
    fn drop(&mut self) {
        if !self.is_acknowledged {
            self.handle.update(|state, _| state.scheduler.leave_unacknowledged(&self.sent));
        }
    }
}
