//! Reading a page as a browser would: its links, and what it asks of crawlers.

use std::borrow::Cow;
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use robots_policy::{Agent, PageDirectives, rel_forbids_following};
use url::Url;

use super::anchors::{Anchor, Anchors, LONGEST_TITLE, plain_text};
use super::charset;
use super::markup::{Syntax, Tag, Token, Tokens};
use super::references::References;
use super::referer::ReferrerPolicy;
use super::refresh::Refresh;
use super::relations::{has_relation, leads_to_a_page};
use super::requisites::Requisites;
use super::view::View;

/// A longer base gives no URL that would be taken, and would be copied for each link.
const LONGEST_BASE: usize = 8 << 10;
/// The base of a page in a `srcdoc` is written into each of its links, and so takes memory for each.
const LONGEST_INNER_BASE: usize = 256;
/// How many pages may lie within each other by `srcdoc`. Each is read once more than the one around it.
const DEEPEST_SRCDOC: u8 = 4;

/// A body to read as a page.
#[derive(Clone, Copy)]
pub(crate) struct Source<'a> {
    pub(crate) url: &'a Url,
    pub(crate) body: &'a [u8],
    /// In lower case.
    pub(crate) content_type: &'a str,
    pub(crate) agent: &'a Agent,
    /// Those in the response's headers.
    pub(crate) directives: &'a PageDirectives,
    pub(crate) wants_requisites: bool,
    pub(crate) wants_anchors: bool,
}

#[derive(Default)]
pub(crate) struct Page {
    pub(crate) links: References,
    /// Only if they are wanted.
    pub(crate) anchors: Option<Anchors>,
    pub(crate) requisites: Requisites,
    pub(crate) title: Option<String>,
    pub(crate) view: View,
    /// Its first meta refresh, and the place of that among the links.
    pub(crate) refresh: Option<(Refresh, usize)>,
    /// What its meta tags have said so far.
    referrer_policy: Option<ReferrerPolicy>,
    /// How many pages lie around it by `srcdoc`.
    nesting: u8,
    base: Option<String>,
    canonical: Option<String>,
    pub(crate) directives: PageDirectives,
    pub(crate) noindex_ranges: Vec<Range<usize>>,
    /// The first charset that a meta tag names, and in the end the one that the page was read in.
    pub(crate) encoding: Option<&'static Encoding>,
}

/// The tokens that a browser shows: all but the content of templates.
fn shown_tokens(body: &[u8], syntax: Syntax) -> impl Iterator<Item = (Token<'_>, Range<usize>)> {
    let mut open_templates = 0_usize;
    Tokens::new(body, syntax).filter(move |(token, _)| {
        match token {
            Token::Start(tag) if tag.is("template") => {
                // A template that declares a shadow root is shown.
                let is_hidden = open_templates > 0 || tag.attribute("shadowrootmode").is_none();
                open_templates += usize::from(is_hidden && !(syntax == Syntax::Xhtml && tag.closes_itself()));
            }
            Token::End(tag) if tag.is("template") => open_templates = open_templates.saturating_sub(1),
            _ => {}
        }
        open_templates == 0
    })
}

/// Whether a tag may have a link, or speak of its page.
#[inline(always)]
fn says_something(tag: Tag<'_>) -> bool {
    let may_link = tag.is("a") || tag.is("area") || tag.is("frame") || tag.is("iframe");
    may_link || tag.is("base") || tag.is("link") || tag.is("meta")
}

/// The title of an SVG drawing is not its page's.
#[inline(always)]
fn ends_the_title(token: &Token<'_>, is_in_a_drawing: &mut bool) -> bool {
    match token {
        Token::Start(tag) if tag.is("svg") => *is_in_a_drawing = true,
        Token::End(tag) if tag.is("svg") => *is_in_a_drawing = false,
        Token::End(tag) => return tag.is("title") && !*is_in_a_drawing,
        _ => {}
    }
    false
}

impl<'a> Source<'a> {
    /// One of which only the links and the page's own wishes are wanted.
    pub(crate) fn new(
        url: &'a Url,
        body: &'a [u8],
        content_type: &'a str,
        agent: &'a Agent,
        directives: &'a PageDirectives,
    ) -> Self {
        Self { url, body, content_type, agent, directives, wants_requisites: false, wants_anchors: false }
    }

