//! What some requests have cost, and whether each kept its distance from the one before.

use super::log::{Facts, Micros};

/// The wall clock may be slewed by 0.05%, while the delay is kept by a steady one. So a gap may read this much short.
const PARTS_OF_A_GAP_FORGIVEN: Micros = 2000;

/// The figures of a host, or of all.
#[derive(Clone, Copy, Default)]
pub(super) struct Sums {
    pub(super) requests: u64,
    pub(super) robots: u64,
    pub(super) failed: u64,
    pub(super) bytes: u64,
    /// For how long it had a request in flight.
    pub(super) busy: Micros,
    pub(super) breaches: u64,
    /// Requests that ended before the one that was logged before them began. Their gaps cannot be judged.
    pub(super) out_of_order: u64,
    pub(super) first_start: Micros,
    pub(super) last_end: Micros,
}

impl Sums {
    pub(super) fn add(&mut self, other: &Self) {
        if other.requests == 0 {
            return;
        }
        if self.requests == 0 {
            return *self = *other;
        }
        self.requests += other.requests;
        self.robots += other.robots;
        self.failed += other.failed;
        self.bytes = self.bytes.saturating_add(other.bytes);
        self.busy = self.busy.saturating_add(other.busy);
        self.breaches += other.breaches;
        self.out_of_order += other.out_of_order;
        self.first_start = self.first_start.min(other.first_start);
        self.last_end = self.last_end.max(other.last_end);
    }
}

/// The time from the end of one request to the start of the next.
#[derive(Clone, Copy)]
pub(super) struct Gap {
    pub(super) length: Micros,
    /// The delay, or what was left of a `Retry-After` or a back-off.
    pub(super) owed: Micros,
}

impl Gap {
    pub(super) fn is_a_breach(self) -> bool {
        self.length < self.owed - self.owed / PARTS_OF_A_GAP_FORGIVEN
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Account {
    pub(super) sums: Sums,
    pub(super) shortest_gap: Option<Gap>,
    /// The longest that its robots.txt has asked for.
    pub(super) crawl_delay: Micros,
    /// The start of its last request, and the latest end of any.
    last: Option<(Micros, Micros)>,
    paused_until: Option<Micros>,
}

impl Account {
    /// Takes the host's next request, and returns the gap before it.
    pub(super) fn take(&mut self, request: &Facts) -> Option<Gap> {
        let is_out_of_order = self.last.is_some_and(|(last_start, _)| request.end < last_start);
        let gap = self.last.filter(|_| !is_out_of_order).map(|(_, last_end)| {
            let pause = self.paused_until.map_or(0, |until| until - last_end);
            Gap { length: request.start - last_end, owed: request.delay.max(pause) }
        });
        if !is_out_of_order {
            self.last = Some((request.start, self.last.map_or(request.end, |(_, end)| end.max(request.end))));
            self.paused_until = self.paused_until.max(request.pauses_until);
        }
        if request.is_earlier {
            return None;
        }
        self.sums.add(&Sums {
            requests: 1,
            robots: request.is_robots.into(),
            failed: request.has_failed.into(),
            bytes: request.bytes,
            busy: request.end - request.start,
            breaches: gap.is_some_and(Gap::is_a_breach).into(),
            out_of_order: is_out_of_order.into(),
            first_start: request.start,
            last_end: request.end,
        });
        self.shortest_gap = self.shortest_gap.into_iter().chain(gap).min_by_key(|gap| gap.length);
        self.crawl_delay = self.crawl_delay.max(request.crawl_delay);
        gap
    }
}
