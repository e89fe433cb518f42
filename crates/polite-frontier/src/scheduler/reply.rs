pub(crate) mod challenge;

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use http::header::{
    CACHE_CONTROL, CONTENT_ENCODING, CONTENT_LENGTH, DATE, ETAG, LAST_MODIFIED, LOCATION, RETRY_AFTER,
    TRANSFER_ENCODING,
};
use http::{HeaderMap, HeaderName, StatusCode};
use percent_encoding::{AsciiSet, percent_encode};
use robots_policy::{Rules, printable};
use serde::{Deserialize, Serialize};
use url::Url;

use super::notices::notice::Reason;
use super::reply::challenge::is_challenge;
use crate::clock::Moment;

const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(7 * 24);
/// Longer validators and reasons would only bloat the store.
const LONGEST_TEXT: usize = 512;
const LONGEST_MEMO: usize = 16 << 10;

/// What came of a request.
///
/// The frontier reads the status and the `Location`, `Retry-After`, `Cache-Control`, `Date`, `ETag` and
/// `Last-Modified` headers, and those that mark a bot challenge.
///
/// Make it as soon as the answer is in. The time from the lease to that moment is taken for the host's answer
/// time, so what you do before `finish` does not count against the host. The default reply says nothing, and
/// counts as a failed try.
#[derive(Clone, Debug, Default)]
pub struct Reply {
    pub(crate) url: Option<String>,
    pub(crate) status: Option<u16>,
    pub(crate) fault: Option<Fault>,
    pub(crate) location: Option<Url>,
    retry_after: Option<RetryAfter>,
    pub(crate) max_age: Option<Duration>,
    pub(crate) etag: String,
    pub(crate) last_modified: String,
    pub(crate) body: Vec<u8>,
    /// The headers announce a body, and none has been given.
    pub(crate) lacks_its_body: bool,
    pub(crate) made_at: Option<Moment>,
    pub(crate) took: Option<Duration>,
    pub(crate) changed_cookies: bool,
    pub(crate) digest: Option<u64>,
    pub(crate) memo: Vec<u8>,
    pub(crate) has_changed: Option<bool>,
    pub(crate) depends_on_depth: bool,
    pub(crate) is_last_try: bool,
    pub(crate) is_without_request: bool,
    pub(crate) drops_data: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Fault {
    /// The site's, and worth another try.
    Passing(String),
    /// As `Passing`, after the site had kept us waiting.
    TimedOut(String),
    /// The caller will never send the request.
    Final(String),
    /// The caller could not send the request just now.
    NotSent(String),
    /// The request was lost with its connection, through nobody's fault.
    Interrupted(String),
    /// The answer is a bot challenge.
    Challenge,
    /// The lease was dropped or expired.
    Abandoned,
    /// The lease was given back.
    Released,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum RetryAfter {
    In(Duration),
    At(SystemTime),
}

impl Reply {
    /// An HTTP answer. `url` is the URL that really answered, as your client reports it: if the client
    /// followed a redirect by itself, behind the gate's back, `finish` fails and says so.
    pub fn new(url: &Url, status: StatusCode, headers: &HeaderMap) -> Self {
        let text = |name: HeaderName| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
        let validator = |name| match text(name) {
            Some(text) if text.len() <= LONGEST_TEXT && is_of_the_page(status.as_u16()) => text.to_owned(),
            _ => String::new(),
        };
        let location = status.is_redirection().then(|| headers.get(LOCATION)).flatten();
        Self {
            url: Some(url.as_str().to_owned()),
            status: Some(status.as_u16()),
            location: location.and_then(|value| resolve_location(url, value.as_bytes())),
            fault: is_challenge(headers).then_some(Fault::Challenge),
            retry_after: longest_retry_after(headers),
            max_age: max_age(headers),
            etag: validator(ETAG),
            last_modified: validator(LAST_MODIFIED),
            lacks_its_body: status != StatusCode::NO_CONTENT && announces_a_body(headers),
            made_at: Some(Moment::now()),
            ..Self::default()
        }
    }

    /// Gives a robots.txt its body. Only the first [`Rules::MAX_FILE_SIZE`] bytes are kept, and a page's
    /// body is not needed. If the headers of a 2xx announce a body, `finish` fails without it.
    pub fn body(mut self, body: impl AsRef<[u8]>) -> Self {
        let body = body.as_ref();
        self.body = body[..body.len().min(Rules::MAX_FILE_SIZE)].to_vec();
        self.lacks_its_body = false;
        self.made_at = Some(Moment::now());
        self
    }

    /// Says how long the host took to answer, if you know better than the time from the lease to this reply.
    pub fn took(mut self, time: Duration) -> Self {
        self.took = Some(time);
        self
    }

    /// Marks an answer whose body did not arrive whole. It counts as a network error, unless it is a redirect
    /// or a 4xx, whose status says all that matters.
    pub fn broke_off(mut self, reason: impl Display) -> Self {
        if !matches!((&self.fault, self.status), (Some(Fault::Challenge), _) | (_, Some(300..500))) {
            self.fault = Some(Fault::Passing(brief(reason)));
        }
        self
    }

    /// Marks an answer as a bot challenge, if you know one by its body. It counts as a 429 does.
    ///
    /// One that Cloudflare, AWS WAF, Vercel, SiteGround or DataDome has marked with a header needs no call.
    pub fn challenged(mut self) -> Self {
        self.fault = Some(Fault::Challenge);
        self
    }

    /// Says that the answer changed the cookies that you will send. A redirect that then leads back, directly or
    /// by way of others, is followed and not taken for a loop.
    pub fn changed_cookies(mut self) -> Self {
        self.changed_cookies = true;
        self
    }

    /// Gives a hash of what a page has to say, for [`Builder::avoid_traps`](crate::Builder::avoid_traps), when its
    /// lease [wants one](crate::PageLease::wants_digest).
    ///
    /// Pages that say the same must get the same hash, so leave out their links and any echo of their own URL.
    pub fn digest(mut self, digest: u64) -> Self {
        self.digest = Some(digest);
        self
    }

    /// Saves bytes of your own with a page, which come back on the [lease](crate::PageLease::memo) of its
    /// revisit. Only the first 16 KiB are kept. A 304 without a memo keeps the earlier one.
    pub fn memo(mut self, memo: impl AsRef<[u8]>) -> Self {
        let memo = memo.as_ref();
        self.memo = memo[..memo.len().min(LONGEST_MEMO)].to_vec();
        self
    }

    /// Says whether a revisited page has changed, for [`Builder::revisit_between`](crate::Builder::revisit_between).
    /// Without this it has, unless the answer is a 304 or repeats the last one's validators.
    pub fn changed(mut self, has_changed: bool) -> Self {
        self.has_changed = Some(has_changed);
        self
    }

    /// Says that the page has links, and that you limit the depth, so that it would lead further from a shorter depth.
    /// See [`Frontier::follow_shorter_ways`](crate::Frontier::follow_shorter_ways).
    pub fn depends_on_depth(mut self) -> Self {
        self.depends_on_depth = true;
        self
    }

    /// Says that a page must not be tried again if this is a failure, as with a POST that may have taken effect.
    /// Its host backs off all the same.
    pub fn last_try(mut self) -> Self {
        self.is_last_try = true;
        self
    }

    /// Has the page's [data](crate::Request::data) dropped if it is now done. One that fails keeps it, for a retry.
    pub fn drop_data(mut self) -> Self {
        self.drops_data = true;
        self
    }

    /// Says that the host never saw a request, as when the answer is from your own cache. The page's fate follows
    /// from the reply as usual, but the host gets no new rest and no back-off.
    pub fn without_request(mut self) -> Self {
        self.is_without_request = true;
        self
    }

    /// No answer came, because of a DNS, TLS or connection error. The request will be tried again.
    pub fn failed(reason: impl Display) -> Self {
        Self::default().broke_off(reason)
    }

    /// No answer came in time. It counts as [`failed`](Self::failed) does, except that the retries of a
    /// robots.txt that hangs do not keep a crawl alive. A failure after 10 seconds counts as this one anyway.
    pub fn timed_out(reason: impl Display) -> Self {
        Self::of_fault(Fault::TimedOut(brief(reason)))
    }

    /// You could not send the request, for a reason on your side such as no open files or a dead resolver.
    ///
    /// That costs no try and starts no embargo. The host is leased again after 1 second, doubling up to 32.
    /// Those waits keep a crawl alive until they add up to [`Builder::max_wait`](crate::Builder::max_wait).
    pub fn not_sent(reason: impl Display) -> Self {
        Self::of_fault(Fault::NotSent(brief(reason)))
    }

    /// The request was lost with its connection, and the next will go another way: it crossed the server's close
    /// of a kept connection, or you are falling back to another protocol.
    ///
    /// It is leased again at the host's next turn, at the cost of no try and no back-off. So do not report the
    /// next failure in this way too.
    pub fn interrupted(reason: impl Display) -> Self {
        Self::of_fault(Fault::Interrupted(brief(reason)))
    }

    /// You chose not to send the request, say because the address is private. That is final: the URL
    /// fails at once, and for a robots.txt so do its origin's URLs.
    pub fn refused(reason: impl Display) -> Self {
        Self::of_fault(Fault::Final(brief(reason)))
    }

    /// Makes the URL fail at once, though its host has answered, as when its body is too large for you to keep.
    ///
    /// The host is not backed off from, and [`retry_failed`](crate::Frontier::retry_failed) queues the URL again.
    #[must_use]
    pub fn incomplete(mut self, reason: impl Display) -> Self {
        self.fault = Some(Fault::Final(brief(reason)));
        self
    }

    pub(crate) fn of_fault(fault: Fault) -> Self {
        Self { fault: Some(fault), ..Self::default() }
    }

    /// For a lease that is given back unused.
    pub(crate) fn unused() -> Self {
        Self::of_fault(Fault::Released).without_request()
    }

    /// The HTTP status, if an answer came.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// What went wrong, if this is not a page's answer: a fault, a 5xx, a 408, a 429 or a bot challenge.
    pub fn failure(&self) -> Option<String> {
        match (&self.fault, self.status) {
            (
                Some(
                    Fault::Passing(why)
                    | Fault::TimedOut(why)
                    | Fault::Final(why)
                    | Fault::NotSent(why)
                    | Fault::Interrupted(why),
                ),
                _,
            ) => Some(why.clone()),
            (Some(Fault::Challenge), status) => {
                Some(format!("a bot challenge (HTTP {})", status.unwrap_or(0)))
            }
            (Some(Fault::Abandoned | Fault::Released), _) => Some(Reason::Abandoned.to_string()),
            (None, None) => Some("the reply was empty".to_owned()),
            (None, Some(status @ (..200 | 408 | 429 | 500..))) => Some(format!("HTTP {status}")),
            (None, Some(_)) => None,
        }
    }

    pub(crate) fn is_final(&self) -> bool {
        matches!(self.fault, Some(Fault::Final(_)))
    }

    /// Whether the lease ended without saying anything about its URL or its host.
    pub(crate) fn costs_no_try(&self) -> bool {
        matches!(self.fault, Some(Fault::NotSent(_) | Fault::Interrupted(_) | Fault::Released))
    }

    pub(crate) fn asks_for_a_pause(&self) -> bool {
        matches!(self.status, Some(429 | 503)) || self.is_challenge()
    }

    /// Whether finishing a page's lease with it can [pause](crate::Lease::pauses) the host.
    pub fn may_pause_its_host(&self) -> bool {
        self.failure().is_some() || self.retry_after.is_some() || matches!(self.status, Some(402 | 403))
    }

    /// Whether the answer is a bot challenge. Follow nothing that it leads to.
    pub fn is_challenge(&self) -> bool {
        matches!(self.fault, Some(Fault::Challenge))
    }

    /// Whether it is a redirect that a client without its cookies would have to pass through again.
    pub(crate) fn is_cookie_gate(&self) -> bool {
        self.changed_cookies && self.location.is_some() && !matches!(self.status, Some(301 | 308))
    }

    /// The pause that the answer asks for with `Retry-After`, as far as it is honoured: on a redirect, an error or a
    /// bot challenge, and for up to 7 days.
    pub fn asked_pause(&self) -> Option<Duration> {
        self.retry_after(SystemTime::now)
    }

    pub(crate) fn retry_after(&self, wall: impl FnOnce() -> SystemTime) -> Option<Duration> {
        if self.status.is_some_and(is_of_the_page) && !self.is_challenge() {
            return None;
        }
        let wait = match self.retry_after? {
            RetryAfter::In(wait) => wait,
            RetryAfter::At(time) => time.duration_since(wall()).unwrap_or_default(),
        };
        Some(wait.min(LONGEST_RETRY_AFTER))
    }
}

/// Whether an answer is the page itself, or says that the page is unchanged. The validators of any other describe
/// only its own body, and a server may go on matching them after the page is back.
pub(crate) fn is_of_the_page(status: u16) -> bool {
    matches!(status, 200..300 | 304)
}

/// Bytes outside ASCII are escaped one for one, since nothing says which charset they are in.
fn resolve_location(url: &Url, location: &[u8]) -> Option<Url> {
    url.join(&percent_encode(location, &AsciiSet::EMPTY).to_string()).ok()
}

fn announces_a_body(headers: &HeaderMap) -> bool {
    match headers.get(CONTENT_LENGTH) {
        Some(length) => length.as_bytes().iter().any(|digit| (b'1'..=b'9').contains(digit)),
        None => headers.contains_key(TRANSFER_ENCODING) || headers.contains_key(CONTENT_ENCODING),
    }
}

fn brief(reason: impl Display) -> String {
    let mut text = printable(&reason.to_string());
    text.truncate(text.floor_char_boundary(LONGEST_TEXT));
    text
}

fn seconds(text: &str) -> Option<Duration> {
    let number: f64 = text.starts_with(|c: char| c.is_ascii_digit()).then(|| text.parse().ok())??;
    Some(Duration::try_from_secs_f64(number).unwrap_or(Duration::MAX))
}

/// One of HTTP's three forms, or the form of mail, which has a zone such as `+0000` or `UTC`.
fn date(text: &str) -> Option<SystemTime> {
    httpdate::parse_http_date(text).ok().or_else(|| {
        let parser = jiff::fmt::rfc2822::DateTimeParser::new().relaxed_weekday(true);
        parser.parse_timestamp(text).ok()?.try_into().ok()
    })
}

/// A date is measured from the server's own `Date` if it sent one, since its clock may not agree with ours.
fn retry_after(value: &str, sent_at: Option<&str>) -> Option<RetryAfter> {
    if let Some(wait) = seconds(value) {
        return Some(RetryAfter::In(wait));
    }
    let time = date(value)?;
    Some(match sent_at.and_then(date) {
        Some(sent_at) => RetryAfter::In(time.duration_since(sent_at).unwrap_or_default()),
        None => RetryAfter::At(time),
    })
}

/// A server and the proxy in front of it may each add one.
fn longest_retry_after(headers: &HeaderMap) -> Option<RetryAfter> {
    let texts = |name| headers.get_all(name).iter().filter_map(|value| value.to_str().ok()).map(str::trim);
    texts(RETRY_AFTER).filter_map(|value| retry_after(value, texts(DATE).next())).max()
}

fn max_age(headers: &HeaderMap) -> Option<Duration> {
    let directives = headers.get_all(CACHE_CONTROL).into_iter().filter_map(|value| value.to_str().ok());
    directives.flat_map(|list| list.split(',')).find_map(|directive| {
        let (name, value) = directive.split_once('=')?;
        name.trim().eq_ignore_ascii_case("max-age").then(|| seconds(value.trim().trim_matches('"')))?
    })
}
