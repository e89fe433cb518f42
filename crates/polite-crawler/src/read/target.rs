//! Where a link or an image leads, without what differs at each visit: session ids, nonces and cache busters.

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// Parameters whose names end so never say which page is meant.
const TOKENS: [&str; 16] = [
    "sessid",
    "sessionid",
    "session_id",
    "nonce",
    "csrf",
    "csrf_token",
    "csrftoken",
    "xsrf",
    "sectok",
    "sesskey",
    "form_key",
    "authenticity_token",
    "cachebust",
    "cachebuster",
    "nocache",
    "cache_bust",
];
const CACHE_BUSTERS: [&str; 6] = ["_", "cb", "rand", "random", "rnd", "tseed"];
/// In a link these may name a video, a topic or a release.
const CACHE_BUSTERS_OF_IMAGES: [&str; 7] = ["v", "ver", "version", "t", "ts", "timestamp", "cache"];
/// With a short value, these may name a story or a search.
const TOKENS_IF_LONG: [&str; 5] = ["sid", "session", "token", "oscsid", "zenid"];
const SHORTEST_TOKEN: usize = 16;
/// A number within so many seconds of the time of the answer is a reading of the clock.
const TOLERANCE: i64 = 120;
/// Cloudflare scrambles each mail address anew for each visit, with the key in its first byte.
const SCRAMBLED_MAIL: &str = "/cdn-cgi/l/email-protection#";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Target {
    Link,
    Image,
}

impl Target {
    fn is_passing(self, parameter: &str, now: i64) -> bool {
        let (name, value) = parameter.split_once('=').unwrap_or(("", parameter));
        let is_one_of = |names: &[&str]| names.iter().any(|it| name.eq_ignore_ascii_case(it));
        let ends_with = |end: &&str| {
            name.get(name.len().wrapping_sub(end.len())..).is_some_and(|it| it.eq_ignore_ascii_case(end))
        };
        let is_the_time = value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
            && value
                .get(..10)
                .and_then(|seconds| seconds.parse::<i64>().ok())
                .is_some_and(|it| (it - now).abs() <= TOLERANCE);
        is_the_time
            || TOKENS.iter().any(ends_with)
            || is_one_of(&CACHE_BUSTERS)
            || self == Self::Image && is_one_of(&CACHE_BUSTERS_OF_IMAGES)
            || value.len() >= SHORTEST_TOKEN && is_one_of(&TOKENS_IF_LONG)
    }

    /// Adds a reference to the hash `so_far`. `now` is the time of the answer, in seconds from 1970.
    pub(crate) fn hash(self, reference: &str, now: i64, so_far: u64) -> u64 {
        if memchr::memchr3(b'?', b';', b'#', reference.as_bytes()).is_none() {
            return xxh3_64_with_seed(reference.as_bytes(), so_far);
        }
        if let Some(address) = unscrambled_mail(reference) {
            return xxh3_64_with_seed(&address, so_far);
        }
        let mut pieces = reference.split(['?', ';', '&', '#']);
        let lasting = pieces
            .next()
            .into_iter()
            .chain(pieces.filter(|piece| !piece.is_empty() && !self.is_passing(piece, now)));
        lasting.fold(so_far, |hash, piece| xxh3_64_with_seed(piece.as_bytes(), hash))
    }
}

fn unscrambled_mail(reference: &str) -> Option<Vec<u8>> {
    let bytes =
        data_encoding::HEXLOWER_PERMISSIVE.decode(reference.split_once(SCRAMBLED_MAIL)?.1.as_bytes()).ok()?;
    let (key, scrambled) = bytes.split_first()?;
    Some(scrambled.iter().map(|byte| byte ^ key).collect())
}
