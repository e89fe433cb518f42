//! Getting URLs, orders and news of robots.txt to their hosts, wherever those are.
//!
//! A host in memory acts at once. Whatever is for any other becomes a message to its partition.

use std::sync::Arc;

use robots_policy::Timestamp;

use crate::error::Result;
use crate::format::current::{Arrival, Command, Effect, Kind, LaneKey, Message, RobotsOutcome, Source};
use crate::format::key::Partition;
use crate::scheduler::Scheduler;
use crate::scheduler::dispatch::seat::Place;
use crate::scheduler::exclusion::Exclusion;
use crate::scheduler::host::hops::{self, News, RobotsFetch, Shortcut};
use crate::scheduler::host::id::HostId;
use crate::scheduler::host::intake::{self, Admission};
use crate::scheduler::host::state::Host;
use crate::scheduler::host::{barren, needed_marks, notices, orders, robots, sorting};
use crate::scheduler::hosts::table::HostTable;
use crate::scheduler::partition::sieve::Sifted;
use crate::scheduler::pauses::CausedPause;
use crate::scheduler::reads::{Awaited, Read, Wanted};
use crate::scheduler::report::Hold;
use crate::scheduler::turns::letters::Letter;
use crate::store::inbox::Delivery;
use crate::url::address::Address;
use crate::url::blocklist::Blocklist;

/// Where a partition's hosts are, apart from any that are in memory here.
#[derive(Clone, Copy, PartialEq)]
enum Whereabouts {
    /// There are no others.
    InMemory,
    Cold,
    OnAnotherNode,
}

impl Scheduler {
    fn whereabouts(&self, partition: Partition) -> Whereabouts {
        if !self.ownership.holds(partition) {
            Whereabouts::OnAnotherNode
        } else if self.cold.record(partition).is_some() {
            Whereabouts::Cold
        } else {
            Whereabouts::InMemory
        }
    }

    /// Saves a message for those of a partition's hosts that are not in memory, if it has any.
    fn send(&mut self, partition: Partition, message: &Message<'_>, effect: Effect, now: Timestamp) {
        match self.whereabouts(partition) {
            Whereabouts::InMemory => {}
            Whereabouts::Cold => self.cold.defer(partition, message, effect, &mut self.journal, now),
            Whereabouts::OnAnotherNode => self.journal.send(partition, message),
        }
    }

    /// The host of this name, which is made if it is sure that the crawl has not met it. Otherwise its partition.
    pub(super) fn find_or_make(&mut self, name: &str) -> Result<HostId, Partition> {
        if let Some(id) = self.hosts.find(name) {
            return Ok(id);
        }
        let partition = Partition::of(name);
        if self.whereabouts(partition) != Whereabouts::InMemory {
            return Err(partition);
        }
        Ok(self.hosts.insert(Host::new(name, partition), &mut self.dispatch))
    }

    /// Adds an arrival only if it can be told at once whether it is new. Otherwise it says what must be read first.
    pub(crate) fn try_add(&mut self, arrival: &Arrival<'_>, now: Timestamp) -> Result<Admission, Awaited> {
        let known = self.hosts.find(arrival.host);
        if let Some(id) = known {
            let host = self.hosts.get(id);
            if let Some(slice) = needed_marks::for_arrival(host, self.seed(), arrival) {
                return Err(Awaited::Marks(Read::new(id, host, Wanted::Marks(slice))));
            }
        } else if !self.cold.is_empty() {
            let partition = Partition::of(arrival.host);
            if self.cold.must_come_back(partition) {
                return Err(Awaited::ColdHosts(partition));
            }
        }
        Ok(self.deliver_arrival(arrival, known, now))
    }

    pub(crate) fn add(&mut self, arrival: &Arrival<'_>, now: Timestamp) -> Admission {
        let known = self.hosts.find(arrival.host);
        if known.is_none() && self.working_set.turns_away(arrival, &self.dispatch) {
            self.close_to_new_hosts(Partition::of(arrival.host));
        }
        self.deliver_arrival(arrival, known, now)
    }

    /// `known` is its host, if that is in memory.
    fn deliver_arrival(&mut self, arrival: &Arrival<'_>, known: Option<HostId>, now: Timestamp) -> Admission {
        let id = match known.map_or_else(|| self.find_or_make(arrival.host), Ok) {
            Ok(id) => id,
            Err(partition) => return self.forward(partition, arrival, now),
        };
        if matches!(arrival.source, Source::Added | Source::Again) {
            self.cold.want_sieve(self.hosts.get(id).partition());
        }
        // A scheduler that is asked for no leases may be a copy, which has only some of the hosts.
        let has_all_hosts = self.cold.is_empty() && self.working_set.is_crawling();
        if known.is_none() && arrival.source == Source::Link && has_all_hosts {
            self.hosts.warn_if_domain_has_most_hosts(id, &self.dispatch);
        }
        if needed_marks::for_arrival(self.hosts.get(id), self.seed(), arrival).is_some() {
            self.edit(id, now, |edit| intake::postpone(edit, arrival));
            return Admission::Forwarded;
        }
        let admission = self.edit(id, now, |edit| intake::admit(edit, arrival));
        if let (Admission::Refused(_), Source::RobotsHop) = (admission, arrival.source) {
            RobotsFetch::of_entry(&arrival.entry).give_up(now, &mut |news| _ = self.pass_on(news, now));
        }
        admission
    }

