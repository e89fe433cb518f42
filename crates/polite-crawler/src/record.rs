//! What a visit yields: the record of a page or of a request, and what a revisit will need of it.

pub(crate) mod change;
pub(crate) mod describe;
pub(crate) mod link;
pub(crate) mod memo;
pub(crate) mod request;

use std::ops::Range;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use encoding_rs::Encoding;
use http::HeaderMap;
use robots_policy::{PageDirectives, Usage};
use serde::Serialize;

use crate::fetch::exchange::Exchange;
use crate::read::charset;
use crate::read::page_text::MainText;
use crate::read::view::ViewDigest;
use crate::record::link::Link;
use crate::scope::provenance::{Provenance, Role};

/// What a [`Record`] is of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// A page, of any content type.
    Page,
    /// A sitemap, an index of sitemaps or a feed.
    Sitemap,
    /// A robots.txt, or a redirect on the way to one.
    Robots,
    /// Something that a page loads, such as a style sheet or an image.
    Requisite,
}

/// What became of a [`Record`]'s URL, in one word.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Fate {
    /// It was answered, and the record has the answer.
    Done,
    /// It ran out of tries, its host cannot or may not be reached, or a body that was asked for is not whole.
    Failed,
    /// robots.txt disallows it.
    Denied,
    /// It was never queued.
    Refused,
    /// Another URL, or an earlier request for this one, stands for it.
    Duplicate,
    /// It was queued, and a pattern, a lower limit of depth or the blocklist has excluded it.
    SetAside,
}

/// How an answer compares with the page's last one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Change {
    /// There was none before, or the page is back after it was gone.
    New,
    /// Its status, the target of its redirect or what a reader gets of it is another.
    Changed,
    /// It is as it was.
    Same,
    /// It is a 404 or 410, and the last one was not.
    Gone,
}

/// Whether a body is text, and in which charset.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Text {
    None,
    In(&'static Encoding),
    /// It is guessed only if the text is asked for.
    Undeclared,
}

/// The WARC records of an exchange.
#[derive(Clone, Debug, Default)]
pub(crate) struct PreparedWarc {
    /// The record of a body that is too large for memory, which comes first.
    pub(crate) large: Option<std::sync::Arc<std::fs::File>>,
    pub(crate) bytes: Bytes,
}

/// What became of one URL. No URL in it has credentials.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// The URL, normalised.
    pub url: String,
    /// What it is.
    pub kind: Kind,
    /// The HTTP status, or `None` if the URL failed or was denied. A duplicate has that of the page that stands for it.
    pub status: Option<u16>,
    /// Why there is no status, or what is wrong with the body.
    pub error: Option<String>,
    /// When the request was sent, or else when the URL's fate was settled.
    pub time: SystemTime,
    /// How many links it is from a seed.
    pub depth: u32,
    /// The page, redirect, sitemap or robots.txt that led to it.
    pub referrer: Option<String>,
    /// The body, decompressed.
    pub body: Bytes,
    /// Whether the body was cut off at the limit, or broke off at every try.
    pub truncated: bool,
    /// `sha256:` and the body's hash in hex. After a 304 it is that of the page as it was last fetched.
    pub digest: Option<String>,
    /// Where it redirects to.
    pub redirect: Option<String>,
    /// The URL that the page calls canonical.
    pub canonical: Option<String>,
    /// What its robots meta tags and `X-Robots-Tag` headers ask of this agent.
    pub directives: PageDirectives,
    /// The bytes of the body between `<noindex>` marks.
    pub noindex_ranges: Vec<Range<usize>>,
    /// The `Content-Signal` of the site's robots.txt.
    pub content_signal: Option<String>,
    /// The response's `Content-Usage` header, or else what the site's robots.txt states for this URL.
    pub content_usage: Option<String>,
    /// What became of it, in one word.
    pub fate: Fate,
    /// The page's title: up to 1,000 bytes, with single spaces.
    pub title: Option<String>,
    /// How long its last request took.
    pub elapsed: Option<Duration>,
    /// If it ran out of tries, the status of the last one that had any.
    pub last_status: Option<u16>,
    /// How its answer compares with the last one. `None` if there was no answer.
    pub change: Option<Change>,
    /// All its links, followed or not, if the builder asks for [links](crate::Builder::links).
    pub links: Option<Vec<Link>>,
    /// The JSON object of the [`Row`](crate::Row) that ends with this record.
    pub input: Option<String>,
    /// The caller's bytes, from its [`Row`](crate::Row) or its link's [`Follow`](crate::Follow).
    pub data: Vec<u8>,
    /// For a duplicate, the URL that stands for it.
    pub duplicate_of: Option<String>,
    /// What the site says that it may be used for, by all sources together.
    pub usage: Usage,
    /// It is reserved against one of the crawl's purposes, so it has no body, text, file or archive record.
    pub withheld: bool,
    /// The bytes of the body after decompression, which are more than `body` has if all of it went to disk.
    pub size: Option<u64>,
    /// The path of its body within the folder for [files](crate::Builder::files).
    pub file: Option<String>,
    /// Its main content, if it is an HTML page and the builder asks for text.
    pub main_text: Option<MainText>,
    /// It is a page that shows nothing until its scripts have run.
    pub is_script_shell: bool,
    /// What a reader gets of it, if it is not to be compared by its bytes.
    pub(crate) view: Option<ViewDigest>,
    pub(crate) text: Text,
    pub(crate) exchange: Option<Box<Exchange>>,
    /// Its WARC records, if they were made beforehand.
    pub(crate) warc: Option<PreparedWarc>,
}

impl Record {
    pub(crate) fn new(url: &str, depth: u32, provenance: Provenance<'_>) -> Self {
        Self {
            url: url.to_owned(),
            kind: match provenance.role {
                Role::Seed | Role::Link => Kind::Page,
                Role::Sitemap => Kind::Sitemap,
                Role::Requisite(_) | Role::Frame(_) => Kind::Requisite,
            },
            status: None,
            error: None,
            time: SystemTime::now(),
            depth,
            referrer: provenance.referrer.map(str::to_owned),
            body: Bytes::new(),
            truncated: false,
            digest: None,
            redirect: None,
            canonical: None,
            directives: PageDirectives::default(),
            noindex_ranges: Vec::new(),
            content_signal: None,
            content_usage: None,
            fate: Fate::Failed,
            title: None,
            elapsed: None,
            last_status: None,
            change: None,
            links: None,
            input: Some(provenance.extras.input).filter(|input| !input.is_empty()).map(str::to_owned),
            data: provenance.extras.data.to_vec(),
            duplicate_of: None,
            usage: Usage::default(),
            withheld: false,
            size: None,
            file: None,
            main_text: None,
            is_script_shell: false,
            view: None,
            text: Text::None,
            exchange: None,
            warc: None,
        }
    }

    /// Where it redirects to, unless that leads round in a loop or is faulty in another way.
    pub(crate) fn onward_redirect(&self) -> Option<&str> {
        self.redirect.as_deref().filter(|_| self.error.is_none())
    }

    /// The response's headers, if there was a response.
    pub fn headers(&self) -> Option<&HeaderMap> {
        self.exchange.as_ref().map(|exchange| &exchange.response.headers)
    }

    /// The body as text in the page's charset, or `None` if it is binary.
    pub fn text(&self) -> Option<std::borrow::Cow<'_, str>> {
        let encoding = match self.text {
            Text::None => return None,
            Text::In(encoding) => encoding,
            Text::Undeclared => charset::of_content(&self.body, &self.url.parse().ok()?),
        };
        Some(encoding.decode(&self.body).0)
    }
}
