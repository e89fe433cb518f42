//! Sites whose rules change and whose servers fail.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

const FOLDERS: [&str; 4] = ["a", "b", "c", "d"];
/// Pages whose numbers differ by a multiple of this differ only in a session id.
pub(super) const SESSIONS_APART: usize = 100;

/// A page, or one step on the way to a robots.txt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Target {
    pub(super) origin: Origin,
    pub(super) path: Path,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Origin {
    pub(super) host: usize,
    pub(super) tls: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Path {
    Page(usize),
    Robots,
    /// Where the robots.txt of another origin has moved.
    Moved(Origin),
}

impl Target {
    pub(super) fn host_name(host: usize) -> String {
        format!("site{host}.com")
    }

    pub(super) fn url(self) -> String {
        let path = match self.path {
            Path::Page(number @ ..SESSIONS_APART) => format!("{}/{number}", FOLDERS[number % 4]),
            Path::Page(number) => {
                format!("{}/{}?sid={}", FOLDERS[number % 4], number % SESSIONS_APART, number / SESSIONS_APART)
            }
            Path::Robots => "robots.txt".into(),
            Path::Moved(of) => format!("moved-{}/{}", of.tls, of.host),
        };
        format!(
            "http{}://{}/{path}",
            if self.origin.tls { "s" } else { "" },
            Self::host_name(self.origin.host)
        )
    }

    pub(super) fn parse(url: &url::Url) -> Self {
        let host = url.host_str().unwrap().trim_matches(|c: char| !c.is_ascii_digit()).parse().unwrap();
        let session: usize = url.query().map_or(0, |query| query["sid=".len()..].parse().unwrap());
        let path = match url.path()[1..].split_once('/') {
            None => Path::Robots,
            Some((folder, number)) => match folder.strip_prefix("moved-") {
                Some(tls) => Path::Moved(Origin { host: number.parse().unwrap(), tls: tls == "true" }),
                None => Path::Page(number.parse::<usize>().unwrap() + session * SESSIONS_APART),
            },
        };
        Self { origin: Origin { host, tls: url.scheme() == "https" }, path }
    }

    /// The origin whose rules this request is for.
    pub(super) fn rules_of(self) -> Option<Origin> {
        match self.path {
            Path::Page(_) => None,
            Path::Robots => Some(self.origin),
            Path::Moved(origin) => Some(origin),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Policy {
    /// One bit for each closed folder.
    pub(super) closed: u8,
    pub(super) delay: Duration,
    pub(super) cleans_sessions: bool,
}

impl Policy {
    pub(super) fn allows(self, page: usize) -> bool {
        self.closed >> (page % 4) & 1 == 0
    }

    pub(super) fn file(self) -> String {
        let closed = (0..4)
            .filter(|&folder| !self.allows(folder))
            .map(|folder| format!("Disallow: /{}/\n", FOLDERS[folder]));
        let (delay, closed) = (self.delay.as_secs_f64(), closed.collect::<String>());
        let clean_param = if self.cleans_sessions { "Clean-param: sid" } else { "" };
        format!("User-agent: *\nCrawl-delay: {delay}\n{closed}{clean_param}")
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Answer {
    Page,
    Rules(Policy),
    NotFound,
    Redirect(Target),
    Error {
        status: u16,
        retry_after: Option<Duration>,
    },
    /// The connection failed, or the crawler hung up.
    Nothing,
    /// The crawler chose not to ask.
    Refused,
}

struct Site {
    /// Each from its time on.
    policies: Vec<(Duration, Policy)>,
    outages: Vec<(Range<Duration>, Answer)>,
    moved_to: Option<Origin>,
    /// Its robots.txt has moved to that origin's own, unless that has moved too.
    is_alias: bool,
    /// Out of 100 requests for a page.
    troubles: u8,
}

pub(super) struct Web {
    pub(super) hosts: usize,
    pages: usize,
    /// Some links have session ids, and some sites say that those mean nothing.
    pub(super) has_sessions: bool,
    sites: Vec<Site>,
    /// From this time on every server works.
    calm_from: Duration,
    slowest: Duration,
}

/// A time up to `longest`, as likely to be a thousandth of it as a tenth.
pub(super) fn some_time(random: &mut Rng, longest: Duration) -> Duration {
    Duration::from_millis(1 + (longest.as_millis() as f64 * 1e-4_f64.powf(random.f64())) as u64)
}

impl Web {
    pub(super) fn new(random: &mut Rng, hosts: usize, span: Duration, slowest: Duration) -> Self {
        let longest_delay = (span / 20).min(Duration::from_hours(40));
        let has_sessions = random.u8(..5) == 0;
        let site = |random: &mut Rng| {
            let policy = |random: &mut Rng| Policy {
                cleans_sessions: has_sessions && random.bool(),
                closed: random.u8(..16) & random.u8(..16),
                delay: if random.bool() {
                    some_time(random, longest_delay)
                } else {
                    Duration::from_secs(random.u64(..3))
                },
            };
            let mut policies: Vec<_> =
                (0..random.usize(..3)).map(|_| (span.mul_f64(random.f64()), policy(random))).collect();
            policies.push((Duration::ZERO, policy(random)));
            policies.sort_by_key(|&(from, _)| from);
            let outage = |random: &mut Rng| {
                let start = some_time(random, span) - Duration::from_millis(1);
                let length = if random.bool() { span.mul_f64(random.f64()) } else { some_time(random, span) };
                (
                    start..start + length,
                    [Self::error(random, span), Answer::Nothing, Answer::NotFound][random.usize(..3)],
                )
            };
            Site {
                policies,
                outages: (0..random.usize(..4).saturating_sub(1)).map(|_| outage(random)).collect(),
                moved_to: (random.u8(..5) == 0)
                    .then(|| Origin { host: random.usize(..hosts), tls: random.bool() }),
                is_alias: random.bool(),
                troubles: [0, 0, 10, 60][random.usize(..4)],
            }
        };
        let sites = (0..2 * hosts).map(|_| site(random)).collect();
        Self {
            hosts,
            has_sessions,
            pages: random.usize(4..if hosts > 20 { 8 } else { 40 }),
            sites,
            calm_from: span,
            slowest,
        }
    }

    fn error(random: &mut Rng, span: Duration) -> Answer {
        let retry_after = random.bool().then(|| Duration::from_secs(some_time(random, span / 10).as_secs()));
        Answer::Error { status: [408, 429, 500, 503][random.usize(..4)], retry_after }
    }

    pub(super) fn some_page(&self, random: &mut Rng) -> Target {
        let origin = Origin { host: random.usize(..self.hosts), tls: random.u8(..5) > 0 };
        let session = if self.has_sessions { random.usize(..3) } else { 0 };
        Target { origin, path: Path::Page(random.usize(..self.pages) + session * SESSIONS_APART) }
    }

    /// Always the same for one page.
    pub(super) fn links(&self, page: Target) -> Vec<Target> {
        let Path::Page(number) = page.path else { return Vec::new() };
        let mut random = Rng::with_seed((page.origin.host * 1000 + number) as u64);
        (0..random.usize(..3)).map(|_| self.some_page(&mut random)).collect()
    }

    fn site(&self, origin: Origin) -> &Site {
        &self.sites[2 * origin.host + usize::from(origin.tls)]
    }

    /// The answer, and how long it takes.
    pub(super) fn answer(&self, random: &mut Rng, target: Target, now: Duration) -> (Answer, Duration) {
        let origin = target.rules_of().unwrap_or(target.origin);
        let site = self.site(origin);
        let is_calm = now >= self.calm_from;
        let outage = site.outages.iter().find(|(during, _)| during.contains(&now) && !is_calm);
        let answer = match (target.path, site.moved_to, outage) {
            (Path::Page(_), ..) if is_calm || random.u8(..100) >= site.troubles => Answer::Page,
            (Path::Page(_), ..) if random.u8(..4) == 0 => Answer::Nothing,
            (Path::Page(_), ..) => Self::error(random, self.calm_from),
            (Path::Robots, Some(to), _) if site.is_alias && self.site(to).moved_to.is_none() => {
                Answer::Redirect(Target { origin: to, path: Path::Robots })
            }
            (Path::Robots, Some(to), _) => Answer::Redirect(Target { origin: to, path: Path::Moved(origin) }),
            (_, _, Some(&(_, answer))) => answer,
            _ => Answer::Rules(site.policies.iter().rfind(|(from, _)| *from <= now).unwrap().1),
        };
        (answer, some_time(random, self.slowest))
    }
}
