//! Rebuilding hosts from their records and the journal that followed them.

use super::Replayed;
use crate::error::{Error, Result};
use crate::format::cold::ColdRecord;
use crate::format::current::{Change, Header, HostRecord};
use crate::format::key::{Content, Key, PARTITIONS, Partition};
use crate::scheduler::budget::Budget;
use crate::scheduler::host::id::HostId;
use crate::scheduler::host::lane::Usage;
use crate::scheduler::host::state::Host;
use crate::scheduler::hosts::index::HostIndex;
use crate::scheduler::hosts::mark_budget::MarkBudget;
use crate::scheduler::partition::table::ColdTable;
use crate::seen::decode_block;

/// Hosts being read back. Give it all records of its partitions, then the journal in order.
pub(crate) struct Recovery {
    seed: u64,
    budget: Budget,
    mark_budget: MarkBudget,
    /// For each partition, the first journal record that is about it.
    first_records: Vec<u64>,
    /// For each host, the last journal record that its own record covers.
    covered: Vec<u64>,
    last_header: Option<Header>,
    recovered: Recovered,
}

/// Hosts that have been read back.
pub(crate) struct Recovered {
    /// Whose journal followed the records.
    pub(crate) writer: u64,
    pub(crate) partitions: Vec<Partition>,
    pub(crate) hosts: HostIndex,
    pub(crate) usage: Usage,
    pub(crate) journal: Replayed,
    pub(crate) cold: ColdTable,
}

impl Recovery {
    /// Each partition comes with the first record of `writer`'s journal that applies to it.
    pub(crate) fn new(budget: &Budget, seed: u64, writer: u64, partitions: &[(Partition, u64)]) -> Self {
        let mut first_records = vec![u64::MAX; PARTITIONS];
        partitions.iter().for_each(|&(partition, first)| first_records[partition.index()] = first);
        let recovered = Recovered {
            writer,
            partitions: partitions.iter().map(|&(partition, _)| partition).collect(),
            hosts: HostIndex::default(),
            usage: Usage::default(),
            journal: Replayed::default(),
            cold: ColdTable::new(budget),
        };
        let (budget, mark_budget) = (budget.clone(), MarkBudget::default());
        Self { seed, budget, mark_budget, first_records, covered: Vec::new(), last_header: None, recovered }
    }

    pub(crate) fn last_header(&self) -> Option<Header> {
        self.last_header
    }

    pub(crate) fn finish(self) -> Recovered {
        self.recovered
    }

    pub(crate) fn hosts(&self) -> &HostIndex {
        &self.recovered.hosts
    }

    /// Takes the record of a partition's cold hosts. The journal's changes to those hosts are then skipped.
    pub(crate) fn restore_cold(&mut self, partition: Partition, record: ColdRecord) {
        self.recovered.cold.restore(partition, record);
    }

    /// Takes a host's record or one of its fingerprint blocks.
    pub(crate) fn restore(&mut self, partition: Partition, key: &Key, value: &[u8]) -> Result<()> {
        let name = key.host_name().filter(|name| !name.is_empty());
        let name = name.ok_or_else(|| key.damaged("its key names no host"))?;
        if key.content() == Some(Content::Seen) {
            let (Some(id), Some(slots)) = (self.recovered.hosts.find(name), decode_block(value, false))
            else {
                return Err(key.damaged("it has no host, or the wrong length"));
            };
            self.recovered.hosts[id].load_unsliced_marks(slots, &mut self.recovered.usage);
            let Recovered { hosts, usage, .. } = &mut self.recovered;
            self.mark_budget.enforce(hosts, usage, self.budget.marks, &self.budget.spill_file);
            return Ok(());
        }
        let record: HostRecord = key.decode(value)?;
        let covered = if record.writer == self.recovered.writer { record.sequence } else { 0 };
        let host = Host::restore(name, partition, record)
            .ok_or_else(|| key.damaged("it has an impossible queue"))?;
        self.insert(host, covered);
        Ok(())
    }

    /// Takes a record that is damaged. If it is a fingerprint block, only its host need stop.
    pub(crate) fn stop_host(&mut self, key: &Key, damage: Error) -> Result<()> {
        let name = key.host_name().filter(|_| key.content() == Some(Content::Seen));
        let Some(id) = name.and_then(|name| self.recovered.hosts.find(name)) else { return Err(damage) };
        self.recovered.hosts[id].stop_for_damage(&damage);
        Ok(())
    }

    fn insert(&mut self, host: Host, covered: u64) -> HostId {
        self.covered.push(covered);
        self.recovered.hosts.insert(host)
    }

    pub(crate) fn replay(&mut self, key: &Key, mut value: &[u8]) -> Result<()> {
        self.recovered.journal.records.push((key.clone(), value.len()));
        let header = *self.last_header.insert(key.take(&mut value)?);
        let mut subject = None;
        while !value.is_empty() {
            match (key.take(&mut value)?, subject) {
                (Change::Host(name), _) => subject = self.select(name, key.sequence()),
                (Change::Deferred { partition, effect, message }, _) => {
                    let (partition, sequence) = (Partition(partition), key.sequence());
                    if sequence >= self.first_records[partition.index()] {
                        self.recovered.cold.replay(partition, sequence, message, effect, header.now);
                    }
                }
                (Change::Forget { whole: true }, Some(id)) => {
                    self.recovered.hosts.vacate(id).discard(&mut self.recovered.usage);
                    subject = None;
                }
                (change, Some(id)) => {
                    if !self.recovered.hosts[id].apply(&change, self.seed, &mut self.recovered.usage) {
                        return Err(key.damaged("it holds a malformed entry"));
                    }
                }
                (_, None) => {}
            }
        }
        Ok(())
    }

    /// The host that the next changes are for, unless they are not ours or its record has them already.
    fn select(&mut self, name: &str, sequence: u64) -> Option<HostId> {
        let known = self.recovered.hosts.find(name);
        let partition = known.map_or_else(|| Partition::of(name), |id| self.recovered.hosts[id].partition());
        let is_cold = self.recovered.cold.record(partition).is_some_and(|record| !record.is_in_memory(name));
        if name.is_empty() || is_cold || sequence < self.first_records[partition.index()] {
            return None;
        }
        let id = known.unwrap_or_else(|| self.insert(Host::new(name, partition), 0));
        if sequence <= self.covered[id as usize] {
            return None;
        }
        if self.recovered.hosts[id].mark_dirty() {
            self.recovered.journal.dirty.push(sequence, partition, id);
        }
        Some(id)
    }
}
