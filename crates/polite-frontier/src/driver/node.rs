//! One node of a cluster: it keeps its claim, takes on and gives up partitions, and collects its mail.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures::FutureExt;
use robots_policy::Timestamp;
use tokio::sync::mpsc;

use super::patience::Patient;
use super::restore::{self, Group};
use super::{Shared, keeper};
use crate::clock::{Clock, Wall, time_until};
use crate::error::{Error, ErrorKind, Result};
use crate::record::{self, Key, PARTITIONS, Partition, seal, unseal};
use crate::scheduler::Scheduler;
use crate::settings::{Conduct, Settings};
use crate::store::{Batch, Cluster, Pulse, Reader, Tenancy};

/// Mail waits for a beat, so this is also how long a link takes to reach another node.
const SLOWEST_BEAT: Duration = Duration::from_millis(250);
/// A node that has not been heard by then renews nothing, so that no request outlives its claim.
const GRANTS_STOP: f64 = 0.5;
const LEASES_END: f64 = 0.8;

async fn agree<T: serde::Serialize + serde::de::DeserializeOwned>(
    cluster: &dyn Cluster,
    key: Key,
    ours: &T,
) -> Result<T> {
    record::decode(&key, &unseal(&key, cluster.agree(&key, &seal(record::encode(ours))).await?)?)
}

pub(super) async fn open(
    mut settings: Settings,
    cluster: Arc<dyn Cluster>,
    wall: Wall,
    new_seed: u64,
) -> Result<Shared> {
    let reader: &dyn Reader = &*cluster;
    let seed = agree(&*cluster, Key::seed(), &new_seed).await?;
    if !settings.is_console {
        let differences = agree::<Conduct>(&*cluster, Key::conduct(), &settings.conduct)
            .await?
            .differences(&settings.conduct);
        if !differences.is_empty() {
            let describe = |(name, theirs, ours)| format!("the crawl's {name} is {theirs}, not {ours}");
            let differences: Vec<_> = differences.into_iter().map(describe).collect();
            let why = format_args!(
                "this node cannot join: {}; give it the crawl's settings",
                differences.join(", and ")
            );
            return Err(Error::new(ErrorKind::SettingsDiffer, why));
        }
    } else if let Some(saved) = reader.read_one(&Key::conduct()).await? {
        settings.conduct = record::decode(&Key::conduct(), &saved)?;
    }
    let notes = restore::notes(reader, 0).await?;
    let clock = Clock::starting_at(cluster.now().await?, wall);
    let scheduler = Scheduler::new(settings.clone(), settings.conduct.agent()?, seed, 0);
    Ok(Shared::new(scheduler, clock, notes, Some(cluster)))
}

