//! The rules of `format-1.sql` in memory, behind a connection that lags and breaks.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use robots_policy::Timestamp;
use tokio::time::Instant;

use crate::clock::time_until;
use crate::error::{Error, ErrorKind};
use crate::format::key::{Key, PARTITIONS, Partition};
use crate::store::batch::Batch;
use crate::store::cluster::{Cluster, Heartbeat, Node, Renewal, Snapshot, StoredPartition};
use crate::store::inbox::{BYTES_AT_ONCE, InboxRow, ROW_OVERHEAD};
use crate::store::interface::{Call, Page, Reader};
use crate::store::memory::Memory;

/// What the database's clock, and a right wall clock, read when a run begins.
pub(crate) const EPOCH: Duration = Duration::from_secs(1_800_000_000);

#[derive(Clone, Default)]
struct NodeRow {
    takeover: Duration,
    heard_at: Timestamp,
    clock: Timestamp,
    last_commit: u64,
    next_work: Timestamp,
    is_leaving: bool,
    is_evicted: bool,
}

#[derive(Clone, Default)]
struct PartitionRow {
    owner: Option<u64>,
    is_adopted: bool,
    writer: u64,
    first_record: Option<u64>,
    taken_over_at: Timestamp,
    next_work: Timestamp,
}

#[derive(Clone, Default)]
struct Tables {
    nodes: BTreeMap<u64, NodeRow>,
    partitions: Vec<PartitionRow>,
    inbox: BTreeMap<u64, (Partition, Vec<u8>)>,
    last_id: u64,
    notes: u64,
}

/// Hears of each node that is evicted against its will.
type OnEviction = Arc<dyn Fn(u64) + Send + Sync>;

pub(crate) struct Database {
    tables: Mutex<Tables>,
    records: Memory,
    started: Instant,
    /// How far its clock has been set forward.
    steps: Mutex<Duration>,
    on_eviction: OnEviction,
}

impl Database {
    pub(crate) fn new(on_eviction: OnEviction) -> Arc<Self> {
        let partitions =
            vec![PartitionRow { next_work: Timestamp::MAX, ..PartitionRow::default() }; PARTITIONS];
        let tables = Mutex::new(Tables { partitions, ..Tables::default() });
        Arc::new(Self {
            tables,
            records: Memory::default(),
            started: Instant::now(),
            steps: Mutex::default(),
            on_eviction,
        })
    }

    fn now(&self) -> Timestamp {
        Timestamp::ZERO + EPOCH + self.started.elapsed() + *self.steps.lock()
    }

    pub(crate) fn step_clock(&self, forward: Duration) {
        *self.steps.lock() += forward;
    }

    fn renew(&self, tables: &mut Tables, heartbeat: Heartbeat) -> Option<Renewal> {
        let now = self.now();
        let row = tables.nodes.get_mut(&heartbeat.node).filter(|row| !row.is_evicted)?;
        let last_commit = row.last_commit;
        (row.heard_at, row.clock, row.is_leaving) = (now, heartbeat.now, heartbeat.is_leaving);
        row.next_work =
            if last_commit == heartbeat.last_commit { now + heartbeat.next_work } else { Timestamp::ZERO };
        let silent =
            tables.nodes.iter().filter(|(_, row)| !row.is_evicted && row.heard_at + row.takeover < now);
        for node in silent.map(|(&node, _)| node).collect::<Vec<_>>() {
            tables.evict(node, now);
            (self.on_eviction)(node);
        }
        let live = || tables.nodes.iter().filter(|(_, row)| !row.is_evicted);
        let unadopted = tables.partitions.iter().filter(|row| !row.is_adopted);
        let work = live()
            .map(|(_, row)| row.next_work)
            .chain(unadopted.map(|row| row.owner.map_or(row.next_work, |_| now)));
        let next_work = time_until(work.chain(tables.inbox.first_key_value().map(|_| now)).min()?, now);
        let staying: Vec<u64> = live().filter(|(_, row)| !row.is_leaving).map(|(&node, _)| node).collect();
        let rank = staying.iter().position(|&node| node == heartbeat.node);
        let share = rank
            .map_or(0, |rank| PARTITIONS / staying.len() + usize::from(rank < PARTITIONS % staying.len()));
        let ours = Some(heartbeat.node);
        let wanted = share.saturating_sub(tables.partitions.iter().filter(|row| row.owner == ours).count());
        tables
            .partitions
            .iter_mut()
            .filter(|row| row.owner.is_none())
            .take(wanted)
            .for_each(|row| row.owner = ours);
        let claims = tables.stored_partitions(now, |row| row.owner == ours && !row.is_adopted);
        let has_messages =
            tables.inbox.values().any(|(partition, _)| tables.partitions[partition.index()].owner == ours);
        Some(Renewal { last_commit, share, claims, next_work, has_messages, notes: tables.notes })
    }

