//! Reading a page as a browser would: its links, and what it asks of crawlers.

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use lol_html::html_content::{Comment, Element, EndTag};
use lol_html::{
    AsciiCompatibleEncoding, DocumentContentHandlers, ElementContentHandlers, HtmlRewriter, MemorySettings,
    Selector, Settings,
};
use memchr::memmem;
use robots_policy::{Agent, PageDirectives, rel_forbids_following};
use url::Url;

const MOST_LINKS: usize = 100_000;
/// For open elements. Only a page that nests some hundred thousand deep needs more.
const PARSER_MEMORY: usize = 64 << 20;

static WANTED: LazyLock<Vec<Selector>> =
    LazyLock::new(|| "a,area,frame,iframe,meta,base,link,noindex".parse().into_iter().collect());

#[derive(Default)]
pub(crate) struct Page {
    /// Each distinct reference without its fragment, its place in the page, and whether it may be followed.
    references: HashMap<String, (usize, bool)>,
    pub(crate) links_over_limit: u64,
    base: Option<String>,
    canonical: Option<String>,
    pub(crate) directives: PageDirectives,
    pub(crate) noindex_ranges: Vec<Range<usize>>,
    /// The first charset that a meta tag names, and in the end the one that the page was read in.
    pub(crate) encoding: Option<&'static Encoding>,
}

fn attribute(element: &Element<'_, '_>, name: &str) -> Option<String> {
    element
        .get_attribute(name)
        .map(|raw| if raw.contains('&') { htmlize::unescape_attribute(raw).into_owned() } else { raw })
}

/// The URL in `5; url='next.html'`.
fn refresh_target(content: &str) -> Option<&str> {
    let after_time = content.trim_start().strip_prefix(|c: char| c.is_ascii_digit() || c == '.')?;
    let rest = after_time.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.').trim_start();
    let rest = rest.strip_prefix([';', ',']).unwrap_or(rest).trim_start();
    let named = rest.split_at_checked(3).filter(|(word, _)| word.eq_ignore_ascii_case("url"));
    let target = named.and_then(|(_, rest)| rest.trim_start().strip_prefix('=')).unwrap_or(rest).trim_start();
    match target.chars().next()? {
        quote @ ('"' | '\'') => target[1..].split(quote).next(),
        _ => Some(target),
    }
}

/// The charset that a `Content-Type` names.
pub(crate) fn charset(content_type: &str) -> Option<&'static Encoding> {
    let lower = content_type.to_ascii_lowercase();
    let label = lower.split_once("charset")?.1.trim_start().strip_prefix('=')?.split(';').next()?;
    Encoding::for_label_no_replacement(label.trim().trim_matches(['"', '\'']).as_bytes())
}

impl Page {
    /// `declared` is the charset in the response's header, and `directives` those in its headers.
    pub(crate) fn read(
        body: &[u8],
        declared: Option<&'static Encoding>,
        agent: &Agent,
        directives: &PageDirectives,
    ) -> Self {
        let certain = Encoding::for_bom(body).map(|(encoding, _)| encoding).or(declared);
        let mut page = Self::read_in(body, certain.unwrap_or(UTF_8), agent, directives);
        // A tag that could be read at all is not in UTF-16, whatever it says.
        let encoding = certain.or(page.encoding.map(Encoding::output_encoding)).unwrap_or(UTF_8);
        if certain.is_none() && encoding != UTF_8 {
            page = Self::read_in(body, encoding, agent, directives);
        }
        Self { encoding: Some(encoding), ..page }
    }

