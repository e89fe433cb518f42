//! Telling new URLs from duplicates for a partition's cold hosts, without those hosts.
//!
//! A sieve has their marks in one table, and those of the URLs in their inbox. It is made as they leave memory, and is
//! never stored. The hosts have the last word when they act on the inbox, so the sieve drops only what is sure to
//! change nothing.

use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::format::current::{Arrival, Effect, Fate, NO_HOST, Source};
use crate::host::intake::{Admission, Revival, fingerprint_of_id, revival};
use crate::host::seen::spill_file::SpillFile;
use crate::host::seen::table::{MarkBytes, MarkTable};
use crate::host::seen::{Mark, Rank, fingerprint, split};
use crate::host::state::Host;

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

/// Keeps a host's fingerprints apart from the others'. Under this key itself it is marked that the host is known.
fn key_of_host(name: &str, seed: u64) -> u64 {
    xxh3_64_with_seed(name.as_bytes(), seed)
}

#[derive(Default)]
pub(super) struct Sieve(MarkTable);

impl Sieve {
    pub(super) fn add_host(&mut self, host: &Host, seed: u64, bytes: &mut MarkBytes) {
        let key = key_of_host(host.name(), seed);
        self.0.set(key, Mark::tally(1), bytes);
        for slot in (0..host.marks().slices()).flat_map(|number| host.marks().slice(number)) {
            let (fingerprint, mark) = split(&slot);
            self.0.set(key ^ fingerprint, mark, bytes);
        }
    }

    /// Marks a key, and returns whether it is new.
    fn take(&mut self, key: u64, bytes: &mut MarkBytes) -> bool {
        let is_new = self.0.get(key).is_none();
        if is_new {
            self.0.set(key, Mark::tally(1), bytes);
        }
        is_new
    }

    pub(super) fn sift(&mut self, arrival: &Arrival<'_>, seed: u64, bytes: &mut MarkBytes) -> Sifted {
        let (host_key, entry) = (key_of_host(arrival.host, seed), &arrival.entry);
        if arrival.id.is_some_and(|id| !self.take(host_key ^ fingerprint_of_id(id, seed), bytes)) {
            return Sifted::Drop { needs_notice: false };
        }
        if arrival.source == Source::RobotsHop || arrival.refusal.is_some() {
            let is_new_host = arrival.host != NO_HOST && self.take(host_key, bytes);
            return Sifted::Keep(Admission::Forwarded, Effect { is_new_host, ..Effect::default() });
        }
        let key = host_key ^ fingerprint(seed, arrival.site, entry.path);
        let mut effect = Effect { priority: Some(entry.priority), ..Effect::default() };
        match self.0.get(key) {
            None => effect.is_new_host = self.take(host_key, bytes),
            Some(mark) if revival(arrival, mark.fate()) == Revival::Yes => effect.was = mark.fate(),
            Some(mark) if is_sure_to_change_nothing(arrival, mark) => {
                return Sifted::Drop { needs_notice: arrival.source != Source::Link };
            }
            Some(_) => return Sifted::Keep(Admission::Duplicate, effect),
        }
        let mark =
            if arrival.source == Source::Link { PROBABLY_QUEUED } else { Mark::of(Fate::Queued, entry) };
        self.0.set(key, mark, bytes);
        Sifted::Keep(Admission::New, Effect { queues: true, ..effect })
    }

    pub(super) fn spill(&mut self, file: &Arc<SpillFile>, bytes: &mut MarkBytes) -> bool {
        self.0.spill(file, bytes)
    }

    pub(super) fn discard(mut self, bytes: &mut MarkBytes) {
        self.0.clear(bytes);
    }

    #[cfg(test)]
    pub(super) fn bytes(&self) -> MarkBytes {
        self.0.bytes()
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
