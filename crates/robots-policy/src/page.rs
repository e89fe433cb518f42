//! Directives on a page: robots meta tags, `X-Robots-Tag` and a link's `rel`.

use std::time::SystemTime;

use jiff::fmt::rfc2822::DateTimeParser;
use jiff::{civil, tz::Offset};

use crate::Agent;
use crate::agent::leading_token;
use crate::usage::{Usage, UsageSource};

/// Directives that take a value after a colon, and so are not agent names in a header.
const WITH_VALUES: [&str; 4] = ["max-snippet", "unavailable_after", "max-image-preview", "max-video-preview"];

/// What a page asks of a crawler. All sources that apply add up, and the stricter wins.
///
/// ```
/// use robots_policy::{Agent, PageDirectives};
///
/// let agent = Agent::new("examplebot")?;
/// let mut page = PageDirectives::default();
/// page.read_meta(&agent, "robots", "noindex, max-snippet:50");
/// page.read_header(&agent, "otherbot: nofollow");
/// assert!(page.noindex && !page.nofollow);
/// assert_eq!(page.max_snippet, Some(50));
/// # Ok::<(), robots_policy::InvalidAgent>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PageDirectives {
    /// Do not index the page. This never stops a fetch or the following of links.
    pub noindex: bool,
    /// Do not follow its links.
    pub nofollow: bool,
    /// Do not show a cached copy.
    pub noarchive: bool,
    /// Do not show an extract.
    pub nosnippet: bool,
    /// Do not index its images.
    pub noimageindex: bool,
    /// Show at most this many characters in an extract.
    pub max_snippet: Option<u32>,
    /// Do not show the page after this time.
    pub unavailable_after: Option<SystemTime>,
    /// What `noai` and the `tdm-reservation` meta tag state.
    pub usage: Usage,
}

impl PageDirectives {
    /// Takes in `<meta name="NAME" content="CONTENT">`, if the name is `robots`, `tdm-reservation` or one of the agent's.
    pub fn read_meta(&mut self, agent: &Agent, name: &str, content: &str) {
        if name.trim().eq_ignore_ascii_case("robots") || is_named(agent, name.trim()) {
            self.read(agent, content);
        } else if name.trim().eq_ignore_ascii_case("tdm-reservation") {
            self.usage.read_tdm_reservation(content, UsageSource::TdmMeta);
        }
    }

    /// Takes in one `X-Robots-Tag` header. What follows `name:` binds only the agent of that name.
    pub fn read_header(&mut self, agent: &Agent, value: &str) {
        self.read(agent, value);
    }

    fn read(&mut self, agent: &Agent, list: &str) {
        let mut binds = true;
        // People also separate with semicolons and spaces.
        let mut items = list.split([',', ';']).peekable();
        while let Some(mut item) = items.next() {
            if let Some((name, rest)) = addressee(item) {
                binds = name.eq_ignore_ascii_case("robots") || name == "*" || is_named(agent, name);
                item = rest;
            }
            let item = item.to_ascii_lowercase();
            let (words, date_text) = item.split_once("unavailable_after").unwrap_or((&item, ""));
            let date_text = date_text.trim_start().strip_prefix(':').map(str::trim);
            // After a weekday the comma belongs to the date.
            let is_weekday = date_text.is_some_and(|text| text.chars().all(|c| c.is_ascii_alphabetic()));
            let after_weekday = items
                .next_if(|next| is_weekday && next.trim_start().starts_with(|c: char| c.is_ascii_digit()));
            if !binds {
                continue;
            }
            self.read_words(words);
            if let Some(text) = after_weekday.or(date_text) {
                self.read_date(&text.to_ascii_lowercase());
            }
        }
    }

    fn read_words(&mut self, text: &str) {
        let mut words = text.split(|c: char| c.is_ascii_whitespace() || c == ':').filter(|it| !it.is_empty());
        while let Some(word) = words.next() {
            let value = if WITH_VALUES.contains(&word) { words.next() } else { None };
            match (word, value) {
                ("max-snippet", Some(length)) => {
                    self.max_snippet = self.max_snippet.into_iter().chain(length.parse()).min();
                }
                _ => self.set(word),
            }
        }
    }

    /// Other directives may follow the date after a space.
    fn read_date(&mut self, text: &str) {
        let starts_a_directive = |&at: &usize| !text[at..].starts_with(" nov");
        let end_of_date = text.match_indices(" no").map(|(at, _)| at).find(starts_a_directive);
        let (date_text, rest) = text.split_at(end_of_date.unwrap_or(text.len()));
        self.unavailable_after = self.unavailable_after.into_iter().chain(date(date_text.trim())).min();
        self.read_words(rest);
    }

    fn set(&mut self, name: &str) {
        self.noindex |= matches!(name, "noindex" | "none");
        self.nofollow |= matches!(name, "nofollow" | "none");
        self.noarchive |= name == "noarchive";
        self.nosnippet |= name == "nosnippet";
        self.noimageindex |= name == "noimageindex";
        if name == "noai" {
            self.usage.state_for_ai(false, UsageSource::NoAi);
        }
    }
}

/// Whether a link's `rel` attribute has `nofollow`, `ugc` or `sponsored`.
pub fn rel_forbids_following(rel: &str) -> bool {
    rel.split(|c: char| c.is_ascii_whitespace() || c == ',')
        .any(|word| ["nofollow", "ugc", "sponsored"].iter().any(|mark| word.eq_ignore_ascii_case(mark)))
}

fn is_named(agent: &Agent, name: &str) -> bool {
    agent.names().any(|own| own.eq_ignore_ascii_case(name))
}

/// Splits `somebot: noindex` into the name and the rest.
fn addressee(item: &str) -> Option<(&str, &str)> {
    let (name, rest) = item.split_once(':')?;
    let name = name.trim();
    let is_token = name == "*" || leading_token(name.as_bytes()).len() == name.len();
    (is_token && !WITH_VALUES.iter().any(|directive| name.eq_ignore_ascii_case(directive)))
        .then_some((name, rest))
}

/// An ISO 8601, RFC 822 or RFC 850 date without its weekday. With no zone it is UTC.
fn date(text: &str) -> Option<SystemTime> {
    let iso = || text.parse::<jiff::Timestamp>().ok();
    let zoneless = || Offset::UTC.to_timestamp(text.parse::<civil::DateTime>().ok()?).ok();
    let mail = || {
        let spaced = match text.split_once(' ') {
            Some((day, time)) => format!("{} {time}", day.replace('-', " ")),
            None => text.replace('-', " "),
        };
        let parse = |ending| DateTimeParser::new().parse_timestamp(format!("{spaced}{ending}")).ok();
        ["", " GMT", " 00:00 GMT"].into_iter().find_map(parse)
    };
    iso().or_else(zoneless).or_else(mail)?.try_into().ok()
}
