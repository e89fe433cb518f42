//! The state that callers and the driver share, and who is woken when it changes.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};
use robots_policy::{Agent, Timestamp};
use tokio::sync::{Notify, oneshot};

use crate::address::Address;
use crate::clock::{Clock, Reading};
use crate::error::{Error, ErrorKind, Result};
use crate::scheduler::Scheduler;
use crate::store::Cluster;
use crate::{Explanation, Stats};

/// A jump of the wall clock this long is saved at once, so that a restart does not take it for time.
const JUMP: Duration = Duration::from_secs(1);
/// A forward leap of the wall clock this long may be a machine that slept, while its rules grew old.
const LEAP: Duration = Duration::from_mins(1);

pub(crate) struct Shared {
    state: Mutex<State>,
    pub(crate) clock: Clock,
    pub(crate) agent: Agent,
    pub(crate) cluster: Option<Arc<dyn Cluster>>,
    pub(super) keeper: Notify,
    pub(super) resolver: Notify,
}

pub(crate) struct State {
    pub(crate) scheduler: Scheduler,
    last_reading: Reading,
    pub(crate) notes: Vec<Arc<[u8]>>,
    pub(crate) is_sealed: bool,
    /// Calls to `add` that have more to add.
    pub(crate) adding: usize,
    /// A stream of leases has come to its end.
    pub(crate) is_drained: bool,
    pub(super) is_started: bool,
    /// Set by `close`: the figures at that moment.
    pub(crate) closing: Option<Stats>,
    /// Why the driver has stopped.
    pub(crate) stopped: Option<Error>,
    /// When another node next has work, as of this commit of ours. `None` on one machine.
    pub(super) others: Option<(u64, Timestamp)>,
    /// The cluster has mail or notes for us.
    pub(super) has_news: bool,
    pub(super) questions: Vec<(Address, oneshot::Sender<Result<Explanation>>)>,
    /// In order of the commit that each waits for.
    receipts: VecDeque<(u64, oneshot::Sender<Result<()>>)>,
    watchers: Vec<Waker>,
    pub(crate) notice_reader: Option<Waker>,
}

/// Resolves when some changes are saved, or to `false` if the node is evicted from its cluster first.
#[must_use]
pub(crate) struct Receipt(Option<oneshot::Receiver<Result<()>>>);

impl Future for Receipt {
    type Output = Result<bool>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let Some(receiver) = &mut self.0 else { return Poll::Ready(Ok(true)) };
        Pin::new(receiver).poll(cx).map(|sent| sent.map_or(Ok(false), |saved| saved.map(|()| true)))
    }
}

impl State {
    /// Fails once the frontier takes no more changes.
    pub(crate) fn check_open(&self) -> Result<()> {
        self.stopped.clone().or_else(|| self.closing.map(|_| Error::closed())).map_or(Ok(()), Err)
    }

    /// The error that stopped the driver, unless that was a plain close.
    pub(crate) fn failure(&self) -> Option<Error> {
        self.stopped.clone().filter(|error| error.kind() != ErrorKind::Closed || self.closing.is_none())
    }

    /// A receipt for all changes so far.
    pub(crate) fn receipt(&mut self) -> Receipt {
        let ticket = self.scheduler.journal.ticket();
        Receipt((self.scheduler.journal.committed < ticket).then(|| {
            let (sender, receiver) = oneshot::channel();
            self.receipts.push_back((ticket, sender));
            receiver
        }))
    }

    pub(super) fn committed(&mut self, now: Timestamp) {
        self.scheduler.committed(now);
        let committed = self.scheduler.journal.committed;
        while let Some((_, sender)) = self.receipts.pop_front_if(|(ticket, _)| *ticket <= committed) {
            let _ = sender.send(Ok(()));
        }
    }

    /// Drops all that an evicted node held. It goes on under the number `node`.
    pub(super) fn start_over(&mut self, node: u64) {
        self.scheduler.start_over(node);
        self.scheduler.custody.grant_until = Timestamp::ZERO;
        self.receipts.clear();
        self.others = Some((0, Timestamp::ZERO));
    }

    /// Whether nothing is left to wait for.
    pub(crate) fn is_finished(&self, now: Timestamp) -> bool {
        let horizon = now + self.scheduler.settings.max_wait;
        let is_far = |at: Timestamp| at > horizon || at == Timestamp::MAX;
        self.is_sealed
            && self.adding == 0
            && self.others.is_none_or(|(commit, at)| commit == self.scheduler.journal.committed && is_far(at))
            && is_far(self.scheduler.next_work(now, horizon))
    }

    /// Wakes the task at the next change.
    pub(crate) fn watch(&mut self, cx: &Context<'_>) {
        if !self.watchers.iter().any(|waker| waker.will_wake(cx.waker())) {
            self.watchers.push(cx.waker().clone());
        }
    }

