use std::fmt;
use std::str::FromStr;

/// Whose reading of a file to follow. `Crawl-delay` is reported in all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Dialect {
    /// RFC 9309, forgiving of common typing errors.
    #[default]
    Standard,
    /// Google's crawlers: names end at a digit, URLs are compared as given, and UTF-16 is not read.
    Google,
    /// Yandex's crawlers: their names fall back to `Yandex`, and a file over 500 KiB allows everything.
    Yandex,
    /// The 1994 convention, named `1994`: no `Allow`, no wildcards, and a blank line ends a record.
    Original,
}

impl Dialect {
    /// Every dialect.
    pub const ALL: &[Self] = &[Self::Standard, Self::Google, Self::Yandex, Self::Original];

    fn name(self) -> &'static str {
        match self {
            Self::Standard => "standard",
            Self::Google => "google",
            Self::Yandex => "yandex",
            Self::Original => "1994",
        }
    }

    pub(crate) fn implied_fallback(self, agent: &str) -> Option<&'static str> {
        let is = |name: &str| agent.eq_ignore_ascii_case(name);
        match self {
            Self::Google if is("Googlebot-Image") || is("Googlebot-Video") || is("Googlebot-News") => {
                Some("Googlebot")
            }
            Self::Yandex if starts_with(agent.as_bytes(), "Yandex") => Some("Yandex"),
            _ => None,
        }
    }

    pub(crate) fn ignores_star(self, agent: &str) -> bool {
        self == Self::Google && starts_with(agent.as_bytes(), "AdsBot-Google")
    }
}

/// `starts_with`, ignoring case.
pub(crate) fn starts_with(text: &[u8], prefix: &str) -> bool {
    text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix.as_bytes()))
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Dialect {
    type Err = UnknownDialect;

    fn from_str(name: &str) -> Result<Self, UnknownDialect> {
        let found = Self::ALL.iter().find(|dialect| dialect.name().eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| UnknownDialect(name.to_owned()))
    }
}

/// A name that is not a [`Dialect`]'s.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnknownDialect(String);

impl fmt::Display for UnknownDialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "no dialect is named {:?}; choose standard, google, yandex or 1994", self.0)
    }
}

impl std::error::Error for UnknownDialect {}
