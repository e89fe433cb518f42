//! One run: a storm of crashes, restarts, freezes and clock jumps, then a calm in which all must come right.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::task::ready;
use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;
use futures::FutureExt;
use futures::future::{join_all, pending, poll_fn};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::checker::{Checker, Promise, Terms};
use super::crawler::Crawler;
use super::database::{Database, Link};
use super::disk::Disk;
use super::web::{Path, Target, Web, some_time};
use crate::clock::Wall;
use crate::driver::{self, Backend};
use crate::error::Result;
use crate::store::Memory;
use crate::{Builder, Frontier, UrlState};

pub(super) const EPOCH: Duration = Duration::from_secs(1_800_000_000);
pub(super) const LEASE_TIME: Duration = Duration::from_secs(30);
const TAKEOVER: Duration = Duration::from_secs(10);
const DAY: Duration = Duration::from_hours(24);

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

pub(super) struct Scenario {
    pub(super) seed: u64,
    pub(super) nodes: usize,
    pub(super) sabotage: Option<Sabotage>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Tally {
    pub(super) requests: u64,
    pub(super) deaths: usize,
    pub(super) days: f64,
    pub(super) broken: Vec<(Promise, String)>,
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
    started: Instant,
    builder: Builder,
    records: Arc<Memory>,
    database: Arc<Database>,
    lives: Mutex<u64>,
}

impl World {
    fn new(scenario: &Scenario) -> Arc<Self> {
        let (mut random, is_cluster) = (Rng::with_seed(scenario.seed), scenario.nodes > 1);
        let span = match random.u8(..10) {
            _ if is_cluster => Duration::from_mins(4),
            0 => 45 * DAY,
            1..4 => 14 * DAY,
            _ => 2 * DAY,
        };
        // Only with some hundreds of hosts do queues and rules leave memory.
        let hosts =
            if random.u16(..300) == 0 && span <= 2 * DAY { 250 } else { scenario.nodes * random.usize(2..7) };
        let terms = Terms {
            delay: Duration::from_millis([0, 0, 300, 1000][random.usize(..4)]),
            revisit_after: (random.u8(..6) == 0 && !is_cluster).then(|| span / 3),
            shared_address: (random.u8(..5) == 0 && !is_cluster).then_some(2),
            least_gap: (random.u8(..8) == 0 && !is_cluster).then_some(Duration::from_millis(500)),
            is_cluster,
            is_traced: std::env::var("SEEDS").is_ok_and(|seeds| seeds == scenario.seed.to_string()),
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
        builder.settings.conduct.max_rate = terms.least_gap.map(|gap| 1.0 / gap.as_secs_f64());
        (builder.settings.revisit_after, builder.settings.takeover) = (terms.revisit_after, TAKEOVER);
        // A frozen process cannot hang up, so its requests must end by themselves before a takeover.
        let web =
            Web::new(&mut random, hosts, span, if is_cluster { TAKEOVER * 2 / 5 } else { LEASE_TIME * 2 });
        let checker = Arc::new(Mutex::new(Checker::new(terms)));
        let witness = checker.clone();
        let database = Database::new(Arc::new(move |node| witness.lock().bury(node)));
        let (random, sabotage, started) = (Mutex::new(random), scenario.sabotage, Instant::now());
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

    fn part_of(&self, time: Duration) -> Duration {
        Duration::from_millis(self.random.lock().u64(..=time.as_millis() as u64))
    }

    fn some_time(&self, longest: Duration) -> Duration {
        some_time(&mut self.random.lock(), longest)
    }
}

/// One machine, whose process is started again and again.
struct Machine {
    world: Arc<World>,
    /// What its wall clock read when the run began.
    epoch: Arc<Mutex<Duration>>,
    frozen_until: Mutex<Instant>,
}

/// How a process ends.
#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Crash,
    Stop,
    /// It crawls until nothing is left.
    Finish,
}

impl Machine {
    fn wall(&self) -> Wall {
        let (epoch, started) = (self.epoch.clone(), self.world.started);
        Arc::new(move || UNIX_EPOCH + *epoch.lock() + started.elapsed())
    }

    fn set_clock_back(&self) {
        let jump = Duration::from_secs(10) + self.world.some_time(10 * DAY);
        *self.epoch.lock() -= jump;
        self.world.checker.lock().trace(format_args!("the wall clock goes back {jump:?}"));
        self.world.checker.lock().lost_time += jump;
    }

