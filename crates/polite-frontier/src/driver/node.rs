//! One node of a cluster: it keeps its claim, takes on and gives up partitions, and reads its inbox.
//!
//! Hosts fall into 1,024 partitions by domain, and each node claims an equal share. It renews its claim four times
//! a second. Its number is its epoch: once it is evicted, no commit under that number is accepted. Each call is a
//! single statement, so a frozen node holds no lock.
//!
//! Links, robots.txt hops and an operator's orders for another node's partition go to that partition's inbox in
//! the same transaction, and arrive at that node's next renewal. A node ends when the whole crawl has nothing in flight, nothing
//! in an inbox, and nothing to fetch within `--max-wait`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures::FutureExt;
use robots_policy::Timestamp;
use tokio::sync::mpsc;

use super::notes::Notes;
use super::restore::{Extent, Group, Source};
use super::retry::Retrying;
use super::shared::{Shared, State, Storage};
use super::{lending, loading, push_back, writer};
use crate::clock::{Clock, Wall, time_until};
use crate::error::{Error, ErrorKind, Result};
use crate::format::codec::encode;
use crate::format::current::{Limits, Politeness};
use crate::format::envelope::{seal, unseal};
use crate::format::key::{Key, PARTITIONS, Partition};
use crate::scheduler::Scheduler;
use crate::scheduler::settings::Settings;
use crate::store::batch::Batch;
use crate::store::cluster::{Cluster, Heartbeat, Renewal, StoredPartition};
use crate::store::interface::Reader;

/// Messages wait for a heartbeat, so this is also how long a link takes to reach another node.
const SLOWEST_HEARTBEAT: Duration = Duration::from_millis(250);
/// Partitions that need no journal are adopted so many at a time, so that their hosts need not fit in memory together.
const PARTITIONS_AT_ONCE: usize = 32;
/// After these shares of the takeover time without a renewal, a node stops granting, and then ends its leases.
/// So no request outlives its claim.
const GRANTS_STOP: f64 = 0.5;
const LEASES_END: f64 = 0.8;

async fn agree<T: serde::Serialize + serde::de::DeserializeOwned>(
    cluster: &dyn Cluster,
    key: Key,
    ours: &T,
) -> Result<T> {
    key.decode(&unseal(&key, cluster.agree(&key, &seal(encode(ours))).await?)?)
}

async fn warn_of_other_limits(cluster: &dyn Cluster, ours: Limits) -> Result<()> {
    let theirs = agree(cluster, Key::limits(), &ours).await?;
    for ((name, ours), (_, theirs)) in
        ours.describe().into_iter().zip(theirs.describe()).filter(|(ours, theirs)| ours != theirs)
    {
        tracing::warn!(
            "this node's {name} is {ours}, and the crawl's is {theirs}; each host follows the node that holds it"
        );
    }
    Ok(())
}

pub(super) async fn open(
    mut settings: Settings,
    cluster: Arc<dyn Cluster>,
    wall: Wall,
    new_seed: u64,
) -> Result<Shared> {
    let reader: &dyn Reader = &*cluster;
    let seed = agree(&*cluster, Key::seed(), &new_seed).await?;
    if !settings.hosts.is_console {
        let differences = agree::<Politeness>(&*cluster, Key::politeness(), &settings.hosts.politeness)
            .await?
            .differences(&settings.hosts.politeness);
        if !differences.is_empty() {
            let describe = |(name, theirs, ours)| format!("the crawl's {name} is {theirs}, not {ours}");
            let differences: Vec<_> = differences.into_iter().map(describe).collect();
            let why = format_args!(
                "this node cannot join: {}; give it the crawl's settings",
                differences.join(", and ")
            );
            return Err(Error::new(ErrorKind::SettingsDiffer, why));
        }
        warn_of_other_limits(&*cluster, settings.hosts.limits).await?;
    } else if let Some(saved) = reader.read_value(&Key::politeness()).await? {
        settings.hosts.politeness = saved;
    }
    let notes = Notes::read(reader, 0).await?;
    let clock = Clock::starting_at(cluster.now().await?, wall);
    let scheduler = Scheduler::new(settings.clone(), settings.hosts.agent()?, seed, 0);
    Ok(Shared::new(scheduler, clock, notes, Storage::Cluster(cluster)))
}