    pub(crate) fn syntax(&self) -> Syntax {
        if self.content_type.starts_with("application/xhtml") { Syntax::Xhtml } else { Syntax::Html }
    }

    /// The charset that holds whatever the tags say.
    fn certain_encoding(&self) -> Option<&'static Encoding> {
        let by_bom = Encoding::for_bom(self.body).map(|(encoding, _)| encoding);
        let by_xml = || charset::of_xml_declaration(self.body).filter(|_| self.syntax() == Syntax::Xhtml);
        by_bom.or_else(|| charset::of_content_type(self.content_type)).or_else(by_xml)
    }
}

impl Page {
    pub(crate) fn read(source: Source<'_>) -> Self {
        let certain = source.certain_encoding();
        let mut page = Self::read_in(source, certain.unwrap_or(UTF_8));
        // A tag that could be read at all is not in UTF-16, whatever it says.
        let declared = certain.or(page.encoding.map(Encoding::output_encoding));
        let encoding = declared.unwrap_or_else(|| charset::of_content(source.body, source.url));
        if certain.is_none() && encoding != UTF_8 {
            page = Self::read_in(source, encoding);
        }
        Self { encoding: Some(encoding), ..page }
    }

    fn read_in(source: Source<'_>, encoding: &'static Encoding) -> Self {
        let body = source.body;
        if !encoding.is_ascii_compatible() {
            // Places in the converted text would not be places in the body.
            let converted =
                Self::read_in(Source { body: encoding.decode(body).0.as_bytes(), ..source }, UTF_8);
            return Self { noindex_ranges: Vec::new(), ..converted };
        }
        Self { view: View::for_a_body_of(body.len()), ..Self::default() }.read_tokens(source, encoding)
    }

    fn read_tokens(self, source: Source<'_>, encoding: &'static Encoding) -> Self {
        let (body, anchors) = (source.body, source.wants_anchors.then(Anchors::default));
        let mut page = Self { directives: source.directives.clone(), anchors, ..self };
        let says = |comment: &[u8], word: &str| comment.trim_ascii().eq_ignore_ascii_case(word.as_bytes());
        let (mut after_last_token, mut is_in_a_drawing) = (0, false);
        for (token, place) in shown_tokens(body, source.syntax()) {
            let before = &body[after_last_token..place.start];
            page.view.pass(before, &token);
            if let Some(anchors) = &mut page.anchors {
                anchors.pass(before, &token, encoding);
            }
            if page.title.is_none() && ends_the_title(&token, &mut is_in_a_drawing) {
                page.title = Some(plain_text(before, encoding, LONGEST_TITLE));
            }
            match token {
                Token::Start(tag) if tag.is("noindex") => page.open_noindex(place.end..body.len()),
                Token::Start(tag) if source.wants_requisites || says_something(tag) => {
                    page.take_in(tag, encoding, &source)
                }
                Token::End(tag) if tag.is("noindex") => page.close_noindex(place.start),
                Token::End(tag) if source.wants_requisites && tag.is("style") => {
                    let sheet = encoding.decode_without_bom_handling(before).0;
                    page.requisites.add_style_sheet(&sheet, page.referrer_policy);
                }
                Token::Comment(text) if says(text, "noindex") => page.open_noindex(place.end..body.len()),
                Token::Comment(text) if says(text, "/noindex") => page.close_noindex(place.start),
                Token::Start(_) | Token::End(_) | Token::Comment(_) | Token::Cdata(_) => {}
            }
            after_last_token = place.end;
        }
        page.view.take_text(&body[after_last_token..]);
        page.anchors.iter_mut().for_each(|anchors| anchors.end(&body[after_last_token..], encoding));
        page
    }

