//! Keys: a partition, a kind of record, and the rest.

use std::fmt;
use std::ops::Range;

use serde::Deserialize;
use xxhash_rust::xxh3::xxh3_64;

use super::codec::encode;
use super::current::LaneKey;
use crate::error::{Error, ErrorKind, Result};

pub(crate) const PARTITIONS: usize = 1024;
/// The pseudo-partition of records that belong to no host.
const CRAWL: Partition = Partition(PARTITIONS as u16);

/// What a key's value is. Hosts come just before their fingerprints, so that one scan loads both.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Content {
    Host = 1,
    Seen,
    Chunk,
    Robots,
    Seed,
    Politeness,
    Note,
    Journal,
    Inbox,
    Limits,
    Cold,
    Terms,
    SeenSlice,
}

impl Content {
    pub(crate) fn of_key(key: &[u8]) -> Option<Self> {
        use Content::{
            Chunk, Cold, Host, Inbox, Journal, Limits, Note, Politeness, Robots, Seed, Seen, SeenSlice, Terms,
        };
        let all = [
            Host, Seen, Chunk, Robots, Seed, Politeness, Note, Journal, Inbox, Limits, Cold, Terms, SeenSlice,
        ];
        all.into_iter().find(|&content| key.get(2) == Some(&(content as u8)))
    }
}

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
    fn new(partition: Partition, content: Content, parts: &[&[u8]]) -> Self {
        let [high, low] = partition.0.to_be_bytes();
        let mut key = Vec::with_capacity(3 + parts.iter().map(|part| part.len()).sum::<usize>());
        key.extend([high, low, content as u8]);
        parts.iter().for_each(|part| key.extend_from_slice(part));
        Self(key)
    }

    fn of_host(partition: Partition, content: Content, host: &str, rest: [&[u8]; 2]) -> Self {
        Self::new(partition, content, &[host.as_bytes(), &[0], rest[0], rest[1]])
    }

    pub(crate) fn host(partition: Partition, host: &str) -> Self {
        Self::of_host(partition, Content::Host, host, [&[], &[]])
    }

    /// A block of a host's marks, in one of its slices or in none.
    pub(crate) fn seen(partition: Partition, host: &str, slice: Option<u8>, block: u32) -> Self {
        let content = if slice.is_some() { Content::SeenSlice } else { Content::Seen };
        Self::of_host(partition, content, host, [slice.as_slice(), &block.to_be_bytes()])
    }

    pub(crate) fn chunk(partition: Partition, host: &str, lane: LaneKey, number: u32) -> Self {
        Self::of_host(partition, Content::Chunk, host, [&encode(&lane), &number.to_be_bytes()])
    }

    pub(crate) fn robots(partition: Partition, host: &str, origin: u8) -> Self {
        Self::of_host(partition, Content::Robots, host, [&[origin], &[]])
    }

    pub(crate) fn seed() -> Self {
        Self::new(CRAWL, Content::Seed, &[])
    }

    pub(crate) fn politeness() -> Self {
        Self::new(CRAWL, Content::Politeness, &[])
    }

    pub(crate) fn terms() -> Self {
        Self::new(CRAWL, Content::Terms, &[])
    }

    pub(crate) fn limits() -> Self {
        Self::new(CRAWL, Content::Limits, &[])
    }

    pub(crate) fn all() -> Range<Self> {
        Self(Vec::new())..Self(vec![u8::MAX])
    }

    /// How far it is through all keys, by its partition.
    pub(crate) fn percent_of_all(&self) -> usize {
        self.0
            .first_chunk()
            .map_or(0, |&partition| usize::from(u16::from_be_bytes(partition)) * 100 / (PARTITIONS + 1))
    }

    /// The lane and the number of a chunk.
    pub(crate) fn place_of_chunk(&self) -> Option<(LaneKey, u32)> {
        let (lane, number) = postcard::take_from_bytes(self.0.get(4 + self.host_name()?.len()..)?).ok()?;
        Some((lane, u32::from_be_bytes(number.try_into().ok()?)))
    }

    pub(crate) fn note(number: u64) -> Self {
        Self::new(CRAWL, Content::Note, &[&number.to_be_bytes()])
    }

    pub(crate) fn journal(writer: u64, sequence: u64, part: u32) -> Self {
        Self::new(
            CRAWL,
            Content::Journal,
            &[&writer.to_be_bytes(), &sequence.to_be_bytes(), &part.to_be_bytes()],
        )
    }

    /// A writer's journal, from commit number `first` on.
    pub(crate) fn journal_from(writer: u64, first: u64) -> Range<Self> {
        Self::journal(writer, first, 0)..Self::journal(writer, u64::MAX, 0)
    }

    /// Stands for a partition's inbox when its values are decoded. Nothing is stored under it.
    pub(crate) fn inbox(partition: Partition) -> Self {
        Self::new(partition, Content::Inbox, &[])
    }

    /// A chunk of the inbox of a partition's cold hosts.
    pub(crate) fn inbox_chunk(partition: Partition, number: u32) -> Self {
        Self::new(partition, Content::Inbox, &[&number.to_be_bytes()])
    }

    /// The record of a partition's cold hosts.
    pub(crate) fn cold(partition: Partition) -> Self {
        Self::new(CRAWL, Content::Cold, &[&partition.0.to_be_bytes()])
    }

    /// The records of the cold hosts of these partitions, and of those between.
    pub(crate) fn all_cold(first: Partition, last: Partition) -> Range<Self> {
        Self::cold(first)..Self::cold(last).successor()
    }

    /// The partition that it is in or, for the record of cold hosts, that it is about.
    pub(crate) fn partition(&self) -> Option<Partition> {
        let start = if self.content() == Some(Content::Cold) { 3 } else { 0 };
        let partition = Partition(u16::from_be_bytes(*self.0.get(start..)?.first_chunk()?));
        (partition < CRAWL).then_some(partition)
    }

    /// A partition's host records and, if wanted, its fingerprints.
    pub(crate) fn hosts(partition: Partition, with_seen: bool) -> Range<Self> {
        Self::new(partition, Content::Host, &[])
            ..Self::new(partition, if with_seen { Content::Chunk } else { Content::Seen }, &[])
    }

    /// The first key after this one.
    pub(crate) fn successor(&self) -> Self {
        Self([&self.0[..], &[0]].concat())
    }

    pub(crate) fn content(&self) -> Option<Content> {
        Content::of_key(&self.0)
    }

    pub(crate) fn host_name(&self) -> Option<&str> {
        std::str::from_utf8(self.0.get(3..)?.split(|&byte| byte == 0).next()?).ok()
    }

    /// The number of a journal record's commit.
    pub(crate) fn sequence(&self) -> u64 {
        self.0.get(11..).and_then(<[u8]>::first_chunk).map_or(0, |bytes| u64::from_be_bytes(*bytes))
    }

    /// Takes one value off the front of this key's record.
    pub(crate) fn take<'a, T: Deserialize<'a>>(&self, bytes: &mut &'a [u8]) -> Result<T> {
        let (value, rest) = postcard::take_from_bytes(bytes).map_err(|error| self.damaged(error))?;
        *bytes = rest;
        Ok(value)
    }

    pub(crate) fn decode<'a, T: Deserialize<'a>>(&self, mut bytes: &'a [u8]) -> Result<T> {
        self.take(&mut bytes)
    }

    pub(crate) fn damaged(&self, why: impl fmt::Display) -> Error {
        let host = self.host_name().unwrap_or_default().escape_debug();
        let what = match self.content() {
            Some(Content::Host) => format!("the record of host {host}"),
            Some(Content::Seen | Content::SeenSlice) => format!("a fingerprint block of host {host}"),
            Some(Content::Chunk) => format!("a queue chunk of host {host}"),
            Some(Content::Robots) => format!("the saved robots.txt of host {host}"),
            Some(Content::Journal) => format!("the journal record of commit {}", self.sequence()),
            Some(Content::Note) => "a note".to_owned(),
            Some(Content::Inbox) => "a batch of messages for hosts that are not in memory".to_owned(),
            Some(Content::Cold) => "a record of hosts that are not in memory".to_owned(),
            _ => "a record of the crawl".to_owned(),
        };
        Error::new(
            ErrorKind::Damaged,
            format_args!(
                "{what} is damaged: {why}; `frontier check --repair` mends a folder, and a database needs its backup"
            ),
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
