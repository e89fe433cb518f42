//! One commit.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::record::{Key, Partition, seal};

#[derive(Default)]
pub(crate) struct Batch {
    /// `None` deletes.
    pub(crate) writes: BTreeMap<Key, Option<Vec<u8>>>,
    /// Roughly, in bytes.
    pub(crate) size: usize,
    /// Its number in the writer's journal.
    pub(crate) sequence: u64,
    pub(crate) post: Post,
}

/// What only a commit to a cluster carries.
#[derive(Default)]
pub(crate) struct Post {
    /// A bag for the inbox of each of these partitions.
    pub(crate) mail: BTreeMap<Partition, Vec<u8>>,
    /// The letters that this commit has acted on.
    pub(crate) collected: Vec<(Partition, u64)>,
    /// From this commit on, the writer's journal is the one that applies to these.
    pub(crate) adopted: Vec<Partition>,
    /// These are checkpointed and given up, and next have work in this long.
    pub(crate) released: Vec<(Partition, Duration)>,
    /// The store numbers them, since any node may add one.
    pub(crate) notes: Vec<Vec<u8>>,
}

impl Batch {
    pub(crate) fn put(&mut self, key: Key, value: Vec<u8>) {
        self.size += key.0.len() + value.len();
        self.writes.insert(key, Some(value));
    }

    pub(crate) fn delete(&mut self, key: Key) {
        self.size += key.0.len();
        self.writes.insert(key, None);
    }

    pub(crate) fn is_empty(&self) -> bool {
        let Post { mail, collected, adopted, released, notes } = &self.post;
        self.writes.len() + mail.len() + collected.len() + adopted.len() + released.len() + notes.len() == 0
    }

    /// Puts every value in its envelope.
    pub(crate) fn seal(&mut self) {
        let values =
            self.writes.values_mut().flatten().chain(self.post.mail.values_mut()).chain(&mut self.post.notes);
        values.for_each(|value| *value = seal(std::mem::take(value)));
    }
}
