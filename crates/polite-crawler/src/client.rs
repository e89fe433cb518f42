//! One request at a time to each origin, over a connection that is kept for the next. It follows no redirect.

pub(crate) mod addresses;
mod body;
mod connection;
pub(crate) mod decoding;
mod dialer;
mod dns;
pub(crate) mod exchange;
pub(crate) mod fault;
pub(crate) mod network;
mod pool;
mod proxy;
mod tcp;
mod tls;

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::atomic::AtomicBool;
use std::time::SystemTime;

use body::BodyReader;
use connection::Connection;
use dialer::{Dialer, YEAR};
use exchange::{Ending, Exchange};
use fault::Fault;
use http::header::{ACCEPT, ACCEPT_ENCODING, AUTHORIZATION};
use http::{HeaderMap, HeaderValue, Response};
use hyper::body::Incoming;
use network::Network;
use parking_lot::RwLock;
use percent_encoding::percent_decode_str;
use pool::Pool;
use tokio::time::{Instant, timeout_at};
use url::{Position, Url};

use crate::budget::Claim;
use crate::error::{Error, Result};

/// One request to make.
pub(crate) struct Get<'a> {
    pub(crate) url: &'a Url,
    pub(crate) headers: HeaderMap,
    /// The most bytes of its body to read.
    pub(crate) limit: usize,
    /// The URL's host may be a private address.
    pub(crate) is_exempt: bool,
    /// Holds the body's memory.
    pub(crate) claim: &'a mut Claim,
    /// Set whenever bytes come.
    pub(crate) has_progressed: &'a AtomicBool,
}

/// A request whose response has begun.
struct Answered {
    connection: Connection,
    response: Response<Incoming>,
    sent_at: SystemTime,
    deadline: Instant,
}

pub(crate) struct Client {
    network: Network,
    dialer: Dialer,
    pool: Pool,
    /// By origin.
    credentials: RwLock<HashMap<String, HeaderValue>>,
}

impl Client {
    pub(crate) fn new(network: Network, idle_connections: usize) -> Result<Self> {
        let (dialer, pool) = (Dialer::new(&network), Pool::new(idle_connections));
        let client = Self { network, dialer, pool, credentials: RwLock::default() };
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

    pub(crate) fn close_stale_connections(&self) {
        self.pool.close_stale();
    }

    pub(crate) async fn get(&self, get: Get<'_>) -> Result<Exchange, Fault> {
        let Get { url, mut headers, limit, is_exempt, claim, has_progressed } = get;
        headers.insert(ACCEPT, HeaderValue::from_static("*/*"));
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip, br, zstd"));
        let started = Instant::now();
        let Answered { connection, response, sent_at, deadline } =
            self.send(url, &headers, is_exempt).await?;
        let (response, body) = response.into_parts();
        let raw =
            BodyReader { limit, claim, has_progressed }.read(body, deadline, || self.too_slow()).await?;
        let address = connection.address();
        if raw.ending == Ending::Whole {
            self.pool.put(&url[..Position::BeforePath], connection);
        }
        Ok(Exchange {
            sent_at,
            took: started.elapsed().saturating_sub(raw.waited),
            request_headers: headers,
            address,
            response,
            raw_body: raw.bytes.into(),
            ending: raw.ending,
        })
    }

    fn too_slow(&self) -> String {
        format!("timed out: no whole response in {:?}", self.network.timeout)
    }

    /// Only a request that never left is sent again. Any other waits for its host's next turn.
    async fn send(&self, url: &Url, headers: &HeaderMap, is_exempt: bool) -> Result<Answered, Fault> {
        if let Some(kept) = self.pool.take(&url[..Position::BeforePath])
            && let Some(answered) = self.send_on(kept, url, headers).await?
        {
            return Ok(answered);
        }
        // Boxed, since its large state is not needed on a kept connection.
        let dialled = Box::pin(self.dialer.dial(url, is_exempt || self.network.allow_private)).await;
        if let Err(Fault::Ours(_)) = dialled {
            self.pool.close_all();
        }
        let answered = self.send_on(dialled?, url, headers).await?;
        answered.ok_or_else(|| Fault::Passing("the connection closed before the request was sent".into()))
    }

    /// `None` if the connection had closed and nothing was sent.
    async fn send_on(
        &self,
        mut connection: Connection,
        url: &Url,
        headers: &HeaderMap,
    ) -> Result<Option<Answered>, Fault> {
        let mut request = connection.request(url, headers.clone())?;
        if let Some(credentials) = self.credentials.read().get(&url[..Position::BeforePath]) {
            request.headers_mut().insert(AUTHORIZATION, credentials.clone());
        }
        let (sent_at, deadline) = (SystemTime::now(), Instant::now() + self.network.timeout.min(YEAR));
        let Ok(sent) = timeout_at(deadline, connection.send(request)).await else {
            return Err(self.dialer.timed_out(connection.peer(), self.too_slow()));
        };
        Ok(sent?.map(|response| Answered { connection, response, sent_at, deadline }))
    }
}
