//! The state that callers and the driver share, and who is woken when it changes.

use std::sync::{Arc, Weak};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use hashbrown::HashMap;
use parking_lot::{Mutex, MutexGuard, RwLock};
use robots_policy::{Agent, Rules, Timestamp};
use tokio::sync::{Notify, watch};

use super::notes::Notes;
use super::outputs::Outputs;
use super::pending_links::PendingLinks;
use super::receipts::{Receipt, Receipts};
use crate::clock::{Clock, Reading};
use crate::error::{Error, Result};
use crate::format::current::Digest;
use crate::scheduler::Scheduler;
use crate::scheduler::report::Stats;
use crate::scheduler::turns::letters::{LoanAnswer, LoanId};
use crate::store::cluster::Cluster;
use crate::store::interface::Store;
use crate::url::redirect::KnownRedirects;

/// A jump of the wall clock this long is saved at once, so that a restart does not take it for time.
const JUMP: Duration = Duration::from_secs(1);
/// A forward leap of the wall clock this long may be a machine that slept, while its rules grew old.
const LEAP: Duration = Duration::from_mins(1);

/// A shorter file is compiled in a few microseconds.
const LONG_ROBOTS_TXT: usize = 2048;

/// Where the crawl is kept.
pub(super) enum Storage {
    /// Only the driver keeps the store open, so that a frontier that has failed lets go of it.
    Alone(Weak<dyn Store>),
    Cluster(Arc<dyn Cluster>),
}

pub(crate) struct Shared {
    state: Mutex<State>,
    pub(crate) clock: Clock,
    pub(crate) agent: Agent,
    #[cfg(feature = "signing")]
    pub(crate) signer: std::sync::OnceLock<crate::signing::Signer>,
    /// Apart from the state, since a crawler looks for new ones at every page.
    pub(crate) notes: RwLock<Notes>,
    pub(crate) outputs: Outputs,
    pub(super) storage: Storage,
    pub(super) writer: Notify,
    pub(super) resolver: Notify,
    pub(super) loader: Notify,
    pub(super) turn_timer: Notify,
    pub(super) lender: Notify,
}

pub(crate) struct State {
    pub(crate) scheduler: Scheduler,
    last_reading: Reading,
    pub(crate) redirects: KnownRedirects,
    pub(crate) pending_links: PendingLinks,
    is_sealed: bool,
    /// Calls to `add` that have more to add.
    pub(crate) adding: usize,
    /// A stream of leases has come to its end.
    pub(crate) is_drained: bool,
    pub(super) is_started: bool,
    /// Set by `close`: the figures at that moment.
    pub(super) closing: Option<Stats>,
    /// How the driver has stopped: by a close that saved everything, or by an error.
    stopped: Option<Result<()>>,
    /// When another node next has work, as of this commit of ours. `None` on one machine.
    pub(super) others: Option<(u64, Timestamp)>,
    /// The cluster has messages or notes for us.
    pub(super) has_news: bool,
    /// When the callers who wait for turns are next looked at, if nothing happens before.
    pub(super) turns_due_at: Timestamp,
    /// Where the answers go to what this node has asked of others.
    pub(super) borrowers: HashMap<LoanId, watch::Sender<Option<LoanAnswer>>>,
    receipts: Receipts,
    watchers: Vec<Waker>,
    /// Every part's invariants are checked after every step.
    #[cfg(test)]
    pub(crate) checks_invariants: bool,
}

impl State {
    pub(crate) fn is_stopped(&self) -> bool {
        self.stopped.is_some()
    }

    /// The error that stopped the driver, if one has.
    pub(crate) fn failure(&self) -> Option<Error> {
        self.stopped.clone()?.err()
    }

    /// Fails once the frontier takes no more changes.
    pub(crate) fn check_open(&self) -> Result<()> {
        if self.is_stopped() || self.closing.is_some() {
            return Err(self.failure().unwrap_or_else(Error::closed));
        }
        Ok(())
    }

