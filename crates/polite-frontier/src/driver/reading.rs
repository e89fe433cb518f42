//! Reading what a host in memory lacks: a chunk, its rules or a slice of its marks.

use robots_policy::Timestamp;

use super::retry::Retrying;
use super::shared::{Shared, Storage};
use crate::error::{Error, Result};
use crate::format::envelope::unseal;
use crate::format::key::Key;
use crate::scheduler::Scheduler;
use crate::scheduler::host::state::Host;
use crate::scheduler::reads::Read;
use crate::seen::Slice;
use crate::store::interface::Reader;

/// The value of each read, or what is wrong with it. It fails only if the store does.
pub(super) async fn values_of(reader: &dyn Reader, reads: &[Read]) -> Result<Vec<Result<Vec<u8>>>> {
    let keys: Vec<Key> = reads.iter().flat_map(|read| read.keys.iter().cloned()).collect();
    let mut sealed = reader.get(&keys).await?.into_iter();
    let value_of = |read: &Read| {
        let open = |(key, sealed): (&Key, Option<_>)| {
            unseal(key, sealed.ok_or_else(|| key.damaged("it is missing"))?)
        };
        // All of its values are taken, even after one that is damaged.
        let parts: Vec<_> = read.keys.iter().zip(&mut sealed).map(open).collect();
        parts.into_iter().collect::<Result<Vec<_>>>().map(|parts| parts.concat())
    };
    Ok(reads.iter().map(value_of).collect())
}

/// Reads marks in a caller's task. Blocks that are unread never change, so that need not fall between two commits.
pub(crate) async fn make_read(shared: &Shared, read: &Read) -> Result<()> {
    let (reads, is_console) = (std::slice::from_ref(read), shared.lock().scheduler.settings().is_console);
    let values = match &shared.storage {
        Storage::Alone(store) => values_of(&*store.upgrade().ok_or_else(Error::closed)?, reads).await,
        Storage::Cluster(cluster) => values_of(&Retrying::new(&**cluster, !is_console), reads).await,
    };
    shared.update(|state, time| {
        state.check_open()?;
        values?.into_iter().for_each(|value| state.scheduler.take_read(read, value, time.now));
        Ok(())
    })
}

/// Reads each slice of marks that `unread` asks for, until it asks for none, for a host that the crawl has in memory.
pub(super) async fn read_marks(
    shared: &Shared,
    name: &str,
    unread: impl Fn(&Host, u64) -> Option<Slice>,
) -> Result<()> {
    let next = || shared.lock().scheduler.read_of_marks(name, &unread);
    while let Some(read) = next() {
        make_read(shared, &read).await?;
    }
    Ok(())
}

/// The same, for a host in a copy.
pub(super) async fn read_marks_of_a_copy(
    copy: &mut Scheduler,
    reader: &dyn Reader,
    name: &str,
    unread: impl Fn(&Host, u64) -> Option<Slice>,
    now: Timestamp,
) -> Result<()> {
    while let Some(read) = copy.read_of_marks(name, &unread) {
        for value in values_of(reader, std::slice::from_ref(&read)).await? {
            copy.take_read(&read, value, now);
        }
    }
    Ok(())
}
