use std::sync::Arc;
use std::time::Duration;

use robots_policy::Agent;

use super::change_rate::Schedule;
use super::exclusion::Exclusion;
use crate::error::{Error, ErrorKind, Result};
use crate::format::current::{Limits, Politeness, SiteTerms, Terms};
use crate::seen::spill_file::SpillFile;
use crate::url::blocklist::Blocklist;
use crate::url::site::sites_of;

const DEFAULT_MEMORY: usize = 480 << 20;
/// About what a host takes in memory, with its seat and its domain, but without its URLs and marks.
pub(crate) const BYTES_PER_HOST: usize = 600;

/// The shares of the budget of memory. The first four are in bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryShares {
    /// Hosts, with the marks of those that are small. They may also use what `marks` leaves.
    pub(crate) hosts: usize,
    /// The marks that can spill.
    pub(crate) marks: usize,
    pub(crate) queues: usize,
    pub(crate) rules: usize,
    /// A host with more marks is *large*: they are stored in slices, and it leaves memory only as the crawl closes. A
    /// sieve could not take them within the budget, and they would take too long to read each time that it is due.
    pub(crate) marks_of_a_small_host: usize,
}

impl Default for MemoryShares {
    fn default() -> Self {
        Self::of(DEFAULT_MEMORY)
    }
}

impl MemoryShares {
    pub(crate) fn of(bytes: usize) -> Self {
        let part = bytes / 15;
        Self {
            hosts: 6 * part,
            marks: 3 * part,
            queues: 5 * part,
            rules: part,
            marks_of_a_small_host: 1 << 16,
        }
    }

    /// A partition comes back once its inbox has more bytes, since all of them are acted on at once.
    pub(crate) fn full_inbox(self) -> u64 {
        (self.hosts as u64 / 12).min(16 << 20)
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
            Some((shortest, longest)) if shortest == longest => format!("{shortest:?}"),
            Some((shortest, longest)) => format!("{shortest:?}..{longest:?}"),
        };
        [
            ("revisit interval", revisit),
            ("limit of pages per host", limit(self.pages_per_host)),
            ("limit of pages per domain", limit(self.pages_per_domain)),
            ("limit of hosts per domain", limit(self.hosts_per_domain)),
        ]
    }
}

/// Everything that the builder sets. Its methods say what each means.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub(crate) politeness: Politeness,
    pub(crate) terms: Terms,
    /// The purposes are not those of the last run, so every robots.txt is read again.
    pub(crate) has_new_purposes: bool,
    pub(crate) max_wait: Duration,
    pub(crate) lease_time: Duration,
    pub(crate) max_tries: u8,
    pub(crate) revisit: Option<Schedule>,
    pub(crate) max_pages_per_host: Option<u32>,
    pub(crate) max_pages_per_domain: Option<u32>,
    pub(crate) max_hosts_per_domain: Option<u32>,
    pub(crate) max_in_flight: Option<u32>,
    pub(crate) max_queries_per_path: Option<u32>,
    pub(crate) avoids_traps: bool,
    pub(crate) holds_duplicates: bool,
    pub(crate) memory: MemoryShares,
    pub(crate) spill_file: Arc<SpillFile>,
    pub(crate) takeover: Duration,
    pub(crate) has_resolver: bool,
    /// These four change while the crawl runs.
    pub(crate) blocklist: Option<Arc<Blocklist>>,
    pub(crate) exclusion: Option<Exclusion>,
    pub(crate) sends_saved_notices: bool,
    pub(crate) follows_shorter_ways: bool,
    /// It adds, inspects and steers, but never leases.
    pub(crate) is_console: bool,
    /// Every part's invariants are checked after every step.
    #[cfg(test)]
    pub(crate) checks_invariants: bool,
}

impl Settings {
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

    pub(crate) fn blocks(&self, host: &str, path: &str) -> bool {
        self.blocklist.as_ref().is_some_and(|list| list.blocks(host, path))
    }

    /// Stands for the caller's exclusion and the blocklist together. `None` if there is neither.
    pub(crate) fn exclusion_version(&self) -> Option<u32> {
        let of_the_caller = self.exclusion.as_ref().map(|exclusion| exclusion.version);
        match &self.blocklist {
            // A rule that has not been given yet is not one that matches nothing.
            Some(list) => Some(of_the_caller.unwrap_or(u32::MAX) ^ list.version()),
            None => of_the_caller,
        }
    }

    pub(crate) fn limits(&self) -> Limits {
        Limits {
            revisit: self.revisit.map(|schedule| (schedule.shortest, schedule.longest)),
            pages_per_host: self.max_pages_per_host,
            pages_per_domain: self.max_pages_per_domain,
            hosts_per_domain: self.max_hosts_per_domain,
        }
    }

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
            max_wait: Duration::from_mins(15),
            lease_time: Duration::from_mins(5),
            max_tries: 4,
            revisit: None,
            max_pages_per_host: None,
            max_pages_per_domain: None,
            max_hosts_per_domain: None,
            max_in_flight: None,
            max_queries_per_path: None,
            avoids_traps: false,
            holds_duplicates: false,
            memory: MemoryShares::default(),
            spill_file: Arc::new(SpillFile::new(std::env::temp_dir())),
            takeover: Duration::from_secs(30),
            has_resolver: false,
            exclusion: None,
            blocklist: None,
            terms: Terms::default(),
            has_new_purposes: false,
            sends_saved_notices: false,
            follows_shorter_ways: false,
            is_console: false,
            #[cfg(test)]
            checks_invariants: false,
        }
    }
}
