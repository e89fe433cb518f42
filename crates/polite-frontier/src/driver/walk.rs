//! Going through all hosts or URLs, a few at a time, while the crawl goes on.

use std::sync::Arc;

use futures::channel::mpsc;
use futures::future::ready;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, SinkExt, StreamExt};

use super::handle::Handle;
use super::loading::Pin;
use super::reading;
use super::replica::{self, Purpose, snapshot};
use super::restore::{CHUNKS_AT_ONCE, Group};
use super::shared::{Shared, Storage};
use crate::clock::Reading;
use crate::error::{Error, Result};
use crate::format::current::NO_HOST;
use crate::format::key::Partition;
use crate::scheduler::Scheduler;
use crate::scheduler::host::id::HostId;
use crate::scheduler::host::state::Host;
use crate::scheduler::report::{HostReport, UrlReport};
use crate::scheduler::views::listing::{LaneCopy, Listed, Selection};
use crate::store::cluster::{Cluster, Snapshot};
use crate::store::interface::Reader;
use crate::url::address::host_name;

const HOSTS_AT_ONCE: usize = 256;
/// A cluster's partitions are read this many at a time.
const PARTITIONS_AT_ONCE: usize = 64;
/// A host whose URLs move while they are listed is gone through this often.
const PASSES: usize = 4;

/// The hosts of some partitions.
struct Part<'a> {
    shared: &'a Shared,
    reader: Arc<dyn Reader>,
    partitions: Vec<Partition>,
    /// A copy of those hosts in a cluster, and otherwise of those that are cold.
    replica: Option<Scheduler>,
    /// On one machine, hosts may come into memory meanwhile, and are then looked at there. None leaves.
    pin: Option<Pin<'a>>,
}

/// The parts that are still to come.
enum Parts {
    Own(Arc<dyn Reader>, std::vec::IntoIter<Partition>),
    Cluster(Arc<dyn Cluster>, std::vec::IntoIter<Group>),
}

impl Parts {
    /// All of them, or only that of one host.
    async fn of(shared: &Shared, host: Option<&str>) -> Result<Self> {
        shared.lock().check_open()?;
        let wanted = host.map(Partition::of);
        let is_wanted = |partition: &Partition| wanted.is_none_or(|wanted| wanted == *partition);
        match &shared.storage {
            Storage::Alone(store) => {
                let partitions: Vec<_> = Partition::all().filter(is_wanted).collect();
                Ok(Self::Own(store.upgrade().ok_or_else(Error::closed)?, partitions.into_iter()))
            }
            Storage::Cluster(cluster) => {
                let Snapshot { mut partitions, view, .. } = snapshot(shared, &**cluster).await?;
                partitions.retain(|stored| is_wanted(&stored.partition));
                Ok(Self::Cluster(
                    view.into(),
                    Group::all(partitions, PARTITIONS_AT_ONCE, PARTITIONS_AT_ONCE).into_iter(),
                ))
            }
        }
    }

    async fn next<'a>(&mut self, shared: &'a Shared, purpose: Purpose<'_>) -> Result<Option<Part<'a>>> {
        match self {
            Self::Own(reader, partitions) => {
                let Some(partition) = partitions.next() else { return Ok(None) };
                let pin = Pin::new(shared, partition);
                let is_in_memory = |name| shared.lock().scheduler.hosts().find(name).is_some();
                let replica = match purpose {
                    Purpose::Urls(Some(name)) if is_in_memory(name) => None,
                    _ => pin.copy(&**reader, None).await?,
                };
                let partitions = vec![partition];
                Ok(Some(Part { shared, reader: reader.clone(), partitions, replica, pin: Some(pin) }))
            }
            Self::Cluster(view, groups) => {
                let Some(group) = groups.next() else { return Ok(None) };
                let replica = Some(replica::read(shared, &**view, &group, purpose).await?);
                Ok(Some(Part {
                    shared,
                    reader: view.clone(),
                    partitions: group.partitions(),
                    replica,
                    pin: None,
                }))
            }
        }
    }
}

