//! The account of one request.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use polite_frontier::{DelaySource, Lease, Pause};
use robots_policy::{Agent, Rules, Source};

use crate::fetch::exchange::Exchange;
use crate::fetch::fault::Fault;

/// Of a robots.txt, so many of the lines that bind us are told of, and so many bytes of each.
const MOST_RULES: usize = 200;
const LONGEST_RULE: usize = 200;

/// Who a crawler says that it is.
#[derive(Debug)]
#[non_exhaustive]
pub struct Identity {
    /// The name that robots.txt files know it by.
    pub agent: String,
    /// Its `User-Agent` header, unless a header of your own takes the place of that.
    pub user_agent: String,
    /// Where site owners can reach you.
    pub contact: Option<String>,
}

/// One request, whatever came of it. See [`Builder::on_request`](crate::Builder::on_request).
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RequestRecord {
    /// The URL, as it was sent.
    pub url: String,
    /// If it is for a robots.txt or a hop towards one, the URL of that file.
    pub robots_url: Option<String>,
    /// When it began, before any look-up or connection.
    pub start: SystemTime,
    /// When its body had come, or it was given up.
    pub end: SystemTime,
    /// The HTTP status, if an answer came.
    pub status: Option<u16>,
    /// Why none came, or why its body broke off.
    pub error: Option<String>,
    /// The bytes of its body, as they crossed the wire.
    pub bytes: u64,
    /// The rest that its host was owed before it.
    pub delay: Duration,
    /// Whose wish that was.
    pub delay_source: DelaySource,
    /// For a page, the delay that its robots.txt asks for.
    pub crawl_delay: Option<Duration>,
    /// The pause that its answer asked for.
    pub retry_after: Option<Duration>,
    /// The pauses that it has caused, or for an embargo prolonged or ended.
    pub pauses: Vec<Pause>,
    /// If it brought a robots.txt, the first 200 of the lines that bind the agent, and then how many more there are.
    pub rules: Option<Vec<String>>,
    /// Who sent it.
    pub identity: Arc<Identity>,
}

impl RequestRecord {
    /// As it stands if it never ends.
    pub(crate) fn begin(lease: &Lease, url: &url::Url, identity: Arc<Identity>) -> Self {
        let (start, (delay, delay_source)) = (SystemTime::now(), lease.delay());
        let (robots_url, crawl_delay) = match lease {
            Lease::Robots(robots) => (Some(robots.robots_url().to_string()), None),
            Lease::Page(page) => (None, page.rules().delay()),
        };
        Self {
            url: url.to_string(),
            robots_url,
            start,
            end: start,
            status: None,
            error: Some("it was abandoned as the run ended".into()),
            bytes: 0,
            delay,
            delay_source,
            crawl_delay,
            retry_after: None,
            pauses: Vec::new(),
            rules: None,
            identity,
        }
    }

    pub(crate) fn take_rules(&mut self, file: &[u8], agent: &Agent) {
        let (numbers, source) = (Rules::binding_lines(file, agent), Source::new(file));
        let lines = numbers.iter().take(MOST_RULES).filter_map(|&number| source.line(number));
        let mut rules: Vec<_> =
            lines.map(|line| line[..line.floor_char_boundary(LONGEST_RULE)].to_owned()).collect();
        if numbers.len() > MOST_RULES {
            rules.push(format!("# and {} more lines", numbers.len() - MOST_RULES));
        }
        self.rules = Some(rules);
    }

    pub(crate) fn take_in(&mut self, fetched: &Result<Exchange, Fault>) {
        self.end = SystemTime::now();
        let exchange = match fetched {
            Ok(exchange) => exchange,
            Err(fault) => return self.error = fault.reply().failure(),
        };
        self.status = Some(exchange.response.status.as_u16());
        self.error = exchange.ending.mishap().map(str::to_owned);
        self.bytes = exchange.received;
        self.retry_after = exchange.reply().asked_pause();
    }
}
