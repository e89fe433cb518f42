//! One request at a time to each origin, over a connection that is kept for the next. It follows no redirect.

pub(crate) mod addresses;
mod arriving;
mod body;
pub(crate) mod budget;
mod connection;
mod cookie_date;
mod cookie_file;
pub(crate) mod cookies;
pub(crate) mod decoding;
pub(crate) mod dialer;
mod dns;
pub(crate) mod domain;
pub(crate) mod download;
pub(crate) mod exchange;
pub(crate) mod fault;
pub(crate) mod gunzip;
pub(crate) mod limit;
mod name_server;
pub(crate) mod network;
pub(crate) mod partial;
mod pool;
pub(crate) mod private_headers;
mod proxy;
mod proxy_variables;
mod raw_body;
pub(crate) mod relaying;
pub(crate) mod secret;
mod site_headers;
pub(crate) mod spool;
mod tcp;
mod tls;

use std::net::IpAddr;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, SystemTime};

use arriving::{Arriving, too_slow};
use body::BodyReader;
use connection::{Connection, Unanswered};
use cookies::Cookies;
use dialer::{Dialer, Guard, YEAR};
use download::{Destination, DiskPlan};
use exchange::{Ending, Exchange};
use fault::{Fault, describe};
use http::Method;
use http::header::{COOKIE, SET_COOKIE};
use http::header::{IF_MODIFIED_SINCE, IF_NONE_MATCH};
use http::{HeaderMap, HeaderValue, Response, Version};
use hyper::body::Incoming;
use limit::Limit;
use network::Network;
use pool::Pool;
use private_headers::{PrivateHeaders, RESERVED};
use raw_body::Progress;
use secret::Secret;
use site_headers::SiteHeaders;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use tokio::time::{Instant, timeout_at};
use url::{Position, Url};

use crate::error::{Error, Result};
use crate::fetch::budget::Claim;

/// A kept connection that ends later than this after a request did not cross it on the way.
const LONGEST_CROSSING: Duration = Duration::from_secs(5);
/// Nothing depends on a redirect's body, so it is not waited for any longer.
const FOR_A_REDIRECTS_BODY: Duration = Duration::from_secs(2);

/// One request to make.
pub(crate) struct Get<'a> {
    pub(crate) url: &'a Url,
    pub(crate) headers: HeaderMap,
    /// The caller's own, which go in place of any others with their names, and are not recorded.
    pub(crate) own_headers: HeaderMap,
    pub(crate) limit: Limit,
    pub(crate) guard: Guard,
    pub(crate) disk: Option<DiskPlan>,
    pub(crate) destination: &'a (dyn Fn(&http::response::Parts) -> Destination + Sync),
    /// Holds the body's memory.
    pub(crate) claim: &'a mut Claim,
    /// Set whenever bytes come.
    pub(crate) has_progressed: &'a AtomicBool,
}

/// A request as it is sent.
struct Outgoing<'a> {
    url: &'a Url,
    method: Method,
    /// Those that are recorded, and those that are not.
    headers: [&'a HeaderMap; 2],
    body: Option<Incoming>,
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
    private_headers: PrivateHeaders,
    site_headers: SiteHeaders,
    cookies: Option<Cookies>,
    /// The bytes of all bodies so far.
    received: AtomicU64,
}

fn origin(url: &Url) -> &str {
    &url[..Position::BeforePath]
}

impl Client {
    pub(crate) fn new(network: Network, idle_connections: usize) -> Result<Self> {
        let given_cookies = network.cookie_file.as_deref().map(cookie_file::read).transpose()?;
        let client = Self {
            dialer: Dialer::new(&network),
            pool: Pool::new(idle_connections),
            private_headers: PrivateHeaders::new(&network.headers, &network.header_hosts)?,
            site_headers: SiteHeaders::new(&network.site_headers)?,
            received: AtomicU64::new(0),
            cookies: network.keeps_cookies.then(|| Cookies::new(given_cookies.unwrap_or_default())),
            network,
        };
        client.user_agent("agent")?;
        Ok(client)
    }

