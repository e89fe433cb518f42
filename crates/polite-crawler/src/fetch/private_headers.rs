//! The user's own headers and credentials. They go only where the user has said, and are never saved or shown.

use std::collections::{BTreeSet, HashMap, HashSet};

use http::header::{AUTHORIZATION, CONNECTION, CONTENT_LENGTH, HOST, TE, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue};
use parking_lot::RwLock;
use percent_encoding::percent_decode_str;
use url::{Host, Position, Url};

use super::domain::domain;
use super::secret::{Recipient, Secret};
use crate::error::{Error, Result};

/// These say how a request is framed or routed, which is the client's business.
pub(super) const RESERVED: [HeaderName; 6] =
    [HOST, CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING, TE, UPGRADE];

/// These say what a client is or prefers. Any other header may be a credential.
const HARMLESS: [&str; 10] = [
    "accept",
    "cache-control",
    "dnt",
    "from",
    "pragma",
    "referer",
    "save-data",
    "sec-gpc",
    "upgrade-insecure-requests",
    "user-agent",
];
const HARMLESS_PREFIXES: [&str; 3] = ["accept-", "sec-ch-", "sec-fetch-"];

fn may_be_a_credential(name: &HeaderName) -> bool {
    let name = name.as_str();
    !HARMLESS.contains(&name) && !HARMLESS_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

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
    pub(super) fn parse(&self) -> Result<(HeaderName, HeaderValue), String> {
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
    /// Those that the user has named.
    named: Vec<Recipient>,
    sites: RwLock<Sites>,
}

#[derive(Default)]
struct Sites {
    /// The origins of this run's seeds, each with its credentials, and their domains.
    origins: HashMap<String, Option<HeaderValue>>,
    domains: HashSet<String>,
    /// Who got a header of this name in the last run, and still does.
    inherited: Vec<(HeaderName, Recipient)>,
}

impl Sites {
    /// A credential is for one site, so with seeds on several only the user can say which.
    fn seeds_get(&self, header: &HeaderName) -> bool {
        self.domains.len() <= 1 || !may_be_a_credential(header)
    }
}

impl Recipient {
    fn covers(&self, url: &Url) -> bool {
        match self {
            Self::Origin(origin) => origin == &url[..Position::BeforePath],
            Self::Host(host) => Some(host.as_str()) == url.host_str(),
            Self::All => true,
        }
    }

    fn domain(&self) -> Option<String> {
        match self {
            Self::Origin(origin) => Some(domain(Url::parse(origin).ok()?.host_str()?).to_owned()),
            Self::Host(host) => Some(domain(host).to_owned()),
            Self::All => None,
        }
    }

    fn includes(&self, other: &Self) -> bool {
        match other {
            Self::Origin(origin) => Url::parse(origin).is_ok_and(|origin| self.covers(&origin)),
            Self::Host(_) | Self::All => self == other || *self == Self::All,
        }
    }
}

/// The credentials in a URL, as the value of a header.
pub(super) fn basic_credentials(url: &Url) -> Option<HeaderValue> {
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    let encoded = data_encoding::BASE64.encode(&percent_decode_str(&pair).collect::<Vec<u8>>());
    let mut value = HeaderValue::from_str(&format!("Basic {encoded}")).ok().filter(|_| pair != ":")?;
    value.set_sensitive(true);
    Some(value)
}

fn recipient(given: &str) -> Result<Recipient, String> {
    match given.trim() {
        "*" => Ok(Recipient::All),
        name => Host::parse(name.trim_end_matches('.'))
            .map(|host| Recipient::Host(host.to_string()))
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
            named: hosts
                .iter()
                .map(|host| recipient(host))
                .collect::<Result<_, _>>()
                .map_err(Error::InvalidInput)?,
            sites: RwLock::default(),
        })
    }

    /// Sends the headers, and each seed's credentials, to the seeds' origins. It fails, trusting none, if a
    /// credential would then have no site.
    pub(super) fn trust_origins(&self, seeds: &[Url]) -> Result<()> {
        let mut sites = self.sites.write();
        let mut domains = sites.domains.clone();
        domains.extend(seeds.iter().filter_map(Url::host_str).map(|host| domain(host).to_owned()));
        if let Some(name) = self.headers.keys().find(|name| may_be_a_credential(name))
            && domains.len() > 1
            && self.named.is_empty()
        {
            return Err(Error::InvalidInput(format!(
                "the header {name} may be a credential, and the seeds are on {} domains; \
                 name the hosts that get it with --header-for",
                domains.len()
            )));
        }
        sites.domains = domains;
        for seed in seeds {
            let credentials = basic_credentials(seed);
            if credentials.is_some() || !self.headers.is_empty() {
                let known = sites.origins.entry(seed.origin().ascii_serialization()).or_default();
                *known = credentials.or(known.take());
            }
        }
        Ok(())
    }

    /// Has each header go where one of its name went in the last run, unless this run's are meant for another site.
    pub(super) fn inherit_recipients(&self, saved: &[Secret]) {
        let mut sites = self.sites.write();
        let names_no_site = self.named.is_empty() && sites.domains.is_empty();
        for secret in saved {
            let Secret::Header { name, recipient } = secret else { continue };
            let Some(name) = self.headers.keys().find(|given| given.as_str() == name) else { continue };
            let is_the_seeds_site = sites.domains.len() == 1
                && recipient.domain().is_some_and(|domain| sites.domains.contains(&domain));
            if names_no_site || is_the_seeds_site {
                sites.inherited.push((name.clone(), recipient.clone()));
            }
        }
    }

    pub(super) fn have_nowhere_to_go(&self) -> bool {
        !self.headers.is_empty() && !self.secrets().iter().any(|it| matches!(it, Secret::Header { .. }))
    }

    fn recipients_of(&self, header: &HeaderName) -> Vec<Recipient> {
        let sites = self.sites.read();
        let mut recipients = self.named.clone();
        if sites.seeds_get(header) {
            recipients.extend(sites.origins.keys().cloned().map(Recipient::Origin));
        }
        recipients
            .extend(sites.inherited.iter().filter(|(name, _)| name == header).map(|(_, it)| it.clone()));
        recipients
    }

    /// Which headers and credentials go where.
    pub(super) fn secrets(&self) -> BTreeSet<Secret> {
        let mut secrets = BTreeSet::new();
        for name in self.headers.keys() {
            let secret = |recipient| Secret::Header { name: name.to_string(), recipient };
            secrets.extend(self.recipients_of(name).into_iter().map(secret));
        }
        let sites = self.sites.read();
        let with_credentials = sites.origins.iter().filter(|(_, credentials)| credentials.is_some());
        secrets.extend(with_credentials.map(|(origin, _)| Secret::Login(origin.clone())));
        secrets
    }

    /// Whether a header of this name goes to all of `recipient`.
    pub(super) fn sends(&self, name: &str, recipient: &Recipient) -> bool {
        let header = self.headers.keys().find(|given| given.as_str() == name);
        header.is_some_and(|header| self.recipients_of(header).iter().any(|it| it.includes(recipient)))
    }

    pub(super) fn for_url(&self, url: &Url) -> HeaderMap {
        let sites = self.sites.read();
        let seed = sites.origins.get(&url[..Position::BeforePath]);
        let is_named = self.named.iter().any(|recipient| recipient.covers(url));
        let goes_there = |header: &HeaderName| {
            is_named
                || seed.is_some() && sites.seeds_get(header)
                || sites.inherited.iter().any(|(name, recipient)| name == header && recipient.covers(url))
        };
        let sent = self.headers.iter().filter(|(name, _)| goes_there(name));
        let mut headers: HeaderMap = sent.map(|(name, value)| (name.clone(), value.clone())).collect();
        if let Some(Some(credentials)) = seed {
            headers.entry(AUTHORIZATION).or_insert(credentials.clone());
        }
        headers
    }
}
