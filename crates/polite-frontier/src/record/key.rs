//! Keys: a partition, a kind of record, and the rest.

use std::fmt;
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::LaneKey;
use crate::error::{Error, ErrorKind};

pub(crate) const PARTITIONS: usize = 1024;
/// The pseudo-partition of records that belong to no host.
const CRAWL: Partition = Partition(PARTITIONS as u16);

// Hosts come just before their fingerprints, so that one scan loads both.
const HOST: u8 = 1;
const SEEN: u8 = 2;
const CHUNK: u8 = 3;
const ROBOTS: u8 = 4;
const SEED: u8 = 5;
const CONDUCT: u8 = 6;
const NOTE: u8 = 7;
const JOURNAL: u8 = 8;
const INBOX: u8 = 9;

/// The unit in which a cluster shares out hosts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Partition(pub(crate) u16);

impl Partition {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        (0..PARTITIONS as u16).map(Self)
    }

    /// Keeps a domain's hosts together. The public suffix list would be more exact, but it changes, and
    /// two nodes that disagreed about a host's partition would both crawl it.
    pub(crate) fn of(host: &str) -> Self {
        const REGISTRIES: [&str; 10] = ["ac", "co", "com", "edu", "go", "gov", "ne", "net", "or", "org"];
        let mut labels = host.rsplit('.');
        let kept = match (labels.next(), labels.next()) {
            (Some(last), _) if last.bytes().all(|byte| byte.is_ascii_digit()) => 4,
            (Some(country), Some(second)) if country.len() == 2 && REGISTRIES.contains(&second) => 3,
            _ => 2,
        };
        let domain = host.rmatch_indices('.').nth(kept - 1).map_or(host, |(dot, _)| &host[dot + 1..]);
        Self((xxh3_64(domain.as_bytes()) % PARTITIONS as u64) as u16)
    }

    pub(crate) fn index(self) -> usize {
        usize::from(self.0) % PARTITIONS
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key(pub(crate) Vec<u8>);

impl Key {
    fn new(partition: Partition, kind: u8, parts: &[&[u8]]) -> Self {
        let [high, low] = partition.0.to_be_bytes();
        let mut key = Vec::with_capacity(3 + parts.iter().map(|part| part.len()).sum::<usize>());
        key.extend([high, low, kind]);
        parts.iter().for_each(|part| key.extend_from_slice(part));
        Self(key)
    }

    fn of_host(partition: Partition, kind: u8, host: &str, rest: [&[u8]; 2]) -> Self {
        Self::new(partition, kind, &[host.as_bytes(), &[0], rest[0], rest[1]])
    }

    pub(crate) fn host(partition: Partition, host: &str) -> Self {
        Self::of_host(partition, HOST, host, [&[], &[]])
    }

    pub(crate) fn seen(partition: Partition, host: &str, block: u32) -> Self {
        Self::of_host(partition, SEEN, host, [&block.to_be_bytes(), &[]])
    }

    pub(crate) fn chunk(partition: Partition, host: &str, lane: LaneKey, number: u32) -> Self {
        Self::of_host(partition, CHUNK, host, [&super::encode(&lane), &number.to_be_bytes()])
    }

    pub(crate) fn robots(partition: Partition, host: &str, origin: u8) -> Self {
        Self::of_host(partition, ROBOTS, host, [&[origin], &[]])
    }

    pub(crate) fn seed() -> Self {
        Self::new(CRAWL, SEED, &[])
    }

    pub(crate) fn conduct() -> Self {
        Self::new(CRAWL, CONDUCT, &[])
    }

    pub(crate) fn note(number: u64) -> Self {
        Self::new(CRAWL, NOTE, &[&number.to_be_bytes()])
    }

    pub(crate) fn journal(writer: u64, sequence: u64, part: u32) -> Self {
        Self::new(CRAWL, JOURNAL, &[&writer.to_be_bytes(), &sequence.to_be_bytes(), &part.to_be_bytes()])
    }

    /// A writer's journal, from commit number `first` on.
    pub(crate) fn journal_from(writer: u64, first: u64) -> Range<Self> {
        Self::journal(writer, first, 0)..Self::journal(writer, u64::MAX, 0)
    }

    /// Stands for a partition's mail in messages. Nothing is stored under it.
    pub(crate) fn inbox(partition: Partition) -> Self {
        Self::new(partition, INBOX, &[])
    }

    /// A partition's host records and, if wanted, its fingerprints.
    pub(crate) fn hosts(partition: Partition, with_seen: bool) -> Range<Self> {
        Self::new(partition, HOST, &[])..Self::new(partition, if with_seen { CHUNK } else { SEEN }, &[])
    }

    /// The first key after this one.
    pub(crate) fn successor(&self) -> Self {
        Self([&self.0[..], &[0]].concat())
    }

    pub(crate) fn is_seen(&self) -> bool {
        self.0.get(2) == Some(&SEEN)
    }

    pub(crate) fn is_chunk(&self) -> bool {
        self.0.get(2) == Some(&CHUNK)
    }

    pub(crate) fn host_name(&self) -> Option<&str> {
        std::str::from_utf8(self.0.get(3..)?.split(|&byte| byte == 0).next()?).ok()
    }

    /// The number of a journal record's commit.
    pub(crate) fn sequence(&self) -> u64 {
        self.0.get(11..).and_then(<[u8]>::first_chunk).map_or(0, |bytes| u64::from_be_bytes(*bytes))
    }

    pub(crate) fn damaged(&self, why: impl fmt::Display) -> Error {
        let host = self.host_name().unwrap_or_default().escape_debug();
        let what = match self.0.get(2) {
            Some(&HOST) => format!("the record of host {host}"),
            Some(&SEEN) => format!("a fingerprint block of host {host}"),
            Some(&CHUNK) => format!("a queue chunk of host {host}"),
            Some(&ROBOTS) => format!("the saved robots.txt of host {host}"),
            Some(&JOURNAL) => format!("the journal record of commit {}", self.sequence()),
            Some(&NOTE) => "a note".to_owned(),
            Some(&INBOX) => "a bag of mail between nodes".to_owned(),
            _ => "a record of the crawl".to_owned(),
        };
        Error::new(
            ErrorKind::Damaged,
            format_args!("{what} is damaged: {why}; restore the state from a backup"),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_domains_hosts_share_a_partition() {
        for (a, b, same) in [
            ("example.com", "a.b.example.com", true),
            ("www.example.co.uk", "example.co.uk", true),
            ("one.co.uk", "two.co.uk", false),
            ("a.bmw.de", "b.bmw.de", true),
            ("127.0.0.1", "127.1.0.1", false),
        ] {
            assert_eq!(Partition::of(a) == Partition::of(b), same, "{a} {b}");
        }
    }
}
