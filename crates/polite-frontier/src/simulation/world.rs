//! What one seed makes: a web, the settings of a crawl, and the checker that watches them.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

use super::checker::{Checker, Terms};
use super::database::Database;
use super::web::{Web, some_time};
use crate::api::builder::Builder;
use crate::api::frontier::Frontier;
use crate::format::current::Schedule;
use crate::store::log::simulated::SimulatedFiles;
use crate::store::memory::Memory;

pub(super) const LEASE_TIME: Duration = Duration::from_secs(30);
pub(super) const TAKEOVER: Duration = Duration::from_secs(10);
pub(super) const DAY: Duration = Duration::from_hours(24);

/// A fault put between the frontier and the world, which breaks one promise.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sabotage {
    HideDisallows,
    HideCrawlDelay,
    ReadOutageAsNoRules,
    HideOverload,
    HideOverloadOfHops,
    ForgeCleanStop,
    AcknowledgeEarly,
    FetchOneAtATime,
}

pub(super) struct World {
    pub(super) random: Mutex<Rng>,
    pub(super) web: Web,
    pub(super) checker: Arc<Mutex<Checker>>,
    pub(super) sabotage: Option<Sabotage>,
    /// How long the storm lasts.
    pub(super) span: Duration,
    pub(super) is_cluster: bool,
    /// Its crawlers also ask for turns, and settle some pages late.
    pub(super) takes_turns: bool,
    /// Told of each request.
    pub(super) busy: Notify,
    pub(super) started: Instant,
    pub(super) builder: Builder,
    /// The records in `files`, as an index would give them.
    pub(super) records: Arc<Memory>,
    pub(super) files: SimulatedFiles,
    pub(super) database: Arc<Database>,
    pub(super) lives: Mutex<u64>,
}

fn builder(terms: Terms) -> Builder {
    let mut builder = Frontier::builder("simbot").delay(terms.delay).slowdown(0.0).rules_memory(0);
    builder = builder.lease_time(LEASE_TIME).max_wait(Duration::MAX);
    if let Some(requests) = terms.shared_address {
        let one_address = |_| sleep(Duration::from_millis(20)).map(|()| Some(IpAddr::from([192, 0, 2, 1])));
        builder = builder.max_per_address(requests as u32).resolver(one_address);
    }
    let settings = &mut builder.settings;
    settings.hosts.politeness.max_rate = terms.least_gap.map(|gap| 1.0 / gap.as_secs_f64());
    settings.dispatch.max_in_flight = terms.slots.map(|slots| slots as u32);
    // Half of the worlds that revisit learn their intervals.
    let stretch = if terms.delay.is_zero() { 1 } else { 8 };
    settings.hosts.limits.revisit =
        terms.revisit_after.map(|shortest| Schedule { shortest, longest: shortest * stretch });
    builder.driver.takeover = TAKEOVER;
    builder
}

impl World {
    pub(super) fn new(seed: u64, nodes: usize, sabotage: Option<Sabotage>) -> Arc<Self> {
        let (mut random, is_cluster) = (Rng::with_seed(seed), nodes > 1);
        // Only with some hundreds of hosts do queues and rules leave memory.
        let is_large = seed % 300 == 299 && !is_cluster;
        let span = match random.u8(..10) {
            _ if is_cluster => Duration::from_mins(4),
            0 if !is_large => 45 * DAY,
            1..4 if !is_large => 14 * DAY,
            _ => 2 * DAY,
        };
        let hosts = if is_large { 250 } else { nodes * random.usize(2..7) };
        let mut sometimes = |one_in| random.u8(..one_in) == 0 && !is_cluster;
        let terms = Terms {
            revisit_after: sometimes(6).then(|| span / 3),
            shared_address: sometimes(5).then_some(2),
            least_gap: sometimes(8).then_some(Duration::from_millis(500)),
            slots: sometimes(5).then(|| random.usize(1..5)),
            page_limit: (random.u8(..6) == 0).then(|| random.u32(1..12)),
            delay: Duration::from_millis([0, 0, 300, 1000][random.usize(..4)]),
            is_cluster,
            is_traced: std::env::var("SEEDS").is_ok_and(|seeds| seeds == seed.to_string()),
        };
        let queue_memory = if is_large { 0 } else { [0, 500, 4000, 1 << 20][random.usize(..4)] };
        let mut builder = builder(terms).queue_memory(queue_memory);
        // In half of the worlds, hosts and marks leave memory too. A few hosts fit, or none.
        if seed % 2 == 1 {
            let shares = &mut builder.settings.budget;
            (shares.hosts, shares.marks) = (seed as usize / 2 % 4 * hosts * 400, seed as usize % 3 * 200);
        }
        // In two worlds out of five, hosts soon count as large, so their marks are read a slice at a time.
        if seed % 5 < 2 {
            builder.settings.budget.marks_of_a_small_host = seed as usize % 7;
        }
        // Each host is a domain of its own, so the two limits must act alike.
        let settings = &mut builder.settings;
        *(if random.bool() {
            &mut settings.hosts.limits.pages_per_host
        } else {
            &mut settings.hosts.limits.pages_per_domain
        }) = terms.page_limit;
        // A frozen process cannot hang up, so its requests must end by themselves before a takeover.
        let web =
            Web::new(&mut random, hosts, span, if is_cluster { TAKEOVER * 2 / 5 } else { LEASE_TIME * 2 });
        let checker = Arc::new(Mutex::new(Checker::new(terms, web.has_sessions)));
        let told = checker.clone();
        let database = Database::new(Arc::new(move |node| told.lock().bury(node)));
        let (random, started) = (Mutex::new(random), Instant::now());
        Arc::new(Self {
            random,
            web,
            checker,
            sabotage,
            span,
            is_cluster,
            takes_turns: seed % 5 >= 3,
            busy: Notify::new(),
            started,
            builder,
            records: Arc::default(),
            files: SimulatedFiles::with_a_log(),
            database,
            lives: Mutex::new(0),
        })
    }

    pub(super) fn now(&self) -> Duration {
        self.started.elapsed()
    }

    pub(super) fn is_stormy(&self) -> bool {
        self.now() < self.span
    }

    pub(super) fn chance(&self, one_in: u32) -> bool {
        self.random.lock().u32(..one_in) == 0
    }

    pub(super) fn part_of(&self, time: Duration) -> Duration {
        Duration::from_millis(self.random.lock().u64(..=time.as_millis() as u64))
    }

    pub(super) fn some_time(&self, longest: Duration) -> Duration {
        some_time(&mut self.random.lock(), longest)
    }
}
