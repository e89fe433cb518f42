//! One budget of bytes for all bodies, sitemaps and links in memory.
//!
//! Half of it is shared. When that is spent, readers wait, the oldest first. The other half is for one reader
//! at a time, which never waits, so that someone can always finish and give its bytes back.

use std::collections::BTreeMap;
use std::sync::Arc;

use hashbrown::HashMap;
use parking_lot::Mutex;
use tokio::sync::oneshot;

/// A quarter of the shared half is kept for claims up to this size, so that downloads do not stop pages.
const SMALL: usize = 1 << 20;

/// Older claims have lower numbers.
type ClaimId = u64;

#[derive(Default)]
struct Ledger {
    /// The size of the shared half, and how much of it is held.
    shared: usize,
    used: usize,
    held: HashMap<ClaimId, usize>,
    /// The claim that has the other half.
    finisher: Option<ClaimId>,
    /// The small claims that wait and the large ones, each with the size that it wants.
    waiting: [BTreeMap<ClaimId, (usize, oneshot::Sender<()>)>; 2],
    last_id: ClaimId,
}

impl Ledger {
    fn held(&self, id: ClaimId) -> usize {
        self.held.get(&id).copied().unwrap_or(0)
    }

    fn set(&mut self, id: ClaimId, bytes: usize) {
        let before = self.held.insert(id, bytes).unwrap_or(0);
        if self.finisher != Some(id) {
            self.used = self.used - before + bytes;
        }
    }

    /// Grows a claim if there is room, or if it can become the finisher.
    fn try_grow(&mut self, id: ClaimId, bytes: usize, is_large: bool) -> bool {
        let room = if is_large { self.shared / 4 * 3 } else { self.shared };
        let has_room = self.used.saturating_add(bytes - self.held(id)) <= room;
        if self.finisher.is_none() && !has_room {
            self.used -= self.held(id);
            self.finisher = Some(id);
        }
        let may_grow = has_room || self.finisher == Some(id);
        if may_grow {
            self.set(id, bytes);
        }
        may_grow
    }

    fn serve_waiting(&mut self) {
        for is_large in [true, false] {
            while let Some((&id, &(bytes, _))) = self.waiting[usize::from(is_large)].first_key_value()
                && self.try_grow(id, bytes.max(self.held(id)), is_large)
                && let Some((_, (_, waiter))) = self.waiting[usize::from(is_large)].pop_first()
            {
                let _ = waiter.send(());
            }
        }
    }
}

#[derive(Clone)]
pub(crate) struct Budget(Arc<Mutex<Ledger>>);

impl Budget {
    pub(crate) fn new(bytes: usize) -> Self {
        Self(Arc::new(Mutex::new(Ledger { shared: bytes / 2, ..Ledger::default() })))
    }

    /// A claim on nothing yet.
    pub(crate) fn claim(&self) -> Claim {
        let mut ledger = self.0.lock();
        ledger.last_id += 1;
        Claim { budget: self.clone(), id: ledger.last_id, bytes: 0, is_large: false }
    }

    /// Whether even a small page would have to wait, so that no request should start.
    pub(crate) fn is_spent(&self) -> bool {
        !self.0.lock().waiting[0].is_empty()
    }
}

/// The bytes that one response holds, until it is dropped.
pub(crate) struct Claim {
    budget: Budget,
    id: ClaimId,
    bytes: usize,
    is_large: bool,
}

impl Claim {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes
    }

    /// Says how large a body claims to be, so that one that will not be small takes nothing that is kept for those.
    pub(crate) fn expect(&mut self, bytes: usize) {
        self.is_large |= bytes > SMALL;
    }

    /// Waits for room for this many more bytes.
    pub(crate) async fn grow(&mut self, more: usize) {
        let wanted = self.bytes.saturating_add(more);
        self.expect(wanted);
        let granted = {
            let (mut ledger, line) = (self.budget.0.lock(), usize::from(self.is_large));
            let is_first =
                ledger.waiting[line].first_key_value().is_none_or(|(&oldest, _)| self.id <= oldest);
            let may_try = is_first || ledger.finisher == Some(self.id);
            let wanted = wanted.max(ledger.held(self.id));
            (!(may_try && ledger.try_grow(self.id, wanted, self.is_large))).then(|| {
                let (waiter, granted) = oneshot::channel();
                ledger.waiting[line].insert(self.id, (wanted, waiter));
                granted
            })
        };
        if let Some(granted) = granted {
            let _ = granted.await;
        }
        self.bytes = wanted;
    }

    /// Corrects it to what is really held, without waiting.
    pub(crate) fn settle(&mut self, bytes: usize) {
        self.bytes = bytes;
        let mut ledger = self.budget.0.lock();
        ledger.set(self.id, bytes);
        ledger.serve_waiting();
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut ledger = self.budget.0.lock();
        ledger.set(self.id, 0);
        ledger.held.remove(&self.id);
        ledger.waiting.iter_mut().for_each(|line| drop(line.remove(&self.id)));
        ledger.finisher.take_if(|id| *id == self.id);
        ledger.serve_waiting();
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    const MIB: usize = 1 << 20;

    #[tokio::test]
    async fn readers_that_together_want_far_more_all_finish_within_the_budget() {
        let budget = Budget::new(20 * MIB);
        let read = async || {
            let mut claim = budget.claim();
            for _ in 0..36 {
                claim.grow(MIB / 4).await;
                assert!(budget.0.lock().held.values().sum::<usize>() <= 20 * MIB);
                tokio::task::yield_now().await;
            }
        };
        futures::future::join_all((0..200).map(|_| read())).await;
        assert_eq!(budget.0.lock().used, 0);
    }

    #[test]
    fn large_bodies_leave_room_for_small_ones_and_one_that_is_over_the_whole_budget_finishes() {
        let budget = Budget::new(16 * MIB);
        let [mut first, mut finisher, mut third, mut small] = [(); 4].map(|()| budget.claim());
        assert!(first.grow(6 * MIB).now_or_never().is_some());
        assert!(finisher.grow(100 * MIB).now_or_never().is_some());
        let mut waiting = Box::pin(third.grow(2 * MIB));
        assert!((&mut waiting).now_or_never().is_none());
        assert!(small.grow(MIB).now_or_never().is_some() && !budget.is_spent());
        drop(finisher);
        assert!(waiting.now_or_never().is_some());
    }
}
