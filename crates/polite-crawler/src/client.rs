//! One request at a time to each origin, over a connection that is kept for the next. It follows no redirect.

mod addresses;
mod connection;
mod decoding;
mod pool;

use std::collections::HashMap;
use std::net::IpAddr;
use std::time::{Duration, SystemTime};

pub(crate) use addresses::{Override, names_a_private_address};
use bytes::Bytes;
use connection::{Connection, Dialer};
use http::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION};
use http::{HeaderMap, HeaderValue};
use http_body_util::BodyExt;
use parking_lot::RwLock;
use percent_encoding::percent_decode_str;
use polite_frontier::Reply;
use pool::Pool;
use tokio::time::{Instant, timeout, timeout_at};
use url::{Position, Url};

use crate::error::{Error, Result};

const YEAR: Duration = Duration::from_hours(365 * 24);

#[derive(Clone, Debug)]
pub(crate) struct Network {
    pub(crate) connect_timeout: Duration,
    pub(crate) timeout: Duration,
    pub(crate) contact: Option<String>,
    pub(crate) user_agent: Option<String>,
    pub(crate) overrides: Vec<Override>,
    pub(crate) allow_private: bool,
    pub(crate) uses_proxy: bool,
}

impl Default for Network {
    fn default() -> Self {
        let (connect_timeout, timeout) = (Duration::from_secs(10), Duration::from_secs(60));
        Self {
            connect_timeout,
            timeout,
            contact: None,
            user_agent: None,
            overrides: Vec::new(),
            allow_private: false,
            uses_proxy: true,
        }
    }
}

/// A request and its response, as they crossed the wire.
#[derive(Clone, Debug)]
pub(crate) struct Exchange {
    pub(crate) sent_at: SystemTime,
    /// Without credentials.
    pub(crate) request_headers: HeaderMap,
    /// Unknown behind a proxy.
    pub(crate) address: Option<IpAddr>,
    pub(crate) response: http::response::Parts,
    /// Still compressed.
    pub(crate) raw_body: Bytes,
    pub(crate) ending: Ending,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Ending {
    Whole,
    OverLimit,
    BrokeOff(String),
}

/// Why there is no response.
pub(crate) enum Fault {
    Passing(String),
    /// No request was sent, and none will be.
    Refused(String),
}

impl Fault {
    /// An error and its causes, on one line.
    fn of(error: &(dyn std::error::Error + 'static)) -> Self {
        Self::Passing(describe(error))
    }

    pub(crate) fn reply(&self) -> Reply {
        match self {
            Self::Passing(why) => Reply::failed(why),
            Self::Refused(why) => Reply::refused(why),
        }
    }
}

fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let mut causes: Vec<String> =
        std::iter::successors(Some(error), |error| error.source()).map(ToString::to_string).collect();
    causes.dedup();
    causes.join(": ")
}

impl Exchange {
    pub(crate) fn reply(&self, url: &Url) -> Reply {
        let reply = Reply::new(url, self.response.status, &self.response.headers);
        match &self.ending {
            Ending::BrokeOff(why) => reply.broke_off(why),
            Ending::Whole | Ending::OverLimit => reply,
        }
    }
}

pub(crate) struct Client {
    network: Network,
    dialer: Dialer,
    pub(crate) pool: Pool,
    /// By origin.
    credentials: RwLock<HashMap<String, HeaderValue>>,
}

impl Client {
    pub(crate) fn new(network: Network) -> Result<Self> {
        let client = Self {
            dialer: Dialer::new(&network),
            network,
            pool: Pool::default(),
            credentials: RwLock::default(),
        };
        client.user_agent("agent")?;
        Ok(client)
    }

    pub(crate) fn user_agent(&self, agent: &str) -> Result<HeaderValue> {
        let header = match (&self.network.user_agent, &self.network.contact) {
            (Some(header), _) => header.clone(),
            (None, Some(contact)) => {
                format!("{agent} (+{})", contact.replace('\\', r"\\").replace('(', r"\(").replace(')', r"\)"))
            }
            (None, None) => agent.to_owned(),
        };
        let value = HeaderValue::from_str(header.trim()).ok().filter(|value| !value.is_empty());
        value.ok_or_else(|| {
            Error::InvalidInput("the contact or user agent is empty or has a control character".into())
        })
    }

