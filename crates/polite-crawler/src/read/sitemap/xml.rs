//! The URLs in an XML sitemap or feed. It keeps no stack of open elements, so a stray tag costs nothing.

use crate::read::markup::{Syntax, Tag, Token, Tokens};

/// A script's warnings may put a few tags before the root.
const MOST_TOKENS_BEFORE_THE_ROOT: usize = 64;
/// Longer text is no URL that would be taken.
const LONGEST_TEXT: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Listed {
    Page,
    Sitemap,
}

pub(super) enum Found {
    Url(String, Listed),
    /// When the URL that was found last is said to have changed.
    Modified(String, Listed),
}

#[derive(Clone, Copy, PartialEq)]
enum Root {
    Sitemap(Listed),
    Feed,
}

/// Its name without any prefix, in lower case.
fn local_name(tag: Tag<'_>) -> Vec<u8> {
    tag.name.rsplit(|&byte| byte == b':').next().unwrap_or_default().to_ascii_lowercase()
}

fn root_of(name: &[u8]) -> Option<Root> {
    match name {
        b"urlset" => Some(Root::Sitemap(Listed::Page)),
        b"sitemapindex" => Some(Root::Sitemap(Listed::Sitemap)),
        b"rss" | b"feed" | b"rdf" => Some(Root::Feed),
        _ => None,
    }
}

pub(super) fn has_the_root_of_one(text: &[u8]) -> bool {
    let text = text.trim_ascii_start();
    let is_html = text.get(..14).is_some_and(|start| start.eq_ignore_ascii_case(b"<!doctype html"));
    let may_be_markup = text.first().is_some_and(|&first| first == b'<' || first.is_ascii_alphabetic());
    if is_html || !may_be_markup {
        return false;
    }
    let tokens = Tokens::new(text, Syntax::Xml).take(MOST_TOKENS_BEFORE_THE_ROOT);
    let mut names = tokens
        .filter_map(|(token, _)| if let Token::Start(tag) = token { Some(local_name(tag)) } else { None });
    match names.find(|name| !matches!(&name[..], b"br" | b"b" | b"p" | b"font")).as_deref() {
        // RSS 1.0 shares its root with other documents.
        Some(b"rdf") => names.any(|name| name == b"channel"),
        name => name.and_then(root_of).is_some(),
    }
}

/// What the text since the last tag belongs to.
#[derive(Clone, Copy, Default, PartialEq)]
enum Field {
    #[default]
    Other,
    /// A `loc`, or an item's `link`.
    Url,
    /// An entry's own text or an item's `guid`, which serves if the entry turns out to have no URL.
    Fallback,
    /// A `lastmod`, or an entry's `updated`.
    Modified,
}

struct Reader<'a> {
    found: &'a mut dyn FnMut(Found),
    decode: &'a dyn Fn(&[u8]) -> String,
    root: Option<Root>,
    is_root_closed: bool,
    /// What the open entry lists.
    entry: Option<Listed>,
    has_url: bool,
    fallback: Option<String>,
    modified: Option<String>,
    /// Within an image, a video or a feed's source, whose URLs are not the entry's.
    is_in_attachment: bool,
    field: Field,
    text: String,
}

/// Gives each URL to `found`, and returns whether the root element was opened and closed.
///
/// Entities that a DTD declares are never expanded, so a bomb is only so much text.
pub(super) fn read(text: &[u8], decode: &dyn Fn(&[u8]) -> String, found: &mut dyn FnMut(Found)) -> bool {
    let mut reader = Reader {
        found,
        decode,
        root: None,
        is_root_closed: false,
        entry: None,
        has_url: false,
        fallback: None,
        modified: None,
        is_in_attachment: false,
        field: Field::Other,
        text: String::new(),
    };
    let mut after_last_token = 0;
    for (token, place) in Tokens::new(text, Syntax::Xml) {
        reader.take_text(&text[after_last_token..place.start], true);
        after_last_token = place.end;
        match token {
            Token::Start(tag) if tag.closes_itself() => {
                reader.start(tag);
                reader.end(tag);
            }
            Token::Start(tag) => reader.start(tag),
            Token::End(tag) => reader.end(tag),
            Token::Cdata(text) => reader.take_text(text, false),
            Token::Comment(_) => {}
        }
    }
    reader.end_entry();
    reader.is_root_closed
}

