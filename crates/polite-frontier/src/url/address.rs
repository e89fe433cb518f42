//! URLs in their one normal form, split the way the scheduler files them.

use std::fmt::Write;

use url::{Position, Url};

use super::refusal::Refusal;
use crate::error::{Error, ErrorKind, Result};
use crate::format::current::Site;

pub(crate) const LONGEST_URL: usize = 8 * 1024;

impl Site {
    pub(crate) fn usual(tls: bool) -> Self {
        Self { tls, port: if tls { 443 } else { 80 } }
    }

    pub(crate) fn url(self, host: &str, path: &str) -> String {
        let mut url = String::with_capacity(host.len() + path.len() + 14);
        url.push_str(if self.tls { "https://" } else { "http://" });
        url.push_str(host);
        if self != Self::usual(self.tls) {
            let _ = write!(url, ":{}", self.port);
        }
        url + path
    }
}

/// An http(s) URL after WHATWG parsing, with unreserved escapes decoded and the others in upper case,
/// and without its fragment, its credentials or a dot at the end of its host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address {
    /// The host, then the path and query, then any [variant](Self::set_variant).
    text: String,
    path_start: usize,
    pub(crate) site: Site,
}

impl Address {
    pub(crate) fn parse(input: &str) -> Result<Self, Refusal> {
        if input.len() > LONGEST_URL {
            return Err(Refusal::TooLong);
        }
        Self::already_normal(input)
            .map_or_else(|| Self::of(&Url::parse(input).map_err(Refusal::Malformed)?), Ok)
    }

    pub(crate) fn of(url: &Url) -> Result<Self, Refusal> {
        let mut site = match url.scheme() {
            "http" => Site::usual(false),
            "https" => Site::usual(true),
            _ => return Err(Refusal::NotHttp),
        };
        site.port = url.port().unwrap_or(site.port);
        let host = match url.host_str().unwrap_or_default() {
            // Without its dots, what is left may be no host at all, or an address.
            host if host.ends_with('.') => {
                &url::Host::parse(host.trim_end_matches('.')).map_err(Refusal::Malformed)?.to_string()
            }
            host => host,
        };
        let path = &url[Position::BeforePath..Position::AfterQuery];
        if url[..Position::AfterQuery].len() > LONGEST_URL {
            return Err(Refusal::TooLong);
        }
        let mut text = String::with_capacity(host.len() + path.len());
        text.push_str(host);
        push_with_normal_escapes(&mut text, path);
        Ok(Self { text, path_start: host.len(), site })
    }

    /// Recognises the plainest URLs, which most are, in a fifth of the time that parsing takes.
    fn already_normal(input: &str) -> Option<Self> {
        let (tls, rest) = match input.strip_prefix("https://") {
            Some(rest) => (true, rest),
            None => (false, input.strip_prefix("http://")?),
        };
        let path_start = memchr::memchr(b'/', rest.as_bytes())?;
        let (host, path) = rest.as_bytes().split_at(path_start);
        // A last label that starts with a digit may make an IPv4 address, and `xn--` must be valid Punycode.
        let plain_host =
            host.iter().fold(true, |all, byte| all & matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'.' | b'-'))
                && host.rsplit(|&byte| byte == b'.').next()?.first()?.is_ascii_lowercase()
                && !has_pair(host, *b"--");
        let plain_path = !has_pair(path, *b"/.")
            && path.iter().fold(true, |all, &byte| {
                all & matches!(byte, b'a'..=b'z' | b'?'..=b'Z' | b'('..=b';' | b'=' | b'&' | b'_' | b'~' | b'!' | b'$')
            });
        (plain_host && plain_path).then(|| Self { text: rest.to_owned(), path_start, site: Site::usual(tls) })
    }

    pub(crate) fn host(&self) -> &str {
        &self.text[..self.path_start]
    }

    /// The path and query.
    pub(crate) fn path(&self) -> &str {
        &self.text[self.path_start..]
    }

    /// Makes it another entry than its URL. The number goes where the fragment was, so no URL can spell it and no
    /// rule of a robots.txt sees it.
    pub(crate) fn set_variant(&mut self, variant: u64) {
        self.text.truncate(self.text.find('#').unwrap_or(self.text.len()));
        let _ = write!(self.text, "#{variant:016x}");
    }

    /// The path and query of `url`, which this was made of, or nothing if it spells them in their normal form.
    pub(crate) fn spelling_in<'a>(&self, url: &'a Url) -> &'a str {
        let spelt = &url[Position::BeforePath..Position::AfterQuery];
        if spelt == self.path() { "" } else { spelt }
    }

    pub(crate) fn url(&self) -> String {
        self.site.url(self.host(), self.path())
    }
}

/// Whether a stored path is that of a [variant](Address::set_variant).
pub(crate) fn is_variant(path: &str) -> bool {
    path.contains('#')
}

fn has_pair(bytes: &[u8], [first, second]: [u8; 2]) -> bool {
    bytes
        .iter()
        .zip(bytes.iter().skip(1))
        .fold(false, |found, (&a, &b)| found | ((a == first) & (b == second)))
}

