//! Decides what may be fetched, as plain logic with no I/O or clock: events and the time go in, and leases,
//! writes, reads and the next deadline come out.
//!
//! It only wires the parts together. `docs/architecture.md` says which of them owns each invariant.

use std::net::IpAddr;
use std::time::Duration;

use robots_policy::{Agent, Timestamp};

use crate::address::Address;
use crate::clock::Reading;
use crate::cluster::handover;
use crate::cluster::inbox::{Delivery, for_each_message};
use crate::cluster::ownership::Ownership;
use crate::commit::checkpoint::{self, Cut};
use crate::commit::journal::{HEADER_LASTS, Journal};
use crate::commit::recovery::Recovered;
use crate::dispatch::leases::{GRACE_OF_A_RECALL, Lease, LeaseId, Leases};
use crate::dispatch::seat::Place;
use crate::dispatch::turns::Dispatch;
use crate::error::{Error, Result};
use crate::exclusion::Exclusion;
use crate::format::current::{
    Arrival, Command, Effect, Entry, Lineage, Message, Redirected, RobotsOutcome, Source,
};
use crate::format::key::Partition;
use crate::grant::{Round, Served};
use crate::host::edit::Edit;
use crate::host::intake::{self, Admission};
use crate::host::outcome::{self, Outcome};
use crate::host::plan::Fetch;
use crate::host::robots::{self, DEAD_END, Progress, RobotsFetch};
use crate::host::state::{Handover, Host, HostId};
use crate::host::{barren, notices, orders, sorting};
use crate::host_table::cold::eviction::{Evictor, spill_marks};
use crate::host_table::cold::sieve::Sifted;
use crate::host_table::cold::table::ColdTable;
use crate::host_table::cold::turns::Turns;
use crate::host_table::table::{HostTable, Wiring};
use crate::lease_report::Report;
use crate::lookup::Lookup;
use crate::notice_queues::NoticeQueues;
use crate::reads::{Read, Reads, Wanted};
use crate::reply::{Fault, Reply};
use crate::report::{HostReport, Stats};
use crate::rules_cache::RulesCache;
use crate::settings::Settings;
use crate::store::batch::Batch;

pub(crate) struct Scheduler {
    hosts: HostTable,
    cold: ColdTable,
    /// A node of a cluster has none, and keeps all its hosts in memory.
    evictor: Option<Evictor>,
    turns: Turns,
    wiring: Wiring,
    rules: RulesCache,
    reads: Reads,
}

impl Scheduler {
    /// A scheduler that owns no partition yet. `writer` names its journal.
    pub(crate) fn new(settings: Settings, agent: Agent, seed: u64, writer: u64) -> Self {
        let wiring = Wiring {
            journal: Journal::new(writer),
            dispatch: Dispatch::new(&settings, seed),
            ownership: Ownership::default(),
            notices: NoticeQueues::default(),
        };
        let rules = RulesCache::new(agent, seed, settings.memory.rules);
        let (hosts, cold) = (HostTable::new(settings, seed), ColdTable::default());
        Self { hosts, cold, evictor: None, turns: Turns::default(), wiring, rules, reads: Reads::default() }
    }

    /// Lets hosts leave memory when they outgrow it.
    pub(crate) fn allow_cold_hosts(&mut self) {
        self.evictor = Some(Evictor::default());
    }

    /// An empty scheduler for the same crawl.
    pub(crate) fn blank(&self, writer: u64) -> Self {
        Self::new(self.settings().clone(), self.agent().clone(), self.seed(), writer)
    }

    /// Drops every host and all unsaved work, for a node whose partitions have been taken from it.
    pub(crate) fn start_over(&mut self, writer: u64) {
        let old = std::mem::replace(self, self.blank(writer));
        self.wiring.dispatch.number_leases_after(&old.wiring.dispatch);
        self.wiring.notices = old.wiring.notices;
        self.wiring.ownership.stop_grants();
    }

    pub(crate) fn settings(&self) -> &Settings {
        self.hosts.settings()
    }

    pub(crate) fn agent(&self) -> &Agent {
        self.rules.agent()
    }