fn is_attachment(name: &[u8]) -> bool {
    matches!(name, b"image" | b"video" | b"source")
}

impl Reader<'_> {
    fn take_text(&mut self, bytes: &[u8], has_entities: bool) {
        let bytes = if self.text.is_empty() { bytes.trim_ascii_start() } else { bytes };
        if self.field != Field::Other && self.text.len() < LONGEST_TEXT {
            let text = (self.decode)(&bytes[..bytes.len().min(LONGEST_TEXT)]);
            self.text +=
                &if has_entities { htmlize::unescape_attribute(&text) } else { text.as_str().into() };
        }
    }

    fn start(&mut self, tag: Tag<'_>) {
        let name = local_name(tag);
        // A stray tag may stand between a `loc` and its text.
        if self.field == Field::Url
            && self.text.is_empty()
            && matches!(&name[..], b"a" | b"b" | b"br" | b"p" | b"span")
        {
            return;
        }
        self.end_field();
        let is_feed = self.root == Some(Root::Feed);
        match &name[..] {
            b"url" | b"sitemap" if !is_feed => {
                self.start_entry(if name == b"url" { Listed::Page } else { Listed::Sitemap });
                self.field = Field::Fallback;
            }
            b"item" | b"entry" if is_feed => self.start_entry(Listed::Page),
            name if is_attachment(name) => self.is_in_attachment = true,
            _ if self.is_in_attachment => {}
            b"loc" if !is_feed && !tag.name.starts_with(b"image:") => self.field = Field::Url,
            b"lastmod" | b"updated" if self.entry.is_some() => self.field = Field::Modified,
            b"link" if is_feed && self.entry.is_some() => self.take_link(tag),
            b"guid" if self.entry.is_some() && tag.attribute("isPermaLink") != Some(b"false") => {
                self.field = Field::Fallback
            }
            name => self.root = self.root.or(root_of(name)),
        }
    }

    /// Atom has the URL in an attribute, and RSS in the text.
    fn take_link(&mut self, tag: Tag<'_>) {
        if tag.attribute("rel").is_none_or(|rel| rel == b"alternate") {
            self.field = Field::Url;
            self.take_text(tag.attribute("href").unwrap_or_default(), true);
        }
    }

    fn end(&mut self, tag: Tag<'_>) {
        self.end_field();
        match &local_name(tag)[..] {
            b"url" | b"sitemap" if self.root != Some(Root::Feed) => self.end_entry(),
            b"item" | b"entry" => self.end_entry(),
            name if is_attachment(name) => self.is_in_attachment = false,
            name => self.is_root_closed |= root_of(name).is_some(),
        }
    }

    fn end_field(&mut self) {
        let (field, text) = (std::mem::take(&mut self.field), std::mem::take(&mut self.text));
        let url = text.trim();
        let is_a_url = url.starts_with("http") || url.starts_with('/');
        match (field, self.root) {
            (Field::Url, Some(Root::Sitemap(listed))) if !url.is_empty() => {
                self.give(url, self.entry.unwrap_or(listed))
            }
            (Field::Url, _) if !url.is_empty() => self.give(url, self.entry.unwrap_or(Listed::Page)),
            (Field::Modified, _) => self.modified = Some(url.to_owned()),
            (Field::Fallback, _) if is_a_url => self.fallback = Some(url.to_owned()),
            _ => {}
        }
    }

    fn give(&mut self, url: &str, listed: Listed) {
        self.has_url = true;
        (self.found)(Found::Url(url.to_owned(), listed));
    }

    fn start_entry(&mut self, listed: Listed) {
        self.end_entry();
        self.entry = Some(listed);
    }

    fn end_entry(&mut self) {
        let (entry, modified) = (self.entry.take(), self.modified.take());
        if let (Some(listed), Some(url), false) = (entry, self.fallback.take(), self.has_url) {
            self.give(&url, listed);
        }
        if let (Some(listed), Some(time), true) = (entry, modified, self.has_url) {
            (self.found)(Found::Modified(time, listed));
        }
        (self.has_url, self.is_in_attachment) = (false, false);
    }
}
