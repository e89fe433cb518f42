//! Keeping a cluster's inbox short. While its nodes send messages faster than they read them, none grants a lease or
//! takes in an `add`, so all of their time goes to reading.

use std::convert::Infallible;
use std::time::Duration;

use super::retry::Retrying;
use super::shared::Shared;
use crate::error::Result;

const BETWEEN_LOOKS: Duration = Duration::from_secs(1);
/// A look reads the whole table, so a node waits so many times as long as the last one took.
const WAIT_FOR_EACH_LOOK: u32 = 20;
/// The inbox may grow by so many times what a cold partition's may hold, which is 64 MiB by default.
const INBOXES_OF_A_PARTITION: u64 = 4;
const LEAST_GROWTH: u64 = 256 << 10;

/// Judges the inbox by how far it has grown, since a long list that was added beforehand should not delay the first page.
struct Gauge {
    smallest: u64,
    most_growth: u64,
}

impl Gauge {
    fn is_backed_up(&mut self, size: u64) -> bool {
        self.smallest = self.smallest.min(size);
        size - self.smallest > self.most_growth
    }
}

/// It ends only if the database fails.
pub(super) async fn run(shared: &Shared, cluster: &Retrying<'_>) -> Result<Infallible> {
    let of_a_partition = shared.lock().scheduler.budget().full_inbox();
    let most_growth = (INBOXES_OF_A_PARTITION * of_a_partition).max(LEAST_GROWTH);
    let mut gauge = Gauge { smallest: u64::MAX, most_growth };
    loop {
        let asked_at = shared.clock.now();
        let is_backed_up = gauge.is_backed_up(cluster.call(|it| it.inbox_size()).await?);
        if is_backed_up != shared.lock().scheduler.ownership().is_inbox_backed_up() {
            shared.update(|state, _| state.scheduler.set_inbox_backed_up(is_backed_up));
        }
        let wait = (shared.clock.now() - asked_at) * WAIT_FOR_EACH_LOOK;
        tokio::time::sleep(wait.clamp(BETWEEN_LOOKS, BETWEEN_LOOKS * 10)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_growth_over_the_smallest_size_counts() {
        let mut gauge = Gauge { smallest: u64::MAX, most_growth: 10 };
        let verdicts = [1000, 1010, 1011, 500, 511, 0, 10].map(|size| gauge.is_backed_up(size));
        assert_eq!(verdicts, [false, false, true, false, true, false, false]);
    }
}
