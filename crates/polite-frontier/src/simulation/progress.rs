//! Progress: healthy hosts in a crawl that is short of slots or of rate, among hosts that hang, fail and multiply.
//!
//! It judges by what the servers see. The bound that it holds a healthy host to depends on the number of healthy
//! domains, and not on how many others there are.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use fastrand::Rng;
use futures::{StreamExt, TryStreamExt};
use http::header::CACHE_CONTROL;
use http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::api::builder::Builder;
use crate::api::frontier::Frontier;
use crate::api::lease::Lease;
use crate::error::Result;
use crate::scheduler::reply::Reply;

const SLOWEST_ANSWER: Duration = Duration::from_secs(1);
const TIMEOUT: Duration = Duration::from_mins(1);
/// The run ends when each healthy host has had this many pages.
const PAGES_EACH: u32 = 4;
const FARM_HOSTS: u32 = 300;

/// How a host behaves. It is the first word of its name.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    Healthy,
    /// Answers nothing.
    Silent,
    /// Answers only for robots.txt.
    Stuck,
    /// Refuses connections.
    Dead,
    /// A subdomain of the farm, whose pages link to more subdomains. Some of them are stuck.
    Farm,
}

#[derive(Debug)]
struct World {
    healthy: u32,
    /// Of each other kind.
    others: u32,
    slots: Option<u32>,
    /// The time that the rate cap puts between requests.
    period: Duration,
    delay: Duration,
}

impl World {
    fn new(random: &mut Rng) -> Self {
        let period = Duration::from_millis([0, 0, 50, 1000, 50_000][random.usize(..5)]);
        Self {
            // With so many, one round takes longer than their robots.txt lasts.
            healthy: if period > TIMEOUT / 2 && random.bool() { 100 } else { random.u32(1..6) },
            others: random.u32(..60),
            slots: (period.is_zero() || random.bool()).then(|| random.u32(2..20)),
            period,
            delay: Duration::from_secs(random.u64(..3)),
        }
    }

    /// The longest that a healthy host may wait once its delay has passed.
    ///
    /// Each healthy domain ahead of it has a turn, and so does one other host before each of those. Any of these
    /// may be for a robots.txt, which a page follows at once. So may those of the moment before it joined the line.
    fn bound(&self) -> Duration {
        let healthy_domains = self.healthy + 1;
        let turns = 4 * healthy_domains + self.slots.unwrap_or(0);
        self.period.max(SLOWEST_ANSWER) * turns + 2 * self.delay
    }

    fn builder(&self, tells_its_slots: bool) -> Builder {
        // The farm shares its address with the first healthy host.
        let address = |name: String| async move {
            let (kind, number) = parse(&name);
            let [_, _, high, low] = number.to_be_bytes();
            Some(IpAddr::from(if kind == Kind::Farm { [10, 0, 0, 0] } else { [10, kind as u8, high, low] }))
        };
        let mut builder = Frontier::builder("simbot").delay(self.delay).slowdown(0.0).resolver(address);
        builder.settings.dispatch.max_in_flight = self.slots.filter(|_| tells_its_slots);
        builder.settings.hosts.politeness.max_rate =
            (!self.period.is_zero()).then(|| 1.0 / self.period.as_secs_f64());
        builder
    }

    fn seeds(&self, random: &mut Rng) -> Vec<String> {
        let of_kind = |kind, count| (0..count).map(move |number| url(kind, number, 0));
        let others = [Kind::Silent, Kind::Stuck, Kind::Dead, Kind::Farm]
            .into_iter()
            .flat_map(|kind| of_kind(kind, self.others));
        let mut seeds: Vec<_> = of_kind(Kind::Healthy, self.healthy).chain(others).collect();
        random.shuffle(&mut seeds);
        seeds
    }
}

fn url(kind: Kind, number: u32, page: u32) -> String {
    format!("http://{kind:?}-{number}.{}com/{page}", if kind == Kind::Farm { "farm." } else { "" })
}

fn parse(host: &str) -> (Kind, u32) {
    let (word, rest) = host.split_once('-').unwrap();
    let kinds = [Kind::Healthy, Kind::Silent, Kind::Stuck, Kind::Dead, Kind::Farm];
    let kind = kinds.into_iter().find(|kind| format!("{kind:?}").eq_ignore_ascii_case(word));
    (kind.unwrap(), rest.split('.').next().unwrap().parse().unwrap())
}

