//! One connection, in HTTP/1.1 or HTTP/2.

use std::net::{IpAddr, SocketAddr};

use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode};
use http_body_util::Empty;
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::AbortHandle;
use url::{Position, Url};

use super::fault::Fault;

const MOST_HEADERS: usize = 1000;
/// What an HTTP/2 server may send that we have not read, and so what a body that waits for memory holds beyond
/// the budget.
const HTTP2_WINDOW: u32 = 256 << 10;

enum Sender {
    Http1(http1::SendRequest<Empty<Bytes>>),
    Http2(http2::SendRequest<Empty<Bytes>>),
}

/// Who is at the other end.
pub(super) enum Peer {
    Host {
        address: SocketAddr,
        has_other_addresses: bool,
    },
    /// The host, through a proxy that reads nothing.
    Tunnel,
    /// A proxy that reads each request.
    Proxy {
        credentials: Option<HeaderValue>,
    },
}

pub(super) struct Connection {
    sender: Sender,
    peer: Peer,
    task: AbortHandle,
}

/// A request that is given up must really end, since its host is about to rest.
impl Drop for Connection {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Connection {
    pub(super) async fn over(
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: Peer,
        is_http2: bool,
    ) -> Result<Self, Fault> {
        let (stream, failed) = (TokioIo::new(stream), |error: hyper::Error| Fault::of(&error));
        let (sender, task) = if is_http2 {
            let mut options = http2::Builder::new(TokioExecutor::new());
            options.initial_stream_window_size(HTTP2_WINDOW);
            let (sender, connection) = options.handshake(stream).await.map_err(failed)?;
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
            let (sender, connection) = options.handshake(stream).await.map_err(failed)?;
            (Sender::Http1(sender), tokio::spawn(connection).abort_handle())
        };
        Ok(Self { sender, peer, task })
    }

    pub(super) fn peer(&self) -> &Peer {
        &self.peer
    }

    /// Unknown behind a proxy.
    pub(super) fn address(&self) -> Option<IpAddr> {
        match self.peer {
            Peer::Host { address, .. } => Some(address.ip()),
            Peer::Tunnel | Peer::Proxy { .. } => None,
        }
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
            let host = &url[Position::BeforeHost..Position::AfterPort];
            headers.insert(HOST, HeaderValue::from_str(host).map_err(Fault::unsendable)?);
        }
        let target = match &self.peer {
            Peer::Proxy { credentials } => {
                headers.extend(credentials.clone().map(|value| (PROXY_AUTHORIZATION, value)));
                url.as_str()
            }
            _ if is_http1 => &url[Position::BeforePath..],
            _ => url.as_str(),
        };
        let mut request = Request::new(Empty::new());
        *request.uri_mut() = target.parse().map_err(Fault::unsendable)?;
        *request.headers_mut() = headers;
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
        let is_proxy = matches!(self.peer, Peer::Proxy { .. });
        match sent {
            Ok(response) if is_proxy && response.status() == StatusCode::PROXY_AUTHENTICATION_REQUIRED => {
                Err(Fault::Passing("the proxy asks for credentials".into()))
            }
            Ok(response) => Ok(Some(response)),
            Err(error) if error.message().is_some() => Ok(None),
            Err(error) => Err(Fault::of(&error.into_error())),
        }
    }
}
