//! Making a lease's request with reqwest.

use http::HeaderMap;
use robots_policy::Rules;

use super::frontier::Frontier;
use super::lease::Lease;
use super::no_turn::NoTurn;
use crate::error::{Error, ErrorKind, Result};
use crate::scheduler::reply::Reply;

/// A reqwest client that makes just the one request that a lease permits.
///
/// It has no guard against private addresses. For https, depend on reqwest yourself with one of its TLS features.
#[derive(Clone, Debug)]
pub struct ReqwestClient {
    client: reqwest::Client,
    max_body: usize,
}

/// What came of [`ReqwestClient::fetch`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Fetched {
    /// What to finish the lease with. For a robots.txt it has the body already.
    pub reply: Reply,
    /// The response's headers. There are none if no answer came.
    pub headers: HeaderMap,
    /// As much of the body as came, up to the limit.
    pub body: Vec<u8>,
    /// Whether the body was cut off at the limit.
    pub truncated: bool,
}

impl ReqwestClient {
    /// Builds your client, with its redirects and retries off.
    pub fn new(builder: reqwest::ClientBuilder) -> Result<Self> {
        let built =
            builder.redirect(reqwest::redirect::Policy::none()).retry(reqwest::retry::never()).build();
        let client = built.map_err(|cause| {
            Error::new(
                ErrorKind::InvalidInput,
                format!("the HTTP client cannot be built: {}", describe(&cause)),
            )
            .caused_by(cause)
        })?;
        Ok(Self { client, max_body: 10 << 20 })
    }

    /// Cuts a page's body off at this many bytes. The default is 10 MiB.
    pub fn max_body(mut self, bytes: usize) -> Self {
        self.max_body = bytes;
        self
    }

    /// Fetches the lease's URL, conditionally if it is a revisit, and gives up if the lease runs out.
    pub async fn fetch(&self, lease: &Lease) -> Fetched {
        tokio::select! {
            biased;
            () = lease.expired() => Fetched::nothing(Reply::timed_out("its lease ran out")),
            fetched = self.send(lease) => fetched,
        }
    }

    /// Fetches one URL at its host's next [turn](Frontier::turn), after its robots.txt if that is due. A redirect is not
    /// followed.
    pub async fn get(&self, frontier: &Frontier, url: impl AsRef<str>) -> Result<Fetched, NoTurn> {
        let mut turn = frontier.turn(url);
        loop {
            let lease = turn.next_lease().await?;
            let (is_the_page, fetched) = (matches!(lease, Lease::Page(_)), self.fetch(&lease).await);
            lease.finish(fetched.reply.clone()).await?;
            if is_the_page {
                return Ok(fetched);
            }
        }
    }

    async fn send(&self, lease: &Lease) -> Fetched {
        let (headers, limit) = match lease {
            Lease::Robots(_) => (HeaderMap::new(), Rules::MAX_FILE_SIZE),
            Lease::Page(page) => (page.conditional_headers(), self.max_body),
        };
        let request = self.client.get(lease.url().clone()).headers(headers);
        #[cfg(feature = "signing")]
        let request = request.headers(lease.signature_headers());
        let mut response = match request.send().await {
            Ok(response) => response,
            Err(error) if error.is_timeout() => return Fetched::nothing(Reply::timed_out(describe(&error))),
            Err(error) => return Fetched::nothing(Reply::failed(describe(&error))),
        };
        let mut body = Vec::new();
        let broke_off = loop {
            match response.chunk().await {
                Ok(Some(chunk)) => body.extend_from_slice(&chunk),
                ended => break ended.err(),
            }
            if body.len() > limit {
                break None;
            }
        };
        let truncated = body.len() > limit;
        body.truncate(limit);
        let mut reply = Reply::new(response.url(), response.status(), response.headers());
        if let Lease::Robots(_) = lease {
            reply = reply.body(&body);
        }
        if let Some(error) = broke_off {
            reply = reply.broke_off(describe(&error));
        }
        Fetched { reply, headers: std::mem::take(response.headers_mut()), body, truncated }
    }
}

impl Fetched {
    fn nothing(reply: Reply) -> Self {
        Self { reply, headers: HeaderMap::new(), body: Vec::new(), truncated: false }
    }
}

/// An error and its causes, on one line.
fn describe(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