    async fn weather_the_storm(&self) {
        let world = &*self.world;
        while world.is_stormy() {
            let ending = if world.chance(3) { Ending::Stop } else { Ending::Crash };
            let time = if world.chance(2) { world.part_of(world.span) } else { world.some_time(world.span) };
            self.live(ending, Instant::now() + time.min(world.span - world.now()), world.builder.clone())
                .await;
            if world.chance(8) {
                self.set_clock_back();
            }
            sleep(world.some_time(if world.chance(2) { Duration::from_secs(2) } else { world.span / 4 }))
                .await;
        }
        let mut last = world.builder.clone();
        last.settings.revisit_after = None;
        self.live(Ending::Finish, Instant::now(), last).await;
    }

    async fn live(&self, ending: Ending, until: Instant, builder: Builder) {
        let world = &*self.world;
        let link = Link::new(&world.database, world.some_time(Duration::from_millis(20)));
        let number = *world.lives.lock() + 1;
        *world.lives.lock() = number;
        let life = || if world.is_cluster { *link.node.lock() } else { number };
        let mut process = Box::pin(self.process(ending, until, builder, (&link, &life)));
        let mut thaw = pin!(sleep(Duration::ZERO));
        let unless_frozen = poll_fn(|cx| {
            if Instant::now() < *self.frozen_until.lock() {
                thaw.as_mut().reset(*self.frozen_until.lock());
                ready!(thaw.as_mut().poll(cx));
            }
            process.as_mut().poll(cx)
        });
        let crash = async {
            match ending {
                Ending::Crash => sleep_until(until).await,
                _ => pending().await,
            }
            // Most moments are idle ones, at which a crash would show little.
            let _ = timeout(world.span / 20, world.busy.notified()).await;
            sleep(world.some_time(Duration::from_secs(3))).await;
        };
        let outcome = tokio::select! {
            biased;
            () = crash => None,
            outcome = unless_frozen => Some(outcome),
            () = self.meddle(&link) => None,
        };
        drop(process);
        let mut checker = world.checker.lock();
        checker.disconnect(life(), world.now());
        if !matches!(outcome, Some(Ok(()))) {
            checker.bury(life());
        }
        if let Some(Err(error)) = outcome {
            let is_planted =
                error.to_string() == "the disk is full" || error.kind() == crate::ErrorKind::Unavailable;
            checker
                .require(is_planted && ending != Ending::Finish, Promise::NothingLost, || error.to_string());
        }
    }

    /// Freezes a node, and cuts its connection.
    async fn meddle(&self, link: &Link) {
        let world = &*self.world;
        while world.is_cluster && world.is_stormy() {
            sleep(world.part_of(Duration::from_mins(1))).await;
            let until = Instant::now() + world.part_of(world.part_of(3 * TAKEOVER));
            if world.now() + 3 * TAKEOVER < world.span {
                *if world.chance(2) { self.frozen_until.lock() } else { link.cut_until.lock() } = until;
            }
        }
        pending().await
    }

    async fn process(
        &self,
        ending: Ending,
        until: Instant,
        builder: Builder,
        (link, life): (&Arc<Link>, &(dyn Fn() -> u64 + Sync)),
    ) -> Result<()> {
        let world = &*self.world;
        let backend = match world.is_cluster {
            true => Backend::Cluster(link.clone()),
            false => Backend::Alone(Arc::new(Disk::new(self.world.clone(), world.records.clone()))),
        };
        let seed = world.random.lock().u64(..);
        let (frontier, driver) = driver::start(builder, backend, self.wall(), seed).await?;
        let crawler = Crawler { world, frontier: &frontier, life, wall: self.wall() };
        let work = async {
            frontier.shared().started().await?;
            if ending == Ending::Finish {
                frontier.seal();
                crawler.fetch_until(pending::<()>()).await?;
                return frontier.close().await.map(drop);
            }
            let stop =
                async { if ending == Ending::Stop { sleep_until(until).await } else { pending().await } };
            tokio::select! {
                biased;
                fetched = crawler.fetch_until(stop) => fetched?,
                failed = crawler.operate().then(|done| async { if done.is_ok() { pending().await } else { done } }) => failed?,
                failed = self.jump_the_clock(&frontier) => failed?,
            }
            frontier.close().await.map(drop)
        };
        futures::join!(work, driver).0
    }

