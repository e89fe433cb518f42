use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{fmt, io};

use futures::Stream;
use robots_policy::{Agent, Timestamp};

use super::intake::{self, Intake};
use super::request::{Added, Request};
use super::saved_notices::SavedNotices;
use super::streams::{Leases, Notices};
use super::turn::Turn;
use crate::clock::Reading;
use crate::driver::handle::Handle;
use crate::driver::loading::Pin;
use crate::driver::shared::{Shared, State};
use crate::driver::{excluding, forgetting, query, walk};
use crate::error::Result;
use crate::format::current::Command;
use crate::format::key::{Key, Partition};
use crate::scheduler::exclusion::{Candidate, Exclusion};
use crate::scheduler::notices::notice::Notice;
use crate::scheduler::report::{Explanation, HostReport, Stats, Survey, UrlReport};
use crate::scheduler::views::listing::Selection;
use crate::url::address::{Address, host_name, invalid};
use crate::url::blocklist::Blocklist;

/// A crawl's queue and the pace of its hosts. Clones are handles to the same crawl.
///
/// A method that changes the crawl resolves once the change is saved. If its future is dropped the
/// change may or may not be, and calling it again is harmless.
#[derive(Clone)]
pub struct Frontier(Handle);

impl fmt::Debug for Frontier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Frontier {
    pub(crate) fn new(shared: Arc<Shared>) -> Self {
        Self(Handle::new(shared))
    }

    pub(crate) fn shared(&self) -> &Shared {
        &self.0
    }

    /// The names by which robots.txt groups are chosen.
    pub fn agent(&self) -> &Agent {
        &self.shared().agent
    }

    /// The [blocklist](crate::Builder::blocklist) that is in force, if there is one.
    pub fn blocklist(&self) -> Option<Arc<Blocklist>> {
        self.shared().lock().scheduler.settings().exclusions.blocklist.clone()
    }

    /// Whether it was set up by [`console`](Self::console).
    pub fn is_console(&self) -> bool {
        self.shared().lock().scheduler.settings().is_console
    }

    /// Queues URLs, and says what was new, duplicate or refused.
    ///
    /// The iterator is read a little at a time, as fast as the store keeps up, so it may be of any
    /// length. It should not block: for input that arrives slowly use [`intake`](Self::intake).
    pub async fn add<I>(&self, urls: I) -> Result<Added>
    where
        I: IntoIterator<Item: Into<Request>>,
    {
        intake::add(&self.0, urls).await
    }

    /// A [`Sink`](futures::Sink) of URLs, for a frontier that is one stage of a pipeline. Closing it
    /// seals the frontier.
    pub fn intake(&self) -> Intake {
        Intake::new(self.0.clone())
    }

    /// Says that no more input will come, apart from links, so that the stream of leases can end.
    pub fn seal(&self) {
        self.shared().seal();
    }

    /// The stream of leases. Each is granted at the moment that it is asked for, so take one only when
    /// you can fetch at once. Several streams share the work.
    ///
    /// It ends once the frontier is sealed, nothing is leased or unsaved, and nothing can be fetched
    /// within [`Builder::max_wait`](crate::Builder::max_wait). If the store fails, that error is its last item.
    pub fn leases(&self) -> Leases {
        Leases::new(self.0.clone())
    }

    /// Asks to make one request that is in no queue, as a loop of your own or a proxy does. [Wait](Turn::wait) for its lease.
    ///
    /// It is gated, paced, embargoed and backed off like any other, and alternates with its host's queued URLs. Nothing is
    /// queued, and it is never a duplicate or tried again. In a cluster it works for any host, and takes a few heartbeats
    /// longer for one of another node.
    pub fn turn(&self, url: impl AsRef<str>) -> Turn {
        Turn::new(self.0.clone(), url.as_ref())
    }

    /// From now on, each URL that is denied, dropped or failed, with the reason and its data.
    ///
    /// The stream ends with that of the leases, or at [`close`](Self::close). Notices wait in memory
    /// until they are read, and a crash loses those that are unread; [`explain`](Self::explain) still
    /// knows. Each such stream gets every notice, except those of tracked and of excluded URLs.
    pub fn notices(&self) -> Notices {
        Notices::new(self.0.clone())
    }

