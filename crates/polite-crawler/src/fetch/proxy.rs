//! Going through an HTTP proxy, and telling its trouble from a site's.

use std::time::Duration;

use bytes::Bytes;
use http::header::{HOST, MAX_FORWARDS, PROXY_AUTHORIZATION};
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::Empty;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout};
use url::Url;

use super::fault::{Fault, describe};
use super::private_headers::basic_credentials;

/// As in curl.
const USUAL_PORT: u16 = 1080;
const PROBE_TIMEOUT: Duration = Duration::from_secs(3);
const PROBE_LASTS: Duration = Duration::from_millis(500);

pub(super) struct Proxy {
    /// Whether it is an `http://` proxy, the only kind that can be used.
    is_http: bool,
    host: String,
    port: u16,
    credentials: Option<HeaderValue>,
    /// When the last probe ended, and how.
    last_probe: tokio::sync::Mutex<Option<(Instant, Probe)>>,
}

/// What came of a request that is for the proxy itself.
#[derive(Clone, Copy)]
enum Probe {
    Answered,
    HungUp,
    Silent,
}

/// The fault of a status by which a proxy, or a network that wants a log-in, turns us away. No site gives these.
pub(super) fn refusal(status: StatusCode, is_proxy: bool) -> Option<Fault> {
    match status {
        StatusCode::PROXY_AUTHENTICATION_REQUIRED if is_proxy => {
            Some(Fault::Ours("the proxy asks for credentials (HTTP 407)".into()))
        }
        StatusCode::NETWORK_AUTHENTICATION_REQUIRED => {
            Some(Fault::Ours("the network asks for a log-in (HTTP 511)".into()))
        }
        _ => None,
    }
}

impl Proxy {
    /// `None` if the text is no proxy's URL. It needs no scheme.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        let scheme = scheme.to_ascii_lowercase();
        // Under a scheme that has no usual port, `:80` is kept.
        let url = Url::parse(&format!("proxy://{rest}")).ok()?;
        let is_known =
            ["http", "https", "socks", "socks4", "socks4a", "socks5", "socks5h"].contains(&scheme.as_str());
        let has_torn_credentials = url[url::Position::BeforePath..].contains('@');
        (is_known && !has_torn_credentials && !rest.contains(char::is_whitespace)).then_some(Self {
            is_http: scheme == "http",
            host: url.host_str().filter(|host| !host.is_empty())?.to_owned(),
            port: url.port().unwrap_or(USUAL_PORT),
            credentials: basic_credentials(&url),
            last_probe: Default::default(),
        })
    }

    #[cfg(test)]
    pub(super) fn port(&self) -> u16 {
        self.port
    }

    pub(super) fn credentials(&self) -> Option<HeaderValue> {
        self.credentials.clone()
    }

    /// A proxy that cannot be reached is our trouble, and no site's.
    pub(super) async fn connect(&self, time_allowed: Duration) -> Result<TcpStream, Fault> {
        if !self.is_http {
            return Err(Fault::Ours(
                "the proxy variables name a proxy that is not http://, the only kind supported".into(),
            ));
        }
        let connecting = TcpStream::connect((self.host.trim_matches(['[', ']']), self.port));
        let connected = timeout(time_allowed, connecting).await.unwrap_or_else(|elapsed| Err(elapsed.into()));
        connected
            .and_then(|stream| stream.set_nodelay(true).map(|()| stream))
            .map_err(|error| Fault::Ours(format!("the proxy failed: {error}")))
    }

    /// Opens a tunnel to a URL's host. The proxy has `time_allowed` to take the connection, and as long to answer.
    pub(super) async fn tunnel(&self, url: &Url, time_allowed: Duration) -> Result<TcpStream, Fault> {
        let target =
            format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(443));
        let mut request =
            Request::connect(&target).header(HOST, &target).body(Empty::new()).map_err(Fault::unsendable)?;
        request.headers_mut().extend(self.credentials().map(|value| (PROXY_AUTHORIZATION, value)));
        let failed = |error: hyper::Error| Fault::Passing(format!("the proxy failed: {}", describe(&error)));
        let response = match timeout(time_allowed, ask(self.connect(time_allowed).await?, request)).await {
            Ok(Ok(response)) => response,
            Ok(Err(error)) => return Err(self.blame(failed(error)).await),
            Err(_) => {
                let why = format!("timed out: no connection in {time_allowed:?}");
                return Err(self.blame(Fault::TimedOut(why)).await);
            }
        };
        let status = response.status();
        match (refusal(status, true), status.as_u16()) {
            (Some(fault), _) => Err(fault),
            (None, 200..300) => {
                let upgraded = hyper::upgrade::on(response).await.map_err(failed)?;
                let parts = upgraded.downcast::<TokioIo<TcpStream>>();
                parts.map(|parts| parts.io.into_inner()).or(Err(Fault::Ours("the tunnel was lost".into())))
            }
            (None, status @ 500..) => {
                Err(Fault::Passing(format!("the proxy cannot reach the host (HTTP {status})")))
            }
            (None, status) => Err(Fault::Ours(format!("the proxy refuses a tunnel (HTTP {status})"))),
        }
    }

    /// Whose fault it is that a request through this proxy got no answer. `fault` is what it would be for the site.
    pub(super) async fn blame(&self, fault: Fault) -> Fault {
        let (Fault::Passing(why) | Fault::TimedOut(why)) = &fault else { return fault };
        match (self.probe().await, &fault) {
            // A proxy that has no answer for a probe, but hangs up on it at once, is not what kept us waiting.
            (Probe::Answered, _) | (Probe::HungUp, Fault::TimedOut(_)) => fault,
            _ => Fault::Ours(format!("the proxy does not answer: {why}")),
        }
    }

    /// Any answer will do, even an error. All who wait share one probe.
    async fn probe(&self) -> Probe {
        let mut last_probe = self.last_probe.lock().await;
        if let Some((_, probe)) = last_probe.filter(|(ended, _)| ended.elapsed() < PROBE_LASTS) {
            return probe;
        }
        let request = Request::options("*")
            .header(HOST, format!("{}:{}", self.host, self.port))
            .header(MAX_FORWARDS, 0);
        let probe = match (self.connect(PROBE_TIMEOUT).await, request.body(Empty::new())) {
            (Ok(stream), Ok(request)) => match timeout(PROBE_TIMEOUT, ask(stream, request)).await {
                Ok(Ok(_)) => Probe::Answered,
                Ok(Err(_)) => Probe::HungUp,
                Err(_) => Probe::Silent,
            },
            _ => Probe::Silent,
        };
        *last_probe = Some((Instant::now(), probe));
        probe
    }
}

/// Sends one request. Its connection ends with the future, unless the response has taken it over as a tunnel.
async fn ask(stream: TcpStream, request: Request<Empty<Bytes>>) -> hyper::Result<Response<Incoming>> {
    let (mut sender, connection) =
        http1::Builder::new().title_case_headers(true).handshake(TokioIo::new(stream)).await?;
    let mut response = std::pin::pin!(sender.send_request(request));
    tokio::select! {
        biased;
        _ = connection.with_upgrades() => response.await,
        response = &mut response => response,
    }
}
