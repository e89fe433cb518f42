//! What an operator can do to a host, or to all of them.

use std::time::Duration;

use robots_policy::{Access, Timestamp};
use serde::{Deserialize, Serialize};

use super::agenda::Place;
use super::custody::Mail;
use super::host::{NO_RULES, Orders};
use super::{HostId, Purpose, Scheduler};
use crate::record::{Fate, Key, Kind, Op, Partition};

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) enum Command {
    /// Zero ends the operator's pause.
    PauseUntil(Timestamp),
    Delay(Duration),
    Forget,
}

impl Scheduler {
    pub(crate) fn command(&mut self, name: &str, command: Command, now: Timestamp) {
        let id = match self.find_or_make_host(name) {
            Ok(id) => id,
            Err(partition) => return self.send(partition, &Mail::Command(name, command)),
        };
        let mut orders = self.hosts[id].orders();
        match command {
            Command::PauseUntil(until) => orders.paused_until = until,
            Command::Delay(delay) => orders.delay = delay,
            Command::Forget => return self.forget(id, now),
        }
        self.hosts[id].profile.orders = (orders != Orders::default()).then(|| Box::new(orders));
        self.save_profile(id);
        self.hold_until_saved(id);
        self.replan(id, now);
    }

    pub(crate) fn retry_failed_everywhere(&mut self, now: Timestamp) {
        for partition in Partition::all() {
            if !self.custody.holds(partition) {
                self.send(partition, &Mail::RetryFailed);
            }
        }
        self.retry_failed(|_| true, now);
    }

    pub(super) fn retry_failed(&mut self, chosen: impl Fn(Partition) -> bool, now: Timestamp) {
        for id in self.hosts.ids(|host| {
            host.count(Fate::Failed) + host.count(Fate::Unreachable) > 0 && chosen(host.partition)
        }) {
            self.begin_sweeps(id, true, |lane| {
                matches!(lane.kind, Kind::Settled(Fate::Failed | Fate::Unreachable))
            });
            self.replan(id, now);
        }
    }

    /// Drops a host's URLs, and the host too unless that would lose something that the site is owed.
    fn forget(&mut self, id: HostId, now: Timestamp) {
        let (host, batch) = (&mut self.hosts[id], &mut self.journal.batch);
        for lane in host.lanes.iter().filter(|lane| lane.key.kind != Kind::Errand) {
            lane.chunks.clone().for_each(|number| batch.delete(host.chunk_key(lane.key, number)));
        }
        (0..host.seen.blocks).for_each(|block| batch.delete(Key::seen(host.partition, &host.name, block)));
        host.forget_urls(&mut self.usage);
        let is_owed = host.turn() > now
            || host.profile.orders.is_some()
            || host
                .origins()
                .any(|(_, origin)| origin.awaits_hop || matches!(origin.access, Access::Embargoed { .. }));
        let whole = !is_owed && host.lanes.is_empty() && host.place != Place::Leased;
        if whole {
            batch.delete(Key::host(host.partition, &host.name));
            for (index, _) in
                host.origins().filter(|(_, it)| it.access.last_good().is_some_and(|&it| it != NO_RULES))
            {
                batch.delete(host.robots_key(index));
            }
        }
        self.journal.record(id, host, &Op::Forget { whole });
        self.journal.loose_marks.remove(&id);
        if whole {
            return self.evict(id, now);
        }
        for flight in self.flights.values_mut().filter(|flight| flight.host == id) {
            if matches!(flight.purpose, Purpose::Front(lane) if lane.kind != Kind::Errand) {
                flight.purpose = Purpose::Forgotten;
            }
        }
        self.save_profile(id);
        let crowd = self.hosts[id].crowd;
        self.replan(id, now);
        self.call_next(crowd, now);
    }
}
