//! One commit.

use std::collections::BTreeMap;
use std::time::Duration;

use super::log::frame::Frame;
use super::outbox::Outbox;
use crate::format::envelope::seal;
use crate::format::key::{Key, Partition};

#[derive(Default)]
pub(crate) struct Batch {
    /// `None` deletes.
    pub(crate) writes: BTreeMap<Key, Option<Vec<u8>>>,
    /// Its number in the writer's journal.
    pub(crate) sequence: u64,
    pub(crate) cluster: ClusterWrites,
    bytes_written: usize,
}

/// What only a commit to a cluster carries.
#[derive(Default)]
pub(crate) struct ClusterWrites {
    pub(crate) outbox: Outbox,
    /// The rows of the inbox that this commit has acted on.
    pub(crate) collected: Vec<(Partition, u64)>,
    /// From this commit on, the writer's journal is the one that applies to these.
    pub(crate) adopted: Vec<Partition>,
    /// These are checkpointed and given up, and next have work in this long.
    pub(crate) released: Vec<(Partition, Duration)>,
    /// The store numbers them, since any node may add one.
    pub(crate) notes: Vec<Vec<u8>>,
}

impl Batch {
    /// Puts a value or, with `None`, deletes one.
    pub(crate) fn write(&mut self, key: Key, value: Option<Vec<u8>>) {
        self.bytes_written += key.0.len() + value.as_ref().map_or(0, Vec::len);
        self.writes.insert(key, value);
    }

    pub(crate) fn put(&mut self, key: Key, value: Vec<u8>) {
        self.write(key, Some(value));
    }

    pub(crate) fn puts(&self) -> impl Iterator<Item = (&Key, &Vec<u8>)> {
        self.writes.iter().filter_map(|(key, value)| Some((key, value.as_ref()?)))
    }

    /// Its writes, as a log takes them.
    pub(crate) fn frames(&self) -> impl Iterator<Item = Frame<'_>> {
        self.writes.iter().map(|(key, value)| {
            value.as_ref().map_or(Frame::Delete(&key.0), |value| Frame::Put(&key.0, value))
        })
    }

    /// Roughly, in bytes.
    pub(crate) fn size(&self) -> usize {
        self.bytes_written + self.cluster.outbox.size()
    }

    pub(crate) fn is_empty(&self) -> bool {
        let ClusterWrites { collected, adopted, released, notes, .. } = &self.cluster;
        self.size() == 0
            && collected.is_empty()
            && adopted.is_empty()
            && released.is_empty()
            && notes.is_empty()
    }

    /// Puts every value in its envelope.
    pub(crate) fn seal(&mut self) {
        for value in self.writes.values_mut().flatten().chain(&mut self.cluster.notes) {
            *value = seal(std::mem::take(value));
        }
        self.cluster.outbox.seal();
    }
}
