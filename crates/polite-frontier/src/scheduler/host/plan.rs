//! What a host should do next, and when. This is where the gate, the pace and the embargo meet.

use std::cmp::Reverse;
use std::time::Duration;

use robots_policy::{Access, Timestamp};

use super::duplicates::{self, DUPLICATES};
use super::fetch::Fetch;
use super::hops::{self, Shortcut};
use super::lane::Lane;
use super::state::Host;
use super::{revisit, sorting};
use crate::format::current::{Digest, Fate, Kind, LaneKey, NO_RULES};
use crate::scheduler::host::settings::HostSettings;
use crate::scheduler::report::Hold;

/// Only this many retries of a failing robots.txt keep a crawl alive.
pub(super) const AWAITED_RETRIES: u16 = 3;
/// A host with a page to fetch within this time counts as busy.
const SHORT_REST: Duration = Duration::from_mins(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Step {
    /// File the front of this lane anew.
    Sweep(LaneKey),
    /// Begin the sweeps that news about its URLs calls for.
    Sort,
    /// Judge the page at the front of this lane without waiting for a turn, since a denied page costs none.
    Screen(LaneKey, Digest),
    /// Deal with the robots hop at the front of this lane, which needs no request.
    Shortcut(LaneKey),
    Fetch(Fetch),
}

pub(crate) struct Plan {
    /// What can be done now.
    pub(crate) step: Option<Step>,
    /// The highest priority among its pages.
    pub(crate) priority: i8,
    /// The step continues a fetch of robots.txt: it is a hop, or the first page under a new copy.
    pub(crate) is_follow_up: bool,
    /// When there is next something to do.
    pub(crate) wake_at: Timestamp,
    /// The same, leaving out retries that the crawl does not stay alive for.
    pub(crate) awaited_at: Timestamp,
}

/// The limit that keeps a host from pages that it has never fetched, given any such limit of its domain.
pub(crate) fn page_limit(host: &Host, settings: &HostSettings, of_domain: Option<Hold>) -> Option<Hold> {
    let most = settings.of_site(host.name(), |site| site.max_pages).or(settings.limits.pages_per_host);
    let is_reached = most.is_some_and(|most| host.queue().pages() >= most);
    if is_reached { Some(Hold::PageLimit) } else { of_domain }
}

/// Where a lane stands in the round of a host's origins, each of which has new pages and then revisits.
pub(super) fn source_of(lane: LaneKey) -> u16 {
    u16::from(lane.origin) * 2 + u16::from(matches!(lane.kind, Kind::Revisit(_)))
}

impl Plan {
    /// `domain_limit` is the limit that the host's domain has reached, if any.
    pub(crate) fn of(
        host: &Host,
        settings: &HostSettings,
        domain_limit: Option<Hold>,
        now: Timestamp,
    ) -> Self {
        let mut planner = Planner {
            host,
            settings,
            now,
            turn: host.turn().max(now),
            embargo: host.embargoed_until(),
            is_limited: page_limit(host, settings, domain_limit).is_some(),
            is_blocked: settings.exclusions.blocks(host.name(), "/"),
            blocked_lane: None,
            sweep: None,
            may_interrupt_sweep: host.recent().may_interrupt_sweep,
            must_sort: false,
            robots: None,
            hop: None,
            shortcut: None,
            page: None,
            priority: None,
            wake_at: Timestamp::MAX,
            awaited_at: Timestamp::MAX,
        };
        if host.is_damaged() {
            return planner.decide();
        }
        host.queue().lanes().iter().for_each(|lane| planner.consider_lane(lane));
        if !settings.is_console {
            planner.consider_pausing_origins();
            planner.consider_duplicates();
        }
        planner.consider_sorting();
        planner.decide()
    }
}

/// Higher goes first: the priority, and then how soon the lane comes in the round.
type PageOrder = (i8, Reverse<u16>);

/// The candidates for a host's next step, as its lanes are looked at.
struct Planner<'a> {
    host: &'a Host,
    settings: &'a HostSettings,
    now: Timestamp,
    turn: Timestamp,
    embargo: Timestamp,
    is_limited: bool,
    is_blocked: bool,
    /// A lane of pages that have been queued on a blocked host, and must be set aside.
    blocked_lane: Option<LaneKey>,
    sweep: Option<LaneKey>,
    /// A request may go first. None may while an origin is being given up.
    may_interrupt_sweep: bool,
    must_sort: bool,
    robots: Option<u8>,
    hop: Option<LaneKey>,
    shortcut: Option<LaneKey>,
    page: Option<(PageOrder, LaneKey, Digest)>,
    priority: Option<i8>,
    wake_at: Timestamp,
    awaited_at: Timestamp,
}

