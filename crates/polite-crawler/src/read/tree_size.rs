//! Telling beforehand whether a page can be made into a tree in bounded time and memory.
//!
//! The rules of HTML make a parser search its open elements at most tags, and open again the formatting that a block has
//! cut short. So this follows which elements are open, and errs on the high side.

use super::markup::{Syntax, Tag, Token, Tokens};

const DEEPEST: usize = 256;
const MOST_NODES: usize = 200_000;
const MOST_ATTRIBUTES: usize = 256;

/// These have no end, or are ended by the next of their kind.
const UNNESTED: [&str; 26] = [
    "area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "param", "source", "track",
    "wbr", "p", "li", "dd", "dt", "option", "tr", "td", "th", "tbody", "html", "head", "body",
];
const FORMATTING: [&str; 14] =
    ["a", "b", "big", "code", "em", "font", "i", "nobr", "s", "small", "strike", "strong", "tt", "u"];
/// An end tag does not reach past these.
const BOUNDARIES: [&str; 7] = ["table", "object", "marquee", "applet", "template", "select", "foreignobject"];
/// The end of one of these ends all that is open within it.
const BLOCKS: [&str; 14] = [
    "div",
    "ul",
    "ol",
    "dl",
    "section",
    "article",
    "aside",
    "nav",
    "header",
    "footer",
    "main",
    "blockquote",
    "svg",
    "table",
];

#[inline(always)]
fn is_one_of(tag: Tag<'_>, names: &[&str]) -> bool {
    names.iter().any(|name| tag.is(name))
}

#[derive(Default)]
struct OpenElements<'a> {
    tags: Vec<Tag<'a>>,
    formatting: usize,
}

impl<'a> OpenElements<'a> {
    fn open(&mut self, tag: Tag<'a>) {
        if tag.is("a") {
            self.close(tag);
        }
        if !is_one_of(tag, &UNNESTED) {
            self.formatting += usize::from(is_one_of(tag, &FORMATTING));
            self.tags.push(tag);
        }
    }

    fn close(&mut self, tag: Tag<'a>) {
        let is_it = |open: &Tag<'_>| open.name.eq_ignore_ascii_case(tag.name);
        let reached = self.tags.iter().rposition(|open| is_it(open) || is_one_of(*open, &BOUNDARIES));
        let Some(place) = reached.filter(|&place| is_it(&self.tags[place])) else { return };
        self.formatting -= usize::from(is_one_of(self.tags.remove(place), &FORMATTING));
        if is_one_of(tag, &BLOCKS) {
            let within = self.tags.split_off(place).into_iter().filter(|open| is_one_of(*open, &FORMATTING));
            if tag.is("table") {
                self.formatting -= within.count();
            } else {
                self.tags.extend(within);
            }
        }
    }
}

pub(crate) fn is_affordable(html: &[u8]) -> bool {
    let (mut open, mut nodes) = (OpenElements::default(), 0);
    Tokens::new(html, Syntax::Html).all(|(token, _)| {
        match token {
            Token::Start(tag) | Token::End(tag) if tag.attributes().nth(MOST_ATTRIBUTES).is_some() => {
                return false;
            }
            Token::Start(tag) => {
                nodes += 1 + open.formatting;
                open.open(tag);
            }
            Token::End(tag) => {
                nodes += usize::from(tag.is("p") || tag.is("br"));
                open.close(tag);
            }
            Token::Comment(_) | Token::Cdata(_) => nodes += 1,
        }
        open.tags.len() <= DEEPEST && nodes <= MOST_NODES
    })
}