pub(super) async fn run(shared: &Shared, cluster: &dyn Cluster, takeover: Duration) -> Result<()> {
    let is_console = shared.lock().scheduler.settings().is_console;
    let cluster = &Retrying::new(cluster, !is_console);
    let term = |node| Term { shared, cluster, node, takeover, last_release: AtomicU64::new(0) };
    if is_console {
        shared.update(|state, _| state.is_started = true);
        return term(None).write().await.map(drop);
    }
    loop {
        let node = cluster.call(|it| it.join(takeover, shared.clock.now())).await?;
        shared.update(|state, _| state.start_over(node));
        let (term, (claims, to_adopt)) = (term(Some(node)), mpsc::unbounded_channel());
        let end = tokio::select! {
            biased;
            end = term.keep_claim(node, claims) => end,
            end = term.write() => end,
            end = term.adopt(to_adopt) => end,
            Err(failure) = loading::run(shared, cluster) => Err(failure),
            Err(failure) = push_back::run(shared, cluster) => Err(failure),
            never = lending::run(shared) => match never {},
        };
        let end = match end {
            // A successor changes the records under a node that has yet to learn of its eviction.
            Err(_) if matches!(cluster.call(|it| it.renew(term.heartbeat(node))).await, Ok(None)) => {
                End::Evicted
            }
            end => end?,
        };
        match end {
            // With a request in flight, the others must wait until it cannot be.
            End::Closed if shared.lock().scheduler.leases().len() > 0 => return Ok(()),
            End::Closed => return cluster.call(|it| it.leave(node)).await,
            End::Evicted => {
                shared.update(|state, _| state.scheduler.stop_grants());
                tracing::warn!(
                    "this node was silent for too long and its hosts were taken over; joining again"
                );
            }
        }
    }
}

enum End {
    Closed,
    Evicted,
}

/// The time that a node spends under one number.
struct Term<'a> {
    shared: &'a Shared,
    cluster: &'a Retrying<'a>,
    node: Option<u64>,
    takeover: Duration,
    /// The last commit that gave up a partition.
    last_release: AtomicU64,
}

/// Claimed partitions, and when the database told of them.
type Claims = (Vec<StoredPartition>, Timestamp);

