//! A crawl in PostgreSQL. The rules of ownership are the functions of `postgres/format-1.sql`.

mod bad_url;
mod certificate;
mod connection;
mod import;
mod parameters;
mod schema;
mod target;
mod tls;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use connection::{Connection, column};
use futures::FutureExt;
use robots_policy::Timestamp;
use target::Target;
use tokio::sync::OnceCell;
use tokio_postgres::Row;

use super::batch::Batch;
use super::cluster::{Cluster, Heartbeat, Node, Renewal, Snapshot, StoredPartition};
use super::inbox::{BYTES_AT_ONCE, InboxRow, ROW_OVERHEAD};
use super::interface::{Call, Page, Reader};
use crate::error::Result;
use crate::format::FORMAT;
use crate::format::key::{Key, Partition};

const ROWS_PER_PAGE: i64 = 256;
const INBOX_ROWS_AT_ONCE: i64 = 2048;
/// Longer waits are stored as "never", so that sums of times fit a `bigint`.
const LONGEST_WAIT: Duration = Duration::from_hours(100 * 366 * 24);

pub(crate) struct Postgres {
    data: Connection,
    /// Heartbeats have a connection of their own, so that no read or commit stands in their way.
    control: Connection,
    /// Set once the crawl is known to be in the current format.
    upgraded: OnceCell<()>,
}

fn nanos(wait: Duration) -> Option<i64> {
    (wait < LONGEST_WAIT).then_some(wait.as_nanos() as i64)
}

fn clock(now: Timestamp) -> i64 {
    (now - Timestamp::ZERO).as_nanos().try_into().unwrap_or(i64::MAX)
}

fn duration(nanos: i64) -> Duration {
    Duration::from_nanos(nanos.max(0).cast_unsigned())
}

fn number(row: &Row, index: usize) -> Result<u64> {
    column::<i64>(row, index).map(i64::cast_unsigned)
}

fn smallints<'a>(partitions: impl IntoIterator<Item = &'a Partition>) -> Vec<i16> {
    partitions.into_iter().map(|partition| partition.0.cast_signed()).collect()
}

fn stored_partition(row: &Row) -> Result<StoredPartition> {
    Ok(StoredPartition {
        partition: Partition(column::<i16>(row, 0)?.cast_unsigned()),
        writer: number(row, 3)?,
        first_record: column::<Option<i64>>(row, 4)?.map(i64::cast_unsigned),
        their_now: Timestamp::ZERO + duration(column(row, 5)?),
        since_takeover: duration(column(row, 6)?),
    })
}

impl Postgres {
    pub(crate) async fn open(url: &str, create: bool) -> Result<Self> {
        let this = Self::on(&Arc::new(Target::parse(url)?), None);
        if schema::open(&this.data, create).await? == FORMAT {
            let _ = this.upgraded.set(());
        }
        Ok(this)
    }

    fn on(target: &Arc<Target>, begin: Option<&'static str>) -> Self {
        Self {
            data: Connection::new(target, begin),
            control: Connection::new(target, None),
            upgraded: OnceCell::new(),
        }
    }

    /// Comes before every write, so that only looking at a crawl of an earlier format leaves it as it is.
    async fn upgrade(&self) -> Result<()> {
        self.upgraded.get_or_try_init(|| schema::upgrade(self.data.target())).await.map(drop)
    }

    /// Fills a new crawl with the records of a folder, whose crawl clock `its_clock` reads.
    pub(crate) async fn import(&self, source: &dyn Reader, its_clock: impl Fn() -> Timestamp) -> Result<()> {
        self.upgrade().await?;
        import::copy(source, self.data.target(), || clock(its_clock())).await
    }
}