    fn commit(&self, tables: &mut Tables, node: Option<u64>, batch: &Batch) -> bool {
        if let Some(row) = node.and_then(|node| tables.nodes.get_mut(&node)) {
            if row.is_evicted || row.last_commit >= batch.sequence {
                return row.last_commit >= batch.sequence;
            }
            (row.last_commit, row.next_work) = (batch.sequence, Timestamp::ZERO);
        }
        self.records.apply(batch.writes.clone());
        for (&partition, sealed) in batch.cluster.outbox.batches() {
            tables.last_id += 1;
            tables.inbox.insert(tables.last_id, (partition, sealed.clone()));
        }
        batch.cluster.collected.iter().for_each(|(_, id)| drop(tables.inbox.remove(id)));
        for partition in &batch.cluster.adopted {
            let row = &mut tables.partitions[partition.index()];
            assert_eq!(row.owner, node);
            (row.is_adopted, row.writer, row.first_record) = (true, node.unwrap(), Some(batch.sequence));
        }
        for &(partition, wait) in &batch.cluster.released {
            let row = &mut tables.partitions[partition.index()];
            assert_eq!(row.owner, node);
            (row.owner, row.is_adopted, row.first_record, row.next_work) =
                (None, false, None, self.now() + wait);
        }
        for note in &batch.cluster.notes {
            self.records.apply([(Key::note(tables.notes), Some(note.clone()))]);
            tables.notes += 1;
        }
        true
    }
}

impl Tables {
    fn evict(&mut self, node: u64, now: Timestamp) {
        self.nodes.entry(node).or_default().is_evicted = true;
        for row in self.partitions.iter_mut().filter(|row| row.owner == Some(node)) {
            (row.owner, row.is_adopted, row.taken_over_at, row.next_work) =
                (None, false, now, Timestamp::ZERO);
        }
    }

    fn stored_partitions(
        &self,
        now: Timestamp,
        wanted: impl Fn(&PartitionRow) -> bool,
    ) -> Vec<StoredPartition> {
        let stored = |(partition, row): (Partition, &PartitionRow)| StoredPartition {
            partition,
            writer: row.writer,
            first_record: row.first_record,
            their_now: self.nodes.get(&row.writer).map_or(now, |node| node.clock + (now - node.heard_at)),
            since_takeover: now - row.taken_over_at,
        };
        Partition::all().zip(&self.partitions).filter(|(_, row)| wanted(row)).map(stored).collect()
    }
}

/// One process's connection.
pub(crate) struct Link {
    pub(crate) database: Arc<Database>,
    pub(crate) lag: Duration,
    pub(crate) cut_until: Mutex<Instant>,
    /// The number that it last joined under.
    pub(crate) node: Mutex<u64>,
}

impl Link {
    pub(crate) fn new(database: &Arc<Database>, lag: Duration) -> Arc<Self> {
        Arc::new(Self {
            database: database.clone(),
            lag,
            cut_until: Mutex::new(Instant::now()),
            node: Mutex::new(0),
        })
    }

    async fn cross(&self) -> Result<(), Error> {
        tokio::time::sleep(self.lag).await;
        let is_cut = Instant::now() < *self.cut_until.lock();
        if is_cut { Err(Error::new(ErrorKind::Unavailable, "the connection is lost")) } else { Ok(()) }
    }

