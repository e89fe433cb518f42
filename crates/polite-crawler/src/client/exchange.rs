//! A request and its response, as they crossed the wire.

use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::HeaderMap;
use http::header::CONTENT_TYPE;
use polite_frontier::Reply;
use url::Url;

#[derive(Clone, Debug)]
pub(crate) struct Exchange {
    pub(crate) sent_at: SystemTime,
    /// How long the host kept us waiting.
    pub(crate) took: Duration,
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

impl Exchange {
    pub(crate) fn reply(&self, url: &Url) -> Reply {
        let reply = Reply::new(url, self.response.status, &self.response.headers).took(self.took);
        match &self.ending {
            Ending::BrokeOff(why) => reply.broke_off(why),
            Ending::Whole | Ending::OverLimit => reply,
        }
    }

    /// In lower case.
    pub(crate) fn content_type(&self) -> String {
        let value = self.response.headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
        String::from_utf8_lossy(value).trim().to_ascii_lowercase()
    }
}
