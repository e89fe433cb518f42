//! Sending another program's request, and reading its response frame by frame.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, ACCEPT_LANGUAGE, USER_AGENT};
use http::response::Parts;
use http::{HeaderMap, HeaderName, Request};
use hyper::body::{Body, Frame, Incoming};
use tokio::time::Instant;
use url::Url;

use super::arriving::Arriving;
use super::connection::Connection;
use super::dialer::Guard;
use super::download::{DiskPlan, disk_trouble};
use super::exchange::{Ending, Exchange};
use super::fault::Fault;
use super::spool::Spool;
use super::{Answered, Client, Outgoing};

/// Any other header of a client may be a credential, and so is not recorded.
const RECORDED: [HeaderName; 4] = [ACCEPT, ACCEPT_ENCODING, ACCEPT_LANGUAGE, USER_AGENT];
/// So much of a body is kept in memory: enough to tell a challenge, and what a page's head says.
const KEPT: usize = 128 << 10;

/// A response that is being relayed.
pub(crate) struct Relaying<'a> {
    client: &'a Client,
    url: &'a Url,
    pub(crate) response: Parts,
    body: Arriving,
    connection: Connection,
    request_headers: HeaderMap,
    sent_at: SystemTime,
    started: Instant,
    kept: Vec<u8>,
    received: u64,
    /// Where all of a large body goes, if it is to be kept.
    disk: Option<DiskPlan>,
    spool: Option<Spool>,
}

impl Client {
    /// `own_headers` go in place of any with their names.
    pub(crate) async fn relay<'a>(
        &'a self,
        url: &'a Url,
        request: Request<Incoming>,
        own_headers: HeaderMap,
        guard: Guard,
    ) -> Result<Relaying<'a>, Fault> {
        let (mut head, body) = request.into_parts();
        head.headers.extend(self.secrets_for(url, own_headers));
        let recorded =
            head.headers.iter().filter(|(name, value)| RECORDED.contains(name) && !value.is_sensitive());
        let request_headers = recorded.map(|(name, value)| (name.clone(), value.clone())).collect();
        let (started, body) = (Instant::now(), Some(body).filter(|body| !body.is_end_stream()));
        let request =
            Outgoing { url, method: head.method, headers: [&head.headers, &HeaderMap::new()], body };
        let Answered { connection, response, sent_at, deadline } = self.send(request, guard).await?;
        let (response, body) = response.into_parts();
        let mut body = Arriving::new(body, &response, self.network.timeout, deadline);
        body.be_patient();
        Ok(Relaying {
            client: self,
            url,
            response,
            body,
            connection,
            request_headers,
            sent_at,
            started,
            kept: Vec::new(),
            received: 0,
            disk: None,
            spool: None,
        })
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.network.timeout
    }
}

impl Relaying<'_> {
    pub(crate) fn keep_all(&mut self, disk: Option<DiskPlan>) {
        self.disk = disk;
    }

    /// For time that we have spent not reading.
    pub(crate) fn excuse(&mut self, time: Duration) {
        self.body.excuse(time);
        self.started += time;
    }

    /// Its next frame, or how it has ended.
    pub(crate) async fn next(&mut self) -> Result<Frame<Bytes>, Ending> {
        let frame = self.body.next().await?;
        let Some(data) = frame.data_ref() else { return Ok(frame) };
        self.received += data.len() as u64;
        self.client.received.fetch_add(data.len() as u64, Relaxed);
        if let Err(cause) = self.keep(data).await {
            tracing::warn!("{:.200} is archived only in part: {cause}", self.url);
            (self.disk, self.spool) = (None, None);
        }
        self.kept.extend_from_slice(&data[..data.len().min(KEPT - self.kept.len())]);
        Ok(frame)
    }

    async fn keep(&mut self, data: &Bytes) -> std::io::Result<()> {
        let Some(disk) = self.disk.as_ref().filter(|_| self.received > KEPT as u64) else { return Ok(()) };
        if self.received > disk.most_bytes {
            return Err(std::io::Error::other("it is over the limit for a file"));
        }
        let is_new = self.spool.is_none();
        let spool = self.spool.get_or_insert_with(|| Spool::open(disk.place.clone(), 0, None));
        if is_new {
            spool.push(self.kept.clone().into()).await?;
        }
        spool.push(data.clone()).await
    }

    pub(crate) async fn finish(self, ending: Ending) -> Result<Exchange, Fault> {
        let Self { client, url, response, connection, request_headers, sent_at, received, .. } = self;
        let (address, took) = (connection.address(), self.started.elapsed());
        client.put_away(url, connection, &response, &ending);
        let spooled = match self.spool.filter(|_| ending == Ending::Whole) {
            Some(spool) => spool.finish(false).await.map_err(disk_trouble)?.1.map(Arc::new),
            None => None,
        };
        let is_cut = ending == Ending::Whole && spooled.is_none() && received > self.kept.len() as u64;
        let (raw_body, ending) = (self.kept.into(), if is_cut { Ending::OverLimit } else { ending });
        Ok(Exchange {
            url: url.clone(),
            sent_at,
            took,
            request_headers,
            address,
            response,
            changed_cookies: false,
            raw_body,
            spooled,
            received,
            is_resumed: false,
            ending,
        })
    }
}
