use std::collections::BTreeMap;

use fastrand::Rng;

use super::files::{Files, Name};
use super::frame::Frame;
use super::simulated::SimulatedFiles;
use super::{Log, parity};
use crate::format::key::Key;

type Records = BTreeMap<Key, Vec<u8>>;

fn some_bytes(random: &mut Rng, most: usize) -> Vec<u8> {
    let mut bytes = vec![0; random.usize(..most)];
    random.fill(&mut bytes);
    bytes
}

fn commit(log: &mut Log<SimulatedFiles>, records: &Records) -> std::io::Result<()> {
    log.commit(records.iter().map(|(key, value)| Frame::Put(&key.0, value))).map(drop)
}

/// Changes some records, or moves them all to a new segment and drops the older ones.
fn step(log: &mut Log<SimulatedFiles>, records: &mut Records, random: &mut Rng) -> std::io::Result<()> {
    if random.u8(..8) > 0 {
        let changes: Records =
            (0..3).map(|_| (Key(vec![random.u8(..20)]), some_bytes(random, 2000))).collect();
        records.extend(changes.clone());
        return commit(log, &changes);
    }
    log.roll()?;
    commit(log, records)?;
    (1..log.segments().count()).try_for_each(|_| log.drop_first())
}

#[test]
fn a_power_cut_at_any_step_keeps_every_acknowledged_commit_and_no_part_of_another() {
    let mut kept_the_last = [0; 2];
    for mut random in (0..200).map(Rng::with_seed) {
        let files = SimulatedFiles::with_a_log();
        let (mut acknowledged, mut tried) = (Records::new(), Records::new());
        for _ in 0..20 {
            // A process that is only killed leaves its unsynced writes for a later cut to lose.
            if random.u8(..3) > 0 {
                files.cut_power(&mut random);
            }
            files.fail_in(Some(random.u32(..60)));
            let (log, found) = files.recover();
            // A commit that was never acknowledged may be there, and be lost again until the next one is.
            assert!(found == acknowledged || found == tried);
            kept_the_last[usize::from(found != acknowledged)] += 1;
            let (mut log, mut records) = (log.with_segment_size(9000), found.clone());
            if log.commit([]).is_ok() {
                acknowledged = found;
                while step(&mut log, &mut records, &mut random).is_ok() {
                    acknowledged = records.clone();
                }
                tried = records;
            }
        }
    }
    assert!(kept_the_last.iter().all(|&times| times > 100), "{kept_the_last:?}");
}

#[test]
fn parity_mends_any_one_block_and_any_cut_of_up_to_a_block() {
    let (mut files, mut random) = (SimulatedFiles::with_a_log(), Rng::with_seed(1));
    for number in 0..12 {
        commit(&mut files.recover().0, &[(Key(vec![number]), some_bytes(&mut random, 30_000))].into())
            .unwrap();
    }
    let [whole, parity] = [Name::Data(1), Name::Parity(1)].map(|name| files.read_all(name).unwrap());
    let zeroed = (0..whole.len()).step_by(4096).map(|start| {
        let mut bytes = whole.clone();
        bytes[start..whole.len().min(start + 4096)].fill(0);
        bytes
    });
    for mut damaged in zeroed.chain([1, 13, 2000, 4096].map(|cut| whole[..whole.len() - cut].to_vec())) {
        parity::mend(&mut damaged, 1, parity.clone());
        assert!(damaged == whole);
    }
}