    /// A jump forward that a crash follows at once looks like time passing, to any program. So the
    /// process is given the moment that it needs to notice.
    async fn jump_the_clock(&self, frontier: &Frontier) -> Result<()> {
        let world = &*self.world;
        loop {
            sleep(world.part_of(world.span / 2)).await;
            if world.chance(2) {
                self.set_clock_back();
                continue;
            }
            let mut jump = Jump(self, Duration::from_secs(10) + world.some_time(10 * DAY));
            *self.epoch.lock() += jump.1;
            world.checker.lock().trace(format_args!("the wall clock goes forward {:?}", jump.1));
            frontier.add([""; 0]).await?;
            jump.1 = Duration::ZERO;
        }
    }
}

/// Takes back a jump that the process did not live to save.
struct Jump<'a>(&'a Machine, Duration);

impl Drop for Jump<'_> {
    fn drop(&mut self) {
        *self.0.epoch.lock() -= self.1;
        self.0.world.checker.lock().lost_time += self.1;
    }
}

impl Scenario {
    pub(super) fn run(&self) -> Tally {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(tokio::task::unconstrained(async {
            let world = World::new(self);
            let machine = |_| {
                let skew = if world.is_cluster { world.some_time(400 * DAY) } else { Duration::ZERO };
                Machine {
                    world: world.clone(),
                    epoch: Arc::new(Mutex::new(EPOCH - skew)),
                    frozen_until: Mutex::new(Instant::now()),
                }
            };
            let machines: Vec<_> = (0..self.nodes).map(machine).collect();
            let patience = if world.is_cluster { DAY / 2 } else { 3000 * DAY };
            let ended = timeout(patience, join_all(machines.iter().map(Machine::weather_the_storm))).await;
            world.checker.lock().require(ended.is_ok(), Promise::NoWaste, || "the crawl never ends".into());
            if let Err(error) = audit(&machines[0]).await {
                world.checker.lock().broken.push((Promise::NothingLost, error.to_string()));
            }
            let checker = world.checker.lock();
            let days = world.now().div_duration_f64(DAY);
            Tally {
                requests: checker.requests,
                deaths: checker.dead.len(),
                days,
                broken: checker.broken.clone(),
            }
        }))
    }
}

/// Every acknowledged URL must have a fate that the servers' side bears out.
async fn audit(machine: &Machine) -> Result<()> {
    let world = &*machine.world;
    let backend = match world.is_cluster {
        true => Backend::Cluster(Link::new(&world.database, Duration::ZERO)),
        false => Backend::Alone(world.records.clone()),
    };
    let (console, driver) = driver::start(Frontier::console(), backend, machine.wall(), 0).await?;
    tokio::spawn(driver);
    let known: Vec<Target> = world.checker.lock().pages.keys().copied().collect();
    let mut fates = BTreeMap::new();
    for &target in &known {
        fates.insert(target, console.explain(&target.url()).await?);
    }
    let survey = console.survey().await?;
    let checker = &mut *world.checker.lock();
    let mut owed: BTreeSet<Target> =
        known.iter().copied().filter(|target| checker.pages[target].is_promised).collect();
    // A page's outcome and its links are saved together or not at all.
    owed.extend(
        known
            .iter()
            .filter(|&target| fates[target].state == UrlState::Done)
            .flat_map(|&page| world.web.links(page)),
    );
    for target in owed {
        let (Path::Page(number), fate) = (target.path, &fates[&target]) else { continue };
        let is_borne_out = match fate.state {
            UrlState::Done => checker.pages[&target].was_answered && fate.status == Some(200),
            UrlState::Denied => checker.may_deny(target.origin, number),
            UrlState::Failed => checker.may_fail(target),
            // An operator's pause is reported in place of an embargo, so the origin is asked too.
            UrlState::Queued => {
                fate.host.as_ref().is_some_and(|host| host.hold == Some(crate::Hold::Embargo))
                    || fate.origin.as_ref().is_some_and(|it| {
                        matches!(
                            it.robots,
                            crate::RobotsState::Embargoed(_) | crate::RobotsState::Unreachable
                        )
                    })
            }
            _ => checker.was_forgotten(target.origin.host),
        };
        checker.require(is_borne_out, Promise::NothingLost, || {
            format!("{} is {}: {:?}", fate.url, fate.state, fate.host)
        });
    }
    let count = |state| fates.values().filter(|fate| fate.state == state).count() as u64;
    let (counted, urls) = (
        [UrlState::Queued, UrlState::Done, UrlState::Denied, UrlState::Failed].map(count),
        survey.stats.urls,
    );
    let agrees = counted == [urls.queued, urls.done, urls.denied, urls.failed];
    checker.require(agrees, Promise::NothingLost, || {
        format!("the fates are {counted:?}, and the figures {urls:?}")
    });
    Ok(())
}
