use std::time::SystemTime;

use url::Url;

use crate::scheduler::report::UrlReport;
use crate::url::address::{Address, without_credentials};
use crate::url::redirect::Course;
use crate::url::refusal::Refusal;

const LARGEST_DATA: usize = 64 << 10;
pub(crate) const LARGEST_TRACKED_DATA: usize = 1 << 20;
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
    /// If it was made from a listed URL, that one has given it this memo and its data.
    pub(crate) memo: Vec<u8>,
    is_listed: bool,
    pub(crate) hops: u8,
    pub(crate) again: bool,
    pub(crate) tracking: Tracking,
    pub(crate) modified: Option<SystemTime>,
    /// Set if it is the target of a redirect, or [foldable](Self::foldable).
    pub(crate) redirect: Option<Box<Redirect>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Tracking {
    None,
    Numbered(u64),
    /// A tracked URL has redirected to it.
    Inherited,
}

#[derive(Clone, Debug, Default)]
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
            memo: Vec::new(),
            is_listed: false,
            hops: 0,
            again: false,
            tracking: Tracking::None,
            modified: None,
            redirect: None,
        }
    }

    /// Higher goes first; the default is 0. Within a host the order is strict. Between ready domains each
    /// step is worth 10 seconds of waiting, so that none starves.
    ///
    /// A queued URL that is added again with a higher priority takes it, and keeps its data. Its host's queue is
    /// sorted for that before its next page, but at most once a second for each 2,000 URLs in it.
    pub fn priority(mut self, priority: i8) -> Self {
        self.priority = priority;
        self
    }

    /// The default is 0 for an added URL, and one more than its page for a link. A queued URL that is added
    /// again with a shorter depth takes it.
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

    /// Has the request accounted for, even across a crash: it ends in a page's lease that you finish, or in a
    /// [saved notice](crate::Frontier::saved_notices). The target of its redirect takes its place in that.
    ///
    /// A second request with the same `id` and host is a duplicate and has no effect, so an input can be given again.
    /// Its data may have 1 MiB.
    pub fn track(mut self, id: u64) -> Self {
        self.tracking = Tracking::Numbered(id);
        self
    }

    /// Tells it from other requests for its URL, as two POSTs must be told apart. It is a duplicate only of a request
    /// with the same URL and number, and `Clean-param` never folds it.
    ///
    /// Its lease has the plain URL. Everywhere else the number follows as a fragment, and
    /// [`explain`](crate::Frontier::explain) knows only the plain URL.
    pub fn variant(mut self, number: u64) -> Self {
        if let Ok(address) = &mut self.address {
            address.set_variant(number);
        }
        self
    }

    /// Lets `Clean-param` fold a [tracked](Self::track) request just as it folds any other.
    ///
    /// Without this, it is folded only into a URL that was added, so that its notice can
    /// [name](crate::SavedNotice::duplicate_of) that URL. With it, the notice may name one that never was.
    pub fn foldable(mut self) -> Self {
        // It is stored as a redirect of no hops, which nothing else is.
        self.redirect.get_or_insert_default();
        self
    }

    /// Passes on a claim of when the page last changed, such as a sitemap's `lastmod`.
    ///
    /// Under [`Builder::revisit_between`](crate::Builder::revisit_between), an old page starts with a long interval,
    /// and a new claim brings the next visit forward. Two false ones in a row end that until the page does change.
    pub fn modified(mut self, time: SystemTime) -> Self {
        self.modified = Some(time);
        self
    }

    /// Its [priority](Self::priority).
    pub fn get_priority(&self) -> i8 {
        self.priority
    }

    /// Its [data](Self::data).
    pub fn get_data(&self) -> &[u8] {
        &self.data
    }

    /// Whether it is [tracked](Self::track).
    pub fn is_tracked(&self) -> bool {
        self.tracking != Tracking::None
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

    /// The normalised URL, or the text that was given if it has no normal form. Neither has credentials.
    pub fn text(&self) -> String {
        self.address.as_ref().map_or_else(|(_, text)| text.clone(), Address::url)
    }

    pub(crate) fn course(&self) -> Course {
        self.redirect.as_ref().map_or(Course::Onward, |redirect| redirect.course)
    }

    pub(crate) fn admissible(&self) -> Result<&Address, Refusal> {
        // A URL that was tracked may be queued again or redirect, with all its data.
        let largest_data = if self.is_tracked() || self.is_listed || self.hops > 0 {
            LARGEST_TRACKED_DATA
        } else {
            LARGEST_DATA
        };
        match &self.address {
            Err((refusal, _)) => Err(*refusal),
            Ok(_) if self.data.len() > largest_data => Err(Refusal::DataTooLarge),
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

/// With its depth, priority, data and memo.
impl From<&UrlReport> for Request {
    fn from(report: &UrlReport) -> Self {
        let request = Self::new(&report.url).depth(report.depth).priority(report.priority).data(&report.data);
        Self { memo: report.memo.clone(), is_listed: true, ..request }
    }
}

impl From<Url> for Request {
    fn from(url: Url) -> Self {
        (&url).into()
    }
}

/// What became of the URLs given to [`Frontier::add`](crate::Frontier::add).
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize)]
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
