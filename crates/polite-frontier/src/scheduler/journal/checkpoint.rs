//! Cutting a commit, and choosing which hosts and inboxes it checkpoints.

use super::Journal;
use crate::clock::Reading;
use crate::scheduler::hosts::table::HostTable;
use crate::scheduler::partition::table::ColdTable;
use crate::store::batch::Batch;

/// In one commit, which holds the lock meanwhile.
const MOST_CHECKPOINTS: usize = 256;
/// One commit checkpoints at most so many inboxes for no other reason than to shorten the journal.
const INBOXES_FOR_THE_JOURNAL: usize = 32;
/// A journal of this size is replayed in a moment.
const SHORT_JOURNAL: usize = 4 << 20;
/// With less than this for each host, writing the hosts would take far longer than replaying them.
const WORTHWHILE_TAIL: usize = 256;

/// How a commit is to be cut.
#[derive(Clone, Copy)]
pub(crate) struct Cut {
    pub(crate) time: Reading,
    /// No grant will follow.
    pub(crate) at_rest: bool,
    /// It is to leave nothing in the journal that an inbox needs.
    pub(crate) empties_inbox_tails: bool,
    /// By how many bytes hosts are over their budget, if more evictions would help.
    pub(crate) excess_of_hosts: usize,
    /// In bytes.
    pub(crate) longest_journal: usize,
}

/// Takes all that has changed, for one atomic commit.
///
/// A checkpoint covers the whole commit, so checkpoints are its last step.
pub(crate) fn cut(hosts: &mut HostTable, cold: &mut ColdTable, journal: &mut Journal, cut: Cut) -> Batch {
    checkpoint_inboxes(hosts, cold, journal, cut);
    let budget = budget_of_queues(hosts, cold);
    let is_behind = checkpoint_hosts(hosts, cold, journal, cut);
    let batch = journal.cut(cut.time, cut.at_rest, cold.needs());
    if is_behind || cut.excess_of_hosts > 0 {
        let are_queues_far_behind = is_behind && hosts.usage().tails() > budget / 8 * 7;
        journal
            .continue_checkpoints(are_queues_far_behind || cut.excess_of_hosts > hosts.budget().hosts / 16);
    }
    batch
}

/// The memory for the hosts' queues, which is what the inboxes' tails leave.
fn budget_of_queues(hosts: &HostTable, cold: &ColdTable) -> usize {
    hosts.budget().queues.saturating_sub(cold.tail_bytes())
}

/// Whether the journal is over `longest` bytes, or far longer than what only it has saved.
fn is_long(hosts: &HostTable, cold: &ColdTable, journal: &Journal, longest: usize) -> bool {
    let tails = hosts.usage().tails() + cold.tail_bytes();
    journal.kept_bytes() > longest.min(budget_of_queues(hosts, cold) / 8 + 3 * tails)
}

fn is_short_of_memory(hosts: &HostTable, budget: usize) -> bool {
    hosts.usage().tails() > budget / 4 * 3
}

/// Whether the next commit will checkpoint hosts to free their memory or to shorten the journal.
pub(crate) fn are_hosts_due(hosts: &HostTable, cold: &ColdTable, journal: &Journal) -> bool {
    is_short_of_memory(hosts, budget_of_queues(hosts, cold)) || is_long(hosts, cold, journal, usize::MAX)
}

fn checkpoint_inboxes(hosts: &HostTable, cold: &mut ColdTable, journal: &mut Journal, cut: Cut) {
    let budget = hosts.budget().queues;
    cold.checkpoint_overdue(journal);
    while (cut.empties_inbox_tails || cold.tail_bytes() > budget / 3) && cold.checkpoint_oldest(journal) {}
    let is_journal_long = is_long(hosts, cold, journal, cut.longest_journal);
    let hosts_need = journal.backlog().needs().unwrap_or(u64::MAX);
    for _ in 0..INBOXES_FOR_THE_JOURNAL {
        if is_journal_long && cold.needs().is_some_and(|oldest| oldest <= hosts_need) {
            cold.checkpoint_oldest(journal);
        }
    }
}

/// Returns whether the hosts' tails are still short of memory, though this commit has had all that it may.
fn checkpoint_hosts(hosts: &mut HostTable, cold: &ColdTable, journal: &mut Journal, cut: Cut) -> bool {
    let budget = budget_of_queues(hosts, cold);
    for id in journal.take_overdue() {
        hosts.checkpoint(id, journal);
    }
    // Shortening the journal is not urgent, so it takes no more than its share of a commit.
    let share = 4 + journal.gathered_bytes() / 256;
    let mut done = 0;
    loop {
        let is_journal_long = is_long(hosts, cold, journal, cut.longest_journal);
        let is_due =
            done < MOST_CHECKPOINTS && (is_short_of_memory(hosts, budget) || is_journal_long && done < share);
        let next =
            journal.backlog().pop_if(|id| hosts.get(id).name(), |id| is_due || !hosts.get(id).is_dirty());
        let Some(id) = next else { break };
        done += usize::from(hosts.checkpoint(id, journal));
    }
    done == MOST_CHECKPOINTS && is_short_of_memory(hosts, budget)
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