    /// Fails if requests would not go the way that the user has said. Inspecting a crawl needs no such check.
    pub(crate) fn check_before_fetching(&self) -> Result<()> {
        if self.private_headers.have_nowhere_to_go() {
            tracing::warn!(
                "the headers go to no site: give a seed on the command line, or --header-for HOST"
            );
        }
        self.dialer.proxies().check()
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

    pub(crate) fn contact(&self) -> Option<&str> {
        self.network.contact.as_deref()
    }

    /// Sends the user's headers, and each seed's credentials, to the seeds' origins.
    pub(crate) fn trust_origins(&self, seeds: &[Url]) -> Result<()> {
        self.private_headers.trust_origins(seeds)
    }

    /// The secrets that it has been given, in order.
    pub(crate) fn secrets(&self) -> Vec<Secret> {
        let mut secrets = self.private_headers.secrets();
        secrets.extend(self.network.cookie_file.as_ref().map(|_| Secret::CookieFile));
        secrets.into_iter().collect()
    }

    /// Goes on from a run that had the `saved` secrets, and returns those of them that this one lacks.
    pub(crate) fn take_over<'a>(&self, saved: &'a [Secret]) -> Vec<&'a Secret> {
        self.private_headers.inherit_recipients(saved);
        let given = self.secrets();
        let is_given = |secret: &Secret| match secret {
            Secret::Header { name, recipient } => self.private_headers.sends(name, recipient),
            Secret::CookieFile | Secret::Login(_) => given.contains(secret),
        };
        saved.iter().filter(|secret| !is_given(secret)).collect()
    }

    /// The address by which the frontier groups a host with others.
    pub(crate) async fn address_of(&self, host: &str) -> Option<IpAddr> {
        self.dialer.address_of(host).await
    }

    pub(crate) fn bytes_received(&self) -> u64 {
        self.received.load(Relaxed)
    }

    pub(crate) fn close_stale_connections(&self) {
        self.pool.close_stale();
    }

    pub(crate) async fn get(&self, get: Get<'_>) -> Result<Exchange, Fault> {
        let Get { url, mut headers, own_headers, limit, guard, disk, destination, claim, has_progressed } =
            get;
        let mut private = self.secrets_for(url, own_headers);
        private.keys().for_each(|name| drop(headers.remove(name)));
        let resumption = disk.as_ref().and_then(|disk| disk.place.resumption());
        if let Some(resumption) = &resumption {
            private.extend(resumption.headers());
            [IF_NONE_MATCH, IF_MODIFIED_SINCE].iter().for_each(|name| drop(headers.remove(name)));
        }

        let (started, request) = (
            Instant::now(),
            Outgoing { url, method: Method::GET, headers: [&headers, &private], body: None },
        );
        let Answered { connection, response, sent_at, deadline } = self.send(request, guard).await?;
        let (mut response, body) = response.into_parts();
        let changed_cookies = self.take_cookies(url, &mut response.headers);
        let mut body = Arriving::new(body, &response, self.network.timeout, deadline);
        if response.status.is_redirection() {
            body.hurry(FOR_A_REDIRECTS_BODY);
        }
        let offset = match resumption.zip(disk.as_ref()) {
            Some((resumption, disk)) => resumption.start_of(&mut response, &disk.place)?,
            None => 0,
        };

        let (progress, destination) =
            (Progress { is_alive: has_progressed, of_all_requests: &self.received }, destination(&response));
        let raw = BodyReader {
            limit,
            claim,
            progress,
            response: &response,
            destination,
            disk: disk.as_ref(),
            offset,
        }
        .read(body)
        .await?;
        let address = connection.address();
        self.put_away(url, connection, &response, &raw.ending);
        Ok(Exchange {
            url: url.clone(),
            sent_at,
            took: started.elapsed().saturating_sub(raw.waited),
            request_headers: headers,
            address,
            response,
            changed_cookies,
            raw_body: raw.bytes.into(),
            spooled: raw.spooled.map(Arc::new),
            received: raw.received,
            is_resumed: offset > 0,
            ending: raw.ending,
        })
    }

    /// Keeps a connection for the origin's next request, if its response has ended well.
    fn put_away(&self, url: &Url, connection: Connection, response: &http::response::Parts, ending: &Ending) {
        if *ending == Ending::Whole {
            self.pool.put(origin(url), connection, &response.headers);
        } else if ending.mishap().is_some() && response.version == Version::HTTP_2 {
            self.dialer.avoid_http2(origin(url));
        }
    }

    /// The headers that are sent but not recorded.
    fn secrets_for(&self, url: &Url, mut own_headers: HeaderMap) -> HeaderMap {
        let mut headers = self.private_headers.for_url(url);
        self.site_headers.apply(url, &mut headers);
        if !own_headers.is_empty() {
            RESERVED.iter().for_each(|name| drop(own_headers.remove(name)));
            own_headers.values_mut().for_each(|value| value.set_sensitive(true));
            headers.extend(own_headers);
        }
        if let Some(cookies) = self.cookies.as_ref().and_then(|cookies| cookies.header(url)) {
            let parts: Vec<_> =
                headers.get_all(COOKIE).iter().chain([&cookies]).map(HeaderValue::as_bytes).collect();
            let mut joined = HeaderValue::from_bytes(&parts.join(&b"; "[..])).unwrap_or(cookies);
            joined.set_sensitive(true);
            headers.insert(COOKIE, joined);
        }
        headers
    }

    /// Returns whether the cookies have changed. They are marked so that no `Debug` shows them.
    fn take_cookies(&self, url: &Url, headers: &mut HeaderMap) -> bool {
        if let http::header::Entry::Occupied(mut lines) = headers.entry(SET_COOKIE) {
            lines.iter_mut().for_each(|line| line.set_sensitive(true));
        }
        self.cookies.as_ref().is_some_and(|cookies| cookies.store(url, headers))
    }

    /// Only a request that never left is sent again at once. Any other waits for its host's next turn.
    async fn send(&self, mut request: Outgoing<'_>, mut guard: Guard) -> Result<Answered, Fault> {
        let url = request.url;
        guard.allows_private |= self.network.allow_private;
        // A body can be sent only once, so it is not risked on a connection that may be closing.
        let may_be_used =
            |kept: &Connection| request.body.is_none() && !kept.address().is_some_and(|it| guard.blocks(it));
        if let Some(kept) = self.pool.take(origin(url)).filter(may_be_used) {
            let started = Instant::now();
            match self.send_on(kept, &mut request).await {
                Ok(answered) => return Ok(answered),
                Err(Unanswered::NotSent) => {}
                Err(Unanswered::Closed(error)) if started.elapsed() < LONGEST_CROSSING => {
                    return Err(Fault::Interrupted(format!(
                        "it crossed the server's close: {}",
                        describe(&error)
                    )));
                }
                Err(unanswered) => return Err(self.fault_of(unanswered, url).await),
            }
        }
        // Boxed, since its large state is not needed on a kept connection.
        let dialled = Box::pin(self.dialer.dial(url, &guard)).await;
        if let Err(Fault::Ours(_)) = dialled {
            self.pool.close_all();
        }
        let fresh = dialled?;
        let is_http2 = fresh.is_http2();
        match self.send_on(fresh, &mut request).await {
            Ok(answered) => Ok(answered),
            // Some servers agree to HTTP/2 and then hang up on it.
            Err(Unanswered::NotSent | Unanswered::Closed(_)) if is_http2 => {
                Err(self.fall_back(url, "the server hung up"))
            }
            Err(unanswered) => Err(self.fault_of(unanswered, url).await),
        }
    }

    async fn fault_of(&self, unanswered: Unanswered, url: &Url) -> Fault {
        let fault = match unanswered {
            Unanswered::NotSent => Fault::Passing("the connection closed before the request was sent".into()),
            Unanswered::Closed(error) => Fault::of(&error),
            Unanswered::Http2(error) => self.fall_back(url, &describe(&error)),
            Unanswered::Failed(fault) => fault,
        };
        match self.dialer.proxy_for(url) {
            Some(proxy) => Box::pin(proxy.blame(fault)).await,
            None => fault,
        }
    }

    fn fall_back(&self, url: &Url, why: &str) -> Fault {
        self.dialer.avoid_http2(origin(url));
        Fault::Interrupted(format!("HTTP/2 failed, so HTTP/1.1 is next: {why}"))
    }

    async fn send_on(
        &self,
        mut connection: Connection,
        Outgoing { url, method, headers: [public, private], body }: &mut Outgoing<'_>,
    ) -> Result<Answered, Unanswered> {
        let mut request = connection.request(url, public.clone(), body.take()).map_err(Unanswered::Failed)?;
        *request.method_mut() = method.clone();
        private.iter().for_each(|(name, value)| _ = request.headers_mut().append(name, value.clone()));
        let (sent_at, deadline) = (SystemTime::now(), Instant::now() + self.network.timeout.min(YEAR));
        let Ok(sent) = timeout_at(deadline, connection.send(request)).await else {
            return Err(Unanswered::Failed(
                self.dialer.timed_out(connection.peer(), too_slow(self.network.timeout)),
            ));
        };
        Ok(Answered { response: sent?, connection, sent_at, deadline })
    }
}
