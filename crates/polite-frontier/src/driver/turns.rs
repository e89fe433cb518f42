//! Waiting for a turn at a host of this node.

use std::convert::Infallible;

use robots_policy::Timestamp;

use super::loading::Pin;
use super::shared::Shared;
use crate::error::Result;
use crate::format::key::Partition;
use crate::scheduler::lease_report::Report;
use crate::scheduler::reply::Reply;
use crate::scheduler::turns::question::{Answer, Question};
use crate::scheduler::turns::waiting::PlaceInLine;

/// A caller's place at its host. Dropping it gives that up, with any lease that has been granted meanwhile.
struct Waiting<'a> {
    shared: &'a Shared,
    place: PlaceInLine,
    is_answered: bool,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        if self.is_answered {
            return;
        }
        self.shared.update(|state, time| match self.place.answer.try_recv() {
            Ok(None) => state.scheduler.stop_waiting_for_turn(self.place.host, self.place.ticket, time.now),
            Ok(Some(Answer::Granted(grant))) if state.check_open().is_ok() => {
                state.scheduler.finish(grant.lease, "", Report::of(&Reply::unused()), time.now);
            }
            _ => {}
        });
    }
}

/// Whether this node can answer for the host of this name.
pub(crate) fn is_here(shared: &Shared, name: &str) -> bool {
    shared.lock().scheduler.ownership().may_serve(Partition::of(name))
}

/// `None` if the host is not this node's, or has stopped being so.
pub(crate) async fn ask(shared: &Shared, question: Question) -> Result<Option<Answer>> {
    let in_memory = Pin::with_host(shared, question.address.host()).await?;
    let joined = shared.update(|state, time| {
        state.check_open()?;
        Ok(state.scheduler.wait_for_turn(question, time.now))
    })?;
    // From here on, the host stays in memory because someone waits at it.
    drop(in_memory);
    let place = match joined {
        Some(Ok(place)) => place,
        Some(Err(rejection)) => return Ok(Some(Answer::Rejected(rejection))),
        None => return Ok(None),
    };
    let mut waiting = Waiting { shared, place, is_answered: false };
    let answer = (&mut waiting.place.answer).await.ok();
    waiting.is_answered = true;
    Ok(answer)
}

/// Has the waiting callers looked at whenever the passing of time alone may have changed something for them.
pub(super) async fn keep_time(shared: &Shared) -> Infallible {
    loop {
        let due = shared.lock().turns_due_at;
        tokio::select! {
            biased;
            () = shared.turn_timer.notified() => {}
            () = tokio::time::sleep_until(shared.clock.instant(due)), if due != Timestamp::MAX => {
                shared.update(|state, _| state.turns_due_at = Timestamp::MAX);
            }
        }
    }
}
