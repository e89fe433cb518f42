//! The user's own headers and credentials. They go only where the user has said, and are never saved or shown.

use std::collections::HashMap;

use http::header::{AUTHORIZATION, CONNECTION, CONTENT_LENGTH, HOST, TE, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::RwLock;
use percent_encoding::percent_decode_str;
use url::{Host, Position, Url};

use crate::error::{Error, Result};

/// These say how a request is framed or routed, which is the client's business.
pub(super) const RESERVED: [HeaderName; 6] =
    [HOST, CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING, TE, UPGRADE];

/// A header as the user gave it. It is checked when the crawler is opened.
pub(crate) struct GivenHeader {
    pub(crate) name: String,
    pub(crate) value: String,
}

impl std::fmt::Debug for GivenHeader {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("GivenHeader").finish_non_exhaustive()
    }
}

impl GivenHeader {
    /// No error quotes what may be a secret.
    fn parse(&self) -> Result<(HeaderName, HeaderValue), String> {
        let name: HeaderName =
            self.name.trim().parse().or(Err("a header's name is empty or has a stray character"))?;
        if RESERVED.contains(&name) {
            return Err(format!("the header {name} cannot be set"));
        }
        let value = HeaderValue::from_bytes(self.value.trim().as_bytes());
        let mut value =
            value.map_err(|_| format!("the value of the header {name} has a control character"))?;
        value.set_sensitive(true);
        Ok((name, value))
    }
}

pub(super) struct PrivateHeaders {
    headers: HeaderMap,
    /// Besides the seeds' origins, these host names get them. `*` is all.
    hosts: Vec<String>,
    /// The seeds' origins, each with its credentials.
    origins: RwLock<HashMap<String, Option<HeaderValue>>>,
}

fn host_name(given: &str) -> Result<String, String> {
    match given.trim() {
        "*" => Ok("*".into()),
        name => Host::parse(name.trim_end_matches('.'))
            .map(|host| host.to_string())
            .or(Err("headers are sent to a host name or to *, with no scheme, port or path".into())),
    }
}

impl PrivateHeaders {
    pub(super) fn new(headers: &[GivenHeader], hosts: &[String]) -> Result<Self> {
        Ok(Self {
            headers: headers
                .iter()
                .map(GivenHeader::parse)
                .collect::<Result<_, _>>()
                .map_err(Error::InvalidInput)?,
            hosts: hosts
                .iter()
                .map(|host| host_name(host))
                .collect::<Result<_, _>>()
                .map_err(Error::InvalidInput)?,
            origins: RwLock::default(),
        })
    }

    pub(super) fn trust_origin(&self, seed: &Url) {
        let pair = format!("{}:{}", seed.username(), seed.password().unwrap_or_default());
        let encoded = data_encoding::BASE64.encode(&percent_decode_str(&pair).collect::<Vec<u8>>());
        let mut credentials = HeaderValue::from_str(&format!("Basic {encoded}")).ok().filter(|_| pair != ":");
        credentials.iter_mut().for_each(|value| value.set_sensitive(true));
        if credentials.is_some() || !self.headers.is_empty() {
            let mut origins = self.origins.write();
            let known = origins.entry(seed.origin().ascii_serialization()).or_default();
            *known = credentials.or(known.take());
        }
    }

    pub(super) fn have_nowhere_to_go(&self) -> bool {
        !self.headers.is_empty() && self.hosts.is_empty() && self.origins.read().is_empty()
    }

    pub(super) fn for_url(&self, url: &Url) -> HeaderMap {
        let origins = self.origins.read();
        let seed = origins.get(&url[..Position::BeforePath]);
        let is_named = self.hosts.iter().any(|host| host == "*" || Some(host.as_str()) == url.host_str());
        let mut headers = if seed.is_some() || is_named { self.headers.clone() } else { HeaderMap::new() };
        if let Some(Some(credentials)) = seed {
            headers.entry(AUTHORIZATION).or_insert(credentials.clone());
        }
        headers
    }
}
