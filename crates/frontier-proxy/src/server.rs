//! Taking clients' connections, letting in those with the password, and opening their tunnels.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use http::header::PROXY_AUTHORIZATION;

use http::{Method, Request};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::{TokioIo, TokioTimer};
use polite_crawler::Relay;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::answers::{self, Response};
use crate::cache::Cache;
use crate::credentials::{Credentials, USER};
use crate::forwarding::Forwarder;
use crate::root::Root;

/// Each has one request at a time, so this also limits those that wait. Any more wait to be accepted.
pub const MOST_CONNECTIONS: usize = 16_384;
const LARGEST_HEAD: usize = 128 << 10;
const MOST_HEADERS: usize = 100;
/// A connection is closed if no whole head or handshake comes in this time.
const LONGEST_SILENCE: Duration = Duration::from_mins(2);
/// The first byte of a TLS handshake.
const HANDSHAKE: u8 = 0x16;

pub struct Proxy {
    forwarder: Forwarder,
    root: Root,
    /// The user and the password, as a client encodes them.
    login: String,
}

/// A connection's place among those that are allowed. Its tunnel keeps it.
type Slot = Arc<OwnedSemaphorePermit>;

fn http() -> http1::Builder {
    let mut options = http1::Builder::new();
    options
        .timer(TokioTimer::new())
        .header_read_timeout(LONGEST_SILENCE)
        .max_buf_size(LARGEST_HEAD)
        .max_headers(MOST_HEADERS);
    options.title_case_headers(true).auto_date_header(false);
    options
}

impl Proxy {
    pub fn new(relay: Relay, credentials: &Credentials, cache_size: usize) -> anyhow::Result<Arc<Self>> {
        let login = data_encoding::BASE64.encode(format!("{USER}:{}", credentials.password).as_bytes());
        Ok(Arc::new(Self {
            forwarder: Forwarder { relay, cache: Cache::new(cache_size) },
            root: Root::new(credentials.root_key()?)?,
            login,
        }))
    }

    /// Takes up to `connections` at once, for as long as it is polled.
    pub async fn serve(self: Arc<Self>, listener: TcpListener, connections: usize) -> Infallible {
        let slots = Arc::new(Semaphore::new(connections));
        loop {
            match (slots.clone().acquire_owned().await, listener.accept().await) {
                (Ok(slot), Ok((stream, _))) => {
                    drop(tokio::spawn(self.clone().serve_client(stream, Arc::new(slot))))
                }
                _ => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
    }

    async fn serve_client(self: Arc<Self>, stream: TcpStream, slot: Slot) {
        let _ = stream.set_nodelay(true);
        let service = service_fn(|request| {
            let answer = Box::pin(self.clone().admit(request, slot.clone()));
            async { Ok::<_, Infallible>(answer.await) }
        });
        let _ = http().serve_connection(TokioIo::new(stream), service).with_upgrades().await;
    }

    fn has_the_password(&self, request: &Request<Incoming>) -> bool {
        let given =
            request.headers().get(PROXY_AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        given.is_some_and(|(scheme, login)| {
            scheme.eq_ignore_ascii_case("basic")
                && login.trim().as_bytes().ct_eq(self.login.as_bytes()).into()
        })
    }

    async fn admit(self: Arc<Self>, mut request: Request<Incoming>, slot: Slot) -> Response {
        if !self.has_the_password(&request) {
            return answers::needs_the_password();
        }
        if request.method() != Method::CONNECT {
            return Box::pin(self.forwarder.answer(&request.uri().to_string(), request)).await;
        }
        let Some(target) = request.uri().authority().filter(|target| target.port().is_some()) else {
            return answers::bad_request("a tunnel needs a host and a port");
        };
        // They are copied, since a part of a request keeps all of its buffer.
        let (host, target, tunnel) =
            (target.host().to_owned(), target.to_string(), hyper::upgrade::on(&mut request));
        tokio::spawn(async move {
            if let Err(why) = self.open_tunnel(tunnel, &host, &target).await {
                tracing::debug!("the tunnel to {target} is closed: {why}");
            }
            drop(slot);
        });
        Response::new(answers::body_of(""))
    }

    /// Nothing passes through a tunnel. What the client sends is read as HTTP, within TLS if it starts that.
    async fn open_tunnel(&self, tunnel: OnUpgrade, host: &str, target: &str) -> anyhow::Result<()> {
        let mut stream = BufReader::with_capacity(1, TokioIo::new(tunnel.await?));
        if timeout(LONGEST_SILENCE, stream.fill_buf()).await?? != [HANDSHAKE] {
            return self.serve_tunnel(stream, &format!("http://{target}")).await;
        }
        let handshake = Box::pin(TlsAcceptor::from(self.root.as_host(host)?).accept(stream));
        let stream = Box::new(timeout(LONGEST_SILENCE, handshake).await??);
        self.serve_tunnel(stream, &format!("https://{target}")).await
    }

    async fn serve_tunnel(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        origin: &str,
    ) -> anyhow::Result<()> {
        let answer = |request: Request<Incoming>| {
            Box::pin(async move {
                Ok::<_, Infallible>(
                    match request.uri().path_and_query().filter(|path| path.as_str().starts_with('/')) {
                        Some(path) => self.forwarder.answer(&format!("{origin}{path}"), request).await,
                        None => answers::bad_request("a request in a tunnel needs a path"),
                    },
                )
            })
        };
        Ok(http().serve_connection(TokioIo::new(stream), service_fn(answer)).await?)
    }
}