    /// The notices of [tracked](Request::track) and of [excluded](Self::exclude) URLs. They are saved with the crawl
    /// until they are acknowledged, so a crash may repeat one but loses none.
    ///
    /// Several streams share them. They flow while [`leases`](Self::leases) is polled, which does not end while one
    /// is out, and this stream ends with that one.
    pub fn saved_notices(&self) -> SavedNotices {
        SavedNotices::new(self.0.clone())
    }

    /// From now on, the notices that `filter` accepts are [saved](Self::saved_notices) too, whether or not their URLs
    /// are tracked. It is not asked about duplicates.
    ///
    /// The rule is not saved, so give it in each run. It runs under a lock of the frontier's, so it must be quick and
    /// must not call the frontier.
    pub fn save_notices_if(&self, filter: impl Fn(&Notice) -> bool + Send + 'static) {
        self.shared().lock().scheduler.save_notices_if(Box::new(filter));
    }

    /// Saves everything, lets go of the state and reports what is still queued.
    ///
    /// Finish or drop your leases first. With one still out, the next start treats this as a crash.
    /// If the frontier had failed before, so does this.
    pub async fn close(&self) -> Result<Stats> {
        self.shared().close().await
    }

    /// The figures of the hosts that this process holds: in a cluster, this node's part.
    ///
    /// It looks only at hosts that have changed since it was last called, and does not hold up the crawl.
    pub fn stats(&self) -> Stats {
        query::stats(self.shared())
    }

    /// The figures of the whole crawl, which hosts are held back, and the nodes of a cluster.
    pub async fn survey(&self) -> Result<Survey> {
        query::survey(self.shared()).await
    }

    /// Why a URL was, will be or will not be fetched.
    pub async fn explain(&self, url: &str) -> Result<Explanation> {
        let address = Address::parse(url).map_err(|refusal| invalid(url, "a URL to crawl", &refusal))?;
        query::explain(self.shared(), address).await
    }

    /// One host, or `None` if the crawl has not met it.
    pub async fn host(&self, name: &str) -> Result<Option<HostReport>> {
        Ok(self.explain(&format!("http://{}/", host_name(name)?)).await?.host)
    }

    /// Every host of the crawl, in no order.
    pub fn hosts(&self) -> impl Stream<Item = Result<HostReport>> + Send + Unpin + use<> {
        walk::hosts(self.0.clone())
    }

    /// The crawl's URLs, host by host, and each once.
    ///
    /// A cluster is listed as of one moment. A crawl on one machine goes on meanwhile, so a URL that moves again and
    /// again while its host is listed may be missed. It takes about 16 bytes of memory for each URL of one host.
    pub fn urls(&self, selection: Selection) -> impl Stream<Item = Result<UrlReport>> + Send + Unpin + use<> {
        walk::urls(self.0.clone(), selection)
    }

