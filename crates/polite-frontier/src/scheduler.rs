//! Decides what may be fetched, as plain logic with no I/O or clock: events and the time go in, and leases,
//! writes, reads and the next deadline come out.
//!
//! This file only holds the parts. Each module in `events` passes one kind of event to the parts that it concerns,
//! and the table below says which part owns each invariant.
//!
//! # Invariants
//!
//! Each part has a `check_invariants`, which the simulator calls after every step.
//! Paths are under this folder, except the last three.
//!
//! | invariant | owner |
//! |---|---|
//! | A change to a host is journaled, and does the same live and in a replay. | `host/edit.rs`, through `Host::apply` |
//! | After a change, a host is where its plan says. | `events/filing.rs` |
//! | A page is planned only under current rules, after the rest, and outside an embargo. | `host/plan.rs` |
//! | A page is leased only if those rules allow it. | `host/gate.rs` |
//! | A rest starts when a request ends. | `host/pace.rs` |
//! | A URL is in exactly one lane, no lane is empty, and a page counts once. | `host/queue.rs` |
//! | A host is at most 4 outcomes ahead of the store, and a new pause or copy is saved before its next grant. | `host/edit.rs` |
//! | A host is in exactly one place. | `dispatch/ready.rs` |
//! | A domain stands in a line once, however many hosts it has. | `dispatch/line.rs` |
//! | Slots are never overdrawn, and no health or domain takes them all. | `dispatch/limits.rs` |
//! | Room at an address implies that nobody waits for it. | `dispatch/addresses.rs` |
//! | A host has at most one lease. | `dispatch/leases.rs` |
//! | The figures equal a count of every host. | `hosts/census.rs` |
//! | The journal is kept back to the oldest change that no checkpoint holds. | `journal.rs` |
//! | A host is either in memory or counted in its partition's cold record. | `partition/table.rs` |
//! | Every host in memory is in a partition that this node owns. | `partition/ownership.rs` |
//! | A commit is acknowledged only once it is synced, and then the head that covers it. | `store/log.rs` |
//! | The caller's outputs are synced before each commit. | `driver/writer.rs` |
//! | Only these types are serialised, and those of format 1 never change. | `format/` |

pub(crate) mod budget;
pub(crate) mod change_rate;
pub(crate) mod dispatch;
pub(crate) mod events;
pub(crate) mod exclusion;
pub(crate) mod grant;
pub(crate) mod host;
pub(crate) mod hosts;
pub(crate) mod journal;
pub(crate) mod lease_report;
pub(crate) mod limiter;
mod lingering;
pub(crate) mod notices;
pub(crate) mod partition;
pub(crate) mod pauses;
pub(crate) mod reads;
pub(crate) mod reply;
pub(crate) mod report;
pub(crate) mod rules_cache;
pub(crate) mod settings;
pub(crate) mod turns;
mod unsettled;
pub(crate) mod views;

use robots_policy::Agent;

use crate::scheduler::budget::Budget;
use crate::scheduler::dispatch::leases::Leases;
use crate::scheduler::dispatch::turns::Dispatch;
use crate::scheduler::host::settings::HostSettings;
use crate::scheduler::hosts::table::HostTable;
use crate::scheduler::journal::Journal;
use crate::scheduler::lingering::Lingering;
use crate::scheduler::notices::queues::NoticeQueues;
use crate::scheduler::partition::eviction::Evictor;
use crate::scheduler::partition::ownership::Ownership;
use crate::scheduler::partition::pins::Pins;
use crate::scheduler::partition::rotation::Rotation;
use crate::scheduler::partition::table::ColdTable;
use crate::scheduler::partition::working_set::WorkingSet;
use crate::scheduler::reads::Reads;
use crate::scheduler::rules_cache::RulesCache;
use crate::scheduler::settings::Settings;
use crate::scheduler::turns::letters::Letter;
use crate::scheduler::turns::waiting::WaitingTurns;
use crate::scheduler::unsettled::UnsettledPages;

/// Names the journal of a scheduler that has no store.
const NO_WRITER: u64 = u64::MAX;

pub(crate) struct Scheduler {
    hosts: HostTable,
    cold: ColdTable,
    pins: Pins,
    working_set: WorkingSet,
    evictor: Evictor,
    rotation: Rotation,
    journal: Journal,
    dispatch: Dispatch,
    ownership: Ownership,
    notices: NoticeQueues,
    waiting: WaitingTurns,
    rules: RulesCache,
    reads: Reads,
    lingering: Lingering,
    unsettled: UnsettledPages,
    /// Letters about turns from other nodes, which the driver has yet to read.
    letters: Vec<Letter>,
}

impl Scheduler {
    /// A scheduler that owns no partition yet. `writer` names its journal.
    pub(crate) fn new(settings: Settings, agent: Agent, seed: u64, writer: u64) -> Self {
        let Settings { hosts, dispatch, budget } = settings;
        Self {
            cold: ColdTable::new(&budget),
            pins: Pins::default(),
            working_set: WorkingSet::new(&budget),
            evictor: Evictor::default(),
            rotation: Rotation::default(),
            journal: Journal::new(writer),
            dispatch: Dispatch::new(dispatch, hosts.politeness.max_per_address, seed),
            ownership: Ownership::default(),
            notices: NoticeQueues::default(),
            waiting: WaitingTurns::default(),
            rules: RulesCache::new(agent, seed, budget.rules),
            reads: Reads::default(),
            lingering: Lingering::default(),
            unsettled: UnsettledPages::default(),
            letters: Vec::new(),
            hosts: HostTable::new(hosts, budget, seed),
        }
    }

    /// An empty scheduler for some of this crawl's hosts, apart from the crawl. It has no store.
    pub(crate) fn blank(&self) -> Self {
        self.blank_with(self.settings().clone(), NO_WRITER)
    }

    fn blank_with(&self, hosts: HostSettings, writer: u64) -> Self {
        let settings = Settings { hosts, dispatch: self.dispatch.settings(), budget: self.budget().clone() };
        Self::new(settings, self.agent().clone(), self.seed(), writer)
    }

    /// Drops every host and all unsaved work, for a node that joins its cluster under the number `writer`.
    pub(crate) fn start_over(&mut self, writer: u64) {
        let new = self.blank_with(self.settings().clone(), writer);
        let old = std::mem::replace(self, new);
        self.working_set.limit_for_a_node();
        // Callers outlive an eviction.
        self.pins = old.pins;
        self.hosts.count_notes(old.hosts.bytes_of_notes());
        self.dispatch.number_leases_after(&old.dispatch);
        self.notices = old.notices;
        self.ownership.stop_grants();
    }

    pub(crate) fn settings(&self) -> &HostSettings {
        self.hosts.settings()
    }

    pub(crate) fn budget(&self) -> &Budget {
        self.hosts.budget()
    }

    pub(crate) fn agent(&self) -> &Agent {
        self.rules.agent()
    }

    pub(crate) fn seed(&self) -> u64 {
        self.hosts.environment().seed
    }

    pub(crate) fn hosts(&self) -> &HostTable {
        &self.hosts
    }

    pub(crate) fn cold(&self) -> &ColdTable {
        &self.cold
    }

    pub(crate) fn rules(&self) -> &RulesCache {
        &self.rules
    }

    pub(crate) fn journal(&self) -> &Journal {
        &self.journal
    }

    pub(crate) fn ownership(&self) -> &Ownership {
        &self.ownership
    }

    pub(crate) fn leases(&self) -> &Leases {
        self.dispatch.leases()
    }
}