    pub(crate) fn wake_watchers(&mut self) {
        self.watchers.drain(..).for_each(Waker::wake);
    }

    pub(super) fn has_chores(&self) -> bool {
        self.scheduler.journal.has_changes() || self.is_in_a_hurry()
    }

    /// Someone waits for the keeper who would gain nothing from a larger commit.
    pub(super) fn is_in_a_hurry(&self) -> bool {
        let (scheduler, journal) = (&self.scheduler, &self.scheduler.journal);
        let expects_no_more = scheduler.in_flight() == 0 && journal.has_its_company();
        journal.has_changes() && (journal.is_urgent || expects_no_more || journal.is_full())
            || scheduler.wants_reads()
            || self.has_news
            || self.closing.is_some()
            || !self.questions.is_empty()
    }
}

impl Shared {
    pub(super) fn new(
        scheduler: Scheduler,
        clock: Clock,
        notes: Vec<Arc<[u8]>>,
        cluster: Option<Arc<dyn Cluster>>,
    ) -> Self {
        let agent = scheduler.agent.clone();
        let state = State {
            scheduler,
            last_reading: clock.read(),
            notes,
            is_sealed: false,
            adding: 0,
            is_drained: false,
            is_started: false,
            closing: None,
            stopped: None,
            others: None,
            has_news: false,
            questions: Vec::new(),
            receipts: VecDeque::new(),
            watchers: Vec::new(),
            notice_reader: None,
        };
        Self {
            state: Mutex::new(state),
            clock,
            agent,
            cluster,
            keeper: Notify::new(),
            resolver: Notify::new(),
        }
    }

    /// For looking. Changes go through [`update`](Self::update).
    pub(crate) fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Runs `change` at the present time, and gives the driver whatever that leaves it to do.
    pub(crate) fn drive<T>(&self, change: impl FnOnce(&mut State, Reading) -> T) -> T {
        let state = &mut *self.state.lock();
        // Read under the lock, so that the scheduler never sees time go back.
        let time = self.clock.read();
        let (had_chores, was_in_a_hurry) = (state.has_chores(), state.is_in_a_hurry());
        let last = std::mem::replace(&mut state.last_reading, time);
        let (expected, journal) = (last.advanced_to(time.now).wall, &mut state.scheduler.journal);
        journal.wants_header |= (time.wall - expected).max(expected - time.wall) > JUMP;
        if time.wall - expected > LEAP {
            state.scheduler.distrust_rules(time.now);
        }
        let result = change(state, time);
        if !had_chores && state.has_chores() || !was_in_a_hurry && state.is_in_a_hurry() {
            self.keeper.notify_one();
        }
        if state.scheduler.wants_addresses() {
            self.resolver.notify_one();
        }
        let has_notices = state.scheduler.notices.as_ref().is_some_and(|notices| !notices.is_empty());
        if let Some(reader) =
            state.notice_reader.take_if(|_| has_notices || state.is_drained || state.stopped.is_some())
        {
            reader.wake();
        }
        result
    }

    /// As [`drive`](Self::drive), for a change that a stream of leases must see.
    pub(crate) fn update<T>(&self, change: impl FnOnce(&mut State, Reading) -> T) -> T {
        self.drive(|state, time| {
            state.wake_watchers();
            change(state, time)
        })
    }

    /// Makes a change that may safely be made twice, and waits until it is saved.
    pub(crate) async fn save(&self, change: impl Fn(&mut State, Reading)) -> Result<()> {
        loop {
            let receipt = self.update(|state, time| {
                state.check_open()?;
                change(state, time);
                Ok(state.receipt())
            })?;
            if receipt.await? {
                return Ok(());
            }
        }
    }

    pub(crate) async fn wait_for<T>(&self, found: impl Fn(&State) -> Option<T>) -> T {
        std::future::poll_fn(|cx| {
            let mut state = self.lock();
            found(&state).map_or_else(
                || {
                    state.watch(cx);
                    Poll::Pending
                },
                Poll::Ready,
            )
        })
        .await
    }

    /// Resolves once the crawl's hosts are loaded and the start is on record.
    pub(crate) async fn started(&self) -> Result<()> {
        self.wait_for(|state| (state.is_started || state.stopped.is_some()).then_some(())).await;
        self.save(|_, _| {}).await
    }

    pub(crate) fn begin_closing(&self) {
        self.update(|state, time| {
            state.closing.get_or_insert_with(|| state.scheduler.stats(time.now));
        });
    }

    /// Fails everyone who waits, now or later.
    pub(super) fn stop(&self, error: Error) {
        self.update(|state, _| {
            let error = state.stopped.get_or_insert(error);
            state.receipts.drain(..).for_each(|(_, sender)| drop(sender.send(Err(error.clone()))));
            state.questions.clear();
        });
    }
}