    pub(crate) fn seed(&self) -> u64 {
        self.hosts.environment().seed
    }

    pub(crate) fn hosts(&self) -> &HostTable {
        &self.hosts
    }

    pub(crate) fn cold(&self) -> &ColdTable {
        &self.cold
    }

    pub(crate) fn cold_mut(&mut self) -> &mut ColdTable {
        &mut self.cold
    }

    pub(crate) fn journal(&self) -> &Journal {
        &self.wiring.journal
    }

    pub(crate) fn journal_mut(&mut self) -> &mut Journal {
        &mut self.wiring.journal
    }

    pub(crate) fn ownership(&mut self) -> &mut Ownership {
        &mut self.wiring.ownership
    }

    pub(crate) fn notices(&mut self) -> &mut NoticeQueues {
        &mut self.wiring.notices
    }

    pub(crate) fn leases(&self) -> &Leases {
        self.wiring.dispatch.leases()
    }

    fn edit<T>(&mut self, id: HostId, now: Timestamp, change: impl FnOnce(&mut Edit<'_>) -> T) -> T {
        self.hosts.edit(id, &mut self.wiring, now, change)
    }

    /// Saves a message for a partition that has cold hosts, or that another node owns.
    fn send(&mut self, partition: Partition, (message, effect): (&Message<'_>, Effect), now: Timestamp) {
        if self.cold.record(partition).is_some() {
            self.cold.defer(partition, (message, effect), &mut self.wiring.journal, now);
        } else if !self.wiring.ownership.holds(partition) {
            self.wiring.journal.cluster_writes().outbox.send(partition, message);
        }
    }

    /// Brings a host that the crawl has not met into memory. Fails with its partition if that is not ours, or has
    /// cold hosts.
    fn make_host(&mut self, name: &str) -> Result<HostId, Partition> {
        let partition = Partition::of(name);
        if !self.wiring.ownership.holds(partition) || self.cold.record(partition).is_some() {
            return Err(partition);
        }
        Ok(self.hosts.insert(Host::new(name, partition), &mut self.wiring.dispatch))
    }

    // URLs and orders.

    pub(crate) fn add(&mut self, arrival: &Arrival<'_>, now: Timestamp) -> Admission {
        let known = self.hosts.find(arrival.host);
        let id = match known.map_or_else(|| self.make_host(arrival.host), Ok) {
            Ok(id) => id,
            Err(partition) => return self.forward(partition, arrival, now),
        };
        if matches!(arrival.source, Source::Added | Source::Again) {
            self.cold.want_sieve(self.hosts.get(id).partition());
        }
        if known.is_none() && arrival.source == Source::Link && self.cold.is_empty() {
            self.hosts.warn_if_domain_has_most_hosts(id, &self.wiring.dispatch);
        }
        let admission = self.edit(id, now, |edit| intake::admit(edit, arrival));
        if let (Admission::Refused(_), Source::RobotsHop) = (admission, arrival.source) {
            self.conclude_robots(&String::from_utf8_lossy(arrival.entry.data), DEAD_END, now);
        }
        admission
    }

    /// Saves an arrival for a host that is not in memory.
    fn forward(&mut self, partition: Partition, arrival: &Arrival<'_>, now: Timestamp) -> Admission {
        match self.cold.sift(partition, arrival, self.seed()) {
            Sifted::Keep(admission, effect) => {
                self.send(partition, (&Message::Arrival(*arrival), effect), now);
                admission
            }
            Sifted::Drop { needs_notice } => {
                if needs_notice {
                    notices::post_duplicate(&mut self.wiring.notices, arrival);
                }
                Admission::Duplicate
            }
        }
    }

    pub(crate) fn command(&mut self, name: &str, command: Command, now: Timestamp) {
        let id = match self.hosts.find(name).map_or_else(|| self.make_host(name), Ok) {
            Ok(id) => id,
            Err(partition) => {
                return self.send(partition, (&Message::Command(name, command), Effect::default()), now);
            }
        };
        match command {
            Command::PauseUntil(until) => self.edit(id, now, |edit| orders::pause_until(edit, until)),
            Command::Delay(delay) => self.edit(id, now, |edit| orders::set_delay(edit, delay)),
            Command::Release => self.edit(id, now, barren::release),
            Command::Forget if self.edit(id, now, orders::forget) => {
                self.hosts.remove(id, &mut self.wiring, now)
            }
            Command::Forget => self.wiring.dispatch.forget_page(id),
        }
    }

    pub(crate) fn retry_failed_everywhere(&mut self, now: Timestamp) {
        for partition in Partition::all() {
            if !self.wiring.ownership.holds(partition) {
                self.send(partition, (&Message::RetryFailed, Effect::default()), now);
            }
        }
        Partition::all().for_each(|partition| self.retry_failed(partition, now));
    }

    /// For the partition's hosts that are in memory.
    pub(crate) fn retry_failed(&mut self, partition: Partition, now: Timestamp) {
        for id in self.hosts.of_partition(partition).to_vec() {
            if orders::has_failures(self.hosts.get(id)) {
                self.edit(id, now, orders::retry_failed);
            }
        }
    }

    pub(crate) fn distrust_rules(&mut self, now: Timestamp) {
        self.hosts.distrust_rules(&mut self.wiring.journal, now);
    }

    /// Returns the hosts that have yet to be sorted by it.
    pub(crate) fn exclude(&mut self, exclusion: Exclusion, now: Timestamp) -> Vec<HostId> {
        let earlier = self.settings().clone();
        self.hosts.settings_mut().exclusion = Some(exclusion);
        self.cold.reconsider(self.hosts.settings());
        let is_concerned =
            |host: &Host| [&earlier, self.settings()].iter().any(|it| sorting::awaits_exclusion(host, it));
        let ids = self.hosts.ids(is_concerned);
        ids.iter().for_each(|&id| self.hosts.refile(id, &mut self.wiring, now));
        ids
    }

    /// Whether the exclusion has yet to reach some of a host's URLs, and needs no request to end first.
    pub(crate) fn is_excluding(&self, id: HostId) -> bool {
        id < self.hosts.end()
            && matches!(self.wiring.dispatch.place(id), Place::Sorting | Place::Loading | Place::Saving)
            && sorting::awaits_exclusion(self.hosts.get(id), self.settings())
    }

    pub(crate) fn send_saved_notices(&mut self, is_wanted: bool, now: Timestamp) {
        self.hosts.settings_mut().sends_saved_notices = is_wanted;
        self.cold.reconsider(self.hosts.settings());
        if is_wanted {
            for id in self.hosts.ids(|host| host.queue().tally().notices > 0) {
                self.edit(id, now, notices::take_back);
            }
        }
    }

    pub(crate) fn acknowledge(&mut self, host: &str, now: Timestamp) {
        if let Some(id) = self.hosts.find(host) {
            self.edit(id, now, notices::acknowledge);
        }
    }

    // Leases.

    pub(crate) fn serve(&mut self, now: Timestamp) -> Served {
        self.evictor.iter_mut().for_each(Evictor::note_crawling);
        self.expire_leases(now);
        while let Some((_, id)) = self.wiring.dispatch.first_timer().filter(|&(at, _)| at <= now) {
            self.hosts.refile(id, &mut self.wiring, now);
        }
        let served =
            Round::new(&mut self.hosts, &mut self.wiring, &self.rules, &mut self.reads, now).run(true);
        if matches!(served, Served::Grant(_)) {
            self.turns.count_grant();
        }
        self.turns.call_next(&self.hosts, &self.cold, &self.wiring.dispatch, now);
        served
    }

    /// As [`serve`](Self::serve), but grants nothing.
    pub(crate) fn sort(&mut self, now: Timestamp) -> Served {
        Round::new(&mut self.hosts, &mut self.wiring, &self.rules, &mut self.reads, now).run(false)
    }

    /// When [`serve`](Self::serve) may next find something to do, if no event comes first.
    pub(crate) fn next_deadline(&self, now: Timestamp) -> Timestamp {
        let dispatch = &self.wiring.dispatch;
        let deadlines = [
            dispatch.first_timer().map(|(at, _)| at),
            dispatch.rate_opens_at(now),
            self.turns.next_deadline(&self.cold, now),
        ];
        deadlines.into_iter().flatten().fold(self.next_expiry(), Timestamp::min)
    }

    /// When a host next has work that is worth staying for. Past `max_wait` the answer may be too early.
    pub(crate) fn next_awaited_work(&self, now: Timestamp) -> Timestamp {
        let Wiring { dispatch, ownership, notices, .. } = &self.wiring;
        if dispatch.has_awaited_work() || ownership.is_changing() || notices.awaits_acknowledgement() {
            return now;
        }
        // "Never" lies beyond even an endless wait.
        let horizon = (now + self.settings().max_wait).min(Timestamp::MAX - Duration::from_nanos(1));
        let mut soonest = self.cold.awaited_at().max(now);
        for (at, id) in self.wiring.dispatch.timers() {
            if at > horizon || soonest <= horizon {
                return soonest.min(at);
            }
            soonest = soonest.min(self.hosts.plan(id, &self.wiring.dispatch, now).awaited_at);
        }
        soonest
    }

    /// Asks back the leases that the crawl does not stay alive for.
    pub(crate) fn recall_leases(&mut self) {
        self.wiring.dispatch.recall_leases();
    }

    /// When a lease stops being valid as things stand.
    pub(crate) fn expiry(&self, lease: &Lease) -> Timestamp {
        (lease.started + self.settings().lease_time).min(self.wiring.ownership.leases_end_at())
    }

    /// A lease that is granted now neither expires nor is recalled before this time.
    pub(crate) fn earliest_end_of_a_new_lease(&self, now: Timestamp) -> Timestamp {
        (now + self.settings().lease_time.min(GRACE_OF_A_RECALL)).min(self.wiring.ownership.leases_end_at())
    }

    pub(crate) fn next_expiry(&self) -> Timestamp {
        self.leases().oldest().map_or(Timestamp::MAX, |(_, lease)| self.expiry(lease))
    }

    pub(crate) fn expire_leases(&mut self, now: Timestamp) {
        while let Some((id, &lease)) = self.leases().oldest().filter(|(_, lease)| self.expiry(lease) <= now) {
            self.finish(id, "", Report::of(&Reply::of_fault(Fault::Abandoned)), now);
            self.wiring.dispatch.note_late(id, lease.host);
        }
    }

    /// The lineage of the links of a leased page, whose content has this digest.
    pub(crate) fn lineage_of_links(&self, lease: LeaseId, digest: Option<u64>) -> Option<Lineage> {
        let &Lease { host, fetch: Some(Fetch::Page(lane, _)), .. } = self.leases().get(lease)? else {
            return None;
        };
        let host = self.hosts.get(host);
        barren::lineage_of_links(host, self.seed(), &host.queue().front(lane)?, digest)
    }

    /// Ends a lease on the host of this name.
    pub(crate) fn finish(&mut self, lease: LeaseId, name: &str, report: Report<'_>, now: Timestamp) {
        let is_called_off = self.leases().is_recalled(lease) && report.reply.status.is_none();
        let Some(Lease { host: id, started, fetch, .. }) = self.wiring.dispatch.end_lease(lease) else {
            if let Some(id) = self.hosts.find(name) {
                self.edit(id, now, |edit| outcome::end_late_request(edit, report.outcome(now, now)));
            }
            return;
        };
        let released;
        let mut outcome = report.outcome(started, now);
        if is_called_off {
            released = Reply::of_fault(Fault::Released);
            outcome.reply = &released;
        }
        let robots_fetch = self.edit(id, now, |edit| {
            outcome::end_request(edit, outcome, !matches!(fetch, Some(Fetch::Robots(_) | Fetch::Hop(_))));
            match fetch {
                Some(Fetch::Robots(origin)) if is_called_off => robots::postpone_retry(edit, origin),
                _ if outcome.reply.costs_no_try() => {}
                Some(Fetch::Robots(origin)) => return Some(robots::end_first_request(edit, origin, outcome)),
                Some(Fetch::Hop(lane)) => return robots::end_hop(edit, lane),
                Some(Fetch::Page(lane, _)) => outcome::finish_page(edit, lane, outcome, report.rules),
                None => outcome::back_off(edit, outcome, 0),
            }
            None
        });
        if let Some(fetch) = robots_fetch {
            self.continue_robots(id, &fetch, outcome, now);
        }
        self.hosts.disengage(id, &mut self.wiring, now);
    }

    /// Queues the next hop of a fetch of robots.txt, or concludes it. Host `id` gave the reply.
    fn continue_robots(&mut self, id: HostId, fetch: &RobotsFetch, outcome: Outcome<'_>, now: Timestamp) {
        let failure = outcome.reply.failure();
        match self.edit(id, now, |edit| robots::read_reply(edit, fetch.hops, outcome, failure.as_deref())) {
            Progress::Ended(outcome) => self.conclude_robots(&fetch.url, outcome, now),
            Progress::Redirected(next) => {
                let spelling = outcome.reply.location.as_ref().map_or("", |url| next.spelling_in(url));
                let entry = Entry {
                    path: next.path(),
                    hops: fetch.hops + 1,
                    data: fetch.url.as_bytes(),
                    redirected: Some(Redirected { spelling, chain: &[] }),
                    ..Entry::default()
                };
                self.add(&Arrival::new(next.host(), next.site, Source::RobotsHop, entry), now);
            }
        }
    }

    /// Gives an origin the outcome that it awaits, wherever it is.
    fn conclude_robots(&mut self, robots_url: &str, outcome: RobotsOutcome<'_>, now: Timestamp) {
        let Ok(address) = Address::parse(robots_url) else { return };
        let Some(id) = self.hosts.find(address.host()) else {
            let message = (&Message::RobotsOutcome(robots_url, outcome), Effect::default());
            return self.send(Partition::of(address.host()), message, now);
        };
        if let Some(origin) = self.hosts.get(id).find_origin(address.site) {
            self.hosts.edit(id, &mut self.wiring, now, |edit| {
                robots::conclude(edit, origin, outcome, &mut self.rules)
            });
        }
    }

    // Addresses.

    pub(crate) fn wants_addresses(&self) -> bool {
        self.wiring.dispatch.wants_addresses()
    }

    pub(crate) fn next_to_resolve(&mut self) -> Option<String> {
        self.wiring.dispatch.next_to_resolve().map(|id| self.hosts.get(id).name().to_owned())
    }

    pub(crate) fn resolved(&mut self, name: &str, address: Option<IpAddr>, now: Timestamp) {
        if let Some(id) =
            self.hosts.find(name).filter(|&id| self.wiring.dispatch.place(id) == Place::Resolving)
        {
            self.wiring.dispatch.set_address(id, name, address, now);
            self.hosts.disengage(id, &mut self.wiring, now);
        }
    }

    // The store.

    /// Takes all that has changed, for one atomic commit. `at_rest` promises that no grant will follow.
    pub(crate) fn take_batch(&mut self, time: Reading, at_rest: bool) -> Option<Batch> {
        if self.wiring.ownership.is_changing() {
            self.expire_leases(time.now);
            handover::hand_over(&mut self.hosts, &mut self.wiring, time.now);
        }
        let batch = self.wiring.journal.has_changes().then(|| self.cut(time, at_rest));
        self.hosts.drop_heads();
        batch
    }

    fn cut(&mut self, time: Reading, at_rest: bool) -> Batch {
        let Self { hosts, cold, evictor, wiring, .. } = self;
        spill_marks(hosts, cold);
        let excess_of_hosts =
            evictor.as_mut().map_or(0, |evictor| evictor.run(hosts, cold, wiring, time.now));
        let empties_inbox_tails = evictor.as_ref().is_some_and(Evictor::is_closing);
        checkpoint::cut(
            hosts,
            cold,
            &mut wiring.journal,
            Cut { time, at_rest, empties_inbox_tails, excess_of_hosts },
        )
    }

    /// See [`Evictor::close`].
    pub(crate) fn evict_all_if_large(&mut self) -> bool {
        self.evictor.as_mut().is_some_and(|evictor| evictor.close(&self.hosts, &self.cold))
    }

    /// The store has the batch last taken.
    pub(crate) fn committed(&mut self, now: Timestamp) {
        self.hosts.confirm_commit(&mut self.wiring, now);
    }

    /// See [`checkpoint::shorten_journal`].
    pub(crate) fn shorten_journal(&mut self) -> bool {
        checkpoint::shorten_journal(&self.hosts, &mut self.wiring.journal)
    }

    pub(crate) fn wants_reads(&self) -> bool {
        self.reads.has_requests()
    }

    /// They must be read after the batch taken with them is committed, and delivered before the next is taken.
    pub(crate) fn take_reads(&mut self) -> Vec<Read> {
        self.reads.take()
    }

    /// A value that is damaged or missing stops its host.
    pub(crate) fn deliver(&mut self, read: &Read, value: Result<Vec<u8>>, now: Timestamp) {
        self.reads.count_delivered();
        if self.wiring.dispatch.place(read.host) != Place::Loading {
            return;
        }
        if read.is_still_wanted(self.hosts.get(read.host))
            && let Err(damage) = value.and_then(|value| self.take_in(read, value))
        {
            self.hosts.stop_for_damage(read.host, &damage);
        }
        self.hosts.disengage(read.host, &mut self.wiring, now);
    }

    fn take_in(&mut self, read: &Read, value: Vec<u8>) -> Result<()> {
        let is_usable = match read.wanted {
            Wanted::Rules(_, digest) => {
                self.rules.insert(digest, &value);
                true
            }
            Wanted::Front(lane) => self.hosts.load_head(read.host, lane, value),
        };
        if is_usable { Ok(()) } else { Err(read.key.damaged("it does not hold the queue's entries")) }
    }

    // Partitions.

    /// Takes on the partitions that have been read back.
    pub(crate) fn adopt(&mut self, recovered: Recovered, terms: Handover, now: Timestamp) {
        let Recovered { writer, partitions, hosts, usage, journal, cold } = recovered;
        partitions.iter().for_each(|&partition| self.wiring.ownership.hold(partition));
        if self.wiring.journal.is_new_journal_of(writer) {
            self.wiring.journal.resume(journal, terms.recovered_at, terms.distrust_before);
            self.hosts.resume(hosts, usage, terms, &mut self.wiring, now);
            self.cold = cold;
            self.cold.reconsider(self.hosts.settings());
        } else {
            self.wiring.journal.cluster_writes().adopted.extend(partitions);
            self.hosts.adopt(hosts, usage, terms, &mut self.wiring, now);
        }
        handover::share_rate_cap(&self.hosts, &mut self.wiring, now);
    }

    /// Acts on messages from other nodes. The next commit deletes them from the inbox.
    pub(crate) fn receive(&mut self, delivery: &Delivery, now: Timestamp) -> Result<()> {
        self.wiring.journal.cluster_writes().collected.push((delivery.partition, delivery.id));
        delivery.for_each(|message| self.act_on(delivery.partition, message, now))
    }

    fn act_on(&mut self, partition: Partition, message: Message<'_>, now: Timestamp) {
        match message {
            _ if !self.wiring.ownership.holds(partition) => {
                self.send(partition, (&message, Effect::default()), now)
            }
            Message::Arrival(arrival) => _ = self.add(&arrival, now),
            Message::RobotsOutcome(robots_url, outcome) => self.conclude_robots(robots_url, outcome, now),
            Message::Command(host, command) => self.command(host, command, now),
            Message::RetryFailed => self.retry_failed(partition, now),
        }
    }

    // Cold hosts.

    /// The partition whose turn it is to come back.
    pub(crate) fn called_partition(&self) -> Option<Partition> {
        self.turns.called()
    }

    /// Takes in a partition's cold hosts, which have been read with all the chunks of their inbox.
    pub(crate) fn bring_back(
        &mut self,
        partition: Partition,
        hosts: Recovered,
        mut inbox: Vec<Vec<u8>>,
        now: Timestamp,
    ) -> Result<()> {
        // Once the first message has been acted on, there is no way back.
        inbox.iter().try_for_each(|chunk| for_each_message(partition, chunk, |_| {}))?;
        let is_behind = self.cold.is_behind_exclusion(partition, self.settings());
        inbox.push(self.cold.remove(partition, &mut self.wiring.journal, self.hosts.settings()));
        self.evictor.iter_mut().for_each(|evictor| evictor.note_return(partition));
        // Or a host that the inbox makes would count as sorted by an exclusion that came after its URLs.
        let exclusion = self.hosts.settings_mut().exclusion.take_if(|_| is_behind);
        let taken = self.take_in_cold_hosts(hosts, (partition, &inbox), None, now);
        if exclusion.is_some() {
            self.hosts.settings_mut().exclusion = exclusion;
            self.hosts
                .of_partition(partition)
                .iter()
                .for_each(|&id| self.hosts.refile(id, &mut self.wiring, now));
        }
        taken
    }

    /// An empty scheduler for a copy of a partition's cold hosts.
    pub(crate) fn replica_of(&self, partition: Partition) -> Self {
        let (mut replica, (recovered_at, distrust_before)) = (self.blank(u64::MAX), self.journal().doubts());
        replica.wiring.journal.resume(Default::default(), recovered_at, distrust_before);
        replica.wiring.ownership.hold(partition);
        replica
    }

    /// With `only`, the URLs for other hosts are left out.
    pub(crate) fn take_in_cold_hosts(
        &mut self,
        Recovered { hosts, usage, .. }: Recovered,
        (partition, inbox): (Partition, &[Vec<u8>]),
        only: Option<&str>,
        now: Timestamp,
    ) -> Result<()> {
        let (recovered_at, distrust_before) = self.journal().doubts();
        let leased_until = recovered_at + HEADER_LASTS;
        let terms = Handover { their_now: now, recovered_at, leased_until, distrust_before };
        self.hosts.bring_back((hosts, usage), terms, &mut self.wiring, now);
        let mut act = |message: Message<'_>| match message {
            Message::Arrival(arrival) if only.is_some_and(|name| name != arrival.host) => {}
            message => self.act_on(partition, message, now),
        };
        inbox.iter().try_for_each(|chunk| for_each_message(partition, chunk, &mut act))
    }

    pub(crate) fn stop_cold_hosts(&mut self, partition: Partition, damage: &Error) {
        self.cold.stop_for_damage(partition, damage, self.hosts.settings());
    }

    /// How many of a partition's hosts in memory have work to do soon, and how many do not.
    pub(crate) fn count_busy_and_idle(&self, partition: Partition, now: Timestamp) -> (usize, usize) {
        let ids = self.hosts.of_partition(partition);
        let busy = ids.iter().filter(|&&id| self.wiring.dispatch.has_work_soon(id, now)).count();
        (busy, ids.len() - busy)
    }

    /// See [`Turns::end_call`].
    pub(crate) fn end_call(&mut self, brought: (usize, usize), now: Timestamp) {
        self.turns.end_call(brought, now);
    }

    // Questions.

    /// See [`HostTable::add_to_stats`].
    pub(crate) fn add_to_stats(
        &mut self,
        blocks: (usize, usize),
        stats: &mut Stats,
        now: Timestamp,
    ) -> Option<usize> {
        let next = self.hosts.add_to_stats(blocks, stats, &self.wiring.dispatch, now);
        if next.is_none() {
            self.cold.add_to_stats(stats, self.settings(), now);
            stats.count_rate_cap(self.settings().politeness.max_rate);
        }
        next
    }

    pub(crate) fn held_hosts(&self, time: Reading) -> impl Iterator<Item = HostReport> {
        self.hosts.held(&self.wiring.dispatch, time)
    }

    pub(crate) fn report(&self, id: HostId, time: Reading) -> HostReport {
        self.hosts.report(id, &self.wiring.dispatch, time)
    }

    pub(crate) fn look_up(&self, address: &Address, time: Reading) -> Lookup {
        Lookup::new(&self.hosts, &self.wiring, self.agent(), address, time)
    }

    #[cfg(test)]
    pub(crate) fn check_invariants(&self, now: Timestamp) {
        self.hosts.check_invariants(&self.wiring, now);
        self.cold.check_invariants(self.hosts.ids(|_| true).into_iter().map(|id| self.hosts.get(id)));
    }
}
