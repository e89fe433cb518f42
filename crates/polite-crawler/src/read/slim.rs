//! Taking out of a page all that no extractor reads, which is most of its bytes, before it is made into a tree.

use super::markup::{Syntax, Tag, Token, Tokens};

/// These say what an element is, or where it leads.
const KEPT_ATTRIBUTES: [&str; 13] = [
    "class", "id", "href", "src", "alt", "role", "itemprop", "hidden", "rel", "datetime", "colspan",
    "rowspan", "start",
];

fn is_unread(tag: Tag<'_>) -> bool {
    let is_metadata =
        || tag.attribute("type").is_some_and(|kind| kind.eq_ignore_ascii_case(b"application/ld+json"));
    tag.is("script") && !is_metadata()
        || tag.is("style")
        || tag.is("svg") && !tag.closes_itself()
        || tag.is("select")
        || tag.is("nav")
        || tag.is("template")
        || tag.is("iframe")
}

fn append_tag(out: &mut Vec<u8>, tag: Tag<'_>) {
    out.push(b'<');
    out.extend_from_slice(tag.name);
    for (name, value) in tag.attributes() {
        let hides = name.eq_ignore_ascii_case(b"style") && memchr::memmem::find(value, b"none").is_some();
        if hides
            || tag.is("meta")
            || KEPT_ATTRIBUTES.iter().any(|kept| name.eq_ignore_ascii_case(kept.as_bytes()))
        {
            let quote: &[u8] = if value.contains(&b'"') { b"'" } else { b"\"" };
            [b" ", name, b"=", quote, value, quote].iter().for_each(|part| out.extend_from_slice(part));
        }
    }
    out.push(b'>');
}

/// An element that is being left out.
struct Skipped<'a> {
    name: &'a [u8],
    start: usize,
    /// How many of its name are open.
    open: usize,
}

pub(crate) fn slim(html: &str) -> String {
    let (bytes, mut out) = (html.as_bytes(), Vec::with_capacity(html.len() / 2));
    let (mut skipped, mut after_last_token) = (None::<Skipped<'_>>, 0);
    for (token, place) in Tokens::new(bytes, Syntax::Html) {
        let before = std::mem::replace(&mut after_last_token, place.end)..place.start;
        if let Some(element) = &mut skipped {
            match token {
                Token::Start(tag) if tag.name.eq_ignore_ascii_case(element.name) => element.open += 1,
                Token::End(tag) if tag.name.eq_ignore_ascii_case(element.name) => element.open -= 1,
                _ => {}
            }
            skipped.take_if(|element| element.open == 0);
            continue;
        }
        out.extend_from_slice(&bytes[before]);
        match token {
            Token::Start(tag) if is_unread(tag) => {
                skipped = Some(Skipped { name: tag.name, start: place.start, open: 1 })
            }
            Token::Start(tag) if tag.is("link") || tag.is("source") => {}
            Token::Start(tag) => append_tag(&mut out, tag),
            Token::End(_) => out.extend_from_slice(&bytes[place]),
            Token::Comment(_) | Token::Cdata(_) => {}
        }
    }
    // An element that is never closed is left for the parser to end.
    out.extend_from_slice(&bytes[skipped.map_or(after_last_token, |element| element.start)..]);
    String::from_utf8_lossy(&out).into_owned()
}
