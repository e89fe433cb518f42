//! Giving partitions up to other nodes.

use robots_policy::Timestamp;

use crate::clock::time_until;
use crate::format::key::{PARTITIONS, Partition};
use crate::host_table::table::{HostTable, Wiring};

/// How many partitions one commit hands over, which bounds its size.
const AT_ONCE: usize = 64;

/// Checkpoints and drops the leaving partitions that have nothing in flight.
pub(crate) fn hand_over(hosts: &mut HostTable, wiring: &mut Wiring, now: Timestamp) {
    let mut is_in_flight = [false; PARTITIONS];
    for lease in wiring.dispatch.leases().iter() {
        is_in_flight[hosts.get(lease.host).partition().index()] = true;
    }
    let quiet = wiring.ownership.leaving().filter(|partition| !is_in_flight[partition.index()]);
    let going: Vec<Partition> = quiet.take(AT_ONCE).collect();
    for &partition in &going {
        let ids = hosts.of_partition(partition).to_vec();
        let next_work = ids.iter().map(|&id| hosts.plan(id, &wiring.dispatch, now).awaited_at).min();
        for id in ids {
            hosts.checkpoint(id, &mut wiring.journal);
            hosts.evict(id, wiring, now);
        }
        wiring.ownership.give_up(partition);
        let wait = time_until(next_work.unwrap_or(Timestamp::MAX), now);
        wiring.journal.cluster_writes().released.push((partition, wait));
    }
    if !going.is_empty() {
        share_rate_cap(hosts, wiring, now);
    }
}

/// A node's part of the cap is its part of the partitions, so the parts never add up to more.
pub(crate) fn share_rate_cap(hosts: &HostTable, wiring: &mut Wiring, now: Timestamp) {
    let Some(rate) = hosts.settings().politeness.max_rate else { return };
    let share = wiring.ownership.held().count() as f64 / PARTITIONS as f64;
    wiring.dispatch.set_rate_cap(rate * share, &hosts.environment().limiter_clock, now);
}
