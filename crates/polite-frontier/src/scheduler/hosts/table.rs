//! The hosts in memory, and what they take of it. [`HostTable::edit`] journals their changes.

mod adoption;
mod figures;

use std::collections::VecDeque;
use std::sync::Arc;

use robots_policy::Timestamp;

use super::census::Census;
use super::domain_limits::{self, TakeoverWarnings};
use super::index::HostIndex;
use super::mark_budget::MarkBudget;
use crate::error::Error;
use crate::format::current::{LaneKey, Tally};
use crate::format::key::Partition;
use crate::scheduler::budget::Budget;
use crate::scheduler::dispatch::turns::{Dispatch, Used};
use crate::scheduler::exclusion::Exclusion;
use crate::scheduler::host::edit::{Edit, Environment, Outputs, Scratch};
use crate::scheduler::host::id::HostId;
use crate::scheduler::host::lane::Usage;
use crate::scheduler::host::plan::Plan;
use crate::scheduler::host::settings::HostSettings;
use crate::scheduler::host::state::Host;
use crate::scheduler::journal::{Journal, Waiters};
use crate::scheduler::limiter::LimiterClock;
use crate::scheduler::notices::queues::NoticeQueues;
use crate::scheduler::reads::SPARED;
use crate::scheduler::report::Hold;
use crate::seen::{Slice, Slot};
use crate::url::blocklist::Blocklist;

/// What a change to a host means for its place and its domain.
#[must_use = "the host must be filed anew"]
pub(crate) struct Aftermath {
    pub(crate) used_before: Used,
    pub(crate) is_plan_changed: bool,
}

pub(crate) struct HostTable {
    hosts: HostIndex,
    environment: Environment,
    budget: Budget,
    usage: Usage,
    /// The caller's notes, and what it builds from them, take room from the hosts.
    bytes_of_notes: usize,
    /// Hosts that hold a copy of a chunk, the oldest first.
    with_heads: VecDeque<HostId>,
    mark_budget: MarkBudget,
    census: Census,
    warnings: TakeoverWarnings,
    scratch: Scratch,
}

fn used_by(host: &Host) -> Used {
    Used { pages: host.queue().pages(), is_contacted: host.is_contacted() }
}

impl HostTable {
    pub(crate) fn new(settings: HostSettings, budget: Budget, seed: u64) -> Self {
        Self {
            hosts: HostIndex::default(),
            environment: Environment { settings, seed, limiter_clock: LimiterClock::default() },
            budget,
            usage: Usage::default(),
            bytes_of_notes: 0,
            with_heads: VecDeque::new(),
            mark_budget: MarkBudget::default(),
            census: Census::default(),
            warnings: TakeoverWarnings::default(),
            scratch: Scratch::default(),
        }
    }

    pub(crate) fn environment(&self) -> &Environment {
        &self.environment
    }

    pub(crate) fn settings(&self) -> &HostSettings {
        &self.environment.settings
    }

    pub(crate) fn budget(&self) -> &Budget {
        &self.budget
    }

    /// For hosts that are filed anew before any is served.
    pub(crate) fn replace_settings(&mut self, settings: HostSettings) {
        self.environment.settings = settings;
    }

    /// The caller must file anew the hosts whose plans this changes.
    pub(crate) fn replace_blocklist(&mut self, list: Arc<Blocklist>) {
        self.environment.settings.exclusions.blocklist = Some(list);
    }

    pub(crate) fn replace_exclusion(&mut self, exclusion: Option<Exclusion>) -> Option<Exclusion> {
        std::mem::replace(&mut self.environment.settings.exclusions.rule, exclusion)
    }

    /// The caller must file anew the hosts that have saved notices.
    pub(crate) fn set_sends_saved_notices(&mut self, sends: bool) {
        self.environment.settings.sends_saved_notices = sends;
    }

    pub(crate) fn follow_shorter_ways(&mut self) {
        self.environment.settings.follows_shorter_ways = true;
    }

    pub(crate) fn usage(&self) -> Usage {
        self.usage
    }

    pub(crate) fn bytes_of_notes(&self) -> usize {
        self.bytes_of_notes
    }

