//! Cutting a commit, and choosing which hosts it checkpoints.

use super::journal::Journal;
use crate::clock::Reading;
use crate::host_table::table::HostTable;
use crate::store::batch::Batch;

/// In one commit, which holds the lock meanwhile.
const MOST_CHECKPOINTS: usize = 256;
/// A journal of this size is replayed in a moment.
const SHORT_JOURNAL: usize = 4 << 20;
/// With less than this for each host, writing the hosts would take far longer than replaying them.
const WORTHWHILE_TAIL: usize = 256;

/// Takes all that has changed, for one atomic commit. `at_rest` promises that no grant will follow.
///
/// A checkpoint covers the whole commit, so checkpoints are its last step.
pub(crate) fn cut(hosts: &mut HostTable, journal: &mut Journal, time: Reading, at_rest: bool) -> Batch {
    for id in journal.take_overdue() {
        hosts.checkpoint(id, journal);
    }
    let budget = hosts.settings().queue_memory;
    let is_short_of_memory = |hosts: &HostTable| hosts.usage().tails() > budget / 4 * 3;
    // Shortening the journal is not urgent, so it takes no more than its share of a commit.
    let share = 4 + journal.gathered_bytes() / 256;
    let mut done = 0;
    loop {
        let is_journal_long = journal.kept_bytes() > budget / 8 + 3 * hosts.usage().tails();
        let is_due =
            done < MOST_CHECKPOINTS && (is_short_of_memory(hosts) || is_journal_long && done < share);
        let next =
            journal.backlog().pop_if(|id| hosts.get(id).name(), |id| is_due || !hosts.get(id).is_dirty());
        let Some(id) = next else { break };
        done += usize::from(hosts.checkpoint(id, journal));
    }
    let batch = journal.cut(time, at_rest);
    if done == MOST_CHECKPOINTS && is_short_of_memory(hosts) {
        journal.continue_checkpoints(hosts.usage().tails() > budget / 8 * 7);
    }
    batch
}

/// Before a clean stop: picks some more hosts to checkpoint, if that spares the next start a long replay.
///
/// Returns whether there were any. A commit must follow each call, before any other change.
pub(crate) fn shorten_journal(hosts: &HostTable, journal: &mut Journal) -> bool {
    let is_worth_it = journal.kept_bytes() > SHORT_JOURNAL
        && hosts.usage().tails() > journal.backlog().len() * WORTHWHILE_TAIL;
    let mut picked = 0;
    while picked < MOST_CHECKPOINTS
        && let Some(id) = journal.backlog().pop_if(|id| hosts.get(id).name(), |_| is_worth_it)
    {
        journal.checkpoint_soon(id);
        picked += 1;
    }
    picked > 0
}