impl Term<'_> {
    async fn keep_claim(&self, node: u64, claims: mpsc::UnboundedSender<Claims>) -> Result<End> {
        loop {
            let answer = self.cluster.call(|cluster| {
                let heartbeat = self.heartbeat(node);
                cluster.renew(heartbeat).map(move |renewal| Ok((heartbeat.now, renewal?))).boxed()
            });
            let (sent_at, Some(renewal)) = answer.await? else { return Ok(End::Evicted) };
            self.shared.update(|state, time| {
                let claimed = self.take_renewal(state, renewal, sent_at, time.now);
                if !claimed.is_empty() {
                    let _ = claims.send((claimed, time.now));
                }
            });
            tokio::time::sleep(SLOWEST_HEARTBEAT.min(self.takeover / 10)).await;
        }
    }

    /// Returns the partitions that are newly ours.
    fn take_renewal(
        &self,
        state: &mut State,
        renewal: Renewal,
        sent_at: Timestamp,
        now: Timestamp,
    ) -> Vec<StoredPartition> {
        let scheduler = &mut state.scheduler;
        let after = |share| sent_at + self.takeover.mul_f64(share);
        scheduler.renew_claim(after(GRANTS_STOP), after(LEASES_END), now);
        // An answer from before a release may still name the partition as ours.
        let is_current = renewal.last_commit >= self.last_release.load(Relaxed);
        let mut claimed = renewal.claims;
        claimed.retain(|claim| is_current && scheduler.claim(claim.partition));
        scheduler.shed(renewal.share, now);
        let is_changing = scheduler.ownership().is_changing();
        state.has_news |=
            renewal.has_messages || renewal.notes > self.shared.notes.read().len() as u64 || is_changing;
        state.others = Some((renewal.last_commit, sent_at + renewal.next_work));
        state.is_started |= !is_changing;
        claimed
    }

    fn heartbeat(&self, node: u64) -> Heartbeat {
        self.shared.drive(|state, time| {
            let (scheduler, now) = (&state.scheduler, time.now);
            let has_unsaved_work = scheduler.journal().pending_commit().is_some();
            let next_work = if has_unsaved_work { now } else { scheduler.next_awaited_work(now) };
            Heartbeat {
                node,
                now,
                next_work: time_until(next_work, now),
                last_commit: scheduler.journal().committed(),
                is_leaving: state.closing.is_some(),
            }
        })
    }

    async fn adopt(&self, mut claims: mpsc::UnboundedReceiver<Claims>) -> Result<End> {
        let source = Source::of(self.shared, self.cluster);
        while let Some((partitions, told_at)) = claims.recv().await {
            for group in Group::all(partitions, PARTITIONS_AT_ONCE, PARTITIONS) {
                let recovered = group.read(&source, Extent::WithSeenUrls).await?;
                self.read_notes().await?;
                self.shared.update(|state, time| {
                    state.scheduler.adopt(recovered, group.terms(told_at, time.now), time.now);
                    state.is_started |= !state.scheduler.ownership().is_changing();
                    state.has_news = true;
                });
                self.make_room().await;
            }
        }
        Ok(End::Evicted)
    }

    /// Waits for the commits that evict hosts, for as long as those are far over their budget.
    async fn make_room(&self) {
        let mut is_short_of_room = self.shared.lock().scheduler.is_short_of_room();
        while is_short_of_room && self.shared.save(|state, _| state.scheduler.request_commit()).await.is_ok()
        {
            is_short_of_room = self.shared.lock().scheduler.journal().is_full();
        }
    }

    async fn write(&self) -> Result<End> {
        loop {
            writer::wait_for_work(self.shared).await;
            let is_closing = self.shared.lock().closing.is_some();
            // Messages that must wait are told of again at the next heartbeat.
            let may_read =
                |state: &mut State, _| std::mem::take(&mut state.has_news) && state.scheduler.can_receive();
            if self.shared.drive(may_read) && !is_closing {
                self.read_inbox().await?;
            }
            if is_closing {
                self.shared.drive(|state, _| state.scheduler.shed_all_at_once());
            }
            let before = self.shared.lock().scheduler.journal().committed();
            if !writer::round(self.shared, self.cluster, |batch| self.commit(batch)).await? {
                return Ok(End::Evicted);
            }
            let has_committed = self.shared.drive(|state, _| {
                let has_committed = state.scheduler.journal().committed() > before;
                // A commit hands over only so many partitions.
                state.has_news |=
                    has_committed && self.last_release.load(Relaxed) == state.scheduler.journal().committed();
                has_committed
            });
            if is_closing && !has_committed {
                return Ok(End::Closed);
            }
        }
    }

    fn commit(&self, mut batch: Batch) -> impl Future<Output = Result<bool>> {
        if self.node.is_none() {
            batch.writes.clear();
        }
        if !batch.cluster.released.is_empty() {
            self.last_release.store(batch.sequence, Relaxed);
        }
        async move {
            let is_saved = self.cluster.call(|cluster| cluster.commit(self.node, &batch)).await?;
            if !batch.cluster.notes.is_empty() {
                self.read_notes().await?;
            }
            Ok(is_saved)
        }
    }

    /// The next commit deletes the rows that it reads, so this must not run again before that.
    async fn read_inbox(&self) -> Result<()> {
        let held: Vec<Partition> = self.shared.lock().scheduler.ownership().held().collect();
        let rows = self.cluster.call(|cluster| cluster.inbox(&held, 0)).await?;
        // After the inbox, so that any note that was added before a URL is known when the URL is.
        self.read_notes().await?;
        for row in rows {
            let delivery = row.open()?;
            self.shared.update(|state, time| {
                state.has_news = true;
                state.scheduler.receive(&delivery, time.now)
            })?;
        }
        Ok(())
    }

    async fn read_notes(&self) -> Result<()> {
        let known = self.shared.notes.read().len();
        let new = Notes::read(self.cluster, known).await?;
        if new.len() > 0 {
            self.shared.drive(|state, _| self.shared.change_notes(state, |notes| notes.append(new, known)));
        }
        Ok(())
    }
}
