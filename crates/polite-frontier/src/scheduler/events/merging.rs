//! Bringing a partition's cold hosts back, with all that has arrived for them.
//!
//! An inbox may hold some 200,000 URLs. So the hosts take those in inside a scheduler of their own, which needs no lock, and
//! then join the crawl together with the changes that they have journaled. Until then they still count as cold, and a
//! merge that is dropped has changed nothing.

use hashbrown::HashSet;
use robots_policy::Timestamp;

use crate::error::Result;
use crate::format::codec::append;
use crate::format::cold::ColdRecord;
use crate::format::current::{Message, RobotsOutcome, Source};
use crate::format::key::{Key, Partition};
use crate::scheduler::host::settings::HostSettings;
use crate::scheduler::host::state::handover::Handover;
use crate::scheduler::journal::recovery::Recovered;
use crate::scheduler::partition::rotation::Cause;
use crate::scheduler::{NO_WRITER, Scheduler};
use crate::store::inbox::for_each_message;
use crate::url::address::Address;

/// Messages that may concern other hosts or the crawl's callers, and so wait until their hosts have joined the crawl.
#[derive(Default)]
struct PutOff {
    messages: Vec<u8>,
    /// The hosts that have had an order, or a failure of their robots.txt. Those act on the URLs that came before them, so
    /// any that came later must wait too.
    hosts: HashSet<String>,
}

impl PutOff {
    /// Returns whether it has taken the message.
    fn takes(&mut self, message: &Message<'_>) -> bool {
        match message {
            Message::Arrival(url) if url.source != Source::RobotsHop && !self.hosts.contains(url.host) => {
                return false;
            }
            &Message::Command(host, _) => _ = self.hosts.insert(host.to_owned()),
            Message::RobotsOutcome(url, outcome, _) | Message::UndatedRobotsOutcome(url, outcome)
                if !matches!(outcome, RobotsOutcome::Copy { .. }) =>
            {
                self.hosts.extend(Address::parse(url).map(|address| address.host().to_owned()))
            }
            _ => {}
        }
        append(&mut self.messages, message);
        true
    }
}

/// A partition's cold hosts, while they take in their inbox.
pub(crate) struct Merge {
    partition: Partition,
    apart: Scheduler,
    terms: Handover,
    began_at: Timestamp,
    /// The one host whose URLs are wanted, if not all are.
    only: Option<String>,
    chunks_taken: u32,
    put_off: PutOff,
}

impl Merge {
    /// This must come before the first chunk.
    pub(crate) fn take_hosts(&mut self, Recovered { hosts, usage, .. }: Recovered) {
        let ids = self.apart.hosts.insert_all(hosts, usage, &mut self.apart.dispatch);
        self.apart.take_over_own(ids, self.terms, self.began_at);
    }

    /// The keys of the inbox's chunks that `record` counts, and that it has yet to take.
    pub(crate) fn missing_chunks(&self, record: &ColdRecord) -> Vec<Key> {
        (self.chunks_taken..record.inbox_chunks)
            .map(|number| Key::inbox_chunk(self.partition, number))
            .collect()
    }

    /// Acts on the next chunk of the inbox.
    pub(crate) fn take_chunk(&mut self, chunk: &[u8]) -> Result<()> {
        self.chunks_taken += 1;
        for_each_message(self.partition, chunk, |message| {
            let is_unwanted =
                matches!((&message, &self.only), (Message::Arrival(url), Some(only)) if url.host != only);
            if !is_unwanted && !self.put_off.takes(&message) {
                self.apart.act_on(self.partition, message, self.began_at);
            }
        })
    }

    /// A scheduler that has only these hosts, for answering questions.
    pub(crate) fn into_copy(self) -> Result<Scheduler> {
        let Self { partition, mut apart, began_at, put_off, .. } = self;
        for_each_message(partition, &put_off.messages, |message| apart.act_on(partition, message, began_at))?;
        Ok(apart)
    }
}

impl Scheduler {
    /// A host that an inbox makes counts as sorted by the present exclusion. So if that came after the inbox's URLs, it is
    /// left out, and the host is sorted by it later.
    fn settings_for_inbox(&self, partition: Partition) -> HostSettings {
        let mut settings = self.settings().clone();
        if self.cold.is_behind_exclusion(partition, &settings) {
            settings.exclusions.rule = None;
        }
        settings
    }

    /// For a [copy](Merge::into_copy), of which no caller hears. With `only`, no other host gets its URLs.
    pub(crate) fn begin_copy(&self, partition: Partition, only: Option<&str>, now: Timestamp) -> Merge {
        let mut apart = self.blank_with(self.settings_for_inbox(partition), NO_WRITER);
        apart.ownership.hold(partition);
        Merge {
            partition,
            apart,
            terms: self.cold.terms_of_return(partition, self.journal.distrust_before(), now),
            began_at: now,
            only: only.map(str::to_owned),
            chunks_taken: 0,
            put_off: PutOff::default(),
        }
    }

    /// For hosts that are to [come back](Self::end_merge).
    pub(crate) fn begin_merge(&self, partition: Partition, now: Timestamp) -> Merge {
        let mut merge = self.begin_copy(partition, None, now);
        self.notices.share_listeners_with(&mut merge.apart.notices);
        merge
    }

