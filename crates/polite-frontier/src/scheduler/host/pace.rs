//! The rest between a host's requests, its pauses, and how promptly it answers.

use std::time::Duration;

use governor::Quota;
use robots_policy::Timestamp;

use crate::format::current::{Health, PaceRecord, PauseCause};
use crate::scheduler::limiter::{LONGEST_PERIOD, Limiter, LimiterClock};

/// A request that takes this long hangs, and makes its host [`Health::Doubtful`].
pub(crate) const HANGS_AFTER: Duration = Duration::from_secs(10);
const LONGEST_BACK_OFF: Duration = Duration::from_hours(1);
/// A host that rests for longer keeps only the limiter's answer, so that a million of them stay small.
const LONGEST_KEPT_LIMITER: Duration = Duration::from_mins(1);
/// Strikes that double the back-off. A 429 or 503 counts this many, and another failure one.
const DOUBLING: u8 = 4;
/// The wait after trouble on our side doubles this many times from 1 second.
const OWN_TROUBLE_DOUBLINGS: u16 = 5;
const REFUSALS_THAT_SLOW: u8 = 20;
const REFUSALS_PER_DOUBLING: u8 = 10;
const LONGEST_AFTER_REFUSALS: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(crate) struct Pace {
    record: PaceRecord,
    limiter: Option<Box<Limiter>>,
    /// Requests in a row that the caller could not send, in this run.
    unsent: u16,
}

impl Pace {
    pub(crate) fn record(&self) -> &PaceRecord {
        &self.record
    }

    pub(super) fn set(&mut self, record: PaceRecord) {
        self.record = record;
    }

    /// The earliest that a request may start.
    pub(super) fn turn(&self) -> Timestamp {
        self.record.rested_at.max(self.record.paused_until)
    }

    /// Starts a rest of `delay` from the end of the last request.
    ///
    /// The cell is taken as of the moment that the request ended, so a slow reply cannot eat the delay.
    pub(super) fn rest(&mut self, delay: Duration, clock: &LimiterClock, now: Timestamp) {
        let last_end = self.record.last_end;
        self.limiter = None;
        self.record.rested_at = match Quota::with_period(delay) {
            _ if last_end == Timestamp::ZERO => Timestamp::ZERO,
            None => last_end,
            Some(_) if delay > LONGEST_PERIOD => Timestamp::MAX,
            Some(quota) => {
                let limiter = Limiter::new(quota, clock, last_end);
                let refusal = limiter.take(last_end).and_then(|()| limiter.take(last_end)).err();
                let rested_at = refusal.unwrap_or(Timestamp::MAX);
                if delay <= LONGEST_KEPT_LIMITER && rested_at > now {
                    self.limiter = Some(Box::new(limiter));
                }
                rested_at
            }
        };
    }

    /// Starts a request if the limiter agrees. If it does not, the rest lasts until it will.
    pub(super) fn begin_request(&mut self, now: Timestamp) -> bool {
        match self.limiter.take().map_or(Ok(()), |limiter| limiter.take(now)) {
            Ok(()) => self.record.is_in_flight = true,
            Err(at) => self.record.rested_at = at,
        }
        self.record.is_in_flight
    }

    /// `took` is `None` if no answer came, which says nothing about how fast the host answers.
    pub(super) fn end_request(&mut self, now: Timestamp, took: Option<Duration>) {
        self.record.last_end = now;
        self.record.is_in_flight = false;
        self.record.last_took = took.map_or(0, |took| took.as_millis().try_into().unwrap_or(u32::MAX));
    }

    /// For a request that the host's state knew nothing of: a late one, or one from before a crash.
    pub(super) fn rest_from(&mut self, end: Timestamp) {
        self.record.last_end = end;
    }

    /// Records what a request that was really sent has shown.
    pub(super) fn set_health(&mut self, health: Health) {
        self.record.health = health;
        self.unsent = 0;
    }

    pub(super) fn pause(&mut self, until: Timestamp, cause: PauseCause) {
        // The end of a loan must not lift a pause that has another cause.
        if until > self.record.paused_until || self.record.pause_cause == PauseCause::Lent {
            self.record.paused_until = until.max(self.record.paused_until);
            self.record.pause_cause = cause;
        }
    }

    /// Lifts the pause that has stood for a lease on another node.
    pub(super) fn end_loan(&mut self) {
        if self.record.pause_cause == PauseCause::Lent {
            (self.record.paused_until, self.record.pause_cause) = (Timestamp::ZERO, PauseCause::default());
        }
    }

