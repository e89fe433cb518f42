//! Cookies, in memory only. Each site, a registrable domain, has a jar of its own, so none can reach another's.

use cookie_store::{Cookie, RawCookie};
use hashbrown::HashMap;
use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderValue};
use jiff::Timestamp;
use parking_lot::Mutex;
use url::Url;

use super::cookie_date;
use super::domain::domain;

const LARGEST_COOKIE: usize = 4096;
const MOST_OF_A_SITE: usize = 180;
/// Servers refuse a longer header, so the oldest cookies are left out of it.
const LONGEST_HEADER: usize = 8000;
/// The jars that have gone longest without use are dropped to keep all within this many bytes.
const MEMORY: usize = 32 << 20;

/// The oldest cookie is first. Each character in it stands for one byte, since sites send any.
pub(crate) type Jar = Vec<Cookie<'static>>;
pub(crate) type JarsBySite = HashMap<Box<str>, Jar>;

pub(super) fn bytes_as_characters(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

pub(super) fn site_of(url: &Url) -> &str {
    domain(url.host_str().unwrap_or_default())
}

fn memory(cookie: &Cookie<'_>) -> usize {
    let scope = cookie.path.len() + cookie.domain.as_cow().map_or(0, |domain| domain.len());
    2 * size_of::<Cookie<'_>>() + cookie.name().len() + cookie.value().len() + 2 * scope
}

/// The parser knows only a few forms of date, so it is given the cookie's lifetime in seconds instead.
fn parse(line: &HeaderValue, url: &Url) -> Option<Cookie<'static>> {
    let mut line = bytes_as_characters(line.as_bytes());
    let attributes = line.split(';').skip(1).filter_map(|attribute| attribute.split_once('='));
    let dates = attributes.filter(|(name, _)| name.trim().eq_ignore_ascii_case("expires"));
    if let Some(expiry) = dates.filter_map(|(_, date)| cookie_date::parse(date)).last()
        && RawCookie::parse(line.as_str()).ok()?.max_age().is_none()
    {
        let seconds = expiry.duration_since(Timestamp::now()).as_secs().clamp(0, i32::MAX.into());
        line += &format!("; Max-Age={seconds}");
    }
    Cookie::parse(line, url).ok().map(Cookie::into_owned)
}

#[derive(Default)]
struct Jars {
    /// The user's cookies, with which a site's jar starts.
    given: JarsBySite,
    /// A jar that is used moves to the newer half. When that is full, the older half is dropped.
    newer: JarsBySite,
    older: JarsBySite,
    newer_memory: usize,
}

impl Jars {
    fn is_empty(&self) -> bool {
        self.given.is_empty() && self.newer.is_empty() && self.older.is_empty()
    }

    fn take(&mut self, site: &str) -> Jar {
        let Some(jar) = self.newer.remove(site) else {
            return self.older.remove(site).or_else(|| self.given.get(site).cloned()).unwrap_or_default();
        };
        self.newer_memory -= jar.iter().map(memory).sum::<usize>();
        jar
    }

    fn use_jar<T>(&mut self, site: &str, act: impl FnOnce(&mut Jar) -> T) -> T {
        let mut jar = self.take(site);
        jar.retain(|cookie| !cookie.is_expired());
        let most = jar.len().max(MOST_OF_A_SITE);
        let result = act(&mut jar);
        jar.drain(..jar.len().saturating_sub(most));
        if self.newer_memory > MEMORY / 2 {
            (self.older, self.newer_memory) = (std::mem::take(&mut self.newer), 0);
        }
        if !jar.is_empty() || self.given.contains_key(site) {
            self.newer_memory += jar.iter().map(memory).sum::<usize>();
            self.newer.insert(site.into(), jar);
        }
        result
    }
}

pub(crate) struct Cookies(Mutex<Jars>);

impl Cookies {
    pub(crate) fn new(given: JarsBySite) -> Self {
        Self(Mutex::new(Jars { given, ..Jars::default() }))
    }

    /// The value of a request's `Cookie` header.
    pub(crate) fn header(&self, url: &Url) -> Option<HeaderValue> {
        let mut jars = self.0.lock();
        if jars.is_empty() {
            return None;
        }
        let text = jars.use_jar(site_of(url), |jar| {
            let mut length = 0;
            let fits = |cookie: &&Cookie<'_>| {
                length += cookie.name().len() + cookie.value().len() + "=; ".len();
                length <= LONGEST_HEADER
            };
            let mut sent: Vec<_> =
                jar.iter().rev().filter(|cookie| cookie.matches(url)).take_while(fits).collect();
            // RFC 6265 puts longer paths first, and then older cookies.
            sent.sort_by_key(|cookie| cookie.path.len());
            let pairs = sent.iter().rev().map(|cookie| format!("{}={}", cookie.name(), cookie.value()));
            pairs.collect::<Vec<_>>().join("; ")
        });
        let bytes: Vec<u8> = text.chars().map(|character| character as u8).collect();
        let mut value = HeaderValue::from_bytes(&bytes).ok().filter(|value| !value.is_empty())?;
        value.set_sensitive(true);
        Some(value)
    }

    /// Takes in a response's cookies, and returns whether that changed any.
    pub(crate) fn store(&self, url: &Url, headers: &HeaderMap) -> bool {
        if !headers.contains_key(SET_COOKIE) {
            return false;
        }
        let lines = headers.get_all(SET_COOKIE).iter().filter(|line| line.len() <= LARGEST_COOKIE);
        let parsed = lines.filter_map(|line| parse(line, url));
        let cookies: Jar = parsed.collect();
        let store_all =
            |jar: &mut Jar| cookies.into_iter().map(|cookie| put(jar, cookie)).filter(|&it| it).count();
        self.0.lock().use_jar(site_of(url), store_all) > 0
    }
}