    /// Sets aside the queued URLs that `matches`, now and from now on, at the cost of no request. Those that an
    /// earlier rule set aside, and this one does not match, are queued again.
    ///
    /// It takes effect at the call. The future resolves once this process's hosts are sorted and saved, except those
    /// with a request in flight or about to be: a long queue is fetched from while it is sorted.
    ///
    /// The rule itself is not saved: give it in each run and on each node, with a `version`
    /// that changes when it does. Version 0 is for a rule that matches nothing. `matches` runs under the frontier's
    /// lock, so it must be quick and must not call the frontier.
    pub fn exclude<F>(&self, version: u32, matches: F) -> impl Future<Output = Result<()>> + Send + use<F>
    where
        F: Fn(&Candidate<'_>) -> bool + Send + Sync + 'static,
    {
        let (handle, exclusion) = (self.0.clone(), Exclusion { version, matches: Arc::new(matches) });
        let hosts = handle.update(|state, time| state.scheduler.exclude(exclusion, time.now));
        async move { excluding::sort(&handle, hosts).await }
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

    /// Drops every URL of the crawl, and its unacknowledged notices. What protects sites is kept: their rules, delays,
    /// pauses and embargoes, and operators' orders.
    ///
    /// That takes several commits. So `note` is [saved](Self::add_note) first, and by it you can tell after a crash
    /// that you must call this again. In a cluster it fails, with nothing changed, unless this is the only node.
    pub async fn forget_all(&self, note: &[u8]) -> Result<()> {
        forgetting::await_the_whole_crawl(self.shared()).await?;
        self.add_note(note).await?;
        forgetting::forget_urls(self.shared()).await
    }

    /// From now on, a page that [depends on its depth](crate::Reply::depends_on_depth) is fetched again if it is added
    /// or linked to with a shorter depth than it was fetched with.
    pub fn follow_shorter_ways(&self) {
        self.shared().lock().scheduler.follow_shorter_ways();
    }

    /// Queues a host's URLs that were set aside as a trap. From then on no branch of it is called barren, though
    /// the shapes of its links are still judged.
    pub async fn release_traps(&self, host: &str) -> Result<()> {
        self.command(host, |_| Command::Release).await
    }

    async fn command(&self, host: &str, command: impl Fn(Reading) -> Command) -> Result<()> {
        let name = host_name(host)?;
        self.shared().links_taken_in().await;
        let _in_memory = Pin::with_host(self.shared(), &name).await?;
        self.shared().save(|state, time| state.scheduler.command(&name, command(time), time.now)).await
    }

    /// Queues every failed URL again, as after an outage on your side.
    pub async fn retry_failed(&self) -> Result<()> {
        let shared = self.shared();
        let (with_cold_failures, others): (Vec<_>, Vec<_>) = shared.look_fairly(|state, _| {
            Partition::all().partition(|&it| state.scheduler.cold().has_failures(it))
        });
        shared
            .save(|state, time| others.iter().for_each(|&it| state.scheduler.retry_failed(it, time.now)))
            .await?;
        for partition in with_cold_failures {
            let _in_memory = Pin::if_sound(shared, partition).await?;
            shared.save(|state, time| state.scheduler.retry_failed(partition, time.now)).await?;
        }
        Ok(())
    }

    /// From now on, calls `sync` before each commit. It must make all that you have written so far safe from a power
    /// cut, as [`File::sync_data`](std::fs::File::sync_data) does.
    ///
    /// A page whose output you wrote before `finish` is then never saved as done without it. `sync` may block. If it
    /// fails, so does the frontier.
    pub fn sync_before_commits(&self, sync: impl Fn() -> io::Result<()> + Send + Sync + 'static) {
        self.shared().outputs.add(Arc::new(sync));
    }

    /// Appends some bytes of your own, such as a crawler's scope, to a list that is saved with the crawl.
    ///
    /// Every node of a cluster has a note before it leases any URL that was added after it. All notes stay in memory,
    /// compressed. Their full size counts against the [budget](crate::Builder::memory), which leaves room for what you
    /// build from them.
    pub async fn add_note(&self, note: &[u8]) -> Result<()> {
        let append = |state: &mut State, _| {
            if self.shared().is_cluster() {
                return state.scheduler.share_note(note);
            }
            state.scheduler.put(Key::note(self.shared().notes.read().len() as u64), note.to_vec());
            self.shared().change_notes(state, |notes| notes.push(note.to_vec()));
        };
        self.shared().save(append).await
    }

    /// Empties the notes that are outdated, and so frees their memory and disk. They keep their places in the list.
    /// The other nodes of a cluster keep their copies until they start again.
    pub async fn erase_notes(&self, is_outdated: impl Fn(&[u8]) -> bool) -> Result<()> {
        let notes = (0..).map_while(|place| Some((place, self.note(place)?)));
        let outdated: Vec<usize> =
            notes.filter(|(_, note)| is_outdated(note)).map(|(place, _)| place).collect();
        let erase = |state: &mut State, _| {
            for &place in &outdated {
                state.scheduler.put(Key::note(place as u64), Vec::new());
                self.shared().change_notes(state, |notes| notes.erase(place));
            }
        };
        self.shared().save(erase).await
    }

    /// The note at this place in the list, which counts from 0.
    pub fn note(&self, place: usize) -> Option<Arc<[u8]>> {
        self.shared().notes.read().get(place)
    }

    /// The notes after the first `skip`, the oldest first.
    pub fn notes(&self, skip: usize) -> Vec<Arc<[u8]>> {
        (skip..).map_while(|place| self.note(place)).collect()
    }
}
