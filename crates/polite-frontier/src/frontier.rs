use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::FutureExt;
use robots_policy::{Agent, Timestamp};

use crate::address::{Address, host_name, invalid};
use crate::clock::Reading;
use crate::driver::{self, Shared, State};
use crate::error::Result;
use crate::record::Key;
use crate::scheduler::{Admission, Command, Source};
use crate::settings::Settings;
use crate::{Added, Builder, Explanation, HostReport, Intake, Leases, Notices, Request, Stats, Survey};

/// URLs that `add` takes in under one hold of the lock.
pub(crate) const ADDED_AT_ONCE: usize = 512;

/// A crawl's queue and the pace of its hosts. Clones are handles to the same crawl.
///
/// A method that changes the crawl resolves once the change is saved. If its future is dropped the
/// change may or may not be, and calling it again is harmless.
#[derive(Clone)]
pub struct Frontier(Arc<Handle>);

/// Closes the crawl when the last frontier, stream and lease is gone.
struct Handle(Arc<Shared>);

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.begin_closing();
    }
}

impl fmt::Debug for Frontier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Frontier").field("agent", self.agent()).finish_non_exhaustive()
    }
}

/// Keeps the stream of leases from ending between two parts of an `add`.
pub(crate) struct Adding(Frontier);

impl Adding {
    pub(crate) fn new(frontier: &Frontier) -> Self {
        frontier.shared().lock().adding += 1;
        Self(frontier.clone())
    }
}

impl Drop for Adding {
    fn drop(&mut self) {
        self.0.shared().update(|state, _| state.adding -= 1);
    }
}

impl State {
    pub(crate) fn admit(
        &mut self,
        request: &Request,
        source: Source,
        depth: u32,
        time: Reading,
    ) -> Admission {
        let not_before = request.not_before.map_or(Timestamp::ZERO, |at| time.to_crawl(at));
        self.scheduler.add(request, source, depth, not_before, time.now)
    }
}