/// Adds, replaces or deletes a cookie. Returns whether the jar will now send something else.
pub(super) fn put(jar: &mut Jar, new: Cookie<'static>) -> bool {
    let is_replaced = |old: &Cookie<'_>| {
        old.name() == new.name() && *old.path == *new.path && old.domain.as_cow() == new.domain.as_cow()
    };
    let old = jar.iter().position(is_replaced).map(|at| jar.remove(at));
    if new.is_expired() {
        return old.is_some();
    }
    let is_changed = old.is_none_or(|old| old.value() != new.value());
    jar.push(new);
    is_changed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn set(cookies: &Cookies, url: &str, line: &[u8]) -> bool {
        cookies.store(
            &url.parse().unwrap(),
            &[(SET_COOKIE, HeaderValue::from_bytes(line).unwrap())].into_iter().collect(),
        )
    }

    fn sent(cookies: &Cookies, url: &str) -> Vec<u8> {
        cookies.header(&url.parse().unwrap()).map_or(Vec::new(), |value| value.as_bytes().to_vec())
    }

    #[test]
    fn a_cookie_goes_back_to_its_own_site_alone_and_byte_for_byte() {
        let cookies = Cookies::new(JarsBySite::new());
        for line in
            [&b"all=\xfc; Domain=a.co.uk"[..], b"suffix=1; Domain=co.uk", b"own=1; Path=/x", b"tls=1; Secure"]
        {
            assert!(set(&cookies, "https://www.a.co.uk/", line));
        }
        assert!(!set(&cookies, "https://www.a.co.uk/", b"foreign=1; Domain=b.co.uk"));
        assert_eq!(sent(&cookies, "http://www.a.co.uk/x/y"), b"own=1; all=\xfc; suffix=1");
        assert_eq!(sent(&cookies, "https://shop.a.co.uk/x"), b"all=\xfc; suffix=1");
        assert_eq!(sent(&cookies, "https://b.co.uk/"), b"");
    }

    #[test]
    fn only_another_value_or_a_deletion_is_a_change() {
        let cookies = Cookies::new(JarsBySite::new());
        let lines = ["a=1", "a=1; Path=/", "a=2", "a=; Max-Age=0", "a=; Max-Age=0"];
        assert_eq!(
            lines.map(|line| set(&cookies, "http://h.com/", line.as_bytes())),
            [true, false, true, true, false]
        );
        assert_eq!(sent(&cookies, "http://h.com/"), b"");
    }

    #[test]
    fn a_date_in_any_form_deletes_a_cookie_unless_its_max_age_says_otherwise() {
        for (attributes, expected) in [
            ("expires=Thu, 01 Jan 1970 00:00:00 UTC", ""),
            ("Expires=Thu, 01 Jan 1970 00:00:00 -0000; Path=/", ""),
            ("Max-Age=60; Expires=Thu, 01 Jan 1970 00:00:00 UTC", "a=2"),
            ("Expires=Fri, 31 Dec 9999 23:59:59 UTC", "a=2"),
            ("Expires=never", "a=2"),
        ] {
            let cookies = Cookies::new(JarsBySite::new());
            set(&cookies, "http://h.com/", b"a=1");
            set(&cookies, "http://h.com/", format!("a=2; {attributes}").as_bytes());
            assert_eq!(sent(&cookies, "http://h.com/"), expected.as_bytes(), "{attributes}");
        }
    }

    #[test]
    fn a_flood_of_cookies_is_bounded_and_spares_a_site_that_is_in_use() {
        let (cookies, large) = (Cookies::new(JarsBySite::new()), "x".repeat(4000));
        set(&cookies, "http://shop.com/", b"cart=1");
        for number in 0..12_000 {
            set(&cookies, &format!("http://h{}.com/", number / 200), format!("c{number}={large}").as_bytes());
            assert_eq!(sent(&cookies, "http://shop.com/"), b"cart=1");
        }
        assert!((4000..=LONGEST_HEADER).contains(&sent(&cookies, "http://h59.com/").len()));
        let jars = cookies.0.lock();
        let all = || jars.newer.values().chain(jars.older.values());
        assert!(
            all().all(|jar| jar.len() <= MOST_OF_A_SITE)
                && all().flatten().map(memory).sum::<usize>() <= MEMORY
        );
    }
}
