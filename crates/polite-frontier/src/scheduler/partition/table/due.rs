//! When cold hosts are due.

use robots_policy::Timestamp;

use super::{Cold, ColdTable};
use crate::format::key::Partition;
use crate::scheduler::dispatch::seat::Precedence;
use crate::scheduler::host::settings::HostSettings;
use crate::scheduler::partition::schedule::{Due, digest};

impl ColdTable {
    fn due_times<'a>(
        &'a self,
        settings: &'a HostSettings,
    ) -> impl Iterator<Item = (Partition, &'a Cold, Due)> {
        let digest = digest(settings);
        let sound = self.iter().filter(|(_, cold)| cold.damage.is_none());
        sound.map(move |(partition, cold)| (partition, cold, cold.record.due(settings, digest)))
    }

    /// Works out anew what is due and which inbox is the fullest. It must follow a change of the settings, and a
    /// [`remove`](Self::remove) or an [`adopt`](Self::adopt).
    pub(crate) fn reconsider(&mut self, settings: &HostSettings) {
        let (mut soonest, mut fullest) = (Due::NEVER, (0, Partition::default()));
        for (partition, cold, due) in self.due_times(settings) {
            (soonest, fullest) = (soonest.min(due), fullest.max((cold.record.inbox_bytes, partition)));
        }
        (self.soonest, self.fullest) = (soonest, fullest);
    }

    /// When a cold host next has something to do.
    pub(crate) fn wake_at(&self) -> Timestamp {
        self.soonest.wake_at
    }

    /// The same, for what the crawl stays alive for.
    pub(crate) fn awaited_at(&self) -> Timestamp {
        self.soonest.awaited_at
    }

    /// Of the partitions that are due, the one that ranks first as a host in the line would.
    pub(crate) fn first_due(&self, settings: &HostSettings, now: Timestamp) -> Option<Partition> {
        let due = self.due_times(settings).filter(|(.., due)| due.wake_at <= now);
        let first = due.min_by_key(|&(_, cold, due)| {
            Precedence::Priority(cold.record.schedule.priority.unwrap_or(0)).rank(due.wake_at)
        });
        first.map(|(partition, ..)| partition)
    }
}
