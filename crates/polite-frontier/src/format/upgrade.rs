//! Turning a value of an earlier format into one of the current format.

use postcard::{Result, from_bytes, take_from_bytes};
use robots_policy::Access;

use super::codec::{append, encode, push_frame};
use super::cold::ClockOffset;
use super::current::{
    Arrival, Change, Command, Entry, FailureKind, Fate, Header, Health, HostRecord, Kind, LaneKey,
    LaneRecord, Message, PaceRecord, PauseCause, RobotsOutcome, SeenBlocks, Sorting, Tally,
};
use super::key::{Content, Key};
use super::v1;

/// Format 2 had no slices of marks, and cold hosts only on one machine, and so on one clock. All its other values are
/// those of today.
pub(super) fn from_v2(key: &Key, mut value: Vec<u8>) -> Vec<u8> {
    match key.content() {
        Some(Content::Host) => append(&mut value, &Vec::<SeenBlocks>::new()),
        Some(Content::Cold) => append(&mut value, &ClockOffset::default()),
        _ => {}
    }
    value
}

pub(super) fn from_v1(key: &Key, value: Vec<u8>) -> Result<Vec<u8>> {
    match key.content() {
        Some(Content::Host) => Ok(encode(&host(from_bytes(&value)?))),
        Some(Content::Chunk) => chunk(&value),
        Some(Content::Journal) => journal_record(&value),
        Some(Content::Inbox) => messages(&value),
        _ => Ok(value),
    }
}

fn fate(old: v1::Fate) -> Fate {
    Fate::ALL[old as usize]
}

fn command(old: v1::Command) -> Command {
    match old {
        v1::Command::PauseUntil(time) => Command::PauseUntil(time),
        v1::Command::Delay(delay) => Command::Delay(delay),
        v1::Command::Forget => Command::Forget,
    }
}

