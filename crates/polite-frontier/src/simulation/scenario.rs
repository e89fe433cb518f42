//! One run: a storm of crashes, restarts, freezes and clock jumps, then a calm in which all must come right.

use std::pin::pin;
use std::sync::Arc;
use std::task::ready;
use std::time::{Duration, UNIX_EPOCH};

use futures::FutureExt;
use futures::future::{join_all, pending, poll_fn};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::audit::audit;
use super::checker::Promise;
use super::crawler::Crawler;
use super::database::{EPOCH, Link};
use super::disk::Disk;
use super::world::{DAY, Sabotage, TAKEOVER, World};
use crate::api::builder::Builder;
use crate::api::frontier::Frontier;
use crate::clock::Wall;
use crate::driver::Backend;
use crate::driver::pending_links::PendingLinks;
use crate::error::{ErrorKind, Result};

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
        last.settings.hosts.limits.revisit = None;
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
                error.to_string() == "the power is off" || error.kind() == ErrorKind::Unavailable;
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
        let (frontier, driver) = builder.start_driver(backend, self.wall(), seed).await?;
        frontier.shared().lock().checks_invariants = true;
        if seed.is_multiple_of(3) {
            frontier.shared().lock().pending_links = PendingLinks::in_parts_of(1);
        }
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
            let operate =
                crawler.operate().then(|done| async { if done.is_ok() { pending().await } else { done } });
            tokio::select! {
                biased;
                fetched = crawler.fetch_until(stop) => fetched?,
                failed = operate => failed?,
                failed = self.jump_the_clock(&frontier) => failed?,
                failed = crawler.take_turns() => failed?,
            }
            // The request of a turn has been dropped just now.
            world.checker.lock().disconnect(life(), world.now());
            frontier.close().await.map(drop)
        };
        futures::join!(crawler.read_notices(frontier.notices()), work, driver).1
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
            let world = World::new(self.seed, self.nodes, self.sabotage);
            let machine = |_| {
                let skew = if world.is_cluster { world.some_time(400 * DAY) } else { Duration::ZERO };
                Machine {
                    world: world.clone(),
                    epoch: Arc::new(Mutex::new(EPOCH - skew)),
                    frozen_until: Mutex::new(Instant::now()),
                }
            };
            let machines: Vec<_> = (0..self.nodes).map(machine).collect();
            let limit = if world.is_cluster { DAY / 2 } else { 3000 * DAY };
            let ended = timeout(limit, join_all(machines.iter().map(Machine::weather_the_storm))).await;
            world.checker.lock().require(ended.is_ok(), Promise::NoWaste, || "the crawl never ends".into());
            if let Err(error) = audit(&world, machines[0].wall()).await {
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
