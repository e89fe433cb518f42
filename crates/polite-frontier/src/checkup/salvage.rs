//! Building a crawl from those of its records that can be read.

use std::collections::BTreeMap;
use std::io;

use robots_policy::Timestamp;

use super::inboxes::Inboxes;
use super::remains::Remains;
use crate::driver::restore::resume_clock;
use crate::error::Result;
use crate::format::codec::encode;
use crate::format::current::{Arrival, Change, Header, NO_HOST};
use crate::format::envelope::unseal;
use crate::format::key::{Content, Key, Partition};
use crate::scheduler::budget::MARKS_OF_A_SMALL_HOST;
use crate::scheduler::host::lane::Usage;
use crate::scheduler::journal::CommitId;
use crate::seen::decode_block;
use crate::store::batch::Batch;

const BATCH_SIZE: usize = 4 << 20;
const UNKNOWN_HOSTS: &str = "<unknown hosts>";

#[derive(Default)]
pub(super) struct Salvage {
    hosts: BTreeMap<String, Remains>,
    inboxes: Inboxes,
    seed: Option<u64>,
    settings: Vec<(Key, Vec<u8>)>,
    notes: Vec<Vec<u8>>,
    has_lost_notes: bool,
    has_unreadable_records: bool,
    last_header: Option<Header>,
}

#[derive(Default)]
pub(super) struct Outcome {
    pub(super) kept_urls: u64,
    pub(super) lost_urls: Vec<(String, u64)>,
    pub(super) has_lost_notes: bool,
}

impl Salvage {
    /// Keys sort so that a host's record comes before its chunks, and the journal last.
    pub(super) fn of(records: BTreeMap<Key, Vec<u8>>) -> Self {
        let mut salvage = Self::default();
        for (key, sealed) in records {
            let taken = unseal(&key, sealed).and_then(|value| salvage.take(&key, value));
            salvage.has_unreadable_records |= taken.is_err();
        }
        salvage.hosts.values_mut().for_each(Remains::take_postponed);
        let take = |arrival: &Arrival<'_>| {
            salvage.hosts.entry(arrival.host.to_owned()).or_default().take_arrival(arrival)
        };
        salvage.has_unreadable_records |= salvage.inboxes.for_each_arrival(take).is_err();
        salvage
    }

    fn host(&mut self, key: &Key) -> Result<&mut Remains> {
        let name =
            key.host_name().filter(|name| !name.is_empty()).ok_or_else(|| key.damaged("it names no host"))?;
        Ok(self.hosts.entry(name.to_owned()).or_default())
    }

    fn take(&mut self, key: &Key, value: Vec<u8>) -> Result<()> {
        let partition = || key.partition().ok_or_else(|| key.damaged("it names no partition"));
        match key.content() {
            Some(Content::Host) => self.host(key)?.take_record(key.decode(&value)?),
            Some(content @ (Content::Seen | Content::SeenSlice)) => {
                let block = decode_block(&value, content == Content::SeenSlice);
                self.host(key)?.take_seen(&block.ok_or_else(|| key.damaged("it has the wrong length"))?);
            }
            Some(Content::Chunk) => {
                let (lane, number) = key.place_of_chunk().ok_or_else(|| key.damaged("it names no lane"))?;
                self.host(key)?.take_chunk(lane, number, &value);
            }
            Some(Content::Seed) => self.seed = Some(key.decode(&value)?),
            Some(Content::Politeness | Content::Terms) => self.settings.push((key.clone(), value)),
            Some(Content::Note) => {
                self.has_lost_notes |= *key != Key::note(self.notes.len() as u64);
                self.notes.push(value);
            }
            Some(Content::Journal) => self.take_journal_record(key, &value)?,
            Some(Content::Inbox) => self.inboxes.take_chunk(partition()?, value),
            Some(Content::Cold) => self.inboxes.take_record(partition()?, key.decode(&value)?),
            Some(Content::Robots | Content::Limits) | None => {}
        }
        Ok(())
    }

    fn take_journal_record(&mut self, key: &Key, mut value: &[u8]) -> Result<()> {
        self.last_header = Some(key.take(&mut value)?);
        let mut subject = None;
        while !value.is_empty() {
            match (key.take(&mut value)?, &mut subject) {
                (Change::Host(name), _) => subject = Some(self.hosts.entry(name.to_owned()).or_default()),
                (Change::Deferred { partition, effect, message }, _) => {
                    self.inboxes.take_deferred(Partition(partition), key.sequence(), effect, message);
                }
                (change, Some(host)) => host.take_change(change, key.sequence()),
                (_, None) => {}
            }
        }
        Ok(())
    }

    /// Whether nothing shows that a record is missing.
    pub(super) fn is_whole(&self) -> bool {
        let has_its_basis = self.seed.is_some() && self.last_header.is_some();
        has_its_basis
            && !self.has_unreadable_records
            && !self.has_lost_notes
            && self.hosts.values().all(|host| host.count().1 == 0)
    }

    /// Gives `write` the records of a sound crawl, a batch at a time.
    pub(super) fn rebuild(
        self,
        wall: Timestamp,
        mut write: impl FnMut(&Batch) -> io::Result<()>,
    ) -> io::Result<Outcome> {
        let now = self.last_header.map_or(wall, |last| resume_clock(&last, wall));
        let (seed, mut batch, mut usage) =
            (self.seed.unwrap_or_else(|| fastrand::u64(..)), Batch::default(), Usage::default());
        let mut outcome = Outcome { has_lost_notes: self.has_lost_notes, ..Outcome::default() };
        let mut untraced = self.inboxes.urls();
        for (name, remains) in
            self.hosts.into_iter().filter(|(name, remains)| !name.is_empty() && !remains.is_nothing())
        {
            let mut rebuilt = remains.rebuild(&name, seed, now, &mut usage);
            rebuilt.host.checkpoint(
                seed,
                MARKS_OF_A_SMALL_HOST,
                CommitId { writer: 0, sequence: 1 },
                &mut |key, value| batch.write(key, value),
                &mut usage,
            );
            outcome.kept_urls += rebuilt.kept_urls;
            if self.inboxes.was_cold(&name) {
                untraced = untraced.saturating_sub(rebuilt.kept_urls + rebuilt.lost_urls);
            }
            outcome
                .lost_urls
                .extend((rebuilt.lost_urls > 0 && name != NO_HOST).then_some((name, rebuilt.lost_urls)));
            if batch.size() > BATCH_SIZE {
                batch.seal();
                write(&std::mem::take(&mut batch))?;
            }
        }
        outcome.lost_urls.extend((untraced > 0).then(|| (UNKNOWN_HOSTS.to_owned(), untraced)));
        batch.put(Key::seed(), encode(&seed));
        self.settings.into_iter().for_each(|(key, value)| batch.put(key, value));
        (0..).zip(self.notes).for_each(|(number, note)| batch.put(Key::note(number), note));
        batch.put(Key::journal(0, 1, 0), encode(&Header { now, wall, at_rest: true, ..Header::default() }));
        batch.seal();
        write(&batch).map(|()| outcome)
    }
}