    /// A receipt for all changes so far.
    pub(crate) fn receipt(&mut self) -> Receipt {
        self.scheduler
            .journal()
            .pending_commit()
            .map(|commit| self.receipts.issue(commit))
            .unwrap_or_default()
    }

    pub(super) fn committed(&mut self, now: Timestamp) {
        self.scheduler.committed(now);
        self.receipts.confirm_up_to(self.scheduler.journal().committed());
    }

    /// Drops all that an evicted node held. It goes on under the number `node`.
    pub(super) fn start_over(&mut self, node: u64) {
        self.scheduler.start_over(node);
        self.pending_links.clear();
        self.receipts = Receipts::default();
        self.others = Some((0, Timestamp::ZERO));
    }

    /// Whether no more input will come, and nothing is left that the crawl stays alive for.
    pub(crate) fn is_winding_down(&self, now: Timestamp) -> bool {
        let is_far = |at: Timestamp| at == Timestamp::MAX || at > now + self.scheduler.settings().max_wait;
        self.is_sealed
            && self.adding == 0
            && self.pending_links.is_empty()
            && self.others.is_none_or(|(_, next_work)| is_far(next_work))
            && is_far(self.scheduler.next_awaited_work(now))
    }

    /// Whether nothing is leased or unsaved, and the cluster has answered since the last commit.
    pub(crate) fn is_at_rest(&self) -> bool {
        let journal = self.scheduler.journal();
        self.scheduler.leases().len() == 0
            && journal.pending_commit().is_none()
            && self.others.is_none_or(|(as_of_commit, _)| as_of_commit == journal.committed())
    }

