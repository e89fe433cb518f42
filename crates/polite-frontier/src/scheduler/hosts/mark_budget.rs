//! Keeping the marks of large hosts within their share of memory.

use std::sync::Arc;

use super::index::HostIndex;
use crate::scheduler::host::id::HostId;
use crate::scheduler::host::lane::Usage;
use crate::seen::spill_file::SpillFile;

/// Goes round the hosts like the hand of a clock, so the marks that spill are those that have gathered longest.
#[derive(Default)]
pub(crate) struct MarkBudget {
    hand: HostId,
}

impl MarkBudget {
    /// Spills the marks of `hosts`, whose memory is `usage`, until those that can spill take no more than `most` bytes.
    pub(crate) fn enforce(
        &mut self,
        hosts: &mut HostIndex,
        usage: &mut Usage,
        most: usize,
        file: &Arc<SpillFile>,
    ) {
        while usage.marks.spillable() > most {
            self.hand %= hosts.end();
            let has_been_round = hosts[self.hand].spill_marks(file, usage);
            self.hand += HostId::from(has_been_round);
        }
    }
}