    /// Saves an arrival for a host that is not in memory.
    fn forward(&mut self, partition: Partition, arrival: &Arrival<'_>, now: Timestamp) -> Admission {
        if arrival.source == Source::Link && self.whereabouts(partition) == Whereabouts::Cold {
            self.working_set.note_waiting_link();
        }
        match self.cold.sift(partition, arrival, self.seed()) {
            Sifted::Keep(admission, effect) => {
                self.send(partition, &Message::Arrival(*arrival), effect, now);
                admission
            }
            Sifted::Drop { needs_notice } => {
                if needs_notice {
                    notices::post_duplicate(&mut self.notices, arrival);
                }
                Admission::Duplicate
            }
        }
    }

    pub(crate) fn command(&mut self, name: &str, command: Command, now: Timestamp) {
        let id = match self.find_or_make(name) {
            Ok(id) => id,
            Err(partition) => {
                return self.send(partition, &Message::Command(name, command), Effect::default(), now);
            }
        };
        if matches!(command, Command::Forget) {
            self.lingering.end(name);
            self.unsettled.forget(id);
        }
        match command {
            Command::PauseUntil(until) => {
                self.edit(id, now, |edit| orders::pause_until(edit, until));
                self.lingering.note(self.hosts.get(id), now + self.hosts.settings().max_wait, now);
            }
            Command::Delay(delay) => self.edit(id, now, |edit| orders::set_delay(edit, delay)),
            Command::Release => self.edit(id, now, barren::release),
            Command::Forget if self.waiting.has_any_at(id) => {
                self.edit(id, now, orders::forget_urls);
                self.dispatch.forget_page(id);
            }
            Command::Forget if self.edit(id, now, orders::forget) => self.remove_forgotten(id, now),
            Command::Forget => self.dispatch.forget_page(id),
        }
    }

    /// For a partition whose hosts are all in memory.
    pub(crate) fn forget_urls(&mut self, partition: Partition, now: Timestamp) {
        for id in self.hosts.of_partition(partition).to_vec() {
            self.edit(id, now, orders::forget_urls);
            self.dispatch.forget_page(id);
            self.lingering.end(self.hosts.get(id).name());
            self.unsettled.forget(id);
        }
    }

    pub(crate) fn follow_shorter_ways(&mut self) {
        self.hosts.follow_shorter_ways();
    }

    /// Queues the failed URLs of a partition's hosts again. Those that are not in memory do so when they get the message.
    pub(crate) fn retry_failed(&mut self, partition: Partition, now: Timestamp) {
        if self.whereabouts(partition) == Whereabouts::OnAnotherNode || self.cold.has_failures(partition) {
            self.send(partition, &Message::RetryFailed, Effect::default(), now);
        }
        for id in self.hosts.of_partition(partition).to_vec() {
            if orders::has_failures(self.hosts.get(id)) {
                self.edit(id, now, orders::retry_failed);
            }
        }
    }

    pub(crate) fn distrust_rules(&mut self, now: Timestamp) {
        self.hosts.distrust_rules(&mut self.journal, now);
    }

    /// Returns the hosts that have yet to be sorted by it.
    pub(crate) fn exclude(&mut self, exclusion: Exclusion, now: Timestamp) -> Vec<HostId> {
        self.change_what_is_excluded(|hosts| drop(hosts.replace_exclusion(Some(exclusion))), now)
    }

    pub(crate) fn block(&mut self, list: Arc<Blocklist>, now: Timestamp) {
        self.change_what_is_excluded(|hosts| hosts.replace_blocklist(list), now);
    }

    fn change_what_is_excluded(
        &mut self,
        change: impl FnOnce(&mut HostTable),
        now: Timestamp,
    ) -> Vec<HostId> {
        let earlier = self.settings().clone();
        change(&mut self.hosts);
        self.cold.reconsider(self.hosts.settings());
        let is_concerned =
            |host: &Host| [&earlier, self.settings()].iter().any(|it| sorting::awaits_exclusion(host, it));
        let ids = self.hosts.ids(is_concerned);
        ids.iter().for_each(|&id| self.edit(id, now, sorting::go_before_requests));
        ids
    }