    /// Either the call or its answer may be lost.
    fn call<'a, T: Send + 'a>(&'a self, run: impl FnOnce(&mut Tables) -> T + Send + 'a) -> Call<'a, T> {
        Box::pin(async move {
            self.cross().await?;
            let answer = run(&mut self.database.tables.lock());
            self.cross().await.map(|()| answer)
        })
    }
}

impl Reader for Link {
    fn get<'a>(&'a self, keys: &'a [Key]) -> Call<'a, Vec<Option<Vec<u8>>>> {
        async { self.cross().await.and(self.database.records.get(keys).await) }.boxed()
    }

    fn scan(&self, range: Range<Key>) -> Call<'_, Page> {
        async { self.cross().await.and(self.database.records.scan(range).await) }.boxed()
    }
}

impl Cluster for Link {
    fn now(&self) -> Call<'_, Timestamp> {
        self.call(|_| self.database.now())
    }

    fn agree<'a>(&'a self, key: &'a Key, value: &'a [u8]) -> Call<'a, Vec<u8>> {
        self.call(|_| {
            self.database.records.0.lock().entry(key.clone()).or_insert_with(|| value.to_vec()).clone()
        })
    }

    fn join(&self, takeover: Duration, clock: Timestamp) -> Call<'_, u64> {
        self.call(move |tables| {
            tables.last_id += 1;
            tables.nodes.insert(
                tables.last_id,
                NodeRow { takeover, clock, heard_at: self.database.now(), ..NodeRow::default() },
            );
            *self.node.lock() = tables.last_id;
            tables.last_id
        })
    }

    fn renew(&self, heartbeat: Heartbeat) -> Call<'_, Option<Renewal>> {
        self.call(move |tables| self.database.renew(tables, heartbeat))
    }

    fn commit<'a>(&'a self, node: Option<u64>, batch: &'a Batch) -> Call<'a, bool> {
        self.call(move |tables| self.database.commit(tables, node, batch))
    }

    fn inbox<'a>(&'a self, partitions: &'a [Partition], after: u64) -> Call<'a, Vec<InboxRow>> {
        self.call(move |tables| {
            let (mut rows, mut bytes) = (Vec::new(), 0);
            for (&id, (partition, sealed)) in tables.inbox.range(after + 1..) {
                if partitions.contains(partition) && bytes < BYTES_AT_ONCE && rows.len() < 50 {
                    bytes += sealed.len();
                    rows.push(InboxRow { partition: *partition, id, sealed: sealed.clone() });
                }
            }
            rows
        })
    }

    fn inbox_size(&self) -> Call<'_, u64> {
        self.call(|tables| tables.inbox.values().map(|(_, sealed)| sealed.len() as u64 + ROW_OVERHEAD).sum())
    }

    fn leave(&self, node: u64) -> Call<'_, ()> {
        self.call(move |tables| tables.evict(node, self.database.now()))
    }

    fn snapshot(&self) -> Call<'_, Snapshot> {
        self.call(|tables| {
            let Database { records, started, on_eviction, .. } = &*self.database;
            let records = Memory(Mutex::new(records.0.lock().clone()));
            let copy = Database {
                tables: Mutex::new(tables.clone()),
                records,
                started: *started,
                steps: Mutex::new(*self.database.steps.lock()),
                on_eviction: on_eviction.clone(),
            };
            let node = |&id: &u64| {
                let partitions = tables.partitions.iter().filter(|row| row.owner == Some(id)).count() as u32;
                Node { id, name: String::new(), partitions, alive: true }
            };
            Snapshot {
                nodes: tables
                    .nodes
                    .iter()
                    .filter(|(_, row)| !row.is_evicted)
                    .map(|(id, _)| node(id))
                    .collect(),
                partitions: tables.stored_partitions(self.database.now(), |_| true),
                view: Box::new(Arc::into_inner(Link::new(&Arc::new(copy), Duration::ZERO)).unwrap()),
            }
        })
    }
}
