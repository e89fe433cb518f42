//! Filling a new crawl with the records of a folder.

use std::sync::Arc;

use super::connection::Connection;
use super::target::Target;
use crate::error::{Error, ErrorKind, Result};
use crate::format::FORMAT;
use crate::format::envelope::unseal;
use crate::format::key::Key;
use crate::store::interface::Reader;

/// The folder becomes node 0, which has just been evicted: whoever adopts its partitions replays its
/// journal, and lets each host rest once. `its_clock` reads the folder's crawl clock.
pub(super) async fn copy(
    source: &dyn Reader,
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
        let (keys, values): (Vec<_>, Vec<_>) =
            page.records.iter().map(|(key, value)| (&key.0, value)).unzip();
        let sql = "INSERT INTO records SELECT partition_of(k), k, v FROM unnest($1::bytea[], $2::bytea[]) put (k, v)";
        transaction.query(sql, &[&keys, &values]).await?;
        start = page.next_start();
    }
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