impl Part<'_> {
    /// Gives `look` the schedulers that have its hosts, the one that knows best first.
    fn look<T>(&self, look: impl FnOnce(&[&Scheduler], Reading) -> T) -> T {
        if self.pin.is_none() {
            return look(self.replica.as_ref().as_slice(), self.shared.clock.read());
        }
        self.shared.look_fairly(|state, time| match &self.replica {
            Some(replica) => look(&[&state.scheduler, replica], time),
            None => look(&[&state.scheduler], time),
        })
    }

    fn look_at_host<T>(&self, name: &str, look: impl FnOnce(&Host, u64, Reading) -> T) -> Option<T> {
        self.look(|schedulers, time| {
            let (scheduler, id) = find(schedulers, name)?;
            Some(look(scheduler.hosts().get(id), scheduler.seed(), time))
        })
    }

    fn names(&self) -> Vec<String> {
        let mut names: Vec<String> = self.look(|schedulers, _| {
            let mut names = Vec::new();
            for hosts in schedulers.iter().map(|scheduler| scheduler.hosts()) {
                let ids = self.partitions.iter().flat_map(|&partition| hosts.of_partition(partition));
                names.extend(ids.map(|&id| hosts.get(id).name().to_owned()));
            }
            names
        });
        names.retain(|name| name != NO_HOST);
        names.sort_unstable();
        names.dedup();
        names
    }

    fn reports(&self, names: &[String]) -> Vec<HostReport> {
        self.look(|schedulers, time| {
            let found = names.iter().filter_map(|name| find(schedulers, name));
            found.map(|(scheduler, id)| scheduler.report(id, time)).collect()
        })
    }

    async fn list_host(
        &mut self,
        name: &str,
        selection: &Selection,
        output: &mut Output<UrlReport>,
    ) -> Result<()> {
        let mut listed = Listed::default();
        for pass in 1..=PASSES {
            let copy = self.look_at_host(name, |host, _, _| {
                host.check_whole().map(|()| (selection.lanes(host), selection.count(host)))
            });
            let Some((lanes, expected)) = copy.transpose()? else { break };
            if pass > 1 {
                // What memory has handed to a commit is not in the store until that ends.
                self.shared.save(|_, _| {}).await?;
            }
            for lane in lanes {
                self.list_lane(name, lane, &mut listed, output).await?;
            }
            if listed.len() >= expected {
                break;
            }
        }
        Ok(())
    }

    async fn list_lane(
        &mut self,
        name: &str,
        mut lane: LaneCopy,
        listed: &mut Listed,
        output: &mut Output<UrlReport>,
    ) -> Result<()> {
        while !lane.chunks.is_empty() || !lane.tail.is_empty() {
            let keys = lane.take_keys(name, CHUNKS_AT_ONCE);
            let parts = if keys.is_empty() {
                vec![Some(std::mem::take(&mut lane.tail))]
            } else {
                self.reader.read(&keys).await?
            };
            for part in parts.into_iter().map(Option::unwrap_or_default) {
                output.give(self.list_part(name, &mut lane, &part, listed).await?).await;
            }
        }
        Ok(())
    }

    async fn list_part(
        &mut self,
        name: &str,
        lane: &mut LaneCopy,
        part: &[u8],
        listed: &mut Listed,
    ) -> Result<Vec<UrlReport>> {
        loop {
            let taken = self.look_at_host(name, |host, seed, time| {
                let has_its_marks = lane.unread_slice(host, seed, part).is_none();
                has_its_marks.then(|| host.check_whole().map(|()| listed.take(host, seed, lane, part, time)))
            });
            if let Some(reports) = taken.unwrap_or(Some(Ok(Vec::new()))) {
                return reports;
            }
            let is_in_memory =
                self.pin.is_some() && self.shared.lock().scheduler.hosts().find(name).is_some();
            let unread = |host: &Host, seed| lane.unread_slice(host, seed, part);
            match &mut self.replica {
                Some(copy) if !is_in_memory => {
                    reading::read_marks_of_a_copy(copy, &*self.reader, name, unread, self.shared.clock.now())
                        .await?
                }
                _ => reading::read_marks(self.shared, name, unread).await?,
            }
        }
    }
}

fn find<'a>(schedulers: &[&'a Scheduler], name: &str) -> Option<(&'a Scheduler, HostId)> {
    schedulers.iter().find_map(|&scheduler| Some((scheduler, scheduler.hosts().find(name)?)))
}

/// Where a walk puts what it finds. It waits there for as long as the stream is not read.
struct Output<T>(mpsc::Sender<Vec<T>>);

impl<T: Send + 'static> Output<T> {
    fn stream<Walk>(walk: impl FnOnce(Self) -> Walk) -> BoxStream<'static, Result<T>>
    where
        Walk: Future<Output = Result<()>> + Send + 'static,
    {
        let (sender, batches) = mpsc::channel(0);
        let failure = walk(Self(sender)).into_stream().filter_map(|ended| ready(ended.err().map(Err)));
        stream::select(batches.flat_map(stream::iter).map(Ok), failure).boxed()
    }

    async fn give(&mut self, batch: Vec<T>) {
        // The receiver is dropped only with the walk itself.
        let _ = self.0.send(batch).await;
        // A store in memory answers at once, and the writer may share this thread.
        tokio::task::consume_budget().await;
    }
}

pub(crate) fn hosts(handle: Handle) -> BoxStream<'static, Result<HostReport>> {
    Output::stream(|mut output| async move {
        let mut parts = Parts::of(&handle, None).await?;
        while let Some(part) = parts.next(&handle, Purpose::Hosts).await? {
            for names in part.names().chunks(HOSTS_AT_ONCE) {
                output.give(part.reports(names)).await;
            }
        }
        Ok(())
    })
}

pub(crate) fn urls(handle: Handle, selection: Selection) -> BoxStream<'static, Result<UrlReport>> {
    Output::stream(|mut output| async move {
        let only = selection.host.as_deref().map(host_name).transpose()?;
        let mut parts = Parts::of(&handle, only.as_deref()).await?;
        while let Some(mut part) = parts.next(&handle, Purpose::Urls(only.as_deref())).await? {
            for name in only.clone().map_or_else(|| part.names(), |name| vec![name]) {
                part.list_host(&name, &selection, &mut output).await?;
            }
        }
        handle.lock().scheduler.budget().spill_file.check()
    })
}
