//! The hosts that the journal is ahead of, in the order of their checkpoints.
//!
//! The partition that has waited longest goes first. That gives each host the longest time to fill its
//! chunks, and lets the journal be deleted from the front. Its hosts go together, in the order of their
//! keys, so that a page of the store is read and rewritten once for all the hosts on it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};

use crate::format::key::Partition;
use crate::scheduler::host::id::HostId;

/// A host that was checkpointed out of turn stays listed, which costs at most an early checkpoint.
#[derive(Default)]
pub(super) struct Backlog {
    /// Each with the first commit that its hosts need, the oldest first.
    partitions: VecDeque<(u64, Partition)>,
    waiting: BTreeMap<Partition, Vec<HostId>>,
    /// What is left of the partition whose turn it is, the next host last, and the first commit it needs.
    turn: Vec<HostId>,
    turn_needs: u64,
}

impl Backlog {
    pub(super) fn push(&mut self, sequence: u64, partition: Partition, id: HostId) {
        let hosts = self.waiting.entry(partition).or_default();
        if hosts.is_empty() {
            self.partitions.push_back((sequence, partition));
        }
        hosts.push(id);
    }

    /// Takes the next host, if `is_due` agrees.
    pub(super) fn pop_if<'a>(
        &mut self,
        name_of: impl Fn(HostId) -> &'a str,
        is_due: impl FnOnce(HostId) -> bool,
    ) -> Option<HostId> {
        if self.turn.is_empty() {
            let (sequence, partition) = self.partitions.pop_front()?;
            (self.turn_needs, self.turn) = (sequence, self.waiting.remove(&partition)?);
            self.turn.sort_unstable_by_key(|&id| Reverse(name_of(id)));
        }
        self.turn.pop_if(|&mut id| is_due(id))
    }

    /// The oldest commit whose journal records some host needs.
    pub(super) fn needs(&self) -> Option<u64> {
        if self.turn.is_empty() {
            self.partitions.front().map(|&(first, _)| first)
        } else {
            Some(self.turn_needs)
        }
    }

    pub(super) fn hosts(&self) -> impl Iterator<Item = HostId> {
        self.turn.iter().chain(self.waiting.values().flatten()).copied()
    }

    pub(super) fn len(&self) -> usize {
        self.turn.len() + self.waiting.values().map(Vec::len).sum::<usize>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_oldest_partition_goes_first_in_key_order_and_holds_the_journal_until_it_is_done() {
        let (name_of, mut backlog) = (|id| ["c", "b", "a", "0"][id as usize], Backlog::default());
        for (sequence, partition, id) in [(1, 7, 0), (2, 3, 1), (3, 7, 2)] {
            backlog.push(sequence, Partition(partition), id);
        }
        assert_eq!(backlog.pop_if(name_of, |_| false), None);
        backlog.push(4, Partition(7), 3);
        assert_eq!(backlog.len(), 4);
        let next = || Some((backlog.needs()?, name_of(backlog.pop_if(name_of, |_| true)?)));
        assert_eq!(std::iter::from_fn(next).collect::<Vec<_>>(), [(1, "a"), (1, "c"), (2, "b"), (4, "0")]);
    }
}
