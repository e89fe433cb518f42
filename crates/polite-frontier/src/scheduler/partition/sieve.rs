//! Telling new URLs from duplicates for a partition's cold hosts, without those hosts.
//!
//! A sieve has their marks in one table, and those of the URLs in their inbox. It is made as they leave memory, and is
//! never stored. The hosts have the last word when they act on the inbox, so the sieve drops only what is sure to
//! change nothing.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::format::current::{Arrival, Effect, Fate, NO_HOST, Source};
use crate::scheduler::host::intake::{Admission, Revival, is_a_shorter_way, revival};
use crate::scheduler::host::state::Host;
use crate::seen::spill_file::SpillFile;
use crate::seen::table::{MarkBytes, MarkTable};
use crate::seen::{Mark, MarkKey, Rank, fingerprint, split};

/// The mark of a link in the inbox, which its host may yet refuse or set aside.
const PROBABLY_QUEUED: Mark = Mark(Fate::Queued as u32);

/// What is to be done with an arrival.
pub(crate) enum Sifted {
    /// It goes into the inbox.
    Keep(Admission, Effect),
    /// It is a duplicate that would change nothing.
    Drop { needs_notice: bool },
}

impl Sifted {
    /// For a partition that has no sieve.
    pub(super) fn unknown(arrival: &Arrival<'_>) -> Self {
        let is_a_url = arrival.source != Source::RobotsHop && arrival.refusal.is_none();
        let priority = is_a_url.then_some(arrival.entry.priority);
        Self::Keep(Admission::Forwarded, Effect { is_unsorted: is_a_url, priority, ..Effect::default() })
    }
}

/// Keeps a host's fingerprints apart from the others'.
fn key_of_host(name: &str, seed: u64) -> u64 {
    xxh3_64_with_seed(name.as_bytes(), seed)
}

/// Marks a key, and returns whether it is new.
fn take(table: &mut MarkTable, key: u64, bytes: &mut MarkBytes) -> bool {
    let is_new = table.get(key).is_none();
    if is_new {
        table.set(key, Mark::tally(1), bytes);
    }
    is_new
}

#[derive(Default)]
pub(super) struct Sieve {
    marks: MarkTable,
    /// The hosts that are known. Each new URL asks for its own, so they are apart from the many marks that spill.
    hosts: MarkTable,
}

impl Sieve {
    pub(super) fn add_host(&mut self, host: &Host, seed: u64, bytes: &mut MarkBytes) {
        debug_assert!(host.seen().is_all_read());
        let key = key_of_host(host.name(), seed);
        self.hosts.set(key, Mark::tally(1), bytes);
        for slot in host.seen().table().slots() {
            let (fingerprint, mark) = split(&slot);
            self.marks.set(key ^ fingerprint, mark, bytes);
        }
    }

    pub(super) fn sift(&mut self, arrival: &Arrival<'_>, seed: u64, bytes: &mut MarkBytes) -> Sifted {
        let (host_key, entry) = (key_of_host(arrival.host, seed), &arrival.entry);
        if arrival
            .id
            .is_some_and(|id| !take(&mut self.marks, host_key ^ MarkKey::Id(id).fingerprint(seed), bytes))
        {
            return Sifted::Drop { needs_notice: false };
        }
        if arrival.source == Source::RobotsHop || arrival.refusal.is_some() {
            let is_new_host = arrival.host != NO_HOST && take(&mut self.hosts, host_key, bytes);
            return Sifted::Keep(Admission::Forwarded, Effect { is_new_host, ..Effect::default() });
        }
        let of_the_url = fingerprint(seed, arrival.site, entry.path);
        let (key, depth) = (host_key ^ of_the_url, || {
            self.marks.get(host_key ^ MarkKey::Depth(of_the_url).fingerprint(seed))
        });
        let mut effect = Effect { priority: Some(entry.priority), ..Effect::default() };
        match self.marks.get(key) {
            None => effect.is_new_host = take(&mut self.hosts, host_key, bytes),
            Some(mark) if revival(arrival, mark.fate()) == Revival::Yes => effect.was = mark.fate(),
            Some(mark)
                if is_sure_to_change_nothing(arrival, mark) && !is_a_shorter_way(arrival, mark, depth) =>
            {
                return Sifted::Drop { needs_notice: arrival.source != Source::Link };
            }
            Some(_) => return Sifted::Keep(Admission::Duplicate, effect),
        }
        let mark =
            if arrival.source == Source::Link { PROBABLY_QUEUED } else { Mark::of(Fate::Queued, entry) };
        self.marks.set(key, mark, bytes);
        Sifted::Keep(Admission::New, Effect { queues: true, ..effect })
    }

    /// Spills a slice of its marks, or of its hosts while they take more than `room_for_hosts`. Returns whether it has
    /// been round all its marks.
    pub(super) fn spill(
        &mut self,
        file: &Arc<SpillFile>,
        room_for_hosts: usize,
        bytes: &mut MarkBytes,
    ) -> bool {
        if self.hosts.bytes().spillable() > room_for_hosts {
            self.hosts.spill(file, bytes);
            return false;
        }
        self.marks.spill(file, bytes)
    }

    pub(super) fn discard(mut self, bytes: &mut MarkBytes) {
        self.marks.clear(bytes);
        self.hosts.clear(bytes);
    }

    #[cfg(test)]
    pub(super) fn bytes(&self) -> MarkBytes {
        let mut bytes = self.marks.bytes();
        bytes.add(self.hosts.bytes());
        bytes
    }
}

fn is_sure_to_change_nothing(arrival: &Arrival<'_>, mark: Mark) -> bool {
    let raises =
        mark.fate() == Some(Fate::Queued) && mark.rank().best(Rank::of(&arrival.entry)) != mark.rank();
    mark != PROBABLY_QUEUED
        && !raises
        && revival(arrival, mark.fate()) == Revival::No
        && !arrival.entry.is_tracked
        && arrival.modified.is_none()
}
