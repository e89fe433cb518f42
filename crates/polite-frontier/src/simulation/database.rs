//! The rules of `schema.sql` in memory, behind a connection that lags and breaks.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use parking_lot::Mutex;
use robots_policy::Timestamp;
use tokio::time::Instant;

use crate::Node;
use crate::clock::time_until;
use crate::error::{Error, ErrorKind};
use crate::record::{Key, PARTITIONS, Partition};
use crate::store::{Batch, Beat, Call, Cluster, Letter, Memory, Page, Pulse, Reader, Snapshot, Tenancy};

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
type Witness = Arc<dyn Fn(u64) + Send + Sync>;

pub(crate) struct Database {
    tables: Mutex<Tables>,
    records: Memory,
    started: Instant,
    witness: Witness,
}

impl Database {
    pub(crate) fn new(witness: Witness) -> Arc<Self> {
        let partitions =
            vec![PartitionRow { next_work: Timestamp::MAX, ..PartitionRow::default() }; PARTITIONS];
        let tables = Mutex::new(Tables { partitions, ..Tables::default() });
        Arc::new(Self { tables, records: Memory::default(), started: Instant::now(), witness })
    }

    fn now(&self) -> Timestamp {
        Timestamp::ZERO + super::scenario::EPOCH + self.started.elapsed()
    }

    fn beat(&self, tables: &mut Tables, pulse: Pulse) -> Option<Beat> {
        let now = self.now();
        let row = tables.nodes.get_mut(&pulse.node).filter(|row| !row.is_evicted)?;
        let last_commit = row.last_commit;
        (row.heard_at, row.clock, row.is_leaving) = (now, pulse.now, pulse.is_leaving);
        row.next_work =
            if last_commit == pulse.last_commit { now + pulse.next_work } else { Timestamp::ZERO };
        let silent =
            tables.nodes.iter().filter(|(_, row)| !row.is_evicted && row.heard_at + row.takeover < now);
        for node in silent.map(|(&node, _)| node).collect::<Vec<_>>() {
            tables.evict(node, now);
            (self.witness)(node);
        }
        let live = || tables.nodes.iter().filter(|(_, row)| !row.is_evicted);
        let unadopted = tables.partitions.iter().filter(|row| !row.is_adopted);
        let work = live()
            .map(|(_, row)| row.next_work)
            .chain(unadopted.map(|row| row.owner.map_or(row.next_work, |_| now)));
        let next_work = time_until(work.chain(tables.inbox.first_key_value().map(|_| now)).min()?, now);
        let staying: Vec<u64> = live().filter(|(_, row)| !row.is_leaving).map(|(&node, _)| node).collect();
        let rank = staying.iter().position(|&node| node == pulse.node);
        let share = rank
            .map_or(0, |rank| PARTITIONS / staying.len() + usize::from(rank < PARTITIONS % staying.len()));
        let ours = Some(pulse.node);
        let wanted = share.saturating_sub(tables.partitions.iter().filter(|row| row.owner == ours).count());
        tables
            .partitions
            .iter_mut()
            .filter(|row| row.owner.is_none())
            .take(wanted)
            .for_each(|row| row.owner = ours);
        let claims = tables.tenancies(now, |row| row.owner == ours && !row.is_adopted);
        let has_mail =
            tables.inbox.values().any(|(partition, _)| tables.partitions[partition.index()].owner == ours);
        Some(Beat { last_commit, share, claims, next_work, has_mail, notes: tables.notes })
    }

    fn commit(&self, tables: &mut Tables, node: Option<u64>, batch: &Batch) -> bool {
        if let Some(row) = node.and_then(|node| tables.nodes.get_mut(&node)) {
            if row.is_evicted || row.last_commit >= batch.sequence {
                return row.last_commit >= batch.sequence;
            }
            (row.last_commit, row.next_work) = (batch.sequence, Timestamp::ZERO);
        }
        self.records.apply(batch.writes.clone());
        for (&partition, bag) in &batch.post.mail {
            tables.last_id += 1;
            tables.inbox.insert(tables.last_id, (partition, bag.clone()));
        }
        batch.post.collected.iter().for_each(|(_, id)| drop(tables.inbox.remove(id)));
        for partition in &batch.post.adopted {
            let row = &mut tables.partitions[partition.index()];
            assert_eq!(row.owner, node);
            (row.is_adopted, row.writer, row.first_record) = (true, node.unwrap(), Some(batch.sequence));
        }
        for &(partition, wait) in &batch.post.released {
            let row = &mut tables.partitions[partition.index()];
            assert_eq!(row.owner, node);
            (row.owner, row.is_adopted, row.first_record, row.next_work) =
                (None, false, None, self.now() + wait);
        }
        for note in &batch.post.notes {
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

    fn tenancies(&self, now: Timestamp, wanted: impl Fn(&PartitionRow) -> bool) -> Vec<Tenancy> {
        let tenancy = |(partition, row): (Partition, &PartitionRow)| Tenancy {
            partition,
            writer: row.writer,
            first_record: row.first_record,
            their_now: self.nodes.get(&row.writer).map_or(now, |node| node.clock + (now - node.heard_at)),
            since_takeover: now - row.taken_over_at,
        };
        Partition::all().zip(&self.partitions).filter(|(_, row)| wanted(row)).map(tenancy).collect()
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

    fn beat(&self, pulse: Pulse) -> Call<'_, Option<Beat>> {
        self.call(move |tables| self.database.beat(tables, pulse))
    }

    fn commit<'a>(&'a self, node: Option<u64>, batch: &'a Batch) -> Call<'a, bool> {
        self.call(move |tables| self.database.commit(tables, node, batch))
    }

    fn mail<'a>(&'a self, partitions: &'a [Partition], after: u64) -> Call<'a, Vec<Letter>> {
        self.call(move |tables| {
            let letters =
                tables.inbox.range(after + 1..).filter(|(_, (partition, _))| partitions.contains(partition));
            letters
                .take(50)
                .map(|(&id, (partition, bag))| Letter { partition: *partition, id, bag: bag.clone() })
                .collect()
        })
    }

    fn leave(&self, node: u64) -> Call<'_, ()> {
        self.call(move |tables| tables.evict(node, self.database.now()))
    }

    fn snapshot(&self) -> Call<'_, Snapshot> {
        self.call(|tables| {
            let Database { records, started, witness, .. } = &*self.database;
            let records = Memory(Mutex::new(records.0.lock().clone()));
            let copy = Database {
                tables: Mutex::new(tables.clone()),
                records,
                started: *started,
                witness: witness.clone(),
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
                tenancies: tables.tenancies(self.database.now(), |_| true),
                view: Box::new(Arc::into_inner(Link::new(&Arc::new(copy), Duration::ZERO)).unwrap()),
            }
        })
    }
}
