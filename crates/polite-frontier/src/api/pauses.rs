//! Telling the holder of a lease which pauses its answer has caused.

use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::Mutex;
use robots_policy::Timestamp;

use crate::clock::Reading;
use crate::scheduler::pauses::CausedPause;
use crate::scheduler::report::Hold;

/// A time for which a host gets no page, because of one answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pause {
    /// The host name. After a redirect of a robots.txt, an embargo is that of the host whose file was asked for.
    pub host: String,
    /// Why it is paused.
    pub cause: Hold,
    /// When it ends, or `None` if that is when its robots.txt answers.
    ///
    /// An embargo is told of again with each retry of the file. When the file answers, its end is that moment.
    pub until: Option<SystemTime>,
}

/// Where the pauses that a lease has caused are put when it is finished. See [`Lease::pauses`](crate::Lease::pauses).
#[derive(Clone, Debug, Default)]
pub struct Pauses(Arc<Mutex<Vec<Pause>>>);

impl Pauses {
    /// Takes them out. There are none until `finish` has been called.
    pub fn take(&self) -> Vec<Pause> {
        std::mem::take(&mut self.0.lock())
    }

    pub(super) fn fill(&self, caused: Vec<CausedPause>, time: Reading) {
        let pause = |CausedPause { host, cause, until }| Pause {
            host,
            cause,
            until: (until != Timestamp::MAX).then(|| time.to_wall(until)),
        };
        *self.0.lock() = caused.into_iter().map(pause).collect();
    }
}
