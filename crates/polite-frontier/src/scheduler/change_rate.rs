//! Learning how often a page changes, and choosing when to visit it again.
//!
//! A visit shows only whether a page has changed, not how often. The estimate of its rate is the one that Cho and
//! Garcia-Molina give for such visits, in "Estimating Frequency of Change" (2003), with the mean of the intervals
//! that ended in a change standing for each of them.
//!
//! The interval is in proportion to the square root of the time between changes. For a given number of requests,
//! that makes the mean wait from a change to its discovery the shortest. It is also what the optimum of Kolobov and
//! others, in "Staying up to Date with Online Content Changes" (2019), comes to for pages that are visited more
//! often than they change.

#[cfg(test)]
mod comparison;

use std::time::Duration;

use crate::format::current::{History, Schedule};

/// Each change that is seen makes all before it count this much, so that about the last ten decide.
const FADING: f32 = 0.9;

impl History {
    /// Counts a visit that came `elapsed` after the last.
    pub(crate) fn observe(&mut self, elapsed: Duration, has_changed: bool) {
        if has_changed {
            self.changes = self.changes * FADING + 1.0;
            self.changed_for = self.changed_for * FADING + elapsed.as_secs_f32();
            self.unchanged_for *= FADING;
            (self.claimed_age, self.early_visits) = (0.0, 0);
        } else {
            self.unchanged_for += elapsed.as_secs_f32();
        }
    }

    /// The mean time between its changes, in seconds. It is zero until a visit has found it unchanged.
    fn period(&self) -> f64 {
        let (changed, unchanged) =
            (f64::from(self.changed_for), f64::from(self.unchanged_for + self.claimed_age));
        if self.changes == 0.0 || changed == 0.0 {
            // As if half a change had been seen.
            return 2.0 * unchanged;
        }
        let interval = changed / f64::from(self.changes);
        interval / (changed / unchanged).ln_1p()
    }
}

impl Schedule {
    pub(crate) fn fixed(interval: Duration) -> Self {
        Self { shortest: interval, longest: interval }
    }

    pub(crate) fn learns(self) -> bool {
        self.shortest < self.longest
    }

    pub(crate) fn clamp(self, seconds: f64) -> Duration {
        Duration::try_from_secs_f64(seconds).unwrap_or(Duration::MAX).max(self.shortest).min(self.longest)
    }

    /// The interval of a page that changes just as often as it is visited. It lies a quarter of the way up the range,
    /// on a log scale.
    pub(crate) fn pivot(self) -> Duration {
        self.clamp(self.shortest.as_secs_f64().powf(0.75) * self.longest.as_secs_f64().powf(0.25))
    }

    pub(crate) fn interval(self, history: &History) -> Duration {
        self.clamp((self.pivot().as_secs_f64() * history.period()).sqrt())
    }
}

/// Intervals are rounded up to a power of the root of 2, so that a host needs few lanes. This is that power.
pub(crate) fn step_of(interval: Duration) -> u8 {
    (2.0 * (1000.0 * interval.as_secs_f64()).log2()).ceil() as u8
}

pub(crate) fn seconds_of_step(step: u8) -> f64 {
    (f64::from(step) / 2.0).exp2() / 1000.0
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_hours(1);

    #[test]
    fn the_estimate_sees_through_changes_that_fall_between_two_visits() {
        let mut random = fastrand::Rng::with_seed(1);
        for hours_between_changes in [0.7, 3.0, 50.0] {
            let (mut history, mut periods) = (History::default(), Vec::new());
            for _ in 0..50_000 {
                history.observe(HOUR, random.f64() > f64::exp(-1.0 / hours_between_changes));
                periods.push(history.period() / 3600.0);
            }
            periods.sort_by(f64::total_cmp);
            let error = periods[periods.len() / 2] / hours_between_changes;
            assert!((0.85..1.2).contains(&error), "{hours_between_changes}: {error}");
        }
    }

    #[test]
    fn pages_that_always_or_never_change_reach_the_ends_of_the_range() {
        let schedule = Schedule { shortest: HOUR, longest: 720 * HOUR };
        for (has_changed, end) in [(true, schedule.shortest), (false, schedule.longest)] {
            let mut history = History::default();
            (0..200).for_each(|_| history.observe(schedule.interval(&history), has_changed));
            assert_eq!(schedule.interval(&history), end);
        }
    }
}