    pub(crate) fn count_notes(&mut self, bytes: usize) {
        self.bytes_of_notes = bytes;
    }

    pub(crate) fn get(&self, id: HostId) -> &Host {
        &self.hosts[id]
    }

    /// Every host's number is below this.
    pub(crate) fn end(&self) -> HostId {
        self.hosts.end()
    }

    pub(crate) fn find(&self, name: &str) -> Option<HostId> {
        self.hosts.find(name)
    }

    pub(crate) fn ids(&self, is_wanted: impl Fn(&Host) -> bool) -> Vec<HostId> {
        self.hosts.ids(is_wanted)
    }

    pub(crate) fn len(&self) -> usize {
        self.hosts.len()
    }

    pub(crate) fn of_partition(&self, partition: Partition) -> &[HostId] {
        self.hosts.of_partition(partition)
    }

    pub(crate) fn used_by(&self, id: HostId) -> Used {
        used_by(&self.hosts[id])
    }

    /// Changes a host, and puts the change in the journal.
    pub(crate) fn edit<T>(
        &mut self,
        id: HostId,
        journal: &mut Journal,
        notices: &mut NoticeQueues,
        now: Timestamp,
        change: impl FnOnce(&mut Edit<'_>) -> T,
    ) -> (T, Aftermath) {
        let host = &mut self.hosts[id];
        let (tally_before, used_before) = (*host.queue().tally(), used_by(host));
        let outputs = Outputs { journal, notices, usage: &mut self.usage, scratch: &mut self.scratch };
        let mut edit = Edit::begin(id, host, &self.environment, outputs, now);
        let result = change(&mut edit);
        let is_plan_changed = edit.end();
        self.census.count(id, &tally_before, host.queue().tally());
        (result, Aftermath { used_before, is_plan_changed })
    }

    /// Tells a host's domain what it has used. Returns whether that has lifted a limit from the domain's other hosts.
    /// A limit that is reached needs no telling, since each of them finds it at its next turn.
    pub(crate) fn count_use(
        &mut self,
        id: HostId,
        before: Used,
        after: Used,
        dispatch: &mut Dispatch,
    ) -> bool {
        let limit_before = domain_limits::of_new_hosts(dispatch.domain(id), self.settings());
        dispatch.count_use(id, before, after);
        let domain = dispatch.domain(id);
        if after.pages > before.pages {
            let (all_domains, all_pages) = dispatch.all_domains();
            self.warnings.check_pages(self.hosts[id].name(), domain, all_domains, all_pages);
        }
        if domain.hosts == 1 || domain_limits::of_new_hosts(domain, self.settings()) == limit_before {
            return false;
        }
        self.census.outdate_all();
        after.pages < before.pages || before.is_contacted && !after.is_contacted
    }

    fn domain_limit(&self, id: HostId, dispatch: &Dispatch) -> Option<Hold> {
        domain_limits::reached(&self.hosts[id], || dispatch.domain(id), self.settings())
    }

    pub(crate) fn plan(&self, id: HostId, dispatch: &Dispatch, now: Timestamp) -> Plan {
        Plan::of(&self.hosts[id], self.settings(), self.domain_limit(id, dispatch), now)
    }

    pub(crate) fn insert(&mut self, host: Host, dispatch: &mut Dispatch) -> HostId {
        let id = self.hosts.insert(host);
        self.register(id, dispatch);
        id
    }

    fn register(&mut self, id: HostId, dispatch: &mut Dispatch) {
        let host = &self.hosts[id];
        dispatch.add_host(id, host.name(), used_by(host));
        self.census.count(id, &Tally::default(), host.queue().tally());
    }

    pub(crate) fn warn_if_domain_has_most_hosts(&mut self, id: HostId, dispatch: &Dispatch) {
        self.warnings.check_hosts(self.hosts[id].name(), dispatch.domain(id), self.hosts.len());
    }

    /// Removes a host with nothing in flight. Its number is used again once the next commit is saved.
    pub(crate) fn remove(
        &mut self,
        id: HostId,
        dispatch: &mut Dispatch,
        journal: &mut Journal,
        now: Timestamp,
    ) {
        let host = self.hosts.vacate(id);
        self.census.count(id, host.queue().tally(), &Tally::default());
        host.discard(&mut self.usage);
        dispatch.remove_host(id, now);
        journal.note_vacated(id);
    }

    /// For a commit that is saved. Returns the hosts that were held back for it.
    pub(crate) fn confirm_commit(&mut self, waiters: Waiters) -> Vec<HostId> {
        let mut released = Vec::new();
        for (id, outcomes) in waiters.outcomes {
            let host = &mut self.hosts[id];
            let was_held = host.is_ahead_of_store();
            host.count_saved(outcomes);
            if was_held && !host.is_ahead_of_store() {
                released.push(id);
            }
        }
        self.hosts.recycle(waiters.vacated);
        released
    }

    /// Moves a host's changes into records of its own. Returns whether it had any.
    pub(crate) fn checkpoint(&mut self, id: HostId, journal: &mut Journal) -> bool {
        let host = &mut self.hosts[id];
        if !host.is_dirty() {
            return false;
        }
        let (seed, most_unsliced, commit) =
            (self.environment.seed, self.budget.marks_of_a_small_host, journal.open_commit());
        host.checkpoint(
            seed,
            most_unsliced,
            commit,
            &mut |key, value| journal.write(key, value),
            &mut self.usage,
        );
        if host.seen().is_being_sliced() && !host.is_damaged() {
            host.mark_dirty();
            journal.checkpoint_soon(id);
        }
        if host.pace().record().is_in_flight {
            self.with_heads.push_back(id);
        }
        true
    }

    /// Takes the first stored chunk of a lane. `false` if the lane cannot have written it.
    pub(crate) fn load_head(&mut self, id: HostId, lane: LaneKey, chunk: Vec<u8>) -> bool {
        self.with_heads.push_back(id);
        self.hosts[id].load_head(lane, chunk, &mut self.usage)
    }

    pub(crate) fn load_slice(&mut self, id: HostId, slice: Slice, slots: &[Slot]) {
        self.hosts[id].load_slice(slice, slots, &mut self.usage);
    }

    pub(crate) fn stop_for_damage(&mut self, id: HostId, damage: &Error) {
        self.hosts[id].stop_for_damage(damage);
        self.census.outdate_all();
    }

    /// Drops the oldest copies of chunks until the lanes fit their budget.
    pub(crate) fn drop_heads(&mut self) {
        for _ in SPARED..self.with_heads.len() {
            // Heads that were used up leave stale numbers behind, which must not pile up.
            let is_overlong = self.with_heads.len() > 2 * self.hosts.len();
            let is_over_budget = self.usage.total() > self.budget.queues;
            let Some(id) = self.with_heads.pop_front_if(|_| is_over_budget || is_overlong) else { return };
            let host = &mut self.hosts[id];
            if host.pace().record().is_in_flight {
                self.with_heads.push_back(id);
            } else {
                host.drop_heads(&mut self.usage);
            }
        }
    }

    /// Spills marks until those that can spill take no more than `most` bytes.
    pub(crate) fn spill_marks(&mut self, most: usize) {
        self.mark_budget.enforce(&mut self.hosts, &mut self.usage, most, &self.budget.spill_file);
    }

    /// Makes all rules stale, when their age can no longer be trusted.
    pub(crate) fn distrust_rules(&mut self, journal: &mut Journal, now: Timestamp) {
        journal.distrust_rules_before(now);
        for id in self.ids(|_| true) {
            self.hosts[id].distrust_rules(now);
        }
    }

    #[cfg(test)]
    pub(crate) fn check_invariants(&self, dispatch: &Dispatch, now: Timestamp) {
        let (mut usage, hosts) = (Usage::default(), || self.hosts.iter());
        hosts().for_each(|(_, host)| usage.add(host.check_invariants()));
        assert_eq!(usage, self.usage);
        let tallies = hosts().map(|(_, host)| host.queue().tally());
        self.census.check_invariants(tallies, now, |ids| self.work_out_block(ids, dispatch, now));
        dispatch.check_invariants(hosts().map(|(id, host)| (id, used_by(host))));
    }
}
