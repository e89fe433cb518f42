//! Telling callers when their changes are saved. All who wait for one commit share one signal.

use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::Shared;

use crate::error::{Error, Result};

type Signal = Shared<oneshot::Receiver<Result<()>>>;

/// Resolves when some changes are saved, or to `false` if the node is evicted from its cluster first.
#[must_use]
#[derive(Default)]
pub(crate) struct Receipt(Option<Signal>);

impl Future for Receipt {
    type Output = Result<bool>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Some(signal) = &mut self.0 else { return Poll::Ready(Ok(true)) };
        signal.poll_unpin(cx).map(|sent| sent.map_or(Ok(false), |saved| saved.map(|()| true)))
    }
}

struct Awaited {
    commit: u64,
    sender: oneshot::Sender<Result<()>>,
    signal: Signal,
}

/// The commits that someone waits for, the oldest first. Dropping it tells them that the node was evicted.
#[derive(Default)]
pub(super) struct Receipts(VecDeque<Awaited>);

impl Receipts {
    pub(super) fn issue(&mut self, commit: u64) -> Receipt {
        if self.0.back().is_none_or(|last| last.commit != commit) {
            let (sender, receiver) = oneshot::channel();
            self.0.push_back(Awaited { commit, sender, signal: receiver.shared() });
        }
        Receipt(self.0.back().map(|awaited| awaited.signal.clone()))
    }

    pub(super) fn confirm_up_to(&mut self, commit: u64) {
        while let Some(awaited) = self.0.pop_front_if(|awaited| awaited.commit <= commit) {
            let _ = awaited.sender.send(Ok(()));
        }
    }

    pub(super) fn fail_all(&mut self, error: &Error) {
        for awaited in self.0.drain(..) {
            let _ = awaited.sender.send(Err(error.clone()));
        }
    }
}
