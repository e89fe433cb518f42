//! Rebuilding hosts from their records and the journal that followed them.

use hashbrown::HashMap;

use super::HostId;
use super::backlog::Backlog;
use super::host::{Host, Profile};
use super::hosts::Hosts;
use super::lane::Usage;
use super::seen::Mark;
use crate::error::Result;
use crate::record::{self, Entry, Header, Key, Op, PARTITIONS, Partition};

/// Hosts being read back. Give it all records of its partitions, then the journal in order.
pub(crate) struct Recovery {
    seed: u64,
    /// Whose journal follows the records.
    pub(super) writer: u64,
    pub(super) partitions: Vec<Partition>,
    /// For each partition, the first journal record that is about it.
    first_records: Vec<u64>,
    pub(super) hosts: Hosts,
    /// For each host, the last journal record that its own record covers.
    covered: Vec<u64>,
    pub(super) usage: Usage,
    pub(super) dirty: Backlog,
    pub(super) loose_marks: HashMap<HostId, Vec<u64>>,
    /// The journal's records, and their sizes.
    pub(super) records: Vec<(Key, usize)>,
    pub(crate) last_header: Option<Header>,
}

impl Recovery {
    /// Each partition comes with the first record of `writer`'s journal that applies to it.
    pub(crate) fn new(seed: u64, writer: u64, partitions: &[(Partition, u64)]) -> Self {
        let mut first_records = vec![u64::MAX; PARTITIONS];
        partitions.iter().for_each(|&(partition, first)| first_records[partition.index()] = first);
        Self {
            seed,
            writer,
            partitions: partitions.iter().map(|&(partition, _)| partition).collect(),
            first_records,
            hosts: Hosts::default(),
            covered: Vec::new(),
            usage: Usage::default(),
            dirty: Backlog::default(),
            loose_marks: HashMap::new(),
            records: Vec::new(),
            last_header: None,
        }
    }

    /// Takes a host's record or one of its fingerprint blocks.
    pub(crate) fn restore(&mut self, partition: Partition, key: &Key, value: &[u8]) -> Result<()> {
        let name = key
            .host_name()
            .filter(|name| !name.is_empty())
            .ok_or_else(|| key.damaged("its key names no host"))?;
        if key.is_seen() {
            let (Some(id), (slots, [])) = (self.hosts.find(name), value.as_chunks()) else {
                return Err(key.damaged("it has no host, or the wrong length"));
            };
            self.hosts[id].seen.load(slots);
            return Ok(());
        }
        let (writer, sequence, mut host): (u64, u64, Host) = record::decode(key, value)?;
        if host
            .lanes
            .iter()
            .any(|lane| lane.len == 0 || usize::from(lane.key.origin) >= host.profile.origins.len())
        {
            return Err(key.damaged("it has an impossible queue"));
        }
        (host.name, host.partition) = (name.into(), partition);
        host.lanes.shrink_to_fit();
        self.insert(host, if writer == self.writer { sequence } else { 0 });
        Ok(())
    }

    fn insert(&mut self, host: Host, covered: u64) -> HostId {
        self.covered.push(covered);
        self.hosts.insert(host)
    }

    pub(crate) fn replay(&mut self, key: &Key, mut value: &[u8]) -> Result<()> {
        let sequence = key.sequence();
        self.records.push((key.clone(), value.len()));
        self.last_header = Some(record::take(key, &mut value)?);
        let mut subject = None;
        while !value.is_empty() {
            match (record::take(key, &mut value)?, subject) {
                (Op::Host(name), _) => subject = self.select(name, sequence),
                (Op::Forget { whole: true }, Some(id)) => {
                    self.hosts.vacate(id).lanes.into_iter().for_each(|lane| lane.discard(&mut self.usage));
                    subject = None;
                }
                (op, Some(id)) => self.apply(id, op, key)?,
                (_, None) => {}
            }
        }
        Ok(())
    }