    /// After a page's own answer. A lone 402 or 403 is no more than that, but many in a row slow the host until
    /// a page succeeds.
    pub(super) fn answered(&mut self, now: Timestamp, delay: Duration, status: u16) {
        self.record.strikes = 0;
        self.record.refusals = match (status, self.record.refusals) {
            (402 | 403, refusals) => refusals.saturating_add(1),
            (200..300 | 304, _) | (_, ..REFUSALS_THAT_SLOW) => 0,
            (_, refusals) => refusals,
        };
        if let Some(more) = self.record.refusals.checked_sub(REFUSALS_THAT_SLOW) {
            let twice_the_delay = delay.saturating_mul(2);
            let wait = back_off(twice_the_delay, more / REFUSALS_PER_DOUBLING).min(LONGEST_AFTER_REFUSALS);
            self.pause(now + wait.max(twice_the_delay), PauseCause::Refusals);
        }
    }

    pub(super) fn clear_strikes(&mut self) {
        self.record.strikes = 0;
    }

    pub(super) fn blame_a_challenge(&mut self) {
        self.record.pause_cause = PauseCause::Challenge;
    }

    /// After a 429, a 503 or a bot challenge: the `Retry-After`, or else a back-off that doubles each time.
    pub(super) fn overloaded(&mut self, now: Timestamp, delay: Duration, retry_after: Option<Duration>) {
        match retry_after {
            Some(wait) => self.pause(now + wait, PauseCause::RetryAfter),
            None => self.pause(now + back_off(delay, self.record.strikes / DOUBLING), PauseCause::BackOff),
        }
        self.record.strikes = self.record.strikes.saturating_add(DOUBLING);
    }

    /// After another failure. It may be the page's fault and not the host's, so the back-off doubles with
    /// each try of that page, but only with every fourth failure in a row on the host.
    pub(super) fn failed(&mut self, now: Timestamp, delay: Duration, earlier_tries: u8) {
        let doublings = earlier_tries.max(self.record.strikes / DOUBLING);
        self.pause(now + back_off(delay, doublings), PauseCause::BackOff);
        self.record.strikes = self.record.strikes.saturating_add(1);
    }

    /// After a request that the caller could not send. The site is not to blame, so it gets no strike.
    pub(super) fn not_sent(&mut self, now: Timestamp) {
        let wait = Duration::from_secs(1 << self.unsent.min(OWN_TROUBLE_DOUBLINGS));
        self.pause(now + wait, PauseCause::OwnTrouble);
        self.unsent = self.unsent.saturating_add(1);
    }

    /// The sum of the waits for the present trouble on our side, the one that is running included.
    pub(super) fn own_trouble_has_cost(&self) -> Duration {
        let doubling = self.unsent.min(OWN_TROUBLE_DOUBLINGS);
        let at_the_longest = u64::from(self.unsent - doubling) << OWN_TROUBLE_DOUBLINGS;
        Duration::from_secs((1 << doubling) - 1 + at_the_longest)
    }

    pub(super) fn move_times(&mut self, moved: impl Fn(Timestamp) -> Timestamp) {
        let PaceRecord { last_end, rested_at, paused_until, .. } = &mut self.record;
        for time in [last_end, rested_at, paused_until] {
            *time = moved(*time);
        }
    }

    /// Clears the mark of a request that was in flight when the host was saved, and returns it.
    pub(super) fn take_in_flight(&mut self) -> bool {
        std::mem::take(&mut self.record.is_in_flight)
    }
}

fn back_off(delay: Duration, doublings: u8) -> Duration {
    delay.max(Duration::from_secs(1)).saturating_mul(1 << doublings.min(12)).min(LONGEST_BACK_OFF)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn second(number: u64) -> Timestamp {
        Timestamp::ZERO + Duration::from_secs(number)
    }

    #[test]
    fn the_limiter_refuses_until_the_delay_has_passed_since_the_end() {
        let (mut pace, clock) = (Pace::default(), LimiterClock::default());
        pace.end_request(second(100), None);
        pace.rest(Duration::from_secs(5), &clock, second(100));
        assert_eq!(pace.turn(), second(105));
        assert!(!pace.begin_request(second(104)));
        assert!(pace.begin_request(second(105)));
    }

    #[test]
    fn waits_for_our_own_trouble_double_up_to_32_seconds_and_are_summed() {
        let (mut pace, mut now) = (Pace::default(), second(0));
        for wait in [1, 2, 4, 8, 16, 32, 32, 32] {
            pace.not_sent(now);
            assert_eq!(pace.turn() - now, Duration::from_secs(wait));
            now = pace.turn();
            assert_eq!(pace.own_trouble_has_cost(), now - second(0));
        }
        assert_eq!(pace.record().strikes, 0);
    }
}