fn robots_outcome(old: v1::RobotsOutcome<'_>) -> RobotsOutcome<'_> {
    match old {
        v1::RobotsOutcome::Copy { status, file, max_age } => RobotsOutcome::Copy { status, file, max_age },
        v1::RobotsOutcome::Failed { status, fault, answered, retry_after } => {
            let kind = if fault.is_none() { FailureKind::Status } else { FailureKind::Network };
            RobotsOutcome::Failed { status, fault, kind, answered, retry_after }
        }
        v1::RobotsOutcome::Refused(why) => RobotsOutcome::Refused(why),
    }
}

fn lane_key(old: v1::LaneKey) -> LaneKey {
    let kind = match old.kind {
        v1::Kind::Ready(priority) => Kind::Ready(priority),
        v1::Kind::Later(slot) => Kind::Later(slot),
        v1::Kind::Settled(settled) => Kind::Settled(fate(settled)),
        v1::Kind::RobotsHop => Kind::RobotsHop,
    };
    LaneKey { origin: old.origin, kind }
}

/// Format 1 counted a page only while it was done or failed. So one that it had queued again is counted
/// when it is next fetched, as a new page is.
fn entry(old: v1::Entry<'_>) -> Entry<'_> {
    Entry {
        path: old.path,
        generation: old.generation,
        priority: old.priority,
        depth: old.depth,
        hops: old.hops,
        tries: old.tries,
        was_reported: old.was_denied,
        is_counted: false,
        time: old.time,
        status: old.status,
        failure: old.failure,
        etag: old.etag,
        last_modified: old.last_modified,
        data: old.data,
        ..Entry::default()
    }
}

fn pace(profile: &v1::Profile) -> PaceRecord {
    let old = &profile.pace;
    let has_rules = profile.origins.iter().any(|origin| matches!(origin.access, Access::Known { .. }));
    PaceRecord {
        last_end: old.last_end,
        last_took: old.last_took,
        rested_at: old.rested_at,
        paused_until: old.paused_until,
        pause_cause: if old.by_retry_after { PauseCause::RetryAfter } else { PauseCause::BackOff },
        strikes: old.strikes,
        refusals: 0,
        health: if has_rules && old.strikes == 0 { Health::Started } else { Health::Doubtful },
        is_in_flight: old.is_in_flight,
    }
}

fn host(old: v1::Host) -> HostRecord {
    let lane = |old: v1::Lane| LaneRecord {
        key: lane_key(old.key),
        len: old.len,
        chunks: old.chunks,
        skip: old.skip,
        to_sweep: old.to_sweep,
        requeue: old.requeue,
        earliest: old.earliest,
    };
    let pages = old.counts[Fate::Done as usize].saturating_add(old.counts[Fate::Failed as usize]);
    HostRecord {
        writer: old.writer,
        sequence: old.sequence,
        pace: pace(&old.profile),
        origins: old.profile.origins,
        orders: old.profile.orders.unwrap_or_default(),
        lanes: old.lanes.into_iter().map(lane).collect(),
        seen: SeenBlocks { first: 0, end: old.seen.blocks, slots: old.seen.slots },
        tally: Tally {
            by_fate: Fate::ALL.map(|fate| old.counts.get(fate as usize).copied().unwrap_or(0)),
            pages,
            notices: 0,
        },
        sorting: Sorting::default(),
        seen_slices: Vec::new(),
    }
}

fn chunk(mut old: &[u8]) -> Result<Vec<u8>> {
    let (mut new, mut encoded) = (Vec::with_capacity(old.len() + old.len() / 16), Vec::new());
    while !old.is_empty() {
        let frame: &[u8];
        (frame, old) = take_from_bytes(old)?;
        encoded.clear();
        append(&mut encoded, &entry(from_bytes(frame)?));
        push_frame(&mut new, &encoded);
    }
    Ok(new)
}

fn journal_record(old: &[u8]) -> Result<Vec<u8>> {
    let (header, mut rest): (Header, _) = take_from_bytes(old)?;
    let mut new = encode(&header);
    let mut write = |change: Change<'_>| append(&mut new, &change);
    while !rest.is_empty() {
        let op;
        (op, rest) = take_from_bytes(rest)?;
        match op {
            v1::Op::Host(name) => write(Change::Host(name)),
            v1::Op::Profile(bytes) => {
                let profile: v1::Profile = from_bytes(bytes)?;
                write(Change::Pace(pace(&profile)));
                write(Change::Orders(profile.orders.unwrap_or_default()));
                for (index, origin) in (0..=u8::MAX).zip(profile.origins) {
                    write(Change::Origin(index, origin));
                }
            }
            v1::Op::Push { lane, was, entry: bytes } => {
                write(Change::Push {
                    lane: lane_key(lane),
                    was: was.map(fate),
                    entry: &encode(&entry(from_bytes(bytes)?)),
                });
            }
            v1::Op::Pop { lane, ends_chunk } => write(Change::Pop { lane: lane_key(lane), ends_chunk }),
            v1::Op::Sweep { lane, requeue } => write(Change::Sweep { lane: lane_key(lane), requeue }),
            v1::Op::Mark { fingerprint, mark } => write(Change::Mark { fingerprint, mark }),
            v1::Op::Forget { whole } => write(Change::Forget { whole }),
        }
    }
    Ok(new)
}

fn messages(mut old: &[u8]) -> Result<Vec<u8>> {
    let mut new = Vec::new();
    while !old.is_empty() {
        let message;
        (message, old) = take_from_bytes(old)?;
        let upgraded = match message {
            v1::Message::Arrival { host, site, source, entry: arriving } => {
                Message::Arrival(Arrival::new(host, site, source, entry(arriving)))
            }
            v1::Message::RobotsOutcome(url, outcome) => {
                Message::UndatedRobotsOutcome(url, robots_outcome(outcome))
            }
            v1::Message::Command(host, order) => Message::Command(host, command(order)),
            v1::Message::RetryFailed => Message::RetryFailed,
        };
        append(&mut new, &upgraded);
    }
    Ok(new)
}
