//! Taking turns at this node's hosts on behalf of other nodes, and passing on the answers that this node gets.

use std::convert::Infallible;
use std::pin::pin;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use hashbrown::HashMap;
use robots_policy::Timestamp;
use tokio::sync::mpsc;
use tokio::time::{timeout, timeout_at};

use super::borrowing::ASK_EVERY;
use super::shared::{Shared, State};
use super::turns;
use crate::format::key::Partition;
use crate::scheduler::dispatch::leases::LeaseId;
use crate::scheduler::grant::{Grant, Target};
use crate::scheduler::lease_report::Report;
use crate::scheduler::reply::Reply;
use crate::scheduler::turns::letters::{Ask, LentLease, Letter, LoanAnswer, LoanId, LoanReply, Postmark};
use crate::scheduler::turns::question::{Answer, Question};
use crate::url::address::Address;

/// A borrower that has not asked again for this long no longer waits.
const SILENCE: Duration = ASK_EVERY.saturating_mul(3);
/// No lease has this number.
const NO_LEASE: LeaseId = 0;

pub(super) async fn run(shared: &Shared) -> Infallible {
    let mut stand_ins = FuturesUnordered::new();
    let mut mailboxes: HashMap<LoanId, mpsc::UnboundedSender<Letter>> = HashMap::new();
    loop {
        let letters = shared.lock().scheduler.take_letters();
        for letter in letters {
            match letter {
                Letter::Answer(id, answer) => {
                    shared.lock().borrowers.get(&id).map(|borrower| borrower.send_replace(Some(answer)));
                }
                Letter::Ask(id, _) | Letter::Renew(id, ..) | Letter::End(id, ..)
                    if mailboxes.contains_key(&id) =>
                {
                    let _ = mailboxes[&id].send(letter);
                }
                Letter::Ask(id, ask) => {
                    let (mailbox, letters) = mpsc::unbounded_channel();
                    mailboxes.insert(id, mailbox);
                    let stand_in = StandIn {
                        shared,
                        id,
                        letters,
                        postmark: ask.postmark,
                        received_at: shared.clock.now(),
                    };
                    stand_ins.push(stand_in.run(ask));
                }
                // The lease has expired, or the host's last owner has granted it.
                Letter::End(_, host, Some(reply)) => end_loan(shared, &host, NO_LEASE, Some(reply)),
                Letter::End(..) | Letter::Renew(..) => {}
            }
        }
        tokio::select! {
            biased;
            Some(id) = stand_ins.next() => drop(mailboxes.remove(&id)),
            () = shared.lender.notified() => {}
        }
    }
}

fn end_loan(shared: &Shared, host: &str, lease: LeaseId, reply: Option<LoanReply>) {
    let retry_after = reply.as_ref().and_then(|reply| reply.retry_after);
    let reply = reply.map_or_else(Reply::unused, LoanReply::into_reply);
    shared.update(|state, time| {
        if state.check_open().is_ok() {
            state.scheduler.end_loan(host, lease, time.now);
            state.scheduler.finish(lease, host, Report { retry_after, ..Report::of(&reply) }, time.now);
        }
    });
}

/// Waits at a host, and then holds its lease, for one borrower.
struct StandIn<'a> {
    shared: &'a Shared,
    id: LoanId,
    letters: mpsc::UnboundedReceiver<Letter>,
    /// Of the borrower's last letter, which came at `received_at` on our clock.
    postmark: Postmark,
    received_at: Timestamp,
}

impl StandIn<'_> {
    async fn run(mut self, ask: Ask) -> LoanId {
        match self.wait(ask).await {
            Some(Answer::Granted(grant)) => self.hold(&grant).await,
            Some(Answer::Done) => self.shared.update(|state, _| self.answer(state, LoanAnswer::Done)),
            Some(Answer::Rejected(why)) => {
                self.shared.update(|state, _| self.answer(state, LoanAnswer::Rejected(why)))
            }
            None => {}
        }
        self.id
    }

    fn note(&mut self, postmark: Postmark) {
        (self.postmark, self.received_at) = (postmark, self.shared.clock.now());
    }

    fn answer(&self, state: &mut State, answer: LoanAnswer) {
        if state.check_open().is_ok() {
            state.scheduler.send_letter(Partition(self.postmark.partition), &Letter::Answer(self.id, answer));
        }
    }

    /// `None` if the borrower has given up, or the host has left this node.
    async fn wait(&mut self, ask: Ask) -> Option<Answer> {
        let question = Question {
            address: Address::parse(&ask.url).ok()?,
            want: ask.want,
            since: self.received_at - ask.waited,
            deadline: self.received_at + ask.longest_wait,
            lease_time: ask.lease_time,
            waits_for_retries: ask.waits_for_retries,
        };
        let mut answer = pin!(turns::ask(self.shared, question));
        loop {
            tokio::select! {
                biased;
                letter = timeout(SILENCE, self.letters.recv()) => match letter {
                    Ok(Some(Letter::Ask(_, ask))) => self.note(ask.postmark),
                    _ => return None,
                },
                answer = &mut answer => return answer.ok()?,
            }
        }
    }

    /// Sends the lease after each letter, until the borrower ends it or it expires.
    async fn hold(&mut self, grant: &Grant) {
        while let Some(expiry) = self.shared.update(|state, time| self.lend(state, grant, time.now)) {
            match timeout_at(self.shared.clock.instant(expiry), self.letters.recv()).await {
                Ok(Some(Letter::Ask(_, ask))) => self.note(ask.postmark),
                Ok(Some(Letter::Renew(_, postmark, time))) => {
                    self.note(postmark);
                    self.shared.update(|state, now| state.scheduler.renew_lease(grant.lease, time, now.now));
                }
                Ok(Some(Letter::End(_, host, reply))) => {
                    return end_loan(self.shared, &host, grant.lease, reply);
                }
                _ => return self.shared.update(|state, time| state.scheduler.expire_leases(time.now)),
            }
        }
    }

    /// The loan and the letter that tells of it are saved in one commit.
    fn lend(&self, state: &mut State, grant: &Grant, now: Timestamp) -> Option<Timestamp> {
        state.check_open().ok()?;
        let expiry = state.scheduler.lend(grant.lease, now)?;
        let robots_urls = if let Target::Robots(urls) = &grant.target { urls.clone() } else { Vec::new() };
        // The letter was written before it came, so this errs on the early side, whatever the two clocks read.
        let valid_until = self.postmark.time + (expiry - self.received_at);
        let lease = LentLease { url: grant.url.clone(), robots_urls, delay: grant.delay, valid_until };
        self.answer(state, LoanAnswer::Granted(lease));
        Some(expiry)
    }
}