    pub(crate) fn remember_credentials(&self, url: &Url) {
        let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
        let encoded = data_encoding::BASE64.encode(&percent_decode_str(&pair).collect::<Vec<u8>>());
        if let (true, Ok(mut value)) = (pair != ":", HeaderValue::from_str(&format!("Basic {encoded}"))) {
            value.set_sensitive(true);
            self.credentials.write().insert(url.origin().ascii_serialization(), value);
        }
    }

    /// The address by which the frontier groups a host with others.
    pub(crate) async fn address_of(&self, host: &str) -> Option<IpAddr> {
        self.dialer.address_of(host).await
    }

    /// Fetches at most `limit` bytes of a body. `is_exempt` lets the URL's host be a private address.
    pub(crate) async fn get(
        &self,
        url: &Url,
        mut headers: HeaderMap,
        limit: usize,
        is_exempt: bool,
    ) -> Result<Exchange, Fault> {
        headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip, br, zstd"));
        let origin = &url[..Position::BeforePath];
        let mut kept = self.pool.take(origin);
        loop {
            let is_new = kept.is_none();
            let mut connection = match kept.take() {
                Some(connection) => connection,
                None => self.connect(url, is_exempt).await?,
            };
            let mut request = connection.request(url, headers.clone())?;
            request
                .headers_mut()
                .extend(self.credentials.read().get(origin).map(|value| (AUTHORIZATION, value.clone())));
            let (sent_at, deadline) = (SystemTime::now(), Instant::now() + self.network.timeout.min(YEAR));
            let too_slow = || format!("timed out: no whole response in {:?}", self.network.timeout);
            let sent = timeout_at(deadline, connection.send(request))
                .await
                .map_err(|_| Fault::Passing(too_slow()))?;
            let (response, mut body) = match sent? {
                Some(response) => response.into_parts(),
                // Only a request that never left is sent again. Any other waits for its host's next turn.
                None if !is_new => continue,
                None => {
                    return Err(Fault::Passing("the connection closed before the request was sent".into()));
                }
            };
            let mut raw_body = Vec::new();
            let read = timeout_at(deadline, read_body(&mut body, &mut raw_body, limit)).await;
            let ending = read.unwrap_or_else(|_| Ending::BrokeOff(too_slow()));
            let address = connection.address;
            if ending == Ending::Whole {
                self.pool.put(origin, connection);
            }
            return Ok(Exchange {
                sent_at,
                request_headers: headers,
                address,
                response,
                raw_body: raw_body.into(),
                ending,
            });
        }
    }

    async fn connect(&self, url: &Url, is_exempt: bool) -> Result<Connection, Fault> {
        let limit = self.network.connect_timeout;
        // Boxed, since its large state is not needed on a kept connection.
        let dialled =
            timeout(limit, Box::pin(self.dialer.dial(url, is_exempt || self.network.allow_private))).await;
        dialled.unwrap_or_else(|_| Err(Fault::Passing(format!("timed out: no connection in {limit:?}"))))
    }
}

async fn read_body(body: &mut hyper::body::Incoming, bytes: &mut Vec<u8>, limit: usize) -> Ending {
    bytes.reserve(hyper::body::Body::size_hint(body).lower().min(256 << 10) as usize);
    while let Some(frame) = body.frame().await {
        let data = match frame {
            Ok(frame) => frame.into_data().unwrap_or_default(),
            Err(error) => return Ending::BrokeOff(format!("the body broke off: {}", describe(&error))),
        };
        let room = limit - bytes.len();
        bytes.extend_from_slice(&data[..data.len().min(room)]);
        if data.len() > room {
            return Ending::OverLimit;
        }
    }
    Ending::Whole
}
