use std::fmt::Display;
use std::time::{Duration, SystemTime};

use http::header::{CACHE_CONTROL, DATE, ETAG, LAST_MODIFIED, LOCATION, RETRY_AFTER};
use http::{HeaderMap, HeaderName, StatusCode};
use robots_policy::{Rules, printable};
use url::Url;

const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(7 * 24);
/// Longer validators and reasons would only bloat the store.
const LONGEST_TEXT: usize = 512;

/// What came of a request.
///
/// The frontier reads the status and the `Location`, `Retry-After`, `Cache-Control`, `Date`, `ETag` and
/// `Last-Modified` headers.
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
}

#[derive(Clone, Debug)]
pub(crate) enum Fault {
    Passing(String),
    Final(String),
    Abandoned,
}

#[derive(Clone, Copy, Debug)]
enum RetryAfter {
    In(Duration),
    At(SystemTime),
}

impl Reply {
    /// An HTTP answer. `url` is the URL that really answered, as your client reports it: if the client
    /// followed a redirect by itself, behind the gate's back, `finish` fails and says so.
    pub fn new(url: &Url, status: StatusCode, headers: &HeaderMap) -> Self {
        let text = |name: HeaderName| headers.get(name).and_then(|value| value.to_str().ok()).map(str::trim);
        let validator =
            |name| text(name).filter(|text| text.len() <= LONGEST_TEXT).unwrap_or_default().to_owned();
        let location = status.is_redirection().then(|| headers.get(LOCATION)).flatten();
        Self {
            url: Some(url.as_str().to_owned()),
            status: Some(status.as_u16()),
            location: location.and_then(|value| url.join(&String::from_utf8_lossy(value.as_bytes())).ok()),
            retry_after: text(RETRY_AFTER).and_then(|value| retry_after(value, text(DATE))),
            max_age: max_age(headers),
            etag: validator(ETAG),
            last_modified: validator(LAST_MODIFIED),
            ..Self::default()
        }
    }

    /// Gives a robots.txt its body. Only the first [`Rules::MAX_FILE_SIZE`] bytes are kept, and a page's
    /// body is not needed.
    pub fn body(mut self, body: impl AsRef<[u8]>) -> Self {
        let body = body.as_ref();
        self.body = body[..body.len().min(Rules::MAX_FILE_SIZE)].to_vec();
        self
    }

    /// Marks an answer whose body did not arrive whole. It counts as a network error.
    pub fn broke_off(mut self, reason: impl Display) -> Self {
        self.fault = Some(Fault::Passing(brief(reason)));
        self
    }

    /// No answer came: a time-out, or a DNS, TLS or connection error. The request will be tried again.
    pub fn failed(reason: impl Display) -> Self {
        Self::default().broke_off(reason)
    }

    /// You chose not to send the request, say because the address is private. That is final: the URL
    /// fails at once, and for a robots.txt so do its origin's URLs.
    pub fn refused(reason: impl Display) -> Self {
        Self { fault: Some(Fault::Final(brief(reason))), ..Self::default() }
    }

    pub(crate) fn abandoned() -> Self {
        Self { fault: Some(Fault::Abandoned), ..Self::default() }
    }

    /// The HTTP status, if an answer came.
    pub fn status(&self) -> Option<u16> {
        self.status
    }

    /// What went wrong, if this is not a page's answer: a fault, a 5xx or a 429.
    pub fn failure(&self) -> Option<String> {
        match (&self.fault, self.status) {
            (Some(Fault::Passing(why) | Fault::Final(why)), _) => Some(why.clone()),
            (Some(Fault::Abandoned), _) => Some(crate::Reason::Abandoned.to_string()),
            (None, Some(status @ (..200 | 429 | 500..))) => Some(format!("HTTP {status}")),
            (None, _) => None,
        }
    }

    pub(crate) fn is_final(&self) -> bool {
        matches!(self.fault, Some(Fault::Final(_)))
    }

    pub(crate) fn asks_for_a_pause(&self) -> bool {
        matches!(self.status, Some(429 | 503))
    }

    pub(crate) fn retry_after(&self, wall: impl FnOnce() -> SystemTime) -> Option<Duration> {
        let wait = match self.retry_after? {
            RetryAfter::In(wait) => wait,
            RetryAfter::At(time) => time.duration_since(wall()).unwrap_or_default(),
        };
        Some(wait.min(LONGEST_RETRY_AFTER))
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

/// A date is measured from the server's own `Date` if it sent one, since its clock may not agree with ours.
fn retry_after(value: &str, date: Option<&str>) -> Option<RetryAfter> {
    seconds(value).map(RetryAfter::In).or_else(|| {
        let time = httpdate::parse_http_date(value).ok()?;
        let sent = date.and_then(|date| httpdate::parse_http_date(date).ok());
        Some(sent.map_or(RetryAfter::At(time), |sent| {
            RetryAfter::In(time.duration_since(sent).unwrap_or_default())
        }))
    })
}

fn max_age(headers: &HeaderMap) -> Option<Duration> {
    let directives = headers.get_all(CACHE_CONTROL).into_iter().filter_map(|value| value.to_str().ok());
    directives.flat_map(|list| list.split(',')).find_map(|directive| {
        let (name, value) = directive.split_once('=')?;
        name.trim().eq_ignore_ascii_case("max-age").then(|| seconds(value.trim().trim_matches('"')))?
    })
}
