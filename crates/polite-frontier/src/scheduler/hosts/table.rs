//! The hosts in memory. [`HostTable::edit`] journals a host's changes and files it anew on the way out.

mod adoption;
mod figures;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use robots_policy::Timestamp;

use super::census::Census;
use super::domain_limits::{self, TakeoverWarnings};
use super::index::HostIndex;
use super::mark_budget::MarkBudget;
use crate::error::Error;
use crate::format::current::{LaneKey, Tally};
use crate::format::key::Partition;
use crate::scheduler::dispatch::seat::Precedence;
use crate::scheduler::dispatch::turns::{Dispatch, Filing, Need, Used};
use crate::scheduler::exclusion::Exclusion;
use crate::scheduler::host::edit::{Edit, Environment, Outputs, Scratch};
use crate::scheduler::host::id::HostId;
use crate::scheduler::host::lane::Usage;
use crate::scheduler::host::plan::{Plan, Step};
use crate::scheduler::host::state::Host;
use crate::scheduler::journal::Journal;
use crate::scheduler::limiter::LimiterClock;
use crate::scheduler::notices::queues::NoticeQueues;
use crate::scheduler::partition::ownership::Ownership;
use crate::scheduler::reads::SPARED;
use crate::scheduler::report::Hold;
use crate::scheduler::settings::Settings;
use crate::scheduler::turns::waiting::WaitingTurns;
use crate::seen::{Slice, Slot};
use crate::url::blocklist::Blocklist;

/// A host looks again after this time if its domain's requests in flight may use up a limit.
const UNTIL_IN_FLIGHT_ENDS: Duration = Duration::from_millis(250);

/// The parts that must hear of a change to a host.
pub(crate) struct Wiring {
    pub(crate) journal: Journal,
    pub(crate) dispatch: Dispatch,
    pub(crate) ownership: Ownership,
    pub(crate) notices: NoticeQueues,
    pub(crate) waiting: WaitingTurns,
}