    /// Tells a merge of the present settings and listeners. It must come before any message that has arrived since the last time.
    pub(crate) fn update_merge(&self, merge: &mut Merge) {
        merge.apart.hosts.replace_settings(self.settings_for_inbox(merge.partition));
        self.notices.share_listeners_with(&mut merge.apart.notices);
    }

    /// Has the hosts join the crawl. They must have taken all the chunks of their inbox, but not its tail.
    pub(crate) fn end_merge(&mut self, mut merge: Merge, cause: Cause, now: Timestamp) -> Result<()> {
        self.update_merge(&mut merge);
        merge.take_chunk(self.cold.tail(merge.partition))?;
        let Merge { partition, apart, put_off, .. } = merge;
        let is_behind = self.cold.is_behind_exclusion(partition, self.settings());
        let (keeps_its_place, hosts_before) = (cause == Cause::FullInbox, self.hosts.len());
        self.cold.remove(partition, keeps_its_place, &mut self.journal);
        self.cold.reconsider(self.hosts.settings());
        self.evictor.note_return(partition, !keeps_its_place);
        self.absorb(apart, partition);

        // As in `settings_for_inbox`.
        let exclusion = is_behind.then(|| self.hosts.replace_exclusion(None));
        self.refile_partition(partition, now);
        let acted =
            for_each_message(partition, &put_off.messages, |message| self.act_on(partition, message, now));
        if let Some(exclusion) = exclusion {
            self.hosts.replace_exclusion(exclusion);
            self.refile_partition(partition, now);
        }
        self.working_set.note_return(hosts_before, self.hosts.len());
        acted
    }

    /// Takes the hosts of a merge, their changes and their notices. The hosts have yet to be filed.
    fn absorb(&mut self, apart: Self, partition: Partition) {
        if apart.cold.wants_sieve(partition) {
            self.cold.want_sieve(partition);
        }
        self.notices.join(apart.notices);
        let ids = self.hosts.absorb(apart.hosts, self.journal.distrust_before(), &mut self.dispatch);
        self.journal.append(apart.journal, partition, |theirs| ids[theirs as usize]);
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use super::*;
    use crate::format::current::{Arrival, Command, Entry, Site};
    use crate::scheduler::report::Stats;
    use crate::scheduler::settings::Settings;

    const NOW: Timestamp = Timestamp::ZERO;

    fn url(path: &str) -> Message<'_> {
        let entry = Entry { path, ..Entry::default() };
        Message::Arrival(Arrival::new("a.com", Site::usual(true), Source::Added, entry))
    }

    /// A crawl whose only partition has an inbox, and a merge that has taken these messages from it.
    fn merging(messages: &[Message<'_>]) -> (Scheduler, u64, Merge) {
        let (settings, partition) = (Settings::new("mybot"), Partition::of("a.com"));
        let mut crawl = Scheduler::new(settings.clone(), settings.hosts.agent().unwrap(), 1, 0);
        crawl.ownership.hold(partition);
        crawl.close_to_new_hosts(partition);
        let (subscriber, mut merge, mut chunk) =
            (crawl.subscribe(), crawl.begin_merge(partition, NOW), Vec::new());
        messages.iter().for_each(|message| append(&mut chunk, message));
        merge.take_chunk(&chunk).unwrap();
        (crawl, subscriber, merge)
    }

    fn queued(scheduler: &mut Scheduler) -> u64 {
        let mut stats = Stats::default();
        scheduler.add_to_stats(&mut stats, NOW);
        stats.urls.queued
    }

    #[test]
    fn urls_are_taken_in_apart_and_the_crawl_hears_nothing_until_the_end() {
        let (mut crawl, subscriber, mut merge) = merging(&[url("/1"), url("/2"), url("/1")]);
        assert_eq!((queued(&mut merge.apart), queued(&mut crawl)), (2, 0));
        assert!(crawl.take_notice(subscriber, Waker::noop()).is_none());
        crawl.end_merge(merge, Cause::Asked, NOW).unwrap();
        crawl.check_invariants(NOW);
        assert_eq!(queued(&mut crawl), 2);
        assert_eq!(crawl.take_notice(subscriber, Waker::noop()).unwrap().url, "https://a.com/1");
    }

    #[test]
    fn a_url_that_arrives_during_a_merge_meets_the_listeners_of_that_time() {
        let (mut crawl, _, merge) = merging(&[url("/1")]);
        let (late, Message::Arrival(again)) = (crawl.subscribe(), url("/1")) else { unreachable!() };
        crawl.add(&again, NOW);
        crawl.end_merge(merge, Cause::Asked, NOW).unwrap();
        assert_eq!(crawl.take_notice(late, Waker::noop()).unwrap().url, "https://a.com/1");
    }

    #[test]
    fn an_order_keeps_its_place_among_the_urls_of_its_host() {
        let (mut crawl, _, merge) =
            merging(&[url("/1"), url("/2"), Message::Command("a.com", Command::Forget), url("/1")]);
        crawl.end_merge(merge, Cause::Asked, NOW).unwrap();
        assert_eq!(queued(&mut crawl), 1);
    }
}
