//! The settings that hosts follow. The builder's methods say what each means.

use std::time::Duration;

use robots_policy::Agent;

use crate::error::{Error, ErrorKind, Result};
use crate::format::current::{Limits, Politeness, Schedule, SiteTerms, Terms};
use crate::scheduler::exclusion::Exclusions;
use crate::url::site::sites_of;

#[derive(Clone, Debug)]
pub(crate) struct HostSettings {
    pub(crate) politeness: Politeness,
    pub(crate) terms: Terms,
    pub(crate) limits: Limits,
    pub(crate) max_wait: Duration,
    pub(crate) max_tries: u8,
    pub(crate) max_queries_per_path: Option<u32>,
    pub(crate) avoids_traps: bool,
    pub(crate) holds_duplicates: bool,
    /// It adds, inspects and steers, but never leases.
    pub(crate) is_console: bool,
    /// These three change while the crawl runs.
    pub(crate) exclusions: Exclusions,
    pub(crate) sends_saved_notices: bool,
    pub(crate) follows_shorter_ways: bool,
}

impl HostSettings {
    pub(crate) fn new(agent: &str) -> Self {
        Self {
            politeness: Politeness {
                names: vec![agent.to_owned()],
                delay: Duration::from_secs(1),
                slowdown: 2.0,
                max_rate: None,
                max_per_address: 4,
                allow_when_unreachable: false,
            },
            terms: Terms::default(),
            limits: Limits::default(),
            max_wait: Duration::from_mins(15),
            max_tries: 4,
            max_queries_per_path: None,
            avoids_traps: false,
            holds_duplicates: false,
            is_console: false,
            exclusions: Exclusions::default(),
            sends_saved_notices: false,
            follows_shorter_ways: false,
        }
    }

    pub(crate) fn agent(&self) -> Result<Agent> {
        Ok(self.terms.purposes.iter().copied().fold(self.politeness.agent()?, Agent::with_purpose))
    }

    /// A setting of the most specific site of a host that has it.
    pub(crate) fn of_site<T>(&self, host: &str, setting: impl Fn(&SiteTerms) -> Option<T>) -> Option<T> {
        if self.terms.sites.is_empty() {
            return None;
        }
        sites_of(host).find_map(|site| setting(self.terms.sites.get(site)?))
    }
}

impl Politeness {
    /// Each setting in which `self` differs from `other`: its name, and the two values.
    pub(crate) fn differences(&self, other: &Self) -> Vec<(&'static str, String, String)> {
        let describe = |politeness: &Self| {
            [
                ("agent", politeness.names.join(", ")),
                ("delay", format!("{}s", politeness.delay.as_secs_f64())),
                ("slowdown", politeness.slowdown.to_string()),
                ("rate cap", politeness.max_rate.map_or("none".into(), |rate| rate.to_string())),
                ("limit per address", politeness.max_per_address.to_string()),
                ("allow_when_unreachable", politeness.allow_when_unreachable.to_string()),
            ]
        };
        let pairs = describe(self).into_iter().zip(describe(other)).filter(|(this, other)| this != other);
        pairs.map(|((name, this), (_, other))| (name, this, other)).collect()
    }

    pub(crate) fn agent(&self) -> Result<Agent> {
        let mut names = self.names.iter();
        Agent::new(names.next().map_or("", String::as_str))
            .and_then(|agent| names.try_fold(agent, |agent, name| agent.or(name)))
            .map_err(|error| Error::new(ErrorKind::InvalidInput, error))
    }
}

impl Limits {
    /// Each setting's name and value.
    pub(crate) fn describe(self) -> [(&'static str, String); 4] {
        let limit = |most: Option<u32>| most.map_or("none".into(), |most| most.to_string());
        let revisit = match self.revisit {
            None => "none".into(),
            Some(Schedule { shortest, longest }) if shortest == longest => format!("{shortest:?}"),
            Some(Schedule { shortest, longest }) => format!("{shortest:?}..{longest:?}"),
        };
        [
            ("revisit interval", revisit),
            ("limit of pages per host", limit(self.pages_per_host)),
            ("limit of pages per domain", limit(self.pages_per_domain)),
            ("limit of hosts per domain", limit(self.hosts_per_domain)),
        ]
    }
}
