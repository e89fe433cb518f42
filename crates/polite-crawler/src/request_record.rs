//! The account of one request.

use std::time::{Duration, SystemTime};

use polite_frontier::{DelaySource, Lease};

use crate::client::exchange::{Ending, Exchange};
use crate::client::fault::Fault;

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
}

impl RequestRecord {
    /// As it stands if it never ends.
    pub(crate) fn begin(lease: &Lease) -> Self {
        let (start, (delay, delay_source)) = (SystemTime::now(), lease.delay());
        let (robots_url, crawl_delay) = match lease {
            Lease::Robots(robots) => (Some(robots.robots_url().to_string()), None),
            Lease::Page(page) => (None, page.rules().delay()),
        };
        Self {
            url: lease.url().to_string(),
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
        }
    }

    pub(crate) fn take_in(&mut self, fetched: &Result<Exchange, Fault>) {
        let exchange = match fetched {
            Ok(exchange) => exchange,
            Err(fault) => return self.error = fault.reply().failure(),
        };
        self.status = Some(exchange.response.status.as_u16());
        self.error = if let Ending::BrokeOff(why) = &exchange.ending { Some(why.clone()) } else { None };
        self.bytes = exchange.raw_body.len() as u64;
        self.retry_after = exchange.reply().asked_pause();
    }
}
