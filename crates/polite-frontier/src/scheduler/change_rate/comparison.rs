//! Our schedule beside two others, at an equal number of requests, on pages that change at random.

use std::time::Duration;

use super::{Schedule, seconds_of_step, step_of};
use crate::format::current::History;

const HOUR: f64 = 3600.0;
const YEAR: f64 = 365.0 * 24.0 * HOUR;
const SPAN: f64 = 2.0 * YEAR;
const PAGES: usize = 400;
const RANGE: Schedule =
    Schedule { shortest: Duration::from_hours(1), longest: Duration::from_hours(30 * 24) };

#[derive(Clone, Copy)]
enum Rule {
    Ours,
    Fixed(f64),
    /// An unchanged page's interval grows by this factor, and a changed one's shrinks by a fifth, as in Nutch.
    Multiplying(f64),
}

#[derive(Debug, Default)]
struct Score {
    requests: f64,
    /// The mean time from a change to the visit that finds it.
    hours_to_discovery: f64,
    /// Kolobov's measure: a copy that has missed n changes costs 1 + 1/2 + … + 1/n. The mean over pages and time.
    harmonic_staleness: f64,
    /// The mean share of copies that are current.
    freshness: f64,
}

/// The times at which each page changes. Their mean gaps run from 2 hours to 4 years, evenly on a log scale.
fn pages(seed: u64) -> Vec<Vec<f64>> {
    let mut random = fastrand::Rng::with_seed(seed);
    let page = |number| {
        let period = 2.0 * HOUR * (4.0 * YEAR / (2.0 * HOUR)).powf(number as f64 / (PAGES - 1) as f64);
        let times = std::iter::successors(Some(0.0), |time| Some(time - period * (1.0 - random.f64()).ln()));
        times.skip(1).take_while(|&time| time < SPAN).collect()
    };
    (0..PAGES).map(page).collect()
}

fn score(rule: Rule, pages: &[Vec<f64>]) -> Score {
    let (mut score, mut changes) = (Score { freshness: 1.0, ..Score::default() }, 0.0);
    for page in pages {
        let (mut history, mut now, mut unseen) = (History::default(), 0.0, &page[..]);
        let mut interval = if let Rule::Fixed(interval) = rule { interval } else { HOUR };
        while now < SPAN {
            now = SPAN.min(now + interval);
            let found;
            (found, unseen) = unseen.split_at(unseen.partition_point(|&time| time <= now));
            score.requests += 1.0;
            for (place, time) in (1..).zip(found) {
                let share_of_all_time = (now - time) / SPAN / PAGES as f64;
                changes += 1.0;
                score.hours_to_discovery += (now - time) / HOUR;
                score.harmonic_staleness += share_of_all_time / f64::from(place);
                score.freshness -= if place == 1 { share_of_all_time } else { 0.0 };
            }
            history.observe(Duration::from_secs_f64(interval), !found.is_empty());
            interval = next_interval(rule, &history, interval, !found.is_empty());
        }
    }
    Score { hours_to_discovery: score.hours_to_discovery / changes, ..score }
}

fn next_interval(rule: Rule, history: &History, last: f64, has_changed: bool) -> f64 {
    let seconds = match rule {
        Rule::Fixed(interval) => interval,
        Rule::Multiplying(growth) => last * if has_changed { 0.8 } else { growth },
        Rule::Ours if RANGE.interval(history) == RANGE.shortest => HOUR,
        Rule::Ours => seconds_of_step(step_of(RANGE.interval(history))),
    };
    RANGE.clamp(seconds).as_secs_f64()
}

/// The multiplying rule, with the growth at which it makes this many requests or just over.
fn multiplying_at(requests: f64, pages: &[Vec<f64>]) -> Score {
    let (mut slow, mut fast) = (1.0, 16.0);
    for _ in 0..14 {
        let growth = f64::midpoint(slow, fast);
        *(if score(Rule::Multiplying(growth), pages).requests >= requests { &mut slow } else { &mut fast }) =
            growth;
    }
    score(Rule::Multiplying(slow), pages)
}

#[test]
fn our_schedule_beats_a_fixed_and_a_multiplying_one_at_equal_requests() {
    for seed in 1..=3 {
        let pages = pages(seed);
        let ours = score(Rule::Ours, &pages);
        let fixed = score(Rule::Fixed(SPAN * PAGES as f64 / ours.requests), &pages);
        let multiplying = multiplying_at(ours.requests, &pages);
        println!("seed {seed}\nours {ours:.3?}\nfixed {fixed:.3?}\nmultiplying {multiplying:.3?}");
        for other in [fixed, multiplying] {
            assert!((1.0..1.01).contains(&(other.requests / ours.requests)));
            assert!(ours.harmonic_staleness < other.harmonic_staleness && ours.freshness > other.freshness);
            assert!(ours.hours_to_discovery < other.hours_to_discovery);
        }
    }
}