pub(super) async fn run(shared: &Shared, cluster: &dyn Cluster) -> Result<()> {
    let Settings { is_console, takeover, .. } = shared.lock().scheduler.settings;
    let cluster = &Patient::new(cluster, !is_console);
    let term = |node| Term { shared, cluster, node, takeover, last_release: AtomicU64::new(0) };
    if is_console {
        shared.update(|state, _| state.is_started = true);
        return term(None).keep().await.map(drop);
    }
    loop {
        let node = cluster.call(|it| it.join(takeover, shared.clock.now())).await?;
        shared.update(|state, _| state.start_over(node));
        let (term, (claims, to_adopt)) = (term(Some(node)), mpsc::unbounded_channel());
        let end = tokio::select! {
            biased;
            end = term.beat(node, claims) => end,
            end = term.keep() => end,
            end = term.adopt(to_adopt) => end,
        };
        let end = match end {
            // A successor changes the records under a node that has yet to learn of its eviction.
            Err(_) if matches!(cluster.call(|it| it.beat(term.pulse(node))).await, Ok(None)) => End::Evicted,
            end => end?,
        };
        match end {
            // With a request in flight, the others must wait until it cannot be.
            End::Closed if shared.lock().scheduler.in_flight() > 0 => return Ok(()),
            End::Closed => return cluster.call(|it| it.leave(node)).await,
            End::Evicted => {
                shared.update(|state, _| state.scheduler.custody.grant_until = Timestamp::ZERO);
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
    cluster: &'a Patient<'a>,
    node: Option<u64>,
    takeover: Duration,
    /// The last commit that gave up a partition.
    last_release: AtomicU64,
}

/// Claimed partitions, and when the database told of them.
type Claims = (Vec<Tenancy>, Timestamp);

impl Term<'_> {
    async fn beat(&self, node: u64, claims: mpsc::UnboundedSender<Claims>) -> Result<End> {
        loop {
            let answer = self.cluster.call(|cluster| {
                let pulse = self.pulse(node);
                cluster.beat(pulse).map(move |beat| Ok((pulse.now, beat?))).boxed()
            });
            let (sent, Some(mut beat)) = answer.await? else { return Ok(End::Evicted) };
            self.shared.update(|state, time| {
                // Leases that ran out meanwhile must not come back to life.
                state.scheduler.expire_leases(time.now);
                let custody = &mut state.scheduler.custody;
                custody.grant_until = sent + self.takeover.mul_f64(GRANTS_STOP);
                custody.void_at = sent + self.takeover.mul_f64(LEASES_END);
                // An answer from before a release may still name the partition as ours.
                let is_current = beat.last_commit >= self.last_release.load(Relaxed);
                beat.claims.retain(|claim| is_current && custody.claim(claim.partition));
                custody.shed(beat.share);
                state.has_news |=
                    beat.has_mail || beat.notes > state.notes.len() as u64 || custody.is_changing();
                state.others = Some((beat.last_commit, sent + beat.next_work));
                state.is_started |= !custody.is_changing();
                if !beat.claims.is_empty() {
                    let _ = claims.send((beat.claims, time.now));
                }
            });
            tokio::time::sleep(SLOWEST_BEAT.min(self.takeover / 10)).await;
        }
    }

    fn pulse(&self, node: u64) -> Pulse {
        self.shared.drive(|state, time| {
            let next_work = time_until(
                state.scheduler.next_work(time.now, time.now + state.scheduler.settings.max_wait),
                time.now,
            );
            Pulse {
                node,
                now: time.now,
                next_work,
                last_commit: state.scheduler.journal.committed,
                is_leaving: state.closing.is_some(),
            }
        })
    }

    async fn adopt(&self, mut claims: mpsc::UnboundedReceiver<Claims>) -> Result<End> {
        let seed = self.shared.lock().scheduler.seed;
        while let Some((tenancies, told_at)) = claims.recv().await {
            for group in Group::all(tenancies, PARTITIONS) {
                let recovery = group.read(self.cluster, seed, |_| true).await?;
                self.read_notes().await?;
                self.shared.update(|state, time| {
                    state.scheduler.adopt(recovery, group.terms(told_at, time.now), time.now);
                    state.is_started |= !state.scheduler.custody.is_changing();
                    state.has_news = true;
                });
            }
        }
        Ok(End::Evicted)
    }

    async fn keep(&self) -> Result<End> {
        loop {
            keeper::wait_for_chores(self.shared).await;
            let is_closing = self.shared.lock().closing.is_some();
            if self.shared.drive(|state, _| std::mem::take(&mut state.has_news)) && !is_closing {
                self.collect_mail().await?;
            }
            if is_closing {
                self.shared.drive(|state, _| state.scheduler.custody.shed(0));
            }
            let before = self.shared.lock().scheduler.journal.committed;
            if !keeper::round(self.shared, self.cluster, |batch| self.commit(batch)).await? {
                return Ok(End::Evicted);
            }
            let has_committed = self.shared.drive(|state, _| {
                let has_committed = state.scheduler.journal.committed > before;
                // A commit hands over only so many partitions.
                state.has_news |=
                    has_committed && self.last_release.load(Relaxed) == state.scheduler.journal.committed;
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
        if !batch.post.released.is_empty() {
            self.last_release.store(batch.sequence, Relaxed);
        }
        async move {
            let is_saved = self.cluster.call(|cluster| cluster.commit(self.node, &batch)).await?;
            if !batch.post.notes.is_empty() {
                self.read_notes().await?;
            }
            Ok(is_saved)
        }
    }

    /// The next commit deletes the letters, so this must not run again before it.
    async fn collect_mail(&self) -> Result<()> {
        let held: Vec<Partition> = self.shared.lock().scheduler.custody.held().collect();
        let letters = self.cluster.call(|cluster| cluster.mail(&held, 0)).await?;
        // After the mail, so that any note that was added before a URL is known when the URL is.
        self.read_notes().await?;
        for letter in letters {
            let bag = unseal(&Key::inbox(letter.partition), letter.bag)?;
            let is_full = self.shared.update(|state, time| {
                state.has_news = true;
                state.scheduler.journal.batch.post.collected.push((letter.partition, letter.id));
                state
                    .scheduler
                    .receive(letter.partition, &bag, time.now)
                    .map(|()| state.scheduler.journal.is_full())
            })?;
            if is_full {
                break;
            }
        }
        Ok(())
    }

    async fn read_notes(&self) -> Result<()> {
        let known = self.shared.lock().notes.len();
        let notes = restore::notes(self.cluster, known).await?;
        let mut state = self.shared.lock();
        let read_meanwhile = state.notes.len() - known;
        state.notes.extend(notes.into_iter().skip(read_meanwhile));
        Ok(())
    }
}
