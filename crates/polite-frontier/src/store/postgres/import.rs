//! Filling a new crawl with the records of a folder.

use robots_policy::Timestamp;

use super::line::Line;
use super::{Postgres, clock};
use crate::error::{Error, ErrorKind, Result};
use crate::record::{Key, unseal};
use crate::store::Reader;

impl Postgres {
    /// The folder becomes node 0, which has just been evicted: whoever adopts its partitions replays its
    /// journal, and lets each host rest once. `its_clock` reads the folder's crawl clock.
    pub(crate) async fn import(&self, source: &dyn Reader, its_clock: impl Fn() -> Timestamp) -> Result<()> {
        let line = Line::new(&self.data.target, Some("BEGIN"));
        line.query("LOCK TABLE records IN EXCLUSIVE MODE", &[]).await?;
        if line.value("SELECT EXISTS (SELECT FROM records)", &[]).await? {
            let why = format_args!("{} is in use already; choose a new name with ?crawl=NAME", line.target);
            return Err(Error::new(ErrorKind::InUse, why));
        }
        let mut start = Some(Key(Vec::new()));
        while let Some(from) = start {
            let page = source.scan(from..Key(vec![u8::MAX])).await?;
            page.records.iter().try_for_each(|(key, value)| unseal(key, value.clone()).map(drop))?;
            let (keys, values): (Vec<_>, Vec<_>) =
                page.records.iter().map(|(key, value)| (&key.0, value)).unzip();
            let sql = "INSERT INTO records SELECT partition_of(k), k, v FROM unnest($1::bytea[], $2::bytea[]) put (k, v)";
            line.query(sql, &[&keys, &values]).await?;
            start = page.records.last().filter(|_| !page.is_last).map(|(key, _)| key.successor());
        }
        let sql = "INSERT INTO nodes (id, name, takeover, heard_at, clock, evicted) VALUES (0, 'folder', 0, nanos(), $1, true)";
        line.query(sql, &[&clock(its_clock())]).await?;
        for sql in [
            "UPDATE partitions SET first_record = 0, taken_over_at = nanos(), next_work = 0",
            "UPDATE meta SET notes = (SELECT count(*) FROM records WHERE partition = 1024 AND get_byte(key, 2) = 7)",
            "COMMIT",
        ] {
            line.query(sql, &[]).await?;
        }
        Ok(())
    }
}
