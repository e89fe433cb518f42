//! Keeping a crawl alive for hosts that an operator has paused, so that resuming one has an effect.

use std::collections::BTreeMap;

use robots_policy::Timestamp;

use super::host::state::Host;

/// Until when the crawl stays for each such host, by name.
#[derive(Default)]
pub(crate) struct Lingering(BTreeMap<Box<str>, Timestamp>);

impl Lingering {
    /// Stays for a host until `horizon` at most, if it is paused and has work.
    pub(crate) fn note(&mut self, host: &Host, horizon: Timestamp, now: Timestamp) {
        let paused_until = host.paused_by_operator_until();
        if paused_until > now && host.queue().has_work() {
            self.0.insert(host.name().into(), paused_until.min(horizon));
        } else {
            self.end(host.name());
        }
    }

    pub(crate) fn end(&mut self, host: &str) {
        self.0.remove(host);
    }

    /// The next time at which the crawl stops staying for one of them, if it stays for any.
    pub(crate) fn next_end(&self, now: Timestamp) -> Option<Timestamp> {
        self.0.values().copied().filter(|&until| until > now).min()
    }

    pub(crate) fn drop_ended(&mut self, now: Timestamp) {
        self.0.retain(|_, until| *until > now);
    }
}
