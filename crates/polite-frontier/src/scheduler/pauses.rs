//! The pauses that the end of one lease has caused.

use robots_policy::Timestamp;

use super::host::report::hold_of;
use super::host::state::Host;
use super::report::Hold;
use crate::format::current::Politeness;

pub(crate) struct CausedPause {
    pub(crate) host: String,
    pub(crate) cause: Hold,
    /// [`Timestamp::MAX`] if it depends on more than time.
    pub(crate) until: Timestamp,
}

impl CausedPause {
    /// The host's back-off or `Retry-After`, if it now ends later than `before`.
    pub(super) fn of_pace(host: &Host, before: Timestamp, now: Timestamp) -> Option<Self> {
        let pace = host.pace().record();
        (pace.paused_until > before.max(now)).then(|| Self {
            host: host.name().to_owned(),
            cause: hold_of(pace.pause_cause),
            until: pace.paused_until,
        })
    }

    /// The host's embargo as it now stands. One that is over ends now.
    pub(super) fn of_embargo(host: &Host, politeness: &Politeness, now: Timestamp) -> Self {
        Self {
            host: host.name().to_owned(),
            cause: Hold::Embargo,
            until: host.end_of_embargo(politeness, now),
        }
    }
}