impl Planner<'_> {
    fn consider_lane(&mut self, lane: &Lane) {
        let (key, earliest) = (lane.key(), lane.record().earliest);
        match key.kind {
            // A console applies an exclusion, and leaves all else to a crawl.
            _ if self.settings.is_console && !sorting::is_being_sorted(lane) => {}
            _ if lane.is_being_swept() => self.consider_swept_lane(lane),
            Kind::Arriving => self.consider_sweep(key, self.now),
            Kind::Later(_) | Kind::Unsettled(_) => self.consider_sweep(key, earliest),
            Kind::Settled(_) | Kind::Watched(_) if self.settings.limits.revisit.is_some() => {
                self.consider_sweep(key, earliest + revisit::wait_in(key.kind, self.settings));
            }
            Kind::Notices if self.settings.sends_saved_notices && !self.host.recent().is_notice_out => {
                self.consider_sweep(key, self.now);
            }
            Kind::Settled(_)
            | Kind::Watched(_)
            | Kind::SetAside(_)
            | Kind::Excluded
            | Kind::Refused
            | Kind::Notices
            | Kind::Duplicates => {}
            Kind::RobotsHop => self.consider_hop(key),
            Kind::Ready(_) if self.is_limited => {}
            Kind::Ready(priority) | Kind::Revisit(priority) => self.consider_pages(key, priority),
        }
    }

    fn consider_swept_lane(&mut self, lane: &Lane) {
        let key = lane.key();
        self.consider_sweep(key, self.now);
        let is_held = self.is_limited && matches!(key.kind, Kind::Ready(_));
        match key.kind.priority() {
            Some(_) if !sorting::is_being_sorted(lane) => self.may_interrupt_sweep = false,
            Some(priority) if self.may_interrupt_sweep && !is_held => self.consider_pages(key, priority),
            _ => {}
        }
    }

    fn consider_hop(&mut self, lane: LaneKey) {
        match hops::shortcut(self.host, self.settings, lane, self.now) {
            Some(Shortcut::Onward) if self.turn > self.now => self.wake_for_filing(self.turn),
            Some(_) => {
                self.wake_for_filing(self.now);
                self.shortcut = Some(lane);
            }
            None => {
                self.wake_for_request(self.turn, true);
                self.hop = Some(lane);
            }
        }
    }

    fn consider_sweep(&mut self, lane: LaneKey, due: Timestamp) {
        self.wake_for_filing(due);
        if due <= self.now {
            self.sweep.get_or_insert(lane);
        }
    }

    fn wake_for_filing(&mut self, due: Timestamp) {
        self.wake_at = self.wake_at.min(due.max(self.now));
        self.awaited_at = self.awaited_at.min(due.max(self.now));
    }

    /// For when all else that the host waits for is known.
    fn consider_duplicates(&mut self) {
        let is_busy = self.host.turn() <= self.now + SHORT_REST && self.page.is_some();
        if duplicates::held(self.host) > 0 && duplicates::is_check_due(self.host, is_busy) {
            self.consider_sweep(DUPLICATES, self.now);
        }
    }

    /// An exclusion is applied at once. Ranks matter only once a page could go, and hold up no turn twice.
    fn consider_sorting(&mut self) {
        let news = self.host.sorting();
        let has_turn = self.page.is_some() && self.turn <= self.now && !self.host.recent().is_sorted_for_turn;
        let due = if sorting::is_behind_exclusion(self.host, self.settings) {
            self.now
        } else if news.has_claims && !self.settings.is_console || news.raised_to.is_some() && has_turn {
            sorting::next_sort(self.host)
        } else {
            return;
        };
        self.wake_for_filing(due);
        self.must_sort = due <= self.now;
    }

    fn wake_for_request(&mut self, at: Timestamp, is_awaited: bool) {
        self.wake_at = self.wake_at.min(at);
        if is_awaited && self.host.pace().own_trouble_has_cost() <= self.settings.max_wait {
            self.awaited_at = self.awaited_at.min(at);
        }
    }

    fn consider_pages(&mut self, lane: LaneKey, priority: i8) {
        if self.is_blocked {
            self.blocked_lane = Some(lane);
            return self.wake_for_filing(self.now);
        }
        self.priority = self.priority.max(Some(priority));
        self.consider_robots(lane.origin);
        let (origin, politeness) = (self.host.origin(lane.origin), &self.settings.politeness);
        if let Some((at, _)) = origin.opening(self.turn.max(self.embargo), politeness) {
            self.wake_for_request(at, true);
        }
        let Some((opens_at, rules)) = origin.opening(self.now.max(self.embargo), politeness) else { return };
        let place_in_round = source_of(lane).wrapping_sub(self.host.recent().last_source).wrapping_sub(1);
        let order = (priority, Reverse(place_in_round));
        if opens_at <= self.now && self.page.is_none_or(|(best, ..)| order > best) {
            self.page = Some((order, lane, rules));
        }
    }

    fn consider_robots(&mut self, index: u8) {
        let origin = self.host.origin(index);
        let (due, is_awaited) = match origin.access {
            _ if origin.awaits_hop => return,
            Access::Embargoed { retry_at, .. } if self.host.recent().robots_hung => (retry_at, false),
            Access::Embargoed { retry_at, failures, .. } => {
                (retry_at, failures <= AWAITED_RETRIES || retry_at <= self.now)
            }
            _ => (origin.access.refresh_at().max(self.embargo), true),
        };
        self.wake_for_request(due.max(self.turn), is_awaited);
        if due <= self.now {
            self.robots.get_or_insert(index);
        }
    }

    /// An origin that pauses the others is retried for their sake, even with no pages of its own.
    fn consider_pausing_origins(&mut self) {
        let has_pages =
            self.priority.is_some() || !self.is_limited && self.host.queue().count(Fate::Queued) > 0;
        if self.embargo <= self.now || !has_pages || self.is_blocked {
            return;
        }
        for (index, origin) in self.host.origins() {
            if origin.access.pauses_host_until().is_some() {
                self.consider_robots(index);
            }
        }
    }

    fn decide(self) -> Plan {
        let recent = self.host.recent();
        let page = self.page.map(|(_, lane, rules)| Fetch::Page(lane, rules));
        let robots = self.robots.map(Fetch::Robots).or(self.hop.map(Fetch::Hop));
        let interrupts = self.may_interrupt_sweep && self.turn <= self.now && page.or(robots).is_some();
        let step = if let Some(lane) = self.sweep.filter(|_| !interrupts) {
            Some(Step::Sweep(lane))
        } else if let Some(lane) = self.shortcut {
            Some(Step::Shortcut(lane))
        } else if self.must_sort && self.sweep.is_none() {
            Some(Step::Sort)
        } else if let Some(lane) = self.blocked_lane {
            Some(Step::Screen(lane, NO_RULES))
        } else if let Some((_, lane, rules)) = self.page
            && !recent.is_screened
            && (self.turn > self.now || recent.is_denying)
        {
            Some(Step::Screen(lane, rules))
        } else if self.turn > self.now {
            None
        } else if recent.robots_went_last || recent.unused_copy.is_some() {
            // They alternate, or a long delay would leave every turn to robots.txt.
            page.or(robots).map(Step::Fetch)
        } else {
            robots.or(page).map(Step::Fetch)
        };
        let is_follow_up = match step {
            Some(Step::Fetch(Fetch::Hop(_))) => true,
            Some(Step::Fetch(Fetch::Page(..))) => recent.unused_copy.is_some(),
            _ => false,
        };
        let awaited_at = if matches!(step, Some(Step::Screen(..))) { self.now } else { self.awaited_at };
        Plan { step, priority: self.priority.unwrap_or(0), is_follow_up, wake_at: self.wake_at, awaited_at }
    }
}
