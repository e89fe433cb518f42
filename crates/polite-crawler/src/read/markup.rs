//! Skimming markup for its tags and comments, by the tokenizer rules of the HTML standard. Those rules give
//! any input a meaning, so they also serve for sitemaps, which are often not well-formed XML.
//!
//! A crawler wants a handful of tags and nothing else, so this copies nothing and builds nothing. It
//! works on the bytes of any ASCII-compatible charset. A test holds it equal to a full tokenizer.

use std::ops::Range;

use memchr::{memchr, memmem};

const CDATA: &[u8] = b"![CDATA[";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Syntax {
    Html,
    /// `<script/>` is a whole element.
    Xhtml,
    /// No element's content is raw text, and there is CDATA.
    Xml,
}

pub(crate) enum Token<'a> {
    Start(Tag<'a>),
    End(Tag<'a>),
    Comment(&'a [u8]),
    Cdata(&'a [u8]),
}

#[derive(Clone, Copy)]
pub(crate) struct Tag<'a> {
    pub(crate) name: &'a [u8],
    /// See [`key`].
    key: u64,
    /// From after the name to the closing `>`, inclusive.
    attributes: &'a [u8],
}

impl<'a> Tag<'a> {
    /// `name` has only letters.
    #[inline(always)]
    pub(crate) fn is(&self, name: &str) -> bool {
        self.key == key(name.as_bytes())
            && (name.len() < size_of::<u64>() || self.name.eq_ignore_ascii_case(name.as_bytes()))
    }

    pub(crate) fn closes_itself(&self) -> bool {
        self.attributes.ends_with(b"/>")
    }

    /// Each name and value, with its entities still escaped.
    pub(crate) fn attributes(&self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let mut rest = self.attributes;
        std::iter::from_fn(move || attribute(&mut rest))
    }

    /// The first value of this name, with its entities still escaped.
    pub(crate) fn attribute(&self, wanted: &str) -> Option<&'a [u8]> {
        self.attributes()
            .find(|(name, _)| name.eq_ignore_ascii_case(wanted.as_bytes()))
            .map(|(_, value)| value)
    }
}

/// The last 8 bytes of a name with its letters in lower case, so that most names are told apart by one comparison.
#[inline(always)]
fn key(name: &[u8]) -> u64 {
    name.iter().fold(0, |key, &byte| key << 8 | u64::from(byte | 0x20))
}

fn ends_name(byte: u8) -> bool {
    // The first test alone settles it for a letter.
    byte <= b'>' && (byte.is_ascii_whitespace() || byte == b'/' || byte == b'>')
}

/// Most finds are a few bytes away, where looking at 16 at once costs less than a call to `memchr`.
#[inline(always)]
fn find(byte: u8, text: &[u8]) -> Option<usize> {
    const ONES: u128 = u128::MAX / 255;
    let Some((first, rest)) = text.split_first_chunk() else { return memchr(byte, text) };
    let differences = u128::from_le_bytes(*first) ^ (ONES * u128::from(byte));
    match differences.wrapping_sub(ONES) & !differences & ONES << 7 {
        0 => Some(first.len() + memchr(byte, rest)?),
        zeros => Some(zeros.trailing_zeros() as usize / 8),
    }
}

fn take_until<'a>(rest: &mut &'a [u8], ends: impl Fn(u8) -> bool) -> &'a [u8] {
    let taken;
    (taken, *rest) = rest.split_at(rest.iter().position(|&byte| ends(byte)).unwrap_or(rest.len()));
    taken
}