    /// Whether the exclusion has yet to reach some of a host's URLs, and needs no request to end first.
    pub(crate) fn is_excluding(&self, id: HostId) -> bool {
        id < self.hosts.end()
            && matches!(self.dispatch.place(id), Place::Sorting | Place::Loading | Place::Saving)
            && sorting::awaits_exclusion(self.hosts.get(id), self.settings())
    }

    /// Returns the embargoes that this has changed.
    pub(super) fn pass_on(&mut self, news: News<'_>, now: Timestamp) -> Vec<CausedPause> {
        match news {
            News::Hop(arrival) => {
                self.add(arrival, now);
                self.fail_hop_at_once(arrival, now).unwrap_or_default()
            }
            News::Ended(robots_url, outcome, answered_at) => {
                self.conclude_robots(robots_url, outcome, answered_at, now).into_iter().collect()
            }
        }
    }

    /// A hop to a robots.txt that is known to fail ends now, so that its embargo is told of with the redirect.
    fn fail_hop_at_once(&mut self, hop: &Arrival<'_>, now: Timestamp) -> Option<Vec<CausedPause>> {
        let id = self.hosts.find(hop.host).filter(|&id| !self.dispatch.is_engaged(id))?;
        let host = self.hosts.get(id);
        let lane = LaneKey { origin: host.find_origin(hop.site)?, kind: Kind::RobotsHop };
        let fails = hops::shortcut(host, self.hosts.settings(), lane, now) == Some(Shortcut::Failure);
        fails.then(|| self.bypass_hop(id, lane, &[], now))
    }

    /// Gives an origin the outcome that it awaits, wherever it is. Returns its host's embargo, if it had or has one.
    fn conclude_robots(
        &mut self,
        robots_url: &str,
        outcome: RobotsOutcome<'_>,
        answered_at: Timestamp,
        now: Timestamp,
    ) -> Option<CausedPause> {
        let address = Address::parse(robots_url).ok()?;
        let Some(id) = self.hosts.find(address.host()) else {
            let message = Message::RobotsOutcome(robots_url, outcome, answered_at);
            self.send(Partition::of(address.host()), &message, Effect::default(), now);
            // Only the host knows when its embargo began.
            let embargo =
                CausedPause { host: address.host().to_owned(), cause: Hold::Embargo, until: Timestamp::MAX };
            return matches!(outcome, RobotsOutcome::Failed { .. }).then_some(embargo);
        };
        let (origin, had_embargo) =
            (self.hosts.get(id).find_origin(address.site)?, self.hosts.get(id).has_embargo());
        let ((), aftermath) = self.hosts.edit(id, &mut self.journal, &mut self.notices, now, |edit| {
            robots::conclude(edit, origin, outcome, answered_at, &mut self.rules)
        });
        self.follow_edit(id, aftermath, now);
        let host = self.hosts.get(id);
        (had_embargo || host.has_embargo())
            .then(|| CausedPause::of_embargo(host, &self.settings().politeness, now))
    }

    /// Acts on a message that was saved for a partition. Its host may still be elsewhere, and it is then passed on.
    pub(super) fn act_on(&mut self, partition: Partition, message: Message<'_>, now: Timestamp) {
        match message {
            _ if self.whereabouts(partition) == Whereabouts::OnAnotherNode => {
                self.send(partition, &message, Effect::default(), now)
            }
            Message::Arrival(arrival) => {
                _ = self.deliver_arrival(&arrival, self.hosts.find(arrival.host), now)
            }
            Message::RobotsOutcome(robots_url, outcome, at) => {
                self.conclude_robots(robots_url, outcome, at, now);
            }
            Message::UndatedRobotsOutcome(robots_url, outcome) => {
                self.conclude_robots(robots_url, outcome, now, now);
            }
            Message::Command(host, command) => self.command(host, command, now),
            Message::RetryFailed => self.retry_failed(partition, now),
            Message::Turn(letter) => self.letters.extend(Letter::decode(letter)),
        }
    }

    /// Whether the store, and the other nodes of a cluster, have caught up with what has been added so far.
    pub(crate) fn can_add(&self) -> bool {
        !self.journal().is_full() && !self.ownership().is_inbox_backed_up()
    }

    /// Whether it has caught up with the messages from other nodes so far.
    pub(crate) fn can_receive(&self) -> bool {
        !self.journal().is_full() && !self.cold.is_overflowing()
    }

    /// Acts on a run of messages from other nodes. The next commit deletes it from the cluster's inbox.
    pub(crate) fn receive(&mut self, delivery: &Delivery, now: Timestamp) -> Result<()> {
        self.journal.note_collected(delivery.partition, delivery.id);
        delivery.for_each(|message| match message {
            Message::Arrival(arrival) => _ = self.add(&arrival, now),
            message => self.act_on(delivery.partition, message, now),
        })
    }
}
