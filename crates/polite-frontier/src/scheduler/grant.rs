//! What the scheduler hands out with a lease.

use std::sync::Arc;
use std::time::Duration;

use robots_policy::Rules;

use super::dispatch::leases::LeaseId;
use super::host::barren;
use super::host::state::Host;
use super::reply::is_of_the_page;
use super::report::DelaySource;
use crate::format::current::Entry;
use crate::scheduler::host::settings::HostSettings;

/// What has come of one poll for a lease.
pub(crate) enum Served {
    Grant(Grant),
    /// There is more to do, once other tasks have had a turn.
    Yield,
    /// No host can go on until some time or event.
    Nobody,
}

pub(crate) struct Grant {
    pub(crate) lease: LeaseId,
    pub(crate) url: String,
    pub(crate) target: Target,
    /// The rest that its host was owed before it.
    pub(crate) delay: (Duration, DelaySource),
}

pub(crate) enum Target {
    /// A robots.txt or a hop towards one, with the URL of each robots.txt that it is a request for.
    Robots(Vec<String>),
    Page(PageGrant),
}

#[derive(Debug, Default)]
pub(crate) struct PageGrant {
    pub(crate) rules: Arc<Rules>,
    pub(crate) priority: i8,
    pub(crate) depth: u32,
    pub(crate) hops: u8,
    pub(crate) tries: u8,
    pub(crate) is_last_try: bool,
    /// The status of the last failed try that had one, or 0.
    pub(crate) last_status: u16,
    pub(crate) is_tracked: bool,
    pub(crate) etag: String,
    pub(crate) last_modified: String,
    pub(crate) data: Vec<u8>,
    pub(crate) memo: Vec<u8>,
    /// The redirects that led to it.
    pub(crate) chain: Vec<u8>,
    /// It has been fetched before.
    pub(crate) is_revisit: bool,
    pub(crate) wants_digest: bool,
    pub(crate) is_turn: bool,
}

impl PageGrant {
    /// For a turn, which has no entry and is never tried again.
    pub(crate) fn of_turn(rules: Arc<Rules>) -> Self {
        Self { rules, is_last_try: true, is_turn: true, ..Self::default() }
    }

    pub(super) fn new(host: &Host, entry: &Entry<'_>, rules: Arc<Rules>, settings: &HostSettings) -> Self {
        // A state of an earlier release may hold the validators of an error page.
        let has_the_page = entry.tries > 0 || is_of_the_page(entry.status);
        let validator = |text: &str| if has_the_page { text.to_owned() } else { String::new() };
        Self {
            rules,
            priority: entry.priority,
            depth: entry.depth,
            hops: entry.hops,
            tries: entry.tries,
            is_last_try: entry.tries.saturating_add(1) >= settings.max_tries,
            last_status: if entry.tries > 0 { entry.status } else { 0 },
            is_tracked: entry.is_tracked,
            etag: validator(entry.etag),
            last_modified: validator(entry.last_modified),
            data: entry.data.to_vec(),
            memo: entry.memo.to_vec(),
            chain: entry.redirected.unwrap_or_default().chain.to_vec(),
            is_revisit: entry.is_counted,
            wants_digest: settings.avoids_traps && barren::wants_digest(host, entry),
            is_turn: false,
        }
    }
}