fn push_with_normal_escapes(out: &mut String, text: &str) {
    let escaped =
        |part: &str| u8::from_str_radix(part.get(..2).filter(|hex| !hex.starts_with('+'))?, 16).ok();
    let mut parts = text.split('%');
    out.push_str(parts.next().unwrap_or_default());
    // After a stray `%`, decoding could spell a new escape: `%%32e` must not become `%2e`.
    if parts.clone().any(|part| escaped(part).is_none()) {
        return parts.for_each(|part| out.extend(["%", part]));
    }
    for (byte, rest) in parts.filter_map(|part| Some((escaped(part)?, &part[2..]))) {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            out.push(byte.into());
        } else {
            let _ = write!(out, "%{byte:02X}");
        }
        out.push_str(rest);
    }
}

/// The address that a normalised host name spells, if it is no name.
pub(crate) fn literal_address(host: &str) -> Option<std::net::IpAddr> {
    host.trim_matches(['[', ']']).parse().ok()
}

/// The registrable domain of a normalised host, or the whole of an address or of a name that has none.
pub(crate) fn domain_of(host: &str) -> &str {
    if literal_address(host).is_some() { host } else { psl::domain_str(host).unwrap_or(host) }
}

/// The normal form of a host name that a person typed, perhaps with a port or as a whole URL.
pub(crate) fn host_name(input: &str) -> Result<String> {
    let input = input.trim();
    let url = if input.contains("://") { input.to_owned() } else { format!("http://{input}/") };
    match Address::parse(&url) {
        Ok(address) => Ok(address.host().to_owned()),
        Err(refusal) => Err(invalid(input, "a host name", &refusal)),
    }
}

pub(crate) fn invalid(input: &str, wanted: &str, refusal: &Refusal) -> Error {
    Error::new(
        ErrorKind::InvalidInput,
        format_args!("{:?} is not {wanted}: {refusal}", without_credentials(input)),
    )
}

/// Text that was meant as a URL, less anything that may be a user name or password.
pub(crate) fn without_credentials(input: &str) -> String {
    let start = input.find("//").map_or(0, |at| at + 2);
    match input[start..].rfind('@') {
        Some(at) if input[start..start + at].contains(':') || !input[start..start + at].contains('/') => {
            [&input[..start], &input[start + at + 1..]].concat()
        }
        _ => input.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_get_one_normal_form() {
        for (input, normal) in [
            ("HTTP://Example.COM:80", "http://example.com/"),
            (" https://example.com.:443/a/../b/./c#top\r", "https://example.com/b/c"),
            ("http://user:secret@example.com:8080/%7euser/%2f%41", "http://example.com:8080/~user/%2FA"),
            ("http://example.com/?b=1&a=%61", "http://example.com/?b=1&a=a"),
            ("http://example.com/a/%%32e%%32e/b", "http://example.com/a/%%32e%%32e/b"),
            ("http://пример.рф/я", "http://xn--e1afmkfd.xn--p1ai/%D1%8F"),
            ("http://0x7f.1/", "http://127.0.0.1/"),
            ("http://[0::1]:81/", "http://[::1]:81/"),
        ] {
            assert_eq!(Address::parse(input).unwrap().url(), normal);
        }
        assert_eq!(Address::parse("mailto:a@example.com"), Err(Refusal::NotHttp));
        assert_eq!(
            Address::parse(&format!("http://example.com/{}", "я".repeat(2000))),
            Err(Refusal::TooLong)
        );
    }

    #[test]
    fn the_short_cut_agrees_with_the_parser_and_normal_forms_are_stable() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut short_cuts = 0;
        for _ in 0..100_000 {
            let mut url = String::from(["http://", "https://"][random.usize(..2)]);
            for pieces in [
                &["a", "xn--", "0", "0x", ".", "-", "com", ":81"][..],
                &["/"],
                &["/", ".", "a", "?", "%", "%2e", "2", "e"],
            ] {
                for _ in 0..random.usize(1..5) {
                    match random.u8(..12) {
                        0 => url.push(random.u8(..128).into()),
                        _ => url.push_str(pieces[random.usize(..pieces.len())]),
                    }
                }
            }
            let parsed = Url::parse(&url).ok().and_then(|url| Address::of(&url).ok());
            if let Some(plain) = Address::already_normal(&url) {
                assert_eq!(Some(plain), parsed, "{url}");
                short_cuts += 1;
            }
            if let Some(address) = parsed {
                assert_eq!(Url::parse(&address.url()).map(String::from), Ok(address.url()), "{url}");
            }
        }
        assert!(short_cuts > 1000);
    }

    #[test]
    fn messages_never_show_credentials() {
        assert_eq!(without_credentials("ftp://ann:p/w@example.com/a"), "ftp://example.com/a");
        assert_eq!(without_credentials("ftp://example.com/@ann"), "ftp://example.com/@ann");
    }
}