#[derive(Default)]
struct History {
    pages: u32,
    last_was_robots: bool,
    last_end: Option<Instant>,
}

struct Servers {
    world: World,
    random: Mutex<Rng>,
    healthy: Mutex<BTreeMap<u32, History>>,
    breaches: Mutex<Vec<String>>,
    is_over: Notify,
}

impl Servers {
    async fn fetch(&self, lease: Lease) -> Result<()> {
        let ((kind, number), is_robots) =
            (parse(lease.url().host_str().unwrap()), matches!(lease, Lease::Robots(_)));
        if kind == Kind::Healthy {
            self.judge(number, is_robots);
        }
        let hangs = kind == Kind::Silent
            || !is_robots && (kind == Kind::Stuck || kind == Kind::Farm && number % 3 == 0);
        let took = if hangs { TIMEOUT } else { SLOWEST_ANSWER.mul_f64(0.1 + 0.9 * self.random.lock().f64()) };
        sleep(took).await;
        let (headers, page) = (
            HeaderMap::from_iter([(CACHE_CONTROL, "max-age=3600".parse().unwrap())]),
            self.random.lock().u32(1..),
        );
        let (reply, links) = match kind {
            _ if hangs || kind == Kind::Dead => (Reply::failed("no answer"), Vec::new()),
            Kind::Farm => (
                Reply::new(lease.url(), StatusCode::OK, &headers),
                [1, 7].map(|it| url(kind, page / it % FARM_HOSTS, page)).into(),
            ),
            _ => (Reply::new(lease.url(), StatusCode::OK, &headers), vec![url(kind, number, page)]),
        };
        if kind == Kind::Healthy {
            self.healthy.lock().entry(number).or_default().last_end = Some(Instant::now());
        }
        match lease {
            Lease::Robots(lease) => lease.finish(reply).await,
            Lease::Page(lease) => lease.finish(reply, links).await,
        }
    }

    fn judge(&self, number: u32, is_robots: bool) {
        let (mut all, mut breaches) = (self.healthy.lock(), self.breaches.lock());
        let history = all.entry(number).or_default();
        if is_robots && history.last_was_robots {
            breaches.push(format!("host {number} had its robots.txt fetched twice with no page between"));
        }
        let waited =
            history.last_end.map_or(Duration::ZERO, |end| end.elapsed().saturating_sub(self.world.delay));
        if history.pages > 0 && waited > self.world.bound() {
            breaches.push(format!(
                "host {number} waited {waited:?}, over {:?}, in {:?}",
                self.world.bound(),
                self.world
            ));
        }
        history.last_was_robots = is_robots;
        history.pages += u32::from(!is_robots);
        let served = all.values().filter(|history| history.pages >= PAGES_EACH).count();
        if served == self.world.healthy as usize || !breaches.is_empty() {
            self.is_over.notify_one();
        }
    }
}

/// Returns the breaches. Unless it `tells_its_slots`, the crawler keeps to them without the frontier's knowing.
pub(super) fn run(seed: u64, tells_its_slots: bool) -> Vec<String> {
    let mut random = Rng::with_seed(seed);
    let world = World::new(&mut random);
    let (seeds, builder) = (world.seeds(&mut random), world.builder(tells_its_slots));
    // Until a host has answered, it shares its turns with all who have not.
    let limit = (TIMEOUT + world.period * 4) * (seeds.len() as u32 * 4) + world.bound() * (2 * PAGES_EACH);
    let at_once = world.slots.filter(|_| !tells_its_slots).map(|slots| slots as usize);
    let (healthy, breaches, is_over) = Default::default();
    let servers = Servers { world, random: Mutex::new(random), healthy, breaches, is_over };
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    runtime.block_on(async {
        let frontier = builder.in_memory().await.unwrap();
        frontier.shared().lock().checks_invariants = true;
        frontier.add(seeds).await.unwrap();
        let leases = frontier.leases().take_until(servers.is_over.notified());
        match timeout(limit, leases.try_for_each_concurrent(at_once, |lease| servers.fetch(lease))).await {
            Ok(crawled) => crawled.unwrap(),
            Err(_) => servers.breaches.lock().push(format!("some host is not served in {:?}", servers.world)),
        }
    });
    servers.breaches.lock().clone()
}