    fn read_in(body: &[u8], encoding: &'static Encoding, agent: &Agent, directives: &PageDirectives) -> Self {
        let Some(compatible) = AsciiCompatibleEncoding::new(encoding) else {
            // Places in the converted text would not be places in the body.
            return Self {
                noindex_ranges: Vec::new(),
                ..Self::read_in(encoding.decode(body).0.as_bytes(), UTF_8, agent, directives)
            };
        };
        let page = Rc::new(RefCell::new(Self { directives: directives.clone(), ..Self::default() }));
        let memory = MemorySettings::new().with_max_allowed_memory_usage(PARSER_MEMORY);
        let mut settings =
            Settings::new().with_encoding(compatible).with_strict(false).with_memory_settings(memory);
        for selector in &*WANTED {
            let handler = ElementContentHandlers::default().element(|element: &mut Element<'_, '_>| {
                if page.borrow_mut().take_in(element, agent, body.len()) {
                    let page = page.clone();
                    element.on_end_tag(Box::new(move |tag: &mut EndTag<'_>| {
                        page.borrow_mut().close_noindex(tag.source_location().bytes().start);
                        Ok(())
                    }))?;
                }
                Ok(())
            });
            settings = settings.append_element_content_handler((Cow::Borrowed(selector), handler));
        }
        // Asking for comments takes the parser off its fast path, so it is done only where it can matter.
        if memmem::find(body, b"noindex").or_else(|| memmem::find(body, b"NOINDEX")).is_some() {
            settings = settings.append_document_content_handler(DocumentContentHandlers::default().comments(
                |comment: &mut Comment<'_>| {
                    let place = comment.source_location().bytes();
                    match comment.text().trim().to_ascii_lowercase().as_str() {
                        "noindex" => _ = page.borrow_mut().open_noindex(place.end..body.len()),
                        "/noindex" => page.borrow_mut().close_noindex(place.start),
                        _ => {}
                    }
                    Ok(())
                },
            ));
        }
        let mut parser = HtmlRewriter::new(settings, |_: &[u8]| {});
        // Past the memory limit, what was found so far stands.
        let _ = parser.write(body).and_then(|()| parser.end());
        page.take()
    }

    /// Returns whether the element opens a `<noindex>` range, which runs to `end` unless it is closed.
    fn take_in(&mut self, element: &Element<'_, '_>, agent: &Agent, end: usize) -> bool {
        let attribute = |name| attribute(element, name);
        match element.tag_name().as_str() {
            "a" | "area" => {
                if let Some(reference) = attribute("href") {
                    self.link(reference, !attribute("rel").is_some_and(|rel| rel_forbids_following(&rel)));
                }
            }
            "frame" | "iframe" => {
                attribute("src").into_iter().for_each(|reference| self.link(reference, true))
            }
            "base" if self.base.is_none() => self.base = attribute("href"),
            "link" if self.canonical.is_none() => {
                let is_canonical = |rel: &String| {
                    rel.split_ascii_whitespace().any(|word| word.eq_ignore_ascii_case("canonical"))
                };
                self.canonical = attribute("rel").filter(is_canonical).and_then(|_| attribute("href"));
            }
            "meta" => {
                let content = attribute("content").unwrap_or_default();
                let label = attribute("charset")
                    .and_then(|label| Encoding::for_label_no_replacement(label.as_bytes()));
                self.encoding = self.encoding.or(label);
                attribute("name").inspect(|name| self.directives.read_meta(agent, name, &content));
                match attribute("http-equiv").unwrap_or_default().trim().to_ascii_lowercase().as_str() {
                    "refresh" => refresh_target(&content)
                        .into_iter()
                        .for_each(|target| self.link(target.to_owned(), true)),
                    "content-type" => self.encoding = self.encoding.or(charset(&content)),
                    _ => {}
                }
            }
            "noindex" => {
                return element.can_have_content()
                    && self.open_noindex(element.source_location().bytes().end..end);
            }
            _ => {}
        }
        false
    }

    fn link(&mut self, mut reference: String, may_follow: bool) {
        reference.truncate(reference.find('#').unwrap_or(reference.len()));
        let place = self.references.len();
        if place >= MOST_LINKS && !self.references.contains_key(&reference) {
            self.links_over_limit += 1;
        } else {
            self.references.entry(reference).or_insert((place, false)).1 |= may_follow;
        }
    }

    /// A range inside another is part of it.
    fn open_noindex(&mut self, rest: Range<usize>) -> bool {
        let is_new = self.noindex_ranges.last().is_none_or(|last| last.end <= rest.start);
        self.noindex_ranges.extend(is_new.then_some(rest));
        is_new
    }

    fn close_noindex(&mut self, at: usize) {
        if let Some(range) = self.noindex_ranges.last_mut() {
            range.end = range.end.min(at).max(range.start);
        }
    }

    /// A query is escaped in the page's charset, as a browser does.
    fn resolve(&self, base: &Url, reference: &str) -> Option<Url> {
        let encoding = self.encoding.unwrap_or(UTF_8);
        let encode: &dyn Fn(&str) -> Cow<'_, [u8]> = &|query| encoding.encode(query).0;
        Url::options()
            .base_url(Some(base))
            .encoding_override((encoding != UTF_8).then_some(encode))
            .parse(reference)
            .ok()
    }

    fn base<'a>(&self, url: &'a Url) -> Cow<'a, Url> {
        self.base.as_ref().and_then(|base| self.resolve(url, base)).map_or(Cow::Borrowed(url), Cow::Owned)
    }

    pub(crate) fn canonical(&self, url: &Url) -> Option<Url> {
        self.resolve(&self.base(url), self.canonical.as_ref()?)
    }

    /// The links of the page at `url` in their order, each with whether its `rel` lets it be followed.
    pub(crate) fn links(&self, url: &Url) -> impl Iterator<Item = (Option<Url>, bool)> {
        let mut references: Vec<_> = self.references.iter().collect();
        references.sort_unstable_by_key(|(_, (place, _))| place);
        let base = self.base(url);
        references
            .into_iter()
            .map(move |(reference, &(_, may_follow))| (self.resolve(&base, reference), may_follow))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(body: &[u8], declared: Option<&'static Encoding>) -> Page {
        Page::read(body, declared, &Agent::new("mybot").unwrap(), &PageDirectives::default())
    }

    fn links(body: &[u8], declared: Option<&'static Encoding>) -> Vec<String> {
        let (page, url) = (read(body, declared), Url::parse("http://h/d/p").unwrap());
        page.links(&url)
            .filter(|link| link.1)
            .map(|link| link.0.unwrap().as_str().replace("http://h", ""))
            .collect()
    }

    #[test]
    fn links_are_those_that_a_browser_sees() {
        for (html, expected) in [
            (
                "<A HREF=a#x><a href=' a'><area href=/b><frame src=c><iframe src=//h/e></iframe>",
                &["/d/a", "/d/a", "/b", "/d/c", "/e"][..],
            ),
            ("<a href=a><base href=/x/><base href=/y/>", &["/x/a"]),
            ("<a href='?a=1&amp;b=2&copy=3&#38;&eacute;'>", &["/d/p?a=1&b=2&copy=3&%C3%A9"]),
            (
                "<!-- <a href=a> --><script>'<a href=b>'</script><style><a href=c></style><textarea><a href=d></textarea>",
                &[],
            ),
            (
                "<meta http-equiv=Refresh content=\"5; URL = 'next' \"><meta http-equiv=refresh content=5>",
                &["/d/next"],
            ),
            ("<meta http-equiv=refresh content='0,urls.html'>", &["/d/urls.html"]),
            ("<a rel='UGC' href=a><a rel=nofollow href=b><a href=b><img src=c><link href=d>", &["/d/b"]),
        ] {
            assert_eq!(links(html.as_bytes(), None), expected, "{html}");
        }
    }

    #[test]
    fn the_charset_comes_from_the_bom_then_the_header_then_the_page() {
        let cyrillic = ["/d/%D1%8F?%FF"];
        assert_eq!(links(b"<a href=\xff?\xff><meta charset=windows-1251>", None), cyrillic);
        assert_eq!(
            links(
                b"<meta http-equiv=content-type content='text/html; Charset=cp1251'><a href=\xff?\xff>",
                None
            ),
            cyrillic
        );
        assert_eq!(
            links(b"<meta charset=utf-8><a href=\xff?\xff>", charset("text/html;charset=\"windows-1251\"")),
            cyrillic
        );
        let utf16: Vec<u8> = "\u{feff}<a href=я?я>".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(links(&utf16, charset("text/html; charset=latin1")), ["/d/%D1%8F?%D1%8F"]);
    }

    #[test]
    fn directives_and_noindex_ranges_are_reported() {
        let html = "<meta name=MyBot content=noarchive><link rel=Canonical href=/c>\
                    a<noindex>b<a href=in></a></noindex>c<!--noindex-->d<!-- /noindex -->e<noindex>f";
        let page = read(html.as_bytes(), None);
        assert_eq!(
            page.noindex_ranges.iter().map(|range| &html[range.clone()]).collect::<Vec<_>>(),
            ["b<a href=in></a>", "d", "f"]
        );
        assert!(page.directives.noarchive && !page.directives.noindex);
        assert_eq!(page.canonical(&"http://h/".parse().unwrap()).unwrap().as_str(), "http://h/c");
        assert_eq!(links(html.as_bytes(), None), ["/d/in"]);
    }

    #[test]
    fn links_past_the_limit_are_counted_and_not_kept() {
        let page = read(
            (0..MOST_LINKS + 7).map(|n| format!("<a href={n}></a>")).collect::<String>().as_bytes(),
            None,
        );
        assert_eq!((page.references.len(), page.links_over_limit), (MOST_LINKS, 7));
    }
}