    /// The host that the next operations change, unless they are not ours or its record has them already.
    fn select(&mut self, name: &str, sequence: u64) -> Option<HostId> {
        let known = self.hosts.find(name);
        let partition = known.map_or_else(|| Partition::of(name), |id| self.hosts[id].partition);
        if name.is_empty() || sequence < self.first_records[partition.index()] {
            return None;
        }
        let id = known.unwrap_or_else(|| self.insert(Host::new(name, partition), 0));
        if sequence <= self.covered[id as usize] {
            return None;
        }
        if !std::mem::replace(&mut self.hosts[id].is_dirty, true) {
            self.dirty.push(sequence, partition, id);
        }
        Some(id)
    }

    /// A host that was later forgotten has lost its record, so operations may name lanes and origins
    /// that are not there. They are skipped.
    fn apply(&mut self, id: HostId, op: Op<'_>, key: &Key) -> Result<()> {
        let host = &mut self.hosts[id];
        match op {
            Op::Profile(bytes) => {
                let profile: Profile = record::decode(key, bytes)?;
                if profile.origins.len() < host.profile.origins.len() {
                    return Err(key.damaged("a host loses an origin"));
                }
                host.profile = profile;
            }
            Op::Push { lane, was, entry: bytes } if usize::from(lane.origin) < host.profile.origins.len() => {
                let entry: Entry<'_> = record::decode(key, bytes)?;
                host.push(lane, was, (&entry, bytes), self.seed, &mut self.usage);
            }
            Op::Pop { lane, ends_chunk } => host.pop(lane, ends_chunk, &mut self.usage),
            Op::Sweep { lane, requeue } => {
                host.lane_mut(lane).into_iter().for_each(|lane| lane.begin_sweep(requeue))
            }
            Op::Mark { fingerprint, mark } => {
                host.seen.set(fingerprint, Mark(mark));
                self.loose_marks.entry(id).or_default().push(fingerprint);
            }
            Op::Forget { .. } => host.forget_urls(&mut self.usage),
            Op::Push { .. } | Op::Host(_) => {}
        }
        Ok(())
    }
}

/// Feeds arbitrary bytes to every decoder, as if their checksum had been right, and then schedules
/// whatever came of them. It must never panic.
#[cfg(any(test, fuzzing))]
#[allow(unreachable_pub, reason = "public only to the fuzzer")]
pub fn decode_any_record(bytes: &[u8]) {
    use robots_policy::Timestamp;

    let partition = Partition::of("a");
    let _ = record::unseal(&Key::seed(), bytes.to_vec());
    let mut recovery =
        Recovery::new(0, 0, &Partition::all().map(|partition| (partition, 0)).collect::<Vec<_>>());
    let mut parts = bytes.splitn(4, |&byte| byte == 0xfe).chain(std::iter::repeat(&[][..]));
    let [host, journal, mail, chunk] = [(); 4].map(|()| parts.next().unwrap_or_default());
    let _ = recovery.restore(partition, &Key::host(partition, "a"), host);
    let _ = recovery.restore(partition, &Key::seen(partition, "a", 0), chunk);
    let _ = recovery.replay(&Key::journal(0, 1, 0), journal);
    let settings = crate::settings::Settings::new("a");
    let Ok(agent) = settings.conduct.agent() else { return };
    let mut scheduler = super::Scheduler::new(settings, agent, 0, 0);
    let now = Timestamp::ZERO + std::time::Duration::from_secs(1 << 31);
    scheduler.adopt(
        recovery,
        super::Handover { their_now: now, recovered_at: Timestamp::ZERO, distrust_before: Timestamp::ZERO },
        now,
    );
    let _ = scheduler.receive(partition, mail, now);
    for _ in 0..4 {
        if let super::Next::Grant(grant) = scheduler.next(now) {
            scheduler.finish(grant.lease, "", (&crate::Reply::failed("no answer"), None), None, now);
        }
        scheduler.take_batch(crate::clock::Reading { now, wall: now }, false);
        scheduler.committed(now);
        for load in scheduler.take_loads() {
            let _ = scheduler.deliver(load, Some(chunk.to_vec()), now);
        }
    }
    scheduler.survey(crate::clock::Reading { now, wall: now }, &mut crate::Survey::default());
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
            assert!(record::unseal(&Key::seed(), bytes).is_err());
        }
    }
}
