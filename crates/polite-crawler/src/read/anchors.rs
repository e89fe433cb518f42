//! The text of a page's links and title.

use encoding_rs::Encoding;

use super::markup::{Tag, Token};
use super::references::MOST;

const LONGEST_TEXT: usize = 500;
const LONGEST_REL: usize = 200;
pub(crate) const LONGEST_TITLE: usize = 1000;
/// Entities, indentation and charsets can make markup this many times as long as its text.
const MARKUP_FOR_A_BYTE: usize = 16;

/// Up to `most` bytes of the text of some markup that has no tags, with single spaces.
pub(crate) fn plain_text(markup: &[u8], encoding: &'static Encoding, most: usize) -> String {
    let markup = markup.trim_ascii();
    let decoded =
        encoding.decode_without_bom_handling(&markup[..markup.len().min(most * MARKUP_FOR_A_BYTE)]).0;
    let mut text = String::with_capacity(decoded.len());
    for word in htmlize::unescape(decoded).split_ascii_whitespace() {
        text.push_str(if text.is_empty() { "" } else { " " });
        text.push_str(word);
    }
    text.truncate(text.floor_char_boundary(most));
    text
}

/// One of the places at which a page has a link.
#[derive(Clone)]
pub(crate) struct Anchor {
    /// Its place among the page's distinct links.
    pub(crate) link: usize,
    pub(crate) text: String,
    pub(crate) rel: Option<String>,
}

/// Collects a page's anchors as its tokens go by.
#[derive(Default)]
pub(crate) struct Anchors {
    all: Vec<Anchor>,
    distinct_links: usize,
    /// The markup of the last one's text so far, if it is still open, and the `alt` of the first image in it.
    open: Option<(Vec<u8>, Vec<u8>)>,
    is_in_a_script: bool,
}

impl Anchors {
    /// Adds the anchor of a tag that has the link at this place.
    pub(crate) fn add(&mut self, link: usize, tag: Tag<'_>, encoding: &'static Encoding) {
        let text_of = |name, most| tag.attribute(name).map(|raw| plain_text(raw, encoding, most));
        let (text, rel) = (text_of("alt", LONGEST_TEXT).unwrap_or_default(), text_of("rel", LONGEST_REL));
        if self.push(Anchor { link, text, rel }, encoding) {
            self.open = tag.is("a").then(Default::default);
        }
    }

    /// Returns whether there was room for it. There always is for the first anchor of a link.
    pub(crate) fn push(&mut self, anchor: Anchor, encoding: &'static Encoding) -> bool {
        let has_room = self.all.len() < MOST || anchor.link >= self.distinct_links;
        if has_room {
            self.close(encoding);
            self.distinct_links = self.distinct_links.max(anchor.link + 1);
            self.all.push(anchor);
        }
        has_room
    }

    /// Takes the text before a token, and the token.
    pub(crate) fn pass(&mut self, before: &[u8], token: &Token<'_>, encoding: &'static Encoding) {
        let Some((text, alt)) = &mut self.open else { return };
        if !std::mem::take(&mut self.is_in_a_script) {
            text.extend(before.iter().take((LONGEST_TEXT * MARKUP_FOR_A_BYTE).saturating_sub(text.len())));
        }
        match token {
            Token::Start(tag) | Token::End(tag) if tag.is("a") => self.close(encoding),
            Token::Start(tag) if tag.is("script") || tag.is("style") => self.is_in_a_script = true,
            Token::Start(tag) if tag.is("img") && alt.is_empty() => {
                alt.extend(tag.attribute("alt").unwrap_or_default())
            }
            Token::Start(tag) if ["br", "p", "div", "li"].iter().any(|name| tag.is(name)) => text.push(b' '),
            _ => {}
        }
    }

    fn close(&mut self, encoding: &'static Encoding) {
        if let (Some((text, alt)), Some(anchor)) = (self.open.take(), self.all.last_mut()) {
            anchor.text =
                plain_text(if text.trim_ascii().is_empty() { &alt } else { &text }, encoding, LONGEST_TEXT);
        }
    }

    /// `rest` is the text after the last token.
    pub(crate) fn end(&mut self, rest: &[u8], encoding: &'static Encoding) {
        self.pass(rest, &Token::Comment(b""), encoding);
        self.close(encoding);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &Anchor> {
        self.all.iter()
    }
}
