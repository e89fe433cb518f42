//! Which of the logged requests a report is about.

use std::io;
use std::time::SystemTime;

use polite_frontier::Request;

use super::log::Micros;

/// Which requests a [`Conduct`](crate::Conduct) report counts. By default it counts all.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ConductFilter {
    host: Option<String>,
    since: Option<SystemTime>,
    until: Option<SystemTime>,
}

impl ConductFilter {
    /// Only those to this host name, or to the host of this URL, and to its `www.` twin.
    pub fn host(self, name: &str) -> Self {
        Self { host: Some(name.trim().to_owned()), ..self }
    }

    /// Only those that began at this time or later. Earlier ones still count as the start of a gap or a pause.
    pub fn since(self, time: SystemTime) -> Self {
        Self { since: Some(time), ..self }
    }

    /// Only those that began before this time.
    pub fn until(self, time: SystemTime) -> Self {
        Self { until: Some(time), ..self }
    }

    pub(super) fn check(&self) -> io::Result<Subject> {
        let invalid = |why| io::Error::new(io::ErrorKind::InvalidInput, why);
        let host_of = |given: &str| {
            let url = if given.contains("://") { given.to_owned() } else { format!("http://{given}/") };
            Request::new(url)
                .host()
                .map(str::to_owned)
                .ok_or(invalid("the host to report on is not a host name"))
        };
        let micros = |time| jiff::Timestamp::try_from(time).map_or(Micros::MAX, |time| time.as_microsecond());
        let (since, until) = (self.since.map(micros), self.until.map(micros));
        if since.zip(until).is_some_and(|(since, until)| until <= since) {
            return Err(invalid("the period ends before it begins"));
        }
        Ok(Subject { host: self.host.as_deref().map(host_of).transpose()?, since, until })
    }
}

/// A filter that has been checked.
#[derive(Clone, Default)]
pub(super) struct Subject {
    pub(super) host: Option<String>,
    pub(super) since: Option<Micros>,
    pub(super) until: Option<Micros>,
}

impl Subject {
    pub(super) fn has_host(&self, host: &str) -> bool {
        let is_www_of = |name: &str, other: &str| name.strip_prefix("www.") == Some(other);
        self.host.as_deref().is_none_or(|own| own == host || is_www_of(own, host) || is_www_of(host, own))
    }

    pub(super) fn is_before_the_period(&self, time: Micros) -> bool {
        self.since.is_some_and(|since| time < since)
    }

    pub(super) fn is_after_the_period(&self, time: Micros) -> bool {
        self.until.is_some_and(|until| time >= until)
    }
}