/// Takes the next name and value. At `None`, `rest` is empty or starts with the tag's `>`.
#[inline(always)]
fn attribute<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    take_until(rest, |byte| !byte.is_ascii_whitespace() && byte != b'/');
    let start = *rest;
    // Even an `=` may be the first character of a name.
    *rest = start.split_first().filter(|(first, _)| **first != b'>')?.1;
    let name = &start[..1 + take_until(rest, |byte| ends_name(byte) || byte == b'=').len()];
    let Some(value) = rest.trim_ascii_start().strip_prefix(b"=") else { return Some((name, &[])) };
    *rest = value.trim_ascii_start();
    let [quote @ (b'"' | b'\''), quoted @ ..] = *rest else {
        return Some((name, take_until(rest, |byte| byte.is_ascii_whitespace() || byte == b'>')));
    };
    let end = find(*quote, quoted).unwrap_or(quoted.len());
    *rest = quoted.get(end + 1..).unwrap_or_default();
    Some((name, &quoted[..end]))
}

/// Whether its content is text, however much it looks like markup.
#[inline(always)]
fn is_raw_text(tag: Tag<'_>) -> bool {
    let is_code_or_text =
        tag.is("script") || tag.is("style") || tag.is("title") || tag.is("textarea") || tag.is("xmp");
    is_code_or_text || tag.is("iframe") || tag.is("noframes") || tag.is("noembed")
}

fn starts_with_name(text: &[u8], name: &[u8]) -> bool {
    text.split_at_checked(name.len()).is_some_and(|(start, rest)| {
        start.eq_ignore_ascii_case(name) && rest.first().is_some_and(|&it| ends_name(it))
    })
}

/// Where the end tag of a raw text element starts.
fn end_of_raw_text(text: &[u8], name: &[u8]) -> Option<usize> {
    let is_script = name.eq_ignore_ascii_case(b"script");
    // Within `<!--`, a script may write a `<script>` of its own, whose end tag is not the real one.
    let (mut is_escaped, mut is_nested) = (false, false);
    for at in memchr::memchr2_iter(b'<', b'>', text) {
        match &text[at..] {
            [b'<', b'/', rest @ ..] if starts_with_name(rest, name) && !std::mem::take(&mut is_nested) => {
                return Some(at);
            }
            [b'<', b'!', b'-', b'-', ..] => is_escaped = is_script,
            [b'<', rest @ ..] => is_nested |= is_escaped && starts_with_name(rest, name),
            _ if text[..at].ends_with(b"--") => (is_escaped, is_nested) = (false, false),
            _ => {}
        }
    }
    None
}

/// Each token, and where it lies.
pub(crate) struct Tokens<'a> {
    html: &'a [u8],
    rest: &'a [u8],
    /// In SVG, unlike HTML, `<title/>` is a whole element.
    is_in_svg: bool,
    syntax: Syntax,
}

impl<'a> Tokens<'a> {
    pub(crate) fn new(html: &'a [u8], syntax: Syntax) -> Self {
        Self { html, rest: html, is_in_svg: false, syntax }
    }

    fn place(&self) -> usize {
        self.html.len() - self.rest.len()
    }

