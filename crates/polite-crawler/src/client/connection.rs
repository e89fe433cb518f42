//! Making a connection: the guard against private addresses, proxies, TLS and the HTTP version.

use std::convert::Infallible;
use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, Uri};
use http_body_util::Empty;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::task::AbortHandle;
use tokio_rustls::TlsConnector;
use tower::ServiceExt;
use url::{Position, Url};

use super::addresses::{Dns, Override, is_public, names_a_private_address};
use super::{Fault, Network};

const MOST_HEADERS: usize = 1000;

enum Sender {
    Http1(http1::SendRequest<Empty<Bytes>>),
    Http2(http2::SendRequest<Empty<Bytes>>),
}

pub(crate) struct Connection {
    sender: Sender,
    pub(super) address: Option<IpAddr>,
    /// The proxy that reads each request. There is none for a tunnel.
    proxy: Option<Intercept>,
    task: AbortHandle,
}

/// A request that is given up must really end, since its host is about to rest.
impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn unsendable(error: impl std::fmt::Display) -> Fault {
    Fault::Refused(format!("the URL cannot be put in a request: {error}"))
}

impl Connection {
    async fn over(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        is_http2: bool,
    ) -> hyper::Result<Self> {
        let (sender, task) = if is_http2 {
            let (sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
            (Sender::Http2(sender), tokio::spawn(connection).abort_handle())
        } else {
            // As lenient as a browser.
            let mut options = http1::Builder::new();
            options
                .title_case_headers(true)
                .max_headers(MOST_HEADERS)
                .ignore_invalid_headers_in_responses(true);
            options
                .allow_obsolete_multiline_headers_in_responses(true)
                .allow_spaces_after_header_name_in_responses(true);
            let (sender, connection) = options.handshake(TokioIo::new(stream)).await?;
            (Sender::Http1(sender), tokio::spawn(connection).abort_handle())
        };
        Ok(Self { sender, address: None, proxy: None, task })
    }

    pub(super) fn is_closed(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender) => sender.is_closed(),
            Sender::Http2(sender) => sender.is_closed(),
        }
    }

    pub(super) fn request(&self, url: &Url, mut headers: HeaderMap) -> Result<Request<Empty<Bytes>>, Fault> {
        let is_http1 = matches!(self.sender, Sender::Http1(_));
        if is_http1 {
            headers.insert(
                HOST,
                HeaderValue::from_str(&url[Position::BeforeHost..Position::AfterPort]).map_err(unsendable)?,
            );
        }
        headers.extend(
            self.proxy
                .as_ref()
                .and_then(Intercept::basic_auth)
                .map(|value| (PROXY_AUTHORIZATION, value.clone())),
        );
        let target =
            if is_http1 && self.proxy.is_none() { &url[Position::BeforePath..] } else { url.as_str() };
        let mut request = Request::new(Empty::new());
        (*request.uri_mut(), *request.headers_mut()) = (target.parse().map_err(unsendable)?, headers);
        Ok(request)
    }

    /// `None` if the connection had closed and nothing was sent.
    pub(super) async fn send(
        &mut self,
        request: Request<Empty<Bytes>>,
    ) -> Result<Option<Response<Incoming>>, Fault> {
        let sent = match &mut self.sender {
            Sender::Http1(sender) => {
                let Ok(()) = sender.ready().await else { return Ok(None) };
                sender.try_send_request(request).await
            }
            Sender::Http2(sender) => sender.try_send_request(request).await,
        };
        match sent {
            Ok(response)
                if self.proxy.is_some() && response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED =>
            {
                Err(Fault::Passing("the proxy asks for credentials".into()))
            }
            Ok(response) => Ok(Some(response)),
            Err(error) if error.message().is_some() => Ok(None),
            Err(error) => Err(Fault::of(&error.into_error())),
        }
    }
}

pub(super) struct Dialer {
    overrides: Vec<Override>,
    proxies: Matcher,
    dns: Dns,
    /// Reading the system's roots takes a while, and a crawl of http sites needs none.
    tls: OnceLock<Result<TlsConnector, rustls::Error>>,
}

fn private(what: impl std::fmt::Display) -> Fault {
    Fault::Refused(format!(
        "refused: {what} is not a public address; to permit it, name it as a seed, or pass --resolve or --allow-private"
    ))
}

fn tls_connector() -> Result<TlsConnector, rustls::Error> {
    let (found, mut roots) = (rustls_native_certs::load_native_certs(), rustls::RootCertStore::empty());
    found.errors.iter().for_each(|error| tracing::warn!("some trusted certificates cannot be read: {error}"));
    roots.add_parsable_certificates(found.certs);
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds in seconds anywhere")]
    let builder =
        rustls::ClientConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let mut config =
        builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth();
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

fn plain_http_hint(error: &std::io::Error) -> &'static str {
    match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(rustls::Error::InvalidMessage(_)) => "; the port may speak plain http://",
        _ => "",
    }
}

fn tcp<R>(mut connector: HttpConnector<R>) -> HttpConnector<R> {
    connector.enforce_http(false);
    connector.set_nodelay(true);
    connector
}

