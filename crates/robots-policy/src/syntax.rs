//! One line as a key and a value.

use memchr::memchr;

use crate::dialect::starts_with;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Key {
    UserAgent,
    Allow,
    Disallow,
    CrawlDelay,
    RequestRate,
    VisitTime,
    Sitemap,
    CleanParam,
    Host,
    ContentSignal,
    ContentUsage,
    Unknown,
}

impl Key {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::UserAgent => "User-agent",
            Self::Allow => "Allow",
            Self::Disallow => "Disallow",
            Self::CrawlDelay => "Crawl-delay",
            Self::RequestRate => "Request-rate",
            Self::VisitTime => "Visit-time",
            Self::Sitemap => "Sitemap",
            Self::CleanParam => "Clean-param",
            Self::Host => "Host",
            Self::ContentSignal => "Content-Signal",
            Self::ContentUsage => "Content-Usage",
            Self::Unknown => "",
        }
    }

    fn of(written: &[u8]) -> Self {
        let spellings: &[(&str, Self)] = match written.first().map(u8::to_ascii_lowercase) {
            Some(b'd') => &[
                ("disallow", Self::Disallow),
                ("dissallow", Self::Disallow),
                ("dissalow", Self::Disallow),
                ("disalow", Self::Disallow),
                ("diasllow", Self::Disallow),
                ("disallaw", Self::Disallow),
            ],
            Some(b'a') => &[("allow", Self::Allow)],
            Some(b'u') => &[
                ("user-agent", Self::UserAgent),
                ("useragent", Self::UserAgent),
                ("user agent", Self::UserAgent),
            ],
            Some(b's') => &[("sitemap", Self::Sitemap), ("site-map", Self::Sitemap)],
            Some(b'c') => &[
                ("crawl-delay", Self::CrawlDelay),
                ("clean-param", Self::CleanParam),
                ("content-signal", Self::ContentSignal),
                ("content-usage", Self::ContentUsage),
            ],
            Some(b'r') => &[("request-rate", Self::RequestRate)],
            Some(b'v') => &[("visit-time", Self::VisitTime)],
            Some(b'h') => &[("host", Self::Host)],
            _ => &[],
        };
        spellings
            .iter()
            .find(|(spelling, _)| starts_with(written, spelling))
            .map_or(Self::Unknown, |&(_, key)| key)
    }
}

pub(crate) struct Directive<'a> {
    pub(crate) key: Key,
    pub(crate) written_key: &'a [u8],
    pub(crate) value: &'a [u8],
    pub(crate) has_colon: bool,
}

pub(crate) enum Line<'a> {
    Blank,
    Comment,
    Directive(Directive<'a>),
    /// Text that is no directive.
    Stray(&'a [u8]),
}

impl<'a> Line<'a> {
    #[inline]
    pub(crate) fn read(line: &'a [u8]) -> Self {
        let line = line.trim_ascii_start();
        let (written_key, value) = match line {
            [] => return Self::Blank,
            [b'#', ..] => return Self::Comment,
            // Most lines of most files.
            _ if line.starts_with(b"Disallow:") => line.split_at(8),
            _ => return Self::read_any(uncommented(line)),
        };
        let value = uncommented(&value[1..]).trim_ascii_start();
        Self::Directive(Directive { key: Key::Disallow, written_key, value, has_colon: true })
    }

    fn read_any(line: &'a [u8]) -> Self {
        let is_space = |byte: &u8| matches!(byte, b' ' | b'\t');
        let colon = line.iter().position(|&byte| byte == b':');
        let Some(at) = colon.or_else(|| line.iter().position(is_space)) else { return Self::Stray(line) };
        let (written_key, value) = (line[..at].trim_ascii_end(), line[at + 1..].trim_ascii_start());
        if written_key.is_empty() || colon.is_none() && value.iter().any(is_space) {
            return Self::Stray(line);
        }
        Self::Directive(Directive {
            key: Key::of(written_key),
            written_key,
            value,
            has_colon: colon.is_some(),
        })
    }
}

fn uncommented(text: &[u8]) -> &[u8] {
    text[..memchr(b'#', text).unwrap_or(text.len())].trim_ascii_end()
}
