use std::time::SystemTime;

use url::Url;

use crate::address::{Address, without_credentials};
use crate::redirect::Course;
use crate::refusal::Refusal;

const LARGEST_DATA: usize = 64 * 1024;
pub(crate) const MOST_HOPS: u8 = 10;

/// A URL to crawl, with what rides on it. Strings and [`Url`]s convert into one.
///
/// The URL is normalised: parsed as a browser does, less its fragment and any credentials, with
/// unreserved escapes decoded. A query is never reordered.
///
/// ```
/// let request = polite_frontier::Request::new("https://Example.com/%7Eann#top").priority(5).data("row 17");
/// assert_eq!(request.url().as_deref(), Ok("https://example.com/~ann"));
/// ```
#[derive(Clone, Debug)]
pub struct Request {
    /// A refused URL keeps its text, for the notice.
    pub(crate) address: Result<Address, (Refusal, String)>,
    pub(crate) priority: i8,
    pub(crate) depth: Option<u32>,
    pub(crate) not_before: Option<SystemTime>,
    pub(crate) data: Vec<u8>,
    pub(crate) hops: u8,
    pub(crate) again: bool,
    /// Set if it is the target of a redirect.
    pub(crate) redirect: Option<Box<Redirect>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Redirect {
    /// See [`Redirected`](crate::format::current::Redirected).
    pub(crate) spelling: String,
    pub(crate) chain: Vec<u8>,
    pub(crate) course: Course,
}

impl Request {
    /// A request with nothing set. A bad URL is reported when the request is added.
    pub fn new(url: impl Into<Self>) -> Self {
        url.into()
    }

    fn of(address: Result<Address, Refusal>, text: &str) -> Self {
        let address = address.map_err(|refusal| (refusal, without_credentials(text)));
        Self {
            address,
            priority: 0,
            depth: None,
            not_before: None,
            data: Vec::new(),
            hops: 0,
            again: false,
            redirect: None,
        }
    }

    /// Higher goes first; the default is 0. Within a host the order is strict. Between ready domains each
    /// step is worth 10 seconds of waiting, so that none starves.
    pub fn priority(mut self, priority: i8) -> Self {
        self.priority = priority;
        self
    }

    /// The default is 0 for an added URL, and one more than its page for a link.
    pub fn depth(mut self, depth: u32) -> Self {
        self.depth = Some(depth);
        self
    }

    /// Keeps the URL from being leased before `time`.
    pub fn not_before(mut self, time: SystemTime) -> Self {
        self.not_before = Some(time);
        self
    }

    /// Up to 64 KiB of your own, which are saved with the URL and come back on its lease or notice.
    pub fn data(mut self, data: impl AsRef<[u8]>) -> Self {
        self.data = data.as_ref().to_vec();
        self
    }

    /// Queues the URL even if it has been finished before. One that is still queued stays a duplicate.
    ///
    /// Its lease has no validators. For conditional revisits see [`Builder::revisit_after`](crate::Builder::revisit_after).
    pub fn again(mut self) -> Self {
        self.again = true;
        self
    }

    /// The normalised URL, or why it will be refused.
    pub fn url(&self) -> Result<String, Refusal> {
        self.admissible().map(Address::url)
    }

    /// The normalised host name, unless the URL is refused.
    pub fn host(&self) -> Option<&str> {
        self.address.as_ref().ok().map(Address::host)
    }

    /// Whether it is the target of a [redirect](crate::PageLease::redirect) that leads round in a loop. It will then be
    /// refused, and the redirect's page cannot be had.
    pub fn closes_a_loop(&self) -> bool {
        self.course() == Course::Loop
    }

    /// The normalised URL, or the text that was given if it has no normal form.
    pub(crate) fn text(&self) -> String {
        self.address.as_ref().map_or_else(|(_, text)| text.clone(), Address::url)
    }

    pub(crate) fn course(&self) -> Course {
        self.redirect.as_ref().map_or(Course::Onward, |redirect| redirect.course)
    }

    pub(crate) fn admissible(&self) -> Result<&Address, Refusal> {
        match &self.address {
            Err((refusal, _)) => Err(*refusal),
            Ok(_) if self.data.len() > LARGEST_DATA => Err(Refusal::DataTooLarge),
            Ok(_) if self.hops > MOST_HOPS => Err(Refusal::TooManyRedirects),
            Ok(address) => Ok(address),
        }
    }
}

impl From<&str> for Request {
    fn from(url: &str) -> Self {
        Self::of(Address::parse(url), url)
    }
}

impl From<&String> for Request {
    fn from(url: &String) -> Self {
        url.as_str().into()
    }
}

impl From<String> for Request {
    fn from(url: String) -> Self {
        url.as_str().into()
    }
}

impl From<&Url> for Request {
    fn from(url: &Url) -> Self {
        Self::of(Address::of(url), url.as_str())
    }
}

impl From<Url> for Request {
    fn from(url: Url) -> Self {
        (&url).into()
    }
}

/// What became of the URLs given to [`Frontier::add`](crate::Frontier::add).
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Added {
    /// How many were queued.
    pub new: u64,
    /// How many were known already.
    pub duplicate: u64,
    /// How many were saved for another node of a cluster, which will tell new from duplicate.
    pub forwarded: u64,
    /// The position in the input, from 0, of each that was refused, and why.
    pub refused: Vec<(usize, Refusal)>,
}