    pub(crate) fn mark_drained(&mut self) {
        self.is_drained = true;
        self.wake_watchers();
        self.scheduler.wake_listeners();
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

    pub(super) fn has_work_for_writer(&self) -> bool {
        self.scheduler.journal().has_changes() || self.is_in_a_hurry()
    }

    /// Someone waits for the writer who would gain nothing from a larger commit.
    pub(super) fn is_in_a_hurry(&self) -> bool {
        self.scheduler.journal().should_cut(self.scheduler.leases().len() > 0)
            || self.scheduler.wants_reads()
            || self.has_news
            || !self.pending_links.is_empty()
            || self.closing.is_some()
    }

    /// Notices a jump of the wall clock since the last reading.
    fn watch_the_clock(&mut self, time: Reading) {
        let expected = std::mem::replace(&mut self.last_reading, time).advanced_to(time.now).wall;
        if time.wall > expected + JUMP || time.wall + JUMP < expected {
            self.scheduler.request_commit();
        }
        if time.wall > expected + LEAP {
            self.scheduler.distrust_rules(time.now);
        }
    }
}

impl Shared {
    pub(super) fn new(mut scheduler: Scheduler, clock: Clock, notes: Notes, storage: Storage) -> Self {
        scheduler.count_notes(notes.size());
        let agent = scheduler.agent().clone();
        let state = State {
            scheduler,
            last_reading: clock.read(),
            redirects: KnownRedirects::default(),
            pending_links: PendingLinks::default(),
            is_sealed: false,
            adding: 0,
            is_drained: false,
            is_started: false,
            closing: None,
            stopped: None,
            others: None,
            has_news: false,
            turns_due_at: Timestamp::MAX,
            borrowers: HashMap::new(),
            receipts: Receipts::default(),
            watchers: Vec::new(),
            #[cfg(test)]
            checks_invariants: false,
        };
        Self {
            state: Mutex::new(state),
            clock,
            agent,
            #[cfg(feature = "signing")]
            signer: Default::default(),
            notes: RwLock::new(notes),
            outputs: Outputs::default(),
            storage,
            writer: Notify::new(),
            resolver: Notify::new(),
            loader: Notify::new(),
            turn_timer: Notify::new(),
            lender: Notify::new(),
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
        let (had_work, was_in_a_hurry) = (state.has_work_for_writer(), state.is_in_a_hurry());
        state.watch_the_clock(time);
        let result = change(state, time);
        self.serve_turns(state, time.now);
        if !had_work && state.has_work_for_writer() || !was_in_a_hurry && state.is_in_a_hurry() {
            self.writer.notify_one();
        }
        if state.scheduler.wants_addresses() {
            self.resolver.notify_one();
        }
        if state.scheduler.has_partition_to_load() {
            self.loader.notify_one();
        }
        #[cfg(test)]
        if state.checks_invariants && !std::thread::panicking() {
            state.scheduler.check_invariants(time.now);
        }
        result
    }

    /// Any change may have let a caller have its turn.
    fn serve_turns(&self, state: &mut State, now: Timestamp) {
        if state.is_stopped() || state.closing.is_some() {
            state.borrowers.clear();
            return state.scheduler.dismiss_turns();
        }
        state.scheduler.serve_turns(now);
        let due = state.scheduler.next_turn_deadline();
        if due < state.turns_due_at {
            state.turns_due_at = due;
            self.turn_timer.notify_one();
        }
        if state.scheduler.has_letters() {
            self.lender.notify_one();
        }
    }

    /// Runs one of a series of looks, and then lets whoever waits for the lock have it first.
    pub(crate) fn look_fairly<T>(&self, look: impl FnOnce(&mut State, Reading) -> T) -> T {
        let mut state = self.state.lock();
        let result = look(&mut state, self.clock.read());
        MutexGuard::unlock_fair(state);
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

    /// Resolves once the links of all pages that have been finished are queued.
    pub(crate) async fn links_taken_in(&self) {
        self.wait_for(|state| (state.pending_links.is_empty() || state.is_stopped()).then_some(())).await
    }

    /// Resolves once the crawl's hosts are loaded and the start is on record.
    pub(crate) async fn started(&self) -> Result<()> {
        self.wait_for(|state| (state.is_started || state.stopped.is_some()).then_some(())).await;
        self.save(|_, _| {}).await
    }

    /// The notes count against the budget of memory.
    pub(crate) fn change_notes(&self, state: &mut State, change: impl FnOnce(&mut Notes)) {
        let mut notes = self.notes.write();
        change(&mut notes);
        state.scheduler.count_notes(notes.size());
    }

    /// Compiles a long robots.txt, so that the scheduler finds its rules ready and need not do that under the lock.
    /// `stored_as` is its digest, if it has been read back.
    pub(crate) fn compile_ahead(&self, file: &[u8], stored_as: Option<Digest>) {
        if file.len() < LONG_ROBOTS_TXT {
            return;
        }
        let Some(digest) = self.lock().scheduler.rules().digest_if_absent(file, stored_as) else { return };
        let rules = Rules::parse(file, &self.agent);
        self.lock().scheduler.keep_rules(digest, rules);
    }

    pub(crate) fn is_cluster(&self) -> bool {
        matches!(self.storage, Storage::Cluster(_))
    }

    pub(crate) fn seal(&self) {
        self.update(|state, _| state.is_sealed = true);
    }

    pub(crate) fn begin_closing(&self) {
        self.update(|state, time| {
            if state.closing.is_none() {
                while state.pending_links.take_part(&mut state.scheduler, time) {}
                state.scheduler.let_go_of_pages(|_| true, time.now);
                let mut stats = Stats::default();
                state.scheduler.add_to_stats(&mut stats, time.now);
                state.closing = Some(stats);
            }
        });
    }

    /// Resolves once the driver has stopped: to the figures at closing, unless it failed.
    pub(crate) async fn close(&self) -> Result<Stats> {
        self.begin_closing();
        self.wait_for(|state| Some(state.stopped.clone()?.map(|()| state.closing.unwrap_or_default()))).await
    }

    /// Fails everyone who waits, now or later. Only the first call counts.
    pub(super) fn stop(&self, how: Result<()>) {
        self.update(|state, _| {
            let error = state.stopped.get_or_insert(how).clone().err().unwrap_or_else(Error::closed);
            state.receipts.fail_all(&error);
            state.scheduler.wake_listeners();
        });
    }
}