impl Reader for Postgres {
    fn get<'a>(&'a self, keys: &'a [Key]) -> Call<'a, Vec<Option<Vec<u8>>>> {
        let sql = "SELECT (SELECT value FROM records WHERE partition = partition_of(k) AND key = k)
                   FROM unnest($1::bytea[]) WITH ORDINALITY wanted (k, n) ORDER BY n";
        let keys: Vec<&[u8]> = keys.iter().map(|key| &key.0[..]).collect();
        async move { self.data.query(sql, &[&keys]).await?.iter().map(|row| column(row, 0)).collect() }
            .boxed()
    }

    /// A range never spans partitions.
    fn scan(&self, range: Range<Key>) -> Call<'_, Page> {
        let sql = "SELECT key, value FROM records WHERE partition = partition_of($1) AND key >= $1 AND key < $2 ORDER BY key LIMIT $3";
        Box::pin(async move {
            let rows = self.data.query(sql, &[&range.start.0, &range.end.0, &ROWS_PER_PAGE]).await?;
            let records =
                rows.iter().map(|row| Ok((Key(column(row, 0)?), column(row, 1)?))).collect::<Result<_>>()?;
            Ok(Page { records, is_last: (rows.len() as i64) < ROWS_PER_PAGE })
        })
    }
}

