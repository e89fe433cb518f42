//! One connection, in HTTP/1.1 or HTTP/2.

use std::net::{IpAddr, SocketAddr};

use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION};
use http::{HeaderMap, HeaderValue, Request, Response};
use http_body_util::{Either, Empty};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::task::AbortHandle;
use url::{Position, Url};

use super::fault::{Fault, cause};
use super::proxy;

const MOST_HEADERS: usize = 1000;
/// In bytes, in either protocol.
const LARGEST_HEAD: u32 = 408 << 10;
/// What an HTTP/2 server may send that we have not read, and so what a body that waits for memory holds beyond
/// the budget.
const HTTP2_WINDOW: u32 = 256 << 10;

/// The body of a request: none, or one that is being relayed.
type Payload = Either<Empty<Bytes>, Incoming>;

enum Sender {
    Http1(http1::SendRequest<Payload>),
    Http2(http2::SendRequest<Payload>),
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

/// Why a request has no response.
pub(super) enum Unanswered {
    /// The connection had closed, and nothing left.
    NotSent,
    /// The server closed it, or said that it was closing.
    Closed(hyper::Error),
    /// One side broke the rules of HTTP/2, or the server will not use it for this request.
    Http2(hyper::Error),
    Failed(Fault),
}

impl Unanswered {
    fn of(error: hyper::Error) -> Self {
        match cause::<h2::Error>(&error).and_then(h2::Error::reason) {
            None if error.is_parse() => Self::Failed(Fault::of(&error)),
            None | Some(h2::Reason::NO_ERROR | h2::Reason::REFUSED_STREAM) => Self::Closed(error),
            // A server that asks us to calm down is not to be got round.
            Some(h2::Reason::ENHANCE_YOUR_CALM)
                if cause::<h2::Error>(&error).is_some_and(h2::Error::is_remote) =>
            {
                Self::Failed(Fault::of(&error))
            }
            Some(_) => Self::Http2(error),
        }
    }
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
            options.initial_stream_window_size(HTTP2_WINDOW).max_header_list_size(LARGEST_HEAD);
            let (sender, connection) = options.handshake(stream).await.map_err(failed)?;
            (Sender::Http2(sender), tokio::spawn(connection).abort_handle())
        } else {
            // As lenient as a browser.
            let mut options = http1::Builder::new();
            options
                .title_case_headers(true)
                .max_headers(MOST_HEADERS)
                .max_buf_size(LARGEST_HEAD as usize)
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

    pub(super) fn is_http2(&self) -> bool {
        matches!(self.sender, Sender::Http2(_))
    }

    pub(super) fn is_closed(&self) -> bool {
        match &self.sender {
            Sender::Http1(sender) => sender.is_closed(),
            Sender::Http2(sender) => sender.is_closed(),
        }
    }

    pub(super) fn request(
        &self,
        url: &Url,
        mut headers: HeaderMap,
        body: Option<Incoming>,
    ) -> Result<Request<Payload>, Fault> {
        let is_http1 = !self.is_http2();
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
        let mut request = Request::new(body.map_or(Either::Left(Empty::new()), Either::Right));
        *request.uri_mut() = target.parse().map_err(Fault::unsendable)?;
        *request.headers_mut() = headers;
        Ok(request)
    }

    pub(super) async fn send(&mut self, request: Request<Payload>) -> Result<Response<Incoming>, Unanswered> {
        let sent = match &mut self.sender {
            Sender::Http1(sender) => {
                sender.ready().await.or(Err(Unanswered::NotSent))?;
                sender.try_send_request(request).await
            }
            Sender::Http2(sender) => sender.try_send_request(request).await,
        };
        let is_proxy = matches!(self.peer, Peer::Proxy { .. });
        match sent {
            Ok(response) => match proxy::refusal(response.status(), is_proxy) {
                Some(fault) => Err(Unanswered::Failed(fault)),
                None => Ok(response),
            },
            Err(error) if error.message().is_some() => Err(Unanswered::NotSent),
            Err(error) => Err(Unanswered::of(error.into_error())),
        }
    }
}
