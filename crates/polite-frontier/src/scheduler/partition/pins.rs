//! Which partitions callers need in memory.

use crate::format::key::{PARTITIONS, Partition};

/// What a caller needs of a partition.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Need {
    /// Its hosts in memory are to stay there.
    Stay,
    /// Its cold hosts are to come back too.
    ComeBack,
}

pub(crate) struct Pins {
    /// For each partition, how many callers need its hosts to stay.
    counts: Box<[u32; PARTITIONS]>,
    /// Each partition once for each caller who needs it to come back, the one who has waited longest first.
    asked_for: Vec<Partition>,
}

impl Default for Pins {
    fn default() -> Self {
        Self { counts: Box::new([0; PARTITIONS]), asked_for: Vec::new() }
    }
}

impl Pins {
    pub(crate) fn add(&mut self, partition: Partition, need: Need) {
        self.counts[partition.index()] += 1;
        self.asked_for.extend((need == Need::ComeBack).then_some(partition));
    }

    pub(crate) fn remove(&mut self, partition: Partition, need: Need) {
        self.counts[partition.index()] -= 1;
        if need == Need::ComeBack
            && let Some(place) = self.asked_for.iter().position(|&other| other == partition)
        {
            self.asked_for.remove(place);
        }
    }

    pub(crate) fn holds(&self, partition: Partition) -> bool {
        self.counts[partition.index()] > 0
    }

    pub(super) fn asked_for(&self) -> impl Iterator<Item = Partition> {
        self.asked_for.iter().copied()
    }
}
