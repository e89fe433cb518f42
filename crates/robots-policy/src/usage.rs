//! What a site says that its pages may be used for.

use std::fmt;
use std::str::FromStr;

/// What a page is fetched for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Purpose {
    /// A search index, with links and short extracts.
    Search,
    /// Input to an AI model as it answers.
    AiInput,
    /// Training or tuning an AI model.
    AiTrain,
}

impl Purpose {
    /// Every purpose.
    pub const ALL: [Self; 3] = [Self::Search, Self::AiInput, Self::AiTrain];

    /// `search`, `ai-input` or `ai-train`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Search => "search",
            Self::AiInput => "ai-input",
            Self::AiTrain => "ai-train",
        }
    }

    /// Whether TDMRep and `noai` speak of it.
    pub fn is_ai(self) -> bool {
        self != Self::Search
    }
}

impl fmt::Display for Purpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Purpose {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let named = Self::ALL.into_iter().find(|purpose| text.trim().eq_ignore_ascii_case(purpose.name()));
        named.ok_or("a purpose is search, ai-input or ai-train")
    }
}

/// Where a site has stated a use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[non_exhaustive]
pub enum UsageSource {
    /// `Content-Signal`, at this line of robots.txt.
    ContentSignal(u32),
    /// `Content-Usage`, at this line of robots.txt.
    ContentUsage(u32),
    /// The response's `Content-Usage` header.
    UsageHeader,
    /// The response's `tdm-reservation` header.
    TdmHeader,
    /// The page's `tdm-reservation` meta tag.
    TdmMeta,
    /// The site's `/.well-known/tdmrep.json`.
    TdmFile,
    /// `noai`, in a robots meta tag or an `X-Robots-Tag` header.
    NoAi,
}

impl UsageSource {
    /// Its line, if it is in robots.txt.
    pub fn line(self) -> Option<u32> {
        match self {
            Self::ContentSignal(line) | Self::ContentUsage(line) => Some(line),
            _ => None,
        }
    }
}

impl fmt::Display for UsageSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ContentSignal(line) => write!(f, "Content-Signal at line {line} of robots.txt"),
            Self::ContentUsage(line) => write!(f, "Content-Usage at line {line} of robots.txt"),
            Self::UsageHeader => f.write_str("the Content-Usage header"),
            Self::TdmHeader => f.write_str("the tdm-reservation header"),
            Self::TdmMeta => f.write_str("the tdm-reservation meta tag"),
            Self::TdmFile => f.write_str("/.well-known/tdmrep.json"),
            Self::NoAi => f.write_str("noai"),
        }
    }
}

/// The uses that are stated for a page. Where sources disagree, the reservation wins.
///
/// ```
/// use robots_policy::{Agent, Purpose, Rules};
///
/// let rules = Rules::parse(b"User-agent: *\nContent-Signal: search=yes, ai-train=yes", &Agent::new("mybot")?);
/// let mut usage = rules.usage("/");
/// usage.read_header("content-usage", "train-ai=n");
/// assert_eq!(Purpose::ALL.map(|purpose| usage.allows(purpose)), [Some(true), None, Some(false)]);
/// # Ok::<(), robots_policy::InvalidAgent>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Usage([Option<(bool, UsageSource)>; 3]);

impl Usage {
    /// The names of the response headers that [`read_header`](Self::read_header) knows.
    pub const HEADERS: [&str; 2] = ["content-usage", "tdm-reservation"];

    /// `None` if nothing is stated.
    pub fn allows(&self, purpose: Purpose) -> Option<bool> {
        self.0[purpose as usize].map(|(is_allowed, _)| is_allowed)
    }

    /// What said so.
    pub fn source(&self, purpose: Purpose) -> Option<UsageSource> {
        self.0[purpose as usize].map(|(_, source)| source)
    }

    /// The first of these purposes that is reserved, and by what.
    pub fn reservation(&self, purposes: &[Purpose]) -> Option<(Purpose, UsageSource)> {
        let reserved = purposes.iter().copied().find(|&purpose| self.allows(purpose) == Some(false))?;
        Some((reserved, self.source(reserved)?))
    }