impl Frontier {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self(Arc::new(Handle(shared)))
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.0.0
    }

    /// Sets up a frontier for the crawler that robots.txt files call `agent`: a product token such as
    /// `mybot`, not a whole `User-Agent` header.
    pub fn builder(agent: &str) -> Builder {
        Builder::new(Settings::new(agent))
    }

    /// Sets up a frontier that adds to, inspects and steers a crawl, but leases nothing.
    ///
    /// It takes the agent and pace that the crawl last ran with, and does not join a cluster.
    pub fn console() -> Builder {
        Builder::new(Settings { is_console: true, ..Settings::new("polite-frontier") })
    }

    /// The names by which robots.txt groups are chosen.
    pub fn agent(&self) -> &Agent {
        &self.shared().agent
    }

    /// Queues URLs, and says what was new, duplicate or refused.
    ///
    /// The iterator is read a little at a time, as fast as the store keeps up, so it may be of any
    /// length. It should not block: for input that arrives slowly use [`intake`](Self::intake).
    pub async fn add<I>(&self, urls: I) -> Result<Added>
    where
        I: IntoIterator<Item: Into<Request>>,
    {
        let _adding = Adding::new(self);
        let (shared, mut urls, mut added) = (self.shared(), urls.into_iter(), Added::default());
        let mut unsaved = VecDeque::new();
        for first in (0..).step_by(ADDED_AT_ONCE) {
            let mut part: Vec<Request> = urls.by_ref().take(ADDED_AT_ONCE).map(Into::into).collect();
            let is_last = part.len() < ADDED_AT_ONCE;
            shared
                .wait_for(|state| {
                    (!state.scheduler.journal.is_full() || state.stopped.is_some()).then_some(())
                })
                .await;
            let (receipt, given_at) = shared.update(|state, time| {
                state.check_open()?;
                for (position, request) in (first..).zip(&part) {
                    added.count(position, state.admit(request, Source::Added, 0, time));
                }
                Ok((state.receipt(), time))
            })?;
            // Only a node of a cluster can lose a commit and live to add its URLs again.
            part.retain(|_| shared.cluster.is_some());
            unsaved.push_back((receipt, part, given_at));
            while let Some((receipt, part, given_at)) = unsaved.front_mut() {
                let Some(is_saved) = (if is_last { Some(receipt.await) } else { receipt.now_or_never() })
                else {
                    break;
                };
                if !is_saved? {
                    shared
                        .save(|state, time| {
                            part.iter().for_each(|it| {
                                _ = state.admit(it, Source::Added, 0, given_at.advanced_to(time.now))
                            })
                        })
                        .await?;
                }
                unsaved.pop_front();
            }
            if is_last {
                break;
            }
            tokio::task::yield_now().await;
        }
        Ok(added)
    }

    /// A [`Sink`](futures::Sink) of URLs, for a frontier that is one stage of a pipeline. Closing it
    /// seals the frontier.
    pub fn intake(&self) -> Intake {
        Intake::new(self.clone())
    }

    /// Says that no more input will come, apart from links, so that the stream of leases can end.
    pub fn seal(&self) {
        self.shared().update(|state, _| state.is_sealed = true);
    }

    /// The stream of leases. Each is granted at the moment that it is asked for, so take one only when
    /// you can fetch at once. Several streams share the work.
    ///
    /// It ends once the frontier is sealed, nothing is leased or unsaved, and nothing can be fetched
    /// within [`Builder::max_wait`]. If the store fails, that error is its last item.
    pub fn leases(&self) -> Leases {
        Leases::new(self.clone())
    }

    /// From now on, each URL that is denied, dropped or failed, with the reason and its data.
    ///
    /// The stream ends with that of the leases, or at [`close`](Self::close). Notices wait in memory
    /// until they are read, and a crash loses those that are unread; [`explain`](Self::explain) still
    /// knows. Keep one such stream at a time.
    pub fn notices(&self) -> Notices {
        Notices::new(self.clone())
    }

    /// Saves everything, lets go of the state and reports what is still queued.
    ///
    /// Finish or drop your leases first. With one still out, the next start treats this as a crash.
    pub async fn close(&self) -> Result<Stats> {
        self.shared().begin_closing();
        let outcome = |state: &State| {
            state.stopped.as_ref().and(state.closing).map(|stats| state.failure().map_or(Ok(stats), Err))
        };
        self.shared().wait_for(outcome).await
    }

    /// The figures of the hosts that this process holds: in a cluster, this node's part.
    ///
    /// It holds up the crawl for a time in proportion to their number.
    pub fn stats(&self) -> Stats {
        self.shared().drive(|state, time| state.scheduler.stats(time.now))
    }

    /// The figures of the whole crawl, which hosts are held back, and the nodes of a cluster.
    pub async fn survey(&self) -> Result<Survey> {
        driver::survey(self.shared()).await
    }

    /// Why a URL was, will be or will not be fetched.
    pub async fn explain(&self, url: &str) -> Result<Explanation> {
        let address = Address::parse(url).map_err(|refusal| invalid(url, "a URL to crawl", &refusal))?;
        driver::explain(self.shared(), address).await
    }

    /// One host, or `None` if the crawl has not met it.
    pub async fn host(&self, name: &str) -> Result<Option<HostReport>> {
        Ok(self.explain(&format!("http://{}/", host_name(name)?)).await?.host)
    }

    /// Sends a host no request until this time or, with `None`, until it is resumed.
    pub async fn pause(&self, host: &str, until: Option<SystemTime>) -> Result<()> {
        self.command(host, |time| Command::PauseUntil(until.map_or(Timestamp::MAX, |at| time.to_crawl(at))))
            .await
    }

    /// Ends a [`pause`](Self::pause). The site's own delay, back-off and embargo still hold.
    pub async fn resume(&self, host: &str) -> Result<()> {
        self.command(host, |_| Command::PauseUntil(Timestamp::ZERO)).await
    }

    /// Makes a host rest at least this long between requests. Zero takes that back.
    pub async fn set_delay(&self, host: &str, delay: Duration) -> Result<()> {
        self.command(host, |_| Command::Delay(delay)).await
    }

    /// Drops all of a host's URLs, queued and finished, and frees their memory and disk.
    ///
    /// A rest, pause or embargo that the host is owed is kept.
    pub async fn forget(&self, host: &str) -> Result<()> {
        self.command(host, |_| Command::Forget).await
    }

    async fn command(&self, host: &str, command: impl Fn(Reading) -> Command) -> Result<()> {
        let name = host_name(host)?;
        self.shared().save(|state, time| state.scheduler.command(&name, command(time), time.now)).await
    }

    /// Queues every failed URL again, as after an outage on your side.
    pub async fn retry_failed(&self) -> Result<()> {
        self.shared().save(|state, time| state.scheduler.retry_failed_everywhere(time.now)).await
    }

    /// Appends some bytes of your own, such as a crawler's scope, to a list that is saved with the crawl.
    ///
    /// Every node of a cluster has a note before it leases any URL that was added after it. All notes
    /// stay in memory.
    pub async fn add_note(&self, note: &[u8]) -> Result<()> {
        let is_shared = self.shared().cluster.is_some();
        let append = |state: &mut State, _| {
            let batch = &mut state.scheduler.journal.batch;
            if is_shared {
                return batch.post.notes.push(note.to_vec());
            }
            batch.put(Key::note(state.notes.len() as u64), note.to_vec());
            state.notes.push(note.into());
        };
        self.shared().save(append).await
    }

    /// The notes after the first `skip`, the oldest first.
    pub fn notes(&self, skip: usize) -> Vec<Arc<[u8]>> {
        self.shared().lock().notes.get(skip..).unwrap_or_default().to_vec()
    }
}

impl Added {
    fn count(&mut self, position: usize, admission: Admission) {
        match admission {
            Admission::New => self.new += 1,
            Admission::Duplicate => self.duplicate += 1,
            Admission::Forwarded => self.forwarded += 1,
            Admission::Refused(refusal) => self.refused.push((position, refusal)),
        }
    }
}
