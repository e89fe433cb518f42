//! A request and its response, as they crossed the wire.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use http::HeaderMap;
use http::header::{CONTENT_TYPE, ETAG, LAST_MODIFIED};
use polite_frontier::Reply;
use url::Url;

use super::spool::Spooled;

#[derive(Clone, Debug)]
pub(crate) struct Exchange {
    /// As it was sent.
    pub(crate) url: Url,
    pub(crate) sent_at: SystemTime,
    /// How long the host kept us waiting.
    pub(crate) took: Duration,
    /// Without credentials, cookies and the user's own headers.
    pub(crate) request_headers: HeaderMap,
    /// Unknown behind a proxy.
    pub(crate) address: Option<IpAddr>,
    pub(crate) response: http::response::Parts,
    pub(crate) changed_cookies: bool,
    /// Still compressed.
    pub(crate) raw_body: Bytes,
    /// The whole body, if `raw_body` is only its start.
    pub(crate) spooled: Option<Arc<Spooled>>,
    /// The bytes of its body that have crossed the wire.
    pub(crate) received: u64,
    /// It went on with a download that had broken off.
    pub(crate) is_resumed: bool,
    pub(crate) ending: Ending,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Ending {
    #[default]
    Whole,
    OverLimit,
    /// It ran into another limit of ours, as it would again.
    Stopped(String),
    BrokeOff(String),
    /// The rest did not come in time.
    TimedOut(String),
}

impl Ending {
    /// Why the body is not whole, if another try may bring the rest.
    pub(crate) fn mishap(&self) -> Option<&str> {
        match self {
            Self::BrokeOff(why) | Self::TimedOut(why) => Some(why),
            Self::Whole | Self::OverLimit | Self::Stopped(_) => None,
        }
    }
}

impl Exchange {
    pub(crate) fn reply(&self) -> Reply {
        let reply = self.reply_with(&self.response.headers);
        match self.ending.mishap() {
            Some(why) => reply.broke_off(why),
            None => reply,
        }
    }

    /// The reply for a body that broke off and is kept. It has no validators, so that a revisit asks for the whole.
    pub(crate) fn reply_for_a_part(&self) -> Reply {
        let mut headers = self.response.headers.clone();
        headers.remove(ETAG);
        headers.remove(LAST_MODIFIED);
        self.reply_with(&headers)
    }

    fn reply_with(&self, headers: &HeaderMap) -> Reply {
        let reply = Reply::new(&self.url, self.response.status, headers).took(self.took);
        if self.changed_cookies { reply.changed_cookies() } else { reply }
    }

    /// When the server says that it answered, or else when we asked.
    pub(crate) fn date(&self) -> jiff::Timestamp {
        let parser = jiff::fmt::rfc2822::DateTimeParser::new().relaxed_weekday(true);
        let stated = self
            .response
            .headers
            .get(http::header::DATE)
            .and_then(|date| parser.parse_timestamp(date.as_bytes()).ok());
        stated.or(self.sent_at.try_into().ok()).unwrap_or_default()
    }

    /// In lower case.
    pub(crate) fn content_type(&self) -> String {
        let value = self.response.headers.get(CONTENT_TYPE).map_or(&[][..], |value| value.as_bytes());
        String::from_utf8_lossy(value).trim().to_ascii_lowercase()
    }
}
