//! The way in for the fuzzer of stored records.

use std::time::Duration;

use robots_policy::Timestamp;

use crate::clock::Reading;
use crate::format::envelope::{seal, seal_as_v1, unseal};
use crate::format::key::{Key, Partition};
use crate::scheduler::Scheduler;
use crate::scheduler::grant::Served;
use crate::scheduler::host::state::handover::Handover;
use crate::scheduler::journal::recovery::Recovery;
use crate::scheduler::lease_report::Report;
use crate::scheduler::reply::Reply;
use crate::scheduler::report::Stats;
use crate::scheduler::settings::Settings;
use crate::store::inbox::InboxRow;

/// Feeds arbitrary bytes to every decoder of every format, as if their checksum had been right, and then
/// schedules whatever came of them. It must never panic.
#[allow(unreachable_pub, reason = "public only to the fuzzer")]
pub fn decode_any_record(bytes: &[u8]) {
    let _ = unseal(&Key::seed(), bytes.to_vec());
    schedule(bytes, |value| seal(value.to_vec()));
    schedule(bytes, seal_as_v1);
}

fn schedule(bytes: &[u8], seal: impl Fn(&[u8]) -> Vec<u8>) {
    let mut parts = bytes.splitn(4, |&byte| byte == 0xfe).chain(std::iter::repeat(&[][..]));
    let [host, journal, messages, chunk] = [(); 4].map(|()| seal(parts.next().unwrap_or_default()));
    let read = |key: &Key, sealed: &Vec<u8>| unseal(key, sealed.clone()).unwrap_or_default();

    let (partition, settings) = (Partition::of("a"), Settings::new("a"));
    let mut recovery = Recovery::new(
        &settings.budget,
        0,
        0,
        &Partition::all().map(|partition| (partition, 0)).collect::<Vec<_>>(),
    );
    for (key, sealed) in [(Key::host(partition, "a"), &host), (Key::seen(partition, "a", None, 0), &chunk)] {
        let _ = recovery.restore(partition, &key, &read(&key, sealed));
    }
    if let Ok(record) = Key::cold(partition).decode(&read(&Key::cold(partition), &messages)) {
        recovery.restore_cold(Partition(0), record);
    }
    let key = Key::journal(0, 1, 0);
    let _ = recovery.replay(&key, &read(&key, &journal));

    let Ok(agent) = settings.hosts.politeness.agent() else { return };
    let mut scheduler = Scheduler::new(settings, agent, 0, 0);
    let (zero, now) = (Timestamp::ZERO, Timestamp::ZERO + Duration::from_secs(1 << 31));
    let terms = Handover { their_now: now, recovered_at: zero, leased_until: zero, distrust_before: zero };
    scheduler.adopt(recovery.finish(), terms, now);
    let _ = InboxRow { partition, id: 1, sealed: messages }.open().and_then(|it| scheduler.receive(&it, now));
    let time = Reading { now, wall: now };
    for _ in 0..4 {
        if let Served::Grant(grant) = scheduler.serve(now) {
            scheduler.finish(grant.lease, "", Report::of(&Reply::failed("no answer")), now);
        }
        scheduler.take_batch(time, false);
        scheduler.committed(now);
        for wanted in scheduler.take_reads() {
            scheduler.deliver(
                &wanted,
                Ok(wanted.keys.iter().flat_map(|key| read(key, &chunk)).collect()),
                now,
            );
        }
    }
    scheduler.add_to_stats(&mut Stats::default(), now);
    scheduler.held_hosts(time).for_each(drop);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_record_makes_a_decoder_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let byte =
                |random: &mut fastrand::Rng| [0, 0, 1, 1, 2, b'a', 0xfe, random.u8(..)][random.usize(..8)];
            let bytes: Vec<u8> = (0..random.usize(..120)).map(|_| byte(&mut random)).collect();
            decode_any_record(&bytes);
            assert!(unseal(&Key::seed(), bytes).is_err());
        }
    }
}
