//! Filling a new crawl with the records of a folder.

use std::sync::Arc;

use super::connection::Connection;
use super::target::Target;
use crate::error::{Error, ErrorKind, Result};
use crate::format::FORMAT;
use crate::format::envelope::unseal;
use crate::format::key::{Content, Key, Partition};
use crate::store::interface::Reader;

/// The folder becomes node 0, which has just been evicted: whoever adopts its partitions replays its
/// journal, and lets each host rest once. `its_clock` reads the folder's crawl clock.
///
/// A node has no cold hosts. So the chunks of their inboxes, and then `inbox_tails`, become messages for their owners.
pub(super) async fn copy(
    source: &dyn Reader,
    inbox_tails: Vec<(Partition, Vec<u8>)>,
    target: &Arc<Target>,
    its_clock: impl Fn() -> i64,
) -> Result<()> {
    let transaction = Connection::new(target, Some("BEGIN"));
    transaction.query("LOCK TABLE records IN EXCLUSIVE MODE", &[]).await?;
    if transaction.value("SELECT EXISTS (SELECT FROM records)", &[]).await? {
        let why = format_args!("{target} is in use already; choose a new name with ?crawl=NAME");
        return Err(Error::new(ErrorKind::InUse, why));
    }
    let mut start = Some(Key::all().start);
    while let Some(from) = start {
        let page = source.scan(from..Key::all().end).await?;
        page.records.iter().try_for_each(|(key, value)| unseal(key, value.clone()).map(drop))?;
        let is_of = |key: &Key, content| key.content() == Some(content);
        let chunks = page.records.iter().filter(|(key, _)| is_of(key, Content::Inbox));
        send(&transaction, chunks.filter_map(|(key, chunk)| Some((key.partition()?, chunk))).collect())
            .await?;
        let records =
            page.records.iter().filter(|(key, _)| !is_of(key, Content::Inbox) && !is_of(key, Content::Cold));
        let (keys, values): (Vec<_>, Vec<_>) = records.map(|(key, value)| (&key.0, value)).unzip();
        let sql = "INSERT INTO records SELECT partition_of(k), k, v FROM unnest($1::bytea[], $2::bytea[]) put (k, v)";
        transaction.query(sql, &[&keys, &values]).await?;
        start = page.next_start();
    }
    send(&transaction, inbox_tails.iter().map(|(partition, tail)| (*partition, tail)).collect()).await?;
    let sql = "INSERT INTO nodes (id, name, takeover, heard_at, clock, evicted, format)
               VALUES (0, 'folder', 0, nanos(), $1, true, $2)";
    transaction.query(sql, &[&its_clock(), &FORMAT.cast_signed()]).await?;
    for sql in [
        "UPDATE partitions SET first_record = 0, taken_over_at = nanos(), next_work = 0",
        "UPDATE meta SET notes = (SELECT count(*) FROM records WHERE partition = 1024 AND get_byte(key, 2) = 7)",
        "COMMIT",
    ] {
        transaction.query(sql, &[]).await?;
    }
    Ok(())
}

/// Each run of messages is sealed already.
async fn send(transaction: &Connection, runs: Vec<(Partition, &Vec<u8>)>) -> Result<()> {
    let (partitions, runs): (Vec<_>, Vec<_>) =
        runs.into_iter().map(|(partition, run)| (partition.0.cast_signed(), run)).unzip();
    let sql = "INSERT INTO inbox (partition, bag) SELECT * FROM unnest($1::smallint[], $2::bytea[])";
    transaction.query(sql, &[&partitions, &runs]).await.map(drop)
}
