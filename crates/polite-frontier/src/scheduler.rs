//! Decides what may be fetched, as plain logic: events and the time go in, and grants, writes and the
//! next deadline come out. It has no I/O and reads no clock.
//!
//! Invariants:
//!
//! - A host is in exactly one [`Place`], and only a `Leased` one has a request in flight.
//! - A URL is in exactly one lane of its host, and stays at the front of it while it is leased.
//! - Every change to a host goes through `changes.rs`, which journals it for the next commit.

mod agenda;
mod backlog;
mod changes;
mod checkpoint;
mod command;
mod crowd;
mod custody;
mod grant;
mod host;
mod hosts;
mod inspect;
mod intake;
mod journal;
mod lane;
mod loading;
mod outcome;
mod pace;
mod plan;
mod recovery;
mod robots;
mod rules_cache;
mod seen;
mod sweep;

use std::collections::{BTreeMap, VecDeque};

use agenda::{Agenda, Place};
pub(crate) use command::Command;
use crowd::Crowds;
pub(crate) use custody::{Custody, Handover};
pub(crate) use grant::{Grant, Next, PageGrant};
use hosts::{HostId, Hosts};
pub(crate) use inspect::Lookup;
pub(crate) use intake::{Admission, Source};
use journal::Journal;
use lane::Usage;
use pace::{LimiterClock, RateCap};
pub(crate) use recovery::Recovery;
#[cfg(fuzzing)]
pub use recovery::decode_any_record;
use robots_policy::{Agent, Timestamp};
use rules_cache::RulesCache;

use crate::Notice;
use crate::record::LaneKey;
use crate::settings::Settings;

/// Names a lease. Numbers are never reused, which makes a late `finish` harmless.
pub(crate) type LeaseId = u64;

/// A request in flight.
struct Flight {
    host: HostId,
    started: Timestamp,
    purpose: Purpose,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// The front of this lane: a page, or a hop of some origin's robots.txt.
    Front(LaneKey),
    /// The robots.txt of this origin.
    Robots(u8),
    /// A page that has been forgotten since.
    Forgotten,
}

pub(crate) struct Scheduler {
    pub(crate) settings: Settings,
    pub(crate) agent: Agent,
    /// Seeds the fingerprints, so that no site can choose URLs that collide.
    pub(crate) seed: u64,
    hosts: Hosts,
    agenda: Agenda,
    /// In order of grant, which is also the order of expiry.
    flights: BTreeMap<LeaseId, Flight>,
    next_lease: LeaseId,
    crowds: Crowds,
    limiter_clock: LimiterClock,
    rate_cap: Option<RateCap>,
    rules: RulesCache,
    loading: loading::Loading,
    usage: Usage,
    pub(crate) journal: Journal,
    pub(crate) custody: Custody,
    /// `None` until someone asks for notices.
    pub(crate) notices: Option<VecDeque<Notice>>,
    /// Buffers for the entry being written and the one being read.
    scratch: [Vec<u8>; 2],
}

impl Scheduler {
    /// A scheduler that owns no partition yet. `writer` names its journal.
    pub(crate) fn new(settings: Settings, agent: Agent, seed: u64, writer: u64) -> Self {
        Self {
            rules: RulesCache::new(settings.rules_memory),
            settings,
            agent,
            seed,
            hosts: Hosts::default(),
            agenda: Agenda::default(),
            flights: BTreeMap::new(),
            next_lease: 0,
            crowds: Crowds::default(),
            limiter_clock: LimiterClock::default(),
            rate_cap: None,
            loading: loading::Loading::default(),
            usage: Usage::default(),
            journal: Journal::new(writer),
            custody: Custody::default(),
            notices: None,
            scratch: Default::default(),
        }
    }

    /// An empty scheduler for the same crawl.
    pub(crate) fn blank(&self, writer: u64) -> Self {
        Self::new(self.settings.clone(), self.agent.clone(), self.seed, writer)
    }

    /// Drops every host and all unsaved work, for a node whose partitions have been taken from it.
    pub(crate) fn start_over(&mut self, writer: u64) {
        *self = Self { next_lease: self.next_lease, notices: self.notices.take(), ..self.blank(writer) };
    }

    pub(crate) fn in_flight(&self) -> usize {
        self.flights.len()
    }

    /// Puts a host where its plan says, unless it is waiting for something other than time.
    fn replan(&mut self, id: HostId, now: Timestamp) {
        let host = &mut self.hosts[id];
        let since = match host.place {
            Place::Idle | Place::Saving | Place::Waiting(_) => None,
            Place::Ready(rank) => Some(rank),
            Place::Loading(_) | Place::Resolving(_) | Place::Crowded(_) | Place::Leased => return,
        };
        let plan = host.plan(now, &self.settings);
        let place = match plan.step {
            _ if !self.custody.may_serve(host.partition) => Place::Idle,
            _ if host.is_ahead_of_store() => Place::Saving,
            Some(_) => {
                let rank = self.agenda.rank(now, plan.priority);
                Place::Ready(since.map_or(rank, |since| since.min(rank)))
            }
            None if plan.wake_at == Timestamp::MAX => Place::Idle,
            None => Place::Waiting(plan.wake_at),
        };
        self.journal.is_urgent |= place == Place::Saving;
        self.agenda.put(id, &mut host.place, place);
    }

    /// Ends a host's wait for a read, an address or a reply, and plans it afresh.
    fn release(&mut self, id: HostId, now: Timestamp) {
        let place = &mut self.hosts[id].place;
        if let Place::Loading(rank) | Place::Resolving(rank) | Place::Crowded(rank) = *place {
            // It has had its wait, and keeps its place in the line.
            return self.agenda.put(id, place, Place::Ready(rank));
        }
        self.agenda.put(id, place, Place::Idle);
        self.replan(id, now);
    }

    fn notify(&mut self, notice: impl FnOnce(&Hosts) -> Notice) {
        if let Some(notices) = &mut self.notices {
            notices.push_back(notice(&self.hosts));
        }
    }
}