    #[inline(always)]
    fn tag(&mut self, mut rest: &'a [u8]) -> Option<Tag<'a>> {
        let name = take_until(&mut rest, ends_name);
        let attributes = rest;
        while attribute(&mut rest).is_some() {}
        self.rest = rest.get(1..)?;
        Some(Tag { name, key: key(name), attributes: &attributes[..attributes.len() - self.rest.len()] })
    }

    /// `rest` starts at the two dashes, which may also be those that end it.
    fn comment(&mut self, rest: &'a [u8]) -> Option<&'a [u8]> {
        let (end, length) = memmem::find_iter(rest, "-").find_map(|at| match &rest[at..] {
            [b'-', b'-', b'>', ..] => Some((at, 3)),
            [b'-', b'-', b'!', b'>', ..] if at >= 2 => Some((at, 4)),
            _ => None,
        })?;
        self.rest = &rest[end + length..];
        Some(rest.get(2..end).unwrap_or_default())
    }

    #[inline(always)]
    fn skip_content(&mut self, tag: Tag<'a>) {
        if self.syntax == Syntax::Xml {
            return;
        }
        self.is_in_svg |= tag.is("svg");
        if tag.is("plaintext") {
            self.rest = &[];
        } else if is_raw_text(tag)
            && !((self.is_in_svg || self.syntax == Syntax::Xhtml) && tag.closes_itself())
        {
            self.rest = &self.rest[end_of_raw_text(self.rest, tag.name).unwrap_or(self.rest.len())..];
        }
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = (Token<'a>, Range<usize>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let open = find(b'<', self.rest)?;
            let (start, rest) = (self.place() + open, &self.rest[open + 1..]);
            // A token that the page ends in the middle of is no token.
            self.rest = &[];
            match rest {
                [first, ..] if first.is_ascii_alphabetic() => {
                    let (tag, place) = (self.tag(rest)?, start..self.place());
                    self.skip_content(tag);
                    return Some((Token::Start(tag), place));
                }
                [b'/', first, ..] if first.is_ascii_alphabetic() => {
                    let tag = self.tag(&rest[1..])?;
                    self.is_in_svg &= !tag.is("svg");
                    return Some((Token::End(tag), start..self.place()));
                }
                [b'!', b'-', b'-', ..] => {
                    return Some((Token::Comment(self.comment(&rest[1..])?), start..self.place()));
                }
                [b'!', b'[', ..] if self.syntax == Syntax::Xml && rest.starts_with(CDATA) => {
                    let (text, after) = rest.split_at(memmem::find(rest, b"]]>")?);
                    self.rest = &after[3..];
                    return Some((Token::Cdata(&text[CDATA.len()..]), start..self.place()));
                }
                [b'!' | b'?' | b'/', ..] => self.rest = &rest[memchr(b'>', rest)? + 1..],
                _ => self.rest = rest,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use html5gum::{State, Tokenizer};

    use super::*;

    type Found = Vec<(String, Option<String>)>;

    fn skimmed(html: &str) -> Found {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        let tags = Tokens::new(html.as_bytes(), Syntax::Html)
            .filter_map(|(token, _)| if let Token::Start(tag) = token { Some(tag) } else { None });
        tags.map(|tag| (text(tag.name).to_ascii_lowercase(), tag.attribute("href").map(text))).collect()
    }

    fn tokenized(html: &str) -> Found {
        let (mut tokens, mut found) = (Tokenizer::new(html), Found::new());
        while let Some(Ok(token)) = tokens.next() {
            let html5gum::Token::StartTag(tag) = token else { continue };
            let name = String::from_utf8_lossy(&tag.name).into_owned();
            match name.as_str() {
                "script" => tokens.set_state(State::ScriptData),
                "title" | "textarea" => tokens.set_state(State::RcData),
                "style" | "iframe" => tokens.set_state(State::RawText),
                _ => {}
            }
            found.push((
                name,
                tag.attributes.get(&b"href"[..]).map(|value| String::from_utf8_lossy(value).into_owned()),
            ));
        }
        found
    }

    #[test]
    fn any_soup_gives_the_tags_that_a_full_tokenizer_finds() {
        let pieces = "<a |<A\t|<|>|>|>|/| |\n|=|\"|'|href|HREF=|href='x'|x|-|--|<!|<!--|-->|!|<?|</|</a|<script>|<SCRIPT |</script>|</script|\
                      <style>|</STYLE>|<title>|</title >|<iframe |</iframe>|<a href=y>";
        let (pieces, mut random, mut links): (Vec<&str>, _, _) =
            (pieces.split('|').collect(), fastrand::Rng::with_seed(1), 0);
        for _ in 0..50_000 {
            let html: String =
                (0..random.usize(..16)).map(|_| pieces[random.usize(..pieces.len())]).collect();
            let found = skimmed(&html);
            assert_eq!(found, tokenized(&html), "{html:?}");
            links += found.iter().filter(|(_, href)| href.is_some()).count();
        }
        assert!(links > 5000);
    }

    #[test]
    fn an_empty_title_in_svg_hides_nothing() {
        assert_eq!(
            skimmed("<svg><title/></svg><a href=x><title/><a href=y>")
                .iter()
                .flat_map(|it| &it.1)
                .collect::<Vec<_>>(),
            ["x"]
        );
    }
}
