//! The include and exclude patterns. Each binds a URL as it is written, as it is sent and as an address bar shows it.

use percent_encoding::{percent_decode_str, percent_encode_byte};
use polite_frontier::Request;
use regex::{Regex, RegexSet, RegexSetBuilder};
use url::Url;

use crate::error::{Error, Result};

/// Browsers escape these, and some show them unescaped.
const SHOWN_BY_SOME: &str = " \"'<>^`{|}[]";

/// In bytes, once compiled. That is enough for some 50,000 patterns.
const LARGEST_SET: usize = 128 << 20;

#[derive(Clone, Default)]
pub(crate) struct Patterns(RegexSet);

impl Patterns {
    pub(crate) fn new(patterns: &[String]) -> Result<Self> {
        let compile = |patterns: &[String]| RegexSetBuilder::new(patterns).size_limit(LARGEST_SET).build();
        compile(patterns).map(Self).map_err(|error| {
let bad = patterns.iter().find(|&pattern| Regex::new(pattern).is_err());
let why = error.to_string();
let why = why.lines().last().unwrap_or_default().trim_start_matches("error: ");
Error::InvalidInput(match bad {
Some(pattern) => format!("the pattern {:?} is no regular expression: {why}", &pattern[..pattern.floor_char_boundary(200)]),
None => format!("the {} patterns are too many to compile; a --blocklist takes millions of hosts and prefixes", patterns.len()),
})
})
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn texts(&self) -> &[String] {
        self.0.patterns()
    }

    pub(crate) fn find_a_match_in(&self, url: &str) -> bool {
        !self.is_empty()
            && (self.0.is_match(url) || other_spellings(url).iter().any(|other| self.0.is_match(other)))
    }
}

/// Fails unless this is a regular expression that [`include`](crate::Builder::include) and [`exclude`](crate::Builder::exclude) take.
pub fn check_pattern(pattern: &str) -> Result<()> {
    Patterns::new(&[pattern.to_owned()]).map(drop)
}

fn other_spellings(url: &str) -> Vec<String> {
    let may_have_others =
        url.contains(['%', '@', '#']) || ["xn--", "./", ".:"].iter().any(|it| url.contains(it));
    let Some(sent) = may_have_others.then(|| Request::new(url).url().ok()).flatten() else {
        return Vec::new();
    };
    let with_name = with_unicode_host(&sent);
    let in_any_browser = unescaped(&with_name, |character| !character.is_ascii());
    let in_some =
        unescaped(&with_name, |character| !character.is_ascii() || SHOWN_BY_SOME.contains(character));
    let with_punycode = unescaped(&sent, |character| !character.is_ascii());
    let mut spellings = vec![sent, with_punycode, in_any_browser, in_some];
    spellings.dedup();
    spellings
}

fn with_unicode_host(url: &str) -> String {
    let parsed = url.contains("xn--").then(|| Url::parse(url).ok()).flatten();
    match parsed.as_ref().and_then(Url::domain) {
        Some(name) => url.replacen(name, &idna::domain_to_unicode(name).0, 1),
        None => url.to_owned(),
    }
}

/// Decodes the escapes that spell a character that `is_shown`, in UTF-8.
fn unescaped(mut text: &str, is_shown: impl Fn(char) -> bool) -> String {
    let is_escape = |bytes: &&[u8; 3]| bytes[0] == b'%' && bytes[1..].iter().all(u8::is_ascii_hexdigit);
    let mut shown = String::with_capacity(text.len());
    while let Some(first) = text.chars().next() {
        let escapes = text.as_bytes().as_chunks().0.iter().take_while(is_escape).count();
        let (run, rest) = text.split_at((3 * escapes).max(first.len_utf8()));
        text = rest;
        if escapes == 0 {
            shown.push(first);
            continue;
        }
        for chunk in percent_decode_str(run).collect::<Vec<u8>>().utf8_chunks() {
            for character in chunk.valid().chars() {
                if is_shown(character) {
                    shown.push(character);
                } else {
                    shown.extend(character.encode_utf8(&mut [0; 4]).bytes().map(percent_encode_byte));
                }
            }
            shown.extend(chunk.invalid().iter().copied().map(percent_encode_byte));
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_binds_a_url_in_every_spelling_that_a_person_sees() {
        for (pattern, link, is_match) in [
            ("/wiki/Особая:", "http://h/wiki/Особая:Поиск", true),
            ("/bücher/", "http://h/b%c3%bccher/1", true),
            ("/b%C3%BCcher/", "http://h/b%c3%bccher/1", true),
            ("/b%c3%bccher/", "http://h/b%c3%bccher/1", true),
            (r"^http://пример\.рф/я$", "http://пример.рф/я#top", true),
            (r"xn--p1ai/я", "http://пример.рф/я", true),
            ("/my files/ü", "http://h/my files/ü", true),
            ("/my%20files/ü", "http://h/my files/ü", true),
            ("/~ann", "http://h/%7Eann", true),
            ("ü%FC%", "http://h/ü%FC%", true),
            ("/a/b", "http://h/a%2Fb", false),
            ("/bücher/", "http://h/bucher/%", false),
        ] {
            let (patterns, url) = (Patterns::new(&[pattern.into()]).unwrap(), Url::parse(link).unwrap());
            assert_eq!(patterns.find_a_match_in(url.as_str()), is_match, "{pattern} {url}");
        }
    }
}