    /// Takes in what another source states.
    pub fn add(&mut self, other: Self) {
        for (purpose, stated) in Purpose::ALL.into_iter().zip(other.0) {
            stated.into_iter().for_each(|(is_allowed, source)| self.state(purpose, is_allowed, source));
        }
    }

    /// Takes in one of the [`HEADERS`](Self::HEADERS). Any other is ignored.
    pub fn read_header(&mut self, name: &str, value: &str) {
        if name.eq_ignore_ascii_case("content-usage") {
            self.add(Self::of_content_usage(value.as_bytes(), UsageSource::UsageHeader));
        } else if name.eq_ignore_ascii_case("tdm-reservation") {
            value.split(',').for_each(|value| self.read_tdm_reservation(value, UsageSource::TdmHeader));
        }
    }

    fn state(&mut self, purpose: Purpose, is_allowed: bool, source: UsageSource) {
        if self.allows(purpose).is_none_or(|was_allowed| was_allowed && !is_allowed) {
            self.0[purpose as usize] = Some((is_allowed, source));
        }
    }

    pub(crate) fn state_for_ai(&mut self, is_allowed: bool, source: UsageSource) {
        self.state(Purpose::AiInput, is_allowed, source);
        self.state(Purpose::AiTrain, is_allowed, source);
    }

    /// TDMRep takes any value but 0 and 1 as no statement.
    pub(crate) fn read_tdm_reservation(&mut self, value: &str, source: UsageSource) {
        if let stated @ ("0" | "1") = value.trim() {
            self.state_for_ai(stated == "0", source);
        }
    }

    /// Gives the purposes of which it says nothing what `other` says of them.
    pub(crate) fn or(self, other: Self) -> Self {
        Self(std::array::from_fn(|at| self.0[at].or(other.0[at])))
    }

    /// Reads `search=yes, ai-train=no`.
    pub(crate) fn of_content_signal(value: &[u8], source: UsageSource) -> Self {
        let mut usage = Self::default();
        for (purpose, is_allowed) in signals(value).into_iter().flatten() {
            usage.state(purpose, is_allowed, source);
        }
        usage
    }

    /// Reads `train-ai=n, search=y`, a dictionary of RFC 9651. One that does not parse states nothing.
    pub(crate) fn of_content_usage(value: &[u8], source: UsageSource) -> Self {
        let mut usage = Self::default();
        for (purpose, is_allowed) in preferences(value).into_iter().flatten() {
            usage.state(purpose, is_allowed, source);
        }
        usage
    }
}

/// Each item of a `Content-Signal`, or `None` for one that cannot be read.
pub(crate) fn signals(value: &[u8]) -> Vec<Option<(Purpose, bool)>> {
    let read = |item: &str| {
        let (purpose, answer) = item.split_once('=')?;
        let is_allowed = match answer.trim() {
            "yes" => true,
            "no" => false,
            _ => return None,
        };
        Some((purpose.parse().ok()?, is_allowed))
    };
    let text = String::from_utf8_lossy(value).to_ascii_lowercase();
    text.split(',').filter(|item| !item.trim().is_empty()).map(read).collect()
}

/// Each member of a `Content-Usage`, or `None` for one that cannot be read.
pub(crate) fn preferences(value: &[u8]) -> Vec<Option<(Purpose, bool)>> {
    let Ok(members) = sfv::Parser::new(value.trim_ascii()).parse::<sfv::Dictionary>() else {
        return vec![None];
    };
    let read = |(label, member): (&sfv::Key, &sfv::ListEntry)| {
        let purpose = match label.as_str() {
            "search" => Purpose::Search,
            "train-ai" => Purpose::AiTrain,
            _ => return None,
        };
        let sfv::ListEntry::Item(item) = member else { return None };
        match item.bare_item.as_token()?.as_str() {
            "y" => Some((purpose, true)),
            "n" => Some((purpose, false)),
            _ => None,
        }
    };
    members.iter().map(read).collect()
}
