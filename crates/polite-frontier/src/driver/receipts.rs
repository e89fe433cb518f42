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

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(receipt: &mut Receipt) -> Option<Result<bool, ()>> {
        receipt.now_or_never().map(|saved| saved.map_err(drop))
    }

    #[test]
    fn a_receipt_resolves_with_its_own_commit_and_no_earlier_one() {
        let mut receipts = Receipts::default();
        let mut issued = [1, 1, 2].map(|commit| receipts.issue(commit));
        receipts.confirm_up_to(1);
        assert_eq!(issued.each_mut().map(outcome), [Some(Ok(true)), Some(Ok(true)), None]);
        receipts.fail_all(&Error::closed());
        assert_eq!(outcome(&mut issued[2]), Some(Err(())));
    }

    #[test]
    fn a_receipt_of_a_node_that_is_evicted_says_that_nothing_was_saved() {
        let mut receipt = Receipts::default().issue(1);
        assert_eq!(outcome(&mut receipt), Some(Ok(false)));
    }
}