    fn take_in<'a>(&mut self, tag: Tag<'a>, encoding: &'static Encoding, source: &Source<'_>) {
        let attribute = |name: &str| -> Option<Cow<'a, str>> {
            tag.attribute(name)
                .map(|raw| htmlize::unescape_attribute(encoding.decode_without_bom_handling(raw).0))
        };
        if source.wants_requisites {
            self.requisites.add_tag(tag, attribute, self.referrer_policy);
        }
        if tag.is("a") || tag.is("area") {
            if let Some(reference) = attribute("href") {
                let may_follow = !attribute("rel").is_some_and(|rel| rel_forbids_following(&rel));
                self.add_link(&reference, may_follow, tag, encoding);
            }
        } else if tag.is("frame") || tag.is("iframe") {
            // As a requisite it still counts as a page, where a link to it would have been followed.
            if let Some(reference) = attribute("src").filter(|_| !source.wants_requisites) {
                self.add_link(&reference, true, tag, encoding);
            }
            attribute("srcdoc").inspect(|markup| self.take_srcdoc(markup, encoding, source));
        } else if tag.is("base") && self.base.is_none() {
            self.base = attribute("href").map(String::from);
        } else if tag.is("link") {
            let (Some(rel), Some(reference)) = (attribute("rel"), attribute("href")) else { return };
            if leads_to_a_page(&rel, tag.attribute("hreflang").is_some()) {
                self.add_link(&reference, !rel_forbids_following(&rel), tag, encoding);
            }
            if has_relation(&rel, "canonical") {
                self.canonical.get_or_insert_with(|| reference.into());
            }
        } else if tag.is("meta") {
            let content = attribute("content").unwrap_or_default();
            self.encoding =
                self.encoding.or(tag.attribute("charset").and_then(Encoding::for_label_no_replacement));
            let name = attribute("name").unwrap_or_default();
            self.directives.read_meta(source.agent, &name, &content);
            if name.trim().eq_ignore_ascii_case("referrer") {
                self.referrer_policy = ReferrerPolicy::of_name(&content).or(self.referrer_policy);
            }
            match attribute("http-equiv").unwrap_or_default().trim().to_ascii_lowercase().as_str() {
                "refresh" => self.take_refresh(&content, tag, encoding),
                "content-type" => self.encoding = self.encoding.or(charset::of_content_type(&content)),
                _ => {}
            }
        }
    }

    /// Returns its place among the links, unless there are too many.
    fn add_link(
        &mut self,
        reference: &str,
        may_follow: bool,
        tag: Tag<'_>,
        encoding: &'static Encoding,
    ) -> Option<usize> {
        self.view.take_link(reference);
        let place = self.links.add(reference, may_follow)?;
        self.anchors.iter_mut().for_each(|anchors| anchors.add(place, tag, encoding));
        Some(place)
    }

    fn take_refresh(&mut self, content: &str, tag: Tag<'_>, encoding: &'static Encoding) {
        if let Some(refresh) = Refresh::parse(content)
            && let Some(place) = self.add_link(&refresh.target, true, tag, encoding)
        {
            self.refresh.get_or_insert((refresh, place));
        }
    }

    /// Takes the links and requisites of a page that is written out in a frame's attribute.
    fn take_srcdoc(&mut self, markup: &str, encoding: &'static Encoding, source: &Source<'_>) {
        if self.nesting == DEEPEST_SRCDOC {
            return;
        }
        let inner =
            Self { nesting: self.nesting + 1, referrer_policy: self.referrer_policy, ..Self::default() }
                .read_tokens(Source { body: markup.as_bytes(), content_type: "", ..*source }, UTF_8);
        // Without a base of its own it has ours, which may be yet to come.
        let own_base = inner
            .base
            .as_ref()
            .filter(|base| base.len() <= LONGEST_INNER_BASE)
            .map(|_| inner.base(source.url));
        let as_ours = |reference: &str| {
            let resolved = own_base.as_ref().and_then(|base| inner.resolve(base, reference));
            resolved.map_or_else(|| reference.to_owned(), String::from)
        };
        let places: Vec<_> = (inner.links.iter())
            .map(|(reference, may_follow)| {
                self.links.add(&as_ours(reference), may_follow && !inner.directives.nofollow)
            })
            .collect();
        if let (Some(ours), Some(theirs)) = (&mut self.anchors, &inner.anchors) {
            let placed = theirs
                .iter()
                .filter_map(|anchor| Some(Anchor { link: places[anchor.link]?, ..anchor.clone() }));
            placed.for_each(|anchor| _ = ours.push(anchor, encoding));
        }
        inner
            .requisites
            .iter()
            .for_each(|(reference, loading)| self.requisites.add(&as_ours(reference), loading));
    }

    /// A range inside another is part of it.
    fn open_noindex(&mut self, rest: Range<usize>) {
        let is_new = self.noindex_ranges.last().is_none_or(|last| last.end <= rest.start);
        self.noindex_ranges.extend(is_new.then_some(rest));
    }

    fn close_noindex(&mut self, at: usize) {
        if let Some(range) = self.noindex_ranges.last_mut() {
            range.end = range.end.min(at).max(range.start);
        }
    }

    /// A query is escaped in the page's charset, as a browser does.
    pub(crate) fn resolve(&self, base: &Url, reference: &str) -> Option<Url> {
        let encoding = self.encoding.unwrap_or(UTF_8);
        let encode: &dyn Fn(&str) -> Cow<'_, [u8]> = &|query| encoding.encode(query).0;
        Url::options()
            .base_url(Some(base))
            .encoding_override((encoding != UTF_8).then_some(encode))
            .parse(reference)
            .ok()
    }

    /// What the references of the page at `url` are resolved against.
    pub(crate) fn base<'a>(&self, url: &'a Url) -> Cow<'a, Url> {
        let named = self.base.as_ref().and_then(|base| self.resolve(url, base));
        let can_be_a_base = |base: &Url| {
            !base.cannot_be_a_base()
                && !matches!(base.scheme(), "data" | "javascript")
                && base.as_str().len() <= LONGEST_BASE
        };
        named.filter(can_be_a_base).map_or(Cow::Borrowed(url), Cow::Owned)
    }

    pub(crate) fn canonical(&self, url: &Url) -> Option<Url> {
        self.resolve(&self.base(url), self.canonical.as_ref()?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url() -> Url {
        "http://h/d/p".parse().unwrap()
    }

    fn read(body: &[u8], content_type: &str, wants_requisites: bool) -> Page {
        let (agent, directives) = (&Agent::new("mybot").unwrap(), &PageDirectives::default());
        Page::read(Source { wants_requisites, ..Source::new(&url(), body, content_type, agent, directives) })
    }

    fn links(body: &[u8], content_type: &str) -> Vec<String> {
        let page = read(body, content_type, false);
        let resolved =
            |(link, _)| page.resolve(&page.base(&url()), link).unwrap().as_str().replace("http://h", "");
        page.links.iter().filter(|link| link.1).map(resolved).collect()
    }

    #[test]
    fn links_are_those_that_a_browser_sees() {
        for (html, expected) in [
            (
                "<A HREF=a#x><a href=' a'><area href=/b><frame src=c><iframe src=//h/e></iframe>",
                &["/d/a", "/d/a", "/b", "/d/c", "/e"][..],
            ),
            ("<a href=a><base href=/x/><base href=/y/>", &["/x/a"]),
            ("<base href='about:blank'><a href=a>", &["/d/a"]),
            ("<base href='javascript://x/'><a href=a>", &["/d/a"]),
            ("<base href='http://'><a href=a>", &["/d/a"]),
            (
                "<template><base href=/x/><template></template><a href={{url}}></template><a href=a>",
                &["/d/a"],
            ),
            ("<template shadowrootmode=open><a href=a></template></template><a href=b>", &["/d/a", "/d/b"]),
            ("<a href='?a=1&amp;b=2&copy=3&#38;&eacute;'>", &["/d/p?a=1&b=2&copy=3&%C3%A9"]),
            (
                "<!-- <a href=a> --><script>'<a href=b>'</script><style><a href=c></style><textarea><a href=d></textarea>",
                &[],
            ),
            (
                "<meta http-equiv=Refresh content=\"5; URL = 'next' \"><meta http-equiv=refresh content=5>",
                &["/d/next"],
            ),
            (
                "<link rel=next href=a><link rel=alternate hreflang=de href=b><link rel=alternate href=no.rss>",
                &["/d/a", "/d/b"],
            ),
            ("<iframe srcdoc='<a href=a>'></iframe><base href=/x/>", &["/x/a"]),
            ("<iframe srcdoc='<base href=/y/><a href=a>'></iframe><a href=b>", &["/y/a", "/d/b"]),
            ("<iframe srcdoc='<meta name=robots content=nofollow><a href=a>'></iframe>", &[]),
            ("<meta http-equiv=refresh content='0,urls.html'>", &["/d/urls.html"]),
            ("<a rel='UGC' href=a><a rel=nofollow href=b><a href=b><img src=c><link href=d>", &["/d/b"]),
        ] {
            assert_eq!(links(html.as_bytes(), ""), expected, "{html}");
        }
    }

    #[test]
    fn a_base_that_is_longer_than_any_url_is_ignored() {
        let html = format!("<base href=/{}/><a href=a>", "x".repeat(LONGEST_BASE));
        assert_eq!(links(html.as_bytes(), ""), ["/d/a"]);
    }

    #[test]
    fn only_in_xhtml_does_a_script_close_itself() {
        let html = b"<script src='s'/><a href='a'/>";
        assert_eq!((links(html, "application/xhtml+xml").len(), links(html, "text/html").len()), (1, 0));
    }

    #[test]
    fn the_charset_comes_from_the_bom_then_the_header_then_the_page() {
        let cyrillic = ["/d/%D1%8F?%FF"];
        assert_eq!(links(b"<a href=\xff?\xff><meta charset=windows-1251>", ""), cyrillic);
        assert_eq!(
            links(
                b"<meta http-equiv=content-type content='text/html; Charset=cp1251'><a href=\xff?\xff>",
                "text/html"
            ),
            cyrillic
        );
        assert_eq!(
            links(b"<meta charset=utf-8><a href=\xff?\xff>", "text/html;charset=\"windows-1251\""),
            cyrillic
        );
        let utf16: Vec<u8> = "\u{feff}<a href=я?я>".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(links(&utf16, "text/html; charset=latin1"), ["/d/%D1%8F?%D1%8F"]);
    }

    #[test]
    fn directives_and_noindex_ranges_are_reported() {
        let html = "<meta name=MyBot content=noarchive><link rel=Canonical href=/c>\
                    a<noindex>b<a href=in></a></noindex>c<!--noindex-->d<!-- /noindex -->e<noindex>f";
        let page = read(html.as_bytes(), "", false);
        assert_eq!(
            page.noindex_ranges.iter().map(|range| &html[range.clone()]).collect::<Vec<_>>(),
            ["b<a href=in></a>", "d", "f"]
        );
        assert!(page.directives.noarchive && !page.directives.noindex);
        assert_eq!(page.canonical(&"http://h/".parse().unwrap()).unwrap().as_str(), "http://h/c");
        assert_eq!(links(html.as_bytes(), ""), ["/d/in"]);
    }

    #[test]
    fn an_undeclared_charset_is_taken_from_an_xml_declaration_or_guessed() {
        let russian = "<p>Съешь же ещё этих мягких французских булок, да выпей чаю.<a href=я>";
        let declared = "<?xml version='1.0' encoding='KOI8-R'?><a href=я>";
        for body in [
            russian.as_bytes(),
            &encoding_rs::WINDOWS_1251.encode(russian).0,
            &encoding_rs::KOI8_R.encode(declared).0,
        ] {
            assert_eq!(links(body, "text/html"), ["/d/%D1%8F"]);
        }
    }

    #[test]
    fn requisites_are_all_that_a_browser_loads() {
        let html = "<link rel='Shortcut Icon' href=a><link rel=alternate href=no><link rel=stylesheet href=b>\
                    <style>@import 'c';</style><script src=d></script><p style='background:url(&quot;e&quot;)'>\
                    <picture><source srcset='f, g,1 2x,h 640w'><img src=i data-src='data:,no'></picture>\
                    <video src=j poster=k><track src=l></video><svg><use href='m#icon'/><use href=#no /></svg>\
                    <img src=''><a href=no><template><img src=no></template>\
                    <iframe src=n></iframe><iframe src=about:blank srcdoc='<img src=&quot;o&quot;>'></iframe>";
        let page = read(html.as_bytes(), "text/html", true);
        let found: Vec<_> = page.requisites.iter().map(|(url, _)| url).collect();
        assert_eq!(found, ["a", "b", "c", "d", "e", "f", "g,1", "h", "i", "j", "k", "l", "m", "n", "o"]);
    }
}
