//! Making a crawl's tables, and bringing those of an earlier format up to date.

use std::sync::Arc;

use super::connection::Connection;
use super::target::Target;
use crate::error::{Error, ErrorKind, Result};
use crate::format::FORMAT;

const FORMAT_1: &str = include_str!("format-1.sql");
/// What makes each format of the one before, from format 2 on.
const UPGRADES: [&str; FORMAT as usize - 1] = [include_str!("format-2.sql"), include_str!("format-3.sql")];

fn refuse<T>(target: &Target, kind: ErrorKind, what: &str) -> Result<T> {
    Err(Error::new(kind, format_args!("{target} {what}")))
}

/// Finds the crawl or, with `create`, makes it. Returns its format.
pub(super) async fn open(connection: &Connection, create: bool) -> Result<u32> {
    let (target, schema) = (connection.target(), connection.target().schema());
    if !connection.value::<bool>("SELECT to_regnamespace($1::text) IS NOT NULL", &[&schema]).await? {
        if !create {
            return refuse(
                target,
                ErrorKind::NotFound,
                "does not exist; start it, or choose another with ?crawl=NAME",
            );
        }
        let upgrades = UPGRADES.join("\n");
        connection.create_schema(&format!("CREATE SCHEMA {schema};\n{FORMAT_1}\n{upgrades}")).await?;
    }
    let is_ours = "SELECT EXISTS (SELECT FROM pg_attribute WHERE attrelid = to_regclass('meta') AND attname = 'format')";
    if !connection.value::<bool>(is_ours, &[]).await? {
        return refuse(
            target,
            ErrorKind::Foreign,
            &format!("cannot use the schema {schema}, which holds something else"),
        );
    }
    let format = connection.value::<i32>("SELECT format FROM meta", &[]).await?.cast_unsigned();
    if format > FORMAT {
        let what = format!("has format {format}, and this release reads only up to {FORMAT}; upgrade");
        return refuse(target, ErrorKind::NewerFormat, &what);
    }
    Ok(format)
}

/// Upgrades a crawl of an earlier format, in one transaction, unless a node of that format is running.
pub(super) async fn upgrade(target: &Arc<Target>) -> Result<()> {
    let transaction = Connection::new(target, Some("BEGIN"));
    // No node can join or renew its claim meanwhile, and two upgrades take turns.
    transaction.query("LOCK TABLE nodes IN ACCESS EXCLUSIVE MODE", &[]).await?;
    let format = transaction.value::<i32>("SELECT format FROM meta", &[]).await?.cast_unsigned();
    if format < FORMAT {
        let is_in_use =
            "SELECT EXISTS (SELECT FROM nodes WHERE NOT evicted AND heard_at + takeover >= nanos())";
        if transaction.value(is_in_use, &[]).await? {
            let what =
                "is in use by a node of an earlier release; stop every such node, and then start this one";
            return refuse(target, ErrorKind::InUse, what);
        }
        for script in &UPGRADES[format.saturating_sub(1) as usize..] {
            transaction.run_script(script).await?;
        }
        tracing::warn!("{target} has been upgraded to format {FORMAT}, which earlier releases cannot open");
    }
    transaction.query("COMMIT", &[]).await.map(drop)
}
