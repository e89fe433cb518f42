//! Filing entries anew without fetching them: those that have come due, been reopened or gone stale.

use std::time::Duration;

use robots_policy::Timestamp;

use super::seen::Mark;
use super::{HostId, Scheduler};
use crate::record::{Entry, Fate, Kind, LaneKey, Millis};
use crate::{Notice, Reason};

impl Scheduler {
    /// Deals with `entry`, the front of a lane that is due or being swept.
    pub(super) fn sweep(&mut self, id: HostId, key: LaneKey, entry: &Entry<'_>, now: Timestamp) {
        let host = &self.hosts[id];
        let Some((is_sweeping, requeue)) = host.lane(key).map(|lane| (lane.to_sweep > 0, lane.requeue))
        else {
            return;
        };
        match key.kind {
            Kind::Later(_) if !is_sweeping => self.begin_sweeps(id, false, |lane| lane == key),
            Kind::Later(_) => self.refile(id, key, Kind::queueing(entry, now), entry),
            // A ready lane is swept only when its origin is given up.
            Kind::Ready(_) | Kind::Errand => {
                let failure = host.origin(key.origin).last_answer();
                self.settle(id, key, Fate::Unreachable, &Entry { failure: &failure, ..*entry }, now);
                self.report(id, key, entry, Reason::Unreachable(failure));
            }
            Kind::Settled(fate) => {
                let mark = host.seen.get(host.fingerprint(self.seed, key.origin, entry.path));
                let revisit_at =
                    Timestamp::from(entry.time) + self.settings.revisit_after.unwrap_or(Duration::MAX);
                let tries = if fate == Fate::Denied { entry.tries } else { 0 };
                let queued = Entry { time: Millis(0), tries, failure: "", ..*entry };
                if mark != Some(Mark::of(fate, entry.generation)) {
                    self.pop(id, key);
                } else if requeue {
                    self.refile(id, key, Kind::Ready(entry.priority), &queued);
                } else if is_sweeping {
                    self.refile(id, key, key.kind, entry);
                } else if revisit_at <= now {
                    self.refile(
                        id,
                        key,
                        Kind::Ready(entry.priority),
                        &Entry { generation: entry.generation + 1, ..queued },
                    );
                } else if let Some(lane) = self.hosts[id].lane_mut(key) {
                    // Pages are finished in order, so none behind this one is due either.
                    lane.earliest = entry.time.into();
                }
            }
        }
    }

    /// Sweeps the stale entries that revived URLs leave behind, once they outnumber the others.
    pub(super) fn compact_if_stale(&mut self, id: HostId) -> bool {
        let host = &self.hosts[id];
        let is_settled = |lane: LaneKey| matches!(lane.kind, Kind::Settled(_));
        let lanes = || host.lanes.iter().filter(|lane| is_settled(lane.key));
        let entries: u64 = lanes().map(|lane| u64::from(lane.len)).sum();
        let current: u64 = Fate::ALL[1..].iter().map(|&fate| u64::from(host.count(fate))).sum();
        let is_stale = entries > 2 * current + 16 && lanes().all(|lane| lane.to_sweep == 0);
        if is_stale {
            self.begin_sweeps(id, false, is_settled);
        }
        is_stale
    }

    pub(super) fn report(&mut self, id: HostId, lane: LaneKey, entry: &Entry<'_>, reason: Reason) {
        let &Entry { path, depth, data, .. } = entry;
        self.notify(|hosts| Notice {
            url: hosts[id].url(lane.origin, path),
            reason,
            depth,
            data: data.to_vec(),
        });
    }
}
