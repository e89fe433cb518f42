//! Asking another node for a turn at one of its hosts.

use std::time::Duration;

use robots_policy::Timestamp;
use tokio::sync::watch;

use super::handle::Handle;
use super::shared::State;
use crate::clock::time_until;
use crate::error::Result;
use crate::format::key::Partition;
use crate::scheduler::turns::letters::{Ask, Letter, LoanAnswer, LoanId, LoanReply, Postmark};
use crate::scheduler::turns::question::Question;

/// A question is sent again this often until it has an answer.
pub(super) const ASK_EVERY: Duration = Duration::from_secs(2);

/// A question to another node, and then the lease that answers it. Dropping it withdraws either.
pub(crate) struct Loan {
    handle: Handle,
    id: LoanId,
    host: String,
    answers: watch::Receiver<Option<LoanAnswer>>,
    is_ended: bool,
}

/// `None` while this node has no partition to which an answer could go.
fn postmark(state: &State, time: Timestamp) -> Option<Postmark> {
    state.scheduler.ownership().held().next().map(|partition| Postmark { partition: partition.0, time })
}

impl Loan {
    pub(crate) fn new(handle: &Handle, host: &str) -> Self {
        let (id, (sender, answers)) = (fastrand::u64(..), watch::channel(None));
        handle.lock().borrowers.insert(id, sender);
        Self { handle: handle.clone(), id, host: host.to_owned(), answers, is_ended: false }
    }

    /// Sends the question once more, and waits a while. `None` if no answer has come by then.
    pub(crate) async fn ask(&mut self, question: &Question) -> Result<Option<LoanAnswer>> {
        self.handle.update(|state, time| {
            state.check_open()?;
            if let Some(postmark) = postmark(state, time.now) {
                let ask = Ask {
                    postmark,
                    url: question.address.url(),
                    want: question.want,
                    waited: time.now - question.since,
                    longest_wait: time_until(question.deadline, time.now),
                    lease_time: question.lease_time,
                    waits_for_retries: question.waits_for_retries,
                };
                self.send(state, &Letter::Ask(self.id, ask));
            }
            Ok(())
        })?;
        let _ = tokio::time::timeout(ASK_EVERY, self.answers.wait_for(Option::is_some)).await;
        Ok(self.answers.borrow().clone())
    }

    fn send(&self, state: &mut State, letter: &Letter) {
        state.scheduler.send_letter(Partition::of(&self.host), letter);
    }

    /// Until when the lease may be used, as far as the lender has answered.
    pub(crate) fn valid_until(&self) -> Timestamp {
        match &*self.answers.borrow() {
            Some(LoanAnswer::Granted(lease)) => lease.valid_until,
            _ => Timestamp::ZERO,
        }
    }

    /// The lease lasts longer only once the lender has answered.
    pub(crate) fn renew(&self, state: &mut State, time: Duration, now: Timestamp) {
        if let Some(postmark) = postmark(state, now) {
            self.send(state, &Letter::Renew(self.id, postmark, time));
        }
    }

    pub(crate) fn end(&mut self, state: &mut State, reply: Option<LoanReply>) {
        self.is_ended = true;
        state.borrowers.remove(&self.id);
        if state.check_open().is_ok() {
            self.send(state, &Letter::End(self.id, self.host.clone(), reply));
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        if !self.is_ended {
            self.handle.clone().update(|state, _| self.end(state, None));
        }
    }
}