pub(crate) struct HostTable {
    hosts: HostIndex,
    environment: Environment,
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
    pub(crate) fn new(settings: Settings, seed: u64) -> Self {
        Self {
            hosts: HostIndex::default(),
            environment: Environment { settings, seed, limiter_clock: LimiterClock::default() },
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

    pub(crate) fn settings(&self) -> &Settings {
        &self.environment.settings
    }

    /// The caller must file anew the hosts whose plans this changes.
    pub(crate) fn replace_blocklist(&mut self, list: Arc<Blocklist>) {
        self.environment.settings.blocklist = Some(list);
    }

    pub(crate) fn replace_exclusion(&mut self, exclusion: Option<Exclusion>) -> Option<Exclusion> {
        std::mem::replace(&mut self.environment.settings.exclusion, exclusion)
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

    /// Changes a host. Afterwards the change is in the journal, and the host is where its plan says.
    pub(crate) fn edit<T>(
        &mut self,
        id: HostId,
        wiring: &mut Wiring,
        now: Timestamp,
        change: impl FnOnce(&mut Edit<'_>) -> T,
    ) -> T {
        let host = &mut self.hosts[id];
        let (tally_before, used_before) = (*host.queue().tally(), used_by(host));
        let outputs = Outputs {
            journal: &mut wiring.journal,
            notices: &mut wiring.notices,
            usage: &mut self.usage,
            scratch: &mut self.scratch,
        };
        let mut edit = Edit::begin(id, host, &self.environment, outputs, now);
        let result = change(&mut edit);
        let is_plan_changed = edit.end();
        self.census.count(id, &tally_before, host.queue().tally());
        let used = used_by(host);
        if used != used_before {
            self.count_use(id, used_before, used, wiring, now);
        }
        if is_plan_changed {
            self.refile(id, wiring, now);
        }
        result
    }

    /// Tells the host's domain what it has used, and the domain's other hosts if that bears on them.
    fn count_use(&mut self, id: HostId, before: Used, after: Used, wiring: &mut Wiring, now: Timestamp) {
        let limit_before = domain_limits::of_new_hosts(wiring.dispatch.domain(id), self.settings());
        wiring.dispatch.count_use(id, before, after);
        let domain = wiring.dispatch.domain(id);
        if after.pages > before.pages {
            let (all_domains, all_pages) = wiring.dispatch.all_domains();
            self.warnings.check_pages(self.hosts[id].name(), domain, all_domains, all_pages);
        }
        if domain.hosts == 1 || domain_limits::of_new_hosts(domain, self.settings()) == limit_before {
            return;
        }
        self.census.outdate_all();
        // A limit that is reached is found at each host's next turn. One that is lifted must be told of.
        if after.pages < before.pages || before.is_contacted && !after.is_contacted {
            for &other in self.of_partition(self.hosts[id].partition()) {
                if other != id && wiring.dispatch.domain_id(other) == wiring.dispatch.domain_id(id) {
                    self.refile(other, wiring, now);
                }
            }
        }
    }

    fn domain_limit(&self, id: HostId, dispatch: &Dispatch) -> Option<Hold> {
        domain_limits::reached(&self.hosts[id], || dispatch.domain(id), self.settings())
    }

    pub(crate) fn plan(&self, id: HostId, dispatch: &Dispatch, now: Timestamp) -> Plan {
        Plan::of(&self.hosts[id], self.settings(), self.domain_limit(id, dispatch), now)
    }

    /// What a host asks for, and the step that it would take.
    pub(crate) fn assess(&self, id: HostId, wiring: &Wiring, now: Timestamp) -> (Need, Plan) {
        let (host, plan) = (&self.hosts[id], self.plan(id, &wiring.dispatch, now));
        let need = match plan.step {
            _ if !wiring.ownership.may_serve(host.partition()) => Need::Nothing,
            _ if host.is_ahead_of_store() => Need::Commit,
            Some(Step::Sweep(_) | Step::Sort | Step::Screen(..) | Step::Shortcut(_)) => Need::Sorting,
            Some(Step::Fetch(fetch))
                if domain_limits::may_be_passed(host, fetch, wiring.dispatch.domain(id), self.settings()) =>
            {
                Need::Time(now + UNTIL_IN_FLIGHT_ENDS)
            }
            Some(Step::Fetch(_)) if plan.is_follow_up => Need::Request(Precedence::FollowUp),
            Some(Step::Fetch(_)) => Need::Request(Precedence::Priority(plan.priority)),
            None if plan.wake_at == Timestamp::MAX => Need::Nothing,
            None => Need::Time(plan.wake_at),
        };
        (need, plan)
    }

    /// Puts a host where its plan says, unless it waits for a reply, a read or a look-up.
    pub(crate) fn refile(&self, id: HostId, wiring: &mut Wiring, now: Timestamp) {
        if !wiring.dispatch.is_engaged(id) {
            self.disengage(id, wiring, now);
        }
    }

    /// Ends a host's wait for a reply, a read or a look-up, and puts it where its plan says.
    pub(crate) fn disengage(&self, id: HostId, wiring: &mut Wiring, now: Timestamp) {
        wiring.waiting.note_change(id);
        let (need, plan) = self.assess(id, wiring, now);
        if matches!(need, Need::Commit) {
            wiring.journal.hurry();
        }
        let is_awaited =
            plan.awaited_at < Timestamp::MAX && plan.awaited_at <= now + self.settings().max_wait;
        wiring.dispatch.file(
            id,
            Filing { need, health: self.hosts[id].pace().record().health, is_awaited },
            now,
        );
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

    /// Removes a host with nothing in flight from memory, as its whole domain leaves.
    pub(crate) fn evict(&mut self, id: HostId, wiring: &mut Wiring, now: Timestamp) {
        wiring.dispatch.count_use(id, used_by(&self.hosts[id]), Used::default());
        self.vacate(id, wiring, now);
    }

    /// Removes a host that has been forgotten, which may lift a limit from its domain's other hosts.
    pub(crate) fn remove(&mut self, id: HostId, wiring: &mut Wiring, now: Timestamp) {
        self.count_use(id, used_by(&self.hosts[id]), Used::default(), wiring, now);
        self.vacate(id, wiring, now);
    }

    fn vacate(&mut self, id: HostId, wiring: &mut Wiring, now: Timestamp) {
        let host = self.hosts.vacate(id);
        self.census.count(id, host.queue().tally(), &Tally::default());
        host.discard(&mut self.usage);
        wiring.dispatch.remove_host(id, now);
        wiring.journal.note_vacated(id);
    }

    /// Lets the hosts go on that waited for the commit last cut.
    pub(crate) fn confirm_commit(&mut self, wiring: &mut Wiring, now: Timestamp) {
        let waiters = wiring.journal.confirm();
        for (id, outcomes) in waiters.outcomes {
            let host = &mut self.hosts[id];
            let was_held = host.is_ahead_of_store();
            host.count_saved(outcomes);
            if was_held && !host.is_ahead_of_store() {
                self.refile(id, wiring, now);
            }
        }
        self.hosts.recycle(waiters.vacated);
    }

    /// Moves a host's changes into records of its own. Returns whether it had any.
    pub(crate) fn checkpoint(&mut self, id: HostId, journal: &mut Journal) -> bool {
        let host = &mut self.hosts[id];
        if !host.is_dirty() {
            return false;
        }
        let (seed, shares, commit) =
            (self.environment.seed, self.environment.settings.memory, journal.open_commit());
        host.checkpoint(seed, shares, commit, &mut |key, value| journal.write(key, value), &mut self.usage);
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
            let is_over_budget = self.usage.total() > self.settings().memory.queues;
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
        self.mark_budget.enforce(&mut self.hosts, &mut self.usage, most, &self.environment.settings);
    }

    /// Makes all rules stale, when their age can no longer be trusted.
    pub(crate) fn distrust_rules(&mut self, journal: &mut Journal, now: Timestamp) {
        journal.distrust_rules_before(now);
        for id in self.ids(|_| true) {
            self.hosts[id].distrust_rules(now);
        }
    }

    #[cfg(test)]
    pub(crate) fn check_invariants(&self, wiring: &Wiring, now: Timestamp) {
        use crate::scheduler::dispatch::seat::Place;

        let (mut usage, dispatch) = (Usage::default(), &wiring.dispatch);
        for (id, host) in self.hosts.iter() {
            usage.add(host.check_invariants());
            let (place, (need, _)) = (dispatch.place(id), self.assess(id, wiring, now));
            assert_eq!(host.pace().record().is_in_flight, place == Place::Leased, "{}", host.name());
            let is_stranded = match place {
                Place::Idle => !matches!(need, Need::Nothing),
                Place::Saving => !host.is_ahead_of_store(),
                _ => false,
            };
            assert!(!is_stranded, "{} is {place:?}, and needs {need:?}", host.name());
        }
        assert_eq!(usage, self.usage);
        let hosts = || self.hosts.iter();
        let tallies = hosts().map(|(_, host)| host.queue().tally());
        self.census.check_invariants(tallies, now, |ids| self.work_out_block(ids, dispatch, now));
        dispatch.check_invariants(hosts().map(|(id, host)| (id, used_by(host))));
        wiring.journal.check_invariants(hosts().filter(|(_, host)| host.is_dirty()).map(|(id, _)| id));
        wiring.ownership.check_invariants(hosts().map(|(_, host)| host.partition()));
    }
}
