//! Going through all hosts or URLs, a few at a time, while the crawl goes on.

use std::sync::Arc;

use futures::channel::mpsc;
use futures::future::ready;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, SinkExt, StreamExt};

use super::query::{CHUNKS_AT_ONCE, replica, snapshot};
use super::restore::Group;
use super::shared::{Shared, Storage};
use crate::address::host_name;
use crate::clock::Reading;
use crate::error::{Error, Result};
use crate::format::key::Partition;
use crate::handle::Handle;
use crate::host::state::HostId;
use crate::listing::{LaneCopy, Listed, Selection};
use crate::report::{HostReport, UrlReport};
use crate::scheduler::Scheduler;
use crate::store::cluster::{Cluster, Snapshot};
use crate::store::interface::Reader;

const HOSTS_AT_ONCE: usize = 256;
/// A cluster's partitions are read this many at a time.
const PARTITIONS_AT_ONCE: usize = 64;
/// A host whose URLs move while they are listed is gone through this often.
const PASSES: usize = 4;

/// Some of the crawl's hosts: this process's own, or a replica of some partitions of a cluster.
struct Part<'a> {
    shared: &'a Shared,
    reader: Arc<dyn Reader>,
    replica: Option<Scheduler>,
}

/// The parts that are still to come.
enum Parts {
    Own(Option<Arc<dyn Reader>>),
    Cluster(Arc<dyn Cluster>, std::vec::IntoIter<Group>),
}

impl Parts {
    /// All of them, or only that of one host.
    async fn of(shared: &Shared, host: Option<&str>) -> Result<Self> {
        shared.lock().check_open()?;
        match &shared.storage {
            Storage::Alone(store) => Ok(Self::Own(Some(store.upgrade().ok_or_else(Error::closed)?))),
            Storage::Cluster(cluster) => {
                let Snapshot { mut partitions, view, .. } = snapshot(shared, &**cluster).await?;
                partitions.retain(|stored| host.is_none_or(|host| Partition::of(host) == stored.partition));
                Ok(Self::Cluster(view.into(), Group::all(partitions, PARTITIONS_AT_ONCE).into_iter()))
            }
        }
    }

    async fn next<'a>(&mut self, shared: &'a Shared, with_seen: bool) -> Result<Option<Part<'a>>> {
        match self {
            Self::Own(reader) => Ok(reader.take().map(|reader| Part { shared, reader, replica: None })),
            Self::Cluster(view, groups) => {
                let Some(group) = groups.next() else { return Ok(None) };
                let replica = Some(replica(shared, &**view, &group, with_seen).await?);
                Ok(Some(Part { shared, reader: view.clone(), replica }))
            }
        }
    }
}

impl Part<'_> {
    fn look<T>(&self, look: impl FnOnce(&Scheduler, Reading) -> T) -> T {
        match &self.replica {
            Some(replica) => look(replica, self.shared.clock.read()),
            None => self.shared.look_fairly(|state, time| look(&state.scheduler, time)),
        }
    }

    /// What `describe` says of the next few hosts from number `first` on, which is moved past them.
    fn next_hosts<T>(
        &self,
        first: &mut HostId,
        describe: impl Fn(&Scheduler, HostId, Reading) -> T,
    ) -> Vec<T> {
        self.look(|scheduler, time| {
            let ids = scheduler.hosts().starting_at(*first).take(HOSTS_AT_ONCE).map(|(id, _)| id);
            ids.inspect(|id| *first = id + 1).map(|id| describe(scheduler, id, time)).collect()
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
            let copy = self.look(|scheduler, _| {
                let host = scheduler.hosts().get(scheduler.hosts().find(name)?);
                Some(host.check_whole().map(|()| (selection.lanes(host), selection.count(host))))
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
                let reports = self.look(|scheduler, time| {
                    let host = scheduler.hosts().get(scheduler.hosts().find(name)?);
                    Some(listed.take((host, scheduler.seed()), &mut lane, &part, time))
                });
                output.give(reports.unwrap_or_default()).await;
            }
        }
        Ok(())
    }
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
        while let Some(part) = parts.next(&handle, false).await? {
            let mut first = 0;
            while let reports = part.next_hosts(&mut first, Scheduler::report)
                && !reports.is_empty()
            {
                output.give(reports).await;
            }
        }
        Ok(())
    })
}

pub(crate) fn urls(handle: Handle, selection: Selection) -> BoxStream<'static, Result<UrlReport>> {
    Output::stream(|mut output| async move {
        let only = selection.host.as_deref().map(host_name).transpose()?;
        let mut parts = Parts::of(&handle, only.as_deref()).await?;
        while let Some(mut part) = parts.next(&handle, true).await? {
            if let Some(name) = &only {
                part.list_host(name, &selection, &mut output).await?;
                continue;
            }
            let mut first = 0;
            while let names =
                part.next_hosts(&mut first, |scheduler, id, _| scheduler.hosts().get(id).name().to_owned())
                && !names.is_empty()
            {
                for name in names {
                    part.list_host(&name, &selection, &mut output).await?;
                }
            }
        }
        Ok(())
    })
}
