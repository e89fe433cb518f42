//! A store that several nodes share, and that decides which of them owns each partition.
//!
//! A node's number is its epoch. Once its claim has run out and another node has evicted it, nothing
//! is accepted under that number again, and the process must join anew.

use std::time::Duration;

use robots_policy::Timestamp;
use serde::{Deserialize, Serialize};

use super::batch::Batch;
use super::inbox::InboxRow;
use super::interface::{Call, Reader};
use crate::format::key::{Key, Partition};

/// A member of a cluster.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Node {
    /// Its number. A process that joins again gets a new one.
    pub id: u64,
    /// Its address as the database sees it, and its process id.
    pub name: String,
    /// How many of the 1,024 partitions it owns.
    pub partitions: u32,
    /// Whether its claim is still good.
    pub alive: bool,
}

/// What a node says to renew its claim.
#[derive(Clone, Copy)]
pub(crate) struct Heartbeat {
    pub(crate) node: u64,
    /// Its crawl clock.
    pub(crate) now: Timestamp,
    /// How long until it has work. This holds only while `last_commit` is its last.
    pub(crate) next_work: Duration,
    pub(crate) last_commit: u64,
    /// It wants no share.
    pub(crate) is_leaving: bool,
}

/// The answer to a [`Heartbeat`].
pub(crate) struct Renewal {
    pub(crate) last_commit: u64,
    /// How many partitions the node should own.
    pub(crate) share: usize,
    /// The partitions that it owns and has yet to adopt.
    pub(crate) claims: Vec<StoredPartition>,
    /// How long until anything in the whole crawl has work.
    pub(crate) next_work: Duration,
    pub(crate) has_messages: bool,
    pub(crate) notes: u64,
}

/// What it takes to read a partition back.
#[derive(Clone, Copy)]
pub(crate) struct StoredPartition {
    pub(crate) partition: Partition,
    /// The node that last wrote it.
    pub(crate) writer: u64,
    /// The first record of that node's journal that applies. `None` if it was handed over whole.
    pub(crate) first_record: Option<u64>,
    /// What that node's clock reads now.
    pub(crate) their_now: Timestamp,
    /// How long ago it was last taken from a node that had fallen silent.
    pub(crate) since_takeover: Duration,
}

pub(crate) trait Cluster: Reader {
    /// The database's clock.
    fn now(&self) -> Call<'_, Timestamp>;

    /// Stores `value` unless `key` has one, and returns what it then has.
    fn agree<'a>(&'a self, key: &'a Key, value: &'a [u8]) -> Call<'a, Vec<u8>>;

    /// Registers a node whose claim lasts for `takeover` after each heartbeat, and returns its number.
    fn join(&self, takeover: Duration, now: Timestamp) -> Call<'_, u64>;

    /// Renews a claim, evicts silent nodes and claims a fair share. `None` if the node has been evicted.
    fn renew(&self, heartbeat: Heartbeat) -> Call<'_, Option<Renewal>>;

    /// Saves a batch, once however often it is sent. `false` if the node has been evicted.
    ///
    /// A console is no node, and sends only messages and notes.
    fn commit<'a>(&'a self, node: Option<u64>, batch: &'a Batch) -> Call<'a, bool>;

    /// The oldest rows after number `after` for these partitions, up to about `inbox::BYTES_AT_ONCE`.
    fn inbox<'a>(&'a self, partitions: &'a [Partition], after: u64) -> Call<'a, Vec<InboxRow>>;

    /// About how many bytes the rows of all partitions take.
    fn inbox_size(&self) -> Call<'_, u64>;

    /// Evicts a node at its own wish.
    fn leave(&self, node: u64) -> Call<'_, ()>;

    fn snapshot(&self) -> Call<'_, Snapshot>;
}

/// The whole crawl at one moment.
pub(crate) struct Snapshot {
    pub(crate) nodes: Vec<Node>,
    pub(crate) partitions: Vec<StoredPartition>,
    /// For reading only.
    pub(crate) view: Box<dyn Cluster>,
}
