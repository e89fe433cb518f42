//! Taking on a stored host, whose times may be on another clock and whose last request may have been in flight.

use std::time::Duration;

use robots_policy::Timestamp;

use super::Host;
use crate::clock::translate;
use crate::scheduler::host::settings::HostSettings;
use crate::scheduler::limiter::LimiterClock;

/// A wait that is longer than this is saved at once, so that repeated restarts do not keep renewing it.
const WORTH_SAVING: Duration = Duration::from_mins(1);

/// The terms on which a stored host is taken on.
#[derive(Clone, Copy)]
pub(crate) struct Handover {
    /// What the clock that its times are on reads now.
    pub(crate) their_now: Timestamp,
    /// A request may have been in flight until this time, on our clock.
    pub(crate) recovered_at: Timestamp,
    /// A host whose turn had come by this time may have been leased.
    pub(crate) leased_until: Timestamp,
    pub(crate) distrust_before: Timestamp,
}

impl Host {
    /// The journal's header saves this for all hosts at once.
    pub(crate) fn distrust_rules(&mut self, before: Timestamp) {
        self.origins.iter_mut().for_each(|origin| origin.distrust_before(before));
    }

    /// Brings all the times that protect the site onto another clock.
    pub(crate) fn move_times(&mut self, moved: impl Fn(Timestamp) -> Timestamp) {
        self.pace.move_times(&moved);
        self.origins.iter_mut().for_each(|origin| origin.move_times(&moved));
        self.orders.iter_mut().for_each(|orders| orders.paused_until = moved(orders.paused_until));
    }

    /// Brings a stored host onto our clock, and rests it if a request may have been in flight. Returns
    /// whether the result must be saved.
    pub(crate) fn take_over(
        &mut self,
        terms: Handover,
        settings: &HostSettings,
        clock: &LimiterClock,
        now: Timestamp,
    ) -> bool {
        self.move_times(|at| translate(at, terms.their_now, now));
        self.distrust_rules(terms.distrust_before);

        // Any host may have been asked for a turn, even with nothing queued.
        let had_its_turn = self.turn() <= terms.leased_until;
        let may_have_been_leased = self.pace.take_in_flight() || had_its_turn;
        let owes_a_rest = may_have_been_leased && self.pace.record().last_end < terms.recovered_at;
        if owes_a_rest {
            self.pace.rest_from(terms.recovered_at);
        }
        let (delay, _) = self.delay(settings);
        self.pace.rest(delay, clock, now);

        let skew = (now - terms.their_now).max(terms.their_now - now);
        let waits = self.turn() > now || self.has_embargo();
        skew > WORTH_SAVING || !skew.is_zero() && waits || owes_a_rest && delay > WORTH_SAVING
    }
}
