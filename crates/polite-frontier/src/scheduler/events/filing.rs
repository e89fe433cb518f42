//! Keeping each host where its plan says. Every change to a host goes through [`Scheduler::edit`].

use std::time::Duration;

use robots_policy::Timestamp;

use crate::format::key::Partition;
use crate::scheduler::Scheduler;
use crate::scheduler::dispatch::seat::Precedence;
use crate::scheduler::dispatch::turns::{Filing, Need, Used};
use crate::scheduler::host::edit::Edit;
use crate::scheduler::host::id::HostId;
use crate::scheduler::host::plan::{Plan, Step};
use crate::scheduler::hosts::domain_limits;
use crate::scheduler::hosts::table::Aftermath;

/// A host looks again after this time if its domain's requests in flight may use up a limit.
const UNTIL_IN_FLIGHT_ENDS: Duration = Duration::from_millis(250);

impl Scheduler {
    /// Changes a host. Afterwards the change is in the journal, and the host is where its plan says.
    pub(super) fn edit<T>(
        &mut self,
        id: HostId,
        now: Timestamp,
        change: impl FnOnce(&mut Edit<'_>) -> T,
    ) -> T {
        let (result, aftermath) = self.hosts.edit(id, &mut self.journal, &mut self.notices, now, change);
        self.follow_edit(id, aftermath, now);
        result
    }

    pub(super) fn follow_edit(&mut self, id: HostId, aftermath: Aftermath, now: Timestamp) {
        let used = self.hosts.used_by(id);
        if used != aftermath.used_before {
            self.count_use(id, aftermath.used_before, used, now);
        }
        if aftermath.is_plan_changed {
            self.refile(id, now);
        }
    }

    fn count_use(&mut self, id: HostId, before: Used, after: Used, now: Timestamp) {
        let is_limit_lifted = self.hosts.count_use(id, before, after, &mut self.dispatch);
        if !is_limit_lifted {
            return;
        }
        for other in self.hosts.of_partition(self.hosts.get(id).partition()).to_vec() {
            if other != id && self.dispatch.domain_id(other) == self.dispatch.domain_id(id) {
                self.refile(other, now);
            }
        }
    }

    /// Removes a host that has been forgotten, which may lift a limit from its domain's other hosts.
    pub(super) fn remove_forgotten(&mut self, id: HostId, now: Timestamp) {
        self.count_use(id, self.hosts.used_by(id), Used::default(), now);
        self.hosts.remove(id, &mut self.dispatch, &mut self.journal, now);
    }

    /// What a host asks for, and the step that it would take.
    pub(super) fn assess(&self, id: HostId, now: Timestamp) -> (Need, Plan) {
        let (host, plan) = (self.hosts.get(id), self.hosts.plan(id, &self.dispatch, now));
        let need = match plan.step {
            _ if !self.ownership.may_serve(host.partition()) => Need::Nothing,
            _ if host.is_ahead_of_store() => Need::Commit,
            Some(Step::Sweep(_) | Step::Sort | Step::Screen(..) | Step::Shortcut(_)) => Need::Sorting,
            Some(Step::Fetch(fetch))
                if domain_limits::may_be_passed(host, fetch, self.dispatch.domain(id), self.settings()) =>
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
    pub(super) fn refile(&mut self, id: HostId, now: Timestamp) {
        if !self.dispatch.is_engaged(id) {
            self.disengage(id, now);
        }
    }

    pub(super) fn refile_partition(&mut self, partition: Partition, now: Timestamp) {
        for id in self.hosts.of_partition(partition).to_vec() {
            self.refile(id, now);
        }
    }

    /// Ends a host's wait for a reply, a read or a look-up, and puts it where its plan says.
    pub(super) fn disengage(&mut self, id: HostId, now: Timestamp) {
        self.waiting.note_change(id);
        let (need, plan) = self.assess(id, now);
        if matches!(need, Need::Commit) {
            self.journal.hurry();
        }
        let is_awaited =
            plan.awaited_at < Timestamp::MAX && plan.awaited_at <= now + self.settings().max_wait;
        let health = self.hosts.get(id).pace().record().health;
        self.dispatch.file(id, Filing { need, health, is_awaited }, now);
    }

    /// Checks every part, and that no host is stranded.
    #[cfg(test)]
    pub(crate) fn check_invariants(&self, now: Timestamp) {
        use crate::scheduler::dispatch::seat::Place;

        let ids = self.hosts.ids(|_| true);
        for &id in &ids {
            let (host, place, (need, _)) =
                (self.hosts.get(id), self.dispatch.place(id), self.assess(id, now));
            assert_eq!(host.pace().record().is_in_flight, place == Place::Leased, "{}", host.name());
            let is_stranded = match place {
                Place::Idle => !matches!(need, Need::Nothing),
                Place::Saving => !host.is_ahead_of_store(),
                _ => false,
            };
            assert!(!is_stranded, "{} is {place:?}, and needs {need:?}", host.name());
        }
        let hosts = || ids.iter().map(|&id| self.hosts.get(id));
        self.hosts.check_invariants(&self.dispatch, now);
        self.journal.check_invariants(ids.iter().copied().filter(|&id| self.hosts.get(id).is_dirty()));
        self.ownership.check_invariants(hosts().map(|host| host.partition()));
        self.cold.check_invariants(hosts());
    }
}