impl Dialer {
    pub(super) fn new(network: &Network) -> Self {
        let proxies = if network.uses_proxy { Matcher::from_env() } else { Matcher::builder().build() };
        Self { overrides: network.overrides.clone(), proxies, dns: Dns::default(), tls: OnceLock::new() }
    }

    fn overridden(&self, host: &str, port: Option<u16>) -> Vec<IpAddr> {
        let named = |name: &str| {
            let matching =
                self.overrides.iter().filter(|it| it.host == name && port.is_none_or(|port| port == it.port));
            Some(matching.map(|it| it.address).collect::<Vec<_>>()).filter(|found| !found.is_empty())
        };
        named(host).or_else(|| named("*")).unwrap_or_default()
    }

    /// The lowest, so that a name whose addresses rotate stays in one group. A proxy's hosts are not looked up.
    pub(super) async fn address_of(&self, host: &str) -> Option<IpAddr> {
        if let Some(address) = self.overridden(host, None).into_iter().min() {
            return Some(address);
        }
        let is_proxied = |scheme| {
            format!("{scheme}://{host}/").parse().is_ok_and(|uri| self.proxies.intercept(&uri).is_some())
        };
        if is_proxied("http") || is_proxied("https") {
            return None;
        }
        self.dns.look_up(host).await.ok()?.into_iter().min()
    }

    pub(super) async fn dial(&self, url: &Url, allow_private: bool) -> Result<Connection, Fault> {
        let (host, is_tls) = (url.host_str().unwrap_or_default(), url.scheme() == "https");
        let origin: Uri = url[..Position::BeforePath].parse().map_err(unsendable)?;
        let proxy = self.proxies.intercept(&origin);
        let stream = match &proxy {
            Some(_) if !allow_private && names_a_private_address(host) => return Err(private(host)),
            Some(proxy) => through(proxy, origin, is_tls).await?,
            None => self.direct(url, origin, allow_private).await?,
        };
        let address = stream.peer_addr().ok().filter(|_| proxy.is_none()).map(|address| address.ip());
        let connection = if is_tls {
            let connector = self.tls.get_or_init(tls_connector).as_ref().map_err(|error| Fault::of(error))?;
            let name = ServerName::try_from(host.trim_matches(['[', ']']).to_owned()).map_err(unsendable)?;
            let stream = connector
                .connect(name, stream)
                .await
                .map_err(|error| Fault::Passing(format!("TLS failed: {error}{}", plain_http_hint(&error))))?;
            let is_http2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
            Connection::over(stream, is_http2).await
        } else {
            Connection::over(stream, false).await
        };
        let mut connection = connection.map_err(|error| Fault::of(&error))?;
        (connection.address, connection.proxy) = (address, proxy.filter(|_| !is_tls));
        Ok(connection)
    }

    /// The addresses that are judged are the very ones that are dialled, so a second lookup cannot swap them.
    async fn direct(&self, url: &Url, origin: Uri, allow_private: bool) -> Result<TcpStream, Fault> {
        let (host, port) =
            (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
        let mut addresses = self.overridden(host, Some(port));
        if addresses.is_empty() {
            if !allow_private && names_a_private_address(host) {
                return Err(private(host));
            }
            let found = self
                .dns
                .look_up(host)
                .await
                .map_err(|error| Fault::Passing(format!("DNS failed: {error}")))?;
            addresses =
                found.iter().copied().filter(|&address| allow_private || is_public(address)).collect();
            if let (Some(address), true) = (found.first(), addresses.is_empty()) {
                return Err(private(format_args!("{host}, at {address},")));
            }
        }
        let addresses: Vec<_> = addresses.into_iter().map(|address| SocketAddr::new(address, port)).collect();
        let chosen = tower::service_fn(move |_| {
            std::future::ready(Ok::<_, Infallible>(addresses.clone().into_iter()))
        });
        // A name in place of the host, since the connector would dial a literal address without asking.
        let named = Uri::builder()
            .scheme(origin.scheme_str().unwrap_or("http"))
            .authority(format!("host:{port}"))
            .path_and_query("/");
        let stream =
            tcp(HttpConnector::new_with_resolver(chosen)).oneshot(named.build().map_err(unsendable)?).await;
        stream.map(TokioIo::into_inner).map_err(|error| Fault::of(&error))
    }
}

async fn through(proxy: &Intercept, origin: Uri, is_tls: bool) -> Result<TcpStream, Fault> {
    let failed = |error: &(dyn std::error::Error + 'static)| {
        Fault::Passing(format!("the proxy failed: {}", super::describe(error)))
    };
    if proxy.uri().scheme_str() != Some("http") {
        return Err(Fault::Passing(
            "the proxy variables name a proxy that is not http://, the only kind supported".into(),
        ));
    }
    let connector = tcp(HttpConnector::new());
    if !is_tls {
        return connector
            .oneshot(proxy.uri().clone())
            .await
            .map(TokioIo::into_inner)
            .map_err(|error| failed(&error));
    }
    let tunnel = proxy
        .basic_auth()
        .cloned()
        .into_iter()
        .fold(Tunnel::new(proxy.uri().clone(), connector), Tunnel::with_auth);
    tunnel.oneshot(origin).await.map(TokioIo::into_inner).map_err(|error| failed(&error))
}