impl Cluster for Postgres {
    fn now(&self) -> Call<'_, Timestamp> {
        async { Ok(Timestamp::ZERO + duration(self.data.value("SELECT nanos()", &[]).await?)) }.boxed()
    }

    fn agree<'a>(&'a self, key: &'a Key, value: &'a [u8]) -> Call<'a, Vec<u8>> {
        let sql = "INSERT INTO records VALUES (partition_of($1), $1, $2)
                   ON CONFLICT (partition, key) DO UPDATE SET value = records.value RETURNING value";
        Box::pin(async move {
            // Reading first lets a role with no right to write look at a crawl.
            match self.get(std::slice::from_ref(key)).await?.pop().flatten() {
                Some(agreed) => Ok(agreed),
                None => self.data.value(sql, &[&key.0, &value]).await,
            }
        })
    }

    fn join(&self, takeover: Duration, now: Timestamp) -> Call<'_, u64> {
        let sql = "INSERT INTO nodes (name, takeover, heard_at, clock, format)
                   VALUES (coalesce(host(inet_client_addr()), 'local') || ' pid ' || $1::bigint, $2, nanos(), $3, $4)
                   RETURNING id";
        let (pid, format) = (i64::from(std::process::id()), FORMAT.cast_signed());
        Box::pin(async move {
            self.upgrade().await?;
            number(&self.control.row(sql, &[&pid, &nanos(takeover), &clock(now), &format]).await?, 0)
        })
    }

    fn renew(&self, heartbeat: Heartbeat) -> Call<'_, Option<Renewal>> {
        Box::pin(async move {
            let (node, last_commit) = (heartbeat.node.cast_signed(), heartbeat.last_commit.cast_signed());
            let sql = "SELECT * FROM beat($1, $2, $3, $4, $5)";
            let row = self
                .control
                .row(
                    sql,
                    &[
                        &node,
                        &clock(heartbeat.now),
                        &nanos(heartbeat.next_work),
                        &last_commit,
                        &heartbeat.is_leaving,
                    ],
                )
                .await?;
            let Some(last_commit) = column::<Option<i64>>(&row, 0)? else { return Ok(None) };
            let claims = self
                .control
                .query("SELECT * FROM tenancies WHERE owner = $1 AND NOT adopted", &[&node])
                .await?;
            Ok(Some(Renewal {
                last_commit: last_commit.cast_unsigned(),
                share: number(&row, 1)? as usize,
                claims: claims.iter().map(stored_partition).collect::<Result<_>>()?,
                next_work: column::<Option<i64>>(&row, 2)?.map_or(Duration::MAX, duration),
                has_messages: column(&row, 3)?,
                notes: number(&row, 4)?,
            }))
        })
    }

    fn commit<'a>(&'a self, node: Option<u64>, batch: &'a Batch) -> Call<'a, bool> {
        Box::pin(async move {
            let (mut put_keys, mut put_values, mut dead_keys) = (Vec::new(), Vec::new(), Vec::new());
            for (Key(key), value) in &batch.writes {
                put_values.extend(value);
                if value.is_some() { put_keys.push(key) } else { dead_keys.push(key) }
            }
            let writes = &batch.cluster;
            self.upgrade().await?;
            self.data
                .value(
                    "SELECT save($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)",
                    &[
                        &node.map(u64::cast_signed),
                        &batch.sequence.cast_signed(),
                        &put_keys,
                        &put_values,
                        &dead_keys,
                        &smallints(writes.outbox.batches().keys()),
                        &writes.outbox.batches().values().collect::<Vec<_>>(),
                        &smallints(writes.collected.iter().map(|(partition, _)| partition)),
                        &writes.collected.iter().map(|(_, id)| id.cast_signed()).collect::<Vec<_>>(),
                        &smallints(&writes.adopted),
                        &smallints(writes.released.iter().map(|(partition, _)| partition)),
                        &writes.released.iter().map(|&(_, wait)| nanos(wait)).collect::<Vec<_>>(),
                        &writes.notes,
                    ],
                )
                .await
        })
    }

    fn inbox<'a>(&'a self, partitions: &'a [Partition], after: u64) -> Call<'a, Vec<InboxRow>> {
        // The length of a value is known without reading it, so only those that are wanted are read.
        let sql = "SELECT partition, id, bag FROM (
                       SELECT *, sum(length(bag)) OVER (ORDER BY id) - length(bag) AS bytes_before FROM (
                           SELECT * FROM inbox WHERE partition = ANY ($1) AND id > $2 ORDER BY id LIMIT $3
                       ) oldest
                   ) measured WHERE bytes_before < $4 ORDER BY id";
        let inbox_row = |row: &Row| {
            let partition = Partition(column::<i16>(row, 0)?.cast_unsigned());
            Ok(InboxRow { partition, id: number(row, 1)?, sealed: column(row, 2)? })
        };
        Box::pin(async move {
            let (partitions, after, bytes) =
                (smallints(partitions), after.cast_signed(), BYTES_AT_ONCE as i64);
            let rows = self.data.query(sql, &[&partitions, &after, &INBOX_ROWS_AT_ONCE, &bytes]).await?;
            rows.iter().map(inbox_row).collect()
        })
    }

    fn inbox_size(&self) -> Call<'_, u64> {
        let sql = "SELECT coalesce(sum(length(bag) + $1::bigint), 0)::bigint FROM inbox";
        async move { number(&self.data.row(sql, &[&ROW_OVERHEAD.cast_signed()]).await?, 0) }.boxed()
    }

    fn leave(&self, node: u64) -> Call<'_, ()> {
        async move { self.data.query("SELECT evict($1)", &[&node.cast_signed()]).await.map(drop) }.boxed()
    }

    fn snapshot(&self) -> Call<'_, Snapshot> {
        let sql = "SELECT id, name, (SELECT count(*) FROM partitions WHERE owner = n.id), heard_at + takeover > nanos()
                   FROM nodes n WHERE NOT evicted ORDER BY id";
        let node = |row: &Row| {
            Ok(Node {
                id: number(row, 0)?,
                name: column(row, 1)?,
                partitions: number(row, 2)? as u32,
                alive: column(row, 3)?,
            })
        };
        Box::pin(async move {
            let view = Self::on(self.data.target(), Some("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"));
            let nodes = view.data.query(sql, &[]).await?.iter().map(node).collect::<Result<_>>()?;
            let partitions = view
                .data
                .query("SELECT * FROM tenancies", &[])
                .await?
                .iter()
                .map(stored_partition)
                .collect::<Result<_>>()?;
            Ok(Snapshot { nodes, partitions, view: Box::new(view) })
        })
    }
}
