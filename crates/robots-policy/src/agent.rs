//! The crawler's name, and how well a `User-agent` line names it.

use std::fmt;

use crate::{Dialect, Purpose, header};

/// The name that a crawler answers to in robots.txt, with any names it falls back to.
///
/// ```
/// # use robots_policy::Agent;
/// let agent = Agent::new("ExampleBot-News")?.or("ExampleBot")?;
/// assert_eq!(agent.name(), "ExampleBot-News");
/// assert!(Agent::new("Mozilla/5.0 (compatible; ExampleBot/1.0)").is_err());
/// # Ok::<(), robots_policy::InvalidAgent>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Agent {
    name: String,
    fallbacks: Vec<String>,
    purposes: Vec<Purpose>,
}

impl Agent {
    /// Takes a product token: letters, digits, `_` and `-`.
    pub fn new(name: &str) -> Result<Self, InvalidAgent> {
        Ok(Self { name: product_token(name)?, fallbacks: Vec::new(), purposes: Vec::new() })
    }

    /// Finds the crawler's name in a whole `User-Agent` header. `None` if the header names only a browser.
    ///
    /// ```
    /// # use robots_policy::Agent;
    /// let agent = Agent::from_header("Mozilla/5.0 (compatible; ExampleBot/1.0; +https://example.com/bot)");
    /// assert_eq!(agent, Agent::new("ExampleBot").ok());
    /// ```
    pub fn from_header(header: &str) -> Option<Self> {
        Self::new(header::crawler_name(header)?).ok()
    }

    /// Adds a name whose groups apply when no earlier name has one.
    pub fn or(mut self, fallback: &str) -> Result<Self, InvalidAgent> {
        self.fallbacks.push(product_token(fallback)?);
        Ok(self)
    }

    /// Declares what pages are fetched for. [`Rules::check`](crate::Rules::check) then denies those that robots.txt
    /// reserves against it.
    #[must_use]
    pub fn with_purpose(mut self, purpose: Purpose) -> Self {
        if let Err(place) = self.purposes.binary_search(&purpose) {
            self.purposes.insert(place, purpose);
        }
        self
    }

    /// Its declared purposes.
    pub fn purposes(&self) -> &[Purpose] {
        &self.purposes
    }

    /// The crawler's own name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its own name and then its fallbacks, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        std::iter::once(&self.name).chain(&self.fallbacks).map(String::as_str)
    }

    /// How closely a `User-agent` value names this crawler. The groups of the lowest rank apply.
    pub(crate) fn rank(&self, value: &[u8], dialect: Dialect) -> Option<Rank> {
        if is_star(value) {
            return (!dialect.ignores_star(&self.name)).then_some(Rank::STAR);
        }
        if dialect == Dialect::Original {
            let within = |name: &str| {
                !value.is_empty()
                    && name.as_bytes().windows(value.len()).any(|part| part.eq_ignore_ascii_case(value))
            };
            return self.names().position(within).map(Rank);
        }
        let token = leading_token(value);
        let letters = token.split(u8::is_ascii_digit).next().unwrap_or_default();
        self.names().chain(dialect.implied_fallback(&self.name)).enumerate().find_map(|(place, name)| {
            if dialect != Dialect::Google && token.eq_ignore_ascii_case(name.as_bytes()) {
                Some(Rank(2 * place))
            } else {
                letters.eq_ignore_ascii_case(name.as_bytes()).then_some(Rank(2 * place + 1))
            }
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Rank(usize);

impl Rank {
    const STAR: Self = Self(usize::MAX - 1);
    pub(crate) const UNNAMED: Self = Self(usize::MAX);
}

pub(crate) fn is_star(value: &[u8]) -> bool {
    matches!(value, [b'*'] | [b'*', b' ' | b'\t', ..])
}

pub(crate) fn leading_token(value: &[u8]) -> &[u8] {
    value.split(|&byte| !is_token_byte(byte)).next().unwrap_or_default()
}

fn is_token_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'-'
}

fn product_token(name: &str) -> Result<String, InvalidAgent> {
    if !name.is_empty() && name.bytes().all(is_token_byte) {
        Ok(name.to_owned())
    } else {
        Err(InvalidAgent { given: name.to_owned() })
    }
}

/// An agent name that is not a product token, such as a whole `User-Agent` header.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvalidAgent {
    given: String,
}

impl fmt::Display for InvalidAgent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "agent {:?} is not a product token (letters, digits, _ and -); ", self.given)?;
        match header::crawler_name(&self.given) {
            Some(token) => write!(f, "pass only {token:?}"),
            None => f.write_str("pass only the crawler's name, such as \"examplebot\""),
        }
    }
}

impl std::error::Error for InvalidAgent {}
