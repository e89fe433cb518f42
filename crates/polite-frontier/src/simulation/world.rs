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
use crate::builder::Builder;
use crate::frontier::Frontier;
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
    /// Told of each request.
    pub(super) busy: Notify,
    pub(super) started: Instant,
    pub(super) builder: Builder,
    pub(super) records: Arc<Memory>,
    pub(super) database: Arc<Database>,
    pub(super) lives: Mutex<u64>,
}

impl World {
    pub(super) fn new(seed: u64, nodes: usize, sabotage: Option<Sabotage>) -> Arc<Self> {
        let (mut random, is_cluster) = (Rng::with_seed(seed), nodes > 1);
        let span = match random.u8(..10) {
            _ if is_cluster => Duration::from_mins(4),
            0 => 45 * DAY,
            1..4 => 14 * DAY,
            _ => 2 * DAY,
        };
        // Only with some hundreds of hosts do queues and rules leave memory.
        let hosts = if random.u16(..300) == 0 && span <= 2 * DAY { 250 } else { nodes * random.usize(2..7) };
        let terms = Terms {
            delay: Duration::from_millis([0, 0, 300, 1000][random.usize(..4)]),
            revisit_after: (random.u8(..6) == 0 && !is_cluster).then(|| span / 3),
            shared_address: (random.u8(..5) == 0 && !is_cluster).then_some(2),
            least_gap: (random.u8(..8) == 0 && !is_cluster).then_some(Duration::from_millis(500)),
            is_cluster,
            is_traced: std::env::var("SEEDS").is_ok_and(|seeds| seeds == seed.to_string()),
        };
        let mut builder = Frontier::builder("simbot")
            .delay(terms.delay)
            .slowdown(0.0)
            .lease_time(LEASE_TIME)
            .max_wait(Duration::MAX);
        builder = builder.queue_memory([0, 500, 4000, 1 << 20][random.usize(..4)]).rules_memory(0);
        if terms.shared_address.is_some() {
            builder = builder
                .max_per_address(2)
                .resolver(|_| sleep(Duration::from_millis(20)).map(|()| Some(IpAddr::from([192, 0, 2, 1]))));
        }
        builder.settings.politeness.max_rate = terms.least_gap.map(|gap| 1.0 / gap.as_secs_f64());
        builder.settings.checks_invariants = true;
        (builder.settings.revisit_after, builder.settings.takeover) = (terms.revisit_after, TAKEOVER);
        // A frozen process cannot hang up, so its requests must end by themselves before a takeover.
        let web =
            Web::new(&mut random, hosts, span, if is_cluster { TAKEOVER * 2 / 5 } else { LEASE_TIME * 2 });
        let checker = Arc::new(Mutex::new(Checker::new(terms)));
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
            busy: Notify::new(),
            started,
            builder,
            records: Arc::default(),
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
