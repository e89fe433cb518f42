//! A crawl in PostgreSQL. The rules of ownership are the functions of `postgres/schema.sql`.

mod import;
mod line;
mod target;
mod tls;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use line::{Line, column};
use robots_policy::Timestamp;
use target::Target;
use tokio_postgres::Row;

use super::{Batch, Beat, Call, Cluster, Letter, Page, Pulse, Reader, Snapshot, Tenancy};
use crate::Node;
use crate::error::{Error, ErrorKind, Result};
use crate::record::{FORMAT, Key, Partition};

const ROWS_PER_PAGE: i64 = 256;
const LETTERS_AT_ONCE: i64 = 2048;
/// Longer waits are stored as "never", so that sums of times fit a `bigint`.
const LONGEST_WAIT: Duration = Duration::from_hours(100 * 366 * 24);

pub(crate) struct Postgres {
    data: Line,
    /// Beats have a connection of their own, so that no read or commit stands in their way.
    control: Line,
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

fn tenancy(row: &Row) -> Result<Tenancy> {
    Ok(Tenancy {
        partition: Partition(column::<i16>(row, 0)?.cast_unsigned()),
        writer: number(row, 3)?,
        first_record: column::<Option<i64>>(row, 4)?.map(i64::cast_unsigned),
        their_now: Timestamp::ZERO + duration(column(row, 5)?),
        since_takeover: duration(column(row, 6)?),
    })
}

impl Postgres {
    pub(crate) async fn open(url: &str, create: bool) -> Result<Self> {
        let target = Arc::new(Target::parse(url)?);
        let (this, schema) = (Self::on(&target, None), target.schema());
        let refuse = |kind, what: &str| Err(Error::new(kind, format_args!("{target} {what}")));
        if !this.data.value::<bool>("SELECT to_regnamespace($1::text) IS NOT NULL", &[&schema]).await? {
            if !create {
                return refuse(
                    ErrorKind::NotFound,
                    "does not exist; start it, or choose another with ?crawl=NAME",
                );
            }
            this.data
                .create_schema(&format!("CREATE SCHEMA {schema};\n{}", include_str!("postgres/schema.sql")))
                .await?;
        }
        let is_ours = "SELECT EXISTS (SELECT FROM pg_attribute WHERE attrelid = to_regclass('meta') AND attname = 'format')";
        if !this.data.value::<bool>(is_ours, &[]).await? {
            return refuse(
                ErrorKind::Foreign,
                &format!("cannot use the schema {schema}, which holds something else"),
            );
        }
        match this.data.value::<i32>("SELECT format FROM meta", &[]).await?.cast_unsigned() {
            FORMAT => Ok(this),
            other => refuse(
                ErrorKind::NewerFormat,
                &format!("has format {other}, and this release reads only {FORMAT}; upgrade"),
            ),
        }
    }

    fn on(target: &Arc<Target>, begin: Option<&'static str>) -> Self {
        Self { data: Line::new(target, begin), control: Line::new(target, None) }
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
        let sql = "INSERT INTO nodes (name, takeover, heard_at, clock)
                   VALUES (coalesce(host(inet_client_addr()), 'local') || ' pid ' || $1::bigint, $2, nanos(), $3) RETURNING id";
        let pid = i64::from(std::process::id());
        async move { number(&self.control.row(sql, &[&pid, &nanos(takeover), &clock(now)]).await?, 0) }
            .boxed()
    }

    fn beat(&self, pulse: Pulse) -> Call<'_, Option<Beat>> {
        Box::pin(async move {
            let (node, last_commit) = (pulse.node.cast_signed(), pulse.last_commit.cast_signed());
            let sql = "SELECT * FROM beat($1, $2, $3, $4, $5)";
            let row = self
                .control
                .row(
                    sql,
                    &[&node, &clock(pulse.now), &nanos(pulse.next_work), &last_commit, &pulse.is_leaving],
                )
                .await?;
            let Some(last_commit) = column::<Option<i64>>(&row, 0)? else { return Ok(None) };
            let claims = self
                .control
                .query("SELECT * FROM tenancies WHERE owner = $1 AND NOT adopted", &[&node])
                .await?;
            Ok(Some(Beat {
                last_commit: last_commit.cast_unsigned(),
                share: number(&row, 1)? as usize,
                claims: claims.iter().map(tenancy).collect::<Result<_>>()?,
                next_work: column::<Option<i64>>(&row, 2)?.map_or(Duration::MAX, duration),
                has_mail: column(&row, 3)?,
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
            let post = &batch.post;
            self.data
                .value(
                    "SELECT save($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13)",
                    &[
                        &node.map(u64::cast_signed),
                        &batch.sequence.cast_signed(),
                        &put_keys,
                        &put_values,
                        &dead_keys,
                        &smallints(post.mail.keys()),
                        &post.mail.values().collect::<Vec<_>>(),
                        &smallints(post.collected.iter().map(|(partition, _)| partition)),
                        &post.collected.iter().map(|(_, id)| id.cast_signed()).collect::<Vec<_>>(),
                        &smallints(&post.adopted),
                        &smallints(post.released.iter().map(|(partition, _)| partition)),
                        &post.released.iter().map(|&(_, wait)| nanos(wait)).collect::<Vec<_>>(),
                        &post.notes,
                    ],
                )
                .await
        })
    }

    fn mail<'a>(&'a self, partitions: &'a [Partition], after: u64) -> Call<'a, Vec<Letter>> {
        let sql = "SELECT partition, id, bag FROM inbox WHERE partition = ANY ($1) AND id > $2 ORDER BY id LIMIT $3";
        let letter = |row: &Row| {
            Ok(Letter {
                partition: Partition(column::<i16>(row, 0)?.cast_unsigned()),
                id: number(row, 1)?,
                bag: column(row, 2)?,
            })
        };
        Box::pin(async move {
            self.data
                .query(sql, &[&smallints(partitions), &after.cast_signed(), &LETTERS_AT_ONCE])
                .await?
                .iter()
                .map(letter)
                .collect()
        })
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
            let view = Self::on(&self.data.target, Some("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"));
            let nodes = view.data.query(sql, &[]).await?.iter().map(node).collect::<Result<_>>()?;
            let tenancies = view
                .data
                .query("SELECT * FROM tenancies", &[])
                .await?
                .iter()
                .map(tenancy)
                .collect::<Result<_>>()?;
            Ok(Snapshot { nodes, tenancies, view: Box::new(view) })
        })
    }
}
